"""The Photos tab: a header with the photo directories, above either the faces or an empty state."""

from enum import Enum, auto
from functools import partial
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QKeyEvent
from PySide6.QtWidgets import QMenu, QProgressBar, QPushButton, QStackedWidget

from ldmr_gui.app.base_tab import BaseTab, MenuEntries
from ldmr_gui.app.gallery.image_list_model import ImageListItem
from ldmr_gui.app.gallery.images_dialog import GalleryImagesDialog
from ldmr_gui.app.photos.directory_controller import PhotoDirectoryController
from ldmr_gui.app.photos.model import PhotosModel
from ldmr_gui.app.photos.page import PhotosPage
from ldmr_gui.app.photos.photo_search import count_photos_by_person
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_button,
    create_card,
    create_column,
    create_panel,
    create_row,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.labels import ElidedLabel, escape_menu_text
from ldmr_gui.app.widgets.status_widgets import EmptyStateWidget
from ldmr_gui.utils.text import format_count, truncate_text

EMPTY_STATE_TEXTS = (
    "From a folder of photos to labeled people",
    "Every face is detected, and similar faces are clustered. You label each cluster once.\n"
    "The photos stay where they are. A few of each person are enrolled, as copies in a gallery.",
)
NETWORK_LOADING_TEXTS = ("Loading the face network", "Clustering needs it. The status bar shows the progress.")
NO_FACES_TEXTS = ("No face was detected", "New photos in these folders are scanned automatically.")
SCANNING_TEXTS = ("Scanning the photos", "This is slow only the first time.")
NO_NETWORK_TEXTS = (
    "Clustering needs a face network",
    "LDMR alone cannot tell whether two unposed photos show the same person.\n"
    "The face models are a 39 MB download from Hugging Face. Your photos never leave this computer.",
)


class _ImportChoice(Enum):
    """The user's response to `PhotosTab.prompt_import`."""

    START_COLLECTION = auto()
    ADD_TO_GALLERY = auto()
    OPEN_AS_GALLERY = auto()
    DISMISS = auto()


class PhotosTab(BaseTab):
    """Shows a `PhotosPage` once the photos are clustered, and until then the progress or the next required step."""

    uses_method_bar = False

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._context = context
        self._gallery_model = context.gallery_model
        self._pending_import: tuple[Path, str] | None = None
        """The directory and reason passed to `prompt_import`, until the user responds."""
        model = PhotosModel(context, self)
        self.model = model
        self.directory_controller = PhotoDirectoryController(context, self)
        self.page = PhotosPage(context, model)
        self.add_directory_action = create_action(
            self, "Add a folder of photos…", self.directory_controller.add_directory, "folder-plus-outline"
        )
        self.rescan_action = create_action(self, "Rescan the photos", model.scan_photos, "refresh", "F5")

        self._select_directory_button = create_button(
            "Choose a folder of photos…", self.directory_controller.add_directory, is_primary=True
        )
        self._start_collection_button = create_button(
            "Start from these photos…",
            partial(self._resolve_import_prompt, _ImportChoice.START_COLLECTION),
            is_primary=True,
        )
        self._add_to_gallery_button = create_button(
            "Add them to this gallery", partial(self._resolve_import_prompt, _ImportChoice.ADD_TO_GALLERY)
        )
        self._open_as_gallery_button = create_button(
            "Open as a gallery",
            partial(self._resolve_import_prompt, _ImportChoice.OPEN_AS_GALLERY),
            tooltip="Each folder is a person",
        )
        self._dismiss_button = create_button("Not now", partial(self._resolve_import_prompt, _ImportChoice.DISMISS))
        self._download_button = create_button(
            "Download the face models", self._gallery_model.download_requested.emit, is_primary=True
        )
        self._network_file_button = create_button(
            "Use a network file…", self._gallery_model.network_file_requested.emit
        )
        self._stop_button = create_button("Stop", model.scan_worker.cancel_jobs)
        self._resume_button = create_button("Resume", model.scan_photos, is_primary=True)
        import_buttons = (
            self._start_collection_button,
            self._add_to_gallery_button,
            self._open_as_gallery_button,
            self._dismiss_button,
        )
        self._progress_bar = set_accessible_name(QProgressBar(), "Progress")
        self._progress_bar.setFixedWidth(320)
        self._empty_state_widgets = (
            self._select_directory_button,
            *import_buttons,
            self._download_button,
            self._network_file_button,
            self._progress_bar,
            self._stop_button,
            self._resume_button,
        )
        self.empty_state = EmptyStateWidget("image-multiple-outline", *EMPTY_STATE_TEXTS, *self._empty_state_widgets)
        self._page_stack = QStackedWidget()
        self._page_stack.addWidget(create_card(self.empty_state))
        self._page_stack.addWidget(self.page)

        self._directory_menu = QMenu(self)
        self.summary_label = ElidedLabel(role="muted")
        self._directory_menu.aboutToShow.connect(self._populate_directory_menu)
        directories_button = create_button(
            "Folders",
            icon_name="folder-multiple-image",
            tooltip="Add, rescan or forget a folder of photos",
        )
        directories_button.setMenu(self._directory_menu)
        self.skipped_button = create_button(
            "", self._show_skipped_files, "alert-outline", "List the skipped files, with the reasons"
        )
        actions = self.page.review_actions
        self._accept_button = create_tool_button(actions.accept_confident_action, show_text=True)
        self.export_menu = QMenu("&Export", self, toolTipsVisible=True)
        self.export_menu.addActions([actions.export_action, actions.copy_by_person_action])
        self._export_button = create_button(
            "Export", icon_name="export-variant", tooltip="Export your labels, or copies of the photos"
        )
        self._export_button.setMenu(self.export_menu)
        self._graph_button = create_button(
            "Graph", icon_name="graph-outline", tooltip="Show the faces in the Graph tab"
        )
        self._graph_button.setMenu(QMenu(self._graph_button))
        self._graph_button.menu().addActions(self.page.graph_actions)
        self._header_panel = create_panel(
            create_row(
                directories_button,
                (self.summary_label, 1),
                self.skipped_button,
                self._accept_button,
                self._graph_button,
                self._export_button,
                spacing=8,
            )
        )
        self.setLayout(create_column(self._header_panel, (self._page_stack, 1), spacing=8))
        model.state_changed.connect(self._update_controls)
        model.partition_changed.connect(self._publish_photo_counts)
        self._gallery_model.model_loader.state_changed.connect(self._update_controls)
        model.scan_worker.progress_changed.connect(self._show_progress)
        self._gallery_model.directory_changed.connect(partial(self._resolve_import_prompt, _ImportChoice.DISMISS))
        self._update_controls()

    def get_menu_entries(self) -> MenuEntries:
        actions = self.page.review_actions
        return {
            "File": [[self.add_directory_action, self.rescan_action], [self.export_menu.menuAction()]],
            "Edit": [
                [*actions.selection_actions, *actions.bulk_actions],
                actions.cluster_actions,
                self.page.photo_list_view.actions(),
            ],
            "View": [self.page.navigation_actions, self.page.graph_actions],
        }

    def start_collection(self) -> None:
        """Dismiss any import prompt, and prompt for the photo directory of a new collection."""
        self._resolve_import_prompt(_ImportChoice.DISMISS)
        self.directory_controller.start_collection()

    def prompt_import(self, directory: Path, reason: str) -> None:
        """Ask how to import `directory`, which was opened as a gallery but looks like unlabeled photos for `reason`."""
        self._pending_import = directory, reason
        self._update_controls()
        self._start_collection_button.setFocus()

    def keyPressEvent(self, event: QKeyEvent) -> None:
        """Start labeling the selected faces on an alphanumeric key, even if a button has the focus."""
        if (
            self.page.grid_view.isVisible()
            and event.text().isalnum()
            and not event.modifiers() & ~Qt.KeyboardModifier.ShiftModifier
        ):
            self.page.grid_view.keyboardSearch(event.text())
        else:
            super().keyPressEvent(event)

    def _resolve_import_prompt(self, choice: _ImportChoice) -> None:
        """Close the import prompt, and apply `choice` to its directory."""
        pending_import = self._pending_import
        self._pending_import = None
        self._update_controls()
        if not pending_import:
            return
        directory, _ = pending_import
        match choice:
            case _ImportChoice.OPEN_AS_GALLERY:
                self._gallery_model.open_gallery(directory, allow_unsorted=True)
            case _ImportChoice.START_COLLECTION:
                self.directory_controller.start_collection(directory)
            case _ImportChoice.ADD_TO_GALLERY:
                self.directory_controller.add_directory(directory)

    def _publish_photo_counts(self) -> None:
        partition = self.model.partition
        self._gallery_model.set_photo_counts(count_photos_by_person(partition) if partition else None)

    def _populate_directory_menu(self) -> None:
        self._directory_menu.clear()
        self._directory_menu.addActions([self.add_directory_action, self.rescan_action])
        self._directory_menu.addSeparator()
        for directory in self._gallery_model.photo_directories:
            self._directory_menu.addAction(
                escape_menu_text(f"Forget {directory.name}  ({directory.parent})"),
                partial(self._remove_directory, directory),
            )

    def _remove_directory(self, directory: Path) -> None:
        self.directory_controller.remove_directory(directory, self.model.get_exclusive_image_ids(directory))

    def _show_skipped_files(self) -> None:
        partition = self.model.partition
        if partition:
            items = [
                ImageListItem(skipped_file.path, skipped_file.reason)
                for skipped_file in partition.face_clusters.photos.skipped
            ]
            dialog = self.findChild(GalleryImagesDialog) or GalleryImagesDialog(self._context, self, is_editable=False)
            dialog.show_items("Skipped files", lambda _: items)

    def _show_progress(self, completed_count: int, total_count: int, message: str) -> None:
        if not self._progress_bar.isHidden():
            count_text = f"{completed_count:,} of {total_count:,}" if total_count else ""
            self.empty_state.set_message(SCANNING_TEXTS[0], f"{message}… {count_text}")
            self._progress_bar.setRange(0, total_count)
            self._progress_bar.setValue(completed_count)

    def _get_empty_state_content(self) -> tuple[tuple[str, str], list[QPushButton | QProgressBar]] | None:
        """Return the empty state's (title, description) and its controls, or None if there are faces to show."""
        model = self.model
        if self._pending_import:
            directory, reason = self._pending_import
            title = f"{truncate_text(directory.name, 40)} looks like a folder of photos"
            buttons = [self._start_collection_button, self._open_as_gallery_button, self._dismiss_button]
            if self.directory_controller.writable_gallery_directory:
                buttons.append(self._add_to_gallery_button)
            return (title, f"{reason}\n{EMPTY_STATE_TEXTS[1]}"), list(buttons)
        if not self._gallery_model.preparer.models.network:
            if self._gallery_model.model_loader.is_loading:
                return NETWORK_LOADING_TEXTS, []
            return NO_NETWORK_TEXTS, [self._download_button, self._network_file_button]
        if not self._gallery_model.photo_directories:
            return EMPTY_STATE_TEXTS, [self._select_directory_button]
        if model.partition and model.partition.face_clusters.faces:
            return None
        if model.partition:
            return NO_FACES_TEXTS, [self._select_directory_button]
        if model.scan_worker.is_busy or model.is_partitioning:
            return SCANNING_TEXTS, [self._progress_bar, self._stop_button]
        description = model.error_message or "The scan was stopped. The faces that were detected so far are cached."
        return ("The photos have not been clustered", description), [self._resume_button]

    def _update_controls(self) -> None:
        empty_state_content = self._get_empty_state_content()
        partition = self.model.partition
        visible_widgets: list[QPushButton | QProgressBar] = []
        if empty_state_content:
            texts, visible_widgets = empty_state_content
            self.empty_state.set_message(*texts)
        for widget in self._empty_state_widgets:
            widget.setVisible(widget in visible_widgets)
        has_faces = empty_state_content is None
        self._page_stack.setCurrentIndex(1 if has_faces else 0)
        self._header_panel.setVisible(bool(self._gallery_model.photo_directories) and not self._pending_import)
        for button in (self._accept_button, self._graph_button, self._export_button):
            button.setVisible(has_faces)
        skipped_count = len(partition.face_clusters.photos.skipped) if partition else 0
        self.skipped_button.setVisible(bool(skipped_count))
        self.skipped_button.setText(f"{skipped_count:,} skipped")
        summary = ", ".join(truncate_text(directory.name, 40) for directory in self._gallery_model.photo_directories)
        if partition:
            photos = partition.face_clusters.photos
            faces_text = format_count(len(photos.faces), "face")
            photos_text = format_count(len(photos.paths_by_image_id), "photo")
            faceless_text = f" ({photos.faceless_photo_count:,} without a face)" if photos.faceless_photo_count else ""
            summary = f"{faces_text} in {photos_text}{faceless_text}, from {summary}"
        self.summary_label.setText(summary)
