"""The side panel that shows the open gallery next to every tab."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QFrame, QLineEdit, QMenu, QPushButton

from ldmr_gui.app.gallery.actions import GalleryActions, list_flagged_items, list_skipped_items
from ldmr_gui.app.gallery.people_list import PeopleListView
from ldmr_gui.app.model_actions import ModelActions
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.welcome.card import WelcomeCard
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_button,
    create_column,
    create_row,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text, set_style_role
from ldmr_gui.gallery.loader import is_bundled
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.text import format_count

EMPTY_GALLERY_MESSAGE = "Nobody is here yet.\n\nAdd a person, or drop photos or a gallery folder here."
UNLABELED_PHOTOS_MESSAGE = "Nobody is here yet.\n\nLabel a cluster in the Photos tab, and that person appears here."


def _set_button_text(button: QPushButton, text: str) -> None:
    """Set the text and accessible name of `button`, and hide it if `text` is empty."""
    button.setText(text)
    button.setAccessibleName(text or button.toolTip())
    button.setVisible(bool(text))


def _describe_framing(cropped_count: int, photo_count: int, skipped_count: int) -> str:
    """Return the text of the framing button, such as "3 cropped, 2 uncropped", or "" if every count is 0."""
    parts = []
    if cropped_count:
        parts.append(f"{cropped_count:,} cropped")
    if photo_count:
        parts.append(f"{photo_count:,} uncropped")
    if not parts and skipped_count:
        return "No faces detected"
    return ", ".join(parts)


class GalleryPanel(QFrame):
    """Lists the gallery's people, with buttons for skipped files, warnings, framing and missing face models."""

    def __init__(
        self,
        context: AppContext,
        gallery_actions: GalleryActions,
        welcome_card: WelcomeCard,
        model_actions: ModelActions,
    ) -> None:
        super().__init__()
        self._gallery_model = context.gallery_model
        self._notifications = context.notifications
        self._gallery_actions = gallery_actions
        self.welcome_card = welcome_card
        self.title_label = ElidedLabel("Gallery", "title")
        self.summary_label = ElidedLabel(role="small")
        self.people_view = PeopleListView(context.gallery_model, context.selection)
        self.people_view.addActions(gallery_actions.person_actions)
        self.people_view.activated.connect(lambda index: gallery_actions.show_person_images(index.data()))
        self.search_edit = set_accessible_name(
            QLineEdit(placeholderText="Search", clearButtonEnabled=True), "Search for a person"
        )
        self.search_edit.textChanged.connect(self.people_view.set_filter)
        create_action(self, "Search", self.search_edit.setFocus, shortcut="Ctrl+F")
        self._empty_label = PlainLabel(EMPTY_GALLERY_MESSAGE, "muted", word_wrap=True)
        self._empty_label.setAlignment(Qt.AlignmentFlag.AlignCenter)

        self.skipped_button = create_button(
            "",
            lambda: gallery_actions.images_dialog.show_items("Skipped files", list_skipped_items),
            "alert-outline",
            "List the skipped files, with the reasons",
        )
        self.flagged_button = create_button(
            "",
            lambda: gallery_actions.images_dialog.show_items("Photos to check", list_flagged_items),
            "flag-outline",
            "List the photos in which the enrolled face may be the wrong one",
        )
        self.framing_button = create_button(
            "", icon_name="crop", tooltip="Whether the gallery's images are treated as cropped faces or as photos"
        )
        self.framing_button.setMenu(QMenu(self.framing_button))
        self.framing_button.menu().addActions(list(gallery_actions.framing_actions.values()))
        self.models_button = create_button(
            "",
            model_actions.offer_download,
            "download-outline",
            "See what the missing face models change, and download them",
        )
        for button in (self.models_button, self.skipped_button, self.flagged_button, self.framing_button):
            button.setFlat(True)
        self.add_person_button = create_button(
            "Add a person",
            gallery_actions.add_person_action.trigger,
            "account-plus-outline",
            gallery_actions.add_person_action.toolTip(),
        )
        start_action = gallery_actions.start_from_photos_action
        self.start_from_photos_button = create_button(
            "Start from photos", start_action.trigger, "image-multiple-outline", start_action.toolTip()
        )
        self.show_directory_button = create_button(
            "Show in folder",
            gallery_actions.show_directory_action.trigger,
            "folder-outline",
            gallery_actions.show_directory_action.toolTip(),
        )
        self.show_directory_button.setFlat(True)
        header = create_row(
            (create_column(self.title_label, self.summary_label, spacing=0), 1),
            create_tool_button(gallery_actions.open_action),
        )
        status_buttons = create_column(
            self.models_button,
            self.skipped_button,
            self.flagged_button,
            self.framing_button,
            self.show_directory_button,
            spacing=0,
        )
        self.setLayout(
            create_column(
                welcome_card,
                header,
                self.search_edit,
                (self.people_view, 1),
                (self._empty_label, 1),
                status_buttons,
                self.add_person_button,
                self.start_from_photos_button,
                margin=8,
            )
        )
        set_style_role(self, "card")
        context.gallery_model.changed.connect(self._update_controls)
        context.gallery_model.models_changed.connect(self._update_controls)
        model_actions.offer_changed.connect(self._update_models_button)
        self._update_controls()

    def _describe_missing_models(self) -> str:
        """Return the text of `models_button`, which is empty during startup and if no face model is missing."""
        models = self._gallery_model.preparer.models
        loader = self._gallery_model.model_loader
        if loader.is_starting:
            return ""
        if loader.is_calibrating:
            return "Calibrating…"
        if not models.detector.model_path:
            return "No face detector" if models.network else "No face models"
        return "" if models.network else "No face network"

    def _update_models_button(self) -> None:
        is_offered = self.welcome_card.model_offer.isVisibleTo(self)
        _set_button_text(self.models_button, "" if is_offered else self._describe_missing_models())

    def _update_controls(self) -> None:
        gallery = self._gallery_model.gallery
        entries = gallery.entries if gallery else ()
        directory = gallery.directory if gallery else self._gallery_model.loading_directory
        is_demo = bool(directory and is_bundled(directory))
        self.welcome_card.setVisible(is_demo)
        if is_demo:
            self.welcome_card.update_buttons()
        self.add_person_button.setHidden(is_demo)
        self.show_directory_button.setVisible(bool(gallery) and not is_demo)
        self.people_view.setVisible(bool(entries) or not gallery)
        self._empty_label.setVisible(bool(gallery) and not entries)
        self.start_from_photos_button.setVisible(not self._gallery_model.photo_directories and (not entries or is_demo))
        self._empty_label.setText(
            UNLABELED_PHOTOS_MESSAGE if self._gallery_model.photo_directories else EMPTY_GALLERY_MESSAGE
        )
        photo_count = sum(entry.is_from_photo for entry in entries)
        flagged_count = len(gallery.warnings) if gallery else 0
        skipped_count = len(gallery.skipped) if gallery else 0
        self._update_models_button()
        _set_button_text(self.skipped_button, f"{format_count(skipped_count, 'file')} skipped" if skipped_count else "")
        _set_button_text(
            self.flagged_button, f"{format_count(flagged_count, 'photo')} to check" if flagged_count else ""
        )
        _set_button_text(self.framing_button, _describe_framing(len(entries) - photo_count, photo_count, skipped_count))
        if gallery:
            self.title_label.setText("Demo gallery" if gallery.is_demo else escape_file_name(gallery.directory.name))
            people_text = format_count(len(gallery.faces_by_person), "person", "people")
            self.summary_label.setText(f"{people_text}, {'read-only' if is_demo else f'{len(entries):,} enrolled'}")
            self.setToolTip(escape_rich_text(str(gallery.directory)))
            for framing, action in self._gallery_actions.framing_actions.items():
                action.setCheckable(True)
                action.setChecked(framing is gallery.framing)
        if photo_count:
            self._notifications.face_models_recommended.emit()
