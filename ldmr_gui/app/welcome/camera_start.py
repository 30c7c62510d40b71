"""The "Use the camera" start: enrollment if nobody is enrolled, then live identification."""

from collections.abc import Callable

from PySide6.QtCore import QObject, Qt
from PySide6.QtWidgets import QDialog

from ldmr_gui.app.gallery.actions import GalleryActions
from ldmr_gui.app.state.gallery_model import GalleryModel


class CameraStart(QObject):
    """Calls `start_live_view` once the default gallery is open and has a person to identify."""

    def __init__(
        self, gallery_model: GalleryModel, gallery_actions: GalleryActions, start_live_view: Callable[[], object]
    ) -> None:
        super().__init__(gallery_actions)
        self._gallery_model = gallery_model
        self._gallery_actions = gallery_actions
        self._start_live_view = start_live_view

    def start_camera(self) -> None:
        """Start the live view, or else the enrollment dialog's camera."""
        self._gallery_actions.call_with_own_gallery(self._identify_or_enroll)

    def _identify_or_enroll(self) -> None:
        gallery = self._gallery_model.gallery
        if gallery and not gallery.is_demo and gallery.entries:
            self._start_live_view()
            return
        dialog = self._gallery_actions.enrollment_dialog
        dialog.show_dialog()
        if not dialog.model.has_unsaved_images:
            dialog.model.stream.start_camera()
        dialog.finished.connect(self._on_enrollment_finished, Qt.ConnectionType.SingleShotConnection)

    def _on_enrollment_finished(self, result: int) -> None:
        """Start the live view once the saved images are loaded, unless the camera failed and files were used."""
        directory = self._gallery_model.loading_directory
        has_camera = self._gallery_actions.enrollment_dialog.has_shown_camera
        if result == QDialog.DialogCode.Accepted and has_camera and directory:
            self._gallery_model.open_gallery(directory, self._start_live_view, allow_unsorted=True)
