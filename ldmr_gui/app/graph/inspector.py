"""The panel that shows the selected node."""

from PySide6.QtCore import QEvent, QStringListModel, Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QCompleter, QGridLayout, QLineEdit, QStackedWidget

from ldmr_gui.app.graph.graph_item import NEIGHBOR_COUNT
from ldmr_gui.app.graph.model import GraphModel
from ldmr_gui.app.graph.propagation_result import GraphPropagationResult
from ldmr_gui.app.review.actions import ReviewActions
from ldmr_gui.app.widgets.factories import (
    create_button,
    create_card,
    create_column,
    create_panel,
    create_row,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.file_dialogs import add_export_action
from ldmr_gui.app.widgets.image_view import ImageView
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text, set_style_role
from ldmr_gui.app.widgets.status_widgets import EmptyStateWidget
from ldmr_gui.gallery.directory_layout import find_matching_person, validate_person_name
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.text import truncate_text


class NodeInspector(QStackedWidget):
    """Shows the selected face's label and its explanation, and its strongest neighbors."""

    def __init__(self, model: GraphModel, actions: ReviewActions) -> None:
        super().__init__()
        self._model = model
        self._actions = actions
        self._neighbor_indices: list[int] = []
        self._displayed_face: Face | None = None
        self.face_view = ImageView(caption_line_count=0)
        self.face_view.setFixedSize(74, 84)
        self.title_label = ElidedLabel(role="title")
        self.explanation_label = PlainLabel(role="muted", word_wrap=True)
        self._file_label = ElidedLabel(role="small")
        self.name_edit = set_accessible_name(
            _NameEdit(placeholderText="Type a name"), "Name", "Type a name and press Enter to label this face"
        )
        self._completer_model = QStringListModel(self)
        self.name_edit.setCompleter(
            QCompleter(self._completer_model, self, caseSensitivity=Qt.CaseSensitivity.CaseInsensitive)
        )
        self.name_edit.returnPressed.connect(self._submit_name)
        self.apply_button = create_button(
            "Apply",
            self._submit_name,
            tooltip="Label the selected faces with this name, and propagate again",
        )
        self.leave_unlabeled_button = create_tool_button(actions.leave_unlabeled_action)
        self.clear_annotation_button = create_tool_button(actions.clear_annotation_action)
        self.identify_button = create_button(
            "Open in Identify", self._open_as_probe, "face-recognition", "Open this image as a probe"
        )

        self.neighbor_views = [_NeighborView() for _ in range(NEIGHBOR_COUNT)]
        self._neighbors_label = PlainLabel(role="heading")
        grid = QGridLayout()
        grid.setSpacing(2)
        for rank, view in enumerate(self.neighbor_views):
            grid.addWidget(view, *divmod(rank, 3))
            view.clicked.connect(lambda rank=rank: model.select_face(self._neighbor_indices[rank]))
        self.figure_panel = create_panel(create_column(self._neighbors_label, (grid, 1)))
        details_card = create_card(
            create_row(
                self.face_view,
                (create_column(self.title_label, self.explanation_label, self._file_label, None, spacing=1), 1),
                spacing=8,
            ),
            create_row(
                (self.name_edit, 1),
                self.apply_button,
                self.leave_unlabeled_button,
                self.clear_annotation_button,
                spacing=4,
            ),
            (self.figure_panel, 1),
            self.identify_button,
        )
        add_export_action(self.figure_panel, "Face and neighbors")
        hint = "See its strongest neighbors, and label it. Scroll to zoom in, and the dots turn into faces."
        self.addWidget(create_card(EmptyStateWidget("cursor-default-click-outline", "Click a face", hint), margin=0))
        self.addWidget(details_card)
        model.selection_changed.connect(self._update_view)
        model.labels_changed.connect(self._update_view)

    def _update_view(self) -> None:
        result = self._model.propagation_result
        face_index = self._model.selected_index
        self.setCurrentIndex(result is not None and face_index is not None)
        if not result or face_index is None:
            return
        face = result.faces[face_index]
        self.face_view.set_image(face.tight_color)
        self.title_label.setText(result.get_title(face_index))
        self._set_explanation(result.explain_label(face_index), "muted")
        self._file_label.setText(escape_file_name(face.path.name))
        if face is not self._displayed_face or not self.name_edit.isModified():
            self._completer_model.setStringList(result.labeling.people)
            self.name_edit.setText(result.create_review_item(face_index).suggested_person)
            self.name_edit.end(False)
            # If the field has focus, select its text, so that typing replaces the suggestion.
            self.name_edit.home(self.name_edit.hasFocus())
        self._displayed_face = face
        self.clear_annotation_button.setVisible(face_index in result.annotations)
        self.leave_unlabeled_button.setVisible(face_index not in result.annotations)
        self._show_neighbors(result, face_index)

    def _set_explanation(self, text: str, role: str) -> None:
        """Show `text`, truncated to fit the panel, in the style `role`. The tooltip has the full text."""
        self.explanation_label.setText(" ".join(truncate_text(word, 20) for word in truncate_text(text, 110).split()))
        self.explanation_label.setToolTip(escape_rich_text(text))
        set_style_role(self.explanation_label, role)

    def _show_neighbors(self, result: GraphPropagationResult, face_index: int) -> None:
        neighbors = result.build_result.graph.get_neighbors(face_index, NEIGHBOR_COUNT)
        self._neighbor_indices = [neighbor_index for neighbor_index, _ in neighbors]
        self._neighbors_label.setText("Neighbors, by weight" if neighbors else "This face has no edges")
        for rank, view in enumerate(self.neighbor_views):
            view.setVisible(rank < len(neighbors))
        for view, (neighbor_index, weight) in zip(self.neighbor_views, neighbors, strict=False):
            face = result.build_result.faces[neighbor_index]
            view.set_image(face.tight_color, f"{result.get_title(neighbor_index)}\n{weight:.3f}")
            view.setToolTip(escape_rich_text(f"{view.caption}\n{escape_file_name(face.path.name)}"))

    def _submit_name(self) -> None:
        """Label the selected faces with the entered name, or show why it is invalid."""
        text = self.name_edit.text()
        try:
            name = find_matching_person(text, self._model.galleries.people) or validate_person_name(text)
        except InputError as error:
            self._set_explanation(str(error), "warning")
        else:
            self.name_edit.setText(name)
            self.name_edit.selectAll()
            self._actions.label_selection(name)

    def _open_as_probe(self) -> None:
        if self._model.selected_index is not None:
            self._model.open_as_probe(self._model.selected_index)


class _NameEdit(QLineEdit):
    def event(self, event: QEvent) -> bool:
        """Leave Ctrl+Z to the window's Undo action, unless the text has been edited."""
        is_undo = isinstance(event, QKeyEvent) and event.key() == Qt.Key.Key_Z and not self.isModified()
        if is_undo and event.type() == QEvent.Type.ShortcutOverride:
            return False
        return super().event(event)


class _NeighborView(ImageView):
    def __init__(self) -> None:
        super().__init__("Neighbor", caption_line_count=2)
        self.setCursor(Qt.CursorShape.PointingHandCursor)
        policy = self.sizePolicy()
        policy.setRetainSizeWhenHidden(True)
        self.setSizePolicy(policy)
