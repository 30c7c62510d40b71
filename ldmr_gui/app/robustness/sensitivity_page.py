"""The single-face page: the prediction under increasing occlusion, and the occlusion sensitivity map."""

import numpy as np
from PySide6.QtCore import QRectF, Qt, QTimer
from PySide6.QtGui import QHideEvent, QPainter, QPaintEvent
from PySide6.QtWidgets import QComboBox, QWidget

from ldmr_gui.app.robustness.base_page import ExperimentPage
from ldmr_gui.app.robustness.experiment_runs import SingleFaceRun
from ldmr_gui.app.robustness.model import RobustnessModel
from ldmr_gui.app.state.experiment_config import SingleFaceConfig
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_card,
    create_column,
    create_combo_box,
    create_panel,
    create_row,
    create_slider,
    create_tool_button,
)
from ldmr_gui.app.widgets.file_dialogs import export_figure, prompt_save_path
from ldmr_gui.app.widgets.image_view import ImageView, to_qimage
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, set_style_role
from ldmr_gui.evaluation.occlusion_sensitivity import SLIDING_BLOCK_RATIO, OcclusionSensitivityMap, OcclusionSequence
from ldmr_gui.evaluation.sensitivity_images import (
    FRAME_DURATION_MS,
    apply_colormap,
    format_snapshot_caption,
    render_sensitivity_map,
)
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.utils.text import truncate_text


class _HeatmapColorBar(QWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFixedHeight(10)
        self._image = to_qimage(apply_colormap(np.linspace(0, 1, 256)[None]))

    def paintEvent(self, event: QPaintEvent) -> None:
        with QPainter(self) as painter:
            painter.drawImage(QRectF(self.rect()), self._image)


class OcclusionSensitivityPage(ExperimentPage[SingleFaceConfig]):
    """Animates the occlusion sequence of one probe, beside its sensitivity map."""

    run: SingleFaceRun

    def __init__(self, model: RobustnessModel) -> None:
        super().__init__(
            model,
            model.get_run(SingleFaceRun),
            "face-recognition",
            "Occlusion sensitivity of one probe",
            "Shows the current method's prediction as the occlusion grows, and maps the regions that it depends on.",
        )
        self._occlusion_sequence: OcclusionSequence | None = None
        self._test_set: OccludedTestSet | None = None
        self.face_combo = create_combo_box("Probe", {0: "the first probe"}, "The probe to analyze")
        self.face_combo.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
        self.face_combo.setMinimumContentsLength(18)
        self.face_combo.activated.connect(self.start_experiment)

        self.probe_view = ImageView("Occluded probe")
        self.candidate_view = ImageView("Best candidate")
        self._heading_label = ElidedLabel(role="heading")
        self.prediction_label = ElidedLabel(role="headline")
        self.correctness_label = ElidedLabel(role="muted")
        for label in (self._heading_label, self.prediction_label, self.correctness_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.frame_slider = create_slider("Occlusion ratio", 0, 0, 0, "Drag to change the occlusion ratio")
        self._playback_timer = QTimer(self, interval=FRAME_DURATION_MS)
        self.play_action = create_action(
            self, "Play or pause", lambda: self._set_playing(not self._playback_timer.isActive()), "play"
        )
        self._playback_timer.timeout.connect(self._advance_frame)
        self.frame_slider.valueChanged.connect(self._show_frame)
        self.frame_slider.actionTriggered.connect(lambda: self._set_playing(False))
        self.model.recognition.threshold_changed.connect(self._show_frame)
        theme.changed.connect(self._show_frame)
        image_row = create_row(self.probe_view, self.candidate_view, spacing=10)
        playback_row = create_row(create_tool_button(self.play_action), self.frame_slider)
        animation_card = create_card(
            self._heading_label, (image_row, 1), self.prediction_label, self.correctness_label, playback_row, margin=14
        )

        self.heatmap_view = ImageView("Sensitivity map", 0)
        self._max_loss_label = PlainLabel(role="small")
        title_label = PlainLabel("Occlusion sensitivity map", "heading")
        title_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        caption = f"The loss in the true identity's margin under a {SLIDING_BLOCK_RATIO:.0%} block at each position."
        color_bar_row = create_row(PlainLabel("no loss", "small"), (_HeatmapColorBar(), 1), self._max_loss_label)
        self._heatmap_panel = create_panel(
            create_column(
                title_label,
                (self.heatmap_view, 1),
                color_bar_row,
                PlainLabel(caption, "small", word_wrap=True),
                margin=6,
            )
        )

        self.add_export_action("Animation as GIF…", self._export_gif)
        self._export_heatmap_action = self.add_export_action(
            "Sensitivity map as PNG, SVG or PDF…",
            lambda: export_figure(self._heatmap_panel, "Occlusion sensitivity map"),
        )
        results_panel = create_panel(create_row((animation_card, 2), (create_card(self._heatmap_panel), 1), spacing=8))
        self.build_layout([PlainLabel("Probe"), self.face_combo], results_panel, "Occlusion sensitivity")

    def get_config(self) -> SingleFaceConfig:
        return SingleFaceConfig(self.model.recognition.method, self.face_combo.currentIndex())

    def show_config(self, config: SingleFaceConfig) -> None:
        if self.run.first_test_set:
            self._populate_face_combo(self.run.first_test_set, config.face_index)

    def _populate_face_combo(self, test_set: OccludedTestSet, face_index: int) -> None:
        self._test_set = test_set
        self.face_combo.clear()
        self.face_combo.addItems(
            [truncate_text(f"{face.person}, {face.path.name}", 40) for face in test_set.test_faces]
        )
        self.face_combo.setCurrentIndex(min(face_index, len(test_set.test_faces) - 1))

    def show_results(self) -> None:
        test_set = self.run.first_test_set
        sequence = self.run.get_first_result(OcclusionSequence)
        sensitivity_map = self.run.get_first_result(OcclusionSensitivityMap)
        if test_set and test_set is not self._test_set:
            self._populate_face_combo(test_set, self.face_combo.currentIndex())
        if sequence is not self._occlusion_sequence:
            self._occlusion_sequence = sequence
            self.frame_slider.setRange(0, len(sequence.snapshots) - 1 if sequence else 0)
            self.frame_slider.setValue(0)
            self._set_playing(sequence is not None and self.isVisible())
            self._show_frame()
        self.heatmap_view.set_image(render_sensitivity_map(sensitivity_map) if sensitivity_map else None)
        self._max_loss_label.setText(
            f"{100 * sensitivity_map.margin_loss.max(initial=0):.1f} points" if sensitivity_map else "not measured yet"
        )
        self._export_heatmap_action.setEnabled(sensitivity_map is not None)

    def hideEvent(self, event: QHideEvent) -> None:
        self._set_playing(False)

    def _set_playing(self, is_playing: bool) -> None:
        if is_playing:
            self._playback_timer.start()
        else:
            self._playback_timer.stop()
        theme.set_icon(self.play_action, "pause" if is_playing else "play")

    def _advance_frame(self) -> None:
        self.frame_slider.setValue((self.frame_slider.value() + 1) % (self.frame_slider.maximum() + 1))

    def _show_frame(self) -> None:
        sequence = self._occlusion_sequence
        if not sequence:
            return
        snapshot = sequence.snapshots[self.frame_slider.value()]
        colors = theme.colors
        self._heading_label.setText(f"{sequence.method.label} on {sequence.test_face.person}")
        self.probe_view.set_image(snapshot.probe_image, f"{snapshot.occlusion_ratio:.0%} occlusion")
        outline_color = colors.accent if snapshot.is_correct else colors.warning
        self.candidate_view.set_image(
            snapshot.candidate_image, f"Best candidate: {snapshot.prediction.person}", outline_color
        )
        self.prediction_label.setText(snapshot.prediction.format_headline(self.model.recognition.threshold))
        self.correctness_label.setText(format_snapshot_caption(snapshot))
        set_style_role(self.correctness_label, "muted" if snapshot.is_correct else "warning")

    def _export_gif(self) -> None:
        sequence = self.run.get_first_result(OcclusionSequence)
        if not sequence:
            return
        path = prompt_save_path(self, "Growing occlusion", (".gif",))
        if path:
            self.run.save_animation(sequence, path)
