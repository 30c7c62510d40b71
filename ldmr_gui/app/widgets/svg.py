"""Post-processes Qt's SVG output so that all viewers render it identically."""

import math
import re
from xml.etree.ElementTree import Element, fromstring, register_namespace, tostring

from PySide6.QtGui import QTransform

from ldmr_gui.utils.text import sanitize_xml_text

_SVG_NAMESPACE = "http://www.w3.org/2000/svg"
_NUMBER_PATTERN = r"-?[\d.]+(?:e[-+]?\d+)?"

register_namespace("", _SVG_NAMESPACE)
register_namespace("xlink", "http://www.w3.org/1999/xlink")


def to_portable_svg(svg_bytes: bytes) -> bytes:
    """Return `svg_bytes` with each non-scaling stroke converted to page coordinates.

    Qt writes a plot's lines in data coordinates, with `vector-effect="non-scaling-stroke"`. librsvg and other renderers
    ignore that attribute, and draw the lines far too wide.
    """
    root = fromstring(sanitize_xml_text(svg_bytes.decode(errors="replace")))
    for group in root.iterfind(f".//{{{_SVG_NAMESPACE}}}g[@transform]"):
        page_transform = QTransform(*map(float, re.findall(_NUMBER_PATTERN, group.attrib["transform"])))
        for shape in group.findall("*[@vector-effect='non-scaling-stroke']"):
            del shape.attrib["vector-effect"]
            if page_transform.isInvertible():
                _fix_stroke_width(shape, page_transform, float(group.get("stroke-width", 1)))
    return tostring(root, "utf-8", xml_declaration=True)


def _fix_stroke_width(shape: Element, page_transform: QTransform, stroke_width: float) -> None:
    """Modify `shape` so that it is stroked `stroke_width` page units wide under its group's `page_transform`."""
    if shape.tag == f"{{{_SVG_NAMESPACE}}}rect":
        x, y, width, height = (float(shape.attrib.pop(name)) for name in ("x", "y", "width", "height"))
        shape.tag = f"{{{_SVG_NAMESPACE}}}polygon"
        shape.set("points", f"{x},{y} {x + width},{y} {x + width},{y + height} {x},{y + height}")
    geometry_attribute = next((name for name in ("d", "points") if name in shape.attrib), None)
    if not geometry_attribute:
        shape.set("stroke-width", str(stroke_width / math.sqrt(abs(page_transform.determinant()))))  # a circle
        return

    def map_point_to_page(point: re.Match[str]) -> str:
        return "{:.2f},{:.2f}".format(*page_transform.map(float(point[1]), float(point[2])))  # type: ignore[misc]

    shape.set(
        geometry_attribute,
        re.sub(f"({_NUMBER_PATTERN}),({_NUMBER_PATTERN})", map_point_to_page, shape.attrib[geometry_attribute]),
    )
    inverse, _ = page_transform.inverted()
    shape.set(
        "transform",
        f"matrix({inverse.m11()},{inverse.m12()},{inverse.m21()},{inverse.m22()},{inverse.dx()},{inverse.dy()})",
    )
