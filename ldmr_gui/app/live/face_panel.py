"""A compact view of the selected live face: its decomposition, and each candidate's residual and component."""

from PySide6.QtCore import QRectF, Qt
from PySide6.QtGui import QColor, QPainter, QPaintEvent, QShowEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.decomposition_view import RECONSTRUCTION_TEXTS
from ldmr_gui.app.identify.details_panel import describe_decision
from ldmr_gui.app.theme import FONT_SIZES_PX, theme
from ldmr_gui.app.widgets.factories import create_column, create_row, set_accessible_name
from ldmr_gui.app.widgets.image_view import ImageView, map_signed_to_gray, stretch_contrast
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.app.widgets.throttle import Throttle
from ldmr_gui.classifiers.presentation import ReconstructionKind, get_image_captions, get_reconstruction_kind
from ldmr_gui.classifiers.result import Result
from ldmr_gui.utils.array_types import FloatArray

REDRAW_INTERVAL_MS = 120
ROW_HEIGHT_PX = 17
DECISION_HEIGHT_PX = 28  # two lines
NAME_COLUMN_FRACTION = 0.3
COLUMN_GAP_PX = 8
FIT_COLUMN_TITLES = ("Residual", "Component")
DISTANCE_COLUMN_TITLES = ("Distance",)


class CandidateBars(QWidget):
    """One row for each of the best candidates, with bars for its residual and its component's norm, from zero.

    It is painted directly, because a plot widget costs too much of each frame's time.
    """

    def __init__(self) -> None:
        super().__init__()
        self.result: Result | None = None
        self.matched_person = ""
        self.column_titles: tuple[str, ...] = FIT_COLUMN_TITLES
        set_accessible_name(
            self,
            "Residuals and components",
            "A lower residual fits better, and a longer component contributes more to the reconstruction",
        )
        self.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Expanding)
        self.setMinimumHeight(2 * ROW_HEIGHT_PX)

    def set_result(self, result: Result | None, kind: ReconstructionKind, matched_person: str) -> None:
        """Show `result` from a method of `kind`, with the row of `matched_person` in the accent color."""
        self.column_titles = FIT_COLUMN_TITLES if kind.has_residuals else DISTANCE_COLUMN_TITLES
        self.result = result
        self.matched_person = matched_person
        self.setAccessibleDescription(", ".join(result.ranking[:5]) if result else "")
        self.update()

    def paintEvent(self, event: QPaintEvent) -> None:
        colors = theme.colors
        row_height = ROW_HEIGHT_PX * theme.scale
        name_width = NAME_COLUMN_FRACTION * self.width()
        bar_width = (self.width() - name_width) / len(self.column_titles) - COLUMN_GAP_PX
        bar_lefts = (name_width + COLUMN_GAP_PX, self.width() - bar_width)[: len(self.column_titles)]
        with QPainter(self) as painter:
            font = painter.font()
            font.setPixelSize(round(FONT_SIZES_PX["small"] * theme.scale))
            painter.setFont(font)
            painter.setPen(QColor(colors.muted))
            for left, title in zip(bar_lefts, self.column_titles, strict=True):
                painter.drawText(QRectF(left, 0, bar_width, row_height), Qt.AlignmentFlag.AlignVCenter, title)
            result = self.result
            if not result:
                return
            person_indices = result.ranked_indices[: max(1, int(self.height() / row_height) - 1)]
            columns = result.residuals[person_indices], result.component_sizes[person_indices]
            painter.setPen(QColor(colors.text))
            for row, person_index in enumerate(person_indices):
                person = result.people[person_index]
                top = (row + 1) * row_height
                painter.drawText(
                    QRectF(0, top, name_width, row_height),
                    Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter,
                    painter.fontMetrics().elidedText(person, Qt.TextElideMode.ElideMiddle, int(name_width)),
                )
                unmatched_color = colors.neutral if row else colors.muted
                color = QColor(colors.accent if person == self.matched_person else unmatched_color)
                for left, values in zip(bar_lefts, columns, strict=False):
                    width = bar_width * float(values[row] / max(values.max(), 1e-12))
                    painter.fillRect(QRectF(left, top + 0.18 * row_height, max(width, 1), 0.64 * row_height), color)


class LiveFacePanel(QWidget):
    """Shows the current explanation at a limited rate, and clears it at once when the face is gone."""

    def __init__(self, current_probe: CurrentProbeModel) -> None:
        super().__init__()
        self._current_probe = current_probe
        self.image_views = [ImageView(name) for name in ("Probe", "Reconstruction", "Error", "Component")]
        self.candidate_bars = CandidateBars()
        self.decision_label = PlainLabel(role="small", word_wrap=True)
        self.decision_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.setLayout(
            create_column(
                (create_row(*self.image_views[:2], spacing=0), 1),
                (create_row(*self.image_views[2:], spacing=0), 1),
                (self.candidate_bars, 1),
                self.decision_label,
                spacing=2,
            )
        )
        self._throttle = Throttle(self, REDRAW_INTERVAL_MS, self._update_views)
        current_probe.prediction_changed.connect(self._on_prediction_changed)
        theme.changed.connect(self._update_height)
        self._update_height()

    def showEvent(self, event: QShowEvent) -> None:
        self._update_views()

    def _update_height(self) -> None:
        self.decision_label.setFixedHeight(round(DECISION_HEIGHT_PX * theme.scale))

    def _on_prediction_changed(self) -> None:
        if not self.isVisible():
            return
        if self._current_probe.explanation:
            self._throttle.schedule_call()
        else:
            self._update_views()

    def _update_views(self) -> None:
        current_probe = self._current_probe
        result = current_probe.explanation.result if current_probe.explanation else None
        kind = get_reconstruction_kind(current_probe.method)
        self.candidate_bars.set_result(result, kind, current_probe.get_live_match(current_probe.scene.selected_index))
        decision_text = describe_decision(result, kind) if result else ""
        rejection_reason = current_probe.get_rejection_reason()
        self.decision_label.setText(rejection_reason or decision_text)
        captions = "Probe", *get_image_captions(current_probe.method), kind.component_caption
        images: list[FloatArray | None] = [result.probe if result else None, None, None, None]
        if result and kind is not ReconstructionKind.NONE:
            # For an unknown face, the best candidate's component would look like a match's portrait.
            component = None if rejection_reason else stretch_contrast(result.component(result.person))
            images[1:] = result.reconstruction, map_signed_to_gray(result.error), component
        tooltips = (
            "The selected face, as the method receives it.",
            RECONSTRUCTION_TEXTS[kind][1],
            "The probe minus the second image. Mid-gray is zero.",
            "The best candidate's part of the second image, contrast stretched.",
        )
        for view, image, caption, tooltip in zip(self.image_views, images, captions, tooltips, strict=True):
            view.set_image(image, caption)
            set_accessible_name(view, caption, tooltip)
