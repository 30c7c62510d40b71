"""Saving a probe with its painted occlusions. No widgets."""

from pathlib import Path

from PySide6.QtCore import QObject

from ldmr_gui.app.identify.probe import Probe, ProbeScene
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.occlusion import occlude_image
from ldmr_gui.io.images import encode_image, read_picture
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.atomic_files import create_file, get_copy_permissions
from ldmr_gui.utils.progress import Progress


class OccludedImageExporter(QObject):
    """Writes occluded probes in the background, and notifies the user of each file."""

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._notifications = context.notifications
        self._write_worker = context.jobs.create_write_worker()

    def export_image(self, path: Path, probe: Probe | None, image: ImageArray, scene: ProbeScene) -> None:
        """Write `image` with the occlusions of `scene`. If `probe` has a file, that is read at full resolution."""

        def write_image(_: Progress) -> Path:
            source_path = probe.source if probe and isinstance(probe.source, Path) else None
            full_image = read_picture(source_path, None, probe.page) if probe and source_path else image
            permissions = get_copy_permissions(source_path, path.parent) if source_path else None
            occluded_image = occlude_image(full_image, scene.selected_crop or FULL_IMAGE_CROP, scene.occlusions)
            return create_file(path, encode_image(occluded_image, path.suffix), permissions)

        self._write_worker.submit_job(
            write_image, lambda saved_path: self._notifications.post_info(f"Saved {saved_path}")
        )
