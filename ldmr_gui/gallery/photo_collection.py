"""The faces in directories of unsorted photos. The photos are indexed without being copied or moved."""

import json
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from ldmr_gui.face_analysis.extraction import PreparedImage, Preparer
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.availability import UNAVAILABLE_REASON, is_available
from ldmr_gui.gallery.cache import FaceCache, get_file_stamp
from ldmr_gui.gallery.indexer import FaceIndexer, open_indexer
from ldmr_gui.gallery.known_files import get_cached_image_id, read_display_geometry
from ldmr_gui.gallery.labels import apply_labels
from ldmr_gui.gallery.loader import is_bundled
from ldmr_gui.gallery.manifest import read_manifest
from ldmr_gui.gallery.scanning import scan_images
from ldmr_gui.gallery.sidecar_labels import create_region_update
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face, FaceId
from ldmr_gui.imaging.orientation import reorient_center, reorient_crop
from ldmr_gui.io.file_listing import SkippedFile, is_paired_raw_file, list_files
from ldmr_gui.io.images import IMAGE_SUFFIXES
from ldmr_gui.io.sidecar_paths import find_sidecars
from ldmr_gui.io.xmp import read_face_metadata, update_sidecar
from ldmr_gui.io.xmp_regions import RegionOrigin, RegionUpdate, StoredRegion, find_region_name, is_same_region
from ldmr_gui.io.xmp_schemas import Rejection, find_rejected_digests
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.concurrency import iter_throttled
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

MAX_PHOTOS = 50_000
MAX_FACES = 50_000
CHECKPOINT_PHOTO_COUNT = 500  # the cache is saved at this interval, so that an interrupted scan can resume

type SidecarUpdates = dict[tuple[Path, str, int], list[RegionUpdate]]
"""The updates for each (path, image id, EXIF orientation to which their crops refer)."""


@dataclass(eq=False)
class PhotoCollection:
    """The result of `read_photos`, not modified afterward. Duplicate files contribute their faces once."""

    faces: list[Face] = field(default_factory=list)
    paths_by_image_id: dict[str, list[Path]] = field(default_factory=dict)
    """All files with the same image data, by image id."""
    faces_by_image_id: dict[str, tuple[Face, ...]] = field(default_factory=dict)
    """The faces of the first of those files."""
    xmp_labels: dict[FaceId, str] = field(default_factory=dict)
    """Labels that a person gave, from the XMP metadata of the photos and their sidecars."""
    xmp_predictions: dict[FaceId, str] = field(default_factory=dict)
    """Labels that `--xmp` predicted."""
    xmp_rejections: dict[FaceId, set[str]] = field(default_factory=dict)
    """The digests of the names that a user rejected in any gallery, for `matches_name_digests`."""
    ambiguous_image_ids: set[str] = field(default_factory=set)
    """Photos with several faces or a manual crop, in which detection alone might select the wrong face."""
    faceless_photo_count: int = 0
    skipped: list[SkippedFile] = field(default_factory=list)
    caches: dict[Path, FaceCache] = field(default_factory=dict, repr=False)


def list_photos(
    directories: Iterable[Path], gallery_directory: Path | None, progress: Progress = NULL_PROGRESS
) -> dict[Path, list[Path | SkippedFile]]:
    """List the files under each of `directories`, excluding those in `gallery_directory`.

    Raises `InputError` above `MAX_PHOTOS`, before any image is read.
    """
    listing: dict[Path, list[Path | SkippedFile]] = {}
    photo_count = 0
    for directory in directories:
        listing[directory] = []
        excluded_directory = _find_nested_gallery_path(directory, gallery_directory) if gallery_directory else None
        entries = (
            list_files([directory], progress)
            if is_available(directory)
            else [SkippedFile(directory, UNAVAILABLE_REASON)]
        )
        for entry in entries:
            if isinstance(entry, Path) and entry.suffix.lower() not in IMAGE_SUFFIXES:
                listing[directory].append(SkippedFile(entry, "not an image", is_image=False))
            elif isinstance(entry, SkippedFile) or not (
                excluded_directory and entry.is_relative_to(excluded_directory)
            ):
                listing[directory].append(entry)
                photo_count += 1
                if photo_count > MAX_PHOTOS:
                    raise InputError(f"A gallery takes at most {MAX_PHOTOS:,} photos. Choose a smaller directory.")
    return listing


def compute_listing_fingerprint(listing: Mapping[Path, Sequence[Path | SkippedFile]]) -> int:
    """Return a hash of `listing` that changes when a photo is added, modified or removed."""
    paths = (entry for entries in listing.values() for entry in entries if isinstance(entry, Path))
    return hash(tuple((str(path), get_file_stamp(path)) for path in paths))


def read_photos(
    listing: Mapping[Path, Sequence[Path | SkippedFile]],
    models: Models,
    annotations: Annotations,
    progress: Progress = NULL_PROGRESS,
    previous_photos: PhotoCollection | None = None,
) -> PhotoCollection:
    """Extract the faces and XMP labels of the files in `listing`, decoding only new and modified photos.

    Passing `previous_photos`, an earlier result, avoids rereading the face caches from disk.
    """
    photos = PhotoCollection()
    for directory, entries in listing.items():
        photos.skipped += [entry for entry in entries if isinstance(entry, SkippedFile)]
        if directory.is_dir():
            photos.caches[directory] = FaceCache(
                directory, previous_photos.caches.get(directory) if previous_photos else None
            )
            with open_indexer(
                photos.caches[directory], progress, checkpoint_interval=CHECKPOINT_PHOTO_COUNT
            ) as indexer:
                _read_directory(photos, indexer, entries, Preparer(models), annotations)
    return photos


def create_sidecar_updates(photos: PhotoCollection, annotations: Annotations) -> SidecarUpdates:
    """Return the updates that store the user's annotations, and no predictions, in the sidecars of `photos`."""
    updates_by_file: SidecarUpdates = defaultdict(list)
    for face, label in zip(photos.faces, apply_labels(iter_throttled(photos.faces), annotations), strict=True):
        if label.annotation and face.page == 1:  # a region always refers to the first page
            for path in photos.paths_by_image_id[face.image_id]:
                updates_by_file[path, face.image_id, face.orientation].append(create_region_update(face.crop, label))
    return updates_by_file


def export_annotations(
    updates_by_file: SidecarUpdates, gallery_directory: Path, progress: Progress = NULL_PROGRESS
) -> tuple[int, list[SkippedFile]]:
    """Write `updates_by_file` to XMP sidecars. Return the number of them that contain labels, and the failed files.

    If the manifest in `gallery_directory` is unreadable, nothing is written and `InputError` is raised.
    """
    try:
        read_manifest(gallery_directory)
    except InputError as error:
        raise InputError(f"No sidecars were written, because {error}.") from error
    sidecar_count = 0
    failures = []
    for index, ((path, image_id, orientation), updates) in enumerate(updates_by_file.items()):
        progress.report_step(index, len(updates_by_file), "Writing sidecars")
        try:
            if is_bundled(path):
                raise InputError("the demo's directory is read-only")
            if get_cached_image_id(path) != image_id:
                raise InputError("it has changed since its faces were found")
            geometry = read_display_geometry(path)  # a duplicate or an edited file may have another orientation
            file_updates = [
                update._replace(box=reorient_crop(update.box, orientation, *geometry)) for update in updates
            ]
            if update_sidecar(path, file_updates).path and any(update.name for update in updates):
                sidecar_count += 1
        except (InputError, OSError) as error:
            failures.append(SkippedFile(path, describe_error(error)))
    return sidecar_count, failures


def _find_nested_gallery_path(directory: Path, gallery_directory: Path) -> Path | None:
    """Return `gallery_directory` as a listing of `directory` spells it, or None if it is outside `directory`."""
    resolved_directory = directory.resolve()
    resolved_gallery = gallery_directory.resolve()
    if not resolved_gallery.is_relative_to(resolved_directory):
        return None
    return directory / resolved_gallery.relative_to(resolved_directory)


def _read_directory(
    photos: PhotoCollection,
    indexer: FaceIndexer,
    entries: Sequence[Path | SkippedFile],
    preparer: Preparer,
    annotations: Annotations,
) -> None:
    """Add the faces in `entries` to `photos`, and precompute their features if there is a face network."""
    paths = [entry for entry in entries if isinstance(entry, Path)]
    raw_paths_by_stem = defaultdict(list)
    for entry in entries:
        if isinstance(entry, SkippedFile) and is_paired_raw_file(entry):
            raw_paths_by_stem[entry.path.with_suffix("")].append(entry.path)
    first_new_index = len(photos.faces)
    for result in scan_images(paths, preparer, annotations, indexer):
        if isinstance(result, SkippedFile):
            photos.skipped.append(result)
            continue
        raw_paths = raw_paths_by_stem.get(result.path.with_suffix(""), []) if raw_paths_by_stem else []
        _add_photo(photos, result, raw_paths, indexer.cache)
        if result.manual_face_count or len(result.faces) > 1:
            photos.ambiguous_image_ids.update(face.image_id for face in result.faces)
        if len(photos.faces) > MAX_FACES:
            raise InputError(f"These photos show more than {MAX_FACES:,} faces, which is the limit for clustering.")
    if preparer.models.network:
        indexer.extract_features(
            photos.faces[first_new_index:], TemplateExtractor(preparer.models, photos.faces).feature_extractors
        )


def _add_photo(photos: PhotoCollection, photo: PreparedImage, raw_paths: Iterable[Path], cache: FaceCache) -> None:
    """Record the path and XMP labels of `photo` in `photos`, and its faces unless it duplicates another file."""
    duplicate_paths = photos.paths_by_image_id.setdefault(photo.image_id, [])
    if photo.path in duplicate_paths:  # nested directories list the same file twice
        return
    if not duplicate_paths:
        photos.faces += photo.faces
        photos.faces_by_image_id[photo.image_id] = photo.faces
        if not photo.faces:
            photos.faceless_photo_count += 1
    duplicate_paths.append(photo.path)
    regions, rejections, warnings = _read_cached_metadata(photo, raw_paths, cache)
    if regions or rejections:
        for face in photos.faces_by_image_id[photo.image_id]:
            if face.page == 1:
                x, y = reorient_center(face.crop, face.orientation, photo.orientation)
                _add_face_metadata(photos, face.id, replace(face.crop, x=x, y=y), regions, rejections)
    warnings += [
        f"its XMP has the label {region.name} where no face was found"
        for region in regions
        if not any(face.page == 1 and is_same_region(region.box, face.crop) for face in photo.faces)
    ]
    photos.skipped += [SkippedFile(photo.path, warning, is_image=False) for warning in warnings]


def _add_face_metadata(
    photos: PhotoCollection, face_id: FaceId, crop: Crop, regions: list[StoredRegion], rejections: list[Rejection]
) -> None:
    """Record in `photos` the label, prediction and rejections that apply to the face at `crop`."""
    for is_prediction, labels in ((False, photos.xmp_labels), (True, photos.xmp_predictions)):
        name = find_region_name(
            crop, ((box, name) for box, name, origin in regions if (origin is RegionOrigin.PREDICTION) == is_prediction)
        )
        if name:
            labels.setdefault(face_id, name)
    if digests := find_rejected_digests(crop, rejections):
        photos.xmp_rejections.setdefault(face_id, set()).update(digests)


def _read_cached_metadata(
    photo: PreparedImage, raw_paths: Iterable[Path], cache: FaceCache
) -> tuple[list[StoredRegion], list[Rejection], list[str]]:
    """Return the XMP regions and rejections of `photo`, and any read errors. A result with errors is not cached.

    `raw_paths` are the RAW files that are paired with `photo`.
    """
    # The stamps are in the value, so that new names overwrite old ones. Editing embedded XMP need not change the id.
    key = photo.image_id, f"xmp {escape_file_name(str(photo.path))}"
    stamps = [
        get_file_stamp(path)
        for image_path in (photo.path, *raw_paths)
        for path in (image_path, *find_sidecars(image_path))
    ]
    record = json.loads(cache.values[key]) if key in cache.values else None
    if record and record[0] == stamps:
        regions = [StoredRegion(Crop(*box), name, RegionOrigin[origin]) for box, name, origin in record[1]]
        return regions, [(Crop(*box), digest) for box, digest in record[2]], []
    warnings: list[str] = []
    try:
        regions, rejections = read_face_metadata(photo.path, warnings.append)
    except (InputError, OSError) as error:
        return [], [], [str(error)]
    if not warnings:
        region_records = [(astuple(box), name, origin.name) for box, name, origin in regions]
        rejection_records = [(astuple(box), digest) for box, digest in rejections]
        cache.put_value(key, json.dumps([stamps, region_records, rejection_records]).encode())
    return regions, rejections, warnings
