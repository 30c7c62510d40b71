"""The annotations of one open gallery: updated in memory immediately, and saved to the manifest later."""

import os
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain, count
from pathlib import Path

from ldmr_gui.face_analysis.extraction import PreparedImage, Preparer
from ldmr_gui.gallery.annotations import AnnotationChange, Annotations
from ldmr_gui.gallery.availability import is_available
from ldmr_gui.gallery.journal import commit_operations, lock_gallery
from ldmr_gui.gallery.known_files import find_file_upgrade, read_display_geometry, record_files_of_sizes
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME, GalleryManifest, read_manifest
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.orientation import reorient_crop
from ldmr_gui.imaging.pages import get_page, remove_page_suffix
from ldmr_gui.io.file_listing import SkippedFile, list_files
from ldmr_gui.io.images import is_multi_page_file
from ldmr_gui.utils.errors import InputError

type _AnnotationUpdate = Callable[[Annotations], Annotations]


class AnnotationStore:
    """Thread-safe holder of the annotations of the gallery in `directory`.

    `apply_change` and reads of `annotations` never block on disk I/O.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.annotations = Annotations()
        self.unsaved_changes: dict[int, _AnnotationUpdate] = {}
        self.revision = 0
        """The sequence number of the latest change. `unsaved_changes` is keyed by these numbers."""
        self._revision_counter = count(1)
        self._state_lock = threading.Lock()
        self._io_lock = threading.Lock()

    def apply_change(self, change: AnnotationChange, is_replay: bool = False) -> None:
        """Apply `change` in memory, and queue it for `save_changes` under a new `revision`.

        `is_replay` marks an undo, a redo or a restore, which never replaces a newer annotation. Conflicts are resolved
        again when saving, because `annotations` lacks the effects of the transactions that are still queued.
        """
        update = partial(Annotations.apply_change if is_replay else Annotations.merge_change, change=change)
        with self._state_lock:
            self.revision = next(self._revision_counter)
            self.annotations = update(self.annotations)
            self.unsaved_changes = self.unsaved_changes | {self.revision: update}

    def save_changes(self, max_revision: int) -> None:
        """Write the unsaved changes up to and including `max_revision` to the manifest.

        Later changes stay queued, which preserves their order relative to the gallery's other transactions.
        """
        with self._io_lock:
            changes = {
                revision: change for revision, change in self.unsaved_changes.items() if revision <= max_revision
            }
            if changes:
                with lock_gallery(self.directory):
                    manifest = read_manifest(self.directory)
                    annotations = _apply_updates(manifest.annotations, changes.values())
                    commit_operations(self.directory, [], replace(manifest, annotations=annotations))
                self._rebase_unsaved_changes(annotations, changes)

    def reload_annotations(self) -> None:
        """Reread the manifest, which a transaction or another process may have modified."""
        with self._io_lock, suppress(InputError):  # load_gallery reports an unreadable manifest
            annotations = upgrade_manifest(self.directory).annotations
            if is_available(self.directory):
                self._rebase_unsaved_changes(annotations)

    def _rebase_unsaved_changes(self, stored_annotations: Annotations, saved_revisions: Iterable[int] = ()) -> None:
        """Dequeue `saved_revisions`, and reapply the remaining changes on top of `stored_annotations`."""
        with self._state_lock:
            self.unsaved_changes = {
                revision: change for revision, change in self.unsaved_changes.items() if revision not in saved_revisions
            }
            annotations = _apply_updates(stored_annotations, self.unsaved_changes.values())
            if annotations != self.annotations:
                self.annotations = annotations


def _apply_updates(annotations: Annotations, updates: Iterable[_AnnotationUpdate]) -> Annotations:
    for update in updates:
        annotations = update(annotations)
    return annotations


def upgrade_manifest(directory: Path) -> GalleryManifest:
    """Return `read_manifest(directory)`, and store its upgraded keys unless the gallery is read-only or locked."""
    manifest = read_manifest(directory)
    if manifest.has_unsaved_upgrades and os.access(directory / MANIFEST_FILE_NAME, os.W_OK):
        with suppress(InputError, OSError), lock_gallery(directory, timeout_seconds=0):
            manifest = read_manifest(directory)
            if manifest.has_unsaved_upgrades:
                commit_operations(directory, [], manifest)
    return manifest


def upgrade_image_ids(directory: Path, paths: Sequence[Path]) -> None:
    """Upgrade the keys of the files and directories in `paths`, in the manifest of the gallery in `directory`."""
    with suppress(InputError):  # load_gallery reports an unreadable manifest
        sizes = read_manifest(directory).file_ids_by_size
        if sizes:
            record_files_of_sizes((entry for entry in list_files(paths) if isinstance(entry, Path)), sizes)
            upgrade_manifest(directory)


def load_annotations(directory: Path) -> Annotations:
    """Return the annotations of the gallery in `directory`; empty if its manifest is missing or unreadable."""
    store = AnnotationStore(directory)
    store.reload_annotations()
    return store.annotations


def add_annotated_faces(
    result: PreparedImage | SkippedFile, annotations: Annotations, preparer: Preparer
) -> PreparedImage | SkippedFile:
    """Return `result` with the labeled faces that detection missed: manual crops, or else the whole image.

    An animation whose first frame is annotated gets that frame's faces, unless its selected frame is annotated too.
    """
    if isinstance(result, SkippedFile):
        return result
    page_orientations = {result.image_id: result.orientation} | {
        face.image_id: face.orientation for face in result.faces
    }
    for page_id in annotations.list_page_ids(result.image_id):
        if page_id not in page_orientations:
            page_orientations[page_id] = read_display_geometry(result.path, get_page(page_id))[0]
    upgrades = find_file_upgrade(result.path, annotations.file_ids_by_size)
    if upgrades:
        image_annotations = map(annotations.get_image_annotations, [*page_orientations, *upgrades])
        annotations = Annotations(chain.from_iterable(image_annotations)).upgrade_ids(upgrades)
    if get_page(result.image_id) == 1 and needs_first_frame(result.faces, annotations):
        result = extract_first_frame(result.path, result.image_id, preparer) or result
    manual_faces: list[Face] = []
    for page_id, orientation in page_orientations.items():
        page = get_page(page_id)
        detected_crops = [face.crop for face in result.faces if face.image_id == page_id]
        crops = [
            reorient_crop(annotation.crop, annotation.orientation, *read_display_geometry(result.path, page))
            for annotation in annotations.get_undetected_annotations(page_id, detected_crops, orientation)
        ]
        if not (crops or result.faces):
            annotation = annotations.find_annotation(page_id, FULL_IMAGE_CROP, orientation)
            if annotation and annotation.label:
                crops = [FULL_IMAGE_CROP]
        if crops:
            manual_result = preparer.prepare_file(result.path, crops, page_id, page=page)
            if isinstance(manual_result, PreparedImage):
                manual_faces += manual_result.faces
    if not manual_faces:
        return result
    return replace(result, faces=(*result.faces, *manual_faces), manual_face_count=len(manual_faces))


def needs_first_frame(faces: Sequence[Face], annotations: Annotations) -> bool:
    """Return whether page 1 of a file is annotated, while its `faces` are all on other pages without annotations.

    Manifests of formats 1 and 2 annotate only the first frame of an animation.
    """
    return (
        bool(faces)
        and not any(face.page == 1 or annotations.get_image_annotations(face.image_id) for face in faces)
        and bool(annotations.get_image_annotations(remove_page_suffix(faces[0].image_id)))
    )


def extract_first_frame(path: Path, image_id: str, preparer: Preparer) -> PreparedImage | None:
    """Return the faces in the first frame of `path`, or None if there are none or `path` is not an animation."""
    with suppress(InputError):
        if not is_multi_page_file(path):
            first_frame = preparer.prepare_file(path, image_id=image_id, page=1)
            if isinstance(first_frame, PreparedImage) and first_frame.faces:
                return first_frame
    return None
