"""Loading a gallery directory into labeled faces."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice
from pathlib import Path

from ldmr_gui.classifiers.robust.descriptors import DESCRIPTOR_EXTRACTOR
from ldmr_gui.detection.framing import Framing
from ldmr_gui.face_analysis.extraction import NO_FACE_REASON, PreparedImage, Preparer
from ldmr_gui.face_analysis.gradient_descriptor import find_most_similar_face
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.quality import QUALITY_EXTRACTOR
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.gallery.annotation_store import upgrade_manifest
from ldmr_gui.gallery.availability import UNAVAILABLE_REASON, is_available
from ldmr_gui.gallery.cache import FaceCache, ImageFileInfo, delete_orphaned_caches, get_file_stamp
from ldmr_gui.gallery.directory_layout import MAX_IMAGES, map_files_to_people
from ldmr_gui.gallery.indexer import open_indexer
from ldmr_gui.gallery.journal import STAGING_DIRECTORY_NAME, recover_gallery
from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME, GalleryManifest, read_manifest
from ldmr_gui.gallery.scanning import scan_images
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face, FeatureExtractor
from ldmr_gui.imaging.orientation import reorient_crop
from ldmr_gui.io.file_listing import ListingCache, SkippedFile, list_files
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.paths import RESOURCES_DIRECTORY
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.validation import (
    PathLike,
    check_type,
    to_path,
)

# Minimum mean gray level (0-255) of an enrolled face. It is higher for a detection, which may be a silhouette.
MIN_CROP_BRIGHTNESS = 4
MIN_DETECTION_BRIGHTNESS = 10
TOO_DARK_REASON = "the face is nearly black"
IGNORED_SUFFIXES = frozenset({".bad", ".bak", ".old", ".orig", ".part", ".tmp"})


@dataclass(frozen=True, eq=False)
class Gallery:
    """An immutable snapshot of a gallery directory. Reloading processes only new and modified files."""

    directory: Path
    entries: tuple[Face, ...]
    """One face per image, labeled with its `person`."""
    skipped: tuple[SkippedFile, ...] = ()
    framing: Framing = Framing.AUTO
    warnings: Mapping[Path, str] = field(default_factory=dict)
    """A message for each enrolled image that the user should review."""
    underexposed_faces: tuple[Face, ...] = ()
    """Faces that are too dark to enroll, but are usable as test probes."""
    preparer: Preparer = field(default_factory=lambda: Preparer(Models()))
    """Extracts the faces of probes with this gallery's framing."""
    cache: FaceCache | None = field(default=None, repr=False)
    listing_cache: ListingCache = field(default_factory=dict, repr=False)

    def __getstate__(self) -> dict[str, object]:
        """Omit the caches, which duplicate `entries` and may hold other faces."""
        return vars(self) | {"cache": None, "listing_cache": {}}

    @cached_property
    def faces_by_person(self) -> dict[str, list[Face]]:
        faces_by_person = defaultdict(list)
        for entry in self.entries:
            faces_by_person[entry.person].append(entry)
        return dict(faces_by_person)

    @property
    def people(self) -> list[str]:
        return list(self.faces_by_person)

    @property
    def is_demo(self) -> bool:
        return is_bundled(self.directory)


def is_bundled(path: Path) -> bool:
    """Return whether `path` is inside the package's read-only resources directory."""
    return path.resolve().is_relative_to(RESOURCES_DIRECTORY.resolve())


def compute_gallery_fingerprint(
    directory: Path, progress: Progress = NULL_PROGRESS, previous_gallery: Gallery | None = None
) -> int:
    """Return a hash that changes when a gallery file is added, modified or removed.

    It also covers the manifest's settings and crops, but not its annotations. It is computed without decoding any
    image. `previous_gallery` only makes this faster.
    """
    listing_cache = _get_listing_cache(directory, previous_gallery)
    paths = (entry for entry in list_files([directory], progress, listing_cache) if isinstance(entry, Path))
    try:
        manifest = read_manifest(directory)
        settings: object = (
            manifest.framing,
            manifest.is_flat,
            manifest.photo_directories,
            frozenset(manifest.crops.items()),
        )
    except InputError as error:
        settings = str(error)
    return hash((settings, *((str(path), get_file_stamp(path)) for path in islice(paths, MAX_IMAGES + 1))))


def _get_listing_cache(directory: Path, previous_gallery: Gallery | None) -> ListingCache:
    return previous_gallery.listing_cache if previous_gallery and previous_gallery.directory == directory else {}


def load_gallery(
    directory: PathLike,
    preparer: Preparer | None = None,
    progress: Progress = NULL_PROGRESS,
    previous_gallery: Gallery | None = None,
) -> Gallery:
    """Load the gallery in `directory`, which may be empty, after rolling back any interrupted commit.

    The manifest's framing applies if `preparer.framing` is `Framing.AUTO`. Passing `previous_gallery`, an earlier
    snapshot of the same directory, avoids rereading the face cache from disk.
    """
    directory = to_path("directory", directory).absolute()
    check_type("preparer", preparer, Preparer | None, "a Preparer, such as Preparer(models), or None")
    preparer = preparer or Preparer()
    metadata_errors = []
    try:
        recover_gallery(directory)
    except (InputError, OSError) as error:
        metadata_errors.append(
            SkippedFile(
                directory / STAGING_DIRECTORY_NAME,
                f"an unfinished edit cannot be rolled back ({describe_error(error)})",
            )
        )
    if not previous_gallery or previous_gallery.directory != directory:
        delete_orphaned_caches()
    try:
        manifest = read_manifest(directory)
    except InputError as error:
        manifest = GalleryManifest()
        metadata_errors.append(SkippedFile(directory / MANIFEST_FILE_NAME, str(error)))
    listing_cache = _get_listing_cache(directory, previous_gallery)
    person_by_path, skipped = map_files_to_people(directory, manifest.is_flat, progress, listing_cache)
    if not is_available(directory):
        skipped.append(SkippedFile(directory, UNAVAILABLE_REASON, is_image=False))
    ignored_paths = [path for path in person_by_path if path.suffix.lower() in IGNORED_SUFFIXES]
    for path in ignored_paths:
        skipped.append(SkippedFile(path, f"excluded by its {path.suffix} suffix", is_image=False))
        del person_by_path[path]
    framing = manifest.framing if preparer.framing is Framing.AUTO else preparer.framing

    cache = FaceCache(directory, previous_gallery.cache if previous_gallery else None)
    with open_indexer(cache, progress, people=person_by_path) as indexer:
        paths = list(person_by_path)
        files = [header for header in indexer.scan_files(paths) if isinstance(header, ImageFileInfo)]
        with suppress(InputError):  # reported above
            manifest = upgrade_manifest(directory)
        manual_crops = _resolve_manual_crops(manifest, files, person_by_path)
        preparer = replace(
            preparer, gallery_crop_shapes=indexer.find_cropped_shapes(files, replace(preparer, framing=framing))
        )
        images_by_person: dict[str, list[PreparedImage]] = defaultdict(list)
        for result in scan_images(paths, preparer, cache=indexer, manual_crops=manual_crops):
            if isinstance(result, SkippedFile):
                skipped.append(result)
            elif result.faces:
                images_by_person[person_by_path[result.path]].append(result)
            else:
                skipped.append(SkippedFile(result.path, NO_FACE_REASON))
        entries: list[Face] = []
        underexposed_faces: list[Face] = []
        warnings = {}
        for person_images in images_by_person.values():
            for image in person_images:
                face = _select_subject_face(image, person_images)
                min_brightness = MIN_DETECTION_BRIGHTNESS if face.is_from_photo else MIN_CROP_BRIGHTNESS
                if face.brightness >= min_brightness:
                    entries.append(face)
                else:
                    underexposed_faces.append(face)
                if len(image.faces) > 1:
                    warnings[face.path] = f"shows {len(image.faces)} faces; the one most like {face.person} is taken"
        indexer.extract_features(entries, create_feature_extractors(entries, preparer.models))
    skipped += [*metadata_errors, *(SkippedFile(face.path, TOO_DARK_REASON) for face in underexposed_faces)]
    warnings |= _find_label_conflicts(entries)
    return Gallery(
        directory,
        tuple(entries),
        tuple(skipped),
        framing,
        warnings,
        tuple(underexposed_faces),
        preparer,
        indexer.cache,
        listing_cache,
    )


def _resolve_manual_crops(
    manifest: GalleryManifest, files: Sequence[ImageFileInfo], person_by_path: Mapping[Path, str]
) -> dict[Path, Crop]:
    """Return the manual crop of each of `files` that has one, converted to the file's current orientation."""
    if not manifest.crops:
        return {}
    crops = manifest.resolve_crops({file.path: (file.image_id, person_by_path[file.path]) for file in files})[1]
    return {
        file.path: reorient_crop(*crops[file.path], file.orientation, file.shape)
        for file in files
        if file.path in crops
    }


def _select_subject_face(image: PreparedImage, person_images: Sequence[PreparedImage]) -> Face:
    """Return the face in `image` that is most similar to those in the person's other images.

    The 10 images with the fewest faces serve as references.
    """
    if len(image.faces) == 1 or len(person_images) == 1:
        return image.faces[0]
    reference_images = sorted(
        (other_image for other_image in person_images if other_image is not image),
        key=lambda other_image: len(other_image.faces),
    )
    return image.faces[
        find_most_similar_face(image.faces, [other_image.faces for other_image in reference_images[:10]])
    ]


def _find_label_conflicts(entries: Sequence[Face]) -> dict[Path, str]:
    """Return a warning for each entry whose face is also enrolled under another person."""
    entry_counts = Counter(face.image_id for face in entries)
    faces_by_image_id = defaultdict(list)
    for face in entries:
        if entry_counts[face.image_id] > 1:
            faces_by_image_id[face.image_id].append(face)
    warnings = {}
    for faces in faces_by_image_id.values():
        for face in faces:
            duplicate = next((other for other in faces if other.person != face.person and other.id == face.id), None)
            if duplicate:
                warnings[face.path] = f"is also enrolled as {duplicate.person}, so it cannot distinguish the two"
    return warnings


def create_feature_extractors(faces: Sequence[Face], models: Models) -> list[FeatureExtractor]:
    """Return the extractors whose features are precomputed and cached for the gallery's `faces`."""
    return [
        DESCRIPTOR_EXTRACTOR,
        *(TemplateExtractor(models, faces).feature_extractors if models.network else [QUALITY_EXTRACTOR]),
    ]
