"""The page that lists the photos' faces by category for labeling, and the photos of the selected people."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from PySide6.QtGui import QShowEvent
from PySide6.QtWidgets import QLineEdit, QStackedWidget, QTabBar, QWidget

from ldmr_gui.app.photos.actions import PhotoReviewActions
from ldmr_gui.app.photos.model import PhotosModel
from ldmr_gui.app.photos.photo_list_view import PhotoListView
from ldmr_gui.app.photos.photo_preview import SourcePhotoPanel
from ldmr_gui.app.photos.photo_search import find_shared_photos
from ldmr_gui.app.review.action_bar import ActionBar
from ldmr_gui.app.review.grid_view import ReviewGridView
from ldmr_gui.app.review.items import UNLABELED_TEXT
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.selection_model import GraphRequest
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_card,
    create_panel,
    create_row,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.labels import ElidedLabel
from ldmr_gui.app.widgets.status_widgets import EmptyStateWidget
from ldmr_gui.app.widgets.type_ahead import TypeAheadBuffer
from ldmr_gui.graphs.base import MAX_FACES
from ldmr_gui.imaging.face import FaceId
from ldmr_gui.recognition.suggestions import FacePartition
from ldmr_gui.utils.text import format_count, truncate_text


class _Category(NamedTuple):
    """The texts of one list of faces or photos."""

    title: str
    tooltip: str
    empty_title: str
    empty_text: str


CATEGORIES = (
    _Category(
        "To label",
        "Unlabeled faces in clusters, which are sets of faces with similar embeddings",
        "No face is left to label",
        "The faces in new photos will appear here.",
    ),
    _Category(
        "Suggested",
        "Faces that are similar to a labeled person or labeled in XMP, for you to accept or reject",
        "No suggestions",
        "Label a cluster, and other faces of that person are suggested here.",
    ),
    _Category(
        "Labeled", "The faces that you labeled or accepted", "No face is labeled", "Select a cluster, and type a name."
    ),
    _Category(
        "Left unlabeled",
        "The faces that you left unlabeled, which Clear label restores",
        "No face was left unlabeled",
        "Leave unlabeled (F4) moves the selected faces here.",
    ),
    _Category(
        "Photos",
        "The whole photos in which all the people selected in the gallery are labeled",
        "Select people in the gallery",
        "Their photos appear here. Ctrl+click several people to see the photos that show them together.",
    ),
)
UNLABELED_TAB_INDEX, SUGGESTED_TAB_INDEX, LABELED_TAB_INDEX, IGNORED_TAB_INDEX, PHOTOS_TAB_INDEX = range(
    len(CATEGORIES)
)
UNCLUSTERED_HEADING = "No cluster"


class PhotosPage(QWidget):
    """Shows the partition of a `PhotosModel`, with a tab for each of `CATEGORIES`."""

    def __init__(self, context: AppContext, model: PhotosModel) -> None:
        super().__init__()
        self._model = model
        self._selection = context.selection
        self._notifications = context.notifications
        self._groups: dict[str, list[FaceId]] = {}
        self._pending_group_index: int | None = 0
        """The index of the group to select once the partition is up to date."""
        self._pending_face_id: FaceId | None = None
        """A face whose group takes precedence over `_pending_group_index`."""
        self.grid_view = ReviewGridView("Faces by cluster", model.get_item)
        actions = PhotoReviewActions(context, self, model, lambda: self.grid_view.selected_keys)
        self.review_actions = actions
        self.grid_view.addActions([*actions.selection_actions, *actions.cluster_actions])
        self.grid_view.text_typed.connect(self._on_text_typed)
        self._type_ahead = TypeAheadBuffer(
            self, self._is_advancing, lambda: None if self._is_advancing() else self.window().focusWidget()
        )
        self.category_tab_bar = set_accessible_name(QTabBar(expanding=False, drawBase=False), "Lists of faces")
        for category in CATEGORIES:
            self.category_tab_bar.setTabToolTip(self.category_tab_bar.addTab(category.title), category.tooltip)
        self.navigation_actions = [
            create_action(self, "Next cluster", partial(self._move_group_selection, 1), shortcut="Ctrl+Down"),
            create_action(self, "Previous cluster", partial(self._move_group_selection, -1), shortcut="Ctrl+Up"),
            create_action(self, "Next list", self._select_next_category, shortcut="Ctrl+G"),
        ]
        self.graph_actions = [
            create_action(self, "Graph of all faces", partial(self._show_in_graph, include_all=True)),
            create_action(self, "Graph of the selected people", partial(self._show_in_graph, include_all=False)),
        ]
        self.show_all_button = create_tool_button(
            create_action(self, "Show all people", partial(self._selection.select_person, None))
        )
        self.photo_list_view = PhotoListView(context)
        self.photos_summary_label = ElidedLabel(role="muted")
        self.photo_panel = SourcePhotoPanel(context)
        self._empty_state = EmptyStateWidget("account-multiple-outline", "")
        self._page_stack = QStackedWidget()
        self._page_stack.addWidget(self.grid_view)
        self._page_stack.addWidget(self._empty_state)
        self._page_stack.addWidget(self.photo_list_view)
        header = create_row(self.category_tab_bar, None, self.show_all_button)
        photo_buttons = [create_tool_button(action, show_text=True) for action in self.photo_list_view.actions()]
        self._footer_stack = QStackedWidget()
        self._footer_stack.addWidget(ActionBar([*actions.selection_actions, *actions.cluster_actions]))
        self._footer_stack.addWidget(create_panel(create_row(*photo_buttons, (self.photos_summary_label, 1))))
        self.setLayout(
            create_row((create_card(header, (self._page_stack, 1), self._footer_stack), 1), self.photo_panel, spacing=8)
        )
        self.category_tab_bar.currentChanged.connect(self._on_category_changed)
        self.grid_view.selectionModel().selectionChanged.connect(self._update_photo_panel)
        self.grid_view.selectionModel().currentChanged.connect(self._update_photo_panel)
        self.photo_list_view.selectionModel().currentChanged.connect(self._update_photo_panel)
        actions.annotations_submitted.connect(self._advance_selection)
        actions.clusters_edited.connect(self._advance_selection)
        model.partition_changed.connect(self._update_view)
        self._selection.people_changed.connect(self._on_people_changed)
        if len(self._selection.people) > 1:
            self.category_tab_bar.setCurrentIndex(PHOTOS_TAB_INDEX)

    def showEvent(self, event: QShowEvent) -> None:
        self._update_view()

    def _is_advancing(self) -> bool:
        return self._pending_group_index is not None and self._model.is_partitioning and self.isVisible()

    def _on_text_typed(self, typed_text: str) -> None:
        if self._pending_group_index is None:  # otherwise the next group has not been shown yet
            self.review_actions.prompt_label(typed_text)

    def _show_in_graph(self, include_all: bool) -> None:
        """Request a graph of all faces that are not ignored, or of the selected faces' clusters and people."""
        partition = self._model.partition
        if not partition:
            return
        selected_ids = set(self.grid_view.selected_keys)
        faces = partition.face_clusters.faces
        people = {
            person
            for ids_by_person in (partition.labeled, partition.suggested)
            for person, face_ids in ids_by_person.items()
            if not selected_ids.isdisjoint(face_ids)
        }
        selected_ids.update(*(face_ids for face_ids in partition.clusters if not selected_ids.isdisjoint(face_ids)))
        selected_ids.update(
            *(partition.labeled.get(person, []) + partition.suggested.get(person, []) for person in people)
        )
        face_ids = faces.keys() - partition.ignored if include_all else selected_ids
        if not 1 < len(face_ids) <= MAX_FACES:
            message = f"A graph takes 2 to {MAX_FACES:,} faces, not {len(face_ids):,}. Select the people to include."
            self._notifications.post_info(message)
            return
        graph_faces = tuple(face for face_id, face in faces.items() if face_id in face_ids)
        explicit_crop_ids = frozenset(
            face_id for face_id in face_ids if face_id.image_id in partition.face_clusters.photos.ambiguous_image_ids
        )
        self._selection.request_graph(
            GraphRequest(graph_faces, explicit_crop_ids, None if include_all else frozenset(people))
        )

    def _select_next_category(self) -> None:
        self.category_tab_bar.setCurrentIndex((self.category_tab_bar.currentIndex() + 1) % len(CATEGORIES))

    def _on_people_changed(self) -> None:
        focus_widget = self.window().focusWidget()
        people = self._selection.people
        if len(people) > 1:
            self.category_tab_bar.setCurrentIndex(PHOTOS_TAB_INDEX)
        elif people and self.isVisible() and self.category_tab_bar.currentIndex() != PHOTOS_TAB_INDEX:
            self.category_tab_bar.setCurrentIndex(LABELED_TAB_INDEX)
        self._update_view()
        if people and focus_widget:  # restore the focus, which may be in the gallery's list of people
            focus_widget.setFocus()

    def _on_category_changed(self) -> None:
        self._pending_group_index = 0
        self.grid_view.scrollToTop()
        self._update_view()

    def _advance_selection(self, next_face_id: FaceId | None = None) -> None:
        """Select the next group, or the group of `next_face_id`, once the partition is up to date.

        The selection is empty until then, so that a fast key press cannot label the same faces twice.
        """
        self._pending_group_index = self._find_group_index(self.grid_view.selected_keys[:1]) or 0
        self._pending_face_id = next_face_id
        self.grid_view.select_keys([])
        if self._model.is_partitioning:
            self._type_ahead.start_buffering()
        else:
            self._update_view()

    def _find_group_index(self, keys: Sequence[FaceId | None]) -> int | None:
        """Return the index of the first displayed group that contains any of `keys`, or None."""
        for group_index, group in enumerate(self._groups.values()):
            if any(key in group for key in keys):
                return group_index
        return None

    def _move_group_selection(self, offset: int) -> None:
        group_index = self._find_group_index(self.grid_view.selected_keys[:1])
        self._select_group(0 if group_index is None else group_index + offset)

    def _select_group(self, group_index: int) -> None:
        """Select the faces of the group at `group_index`, clamped to the valid range.

        Only the first face is selected if the group is unclustered, labeled or ignored, so that an accidental key
        press cannot relabel all of it.
        """
        if not self._groups:
            return
        heading, keys = list(self._groups.items())[min(max(group_index, 0), len(self._groups) - 1)]
        is_first_only = heading == UNCLUSTERED_HEADING or self.category_tab_bar.currentIndex() > SUGGESTED_TAB_INDEX
        self.grid_view.select_keys(keys[:1] if is_first_only else keys)
        self.grid_view.scrollTo(self.grid_view.currentIndex())
        self._update_photo_panel()

    def _get_category_groups(self, tab_index: int) -> dict[str, list[FaceId]]:
        """Return the face ids by heading for the category at `tab_index`."""
        partition = self._model.partition
        if not partition or tab_index == PHOTOS_TAB_INDEX:
            return {}
        if tab_index == UNLABELED_TAB_INDEX:
            clusters = {f"Cluster {ordinal}": keys for ordinal, keys in enumerate(partition.clusters, 1)}
            return clusters | {UNCLUSTERED_HEADING: partition.singletons}
        if tab_index == SUGGESTED_TAB_INDEX:
            suggestions = sorted(partition.suggested.items(), key=lambda suggestion: -len(suggestion[1]))
            return {f"{name}?": keys for name, keys in suggestions}
        person = self._selection.person
        if tab_index == LABELED_TAB_INDEX and person:
            return {person: partition.labeled.get(person, []), f"{person}?": partition.suggested.get(person, [])}
        return partition.labeled if tab_index == LABELED_TAB_INDEX else {UNLABELED_TEXT: partition.ignored}

    def _update_view(self) -> None:
        """Update the tab counts, the grid and the actions from the partition, and apply any pending selection."""
        partition = self._model.partition
        if not partition:
            self._groups = {}
            self._pending_group_index = 0
            self.grid_view.show_groups({})
            self.photo_list_view.show_photos([])
            self._update_photo_panel()
        if not (partition and self.isVisible()):
            return
        tab_index = self.category_tab_bar.currentIndex()
        person = self._selection.person
        unlabeled_count = sum(map(len, partition.clusters)) + len(partition.singletons)
        photo_face_ids = find_shared_photos(partition, self._selection.people)
        counts = (
            unlabeled_count,
            len(partition.suggested_labels),
            sum(map(len, partition.labeled.values())),
            len(partition.ignored),
            len(photo_face_ids) if self._selection.people else None,
        )
        for index, (category, count) in enumerate(zip(CATEGORIES, counts, strict=True)):
            self.category_tab_bar.setTabText(
                index, category.title if count is None else f"{category.title} ({count:,})"
            )
        groups = {name: keys for name, keys in self._get_category_groups(tab_index).items() if keys}
        if [*groups.items()] != [*self._groups.items()]:
            self._groups = groups
            self.grid_view.show_groups(groups)
        empty_state_texts = [CATEGORIES[tab_index].empty_title, CATEGORIES[tab_index].empty_text]
        is_person_filter_active = tab_index == LABELED_TAB_INDEX and bool(person)
        if is_person_filter_active:
            empty_state_texts = [f"{truncate_text(person or '', 40)} is in none of these photos", ""]
        elif tab_index == UNLABELED_TAB_INDEX and partition.suggested_labels:
            empty_state_texts = ["No cluster is left", "Accept or reject the faces under Suggested."]
        self._empty_state.set_message(*empty_state_texts)
        is_photo_list = tab_index == PHOTOS_TAB_INDEX
        self._show_photos(partition, photo_face_ids if is_photo_list else None)
        view = self.photo_list_view if is_photo_list else self.grid_view
        self._page_stack.setCurrentWidget(view if view.model().rowCount() else self._empty_state)
        self._footer_stack.setCurrentIndex(is_photo_list)
        self.show_all_button.setVisible(is_person_filter_active)
        self._update_actions(tab_index)
        if self._pending_group_index is not None and not self._model.is_partitioning:
            face_group_index = self._find_group_index([self._pending_face_id])
            self._select_group(self._pending_group_index if face_group_index is None else face_group_index)
            self._pending_group_index = None
            self._pending_face_id = None
            if not (self.category_tab_bar.hasFocus() or isinstance(self.window().focusWidget(), QLineEdit)):
                view.setFocus()
        self._update_photo_panel()

    def _show_photos(self, partition: FacePartition, face_ids: Sequence[FaceId] | None) -> None:
        """List the photos of `face_ids`, which show the selected people. None means that another tab is current."""
        people = self._selection.people
        self.photo_list_view.show_photos([partition.face_clusters.faces[face_id] for face_id in face_ids or ()])
        if face_ids is None or not people:
            self.photos_summary_label.setText("")
            return
        *first_names, last_name = (truncate_text(person, 30) for person in people)
        names_text = f"{', '.join(first_names)} and {last_name}" if first_names else last_name
        suggested_count = len(find_shared_photos(partition, people, include_suggested=True)) - len(face_ids)
        hint = (
            f"Accepting the suggestions would add {format_count(suggested_count, 'photo')}." if suggested_count else ""
        )
        self.photos_summary_label.setText(f"{format_count(len(face_ids), 'photo')} of {names_text}. {hint}".strip())
        self._empty_state.set_message(
            f"No photo of {truncate_text(names_text, 80)}{' together' if first_names else ''}",
            hint or "Only the faces that you labeled or accepted count.",
        )

    def _update_actions(self, tab_index: int) -> None:
        actions = self.review_actions
        for action in actions.cluster_actions:
            action.setEnabled(tab_index == UNLABELED_TAB_INDEX)
        actions.accept_confident_action.setEnabled(
            bool(self._model.partition and self._model.partition.suggested_labels)
        )

    def _update_photo_panel(self) -> None:
        photo_face = self.photo_list_view.current_face
        current_key = photo_face.id if photo_face else self.grid_view.grid_model.get_key(self.grid_view.currentIndex())
        self.photo_panel.show_item(self._model.get_item(current_key) if isinstance(current_key, FaceId) else None)
