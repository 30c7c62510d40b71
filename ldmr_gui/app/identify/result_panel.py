"""The panel that shows the current prediction, in the window's largest font, and the runners-up."""

from math import log10

from PySide6.QtCore import Qt
from PySide6.QtGui import QImage, QPainter
from PySide6.QtWidgets import QFrame

from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel, PredictionStatus
from ldmr_gui.app.review.items import UNLABELED_TEXT
from ldmr_gui.app.state.gallery_model import GalleryModel
from ldmr_gui.app.state.recognition_model import RecognitionModel
from ldmr_gui.app.state.selection_model import SelectionModel
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_column, create_panel, create_row, create_slider
from ldmr_gui.app.widgets.image_view import ImageView, from_qimage
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text, set_style_role
from ldmr_gui.classifiers.result import Verdict, format_confidence
from ldmr_gui.imaging.occlusion import OcclusionRatioCalculator
from ldmr_gui.recognition.explanation import Explanation
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.text import truncate_text

MAX_RUNNERS_UP = 4
THRESHOLD_STEPS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99, 0.995, 0.999)
THRESHOLD_HELP_TEXT = (
    "The minimum confidence of a match. The default was fitted for an FPIR of 2% on public face datasets.\n"
    "Relatives, look-alikes and other cameras can exceed that: measure yours in the Robustness tab.\n"
    "A higher threshold rejects more impostors, and also more of the people who are enrolled."
)


def _render_unknown_icon() -> ImageArray:
    """Return a question mark on the inset color, with the shape (224, 196, 3) of a portrait."""
    image = QImage(196, 224, QImage.Format.Format_RGB32)
    image.fill(theme.colors.inset)
    with QPainter(image) as painter:
        theme.create_icon("help", theme.colors.neutral).paint(painter, image.rect().adjusted(44, 44, -44, -44))
    return from_qimage(image)


class PredictionPanel(QFrame):
    """Shows the predicted person, the confidence, the runners-up and the threshold slider."""

    def __init__(
        self,
        gallery_model: GalleryModel,
        recognition_model: RecognitionModel,
        selection: SelectionModel,
        current_probe: CurrentProbeModel,
    ) -> None:
        super().__init__()
        self._gallery_model = gallery_model
        self._recognition_model = recognition_model
        self._selection = selection
        self._current_probe = current_probe
        self._ratio_calculator = OcclusionRatioCalculator()
        self._candidate_people: list[str | None] = []
        """The person of the portrait and then the runners-up, or only None if the probe is rejected."""
        self._probe_identity: object = None
        self.portrait_view = ImageView(caption_line_count=0)
        self.headline_label = ElidedLabel(role="headline")
        self.detail_label = ElidedLabel(role="muted")
        self.status_label = PlainLabel(role="title", word_wrap=True)
        self.headline_label.setAccessibleName("Prediction")
        self.runner_up_views = [ImageView() for _ in range(MAX_RUNNERS_UP)]
        for rank, view in enumerate([self.portrait_view, *self.runner_up_views]):
            view.setAccessibleName(f"Candidate {rank + 1}")
            view.clicked.connect(lambda rank=rank: self._select_candidate(rank))
            size_policy = view.sizePolicy()
            size_policy.setRetainSizeWhenHidden(True)
            view.setSizePolicy(size_policy)

        self.threshold_slider = create_slider(
            "Threshold", 0, len(THRESHOLD_STEPS) - 1, 0, escape_rich_text(THRESHOLD_HELP_TEXT)
        )
        self.threshold_slider.setPageStep(1)
        self.threshold_slider.actionTriggered.connect(self._apply_slider_threshold)
        self._threshold_label = PlainLabel(role="small")
        self._threshold_label.setToolTip(self.threshold_slider.toolTip())
        self._runners_up_label = PlainLabel("Runners-up ▸", "small")
        self._runners_up_label.setToolTip("The people who rank after the prediction.")
        threshold_column = create_column(
            None, self._runners_up_label, None, self._threshold_label, self.threshold_slider, spacing=2
        )
        self._runners_up_panel = create_panel(
            create_row((threshold_column, 4), *((view, 3) for view in self.runner_up_views))
        )
        self._runners_up_label.setAlignment(Qt.AlignmentFlag.AlignRight)
        text_column = create_column(
            self.headline_label, self.detail_label, self.status_label, (self._runners_up_panel, 1), spacing=2
        )
        self.setLayout(create_row(self.portrait_view, (text_column, 1), margin=10, spacing=12))
        set_style_role(self, "card")
        self._on_theme_changed()
        theme.changed.connect(self._on_theme_changed)
        current_probe.prediction_changed.connect(self.update_prediction)
        recognition_model.threshold_changed.connect(self.update_prediction)
        gallery_model.annotations_changed.connect(self.update_prediction)
        selection.person_changed.connect(self._update_candidate_views)

    def _on_theme_changed(self) -> None:
        """Hide the runners-up in lecture mode, to leave space for the images. The bar plots still list them."""
        self.setFixedHeight(104 if theme.is_lecture_mode else 162)
        self.portrait_view.setFixedWidth(76 if theme.is_lecture_mode else 122)
        self._runners_up_panel.setVisible(not theme.is_lecture_mode)
        self.update_prediction()
        self._update_candidate_views()

    def _select_candidate(self, rank: int) -> None:
        if rank < len(self._candidate_people) and self._candidate_people[rank]:
            self._selection.select_person(self._candidate_people[rank])

    def _apply_slider_threshold(self) -> None:
        self._recognition_model.set_threshold(THRESHOLD_STEPS[self.threshold_slider.sliderPosition()])

    def update_prediction(self) -> None:
        """Update the labels, the candidates, the threshold slider and the selection's predicted person."""
        explanation = self._current_probe.explanation
        threshold = self._recognition_model.threshold
        log_distances = [abs(log10((1 - step) / (1 - threshold))) for step in THRESHOLD_STEPS]
        self.threshold_slider.setValue(log_distances.index(min(log_distances)))
        self._threshold_label.setText(f"Threshold {format_confidence(threshold)}")
        annotated_name = self._current_probe.get_annotated_name(self._current_probe.scene.selected_index)
        self.status_label.setVisible(not explanation)
        self.detail_label.setVisible(bool(explanation))
        self._clear_stale_selection()
        candidate_people: list[str | None] = []
        predicted_person = None
        if explanation:
            prediction = explanation.prediction
            result = explanation.result
            verdict = Verdict.from_confidence(prediction.confidence, threshold)
            self.headline_label.setText(annotated_name or prediction.format_headline(threshold))
            is_match = annotated_name != UNLABELED_TEXT if annotated_name else verdict is Verdict.MATCH
            set_style_role(self.headline_label, "match" if is_match else "headline")
            self.detail_label.setText(self._format_details(explanation, verdict, annotated_name))
            if annotated_name:
                portrait_person = annotated_name if is_match else None
            else:
                portrait_person = None if verdict is Verdict.NO_MATCH else prediction.person
            ranked_people = (result.people[index] for index in result.ranked_indices[: MAX_RUNNERS_UP + 1])
            # Any gallery portrait beside a rejected probe would read as its identity. The bar plots list the ranking.
            other_people = [prediction.person, *ranked_people] if portrait_person else []
            candidate_people = [*dict.fromkeys([portrait_person, *other_people])]
            predicted_person = portrait_person if is_match else None
        else:
            self.headline_label.setText(annotated_name)
            self.status_label.setText(self._current_probe.no_prediction_reason)
        self.headline_label.setVisible(bool(explanation or annotated_name))
        self._selection.set_predicted_person(predicted_person)
        expects_candidates = explanation or self._current_probe.status is PredictionStatus.PENDING
        runner_up_count = (
            len(self._gallery_model.people) - 1 if expects_candidates and None not in candidate_people else 0
        )
        self._runners_up_label.setVisible(runner_up_count > 0)
        for rank, view in enumerate(self.runner_up_views):
            view.setVisible(rank < runner_up_count)
        if candidate_people != self._candidate_people:
            self._candidate_people = candidate_people
            self._update_candidate_views()

    def _clear_stale_selection(self) -> None:
        """Deselect the person that was selected for an earlier probe, or for an earlier face in a stream."""
        current_probe = self._current_probe
        if current_probe.live_token and current_probe.explanation:
            probe_identity: object = current_probe.explanation.prediction.person
        else:
            probe_identity = current_probe.key
        if probe_identity != self._probe_identity:
            self._probe_identity = probe_identity
            self._selection.select_person(None)

    def _format_details(self, explanation: Explanation, verdict: Verdict, annotated_name: str) -> str:
        prediction = explanation.prediction
        if annotated_name:
            lead_texts = ["Your label", f"Nearest: {truncate_text(prediction.person, 20)}"]
        elif verdict is Verdict.NO_MATCH:
            lead_texts = [self._current_probe.get_rejection_reason()]
        else:
            lead_texts = []
        occlusions = self._current_probe.scene.occlusions
        occlusion_ratio = self._ratio_calculator.compute_ratio(occlusions) if occlusions else 0
        elapsed_text = "" if lead_texts else f"{explanation.elapsed_ms:.0f} ms"
        detail_texts = [
            *lead_texts,
            f"{format_confidence(prediction.confidence)} confidence",
            f"{occlusion_ratio:.0%} occlusion" if occlusion_ratio >= 0.01 else "",
            "preliminary" if explanation.is_draft else elapsed_text,
            "" if explanation.result.converged else "not converged",
        ]
        return "  ·  ".join(filter(None, detail_texts))

    def _update_candidate_views(self) -> None:
        gallery = self._gallery_model.gallery
        for rank, view in enumerate([self.portrait_view, *self.runner_up_views]):
            person = self._candidate_people[rank] if rank < len(self._candidate_people) else ""
            if person is None:
                view.set_image(_render_unknown_icon(), "Unknown")
                view.setToolTip("The probe matches no enrolled person.")
                continue
            entries = gallery.faces_by_person.get(person) if gallery else None
            outline = theme.colors.text if person == self._selection.person else None
            view.set_image(entries[0].tight_color if entries else None, person, outline)
            view.setToolTip(escape_rich_text(person) if person else "")
