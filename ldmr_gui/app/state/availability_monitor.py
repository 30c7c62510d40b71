"""Reports directories whose drive is unplugged, and detects their return. No widgets."""

from pathlib import Path

from PySide6.QtCore import QObject, QTimer, Signal

from ldmr_gui.app.state.notifications import Notification, NotificationCenter
from ldmr_gui.app.workers import JobManager
from ldmr_gui.gallery.availability import UNAVAILABLE_REASON, is_available
from ldmr_gui.utils.atomic_files import escape_file_name

POLL_INTERVAL_MS = 1000


class AvailabilityMonitor(QObject):
    """Posts one warning for each unavailable directory, and polls that directory until it is available again."""

    directory_restored = Signal(object)

    def __init__(self, jobs: JobManager, notifications: NotificationCenter, parent: QObject) -> None:
        super().__init__(parent)
        self._notifications = notifications
        self._warning_by_directory: dict[Path, Notification] = {}
        self._poll_worker = jobs.create_worker()
        self._poll_timer = QTimer(self, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(self._poll_directories)

    def is_watching(self, directory: Path) -> bool:
        """Return whether `directory` was reported as unavailable, and has not returned."""
        return directory in self._warning_by_directory

    def report_unavailable(self, directory: Path) -> None:
        """Post the warning for `directory`, and emit `directory_restored` once it is available."""
        text = f"{escape_file_name(str(directory))} {UNAVAILABLE_REASON}. The app resumes when it returns."
        warning = Notification(text, is_warning=True, should_restore=lambda: self.is_watching(directory))
        self._notifications.posted.emit(self._warning_by_directory.setdefault(directory, warning))
        if not self._poll_timer.isActive():
            self._poll_timer.start()

    def stop_watching(self, directory: Path) -> None:
        """Withdraw the warning for `directory`, if there is one, and stop polling that directory."""
        if warning := self._warning_by_directory.pop(directory, None):
            self._notifications.withdrawn.emit(warning)
        if not self._warning_by_directory:
            self._poll_timer.stop()

    def _poll_directories(self) -> None:
        directories = list(self._warning_by_directory)
        if not self._poll_worker.is_busy:
            self._poll_worker.submit_job(lambda _: list(filter(is_available, directories)), self._on_restored)

    def _on_restored(self, directories: list[Path]) -> None:
        for directory in filter(self.is_watching, directories):
            self.stop_watching(directory)
            self.directory_restored.emit(directory)
