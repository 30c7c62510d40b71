"""Showing a directory in the system's file manager."""

from pathlib import Path

from PySide6.QtCore import QUrl
from PySide6.QtGui import QDesktopServices

from ldmr_gui.app.state.notifications import NotificationCenter
from ldmr_gui.utils.atomic_files import escape_file_name


def open_in_file_manager(directory: Path, notifications: NotificationCenter) -> None:
    """Open `directory` in the file manager, or post a warning to `notifications` if that fails."""
    if not QDesktopServices.openUrl(QUrl.fromLocalFile(directory)):
        notifications.post_warning(f"The file manager did not open {escape_file_name(str(directory))}.")
