"""The gallery manifest: settings, manual crops and annotations, stored as JSON in the gallery directory."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ldmr_gui.detection.framing import Framing
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.directory_layout import casefold_name, get_person_from_path
from ldmr_gui.gallery.known_files import find_id_upgrades, get_cached_image_id, group_file_ids_by_size
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io.images import read_header
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.concurrency import iter_throttled
from ldmr_gui.utils.errors import InputError, describe_error

MANIFEST_FILE_NAME = ".ldmr-gallery.json"
FORMAT_VERSION = 3
MAX_CROP_VALUE = 1e4  # bounds the magnitude of each crop field, which is a fraction of the image or degrees

type EntryKey = tuple[str, str]
"""(image_id, person). A group photo may be enrolled under several people, with a different crop for each."""


class ManualCrop(NamedTuple):
    """The user's crop of a gallery image, and the EXIF orientation to which it refers, as in `Annotation`."""

    crop: Crop
    orientation: int | None = None


class CopyRecord(NamedTuple):
    """Marks a gallery file as the app's own copy of a labeled image. The ids differ for an image without a file."""

    image_id: str
    labeled_image_id: str


@dataclass(frozen=True)
class GalleryManifest:
    """The contents of a gallery's `MANIFEST_FILE_NAME`."""

    framing: Framing = Framing.AUTO
    is_flat: bool = False
    """True if top-level files are labeled from their file names, even after person directories were added."""
    crops: Mapping[EntryKey, ManualCrop] = field(default_factory=dict)
    annotations: Annotations = field(default_factory=Annotations)
    photo_directories: tuple[str, ...] = ()
    """External directories of unsorted photos that are associated with the gallery."""
    crops_by_path: Mapping[str, Crop] = field(default_factory=dict)
    """Format 1 crops by relative path, retained while their images are unreadable, as on an unmounted drive."""
    copies: Mapping[str, CopyRecord] = field(default_factory=dict)
    """The files that the app enrolled because of a label, by relative path."""
    has_unsaved_upgrades: bool = field(default=False, compare=False)
    """True if keys of an earlier format were upgraded after the file was read."""

    @cached_property
    def file_ids_by_size(self) -> dict[str, list[str]]:
        """The image ids that cover a whole file, and may therefore have an upgrade."""
        file_ids = (file_id for file_ids in self.annotations.file_ids_by_size.values() for file_id in file_ids)
        return group_file_ids_by_size([*file_ids, *(image_id for image_id, _ in self.crops)])

    @cached_property
    def people(self) -> set[str]:
        """Every person who has a crop, a label or a rejection."""
        names = (name for annotation in self.annotations for name in (annotation.person, *annotation.rejected_people))
        return {*filter(None, names), *(person for _, person in self.crops)}

    def upgrade_ids(self) -> GalleryManifest:
        """Return the manifest with the file id of each file that this process has seen replaced by its image id."""
        upgrades = find_id_upgrades(self.file_ids_by_size)
        if not upgrades:
            return self
        crops = {key: crop for key, crop in self.crops.items() if key[0] not in upgrades}
        for (file_id, person), (crop, orientation) in self.crops.items():
            upgrade = upgrades.get(file_id)
            if upgrade:
                crops.setdefault((upgrade.image_id, person), ManualCrop(crop, orientation or upgrade.orientation))
        return replace(self, crops=crops, annotations=self.annotations.upgrade_ids(upgrades), has_unsaved_upgrades=True)

    def respell_people(self, gallery_people: Iterable[str]) -> GalleryManifest:
        """Return the manifest with its names in the case and Unicode normal form that `gallery_people` have."""
        exact_names = set(gallery_people)
        spellings = {casefold_name(name): name for name in sorted(exact_names, reverse=True)}
        new_names = {
            name: spellings[casefold_name(name)]
            for name in sorted(self.people - exact_names)
            if casefold_name(name) in spellings
        }
        if not new_names:
            return self
        crops = {(image_id, new_names.get(name, name)): crop for (image_id, name), crop in self.crops.items()}
        annotations = Annotations(
            reduce(lambda result, names: result.replace_person(*names), new_names.items(), annotation)
            for annotation in iter_throttled(self.annotations)
        )
        return replace(self, crops=crops, annotations=annotations)

    def resolve_crops(
        self, entry_keys_by_path: Mapping[Path, EntryKey]
    ) -> tuple[GalleryManifest, dict[Path, ManualCrop]]:
        """Return the manifest with each crop rekeyed to its image's current person, and the crop of each path."""
        crops = dict(self.crops)
        current_keys = set(entry_keys_by_path.values())
        orphaned_keys = _group_by_image_id(crops.keys() - current_keys)
        uncropped_keys = _group_by_image_id(current_keys - crops.keys())
        for image_id, old_keys in orphaned_keys.items():
            new_keys = uncropped_keys.get(image_id, [])
            if len(old_keys) == len(new_keys) == 1:  # moved or renamed outside the app
                crops[new_keys[0]] = crops.pop(old_keys[0])
        crops_by_path = {path: crops[key] for path, key in entry_keys_by_path.items() if key in crops}
        return replace(self, crops=crops), crops_by_path

    def revert_change(self, new_manifest: GalleryManifest, old_manifest: GalleryManifest) -> GalleryManifest:
        """Return a copy with the change from `old_manifest` to `new_manifest` reverted.

        Values that were modified again after `new_manifest` are preserved.
        """
        old_manifest = old_manifest.upgrade_ids().respell_people(self.people - new_manifest.people)
        new_manifest = new_manifest.upgrade_ids().respell_people(self.people)
        return replace(
            self,
            crops=_revert_mapping(self.crops, new_manifest.crops, old_manifest.crops),
            copies=_revert_mapping(self.copies, new_manifest.copies, old_manifest.copies),
            annotations=self.annotations.apply_change(
                new_manifest.annotations.compute_change(old_manifest.annotations)
            ),
            framing=old_manifest.framing if self.framing == new_manifest.framing else self.framing,
            photo_directories=old_manifest.photo_directories
            if self.photo_directories == new_manifest.photo_directories
            else self.photo_directories,
        )

    def to_bytes(self) -> bytes:
        """Serialize the manifest as JSON in format `FORMAT_VERSION`."""
        crops: dict[str, dict[str, list[float]]] = defaultdict(dict)
        for (image_id, person), crop in self.crops.items():
            crops[image_id][person] = _encode_crop(*crop)
        annotation_records = defaultdict(list)
        for annotation in iter_throttled(self.annotations):
            optional_fields = {"not": annotation.rejected_people, "ignored": annotation.is_ignored}
            record = {"crop": _encode_crop(annotation.crop, annotation.orientation), "person": annotation.person}
            annotation_records[annotation.image_id].append(
                record | {key: value for key, value in optional_fields.items() if value}
            )
        document: dict[str, Any] = {"version": FORMAT_VERSION, "framing": self.framing, "flat": self.is_flat}
        document |= {"folders": self.photo_directories, "crops": crops, "names": annotation_records}
        if self.copies:
            document["copies"] = self.copies
        if self.crops_by_path:
            document["crops_by_path"] = {
                relative_path: _encode_crop(crop) for relative_path, crop in self.crops_by_path.items()
            }
        # Encode incrementally, because one long call would hold the GIL and block the GUI thread.
        return "".join(iter_throttled(json.JSONEncoder().iterencode(document))).encode()


def read_manifest(directory: Path) -> GalleryManifest:
    """Return the manifest of the gallery in `directory`, or a default one if there is none. Never writes.

    Keys of earlier formats are upgraded where their files have been seen, and names are spelled as in `directory`.
    Raises `InputError` if the file is unreadable or invalid, so that callers do not overwrite it.
    """
    try:
        manifest = _decode_manifest((directory / MANIFEST_FILE_NAME).read_bytes())
    except FileNotFoundError, NotADirectoryError:
        return GalleryManifest()
    except (OSError, ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise InputError(
            f"the manual crops and labels in {MANIFEST_FILE_NAME} cannot be read ({describe_error(error)})"
        ) from error
    manifest = manifest.upgrade_ids()
    if manifest.crops_by_path:
        manifest = _migrate_path_crops(manifest, directory)
    return manifest.respell_people(_list_people(directory, manifest.is_flat)) if manifest.people else manifest


def read_photo_directories(directory: Path) -> tuple[Path, ...]:
    """Return the gallery's external photo directories; empty if the manifest is unreadable."""
    try:
        return tuple(map(Path, read_manifest(directory).photo_directories))
    except InputError:  # load_gallery reports the error
        return ()


def _list_people(directory: Path, is_flat: bool) -> list[str]:
    """Return the people that the top-level entries of `directory` name; none if it cannot be listed."""
    _, directory_names, file_names = next(os.walk(directory), ("", [], []))
    people = [escape_file_name(name) for name in directory_names if not name.startswith(".")]
    if is_flat or not people:
        people += [get_person_from_path(directory / name, directory) for name in file_names]
    return people


@lru_cache(2)  # the GUI polls the manifest every few seconds
def _decode_manifest(data: bytes) -> GalleryManifest:
    document = json.loads(data, object_hook=lambda record: record)  # a Python hook lets other threads take the GIL
    if document["version"] > FORMAT_VERSION:
        raise ValueError(
            f"version must be at most {FORMAT_VERSION}, got {document['version']}; a newer release of the app wrote it"
        )
    if document["version"] < 2:
        document = _migrate_format_1(document)
    crops = {
        (image_id, person): _decode_crop(values, f"crops[{image_id!r}][{person!r}]")
        for image_id, values_by_person in document["crops"].items()
        for person, values in values_by_person.items()
    }
    annotations = Annotations(
        _decode_annotation(image_id, record)
        for image_id, records in iter_throttled(document["names"].items())
        for record in records
    )
    crops_by_path = {
        relative_path: _decode_crop(values, f"the crop of {relative_path!r}").crop
        for relative_path, values in document.get("crops_by_path", {}).items()
    }
    for key, crop in (*((key, crop) for key, (crop, _) in crops.items()), *crops_by_path.items()):
        if not (crop.width and crop.height):
            raise ValueError(f"the crop of {key!r} must have a positive size, got {crop.width} x {crop.height}")
    photo_directories = tuple(map(str, document["folders"]))
    copies = {path: CopyRecord(*map(str, image_ids)) for path, image_ids in document.get("copies", {}).items()}
    return GalleryManifest(
        Framing(document["framing"]),
        bool(document["flat"]),
        crops,
        annotations,
        photo_directories,
        crops_by_path,
        copies,
    )


def _migrate_format_1(document: dict[str, Any]) -> dict[str, Any]:
    """Convert a format 1 document, which keys crops by path and stores only face centers, to format 2."""
    annotation_records = {
        image_id: [{"crop": [x, y, 0, 0], "person": person} for x, y, person in faces]
        for image_id, faces in document["names"].items()
    }
    return document | {"names": annotation_records, "crops": {}, "crops_by_path": document["crops"], "folders": []}


def _migrate_path_crops(manifest: GalleryManifest, directory: Path) -> GalleryManifest:
    """Rekey `manifest.crops_by_path` by (image_id, person), for each file that is readable.

    A crop stays keyed by path if its file is unreadable or its directory is missing. It is dropped if only the file was
    deleted, or if its path points outside `directory`.
    """
    crops = dict(manifest.crops)
    pending_crops = {}
    for stored_path, crop in manifest.crops_by_path.items():
        relative_path = PurePosixPath(stored_path)
        if relative_path.is_absolute() or ".." in relative_path.parts or not relative_path.parts:
            continue
        path = directory / relative_path
        try:
            if os.path.isfile(path):  # noqa: PTH113 (os.path.isfile never raises)
                key = get_cached_image_id(path), get_person_from_path(path, directory)
                crops.setdefault(key, ManualCrop(crop, read_header(path).orientation))
            elif os.path.lexists(path) or not os.path.isdir(path.parent):  # noqa: PTH112
                pending_crops[stored_path] = crop
        except OSError, InputError:
            pending_crops[stored_path] = crop
    has_upgrades = manifest.has_unsaved_upgrades or crops != manifest.crops
    return replace(manifest, crops=crops, crops_by_path=pending_crops, has_unsaved_upgrades=has_upgrades)


def _decode_annotation(image_id: str, record: dict[str, Any]) -> Annotation:
    person = None if record["person"] is None else str(record["person"])
    rejected_people = tuple(map(str, record.get("not", ())))
    crop, orientation = _decode_crop(record["crop"], f"a crop in names[{image_id!r}]")
    return Annotation(image_id, crop, person, rejected_people, bool(record.get("ignored")), orientation)


def _decode_crop(values: list[float], field_name: str) -> ManualCrop:
    """Validate and convert the output of `_encode_crop`. `field_name` identifies the crop in the error message."""
    crop = Crop(*map(float, values[:5]))
    orientations = values[5:]
    if len(orientations) > 1 or any(orientation not in range(1, 9) for orientation in orientations):
        raise ValueError(f"{field_name} must end with one orientation from 1 to 8, got {orientations}")
    if not (crop.width >= 0 and crop.height >= 0 and all(abs(value) < MAX_CROP_VALUE for value in values)):
        raise ValueError(
            f"{field_name} must have a nonnegative size and values of magnitude below {MAX_CROP_VALUE:g}, got {values}"
        )
    return ManualCrop(crop, int(orientations[0]) if orientations else None)


def _encode_crop(crop: Crop, orientation: int | None = None) -> list[float]:
    """Return [x, y, width, height, angle], followed by `orientation` if it is known."""
    values = [float(value) for value in (crop.x, crop.y, crop.width, crop.height, crop.angle)]
    return [*values, orientation] if orientation else values


def _revert_mapping[Key, Value](
    current: Mapping[Key, Value], new: Mapping[Key, Value], old: Mapping[Key, Value]
) -> dict[Key, Value]:
    """Return `current` with the entries that still equal those of `new` reset to those of `old`."""
    restored = {key: old.get(key) for key in old.keys() | new.keys() if current.get(key) == new.get(key)}
    return {key: value for key, value in {**current, **restored}.items() if value}


def _group_by_image_id(keys: Iterable[EntryKey]) -> dict[str, list[EntryKey]]:
    keys_by_image_id = defaultdict(list)
    for key in keys:
        keys_by_image_id[key[0]].append(key)
    return keys_by_image_id
