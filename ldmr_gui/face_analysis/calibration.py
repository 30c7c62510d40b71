"""The calibration of a face network, and its storage."""

from contextlib import suppress
from pathlib import Path
from zipfile import BadZipFile

import msgspec
import numpy as np

from ldmr_gui.embedding.alignment import Alignment
from ldmr_gui.embedding.alignment_regression import AlignmentRegressor
from ldmr_gui.embedding.onnx_network import InputScaling, OnnxNetwork
from ldmr_gui.face_analysis.similarity import SimilarityModel
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.inference.model_cache import get_cache_path
from ldmr_gui.io.images import read_picture
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.numerics.perceptron import Perceptron
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, FITTED_DIRECTORY, get_data_directory
from ldmr_gui.utils.records import read_record, write_record

CALIBRATION_VERSION = 1  # increment it whenever the same network would be calibrated differently
SFACE_CALIBRATION_FILE = "sface.npz"
FINGERPRINT_PEOPLE = ("Person 01", "Person 20", "Person 35")
MIN_FINGERPRINT_COSINE = 0.95
DEMO_EYES = EyePosition(0.47, 0.345)
_READ_ERRORS = (OSError, ValueError, KeyError, EOFError, BadZipFile)


class Calibration(msgspec.Struct, frozen=True):
    """A network's input scaling, similarity model and auxiliary predictors."""

    scaling: InputScaling
    similarity: SimilarityModel
    alignment_regressor: AlignmentRegressor | None
    """None for a network that has no suitable activation maps."""
    face_verifier: Perceptron | None = None
    """Maps the mean activation of each channel to a logit that is negative for an image that is not a human face."""
    fingerprint: np.ndarray | None = None
    """The result of `compute_fingerprint`. Only the calibration that ships with the package has one."""
    version: int = CALIBRATION_VERSION

    @property
    def is_shipped(self) -> bool:
        return self.fingerprint is not None


def compute_fingerprint(network: OnnxNetwork, scaling: InputScaling) -> FloatArray:
    """Return the L2-normalized embeddings of three bundled faces, with shape (3, embedding_size)."""
    alignment = Alignment.from_eye_position(DEMO_EYES)
    faces = (
        crop_face(read_picture(DEMO_GALLERY_DIRECTORY / person / "1.png"), FULL_IMAGE_CROP)
        for person in FINGERPRINT_PEOPLE
    )
    aligned_crops = (alignment.extract_aligned_crop(face.pixels, network.input_shape) for face in faces)
    return l2_normalize(np.array([network.run(crop, scaling).embedding for crop in aligned_crops]))


def find_calibration(network: OnnxNetwork) -> Calibration | None:
    """Return the user's calibration of `network`, or else the shipped one, or else the cached one, or else None."""
    if (user_path := get_user_calibration_path(network)).is_file():
        try:
            return read_record(user_path, Calibration)
        except _READ_ERRORS as error:
            message = f"The calibration {user_path} cannot be read ({describe_error(error)})."
            raise InputError(f"{message} Delete the file, and run `ldmr calibrate` again.") from error
    if shipped_calibration := find_shipped_calibration(network):
        return shipped_calibration
    with suppress(*_READ_ERRORS):
        return read_record(_get_cached_calibration_path(network), Calibration)
    return None


def find_shipped_calibration(network: OnnxNetwork) -> Calibration | None:
    """Return SFace's calibration if `network` has SFace's fingerprint, whatever its file's hash."""
    calibration = read_record(FITTED_DIRECTORY / SFACE_CALIBRATION_FILE, Calibration)
    assert calibration.fingerprint is not None and calibration.alignment_regressor
    expected_sizes = calibration.fingerprint.shape[1], calibration.alignment_regressor.weights.shape[1]
    if (network.embedding_size, network.activation_count) != expected_sizes:
        return None
    cosines = np.vecdot(compute_fingerprint(network, calibration.scaling), calibration.fingerprint)
    return calibration if cosines.min() >= MIN_FINGERPRINT_COSINE else None


def cache_calibration(network: OnnxNetwork, calibration: Calibration) -> None:
    """Cache a calibration on the demo faces. A cache that cannot be written only costs time."""
    with suppress(OSError):
        write_record(_get_cached_calibration_path(network), calibration)


def get_user_calibration_path(network: OnnxNetwork) -> Path:
    return get_data_directory() / "calibrations" / f"{network.key}.npz"


def _get_cached_calibration_path(network: OnnxNetwork) -> Path:
    return get_cache_path(f"calibration-{network.key}-{CALIBRATION_VERSION}.npz")
