"""The decomposition of a probe into reconstruction and error, and one person's component."""

import cv2
import numpy as np
from PySide6.QtGui import QColor
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.state.selection_model import SelectionModel
from ldmr_gui.app.theme import SERIES_COLORS, theme
from ldmr_gui.app.widgets.factories import create_row, create_separator
from ldmr_gui.app.widgets.file_dialogs import add_export_action
from ldmr_gui.app.widgets.image_view import (
    CONTRAST_STRETCHED_TEXT,
    ImageView,
    is_low_intensity,
    map_signed_to_gray,
    stretch_contrast,
    stretch_if_low_intensity,
)
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.classifiers.presentation import ReconstructionKind, get_image_captions, get_reconstruction_kind
from ldmr_gui.classifiers.result import Result
from ldmr_gui.utils.array_types import FloatArray

RECONSTRUCTION_TEXTS = {  # kind: (second line of the caption, tooltip)
    ReconstructionKind.FIT: ("as fitted", "The weighted sum of gallery images that the solver fitted to the probe."),
    ReconstructionKind.BLEND: (
        "not the solver's fit",
        "The solver fits aligned edge and texture features, not pixels. This illustration blends the gallery images "
        "by their squared coefficients. The LDMR page shows a fit to pixels.",
    ),
    ReconstructionKind.NEAREST_IMAGE: ("not a fit", "This method fits nothing: it selects the nearest gallery image."),
    ReconstructionKind.NONE: ("", "This method returns only a distance for each person."),
}


def _overlay_occlusion_mask(result: Result) -> FloatArray:
    """Return the probe with its estimated occlusion tinted, shape (height, width, 3).

    If `result` has no occlusion mask, return the grayscale probe, shape (height, width).
    """
    if result.covered is None:
        return result.probe
    opacity = 0.6 * cv2.resize(result.covered.astype(np.float32), result.probe.shape[::-1])[..., None]
    return (1 - opacity) * result.probe[..., None] + opacity * np.array(QColor(SERIES_COLORS[0]).getRgbF())[:3]


class DecompositionView(QWidget):
    """Shows probe = reconstruction + error, and the component of the selected or else the matched person."""

    def __init__(self, selection: SelectionModel) -> None:
        super().__init__()
        self._selection = selection
        self._result: Result | None = None
        self._kind = ReconstructionKind.FIT
        names = "Probe", "Reconstruction", "Error", "Component"
        views = [ImageView(name, 2) for name in names]
        self.probe_view, self.reconstruction_view, self.error_view, self.component_view = views
        for view, name in zip(views, names, strict=True):
            add_export_action(view, name)
        self.probe_view.setToolTip(
            "The method's input. Orange marks the occlusion that it estimates; it is never told."
        )
        self.error_view.setToolTip("The probe minus the image beside it. Mid-gray is zero.")
        self.component_view.setToolTip(
            "One person's part of the second image, contrast stretched. Click a person to see theirs."
        )
        equals_label = PlainLabel("=", "title")
        plus_label = PlainLabel("+", "title")
        for operator_label in (equals_label, plus_label):
            operator_label.setContentsMargins(0, 0, 0, 30)
        self.setLayout(
            create_row(
                self.probe_view,
                equals_label,
                self.reconstruction_view,
                plus_label,
                self.error_view,
                create_separator(),
                self.component_view,
            )
        )
        selection.person_changed.connect(self._update_component_view)
        selection.predicted_person_changed.connect(self._update_component_view)
        theme.changed.connect(self._update_component_view)

    def set_result(self, result: Result | None, method: str) -> None:
        """Show the images of `result` from the method named `method`, or clear them if it is None."""
        self._kind = get_reconstruction_kind(method)
        has_occlusion_mask = result is not None and result.covered is not None
        probe_caption = "Probe\norange: occluded" if has_occlusion_mask else "Probe"
        self.probe_view.set_image(_overlay_occlusion_mask(result) if result else None, probe_caption)
        result = None if self._kind is ReconstructionKind.NONE else result
        self._result = result
        reconstruction_name, error_name = get_image_captions(method)
        note, tooltip = RECONSTRUCTION_TEXTS[self._kind]
        is_stretched = result is not None and is_low_intensity(result.reconstruction)
        self.reconstruction_view.set_image(
            stretch_if_low_intensity(result.reconstruction) if result else None,
            f"{reconstruction_name}\n{note}",
            overlay_text=CONTRAST_STRETCHED_TEXT if is_stretched else "",
        )
        self.reconstruction_view.setToolTip(tooltip)
        self.reconstruction_view.setAccessibleName(reconstruction_name)
        self.error_view.set_image(map_signed_to_gray(result.error) if result else None, f"{error_name}\ngray: zero")
        self.error_view.setAccessibleName(error_name)
        self._update_component_view()

    def _update_component_view(self) -> None:
        result = self._result
        title = self._kind.component_caption
        if not result:
            self.component_view.set_image(None, title)
            return
        selected_person = self._selection.person
        if selected_person not in result.people and not self._selection.predicted_person:
            self.component_view.set_image(None, f"{title}\nselect a person")  # it would look like a match's portrait
            return
        person = selected_person if selected_person in result.people else result.person
        if np.isfinite(result.residuals[result.people.index(person)]):
            outline = theme.colors.accent if person == self._selection.predicted_person == result.person else None
            self.component_view.set_image(stretch_contrast(result.component(person)), f"{title}\n{person}", outline)
        else:
            self.component_view.set_image(None, f"Not on the shortlist\n{person}")
