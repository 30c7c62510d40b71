"""Exchanging face labels with photo managers as XMP regions. Crops are relative to the upright image."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple
from xml.dom.minidom import Document

from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io import rdf, xmp_schemas
from ldmr_gui.io.images import ImageHeader, read_header
from ldmr_gui.io.sidecar_paths import find_paired_raw_files, find_sidecars, has_ambiguous_stem
from ldmr_gui.io.xmp_photo_tags import add_photo_tags
from ldmr_gui.io.xmp_regions import (
    FaceRegion,
    RegionOrigin,
    RegionUpdate,
    StoredRegion,
    is_same_region,
    parse_region,
    to_axis_aligned_box,
    to_stored_box,
    to_upright_box,
)
from ldmr_gui.utils.atomic_files import get_copy_permissions, replace_file
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.validation import (
    PathLike,
    check_iterable,
    check_type,
    to_path,
)

MAX_XMP_BYTES = 4_000_000
_EMPTY_PACKET = f"""<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{rdf.RDF_NAMESPACE}"/>
</x:xmpmeta>
<?xpacket end="w"?>""".encode()


class SidecarResult(NamedTuple):
    """The result of `update_sidecar`."""

    path: Path | None
    """None if there is no sidecar, and nothing was written."""
    overruled_names: list[str]
    """The predictions that were not written because a person's decision contradicts them."""


def read_regions(photo: PathLike, report: Callable[[str], object] | None = None) -> list[FaceRegion]:
    """Return the labeled faces in PHOTO.jpg.xmp, PHOTO.xmp, `photo` and a paired RAW's sidecars, in that precedence.

    A prediction is returned only for a face that no person has named. Invalid XMP raises `InputError`. If `report` is
    given, it is called with the message and that source is skipped.
    """
    check_type("report", report, Callable | None, "a function or None")
    return [(region.box, region.name) for region in read_face_metadata(to_path("photo", photo), report)[0]]


def read_face_metadata(
    photo: Path, report: Callable[[str], object] | None = None
) -> tuple[list[StoredRegion], list[xmp_schemas.Rejection]]:
    """Return the regions of `read_regions` with their origins, and the rejections that any gallery recorded."""
    header = read_header(photo)
    all_regions, rejections = _read_sources(photo, header, report)
    regions: list[StoredRegion] = []
    for region in sorted(all_regions, key=lambda region: region.origin is RegionOrigin.PREDICTION):
        is_duplicate = any(is_same_region(region.box, other_region.box) for other_region in regions)
        if not is_duplicate and region.origin is not RegionOrigin.SUPERSEDED:
            regions.append(region)
    return (
        [region._replace(box=to_upright_box(region.box, header.orientation)) for region in regions],
        [(to_upright_box(box, header.orientation), digest) for box, digest in rejections],
    )


def write_sidecar(photo: PathLike, regions: Iterable[FaceRegion]) -> Path | None:
    """Store `regions` in the sidecar of `photo` as the user's labels. Return its path, or None if there is none.

    Only a name that this app wrote for the same face is replaced, or removed by the name "". A sidecar that cannot be
    parsed or written raises `InputError`, and is left unchanged.
    """
    check_iterable("regions", regions, "(crop, name) pairs")
    updates = [parse_region(f"regions[{index}]", region) for index, region in enumerate(regions)]
    return update_sidecar(to_path("photo", photo), updates).path


def update_sidecar(photo: Path, updates: Iterable[RegionUpdate]) -> SidecarResult:
    """Merge `updates` into an existing sidecar of `photo`, or into a new PHOTO.jpg.xmp with the photo's metadata.

    A prediction is written only for a face that no person has named, and only if all of the photo's XMP is readable.
    Rejections alone create no sidecar. Errors raise `InputError`.
    """
    header = read_header(photo)
    updates = [
        update._replace(box=to_stored_box(to_axis_aligned_box(update.box, header.shape), header.orientation))
        for update in updates
    ]
    with ExitStack() as stack:
        documents_by_path = {}
        for path in find_sidecars(photo):
            # A name in a shared PHOTO.xmp would also apply to the other photo.
            if path.stem == photo.name or not has_ambiguous_stem(photo):
                with _prefix_errors(f"{path.name} was not written"):
                    document = stack.enter_context(_parse_packet(_read_sidecar_bytes(path)))
                if not _is_for_other_file(path, document, photo):
                    documents_by_path[path] = document
        is_new = not documents_by_path
        if is_new:
            path = photo.with_name(f"{photo.name}.xmp")
            with _prefix_errors(f"{path.name} was not written"):
                documents_by_path[path] = stack.enter_context(_create_document(photo, header))
        main_path = next(iter(documents_by_path))
        read_errors: list[str] = []
        updates, overruled_names = _drop_overruled_predictions(photo, header, updates, read_errors)
        changed_paths = []
        for path, document in documents_by_path.items():
            with _prefix_errors(f"{path.name} was not written"):
                is_changed = xmp_schemas.remove_outdated_entries(document, updates, header)
                if path == main_path:
                    is_changed |= xmp_schemas.add_regions(document, updates, header)
                    if is_new:  # a label may already be among the regions that were copied from the photo
                        is_changed |= any(update.name and update.box.width * update.box.height for update in updates)
                    if is_changed or not is_new:
                        is_changed |= xmp_schemas.add_rejections(document, updates)
            if is_changed:
                changed_paths.append(path)
        for path in changed_paths:
            with _prefix_errors(f"{path.name} was not written"):
                _save_document(path, documents_by_path[path], photo)
    if read_errors:
        raise InputError(f"No prediction was written. {read_errors[0]}")
    return SidecarResult(main_path if changed_paths or not is_new else None, overruled_names)


def withdraw_regions(photo: Path, matches_name: Callable[[str], bool], *, is_dry_run: bool = False) -> int:
    """Remove the labels and predictions that this app wrote for one person from the sidecars of `photo`.

    `matches_name` returns whether a region's name refers to that person. Other programs' regions are kept. Returns the
    number of matching regions; with `is_dry_run`, they are only counted. Errors raise `InputError`.
    """
    region_count = 0
    for path in find_sidecars(photo):
        with _prefix_errors(f"{path.name} was not written"), _parse_packet(_read_sidecar_bytes(path)) as document:
            removed_count = xmp_schemas.remove_app_regions(document, matches_name)
            if removed_count and not is_dry_run:
                _save_document(path, document, photo)
        region_count += removed_count
    return region_count


def _read_sources(
    photo: Path, header: ImageHeader, report: Callable[[str], object] | None
) -> tuple[list[StoredRegion], list[xmp_schemas.Rejection]]:
    """Return all regions and rejections of `photo` in stored coordinates, in the order of their sources."""
    sources = [(path, photo) for path in find_sidecars(photo)]
    if b"Region" in header.xmp:
        sources.append((photo, photo))
    sources += [(path, raw_path) for raw_path in find_paired_raw_files(photo) for path in find_sidecars(raw_path)]
    visited_sources = set()  # PHOTO.xmp is listed for both files of a pair
    regions: list[StoredRegion] = []
    rejections = []
    microsoft_origin = RegionOrigin.OTHER_PROGRAM
    for source, image_path in sources:
        if source in visited_sources:
            continue
        visited_sources.add(source)
        try:
            with (
                _prefix_errors(f"The names in {source.name} were not read"),
                _parse_packet(header.xmp.rstrip(b"\0") if source == photo else _read_sidecar_bytes(source)) as document,
            ):
                if source != photo and _is_for_other_file(source, document, image_path):
                    visited_sources.remove(source)
                    continue
                if not xmp_schemas.has_face_fields(document):
                    continue
                source_header = header if image_path == photo else _read_paired_header(image_path, header)
                mwg_regions = xmp_schemas.read_mwg_regions(document, source_header)
                microsoft_regions = xmp_schemas.read_microsoft_regions(document)
                rejections += [
                    (_convert_box(box, source_header, header), digest)
                    for box, digest in xmp_schemas.read_rejections(document)
                ]
                if xmp_schemas.has_external_mwg_faces(document):
                    microsoft_origin = RegionOrigin.SUPERSEDED
        except InputError as error:
            if report is None:
                raise
            report(str(error))
            continue
        regions += [
            region._replace(box=_convert_box(region.box, source_header, header))
            for region in [*mwg_regions, *(StoredRegion(*region, microsoft_origin) for region in microsoft_regions)]
        ]
    return regions, rejections


def _read_paired_header(raw_path: Path, photo_header: ImageHeader) -> ImageHeader:
    """Return the header of `raw_path`. Raise `InputError` if the photo is cropped, so that its regions do not apply."""
    header = read_header(raw_path)
    if not xmp_schemas.has_same_aspect_ratio(header.shape, photo_header.shape):
        raise InputError(f"its regions are for {raw_path.name}, which has other proportions")
    return header


def _convert_box(box: Crop, source_header: ImageHeader, target_header: ImageHeader) -> Crop:
    """Convert `box` between the stored coordinates of two files that show the same upright image."""
    if source_header.orientation == target_header.orientation:
        return box
    return to_stored_box(to_upright_box(box, source_header.orientation), target_header.orientation)


def _drop_overruled_predictions(
    photo: Path, header: ImageHeader, updates: Sequence[RegionUpdate], read_errors: list[str]
) -> tuple[list[RegionUpdate], list[str]]:
    """Return `updates` without the predictions for which there is a decision, and the names that it contradicts.

    An unreadable source may contain a decision, so it drops every prediction, and is appended to `read_errors`.
    """
    if not any(update.is_prediction for update in updates):
        return list(updates), []
    regions, rejections = _read_sources(photo, header, read_errors.append)
    valid_updates = []
    overruled_names = []
    for update in updates:
        name = update.name
        if not (update.is_prediction and name):
            valid_updates.append(update)
            continue
        decided_names = [
            region.name
            for region in regions
            if region.origin is not RegionOrigin.PREDICTION
            and is_same_region(region.box, update.box)
            and not (
                region.origin is RegionOrigin.USER
                and any(xmp_schemas.is_same_region_name(region.name, other) for other in update.rejected_names)
            )
        ]
        if read_errors:
            valid_updates.append(update._replace(name=None))
        elif decided_names or xmp_schemas.is_rejected(update.box, name, rejections):
            valid_updates.append(update._replace(name=""))  # removes an earlier prediction, and never a label
            if not (decided_names and xmp_schemas.is_same_region_name(decided_names[0], name)):
                overruled_names.append(name)
        else:
            valid_updates.append(update)
    return valid_updates, overruled_names


def _is_for_other_file(sidecar_path: Path, document: Document, photo: Path) -> bool:
    return sidecar_path.stem != photo.name and xmp_schemas.is_sidecar_for_other_file(document, photo)


def _create_document(photo: Path, header: ImageHeader) -> Document:
    """Return the initial content of a sidecar: the valid XMP in `photo`, and its IPTC and EXIF tags."""
    try:
        document = _parse_packet(header.xmp.rstrip(b"\0"))
    except InputError:
        document = _parse_packet(b"")
    xmp_schemas.remove_stale_fields(document, header)
    add_photo_tags(document, photo)
    return document


def _save_document(sidecar_path: Path, document: Document, photo: Path) -> None:
    """Write `document` atomically. An existing sidecar keeps its permissions, and a new one gets those of `photo`."""
    if sidecar_path.is_symlink():
        raise InputError("it is a link")
    exists = sidecar_path.exists()
    if exists and not (sidecar_path.stat().st_mode & 0o200 and os.access(sidecar_path, os.W_OK)):
        raise InputError("it is read-only")
    content = rdf.to_bytes(document)
    _check_packet_size(content)
    replace_file(sidecar_path, content, None if exists else get_copy_permissions(photo, sidecar_path.parent))


@contextmanager
def _prefix_errors(prefix: str) -> Iterator[None]:
    """Re-raise an `InputError` or `OSError` as an `InputError` whose message starts with `prefix`."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}.") from error
    except OSError as error:
        raise InputError(f"{prefix}: {describe_error(error).lower()}.") from error


def _read_sidecar_bytes(sidecar_path: Path) -> bytes:
    if not sidecar_path.is_file():
        raise InputError("it is not an ordinary file")
    with sidecar_path.open("rb") as file:
        return file.read(MAX_XMP_BYTES + 1)


def _parse_packet(content: bytes) -> Document:
    """Parse `content`, or an empty packet if it is blank.

    Use the result in a `with` statement, which frees it. Garbage-collecting thousands of documents would block the UI.
    """
    _check_packet_size(content)
    return rdf.parse_document(content if content.strip() else _EMPTY_PACKET)


def _check_packet_size(content: bytes) -> None:
    if len(content) > MAX_XMP_BYTES:
        raise InputError(f"it is above the limit of {MAX_XMP_BYTES // 10**6} MB for XMP")
