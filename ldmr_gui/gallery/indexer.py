"""Face and feature extraction for many files through a cache. Results never depend on the cache's contents."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import filterfalse
from pathlib import Path

import numpy as np

from ldmr_gui.detection.framing import (
    FRAMING_SAMPLE_SIZE,
    Framing,
    ImageShape,
    are_images_cropped,
    is_plausible_crop_shape,
)
from ldmr_gui.face_analysis.extraction import PreparedImage, Preparer, create_skipped_file, read_image_id
from ldmr_gui.gallery.cache import (
    CacheKey,
    FaceCache,
    ImageFileInfo,
    PreparedImages,
    deserialize_faces,
    get_file_stamp,
    serialize_faces,
)
from ldmr_gui.gallery.known_files import record_file
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.imaging.face import Face, FeatureExtractor
from ldmr_gui.imaging.feature_cache import FEATURE_CACHE
from ldmr_gui.imaging.pages import remove_page_suffix
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.io.images import read_header, read_picture
from ldmr_gui.utils.concurrency import iter_batches, parallel_map
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

_FILE_KEY_PREFIX = "file "


@dataclass
class _BatchProgress(Progress):
    """Reports the progress of one batch as a position in the whole scan."""

    parent: Progress
    offset: int
    total: int

    def report_step(self, completed_count: int, total_count: int, message: str = "") -> None:
        self.parent.report_step(self.offset + completed_count, self.total, message)


class FaceIndexer:
    """One scan through a `FaceCache`. Create it with `open_indexer`, which describes the parameters."""

    def __init__(
        self,
        cache: FaceCache,
        progress: Progress,
        people: Mapping[Path, str] = {},
        checkpoint_interval: int | None = None,
    ) -> None:
        self.cache = cache
        self._progress = progress
        self._people = people
        self._checkpoint_interval = checkpoint_interval
        self._header_records: dict[Path, tuple[str, CacheKey, ImageFileInfo]] = {}
        self._headers: dict[Path, ImageFileInfo | SkippedFile] = {}

    def scan_files(self, paths: Sequence[Path]) -> list[ImageFileInfo | SkippedFile]:
        """Return the id and shape of each file. Only new and modified files are read, once per scan."""
        new_paths = [path for path in paths if path not in self._headers]
        if new_paths:
            self._headers.update(zip(new_paths, self._read_headers(new_paths), strict=True))
        return [self._headers[path] for path in paths]

    def _read_headers(self, paths: Sequence[Path]) -> list[ImageFileInfo | SkippedFile]:
        """Return the id and shape of each file, from the cache if the file's stamp is unchanged."""
        values = self.cache.values
        previous_headers = self.cache.scan_results.headers
        headers: list[ImageFileInfo | SkippedFile | None] = []
        changed_stamps = {}
        for path in paths:
            stamp = get_file_stamp(path)
            record = previous_headers.get(path)
            if record and record[0] == stamp and record[1] in values:
                self._header_records[path] = record
                headers.append(record[2])
            else:
                changed_stamps[path] = stamp
                headers.append(None)
        changed_headers = self._read_changed_headers(changed_stamps)
        return [header or changed_headers[path] for path, header in zip(paths, headers, strict=True)]

    def _read_changed_headers(self, stamps: Mapping[Path, str]) -> dict[Path, ImageFileInfo | SkippedFile]:
        """Return the headers of the files that the previous scan did not see with these `stamps`."""
        image_id_by_kind = {kind: image_id for image_id, kind in self._stored_file_keys}
        path_kinds = [(path, f"{_FILE_KEY_PREFIX}{stamp} {str(path)!a}") for path, stamp in stamps.items()]
        uncached_paths = [path for path, kind in path_kinds if kind not in image_id_by_kind]
        headers = dict(self._map_with_progress(_read_file_info, uncached_paths, "Reading images"))
        for (path, kind), stamp in zip(path_kinds, stamps.values(), strict=True):
            header: ImageFileInfo | SkippedFile
            if kind in image_id_by_kind:
                height, width, orientation = map(int, self.cache.values[image_id_by_kind[kind], kind].split())
                header = ImageFileInfo(path, image_id_by_kind[kind], (height, width), orientation)
                headers[path] = header
            else:
                header = headers[path]
                if isinstance(header, ImageFileInfo):
                    self.cache.put_value((header.image_id, kind), b"%d %d %d" % (*header.shape, header.orientation))
            if isinstance(header, ImageFileInfo):
                self._header_records[path] = stamp, (header.image_id, kind), header
                record_file(path, stamp, header.image_id)
        return headers

    @cached_property
    def _stored_file_keys(self) -> list[CacheKey]:
        """The keys of the file headers that the cache had before this scan."""
        return [key for key in self.cache.values if key[1].startswith(_FILE_KEY_PREFIX)]

    def find_cropped_shapes(self, files: Sequence[ImageFileInfo], preparer: Preparer) -> frozenset[ImageShape]:
        """Return the image shapes whose `files` are pre-cropped faces.

        With `Framing.AUTO`, this is inferred from the detected face size in a deterministic sample of each shape.
        """
        if preparer.framing is not Framing.AUTO:
            return frozenset(file.shape for file in files if preparer.framing is Framing.CROPPED)
        files_by_shape = defaultdict(list)
        for file in files:
            files_by_shape[file.shape].append(file)
        samples = {
            shape: sorted(shape_files, key=lambda file: file.image_id[-24:])[:FRAMING_SAMPLE_SIZE]
            for shape, shape_files in files_by_shape.items()
            if is_plausible_crop_shape(shape)
        }
        values = self.cache.values

        def get_key(file: ImageFileInfo) -> CacheKey:
            return file.image_id, f"fill {file.orientation} {preparer.detector.key}"

        def measure_face_fraction(file: ImageFileInfo) -> float | None:
            try:
                return preparer.detector.measure_face_fraction(read_picture(file.path))
            except InputError:
                return None

        uncached_files = [file for sample in samples.values() for file in sample if get_key(file) not in values]
        for file, face_fraction in self._map_with_progress(
            measure_face_fraction, uncached_files, "Checking whether the images are cropped"
        ):
            self.cache.put_value(get_key(file), json.dumps(face_fraction).encode())
        return frozenset(
            shape
            for shape, sample in samples.items()
            if are_images_cropped(shape, [json.loads(values[get_key(file)]) for file in sample])
        )

    def extract_faces(
        self, files: Sequence[ImageFileInfo], extractor: Preparer, manual_crops: Mapping[Path, Crop]
    ) -> Iterator[PreparedImage | SkippedFile]:
        """Yield the faces of each file, in order, and save the cache at each checkpoint."""
        previous_images = self.cache.scan_results.images
        images: PreparedImages = {}
        self.cache.scan_results.images = images
        if self._checkpoint_interval is None:
            yield from self._prepare_images(files, extractor, manual_crops, previous_images, images)
            return
        for batch_index, batch in enumerate(iter_batches(files, self._checkpoint_interval)):
            progress = _BatchProgress(self._progress, batch_index * self._checkpoint_interval, len(files))
            batch_indexer = FaceIndexer(self.cache, progress, self._people)
            results = batch_indexer._prepare_images(batch, extractor, manual_crops, previous_images, images)
            for index, result in enumerate(results):
                progress.report_step(index, len(batch), "Detecting faces")
                yield result
            self.cache.save_changes()

    def _prepare_images(
        self,
        files: Sequence[ImageFileInfo],
        preparer: Preparer,
        manual_crops: Mapping[Path, Crop],
        previous_images: PreparedImages,
        images: PreparedImages,
    ) -> list[PreparedImage | SkippedFile]:
        """Extract the faces of one batch, reusing `previous_images`, and add the results to `images`.

        Detection is skipped for shapes in `preparer.gallery_crop_shapes`.
        """
        photo_preparer = replace(preparer, framing=Framing.PHOTOS)
        include_small_faces = not self._people or bool(preparer.detector.model_path)

        def get_fixed_crop(file: ImageFileInfo) -> Crop | None:
            """Return the crop that replaces detection for `file`, if there is one."""
            return (manual_crops.get(file.path) if manual_crops else None) or (
                FULL_IMAGE_CROP if file.shape in (preparer.gallery_crop_shapes or ()) else None
            )

        def prepare_file(file: ImageFileInfo) -> PreparedImage | SkippedFile:
            crop = get_fixed_crop(file)
            page = 1 if file.path in manual_crops else None
            return photo_preparer.prepare_file(
                file.path, [crop] if crop else (), file.image_id, include_small_faces, page, file.orientation
            )

        def get_key(file: ImageFileInfo) -> CacheKey:
            kind = "manual" if manual_crops and file.path in manual_crops else "faces"  # "manual" covers only page 1
            return file.image_id, f"{kind} {file.orientation} {_format_crop_key(get_fixed_crop(file)) or detection_key}"

        detection_key = f"{preparer.detection_key} {include_small_faces}"
        keys = list(map(get_key, files))
        uncached_keys = {file: key for file, key in zip(files, keys, strict=True) if key not in self.cache.values}
        failures: dict[Path, SkippedFile] = {}
        for file, result in self._map_with_progress(prepare_file, list(uncached_keys), "Detecting faces"):
            if isinstance(result, SkippedFile):
                failures[file.path] = result
            else:
                self.cache.put_value(uncached_keys[file], serialize_faces(result.faces))

        def load_cached_image(file: ImageFileInfo, key: CacheKey) -> PreparedImage:
            person = self._people.get(file.path, "")
            image_key = key, str(file.path), person
            image = previous_images.get(image_key)
            if image is None:
                faces = deserialize_faces(self.cache.values[key], file.path, file.image_id, person)
                image = PreparedImage(file.path, file.image_id, faces, orientation=file.orientation)
            images[image_key] = image
            return image

        return [
            (failures and failures.get(file.path)) or load_cached_image(file, key)
            for file, key in zip(files, keys, strict=True)
        ]

    def extract_features(self, faces: Sequence[Face], extractors: Sequence[FeatureExtractor]) -> None:
        """Store each extractor's features of `faces` in `FEATURE_CACHE`, computing those that are not on disk."""

        def list_missing_features(face: Face) -> list[tuple[FeatureExtractor, str, CacheKey]]:
            """Return (extractor, in-memory key, on-disk key) for each feature that is not in `FEATURE_CACHE`."""
            feature_keys = [(extractor, extractor.get_cache_key(face)) for extractor in extractors]
            missing_keys = [
                (extractor, key) for extractor, key in feature_keys if FEATURE_CACHE.get_features(face, key) is None
            ]
            if not missing_keys:
                return []
            file_id = remove_page_suffix(face.image_id)  # entries are evicted by file
            face_key = f"{_format_crop_key(face.crop)} {face.page} {face.orientation}"
            return [(extractor, key, (file_id, f"{key} {face_key}")) for extractor, key in missing_keys]

        def compute_uncached_features(face: Face) -> dict[CacheKey, bytes]:
            return {
                key: face.get_features(extractor).tobytes()
                for extractor, _, key in missing_by_face[face]
                if key not in self.cache.values
            }

        missing_by_face: dict[Face, list[tuple[FeatureExtractor, str, CacheKey]]] = {}
        scan_results = self.cache.scan_results
        extracted_faces = scan_results.extracted_faces if scan_results.extractors == extractors else frozenset()
        for face in filterfalse(extracted_faces.__contains__, faces):
            missing_features = list_missing_features(face)
            if missing_features:
                missing_by_face[face] = missing_features
        uncached_faces = [
            face
            for face, missing_features in missing_by_face.items()
            if any(key not in self.cache.values for *_, key in missing_features)
        ]
        for _, new_values in self._map_with_progress(compute_uncached_features, uncached_faces, "Extracting features"):
            for key, value in new_values.items():
                self.cache.put_value(key, value)
        for face, missing_features in missing_by_face.items():
            for extractor, feature_key, key in missing_features:
                FEATURE_CACHE.store_features(face, feature_key, np.frombuffer(self.cache.values[key], extractor.dtype))
        scan_results.extractors = extractors
        scan_results.extracted_faces = frozenset(faces)

    def _map_with_progress[Item, Result](
        self, function: Callable[[Item], Result], items: list[Item], message: str
    ) -> Iterator[tuple[Item, Result]]:
        """Yield (item, `function(item)`) in order, computing in parallel and reporting progress with `message`."""
        for index, pair in enumerate(zip(items, parallel_map(function, items), strict=True)):
            self._progress.report_step(index, len(items), message)
            yield pair

    def save_cache(self) -> None:
        """Save the cache, evicting all entries of the images that this scan did not include."""
        scanned_keys = {key for _, key, _ in self._header_records.values()}
        scanned_image_ids = {image_id for image_id, _ in scanned_keys}
        stale_keys = {key for key in self.cache.values if key[0] not in scanned_image_ids}
        stale_keys.update(key for key in self._stored_file_keys if key not in scanned_keys)
        self.cache.scan_results.headers = self._header_records
        self.cache.save_changes(stale_keys)


@contextmanager
def open_indexer(
    cache: FaceCache, progress: Progress, *, people: Mapping[Path, str] = {}, checkpoint_interval: int | None = None
) -> Iterator[FaceIndexer]:
    """Open a scan through `cache`. On success, evict the entries of files that the scan did not include.

    `people` maps a gallery's files to their labels; without a face model, those files are searched for large faces
    only. With `checkpoint_interval`, the cache is also saved after that many files.
    """
    indexer = FaceIndexer(cache, progress, people, checkpoint_interval)
    try:
        yield indexer
    except BaseException:  # save partial results, so that a canceled scan can resume
        cache.save_changes()
        raise
    indexer.save_cache()


def _read_file_info(path: Path) -> ImageFileInfo | SkippedFile:
    try:
        header = read_header(path)
        return ImageFileInfo(path, read_image_id(path), header.shape, header.orientation)
    except (InputError, OSError) as error:
        return create_skipped_file(path, error)


def _format_crop_key(crop: Crop | None) -> str:
    return f"{crop.x:.5f} {crop.y:.5f} {crop.width:.5f} {crop.height:.5f} {crop.angle:.2f}" if crop else ""
