"""A face network together with its calibration."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self
from zlib import crc32

from msgspec.structs import replace

from ldmr_gui.embedding.onnx_network import ChannelOrder, OnnxNetwork
from ldmr_gui.face_analysis.calibration import Calibration, cache_calibration, find_calibration
from ldmr_gui.face_analysis.fitted_parameters import NetworkParameters, load_fitted_parameters
from ldmr_gui.face_analysis.similarity import SimilarityModel
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

EMBEDDING_VERSION = 5  # increment it whenever the same face would get a different embedding


@dataclass(frozen=True, eq=False)
class FaceNetwork:
    """An ONNX face network and its calibration."""

    model: OnnxNetwork
    calibration: Calibration

    @classmethod
    def load(
        cls, path: Path, channel_order: ChannelOrder = ChannelOrder.RGB, progress: Progress = NULL_PROGRESS
    ) -> Self:
        """Load any ONNX face network. One that has no calibration yet is calibrated on the demo faces, with `progress`.

        Raises `InputError` if the file is not a face network.
        """
        model = OnnxNetwork(path, channel_order)
        calibration = find_calibration(model)
        if calibration is None:
            progress.report_step(0, 0, "Calibrating the face network")
            from ldmr_gui.face_analysis.calibration_fit import calibrate_on_demo_faces

            calibration = calibrate_on_demo_faces(model, progress)
            cache_calibration(model, calibration)
            calibration = find_calibration(model) or calibration  # as stored, so that every run gives equal scores
        return cls(model, calibration)

    @property
    def path(self) -> Path:
        return self.model.path

    @property
    def label(self) -> str:
        """The display name: "SFace" if its embeddings match that network's fingerprint, and otherwise "network"."""
        return "SFace" if self.calibration.is_shipped else "network"

    @property
    def similarity(self) -> SimilarityModel:
        return self.calibration.similarity

    @property
    def parameters(self) -> NetworkParameters:
        """SFace has parameters of its own, and every other network gets conservative ones.

        A calibration on many of the user's people has a cohort, which makes SFace's similarity thresholds apply.
        """
        parameters = load_fitted_parameters()
        if self.calibration.is_shipped:
            return parameters.sface
        if len(self.similarity.cohort):
            return replace(parameters.other_networks, thresholds=parameters.sface.thresholds)
        return parameters.other_networks

    @cached_property
    def key(self) -> str:
        """Changes whenever a face's embeddings may change."""
        regressor = self.calibration.alignment_regressor
        checksum = crc32(
            regressor.weights.tobytes() if regressor else b"", crc32(repr(self.calibration.scaling).encode())
        )
        return f"{self.model.key}-{checksum:x}-{EMBEDDING_VERSION}"
