"""The layout of the side-by-side figure, which the Compare page and the exported videos draw on their own `Surface`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from ldmr_gui.classifiers.presentation import ReconstructionKind, get_image_captions, get_method_color
from ldmr_gui.evaluation.probe_conditions import Degradation, Preset
from ldmr_gui.evaluation.side_by_side import MethodResult, SweepPoint, find_failure_level
from ldmr_gui.imaging.crops import FACE_SHAPE
from ldmr_gui.utils.array_types import FloatArray, ImageArray

type Point = tuple[float, float]

MAX_COLUMN_COUNT = 6
MARGIN_DEFINITION = (
    "Margin: the true identity's lead over the best other person, divided by the winner's lead over the median person."
)
FACE_ASPECT_RATIO = FACE_SHAPE[1] / FACE_SHAPE[0]
LINE_SPACING = 1.35  # relative to the font size
SMALL_FONT_SCALE = 0.88
MIN_FONT_SCALE = 0.75  # a text that does not fit is shrunk to this scale before it is elided
MIN_PLOT_FRACTION = 0.4  # of the figure's height
IMAGE_COUNTS = {
    ReconstructionKind.FIT: 2,
    ReconstructionKind.BLEND: 2,
    ReconstructionKind.NEAREST_IMAGE: 1,
    ReconstructionKind.NONE: 0,
}


class Rect(NamedTuple):
    left: float
    top: float
    width: float
    height: float

    @property
    def right(self) -> float:
        return self.left + self.width

    @property
    def bottom(self) -> float:
        return self.top + self.height


class Surface(Protocol):
    """A drawing target. Coordinates are in pixels, colors are hexadecimal RGB, and text is never markup."""

    def measure_text(self, text: str, font_size: int, is_bold: bool) -> float:
        """Return the width of `text`."""

    def draw_text(self, text: str, baseline_start: Point, font_size: int, is_bold: bool, color: str) -> None: ...

    def draw_image(self, image: ImageArray | FloatArray, rect: Rect) -> None:
        """Stretch `image`, which is uint8 or float in [0, 1], over `rect`."""

    def draw_polyline(self, points: Sequence[Point], color: str, width: float) -> None: ...

    def fill_circle(self, center: Point, radius: float, color: str) -> None: ...

    def fill_rect(self, rect: Rect, color: str) -> None: ...


class FigureStyle(NamedTuple):
    """The base font size in pixels, and the colors. The defaults suit a white background."""

    font_size: float
    background: str = "#ffffff"
    inset: str = "#e6e9ee"
    text: str = "#1b2230"
    muted: str = "#5c6675"
    correct: str = "#1f63dd"
    wrong: str = "#9a5700"
    wrong_tint: str = "#fdf0d9"


@dataclass(frozen=True)
class FigureColumn:
    """One method's column. `result` is None while it is pending, or if the method failed for `failure_reason`."""

    method: str
    label: str
    result: MethodResult | None = None
    failure_reason: str = ""
    preset_checks: Sequence[bool] = ()
    """For each demo face that has been tested under the preset, whether the prediction was correct."""


@dataclass(frozen=True)
class SideBySideFigure:
    """Everything that the figure shows. Its texts are derived from these values."""

    columns: Sequence[FigureColumn]
    true_person: str
    """Empty if it is unknown. The figure then has no marks and no margins."""
    image: ImageArray | None
    """The input of every method."""
    degradation: Degradation
    level: float
    points: Sequence[SweepPoint] = ()
    is_sweep_complete: bool = False
    preset: Preset | None = None
    demo_face_count: int = 0
    """0 until the demo faces are loaded."""
    message: str = ""
    """Shown on the plot while it has no curves."""

    def get_margin(self, column: FigureColumn) -> float | None:
        """Return the current margin of `column`, or None if it has no result or the true identity is unknown."""
        return column.result.get_margin(self.true_person) if column.result and self.true_person else None

    def get_curve(self, column: FigureColumn) -> list[Point]:
        """Return the (level, margin) pairs of `column`."""
        if not (self.true_person and self.points and column.method in self.points[0].results):
            return []
        return [(point.level, point.results[column.method].get_margin(self.true_person)) for point in self.points]

    def get_failure_level(self, column: FigureColumn) -> float | None:
        """Return the lowest level on the curve of `column` at which its prediction is wrong, or None."""
        return find_failure_level(self.points, column.method, self.true_person) if self.get_curve(column) else None

    def format_margin(self, column: FigureColumn) -> str:
        margin = self.get_margin(column)
        if margin is None or not column.result:
            return ""
        if not round(margin, 2):
            return "Margin near 0"
        return f"Margin {'+' if column.result.person == self.true_person else '−'}{abs(margin):.2f}"

    def format_failure(self, column: FigureColumn) -> str:
        failure_level = self.get_failure_level(column)
        if failure_level is not None:
            return f"fails at {failure_level:.0%}"
        return f"correct to {self.points[-1].level:.0%}" if self.is_sweep_complete and self.get_curve(column) else ""

    def format_accuracy(self, column: FigureColumn) -> str:
        """Return the rank-1 accuracy of `column` under the preset, with the number of faces tested so far."""
        checks = column.preset_checks
        return f"{np.mean(checks):.0%} of {len(checks)} faces" if checks else "…"

    def format_preset_result(self) -> str:
        """Return a sentence that names the most accurate methods under the preset, or else the progress."""
        columns = [column for column in self.columns if not column.failure_reason]
        tested_count = min((len(column.preset_checks) for column in columns), default=0)
        if not self.demo_face_count or tested_count < self.demo_face_count:
            return "Measuring the rank-1 accuracy on all demo faces…"
        best_count = max(sum(column.preset_checks) for column in columns)
        best_labels = " and ".join(column.label for column in columns if sum(column.preset_checks) == best_count)
        return f"Measured on all {tested_count} demo faces, the highest rank-1 accuracy: {best_labels}."

    def describe_column(self, column: FigureColumn) -> str:
        """Return the contents of `column` as text, for tooltips and screen readers."""
        if not column.result:
            return f"{column.label}: {column.failure_reason or 'pending'}"
        verdict = "correct" if column.result.person == self.true_person else "wrong"
        parts = [
            f"{column.label}: {column.result.person}",
            verdict if self.true_person else "",
            self.format_margin(column).lower(),
            self.format_failure(column),
            f"rank-1 accuracy {self.format_accuracy(column)}" if column.preset_checks else "",
        ]
        return ", ".join(filter(None, parts))


class FigurePainter:
    """Draws a `SideBySideFigure`: a column for each method, above the input image and the margin curves."""

    def __init__(self, surface: Surface, figure: SideBySideFigure, style: FigureStyle) -> None:
        self._surface = surface
        self._figure = figure
        self._style = style
        self._line_height = LINE_SPACING * style.font_size
        self._gap = 0.6 * style.font_size

    def draw_figure(self, bounds: Rect) -> list[Rect]:
        """Draw the figure in `bounds`, and return the rectangle of each column."""
        figure = self._figure
        line_height = self._line_height
        column_count = max(len(figure.columns), 1)
        column_width = (bounds.width - (column_count - 1) * self._gap) / column_count
        widest_summary = self._surface.measure_text("Margin +0.00, correct to 90%", round(self._style.font_size), False)
        has_split_summary = SMALL_FONT_SCALE * widest_summary > column_width
        text_height = line_height * (5.4 + has_split_summary + (1.2 if figure.preset else 0))
        notes_height = 1.9 * line_height if figure.preset else 0
        plot_height = MIN_PLOT_FRACTION * (bounds.height - 1.6 * notes_height)
        max_image_height = bounds.height - plot_height - text_height - notes_height
        image_height = max(min((column_width - 2) / 2 / FACE_ASPECT_RATIO, max_image_height), line_height)
        column_rects = [
            Rect(bounds.left + index * (column_width + self._gap), bounds.top, column_width, text_height + image_height)
            for index in range(len(figure.columns))
        ]
        for column, rect in zip(figure.columns, column_rects, strict=True):
            self._draw_column(column, rect, image_height, has_split_summary)
        top = bounds.top + text_height + image_height
        if figure.preset:
            notes = f"Theory: {figure.preset.expectation}", figure.format_preset_result()
            for index, (note, color) in enumerate(zip(notes, (self._style.muted, self._style.text), strict=True)):
                note_rect = Rect(bounds.left, top + index * notes_height / 2, bounds.width, notes_height / 2)
                self.draw_label(note, note_rect, color, SMALL_FONT_SCALE)
        top += notes_height + self._gap / 2
        height = max(bounds.bottom - top, 4 * line_height)
        input_width = min((height - 2 * line_height) * FACE_ASPECT_RATIO, 0.2 * bounds.width)
        self._draw_input(Rect(bounds.left, top, input_width, height))
        self._draw_plot(
            Rect(bounds.left + input_width + self._gap, top, bounds.width - input_width - self._gap, height)
        )
        return column_rects

    def draw_label(
        self,
        text: str,
        rect: Rect,
        color: str,
        scale: float = 1.0,
        is_bold: bool = False,
        alignment: Literal["left", "center", "right"] = "center",
    ) -> Rect:
        """Draw `text` at `scale` times the font size, shrunk and then elided to fit `rect`. Return its extent."""
        surface = self._surface
        font_size = round(scale * self._style.font_size)
        min_font_size = MIN_FONT_SCALE * font_size
        text = text[:200]
        while (width := surface.measure_text(text, font_size, is_bold)) > rect.width and len(text) > 1:
            if font_size - 1 >= min_font_size:
                font_size -= 1
            else:
                text = text[: min(len(text) - 2, int(len(text) * rect.width / width))] + "…"
        left = rect.left + (rect.width - width) * {"left": 0, "center": 0.5, "right": 1}[alignment]
        surface.draw_text(text, (left, rect.top + rect.height / 2 + 0.36 * font_size), font_size, is_bold, color)
        return rect._replace(left=left, width=width)

    def _draw_column(self, column: FigureColumn, bounds: Rect, image_height: float, has_split_summary: bool) -> None:
        figure = self._figure
        style = self._style
        result = column.result
        method_color = get_method_color(column.method)
        top = bounds.top

        def take_row(line_count: float) -> Rect:
            nonlocal top
            row = Rect(bounds.left, top, bounds.width, line_count * self._line_height)
            top = row.bottom
            return row

        self._surface.fill_rect(take_row(0.22), method_color)
        self.draw_label(column.label, take_row(1.1), style.text, is_bold=True)
        self.draw_label(f"on {result.features}" if result else "", take_row(0.9), style.muted, SMALL_FONT_SCALE)
        self._draw_images(column, take_row(image_height / self._line_height), take_row(0.9))
        prediction_row = take_row(1.2)
        if result:
            self._draw_prediction(result.person, prediction_row)
        else:
            self.draw_label("Cannot run" if column.failure_reason else "…", prediction_row, style.muted)
        summaries = [figure.format_margin(column), figure.format_failure(column)]
        for summary in summaries if has_split_summary else [", ".join(filter(None, summaries))]:
            self.draw_label(summary, take_row(1), style.text, SMALL_FONT_SCALE)
        if figure.preset and not column.failure_reason:
            self.draw_label(figure.format_accuracy(column), take_row(0.95), style.text, SMALL_FONT_SCALE, is_bold=True)
            bar = take_row(0.22)
            self._surface.fill_rect(bar, style.inset)
            if any(column.preset_checks):
                self._surface.fill_rect(bar._replace(width=bar.width * np.mean(column.preset_checks)), method_color)

    def _draw_images(self, column: FigureColumn, row: Rect, caption_row: Rect) -> None:
        """Draw the reconstruction and the error, whose zero is mid-gray, as far as the method has them."""
        width = row.height * FACE_ASPECT_RATIO
        result = column.result
        captions = get_image_captions(column.method)[: IMAGE_COUNTS[result.image_kind]] if result else ()
        if not result or not captions:
            self._surface.fill_rect(
                row._replace(left=row.left + row.width / 2 - width, width=2 * width), self._style.inset
            )
            return
        left = row.left + (row.width - len(captions) * (width + 2) + 2) / 2
        for index, image in enumerate([result.reconstruction, 0.5 + result.error / 2][: len(captions)]):
            self._surface.draw_image(image, Rect(left + index * (width + 2), row.top, width, row.height))
        scale = 0.9 * SMALL_FONT_SCALE
        font_size = round(scale * self._style.font_size)
        if len(captions) > 1 and self._surface.measure_text(captions[0], font_size, False) <= width:
            for index, caption in enumerate(captions):
                caption_rect = caption_row._replace(left=left + index * (width + 2), width=width)
                self.draw_label(caption, caption_rect, self._style.muted, scale)
        else:
            self.draw_label(", ".join(captions).capitalize(), caption_row, self._style.muted, scale)

    def _draw_prediction(self, person: str, row: Rect) -> None:
        """Draw `person`, after a check mark or a cross if the true identity is known."""
        style = self._style
        if not self._figure.true_person:
            self.draw_label(person, row, style.text, 1.2, is_bold=True)
            return
        is_correct = person == self._figure.true_person
        color = style.correct if is_correct else style.wrong
        mark_width = 1.2 * style.font_size
        name_rect = row._replace(left=row.left + mark_width, width=row.width - mark_width)
        x = self.draw_label(person, name_rect, color, 1.2, is_bold=True).left - 0.7 * mark_width
        y = row.top + row.height / 2
        radius = 0.32 * style.font_size
        if is_correct:
            check_mark = [(x - radius, y), (x - 0.3 * radius, y + radius), (x + 1.2 * radius, y - radius)]
            self._surface.draw_polyline(check_mark, color, 0.55 * radius)
        else:
            self._draw_cross((x, y), radius, color)

    def _draw_cross(self, center: Point, radius: float, color: str) -> None:
        x, y = center
        for offset in radius, -radius:
            self._surface.draw_polyline([(x - radius, y - offset), (x + radius, y + offset)], color, 0.55 * radius)

    def _draw_input(self, bounds: Rect) -> None:
        figure = self._figure
        title_row = bounds._replace(height=self._line_height)
        self.draw_label("Input", title_row, self._style.text, is_bold=True)
        image_rect = Rect(bounds.left, title_row.bottom, bounds.width, bounds.width / FACE_ASPECT_RATIO)
        if figure.image is None:
            self._surface.fill_rect(image_rect, self._style.inset)
            return
        self._surface.draw_image(figure.image, image_rect)
        self.draw_label(f"at {figure.level:.0%}", title_row._replace(top=image_rect.bottom), self._style.text)

    def _draw_plot(self, bounds: Rect) -> None:
        figure = self._figure
        style = self._style
        surface = self._surface
        line_height = self._line_height
        tick_width = 1.8 * style.font_size
        area = Rect(
            bounds.left + tick_width,
            bounds.top + 1.25 * line_height,
            bounds.width - 1.7 * tick_width,
            bounds.height - 3.15 * line_height,
        )
        levels = figure.degradation.levels

        def map_point(level: float, margin: float) -> Point:
            return area.left + area.width * level / levels[-1], area.top + area.height * (1 - margin) / 2

        title = "Normalized margin, with × at each first failure"
        self.draw_label(title, bounds._replace(height=line_height), style.text, is_bold=True)
        surface.fill_rect(area._replace(top=area.top + area.height / 2, height=area.height / 2), style.wrong_tint)
        for margin, text in (1, "+1"), (0, "0"), (-1, "−1"):
            start = map_point(0, margin)
            surface.draw_polyline([start, (area.right, start[1])], style.inset if margin else style.muted, 1)
            tick_rect = Rect(bounds.left, start[1] - line_height / 2, tick_width - self._gap / 2, line_height)
            self.draw_label(text, tick_rect, style.muted, SMALL_FONT_SCALE, alignment="right")
        tick_step = 2 if area.width > 28 * style.font_size or len(levels) < 12 else 6
        for level in levels[::tick_step]:
            tick_rect = Rect(map_point(level, 0)[0] - tick_width, area.bottom + 2, 2 * tick_width, line_height)
            self.draw_label(f"{level:.0%}", tick_rect, style.muted, SMALL_FONT_SCALE)
        axis_label = f"{figure.degradation.axis_label}: {figure.degradation.description}"
        axis_rect = bounds._replace(top=bounds.bottom - line_height, height=line_height)
        self.draw_label(axis_label, axis_rect, style.muted, SMALL_FONT_SCALE)
        wrong_rect = Rect(area.left + self._gap / 2, area.bottom - line_height, area.width, line_height)
        self.draw_label("wrong", wrong_rect, style.wrong, SMALL_FONT_SCALE, alignment="left")

        curves = [figure.get_curve(column) for column in figure.columns]
        if not any(curves):
            self.draw_label(figure.message, area._replace(height=area.height / 2), style.muted)
        current_level = min(figure.level, levels[-1])
        if figure.image is not None and figure.true_person:
            surface.draw_polyline([map_point(current_level, 1), map_point(current_level, -1)], style.muted, 1)
        for column, curve in zip(figure.columns, curves, strict=True):
            if len(curve) > 1:
                points = [map_point(*point) for point in curve]
                surface.draw_polyline(points, get_method_color(column.method), 0.17 * style.font_size)
        for column, curve in zip(figure.columns, curves, strict=True):
            color = get_method_color(column.method)
            failure_level = figure.get_failure_level(column)
            if failure_level is not None:
                self._draw_cross(map_point(failure_level, dict(curve)[failure_level]), 0.4 * style.font_size, color)
            current_margin = figure.get_margin(column)
            if current_margin is not None and figure.level <= levels[-1]:
                surface.fill_circle(map_point(current_level, current_margin), 0.44 * style.font_size, style.background)
                surface.fill_circle(map_point(current_level, current_margin), 0.34 * style.font_size, color)
