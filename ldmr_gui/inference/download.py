"""Download of the two optional models, YuNet and SFace. This is the application's only network access."""

import os
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING

from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.paths import get_data_directory
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

if TYPE_CHECKING:
    from ldmr_gui.inference.file_transfer import FileTransfer

PROGRESS_MESSAGE = "Downloading the face models"
PROGRESS_INTERVAL_SECONDS = 0.05


@dataclass(frozen=True)
class ModelFile:
    """A file of `size` bytes at a pinned `revision` of a Hugging Face repository."""

    title: str
    repository: str
    revision: str
    name: str
    size: int
    sha256: str

    @property
    def path(self) -> Path:
        return get_data_directory() / self.name


DETECTOR_FILE = ModelFile(
    title="face detector",
    repository="opencv/face_detection_yunet",
    revision="3cc26e7f1014a5ee5d74a42acee58bafc9d0a310",
    name="face_detection_yunet_2023mar.onnx",
    size=232_589,
    sha256="8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4",
)
NETWORK_FILE = ModelFile(
    title="face network",
    repository="opencv/face_recognition_sface",
    revision="3d7082438a6e4551e840c9b2bb60b71e8da4b524",
    name="face_recognition_sface_2021dec.onnx",
    size=38_696_353,
    sha256="0ba9fbfa01b5270c96627c4ef784da859931e02f04419c829e83484087c34e79",
)


def find_downloaded_detector() -> Path | None:
    """Return the detector's path, or None if it has not been downloaded."""
    return DETECTOR_FILE.path if DETECTOR_FILE.path.is_file() else None


def find_downloaded_network() -> Path | None:
    """Return the network's path, or None if it has not been downloaded or ONNX Runtime is not installed."""
    return NETWORK_FILE.path if NETWORK_FILE.path.is_file() and find_spec("onnxruntime") else None


def download_models(progress: Progress = NULL_PROGRESS) -> Path:
    """Download each missing or corrupt model, and return the detector's path. `progress` receives megabytes.

    The source is Hugging Face, or the mirror in `HF_ENDPOINT`. Each model is installed once its checksum is verified,
    even if the other fails with `InputError`. The next call resumes a cancelled or failed download.
    """
    from ldmr_gui.inference.file_transfer import matches_checksum  # Deferred because the HTTP client is slow to import.

    progress.report_step(0, 0, PROGRESS_MESSAGE)
    missing_models = [
        model for model in (DETECTOR_FILE, NETWORK_FILE) if not matches_checksum(model.path, model.sha256)
    ]
    transfers = {model: _create_transfer(model) for model in missing_models}
    try:
        for transfer in transfers.values():
            transfer.start()
        _wait_for_transfers(list(transfers.values()), sum(model.size for model in missing_models), progress)
    finally:
        for transfer in transfers.values():
            transfer.request_cancellation()
    error_messages = {
        model: transfer.error_message or "an unexpected error occurred"
        for model, transfer in transfers.items()
        if not transfer.is_complete
    }
    if error_messages:
        raise InputError(_format_errors(error_messages))
    return DETECTOR_FILE.path


def _create_transfer(model: ModelFile) -> FileTransfer:
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    from huggingface_hub import get_session, hf_hub_url, is_offline_mode

    from ldmr_gui.inference.file_transfer import FileTransfer

    if is_offline_mode():
        raise InputError("The face models could not be downloaded: HF_HUB_OFFLINE is set.")
    endpoint = os.environ.get("HF_ENDPOINT", "").rstrip("/") or None
    url = hf_hub_url(model.repository, model.name, revision=model.revision, endpoint=endpoint)
    # `hf_hub_download` cannot be cancelled, and it sends the user's token and system details. The session does not.
    return FileTransfer(get_session, url, model.path, model.size, model.sha256)


def _wait_for_transfers(transfers: list[FileTransfer], total_size: int, progress: Progress) -> None:
    while active_transfers := [
        transfer for transfer in transfers if transfer.is_alive() and not transfer.error_message
    ]:
        downloaded_size = sum(transfer.get_downloaded_size() for transfer in transfers)
        status_message = next((transfer.status_message for transfer in active_transfers if transfer.status_message), "")
        message = f"{PROGRESS_MESSAGE} ({status_message})" if status_message else PROGRESS_MESSAGE
        progress.report_step(round(downloaded_size / 1e6), round(total_size / 1e6), message)
        active_transfers[0].join(PROGRESS_INTERVAL_SECONDS)
        for transfer in active_transfers:
            transfer.enforce_connect_timeout()


def _format_errors(error_messages: dict[ModelFile, str]) -> str:
    if error_messages.get(DETECTOR_FILE) == error_messages.get(NETWORK_FILE):
        return f"The face models could not be downloaded: {error_messages[DETECTOR_FILE]}."
    sentences = [f"The {model.title} could not be downloaded: {message}." for model, message in error_messages.items()]
    sentences += [
        f"The {model.title} is installed." for model in (DETECTOR_FILE, NETWORK_FILE) if model not in error_messages
    ]
    return " ".join(sentences)
