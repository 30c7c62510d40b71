"""Gallery operations. Each appends to a `GalleryTransaction`, so that several can form one undo step."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cache
from pathlib import Path

from ldmr_gui.detection.framing import Framing
from ldmr_gui.gallery.annotations import Annotation, AnnotationChange
from ldmr_gui.gallery.directory_layout import validate_person_name
from ldmr_gui.gallery.journal import is_inside_gallery
from ldmr_gui.gallery.known_files import get_cached_image_id, read_image_ids
from ldmr_gui.gallery.manifest import CopyRecord, EntryKey, ManualCrop
from ldmr_gui.gallery.sidecar_moves import SidecarMover
from ldmr_gui.gallery.transaction import GalleryTransaction
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.pages import format_page_name
from ldmr_gui.io.file_listing import SkippedFile, is_hidden_or_system_file
from ldmr_gui.io.image_id import compute_image_id
from ldmr_gui.io.images import encode_image, is_multi_page_file, read_header, read_picture, validate_image_file
from ldmr_gui.io.location_tags import strip_location_tags
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.atomic_files import escape_file_name, get_copy_permissions
from ldmr_gui.utils.errors import InputError, describe_error


@dataclass(frozen=True, eq=False)
class EnrollmentImage:
    """An image to enroll under `person`."""

    source: Path | ImageArray
    """A file path, or the pixels of an image without a file, such as a camera frame."""
    person: str
    crop: Crop | None = None
    """The face to enroll. None selects it automatically."""
    page: int | None = None
    """The page of `source` that shows the face. Of a multi-page file, only that page is copied, as a JPEG."""
    labeled_image_id: str = ""
    """The id of `source`, if it is enrolled because of a label. Correcting that label then removes the copy."""

    def read_orientation(self) -> int:
        """Return the EXIF orientation of the copy, which is 1 if the pixels are encoded again."""
        if not isinstance(self.source, Path) or (self.page and _needs_page_copy(self.source, self.page)):
            return 1
        return read_header(self.source).orientation

    def read_source(self, output_directory: Path) -> tuple[str, bytes, int | None]:
        """Return the file name, bytes and permission bits (None for the default) of a copy in `output_directory`.

        The copy has no location tags.
        """
        if not isinstance(self.source, Path):
            # Microseconds preserve capture order, so that the first, frontal frame becomes the person's thumbnail.
            return f"{datetime.now():%Y-%m-%d %H.%M.%S.%f}.jpg", encode_image(self.source, ".jpg"), None
        if self.page and _needs_page_copy(self.source, self.page):
            file_name = f"{format_page_name(self.source.stem.lstrip('.'), self.page)}.jpg"
            content = encode_image(read_picture(self.source, None, self.page), ".jpg")
            return file_name, content, get_copy_permissions(self.source, output_directory)
        validate_image_file(self.source)
        permissions = get_copy_permissions(self.source, output_directory)
        return self.source.name.lstrip("."), strip_location_tags(self.source.read_bytes()), permissions


def add_images(transaction: GalleryTransaction, images: Sequence[EnrollmentImage]) -> None:
    """Copy `images` into their people's directories and store their crops.

    An image that the person already has is not copied again. An unreadable file is appended to
    `transaction.skipped_files`.
    """
    paths_by_person = defaultdict(list)
    for path, person in transaction.person_by_path.items():
        paths_by_person[person].append(path)
    get_enrolled_ids = cache(lambda person: _get_image_ids(paths_by_person[person]))
    mover = SidecarMover(transaction)
    added_keys: set[EntryKey] = set()
    crops: dict[EntryKey, ManualCrop | None] = {}
    for index, image in enumerate(images):
        transaction.progress.report_step(index, len(images), "Copying images")
        try:
            file_name, data, permissions = image.read_source(transaction.directory)
            manual_crop = ManualCrop(image.crop, image.read_orientation()) if image.crop else None
            person_directory = transaction.ensure_person_directory(image.person, validate_person_name)
        except (OSError, InputError) as error:
            if not isinstance(image.source, Path):  # skipping an in-memory image would lose it
                raise
            transaction.skipped_files.append(SkippedFile(image.source, describe_error(error)))
            continue
        image_id = compute_image_id(data)
        person = escape_file_name(person_directory.name)
        key = image_id, person
        if key not in added_keys and image_id not in get_enrolled_ids(person):
            record = CopyRecord(image_id, image.labeled_image_id) if image.labeled_image_id else None
            transaction.create_file(mover.reserve_path(person_directory / file_name), data, permissions, record)
        elif not image.labeled_image_id:  # The user chose this image, so it is no longer the app's own copy.
            for path in paths_by_person[person]:
                relative_path = path.relative_to(transaction.directory).as_posix()
                if relative_path in transaction.copies and transaction.copies[relative_path].image_id == image_id:
                    del transaction.copies[relative_path]
        added_keys.add(key)
        if manual_crop:
            crops[key] = manual_crop
    _set_crops(transaction, crops)


def set_annotations(transaction: GalleryTransaction, annotations: Iterable[Annotation]) -> None:
    """Store `annotations`, each replacing the existing annotation of its face."""
    _apply_annotation_change(transaction, transaction.manifest.annotations.create_update_change(annotations))


def move_images(transaction: GalleryTransaction, paths: Sequence[Path], target_person: str) -> None:
    """Move the gallery images at `paths` to `target_person`, with their sidecars, crops and annotations."""
    stored_annotations = transaction.manifest.annotations
    moved_paths = []
    for path in paths:
        image_id, old_person = _get_entry_key(transaction, path)
        target_directory = transaction.ensure_person_directory(target_person, validate_person_name)
        new_person = escape_file_name(target_directory.name)
        if old_person == new_person:
            continue
        moved_paths.append(path)
        crop = transaction.manifest.crops.get((image_id, old_person))
        if crop:
            orphaned_keys = _find_orphaned_crop_keys(transaction, [path])
            _set_crops(transaction, {(image_id, new_person): crop} | dict.fromkeys(orphaned_keys))
        image_ids = stored_annotations.list_page_ids(image_id)
        record = transaction.copies.get(path.relative_to(transaction.directory).as_posix())
        if record and record.image_id == image_id:  # the copy of one page has another id than its source
            image_ids.append(record.labeled_image_id)
        change = transaction.manifest.annotations.create_rename_change(old_person, new_person, image_ids)
        _apply_annotation_change(transaction, change)
    if moved_paths:
        SidecarMover(transaction).move_files(moved_paths, target_directory)


def rename_person(transaction: GalleryTransaction, person: str, new_name: str) -> None:
    """Rename `person` to `new_name`. If that person already exists, merge the two."""
    source_directory = _get_person_directory(transaction, person)
    existing_directory = transaction.find_person_directory(new_name)
    top_level_paths = _list_top_level_files(transaction, person)
    if source_directory and existing_directory in (None, source_directory):
        target_directory = transaction.directory / validate_person_name(new_name)
        transaction.rename_path(source_directory, target_directory)
    else:
        target_directory = transaction.ensure_person_directory(new_name, validate_person_name)
        if source_directory and source_directory.is_symlink():
            transaction.move_path(source_directory, target_directory / source_directory.name)
        elif source_directory:
            moved_paths = []
            for path in sorted(source_directory.iterdir()):
                if is_hidden_or_system_file(path.name):
                    transaction.remove_path(path)
                else:
                    moved_paths.append(path)
            SidecarMover(transaction).move_files(moved_paths, target_directory)
            transaction.remove_directory_if_empty(source_directory)
    SidecarMover(transaction).move_files(top_level_paths, target_directory)
    _rename_person_in_manifest(transaction, person, escape_file_name(target_directory.name))


def remove_person(transaction: GalleryTransaction, person: str, remove_labels: bool = False) -> None:
    """Move the files of `person` to the gallery's trash, and remove their crops.

    The labels and rejections that name `person` are kept, unless `remove_labels` is set.
    """
    transaction.evicted_image_ids |= _get_image_ids(
        path for path, label in transaction.person_by_path.items() if label == person
    )
    transaction.evicted_image_ids.update(
        annotation.image_id for annotation in transaction.manifest.annotations if annotation.person == person
    )
    if person_directory := _get_person_directory(transaction, person):
        transaction.remove_path(person_directory)
    SidecarMover(transaction).remove_files(_list_top_level_files(transaction, person))
    _set_crops(transaction, {key: None for key in transaction.manifest.crops if key[1] == person})
    if remove_labels:
        _apply_annotation_change(transaction, transaction.manifest.annotations.create_rename_change(person, None))


def remove_images(transaction: GalleryTransaction, paths: Sequence[Path]) -> None:
    """Move the images at `paths` to the gallery's trash, and remove the crops that no other file uses."""
    SidecarMover(transaction).remove_files(paths)
    _set_crops(transaction, dict.fromkeys(_find_orphaned_crop_keys(transaction, paths)))


def remove_mislabeled_copies(transaction: GalleryTransaction, entry_keys: Set[EntryKey]) -> None:
    """Remove the app's own copies whose (labeled image id, person) is in `entry_keys`.

    A file that has replaced a copy is kept, and so is one in a symlinked directory.
    """
    mislabeled_paths = []
    for relative_path, record in transaction.copies.items():
        path = transaction.directory / relative_path
        if (
            (record.labeled_image_id, transaction.person_by_path.get(path)) in entry_keys
            and is_inside_gallery(transaction.directory, relative_path)
            and record.image_id in _get_image_ids([path])
        ):
            mislabeled_paths.append(path)
    remove_images(transaction, mislabeled_paths)


def set_crop(transaction: GalleryTransaction, path: Path, crop: Crop | None) -> None:
    """Store a manual `crop` for the gallery image at `path`. None restores automatic cropping."""
    _set_crops(
        transaction,
        {_get_entry_key(transaction, path): ManualCrop(crop, read_header(path).orientation) if crop else None},
    )


def set_framing(transaction: GalleryTransaction, framing: Framing) -> None:
    """Store whether the gallery's images are treated as photos or as pre-cropped faces."""
    transaction.manifest = replace(transaction.manifest, framing=framing)


def set_photo_directories(transaction: GalleryTransaction, directories: Iterable[Path]) -> None:
    """Replace the gallery's external photo directories with `directories`, made absolute and deduplicated."""
    transaction.manifest = replace(
        transaction.manifest,
        photo_directories=tuple(dict.fromkeys(str(directory.absolute()) for directory in directories)),
    )


def _needs_page_copy(path: Path, page: int) -> bool:
    """Return whether a copy of the whole file at `path` could enroll a face from another page than `page`."""
    return page > 1 or is_multi_page_file(path)


def _get_entry_key(transaction: GalleryTransaction, path: Path) -> EntryKey:
    if path not in transaction.person_by_path:
        raise InputError(f"{path.name} is not in a person's directory." if path.exists() else f"{path.name} is gone.")
    return get_cached_image_id(path), transaction.person_by_path[path]


def _get_image_ids(paths: Iterable[Path]) -> set[str]:
    """Return the image ids of the readable files among `paths`."""
    return set(read_image_ids(paths).values())


def _find_orphaned_crop_keys(transaction: GalleryTransaction, removed_paths: Sequence[Path]) -> list[EntryKey]:
    """Return the keys of the crops that no file uses once `removed_paths` are removed from their people."""
    keys = {
        (image_id, transaction.person_by_path.get(path, ""))
        for path in removed_paths
        for image_id in _get_image_ids([path])
    }
    return [
        (image_id, person)
        for image_id, person in keys & transaction.manifest.crops.keys()
        if image_id
        not in _get_image_ids(
            path for path, label in transaction.person_by_path.items() if label == person and path not in removed_paths
        )
    ]


def _get_person_directory(transaction: GalleryTransaction, person: str) -> Path | None:
    """Return the directory of `person`, or None if the person has only top-level files.

    Raises `InputError` if `person` is not in the gallery.
    """
    person_directory = transaction.find_person_directory(person)
    if person_directory and escape_file_name(person_directory.name) == person:
        return person_directory
    if person not in transaction.person_by_path.values():
        raise InputError(f"{person} is no longer in the gallery.")
    return None


def _list_top_level_files(transaction: GalleryTransaction, person: str) -> list[Path]:
    return [
        path
        for path, label in transaction.person_by_path.items()
        if label == person and path.parent == transaction.directory
    ]


def _rename_person_in_manifest(transaction: GalleryTransaction, person: str, new_name: str) -> None:
    """Transfer the crops and annotations of `person` to `new_name`."""
    crops = transaction.manifest.crops
    person_crops = {image_id: crop for (image_id, label), crop in crops.items() if label == person}
    _set_crops(transaction, {(image_id, person): None for image_id in person_crops})
    _set_crops(
        transaction,
        {(image_id, new_name): crops.get((image_id, new_name), crop) for image_id, crop in person_crops.items()},
    )
    _apply_annotation_change(transaction, transaction.manifest.annotations.create_rename_change(person, new_name))


def _set_crops(transaction: GalleryTransaction, crops: dict[EntryKey, ManualCrop | None]) -> None:
    """Merge `crops` into the manifest. A value of None deletes the crop."""
    transaction.manifest = replace(
        transaction.manifest, crops={key: crop for key, crop in {**transaction.manifest.crops, **crops}.items() if crop}
    )


def _apply_annotation_change(transaction: GalleryTransaction, change: AnnotationChange) -> None:
    transaction.manifest = replace(
        transaction.manifest, annotations=transaction.manifest.annotations.apply_change(change)
    )
