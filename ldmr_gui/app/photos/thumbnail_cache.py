"""Thumbnails of whole photos, decoded in the background. No widgets."""

from collections import OrderedDict
from collections.abc import Sequence

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.workers import JobManager
from ldmr_gui.imaging.face import Face
from ldmr_gui.io.images import read_picture
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

THUMBNAIL_SIDE_PX = 360
MAX_CACHED_COUNT = 400  # thumbnails; more than a large screen displays at once

type _ThumbnailKey = tuple[str, int]
"""An image id and an EXIF orientation."""


class ThumbnailCache(QObject):
    """Holds the most recently requested thumbnails. A photo is addressed by one of its faces."""

    changed = Signal()

    def __init__(self, jobs: JobManager, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = jobs.create_worker()
        self._thumbnails: OrderedDict[_ThumbnailKey, ImageArray | None] = OrderedDict()
        """None marks an unreadable photo."""
        self._requested_keys: set[_ThumbnailKey] = set()

    def get_thumbnail(self, face: Face) -> ImageArray | None:
        """Return the thumbnail of the photo of `face`, or None if it is unreadable or not loaded."""
        return self._thumbnails.get(_get_key(face))

    def is_unreadable(self, face: Face) -> bool:
        return _get_key(face) in self._thumbnails and self.get_thumbnail(face) is None

    def request_thumbnails(self, faces: Sequence[Face]) -> None:
        """Load the missing thumbnails of `faces`, in place of those that were requested before."""
        missing_faces = {}
        for face in faces[:MAX_CACHED_COUNT]:
            if _get_key(face) in self._thumbnails:
                self._thumbnails.move_to_end(_get_key(face))
            else:
                missing_faces[_get_key(face)] = face
        if not missing_faces or (self._worker.is_busy and missing_faces.keys() <= self._requested_keys):
            return
        self._requested_keys = set(missing_faces)

        def read_thumbnails(progress: Progress) -> None:
            for index, (key, face) in enumerate(missing_faces.items()):
                progress.report_step(index, len(missing_faces), "Loading thumbnails")
                try:
                    thumbnail = read_picture(face.path, THUMBNAIL_SIDE_PX, face.page)
                except InputError, OSError:
                    thumbnail = None
                progress.report_partial_result((key, thumbnail))

        self._worker.submit_job(read_thumbnails, lambda _: self.changed.emit(), on_partial=self._store_thumbnail)

    def evict_unreadable(self) -> None:
        """Let the next request read the unreadable photos again."""
        for key in [key for key, thumbnail in self._thumbnails.items() if thumbnail is None]:
            del self._thumbnails[key]

    def _store_thumbnail(self, result: tuple[_ThumbnailKey, ImageArray | None]) -> None:
        key, thumbnail = result
        self._thumbnails[key] = thumbnail
        if len(self._thumbnails) > MAX_CACHED_COUNT:
            self._thumbnails.popitem(last=False)
        self.changed.emit()


def _get_key(face: Face) -> _ThumbnailKey:
    return face.image_id, face.orientation
