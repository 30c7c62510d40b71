"""The Metadata Working Group (MWG) and Microsoft schemas for XMP face regions. Boxes are on the stored pixels."""

import hashlib
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from pathlib import Path
from xml.dom.minidom import Document, Element
from xml.sax.saxutils import escape

from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io import rdf
from ldmr_gui.io.images import ImageHeader
from ldmr_gui.io.xmp_regions import ANY_NAME, FaceRegion, RegionOrigin, RegionUpdate, StoredRegion, is_same_region
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.paths import APP_NAME
from ldmr_gui.utils.text import sanitize_xml_text

MAX_REGIONS = 1_000
ASPECT_RATIO_TOLERANCE = 0.03  # RAW converters crop the sensor's border differently

MWG_NAMESPACE = "http://www.metadataworkinggroup.com/schemas/regions/"
AREA_NAMESPACE = "http://ns.adobe.com/xmp/sType/Area#"
DIMENSIONS_NAMESPACE = "http://ns.adobe.com/xap/1.0/sType/Dimensions#"
MICROSOFT_NAMESPACE = "http://ns.microsoft.com/photo/1.2/"
PHOTOSHOP_NAMESPACE = "http://ns.adobe.com/photoshop/1.0/"
NOTE_NAMESPACE = "http://ns.adobe.com/xmp/note/"
APP_NAMESPACE = "urn:ldmr-gui:xmp:1/"

_NAMESPACES_BY_PREFIX = {
    "rdf": rdf.RDF_NAMESPACE,
    "mwg-rs": MWG_NAMESPACE,
    "stArea": AREA_NAMESPACE,
    "stDim": DIMENSIONS_NAMESPACE,
}
_REJECTION_NAMESPACES_BY_PREFIX = {"rdf": rdf.RDF_NAMESPACE, "stArea": AREA_NAMESPACE, "ldmr": APP_NAMESPACE}

type Rejection = tuple[Crop, str]
"""A face's box, and the digest of a name that the user rejected for it."""


def is_sidecar_for_other_file(document: Document, image_path: Path) -> bool:
    """Return whether `document` is for another suffix: IMG_1.xmp may describe IMG_1.NEF and not IMG_1.jpg."""
    suffix = rdf.get_field_text(rdf.get_root(document), PHOTOSHOP_NAMESPACE, "SidecarForExtension")
    return bool(suffix) and f".{suffix.lower()}" != image_path.suffix.lower()


def has_face_fields(document: Document) -> bool:
    """Return whether `document` has a list of regions or rejections."""
    root = rdf.get_root(document)
    fields = (MWG_NAMESPACE, "Regions"), (MICROSOFT_NAMESPACE, "RegionInfo"), (APP_NAMESPACE, "Rejections")
    return any(rdf.find_field(root, *field) for field in fields)


def has_same_aspect_ratio(size: tuple[float, float], other_size: tuple[float, float]) -> bool:
    """Return whether two sizes, with their sides in the same order, agree within `ASPECT_RATIO_TOLERANCE`."""
    return abs(size[0] / size[1] * other_size[1] / other_size[0] - 1) <= ASPECT_RATIO_TOLERANCE


def _normalize_name(name: str) -> str:
    return sanitize_xml_text(re.sub(r"[\t\r\n]+", " ", unicodedata.normalize("NFC", name)).strip())


def _fold_name(name: str) -> str:
    return _normalize_name(name).casefold()


def _compute_name_digest(name: str) -> str:
    """Return the stored form of a rejected name, which a text search of the sidecars does not match."""
    return name if name == ANY_NAME else hashlib.sha256(_fold_name(name).encode()).hexdigest()[:16]


def _format_app_signature(name: str, is_prediction: bool) -> str:
    """Return the description that marks a region as written by this app.

    It includes `name`, so renaming the region in another program invalidates it.
    """
    return f"{APP_NAME} prediction: {name}" if is_prediction else f"{APP_NAME}: {name}"


def _read_origin(item: Element) -> RegionOrigin:
    name = rdf.get_field_text(item, MWG_NAMESPACE, "Name")
    origins_by_signature = {
        _format_app_signature(name, is_prediction=False): RegionOrigin.USER,
        _format_app_signature(name, is_prediction=True): RegionOrigin.PREDICTION,
    }
    return origins_by_signature.get(rdf.get_field_text(item, MWG_NAMESPACE, "Description"), RegionOrigin.OTHER_PROGRAM)


def _parse_floats(texts: Iterable[str]) -> list[float]:
    values = []
    for text in texts:
        try:
            values.append(float(text))
        except ValueError:
            values.append(math.nan)
        if not math.isfinite(values[-1]):
            raise InputError(f"a region has “{text[:20]}” where a number should be")
    return values


def _create_box(x: float, y: float, width: float, height: float) -> Crop:
    if not (0 < width <= 2 and 0 < height <= 2 and -width / 2 < x < 1 + width / 2 and -height / 2 < y < 1 + height / 2):
        raise InputError(f"a region of {width:g} × {height:g} centered at ({x:g}, {y:g}) lies outside the image")
    return Crop(x, y, width, height)


def _check_region_count(items: list[Element]) -> list[Element]:
    if len(items) > MAX_REGIONS:
        raise InputError(f"it has {len(items):,} regions, above the limit of {MAX_REGIONS:,} regions")
    return items


def _get_stored_size(header: ImageHeader) -> tuple[int, int]:
    """Return the (width, height) of the pixels before the EXIF orientation is applied."""
    return header.shape if header.orientation > 4 else (header.shape[1], header.shape[0])


def _read_declared_size(regions: Element | None, header: ImageHeader) -> tuple[float, float]:
    """Return the (width, height) that `regions` refer to.

    Raise `InputError` if the image has another aspect ratio: it has been cropped since, so the regions are invalid.
    """
    dimensions = rdf.find_field(regions, MWG_NAMESPACE, "AppliedToDimensions")
    width, height = _parse_floats(rdf.get_field_text(dimensions, DIMENSIONS_NAMESPACE, side) or "0" for side in "wh")
    if min(width, height) <= 0:
        return _get_stored_size(header)
    valid_sizes = (_get_stored_size(header), header.shape[::-1])  # some programs state the upright size
    if not any(has_same_aspect_ratio((width, height), size) for size in valid_sizes):
        raise InputError(f"its regions are for an image of {width:g} × {height:g}, which has other proportions")
    return width, height


def _get_mwg_items(root: Element) -> list[Element]:
    regions = rdf.find_field(root, MWG_NAMESPACE, "Regions")
    return _check_region_count(rdf.get_array_items(rdf.find_field(regions, MWG_NAMESPACE, "RegionList")))


def _is_face_item(item: Element) -> bool:
    return rdf.get_field_text(item, MWG_NAMESPACE, "Type").lower() in ("face", "")


def _iter_mwg_faces(document: Document, header: ImageHeader) -> Iterator[tuple[Element, StoredRegion]]:
    """Yield the rdf:li element and the region of each labeled MWG face."""
    root = rdf.get_root(document)
    size = None
    for item in _get_mwg_items(root):
        name = _normalize_name(rdf.get_field_text(item, MWG_NAMESPACE, "Name"))
        area = rdf.find_field(item, MWG_NAMESPACE, "Area")
        sides = [
            rdf.get_field_text(area, AREA_NAMESPACE, side) or rdf.get_field_text(area, AREA_NAMESPACE, "d")
            for side in "wh"
        ]
        if name and any(sides) and _is_face_item(item):
            x, y, width, height = _parse_floats(
                [rdf.get_field_text(area, AREA_NAMESPACE, "x"), rdf.get_field_text(area, AREA_NAMESPACE, "y"), *sides]
            )
            size = size or _read_declared_size(rdf.find_field(root, MWG_NAMESPACE, "Regions"), header)
            columns, rows = size if rdf.get_field_text(area, AREA_NAMESPACE, "unit") == "pixel" else (1, 1)
            box = _create_box(x / columns, y / rows, width / columns, height / rows)
            yield item, StoredRegion(box, name, _read_origin(item))


def read_mwg_regions(document: Document, header: ImageHeader) -> list[StoredRegion]:
    """Return the labeled MWG face regions. The user's come first, because they were written to override the others."""
    regions = (region for _, region in _iter_mwg_faces(document, header))
    return sorted(regions, key=lambda region: region.origin is not RegionOrigin.USER)


def has_external_mwg_faces(document: Document) -> bool:
    """Return whether another program has created an MWG face region in `document`, with or without a name."""
    return any(
        _is_face_item(item) and not rdf.get_field_text(item, MWG_NAMESPACE, "Description").startswith(APP_NAME)
        for item in _get_mwg_items(rdf.get_root(document))
    )


def read_microsoft_regions(document: Document) -> list[FaceRegion]:
    """Return the labeled face regions in the Microsoft Photo schema."""
    region_info = rdf.find_field(rdf.get_root(document), MICROSOFT_NAMESPACE, "RegionInfo")
    region_list = rdf.find_field(region_info, f"{MICROSOFT_NAMESPACE}t/RegionInfo#", "Regions")
    regions = []
    for item in _check_region_count(rdf.get_array_items(region_list)):
        name = rdf.get_field_text(item, f"{MICROSOFT_NAMESPACE}t/Region#", "PersonDisplayName")
        rectangle = rdf.get_field_text(item, f"{MICROSOFT_NAMESPACE}t/Region#", "Rectangle")
        if name and rectangle:
            if rectangle.count(",") != 3:
                raise InputError(f"the rectangle “{rectangle[:40]}” is not four numbers")
            left, top, width, height = _parse_floats(rectangle.split(","))
            regions.append((_create_box(left + width / 2, top + height / 2, width, height), _normalize_name(name)))
    return regions


def read_rejections(document: Document) -> list[Rejection]:
    """Return the rejections that this app recorded in `document`."""
    return [rejection for _, rejection in _iter_rejections(document)]


def is_rejected(box: Crop, name: str, rejections: Iterable[Rejection]) -> bool:
    """Return whether one of `rejections` excludes `name` for the face at `box`."""
    return matches_name_digests(name, find_rejected_digests(box, rejections))


def find_rejected_digests(box: Crop, rejections: Iterable[Rejection]) -> set[str]:
    """Return the digests of the names that `rejections` exclude for the face at `box`."""
    return {digest for rejected_box, digest in rejections if is_same_region(box, rejected_box)}


def matches_name_digests(name: str, digests: Set[str]) -> bool:
    """Return whether `digests`, the result of `find_rejected_digests`, exclude `name`."""
    return ANY_NAME in digests or _compute_name_digest(name) in digests


def is_same_region_name(name: str, other_name: str) -> bool:
    """Return whether two names are equal, ignoring case and Unicode normalization."""
    return _fold_name(name) == _fold_name(other_name)


def _iter_rejections(document: Document) -> Iterator[tuple[Element, Rejection]]:
    rejection_list = rdf.find_field(rdf.get_root(document), APP_NAMESPACE, "Rejections")
    for item in _check_region_count(rdf.get_array_items(rejection_list)):
        area = rdf.find_field(item, APP_NAMESPACE, "Area")
        box = _create_box(*_parse_floats(rdf.get_field_text(area, AREA_NAMESPACE, field) for field in "xywh"))
        yield item, (box, rdf.get_field_text(item, APP_NAMESPACE, "NameDigest"))


def remove_stale_fields(document: Document, header: ImageHeader) -> None:
    """Remove the fields of a photo's embedded `document` that would be invalid in its sidecar."""
    root = rdf.get_root(document)
    rdf.remove_field(root, NOTE_NAMESPACE, "HasExtendedXMP")
    try:
        _read_declared_size(rdf.find_field(root, MWG_NAMESPACE, "Regions"), header)
        read_mwg_regions(document, header)
    except InputError:
        rdf.remove_field(root, MWG_NAMESPACE, "Regions")
    try:
        read_microsoft_regions(document)
    except InputError:
        rdf.remove_field(root, MICROSOFT_NAMESPACE, "RegionInfo")


def remove_app_regions(document: Document, matches_name: Callable[[str], bool]) -> int:
    """Remove this app's regions whose name satisfies `matches_name`, and return their number."""
    items = [
        item
        for item in _get_mwg_items(rdf.get_root(document))
        if _read_origin(item) is not RegionOrigin.OTHER_PROGRAM
        and matches_name(rdf.get_field_text(item, MWG_NAMESPACE, "Name"))
    ]
    for item in items:
        rdf.remove_element(item)
    return len(items)


def remove_outdated_entries(document: Document, updates: Sequence[RegionUpdate], header: ImageHeader) -> bool:
    """Remove this app's regions and rejections that `updates` contradict, and return whether there were any."""
    outdated_items = [item for item, region in _iter_mwg_faces(document, header) if _is_outdated(region, updates)]
    outdated_items += [
        item
        for item, rejection in _iter_rejections(document)
        if any(
            update.name and not update.is_prediction and is_rejected(update.box, update.name, [rejection])
            for update in updates
        )
    ]
    for item in outdated_items:
        rdf.remove_element(item)
    return bool(outdated_items)


def _is_outdated(region: StoredRegion, updates: Sequence[RegionUpdate]) -> bool:
    """Return whether `updates` replace or reject `region`. A prediction replaces only another prediction."""
    if region.origin is RegionOrigin.OTHER_PROGRAM:
        return False
    is_prediction = region.origin is RegionOrigin.PREDICTION
    face_updates = [update for update in updates if is_same_region(update.box, region.box)]
    new_labels = {
        (_normalize_name(update.name), update.is_prediction)
        for update in face_updates
        if update.name is not None and (is_prediction or not update.is_prediction)
    }
    if (region.name, is_prediction) in new_labels:
        return False
    return bool(new_labels) or any(
        is_same_region_name(name, region.name) for update in face_updates for name in update.rejected_names
    )


def add_regions(document: Document, updates: Sequence[RegionUpdate], header: ImageHeader) -> bool:
    """Add the labels in `updates` that the MWG list of `document` lacks, and return whether there were any."""
    existing_regions = read_mwg_regions(document, header)
    bag = None
    for box, raw_name, is_prediction, _ in updates:
        name = _normalize_name(raw_name or "")
        face_regions = [region for region in existing_regions if is_same_region(box, region.box)]
        # Of other programs' names for one face, only the first is read.
        existing_names = [
            region.name
            for index, region in enumerate(face_regions)
            if index == 0 or region.origin is not RegionOrigin.OTHER_PROGRAM
        ]
        if name and box.width and box.height and name not in existing_names:
            bag = bag or _ensure_region_list(document, header)
            markup = f"""<rdf:li rdf:parseType="Resource">
 <mwg-rs:Name>{escape(name)}</mwg-rs:Name>
 <mwg-rs:Type>Face</mwg-rs:Type>
 <mwg-rs:Description>{escape(_format_app_signature(name, is_prediction))}</mwg-rs:Description>
 <mwg-rs:Area {_format_area_attributes(box)}/>
</rdf:li>"""
            rdf.append_markup(bag, markup, _NAMESPACES_BY_PREFIX)
    _get_mwg_items(rdf.get_root(document))  # validates the new region count
    return bag is not None


def add_rejections(document: Document, updates: Sequence[RegionUpdate]) -> bool:
    """Add the rejections in `updates` that `document` lacks, and return whether there were any.

    They are not MWG regions, because some programs stop reading at a region without a name.
    """
    rejections = read_rejections(document)
    missing_rejections = [
        (update.box, _compute_name_digest(name))
        for update in updates
        for name in update.rejected_names
        if update.box.width and update.box.height and not is_rejected(update.box, name, rejections)
    ]
    if not missing_rejections:
        return False
    root = rdf.get_root(document)
    namespaces = _REJECTION_NAMESPACES_BY_PREFIX
    rejection_list = rdf.find_field(root, APP_NAMESPACE, "Rejections") or rdf.append_markup(
        rdf.append_description(root), "<ldmr:Rejections/>", namespaces
    )
    bag = rdf.find_array(rejection_list) or rdf.append_markup(rejection_list, "<rdf:Bag/>", namespaces)
    for box, digest in missing_rejections:
        markup = f"""<rdf:li rdf:parseType="Resource">
 <ldmr:NameDigest>{digest}</ldmr:NameDigest>
 <ldmr:Area {_format_area_attributes(box)}/>
</rdf:li>"""
        rdf.append_markup(bag, markup, namespaces)
    _check_region_count(rdf.get_array_items(rejection_list))
    return True


def _format_area_attributes(box: Crop) -> str:
    return (
        f'stArea:x="{box.x:.6f}" stArea:y="{box.y:.6f}" stArea:w="{box.width:.6f}" stArea:h="{box.height:.6f}"'
        ' stArea:unit="normalized"'
    )


def _ensure_region_list(document: Document, header: ImageHeader) -> Element:
    """Return the array of MWG regions, creating it and its ancestors if they are missing."""
    root = rdf.get_root(document)
    regions = rdf.find_field(root, MWG_NAMESPACE, "Regions") or rdf.append_markup(
        rdf.append_description(root), '<mwg-rs:Regions rdf:parseType="Resource"/>', _NAMESPACES_BY_PREFIX
    )
    _read_declared_size(regions, header)  # validates the aspect ratio
    if not rdf.find_field(regions, MWG_NAMESPACE, "AppliedToDimensions"):
        size = 'stDim:w="{}" stDim:h="{}" stDim:unit="pixel"'.format(*_get_stored_size(header))
        rdf.append_markup(
            rdf.ensure_struct_body(regions), f"<mwg-rs:AppliedToDimensions {size}/>", _NAMESPACES_BY_PREFIX
        )
    region_list = rdf.find_field(regions, MWG_NAMESPACE, "RegionList") or rdf.append_markup(
        rdf.ensure_struct_body(regions), "<mwg-rs:RegionList/>", _NAMESPACES_BY_PREFIX
    )
    return rdf.find_array(region_list) or rdf.append_markup(region_list, "<rdf:Bag/>", _NAMESPACES_BY_PREFIX)
