"""Selection of the face detector and the face network, shared by the GUI, the CLI and the API."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.embedding.onnx_network import ChannelOrder
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.inference.download import find_downloaded_detector, find_downloaded_network
from ldmr_gui.utils.atomic_files import replace_file
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.paths import get_config_directory
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.validation import (
    to_path,
)


@dataclass(frozen=True)
class Models:
    """A face detector and an optional face network.

    `Models()` has the built-in detector and no network. `Models.load()` returns the user's selection.
    """

    detector: FaceDetector = field(default_factory=FaceDetector)
    network: FaceNetwork | None = None

    def __post_init__(self) -> None:
        for name, model in ("detector", self.detector), ("network", self.network):
            if isinstance(model, str | Path):
                raise InputError(f"{name} must be a loaded model, got the path {str(model)!r}. Call Models.load.")

    @classmethod
    def load(
        cls,
        face_model: Path | str | None = None,
        face_network: Path | str | None = None,
        channel_order: str | None = None,
        progress: Progress = NULL_PROGRESS,
    ) -> Self:
        """Load each model from the given path, or else from the one selected in the GUI, or else the downloaded one.

        `channel_order` is "rgb" or "bgr". It defaults to the order declared in the GUI for that file, or else to "rgb".
        An uncalibrated network is calibrated first, which reports to `progress`.
        """
        if channel_order is not None and channel_order not in ChannelOrder:
            raise InputError(f"channel_order must be 'rgb' or 'bgr', got {channel_order!r}.")
        detector = load_detector(face_model)
        network_path = resolve_network_path(face_network)
        if not network_path:
            return cls(detector)
        return cls(
            detector, FaceNetwork.load(network_path, resolve_channel_order(network_path, channel_order), progress)
        )

    def get_identifiers(self) -> dict[str, str]:
        """Return each model's file name and content key, for a `Provenance`. Saved demos store the keys."""
        identifiers = {"detector": "built-in"}
        if self.detector.model_path:
            identifiers = {"detector": self.detector.model_path.name, "detector_key": self.detector.key}
        if self.network:
            network = self.network
            identifiers |= {"network": network.path.name, "network_key": network.key, "network_label": network.label}
        return identifiers

    @property
    def limitations_message(self) -> str:
        """A description of the accuracy lost to missing models. It is empty if both models are present."""
        limitations = []
        if not self.detector.model_path:
            limitations.append("the built-in face detector misses many masked faces")
        if not self.network:
            limitations.append("with no face network, unposed photos are often misidentified")
        return ", and ".join(limitations)


def load_detector(path: Path | str | None = None) -> FaceDetector:
    """Load the detector in `path`, or else the selected one, or else the downloaded one, or else the built-in one."""
    path = path or _read_model_selection().get("face_model") or find_downloaded_detector()
    return FaceDetector(to_path("face_model", path) if path else None)


def resolve_network_path(path: Path | str | None = None) -> Path | None:
    """Return `path`, or else the path of the selected network, or else of the downloaded one, or else None."""
    path = path or _read_model_selection().get("face_network") or find_downloaded_network()
    return to_path("face_network", path) if path else None


def resolve_channel_order(network_path: Path, channel_order: str | None = None) -> ChannelOrder:
    """Return `channel_order`, or else the order that the user declared for `network_path`, or else RGB."""
    if channel_order is None:
        is_declared_bgr = _read_model_selection().get("bgr_face_network") == str(network_path.absolute())
        return ChannelOrder.BGR if is_declared_bgr else ChannelOrder.RGB
    return ChannelOrder(channel_order)


def save_model_selection(**paths: Path | None) -> None:
    """Store `face_model` and `face_network` for every later `Models.load`. None selects the downloaded model.

    `bgr_face_network` is the network file that is declared to expect BGR input.
    """
    try:
        selection = _read_model_selection()
    except InputError:
        selection = {}
    selection |= {key: str(path.absolute()) if path else "" for key, path in paths.items()}
    get_config_directory().mkdir(parents=True, exist_ok=True)
    replace_file(get_config_directory() / "models.json", json.dumps(selection).encode())


def _read_model_selection() -> dict[str, str]:
    """Return the paths in `models.json` by key, or an empty dict if the file does not exist."""
    selection_path = get_config_directory() / "models.json"
    try:
        return {key: str(value or "") for key, value in json.loads(selection_path.read_bytes()).items()}
    except FileNotFoundError, NotADirectoryError:
        return {}
    except (OSError, ValueError, AttributeError, RecursionError) as error:
        raise InputError(
            f"The model selection in {selection_path} cannot be read ({describe_error(error)})."
        ) from error
