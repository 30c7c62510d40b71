"""Decoding one image file at a time in the background. No widgets."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.workers import JobManager
from ldmr_gui.io.images import DEFAULT_MAX_SIDE, read_picture


class ImageLoader(QObject):
    """Emits `loaded` or `failed` for the latest request only."""

    loaded = Signal(object)
    """Carries the image."""
    failed = Signal(str, object)
    """Carries the reason and the path."""

    def __init__(self, jobs: JobManager, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = jobs.create_worker()

    def load_image(self, path: Path, max_side: int = DEFAULT_MAX_SIDE, page: int | None = None) -> None:
        """Decode `page` of `path`, downscaled to at most `max_side` pixels, and cancel the previous request."""
        self._worker.submit_job(
            lambda _: read_picture(path, max_side, page),
            self.loaded.emit,
            lambda reason: self.failed.emit(reason, path),
        )

    def cancel_loading(self) -> None:
        """Cancel the pending request, if any."""
        self._worker.cancel_jobs()
