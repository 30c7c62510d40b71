"""The page that shows the selected face's column of X = XZ + E."""

from functools import partial

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.graph.feature_images import render_features
from ldmr_gui.app.graph.features_combo import FeaturesComboBox
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.graph.propagation_result import GraphPropagationResult
from ldmr_gui.app.widgets.factories import create_action, create_column, create_panel, create_row, create_tool_button
from ldmr_gui.app.widgets.file_dialogs import add_export_action
from ldmr_gui.app.widgets.image_view import ImageView
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text
from ldmr_gui.graphs.base import Decomposition
from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.atomic_files import escape_file_name

TERM_COUNT = 7
_LAYOUT_TOOLTIPS = {
    "pixels": "Each square is one of the 32 × 32 pixels.",
    "gradients": "Each rose is the histogram of gradient directions at that position in the face.",
    "network": "Each cell is one dimension of the embedding.",
}


class DecompositionPage(QWidget):
    """Shows x, Xz and e in the solver's own features, above the faces with the largest coefficients in z."""

    def __init__(self, model: GraphModel) -> None:
        super().__init__()
        self._model = model
        self.term_indices: list[int] = []
        self.face_view = ImageView(caption_line_count=2)
        self.feature_views = [ImageView(caption_line_count=2) for _ in range(3)]
        self.term_views = [ImageView(caption_line_count=2) for _ in range(TERM_COUNT)]
        for rank, view in enumerate(self.term_views):
            view.setCursor(Qt.CursorShape.PointingHandCursor)
            view.clicked.connect(lambda rank=rank: model.select_face(self.term_indices[rank]))
        self.remainder_label = PlainLabel(role="muted")
        self.summary_label = ElidedLabel(role="muted")
        self.features_combo = FeaturesComboBox(model, "Solve the graph again on these features")
        self.features_combo.activated.connect(lambda: model.refit_graph(features=self.features_combo.currentData()))
        self.previous_button, self.next_button = (
            create_tool_button(create_action(self, text, partial(self._move_selection, offset), icon))
            for text, offset, icon in [("Previous face", -1, "chevron-left"), ("Next face", 1, "chevron-right")]
        )
        equation_items = [
            item
            for symbol, view in zip("→=+", self.feature_views, strict=True)
            for item in (PlainLabel(symbol, "title"), (view, 1))
        ]
        terms_row = create_row(
            PlainLabel("Xz =", "title"), *((view, 1) for view in self.term_views), self.remainder_label
        )
        self.figure_panel = create_panel(
            create_column((create_row((self.face_view, 1), *equation_items), 8), (terms_row, 5))
        )
        self.figure_panel.setAccessibleName("Decomposition")
        add_export_action(self.figure_panel, "Decomposition")
        controls_row = create_row(self.previous_button, self.next_button, (self.summary_label, 1), self.features_combo)
        self.setLayout(create_column((self.figure_panel, 1), controls_row))
        model.selection_changed.connect(self._update_view)
        model.labels_changed.connect(self._update_view)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_view()

    def _move_selection(self, offset: int) -> None:
        result = self._model.propagation_result
        if result:
            self._model.select_face(((self._model.selected_index or 0) + offset) % len(result.faces))

    def _update_view(self) -> None:
        result = self._model.propagation_result
        face_index = self._model.selected_index
        if not (result and self.isVisible()):
            return
        if face_index is None:
            self._model.select_face(0)
            return
        face = result.faces[face_index]
        self.face_view.set_image(
            face.tight_color, f"{result.get_identity(face_index)}\n{escape_file_name(face.path.name)}"
        )
        graph = result.build_result.graph
        if graph.is_blank_[face_index]:
            for view in self.feature_views:
                view.set_image(None, "")
            self._show_terms(result, face_index, np.zeros(len(result.faces)))
            self.summary_label.setText("This image is blank, so it is not a column of X.")
            return
        decomposition = graph.decompose_face(face_index)
        self._show_features(decomposition, graph.features_, graph.is_low_rank)
        self._show_terms(result, face_index, decomposition.coefficients)

    def _show_features(self, decomposition: Decomposition, features: str, is_low_rank: bool) -> None:
        original, reconstruction, error, _ = decomposition
        captions = (
            f"x: its column of X\n{len(original):,} values, norm {np.linalg.norm(original):.2f}",
            f"Xz: reconstruction\nnorm {np.linalg.norm(reconstruction):.2f}",
            f"e: {'error, from E' if is_low_rank else 'residual x − Xz'}\n"
            f"norm {np.linalg.norm(error):.2f}, {np.mean(error != 0):.0%} nonzero",
        )
        max_value = float(np.abs(original).max())
        for view, values, caption in zip(self.feature_views, (original, reconstruction, error), captions, strict=True):
            view.set_image(render_features(values, features, max_value), caption)
            view.setToolTip(f"{_LAYOUT_TOOLTIPS[features]} All three images have the same scale.")
        residual_norm = np.linalg.norm(original - reconstruction - error)
        residual_text = f"The solver stopped at ‖x − Xz − e‖ = {residual_norm:.3f}."
        self.summary_label.setText(
            f"White is positive, red negative. {residual_text if is_low_rank else 'This graph has no error term.'}"
        )

    def _show_terms(self, result: GraphPropagationResult, face_index: int, coefficients: FloatArray) -> None:
        nonzero_count = np.count_nonzero(coefficients)
        self.term_indices = np.argsort(-np.abs(coefficients), kind="stable")[: min(TERM_COUNT, nonzero_count)].tolist()
        for rank, view in enumerate(self.term_views):
            view.setVisible(rank < len(self.term_indices))
        for view, term_index in zip(self.term_views, self.term_indices, strict=False):
            face = result.faces[term_index]
            name = "itself" if term_index == face_index else result.get_identity(term_index)
            view.set_image(face.tight_color, f"{coefficients[term_index]:+.3f}\n{name}")
            view.setToolTip(escape_rich_text(f"{view.caption}\n{escape_file_name(face.path.name)}"))
        remainder_count = nonzero_count - len(self.term_indices)
        self.remainder_label.setText(f"+ {remainder_count:,}\nsmaller\nterms" if remainder_count else "")
