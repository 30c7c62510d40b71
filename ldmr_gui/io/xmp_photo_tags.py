"""Converting a photo's descriptive IPTC and EXIF tags to XMP. Some programs read only the sidecar if there is one."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from xml.dom.minidom import Document
from xml.sax.saxutils import escape

from PIL import Image, IptcImagePlugin
from PIL.ExifTags import IFD, Base

from ldmr_gui.io import rdf
from ldmr_gui.io.image_formats import open_image
from ldmr_gui.utils.text import sanitize_xml_text

_NAMESPACES_BY_PREFIX = {
    "dc": "http://purl.org/dc/elements/1.1/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
}
# Each row has the XMP property, its RDF array type, and the equivalent IPTC dataset and EXIF tag.
_TAG_MAPPINGS = (
    ("dc:title", "Alt", (2, 5), None),
    ("dc:subject", "Bag", (2, 25), None),
    ("dc:creator", "Seq", (2, 80), Base.Artist),
    ("dc:rights", "Alt", (2, 116), Base.Copyright),
    ("dc:description", "Alt", (2, 120), Base.ImageDescription),
    ("xmp:Rating", None, None, Base.Rating),
    ("exif:DateTimeOriginal", None, None, Base.DateTimeOriginal),
)
_EXIF_DATE_PATTERN = re.compile(r"([1-9]\d{3}):(\d\d):(\d\d) (\d\d:\d\d:\d\d)")


def add_photo_tags(document: Document, photo: Path) -> None:
    """Add the properties that `document` lacks, and that `photo` has as IPTC or EXIF tags."""
    iptc_tags, exif_tags = _read_tags(photo)
    root = rdf.get_root(document)
    description = None
    for qualified_name, array_type, iptc_dataset, exif_tag in _TAG_MAPPINGS:
        prefix, name = qualified_name.split(":")
        namespace = _NAMESPACES_BY_PREFIX[prefix]
        texts = _decode_texts(iptc_tags.get(iptc_dataset)) or _decode_texts(exif_tags.get(exif_tag))
        if exif_tag == Base.DateTimeOriginal:
            utc_offset = "".join(_decode_texts(exif_tags.get(Base.OffsetTimeOriginal)))
            dates = filter(None, map(_EXIF_DATE_PATTERN.fullmatch, texts))
            texts = [date.expand(r"\1-\2-\3T\4") + utc_offset for date in dates]
        if not texts or rdf.find_field(root, namespace, name) or rdf.get_field_text(root, namespace, name):
            continue
        description = description or rdf.append_description(root)
        markup = f"<{qualified_name}>{_format_value(texts, array_type)}</{qualified_name}>"
        rdf.append_markup(description, markup, {"rdf": rdf.RDF_NAMESPACE, prefix: namespace})


def _read_tags(photo: Path) -> tuple[Mapping[Any, Any], Mapping[Any, Any]]:
    """Return the IPTC and EXIF tags of `photo`. Malformed ones, for which Pillow raises any exception, are omitted."""
    iptc_tags: dict[Any, Any] = {}
    exif_tags: dict[Any, Any] = {}
    with photo.open("rb") as file, suppress(Exception):
        image: Any = open_image(file, photo.suffix.lower())
        with suppress(Exception):
            iptc_tags.update(IptcImagePlugin.getiptcinfo(image) or {})
        exif = Image.Image.getexif(image)  # the PNG plugin's override decodes the pixels
        exif_tags.update(exif)
        exif_tags.update(exif.get_ifd(IFD.Exif))
    return iptc_tags, exif_tags


def _decode_texts(tag_value: object) -> list[str]:
    """Return the nonblank texts in `tag_value`, which is None, one value, or a list of values."""
    texts = []
    for value in tag_value if isinstance(tag_value, list) else [tag_value]:
        if value is None:
            continue
        # Pillow decodes EXIF text as Latin-1, although most programs write UTF-8.
        content = value if isinstance(value, bytes) else str(value).encode("latin-1", "replace")
        try:
            text = content.decode()
        except UnicodeDecodeError:
            text = content.decode("cp1252", "replace")
        texts.append(sanitize_xml_text(text.strip("\0 ")))
    return [text for text in texts if text]


def _format_value(texts: list[str], array_type: str | None) -> str:
    if array_type is None:
        return escape(texts[0])
    if array_type == "Alt":
        return f'<rdf:Alt><rdf:li xml:lang="x-default">{escape(texts[0])}</rdf:li></rdf:Alt>'
    items = "".join(f"<rdf:li>{escape(text)}</rdf:li>" for text in texts)
    return f"<rdf:{array_type}>{items}</rdf:{array_type}>"
