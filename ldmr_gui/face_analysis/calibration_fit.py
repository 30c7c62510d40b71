"""Calibrating a face network on a set of faces, each of which is also degraded and misaligned."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ldmr_gui.embedding.alignment import Alignment, mirror_correction
from ldmr_gui.embedding.alignment_regression import AlignmentRegressor
from ldmr_gui.embedding.onnx_network import InputScaling, OnnxNetwork
from ldmr_gui.face_analysis.calibration import DEMO_EYES, Calibration
from ldmr_gui.face_analysis.quality import get_quality
from ldmr_gui.face_analysis.similarity import create_template
from ldmr_gui.face_analysis.similarity_fit import CalibrationSet, fit_similarity_model
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.degradations import Degradation, degrade_face, select_degradation
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.face import Face, crop_face
from ldmr_gui.io.images import read_picture
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.concurrency import parallel_map
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

INPUT_SCALINGS = (
    InputScaling(),
    InputScaling(scale=(255, 255, 255)),
    InputScaling((127.5, 127.5, 127.5), (127.5, 127.5, 127.5)),
    InputScaling((123.7, 116.3, 103.5), (58.4, 57.1, 57.4)),  # ImageNet's
    InputScaling((129.2, 104.8, 93.6)),  # VGG-Face's
)
MIN_SEPARABILITY = 2.5  # d′; raw pixels reach about 2, and face networks 4 or more
DEGRADATION_WEIGHTS = {
    Degradation.MASK: 3,
    Degradation.SUNGLASSES: 2,
    Degradation.BLOCK: 4,
    Degradation.LARGE_BLOCK: 0.7,
    Degradation.HEADWEAR: 1.3,
    Degradation.SCRIBBLE: 0.7,
    Degradation.BLUR: 2,
    Degradation.LOW_RESOLUTION: 1,
    Degradation.POOR_EXPOSURE: 1,
}
JITTER_DEVIATIONS = np.array([5, 5, 0.09, 0.09])  # of a correction's x, y, log scale and angle
JITTER_SCALES = (0.1, 0.35, 0.35, 1, 1.8)
"""One for each sample of a face. The first sample is not degraded."""
ALIGNED_SAMPLE_COUNT = 3  # the first samples of a face, whose jitter is like that left after refinement
SHARED_DEGRADATION_COUNT = 3  # of each kind, so that different people wear the very same accessory


class CalibrationFace(NamedTuple):
    face: Face
    eyes: EyePosition
    """Where the occlusions are placed, and the alignment of a face that has no landmarks."""


class _Sample(NamedTuple):
    template: FloatArray
    activations: FloatArray | None
    correction: FloatArray
    degradation: Degradation


def load_demo_faces() -> list[CalibrationFace]:
    """Return the demo gallery's faces, sorted by person."""
    paths = sorted(DEMO_GALLERY_DIRECTORY.glob("*/*.png"))
    return [
        CalibrationFace(crop_face(read_picture(path), FULL_IMAGE_CROP, person=path.parent.name), DEMO_EYES)
        for path in paths
    ]


def calibrate_on_demo_faces(network: OnnxNetwork, progress: Progress = NULL_PROGRESS) -> Calibration:
    """Select the input scaling of `network`, and fit its calibration on the bundled demo faces."""
    return fit_calibration(network, select_input_scaling(network, progress), load_demo_faces(), progress)


def select_input_scaling(network: OnnxNetwork, progress: Progress = NULL_PROGRESS) -> InputScaling:
    """Return the scaling that best separates the demo people. Raises `InputError` if none separates them."""
    faces = [face for face, _ in load_demo_faces()[:140:2]]
    alignment = Alignment.from_eye_position(DEMO_EYES)
    aligned_crops = [alignment.extract_aligned_crop(face.pixels, network.input_shape) for face in faces]
    separabilities = []
    for index, scaling in enumerate(INPUT_SCALINGS):
        progress.report_step(index, len(INPUT_SCALINGS), "Finding the face network's input scaling")
        outputs = parallel_map(partial(network.run, scaling=scaling), aligned_crops)
        embeddings = np.array([output.embedding for output in outputs])
        separabilities.append(_compute_separability(embeddings, np.array([face.person for face in faces])))
    if max(separabilities) < MIN_SEPARABILITY:
        raise network.create_error("it cannot distinguish the demo's people")
    return INPUT_SCALINGS[np.argmax(separabilities)]


def fit_calibration(
    network: OnnxNetwork, scaling: InputScaling, faces: Sequence[CalibrationFace], progress: Progress = NULL_PROGRESS
) -> Calibration:
    """Fit the alignment regression and the similarity model. Faces with the same `person` are not impostors."""
    sample_shape = len(faces), len(JITTER_SCALES)
    templates = []
    condition_indices = []
    corrections = np.empty((*sample_shape, 4))
    activations = None
    sample_lists = parallel_map(lambda index: _create_samples(network, scaling, faces[index], index), range(len(faces)))
    for face_index, samples in enumerate(sample_lists):
        progress.report_step(face_index, len(faces), "Calibrating the face network")
        templates += [sample.template for sample in samples[:ALIGNED_SAMPLE_COUNT]]
        condition_indices += [[*Degradation].index(sample.degradation) for sample in samples[:ALIGNED_SAMPLE_COUNT]]
        corrections[face_index] = [sample.correction for sample in samples]
        if (first_activations := samples[0].activations) is not None:
            if activations is None:
                activations = np.empty((*sample_shape, *first_activations.shape), np.float32)
            activations[face_index] = [sample.activations for sample in samples]

    calibration_set = CalibrationSet(
        templates=np.array(templates),
        embedding_size=network.embedding_size,
        person_indices=np.unique([face.person for face, _ in faces], return_inverse=True)[1].repeat(
            ALIGNED_SAMPLE_COUNT
        ),
        reference_indices=np.arange(0, len(templates), ALIGNED_SAMPLE_COUNT).repeat(ALIGNED_SAMPLE_COUNT),
        condition_indices=np.array(condition_indices),
    )
    similarity = fit_similarity_model(calibration_set, np.random.default_rng(0))
    if activations is None:
        return Calibration(scaling, similarity, None)
    activations = activations.reshape(-1, *activations.shape[2:])
    return Calibration(scaling, similarity, AlignmentRegressor.fit(activations, corrections.reshape(-1, 4), progress))


def _create_samples(network: OnnxNetwork, scaling: InputScaling, source: CalibrationFace, seed: int) -> list[_Sample]:
    """Return one randomly degraded and misaligned sample of `source` for each of `JITTER_SCALES`."""
    face, eyes = source
    rng = np.random.default_rng(seed)
    true_alignment = Alignment.from_landmarks(face.landmarks) if face.landmarks else Alignment.from_eye_position(eyes)
    samples = []
    for index, jitter_scale in enumerate(JITTER_SCALES):
        degradation = select_degradation(DEGRADATION_WEIGHTS, rng)
        if index == 0 or (index >= ALIGNED_SAMPLE_COUNT and rng.random() < 0.15):
            degradation = Degradation.NONE
        is_shared = rng.random() < 0.5
        degradation_rng = np.random.default_rng(rng.integers(SHARED_DEGRADATION_COUNT)) if is_shared else rng
        degraded_face = degrade_face(face, eyes, degradation, degradation_rng)
        alignment = true_alignment.apply_correction(rng.normal(0, jitter_scale * JITTER_DEVIATIONS))
        is_mirrored = rng.random() < 0.5
        aligned_crop = alignment.extract_aligned_crop(degraded_face.pixels, network.input_shape, is_mirrored)
        embedding, activations = network.run(aligned_crop, scaling)
        occlusion_mask = get_quality(degraded_face).inner_mask if index < ALIGNED_SAMPLE_COUNT else np.empty(0)
        template = create_template(embedding, float(np.linalg.norm(embedding)), occlusion_mask)
        correction = alignment.compute_correction(true_alignment)
        samples.append(
            _Sample(template, activations, mirror_correction(correction) if is_mirrored else correction, degradation)
        )
    return samples


def _compute_separability(embeddings: FloatArray, people: np.ndarray) -> float:
    """Return d′ between the cosines of genuine pairs and those of impostor pairs."""
    directions = l2_normalize(embeddings)
    directions = l2_normalize(directions - directions.mean(0))
    cosines = directions @ directions.T
    is_genuine = people[:, None] == people
    genuine = cosines[is_genuine & ~np.eye(len(people), dtype=bool)]
    impostor = cosines[~is_genuine]
    return float((genuine.mean() - impostor.mean()) / np.sqrt((genuine.var() + impostor.var()) / 2 + 1e-6))
