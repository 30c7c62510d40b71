"""Thumbnails of the probes in which no face was detected. No widgets."""

from PySide6.QtCore import QObject, Signal
from PySide6.QtGui import QImage

from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.live.rendering import scale_to_fit, to_display_image
from ldmr_gui.app.workers import JobManager
from ldmr_gui.imaging.pixels import to_rgb

THUMBNAIL_SIZE_PX = (160, 160)
MAX_THUMBNAIL_COUNT = 800  # more than a large screen displays at once


class ThumbnailCache(QObject):
    """Decodes a probe's thumbnail in the background when it is first requested."""

    thumbnail_loaded = Signal()

    def __init__(self, jobs: JobManager, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = jobs.create_worker()
        self._thumbnails_by_id: dict[int, QImage | None] = {}

    def get_thumbnail(self, probe: Probe) -> QImage | None:
        """Return the thumbnail of the whole image, or None while it is loading or if the file is unreadable."""
        probe_id = probe.probe_id
        if probe_id not in self._thumbnails_by_id:
            if len(self._thumbnails_by_id) >= MAX_THUMBNAIL_COUNT:
                del self._thumbnails_by_id[next(iter(self._thumbnails_by_id))]
            self._thumbnails_by_id[probe_id] = None
            self._worker.submit_job(
                lambda _: _read_thumbnail(probe),
                lambda thumbnail: self._store_thumbnail(probe_id, thumbnail),
                lambda _: None,  # the read error is reported when the probe is activated
                queue_policy="keep",
            )
        return self._thumbnails_by_id[probe_id]

    def _store_thumbnail(self, probe_id: int, thumbnail: QImage) -> None:
        if probe_id in self._thumbnails_by_id:
            self._thumbnails_by_id[probe_id] = thumbnail
            self.thumbnail_loaded.emit()


def _read_thumbnail(probe: Probe) -> QImage:
    return to_display_image(to_rgb(scale_to_fit(probe.read_image(max(THUMBNAIL_SIZE_PX)), THUMBNAIL_SIZE_PX)))
