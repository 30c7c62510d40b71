"""Renders a widget as a PNG, SVG or PDF figure."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, Protocol, runtime_checkable

import pyqtgraph as pg
from PySide6.QtCore import QBuffer, QMarginsF, QPoint, QRect, QSizeF
from PySide6.QtGui import QImage, QPageSize, QPainter, QPdfWriter, QPen
from PySide6.QtSvg import QSvgGenerator
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractSpinBox,
    QComboBox,
    QGraphicsView,
    QLineEdit,
    QProgressBar,
    QSlider,
    QTabBar,
    QWidget,
)

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.svg import to_portable_svg
from ldmr_gui.utils.provenance import Provenance

FIGURE_SCALE = 3  # about 300 dpi
CONTROL_TYPES = (QAbstractButton, QAbstractSpinBox, QComboBox, QLineEdit, QProgressBar, QSlider, QTabBar)
EXCLUDED_PROPERTY = "excludedFromFigures"
is_exporting = ContextVar("is_exporting", default=False)
_XMP_TEMPLATE = (
    '<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    '<rdf:Description rdf:about="" xmlns:dc="http://purl.org/dc/elements/1.1/"><dc:description><rdf:Alt>'
    '<rdf:li xml:lang="x-default">{}</rdf:li></rdf:Alt></dc:description></rdf:Description></rdf:RDF></x:xmpmeta>'
)


@runtime_checkable
class ProvenanceSource(Protocol):
    """A widget that knows what produced the results that it and its descendants display."""

    def get_provenance(self) -> Provenance: ...


def find_provenance(widget: QWidget | None) -> Provenance:
    """Return the provenance of `widget`, or else of its nearest ancestor that has one."""
    if isinstance(widget, ProvenanceSource):
        return widget.get_provenance()
    return find_provenance(widget.parentWidget()) if widget else Provenance()


def exclude_from_figures[Widget: QWidget](widget: Widget) -> Widget:
    """Omit `widget`, such as a control's label, from exported figures, and return it."""
    widget.setProperty(EXCLUDED_PROPERTY, True)
    return widget


def render_figure(widget: QWidget, suffix: str) -> bytes:
    """Return `widget`, without its controls and with its provenance, in the format of one of `FIGURE_SUFFIXES`."""
    buffer = QBuffer()
    buffer.open(QBuffer.OpenModeFlag.WriteOnly)
    with _hide_controls(widget), is_exporting.set(True):
        _WRITERS_BY_SUFFIX[suffix.lower()](widget, buffer, find_provenance(widget).to_json())
    content = bytes(buffer.data().data())
    return to_portable_svg(content) if suffix.lower() == ".svg" else content


def _write_png(widget: QWidget, buffer: QBuffer, description: str) -> None:
    image = QImage(widget.size() * FIGURE_SCALE, QImage.Format.Format_RGB32)
    image.setDevicePixelRatio(FIGURE_SCALE)
    with scale_pen_widths(widget, FIGURE_SCALE):
        _render_widget(widget, QPainter(image))
    image.setText("Description", description)
    image.save(buffer, "PNG")  # type: ignore[call-overload]


def _write_svg(widget: QWidget, buffer: QBuffer, description: str) -> None:
    """Render `widget` with QSvgGenerator, because pyqtgraph's SVG exporter fails with this Qt version."""
    generator = QSvgGenerator()  # Not SVG 1.1, which supports clipping but leaks one item's clip to the next.
    generator.setOutputDevice(buffer)
    generator.setTitle(widget.accessibleName())
    generator.setDescription(description)
    generator.setSize(widget.size())
    generator.setViewBox(widget.rect())
    generator.setResolution(widget.logicalDpiX())
    with _use_vector_markers(widget):
        _render_widget(widget, QPainter(generator))


def _write_pdf(widget: QWidget, buffer: QBuffer, description: str) -> None:
    writer = QPdfWriter(buffer)
    size_inches = QSizeF(widget.size()) / widget.logicalDpiX()
    writer.setTitle(widget.accessibleName())
    writer.setDocumentXmpMetadata(_XMP_TEMPLATE.format(description).encode())
    writer.setResolution(widget.logicalDpiX())
    writer.setPageSize(QPageSize(size_inches, QPageSize.Unit.Inch, "", QPageSize.SizeMatchPolicy.ExactMatch))
    writer.setPageMargins(QMarginsF())
    with _use_vector_markers(widget):
        _render_widget(widget, QPainter(writer))


_WRITERS_BY_SUFFIX = {".png": _write_png, ".svg": _write_svg, ".pdf": _write_pdf}
FIGURE_SUFFIXES = tuple(_WRITERS_BY_SUFFIX)


@contextmanager
def _hide_controls(widget: QWidget) -> Iterator[None]:
    """Temporarily hide the controls in `widget`, and clear the focus, which is drawn as a border."""
    controls = [
        child
        for child in widget.findChildren(QWidget)
        if child.isVisibleTo(widget) and (isinstance(child, CONTROL_TYPES) or child.property(EXCLUDED_PROPERTY))
    ]
    focus_widget = widget.window().focusWidget()
    if focus_widget:
        focus_widget.clearFocus()
    for control in controls:
        control.hide()
    try:
        yield
    finally:
        for control in controls:
            control.show()
        if focus_widget:
            focus_widget.setFocus()


def _get_graphics_items(widget: QWidget) -> list[Any]:
    views = [widget] if isinstance(widget, QGraphicsView) else widget.findChildren(QGraphicsView)
    return [item for view in views for item in view.items()]


@contextmanager
def _use_vector_markers(widget: QWidget) -> Iterator[None]:
    """Draw scatter markers as vectors. Otherwise, pyqtgraph's whole symbol atlas is embedded for each marker."""
    scatter_items = [item for item in _get_graphics_items(widget) if isinstance(item, pg.ScatterPlotItem)]
    for scatter_item in scatter_items:
        scatter_item.setExportMode(True, {"antialias": True})
    try:
        yield
    finally:
        for scatter_item in scatter_items:
            scatter_item.setExportMode(False)


@contextmanager
def scale_pen_widths(widget: QWidget, factor: float) -> Iterator[None]:
    """Temporarily widen cosmetic pens by `factor`, because their width is in device pixels.

    Pens of at most one pixel are left unchanged, because many wide lines are slow to draw.
    """
    pens = (getattr(item, "opts", {}).get("pen") for item in _get_graphics_items(widget))
    original_widths = [
        (pen, pen.widthF()) for pen in pens if isinstance(pen, QPen) and pen.isCosmetic() and pen.widthF() > 1
    ]
    for pen, width in original_widths:
        pen.setWidthF(factor * width)
    try:
        yield
    finally:
        for pen, width in original_widths:
            pen.setWidthF(width)


def _render_widget(widget: QWidget, painter: QPainter) -> None:
    with painter:
        painter.fillRect(widget.rect(), theme.colors.card)
        if isinstance(widget, QGraphicsView):
            widget.render(painter, widget.rect(), QRect(QPoint(), widget.viewport().size()))
        else:
            widget.render(painter, QPoint(), renderFlags=QWidget.RenderFlag.DrawChildren)
