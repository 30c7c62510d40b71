"""Background jobs that belong to no tab. No widgets."""

from collections.abc import Iterable
from pkgutil import resolve_name

from PySide6.QtCore import QObject

from ldmr_gui.app.state.context import AppContext
from ldmr_gui.gallery.cache import clear_cache


class MaintenanceJobs(QObject):
    """Preloads modules and clears the face cache, on one worker."""

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._notifications = context.notifications
        self._worker = context.jobs.create_worker()

    def preload_modules(self, qualified_names: Iterable[str]) -> None:
        """Import the modules of `qualified_names`, which have the format of `pkgutil.resolve_name`."""
        self._worker.submit_job(lambda _: list(map(resolve_name, qualified_names)), lambda _: None, queue_policy="keep")

    def clear_face_cache(self) -> None:
        """Delete the cached faces, and notify the user of their size."""
        self._worker.submit_job(
            lambda _: clear_cache(),
            lambda byte_count: self._notifications.post_info(f"Cleared {byte_count / 1e6:.1f} MB of cached faces."),
        )
