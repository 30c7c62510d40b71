"""Face extraction from image files, shared by galleries, photo collections, probes, graphs and commands."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from ldmr_gui.face_analysis.extraction import PreparedImage, Preparer
from ldmr_gui.gallery.annotation_store import add_annotated_faces
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.cache import ImageFileInfo, get_file_stamp
from ldmr_gui.gallery.indexer import FaceIndexer
from ldmr_gui.gallery.known_files import record_file
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.pages import remove_page_suffix
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.utils.concurrency import parallel_map


def scan_images(
    paths: Sequence[Path],
    extractor: Preparer,
    annotations: Annotations | None = None,
    cache: FaceIndexer | None = None,
    *,
    manual_crops: Mapping[Path, Crop] = {},
) -> Iterator[PreparedImage | SkippedFile]:
    """Extract the faces of each file in `paths`, lazily and in parallel, and yield one result per file.

    `annotations` add the labeled faces that the detector misses. A crop in `manual_crops` replaces detection.

    Without `cache`, nothing is stored, each image is framed independently, and results follow the order of `paths`.
    With `cache`, only new and modified files are decoded, and files with an unreadable header come first. Images of one
    shape then share their framing, which is inferred from `paths` if `extractor.gallery_crop_shapes` is None.
    """
    if cache is None:
        yield from parallel_map(lambda path: scan_image(path, extractor, annotations, manual_crops.get(path)), paths)
        return
    headers = cache.scan_files(paths)
    yield from (header for header in headers if isinstance(header, SkippedFile))
    files = [header for header in headers if isinstance(header, ImageFileInfo)]
    if extractor.gallery_crop_shapes is None:
        extractor = replace(extractor, gallery_crop_shapes=cache.find_cropped_shapes(files, extractor))
    for result in cache.extract_faces(files, extractor, manual_crops):
        yield result if annotations is None else add_annotated_faces(result, annotations, extractor)


def scan_image(
    path: Path, extractor: Preparer, annotations: Annotations | None = None, manual_crop: Crop | None = None
) -> PreparedImage | SkippedFile:
    """Run the uncached step of `scan_images` for one file, on the calling thread."""
    stamp = get_file_stamp(path)
    result = extractor.prepare_file(path, [manual_crop] if manual_crop else ())
    if isinstance(result, PreparedImage):
        record_file(path, stamp, remove_page_suffix(result.image_id))
    return result if annotations is None else add_annotated_faces(result, annotations, extractor)
