"""The probe as a weighted sum of gallery images plus the error."""

from PySide6.QtCore import Qt
from PySide6.QtGui import QResizeEvent
from PySide6.QtWidgets import QSizePolicy, QWidget

from ldmr_gui.app.identify.diagnostics_text import format_value
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_row
from ldmr_gui.app.widgets.file_dialogs import add_export_action
from ldmr_gui.app.widgets.image_view import ImageView, map_signed_to_gray
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.recognition.diagnostics import MAX_SUMMAND_COUNT, LdmrTrace
from ldmr_gui.utils.text import format_count

FIXED_PARTS_WIDTH_PX = 200  # the probe, the remainder, the error and their operators
SUMMAND_WIDTH_PX = 112


class WeightedSumView(QWidget):
    """Shows y = x₁d₁ + x₂d₂ + … + the other images + e, with as many gallery images as fit."""

    def __init__(self) -> None:
        super().__init__()
        self._trace: LdmrTrace | None = None
        self._highlights = False, False
        self.probe_view = ImageView("Probe y")
        self.summand_views = [ImageView("Gallery image") for _ in range(MAX_SUMMAND_COUNT)]
        self.remainder_view = ImageView("Other gallery images")
        self.error_view = ImageView("Error e")
        self.coefficient_labels = [PlainLabel() for _ in self.summand_views]
        self._operator_labels = [PlainLabel("+"), PlainLabel("+")]
        self.probe_view.setToolTip("The probe at the solver's resolution.")
        self.remainder_view.setToolTip("The weighted sum of all other gallery images. Mid-gray is zero.")
        self.error_view.setToolTip("The probe minus the weighted sum Dx. Mid-gray is zero.")
        layout = create_row((self.probe_view, 1), spacing=0)
        labels = [*self.coefficient_labels, *self._operator_labels]
        for label, view in zip(labels, [*self.summand_views, self.remainder_view, self.error_view], strict=True):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
            layout.addWidget(label)
            layout.addWidget(view, 1)
        self.setLayout(layout)
        self.setAccessibleName("Weighted sum")
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Expanding)
        add_export_action(self, "Weighted sum")

    def set_trace(self, trace: LdmrTrace | None, highlights_sum: bool, highlights_error: bool) -> None:
        """Show `trace`, with outlines around the gallery's images, the error, or neither."""
        self._trace = trace
        self._highlights = highlights_sum, highlights_error
        self._update_views()

    def resizeEvent(self, event: QResizeEvent) -> None:
        self._update_views()

    def _update_views(self) -> None:
        trace = self._trace
        sum_outline, error_outline = (theme.colors.text if is_on else None for is_on in self._highlights)
        fitting_count = int((self.width() / theme.scale - FIXED_PARTS_WIDTH_PX) / SUMMAND_WIDTH_PX)
        summand_count = min(max(fitting_count, 1), len(trace.summands) if trace else MAX_SUMMAND_COUNT)
        for label in (*self.coefficient_labels, *self._operator_labels):
            label.setContentsMargins(0, 0, 0, round(15 * theme.scale))  # the height of a caption
        for index, (label, view) in enumerate(zip(self.coefficient_labels, self.summand_views, strict=True)):
            label.setVisible(index < summand_count)
            view.setVisible(index < summand_count)
            label.setFixedWidth(label.fontMetrics().horizontalAdvance("+ 0.00× "))
            if not trace:
                label.setText("+" if index else "=")
                view.set_image(None, "")
            elif index < summand_count:
                coefficient, image, person = trace.summands[index]
                if index:
                    label.setText(f"{'−' if coefficient < 0 else '+'} {format_value(abs(coefficient))}×")
                else:
                    label.setText(f"={' ' * (coefficient >= 0)}{format_value(coefficient)}×")
                view.set_image(image, person, sum_outline)
        self.probe_view.set_image(trace.probe if trace else None)
        self.remainder_view.set_image(
            map_signed_to_gray(trace.compute_remainder(summand_count)) if trace else None,
            format_count(trace.image_count - summand_count, "other") if trace else "",
            sum_outline,
        )
        self.error_view.set_image(map_signed_to_gray(trace.spectrum.image) if trace else None, None, error_outline)
