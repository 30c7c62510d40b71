"""A plot of accuracy against occlusion ratio, with an error band for each method and thumbnails on the x axis."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyqtgraph as pg
from PySide6.QtCore import QRectF, Qt, Signal
from PySide6.QtGui import QImage, QKeyEvent, QPainter

from ldmr_gui.app.robustness.controls import ARROW_KEY_OFFSETS
from ldmr_gui.app.robustness.series_plot import SeriesPlot
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.image_view import draw_fitted_image, to_qimage
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.app.widgets.thinned_axis import ThinnedAxis
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint
from ldmr_gui.evaluation.test_set import OccludedTestSet

THUMBNAIL_HEIGHT_PX = 52
HIT_RADIUS_PX = 24
# With more curves than this, only the selected curve shows its error band.
MAX_BAND_COUNT = 8


class _ThumbnailAxis(ThinnedAxis):
    """An x axis that paints a thumbnail at each occlusion percentage, so that exported figures include them."""

    def __init__(self) -> None:
        super().__init__("bottom")
        self.thumbnails: dict[float, QImage] = {}

    def paint(self, painter: QPainter, *args: Any) -> None:
        super().paint(painter, *args)
        x_min, x_max = self.range
        x_positions = (np.array(list(self.thumbnails)) - x_min) / (x_max - x_min) * self.size().width()
        width = float(
            np.clip(np.diff(x_positions).min(initial=np.inf) - 3, 0.6 * THUMBNAIL_HEIGHT_PX, THUMBNAIL_HEIGHT_PX)
        )
        previous_x = -np.inf
        for x, image in zip(x_positions, self.thumbnails.values(), strict=True):
            if x - previous_x > width:
                draw_fitted_image(painter, image, QRectF(x - width / 2, 22 * theme.scale, width, THUMBNAIL_HEIGHT_PX))
                previous_x = x


class OcclusionCurvesPlot(SeriesPlot):
    """Plots an accuracy curve for each method. A click or an arrow key emits `point_selected`."""

    point_selected = Signal(object)

    def __init__(self) -> None:
        super().__init__("Accuracy curves")
        self._axis = _ThumbnailAxis()
        self.getPlotItem().setAxisItems({"bottom": self._axis})
        # A click on a legend sample toggles its curve, so the bands' visibility must be updated.
        self.legend.sigSampleClicked.connect(lambda: self.select_point(self.selected_point))
        self._selection_marker = pg.ScatterPlotItem(size=19, brush=None)
        self._selection_marker.setZValue(2)
        self._natural_size_line = pg.InfiniteLine(label="original size", labelOpts={"position": 0.06})
        self.addItem(self._selection_marker)
        self.addItem(self._natural_size_line)
        self.setYRange(-3, 103, padding=0)
        self.getAxis("left").setTicks([[(percent, str(percent)) for percent in range(0, 101, 20)]])
        self.setAccessibleDescription("The arrow keys select a method and an occlusion ratio.")
        self._test_set: OccludedTestSet | None = None
        self._methods: Sequence[MethodConfig] = ()
        self._points: Sequence[AccuracyPoint] = ()
        self._series: dict[MethodConfig, tuple[pg.PlotDataItem, pg.FillBetweenItem]] = {}
        self._x_range = (0.0, 0.0)
        self._split_count = 1
        self.selected_point: AccuracyPoint | None = None
        self.tooltip_formatter = self._format_tooltip
        self.clicked.connect(self._on_clicked)

    def show_points(
        self, test_sets: Sequence[OccludedTestSet], methods: Sequence[MethodConfig], points: Sequence[AccuracyPoint]
    ) -> None:
        """Plot `points`. While `test_sets` is unchanged, only the curves that have new points are updated."""
        test_set = next(iter(test_sets), None)
        self._split_count = len(test_sets)
        is_new_test_set = test_set is not self._test_set
        previous_point_count = len(self._points)
        self._test_set = test_set
        self._methods = methods
        self._points = points
        if is_new_test_set:
            self._axis.thumbnails = {}
            self.apply_theme()
        else:
            for method in {point.method for point in points[previous_point_count:]}:
                self._update_series(method)

    def set_occlusion_ratios(self, occlusion_ratios: Sequence[float]) -> None:
        """Set the range of the x axis to that of `occlusion_ratios`, before any result is available."""
        self._x_range = 100 * min(occlusion_ratios), 100 * max(occlusion_ratios)

    def select_point(self, point: AccuracyPoint | None) -> None:
        """Move the selection marker to `point`, or hide it if `point` is None."""
        self.selected_point = point
        self._selection_marker.setData(pos=[(100 * point.occlusion_ratio, 100 * point.accuracy)] if point else [])
        shows_all_bands = len(self._series) <= MAX_BAND_COUNT
        for method, (curve, band) in self._series.items():
            band.setVisible(curve.isVisible() and (shows_all_bands or bool(point and point.method is method)))

    def apply_theme(self) -> None:
        super().apply_theme()
        self._axis.setHeight(THUMBNAIL_HEIGHT_PX + 46 * theme.scale)
        self._selection_marker.setPen(pg.mkPen(theme.colors.text, width=2))
        unscaled_ratio = self._test_set.unscaled_occlusion_ratio if self._test_set else None
        self._natural_size_line.setVisible(unscaled_ratio is not None)
        self._natural_size_line.setValue(100 * (unscaled_ratio or 0))
        self._natural_size_line.setPen(pg.mkPen(theme.colors.muted, style=Qt.PenStyle.DotLine))
        self._natural_size_line.label.setColor(theme.colors.muted)
        self.legend.clear()
        for curve, band in self._series.values():
            self.removeItem(curve)
            self.removeItem(band)
        self._series = {}
        if self._test_set:
            band_description = "95% intervals" if self._split_count == 1 else f"± SD over {self._split_count} splits"
            face_count = len(self._test_set.test_faces)
            title = f"Accuracy under {self._test_set.occluder_description} ({face_count:,} probes, {band_description})"
            self.set_labels(title, "Occlusion ratio (%)", "Rank-1 accuracy (%)")
            for method in self._methods:
                self._add_series(method)
                self._update_series(method)
        self.select_point(self.selected_point)
        self.resize_legend()

    def _add_series(self, method: MethodConfig) -> None:
        names = [config.name for config in self._methods]
        series_index = self._methods.index(method)
        curve = self.create_curve(names, series_index)
        color = self.get_series_color(names, series_index)
        color.setAlpha(28)
        band = pg.FillBetweenItem(pg.PlotCurveItem(), pg.PlotCurveItem(), brush=color)
        self._series[method] = curve, band
        self.addItem(band)
        self.addItem(curve)
        self.legend.addItem(curve, escape_rich_text(method.label))

    def _update_series(self, method: MethodConfig) -> None:
        points = [point for point in self._points if point.method is method]
        if not (points and self._test_set):
            return
        curve, band = self._series[method]
        occlusion_percents, accuracies, *band_bounds = 100 * np.transpose(
            [(point.occlusion_ratio, point.accuracy, *point.interval) for point in points]
        )
        curve.setData(occlusion_percents, accuracies)
        for bound_curve, values in zip(band.curves, band_bounds, strict=True):
            bound_curve.setData(occlusion_percents, values)
        thumbnails = self._axis.thumbnails
        for point in points:
            if 100 * point.occlusion_ratio not in thumbnails:
                thumbnails[100 * point.occlusion_ratio] = to_qimage(
                    self._test_set.create_occluded_face(0, point.occlusion_ratio).tight
                )
        x_min = min(*self._x_range, *thumbnails)
        x_max = max(*self._x_range, *thumbnails)
        self._axis.setTickSpacing(levels=[(10 if x_max - x_min >= 30 else 5 if x_max - x_min >= 10 else 1, 0)])
        margin = max(0.05 * (x_max - x_min), 1)
        self.setXRange(x_min - margin, x_max + margin, padding=0)

    def _find_nearest_point(self, x: float, y: float) -> AccuracyPoint | None:
        """Return the visible point nearest to the data coordinates (x, y), or None if beyond `HIT_RADIUS_PX`."""
        pixel_width, pixel_height = self.getViewBox().viewPixelSize()
        visible_points = [point for point in self._points if self._series[point.method][0].isVisible()]
        distances = [
            np.hypot((100 * point.occlusion_ratio - x) / pixel_width, (100 * point.accuracy - y) / pixel_height)
            for point in visible_points
        ]
        return visible_points[int(np.argmin(distances))] if distances and min(distances) < HIT_RADIUS_PX else None

    def _on_clicked(self, x: float, y: float) -> None:
        point = self._find_nearest_point(x, y)
        if point:
            self.point_selected.emit(point)

    def _format_tooltip(self, x: float, y: float) -> str:
        point = self._find_nearest_point(x, y)
        if not point:
            return ""
        return f"{point.method.label}, {point.occlusion_ratio:.0%} occlusion\n{point.summary_text}"

    def keyPressEvent(self, event: QKeyEvent) -> None:
        current_point = self.selected_point or next(iter(self._points), None)
        if event.key() not in ARROW_KEY_OFFSETS or not current_point:
            event.ignore()
            return
        row_offset, column_offset = ARROW_KEY_OFFSETS[event.key()]
        if row_offset:
            candidates = [point for point in self._points if point.occlusion_ratio == current_point.occlusion_ratio]
            candidates.sort(key=lambda point: (-point.accuracy, self._methods.index(point.method)))
        else:
            candidates = [point for point in self._points if point.method is current_point.method]
        self.point_selected.emit(
            candidates[min(max(candidates.index(current_point) + row_offset + column_offset, 0), len(candidates) - 1)]
        )
