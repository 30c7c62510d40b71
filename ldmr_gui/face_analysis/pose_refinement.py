"""Refinement of a crop's translation, scale and rotation, for any classifier.

It uses only the occluded pixels, never the occlusion mask.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from ldmr_gui.imaging.crops import FACE_SHAPE
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.illumination import compute_log_brightness, compute_shape_map, compute_uniform_mask, gaussian_blur
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.array_types import FloatArray, GrayImage

MAX_SAMPLE_SIZE = 300  # larger galleries are subsampled to this many faces
NEIGHBOR_COUNT = 12
MAP_SHAPE = FACE_SHAPE[0] // 2, FACE_SHAPE[1] // 2
STEP_SIZES = 2, 1, 0.5
MAX_ITERATIONS_PER_STEP = 4
INITIAL_LOG_SCALES = 0, 0.2, -0.25  # pre-cropped galleries may be framed wider or tighter than detections
# A pose is (x, y, log scale, angle). Each nonzero offset moves the face's border by about one descriptor pixel.
_POSE_OFFSETS = np.vstack([np.zeros(4), np.eye(4), -np.eye(4)]) * [1 / MAP_SHAPE[0], 1 / MAP_SHAPE[0], 0.05, 0.05]


class PoseRefiner:
    """Aligns a face to the subspace of `gallery_images`, each of which has shape `FACE_SHAPE`."""

    def __init__(self, gallery_images: Sequence[GrayImage]) -> None:
        sampled_images = [
            gallery_images[i]
            for i in np.linspace(0, len(gallery_images) - 1, min(len(gallery_images), MAX_SAMPLE_SIZE)).astype(int)
        ]
        descriptors = np.array(
            [
                _compute_descriptor(image[:, ::column_step]).ravel()
                for image in sampled_images
                for column_step in (1, -1)
            ]
        )
        self._descriptors = l2_normalize(descriptors)
        self._mean_basis = _compute_basis(self._descriptors.mean(0, keepdims=True))

    def refine_pose(self, face: Face) -> GrayImage:
        """Return the image of `face` at its refined pose, with shape `FACE_SHAPE`.

        The search is greedy and starts from each of `INITIAL_LOG_SCALES`. It aligns first to the mean gallery face,
        then to the nearest gallery faces with decreasing step sizes.
        """
        descriptor = _compute_descriptor(face.gray)
        initial_poses = [np.array([0, 0, log_scale, 0]) for log_scale in INITIAL_LOG_SCALES]
        poses = initial_poses + [
            _optimize_pose(descriptor, initial_pose, STEP_SIZES[0], self._mean_basis) for initial_pose in initial_poses
        ]
        for step in STEP_SIZES:
            similarities = _sample_descriptors(descriptor, poses) @ self._descriptors.T
            best_index = similarities.max(1).argmax()
            neighbors = self._descriptors[np.argsort(-similarities[best_index])[:NEIGHBOR_COUNT]]
            pose = _optimize_pose(descriptor, poses[best_index], step, _compute_basis(neighbors))
            poses = [pose]
        return _warp_to_pose(face.gray, pose, FACE_SHAPE, cv2.INTER_CUBIC)


def _compute_descriptor(pixels: GrayImage) -> FloatArray:
    """Return the blurred shape map of `pixels`, with uniform regions suppressed."""
    shape_map = compute_shape_map(compute_log_brightness(pixels))
    weights = 1 - cv2.resize(compute_uniform_mask(pixels), shape_map.shape[1::-1], interpolation=cv2.INTER_AREA)
    return gaussian_blur(shape_map * weights[..., None], 0.7)


def _compute_basis(rows: FloatArray) -> FloatArray:
    """Return nearly orthonormal rows that span `rows`. A ridge term keeps duplicate rows from being singular."""
    return np.linalg.inv(np.linalg.cholesky(rows @ rows.T + 0.1 * np.eye(len(rows), dtype=np.float32))) @ rows


def _optimize_pose(descriptor: FloatArray, pose: FloatArray, step: float, basis: FloatArray) -> FloatArray:
    """Hill-climb from `pose` to maximize the energy of the descriptor's projection onto `basis`."""
    for _ in range(MAX_ITERATIONS_PER_STEP):
        poses = list(pose + step * _POSE_OFFSETS)
        best_index = np.square(_sample_descriptors(descriptor, poses) @ basis.T).sum(1).argmax()
        if best_index == 0:  # the zero offset
            break
        pose = poses[best_index]
    return pose


def _sample_descriptors(descriptor: FloatArray, poses: Sequence[FloatArray]) -> FloatArray:
    """Return `descriptor` warped to each of `poses`, as one flattened, L2-normalized row per pose."""
    return l2_normalize(np.array([_warp_to_pose(descriptor, pose, MAP_SHAPE).ravel() for pose in poses]))


def _warp_to_pose[Array: np.ndarray](
    source: Array, pose: FloatArray, shape: tuple[int, int], interpolation: int = cv2.INTER_LINEAR
) -> Array:
    """Return the central region of `source`, of size `shape`, after the similarity transform `pose`."""
    scaled_rotation = np.exp(complex(pose[2], pose[3]))
    center = complex(source.shape[1] - 1, source.shape[0] - 1) / 2 + complex(pose[0], pose[1]) * shape[0]
    corner = center - scaled_rotation * complex(shape[1] - 1, shape[0] - 1) / 2
    matrix = np.array(
        [
            [scaled_rotation.real, -scaled_rotation.imag, corner.real],
            [scaled_rotation.imag, scaled_rotation.real, corner.imag],
        ]
    )
    flags = interpolation | cv2.WARP_INVERSE_MAP
    return cv2.warpAffine(source, matrix, shape[::-1], flags=flags, borderMode=cv2.BORDER_REPLICATE)
