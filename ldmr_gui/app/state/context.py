"""Creates the shared models and connects them to each other."""

from PySide6.QtCore import QObject

from ldmr_gui.app.camera.stream import CameraContext
from ldmr_gui.app.settings import AppSettings
from ldmr_gui.app.state.cluster_edits import ClusterEditsModel
from ldmr_gui.app.state.experiment_results import ExperimentResultsModel
from ldmr_gui.app.state.gallery_editor import GalleryEditor
from ldmr_gui.app.state.gallery_model import GalleryModel
from ldmr_gui.app.state.notifications import NotificationCenter
from ldmr_gui.app.state.recognition_model import RecognitionModel
from ldmr_gui.app.state.selection_model import SelectionModel
from ldmr_gui.app.state.undo import UndoHistory
from ldmr_gui.app.workers import JobManager


class AppContext:
    """Holds the shared models. A tab receives the context, and passes each component only the models it needs."""

    def __init__(self, parent: QObject) -> None:
        self.settings = AppSettings()
        self.jobs = JobManager(parent)
        self.notifications = NotificationCenter(parent)
        self.selection = SelectionModel(parent)
        self.undo_history = UndoHistory(self.notifications, parent)
        self.gallery_model = GalleryModel(self.jobs, self.settings, self.notifications, parent)
        self.recognition_model = RecognitionModel(self.jobs, self.settings, self.gallery_model, parent)
        self.gallery_editor = GalleryEditor(
            self.jobs, self.notifications, self.gallery_model, self.undo_history, parent
        )
        self.camera_context = CameraContext(
            self.jobs.create_worker(), self.notifications, self.settings, lambda: self.gallery_model.preparer.detector
        )
        self.experiment_results = ExperimentResultsModel(parent)
        self.cluster_edits = ClusterEditsModel(parent)
        self.gallery_model.directory_changed.connect(
            lambda: self.experiment_results.switch_gallery(self.gallery_editor.directory)
        )
        self.jobs.failed.connect(self.notifications.post_warning)
        self.gallery_model.changed.connect(self._deselect_missing_people)

    def _deselect_missing_people(self) -> None:
        gallery = self.gallery_model.gallery
        if gallery:
            self.selection.select_people([name for name in self.selection.people if name in gallery.faces_by_person])
