"""The dialog that enrolls a person from a camera, a video or image files."""

from collections.abc import Sequence
from pathlib import Path

from PySide6.QtCore import Qt
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtWidgets import QDialog, QStackedWidget, QWidget

from ldmr_gui.app.camera.source_menu import SourceMenu
from ldmr_gui.app.gallery.enrollment_model import EnrollmentModel
from ldmr_gui.app.gallery.model_offer import ModelOffer
from ldmr_gui.app.gallery.staging_view import MAX_NAME_LENGTH, StagingView
from ldmr_gui.app.model_actions import ModelActions
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.widgets.crop_editor import CropEditor
from ldmr_gui.app.widgets.factories import (
    create_button,
    create_card,
    create_column,
    create_panel,
    create_row,
    set_accessible_name,
)
from ldmr_gui.app.widgets.file_dialogs import get_local_paths, prompt_image_paths
from ldmr_gui.app.widgets.image_view import ImageView
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text
from ldmr_gui.app.widgets.name_input import NameInput
from ldmr_gui.app.widgets.status_widgets import EmptyStateWidget
from ldmr_gui.app.widgets.type_ahead import TypeAheadBuffer
from ldmr_gui.io.video import Frame
from ldmr_gui.tracking.frame_selection import POSE_PROMPTS, SelectedFrame
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.text import format_count, truncate_text

DROP_TITLE = "Drop photos of this person here"
DROP_TEXT = (
    "A few photos without a mask or sunglasses work best. "
    "You can also drop a video or one folder for each person, or start the camera."
)


class EnrollmentDialog(QDialog):
    """The view of an `EnrollmentModel`."""

    def __init__(self, context: AppContext, model_actions: ModelActions, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Add a person")
        self.setAcceptDrops(True)
        self._gallery_model = context.gallery_model
        self._model_actions = model_actions
        model = EnrollmentModel(context, self)
        self.model = model
        self.has_shown_camera = False
        """Whether a camera has delivered a frame since the dialog was shown."""
        self._displayed_frames: tuple[SelectedFrame, ...] = ()
        self._should_add_another = False
        """Whether the dialog stays open after the requested save."""
        self._saved_label = ""
        """The person who was saved just before the current one."""
        self._is_opening = False
        self._type_ahead = TypeAheadBuffer(self, self._should_buffer_keys, self._get_key_target)

        self.name_field = NameInput([], duplicate_warning="The images will be added to this person.")
        self.prompt_label = PlainLabel(role="title", word_wrap=True)
        self.prompt_label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.preview_view = set_accessible_name(CropEditor(), "Camera preview")
        self._thumbnail_views = [ImageView(caption_line_count=0) for _ in POSE_PROMPTS]
        for view in self._thumbnail_views:
            view.setFixedHeight(64)
        self.start_camera_button = create_button(
            "Start the camera", self._start_stream, "webcam", "Capture a few poses of the person"
        )
        self._source_button = create_button("", icon_name="chevron-down", tooltip="Choose a camera or a video")
        self._source_button.setMenu(SourceMenu(self, model.stream))
        self.select_files_button = create_button(
            "Choose files…", self._prompt_files, "image-plus", "Choose images or a video of the person"
        )
        self.save_button = create_button("Save", lambda: self._request_save(False), is_primary=True)
        self.add_another_button = create_button(
            "Save and add another", lambda: self._request_save(True), tooltip="Save, and continue with another person"
        )
        self.skip_button = create_button("Skip", self._start_next_person, tooltip="Continue with the next folder")
        self.save_button.setDefault(True)
        buttons = create_row(
            self.start_camera_button,
            self._source_button,
            self.select_files_button,
            None,
            create_button("Cancel", self.reject),
            self.add_another_button,
            self.skip_button,
            self.save_button,
        )
        self.drop_view = EmptyStateWidget("image-plus", DROP_TITLE, DROP_TEXT)
        self.model_offer = ModelOffer(model_actions, self)
        self.destination_label = ElidedLabel(role="muted")
        self.destination_label.setAlignment(Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter)
        self.staging_view = StagingView(model.staging)
        self._page_stack = QStackedWidget()
        self._camera_page = create_panel(create_column((self.preview_view, 1), create_row(*self._thumbnail_views)))
        for page in (self.drop_view, self._camera_page, self.staging_view):
            self._page_stack.addWidget(page)
        preview_card = create_card(self.prompt_label, (self._page_stack, 1))
        header = create_row(PlainLabel("Name", "heading"), (self.destination_label, 1))
        self.setLayout(create_column(header, self.name_field, (preview_card, 1), self.model_offer, buttons, margin=12))
        self.resize(760, 620)

        self.name_field.changed.connect(lambda: model.set_label(self.name_field.name))
        self.staging_view.duplicate_accepted.connect(self._on_duplicate_accepted)
        self.finished.connect(model.discard_images)
        model.changed.connect(self._update_controls)
        model.frame_selection_changed.connect(self._on_frame_selection_changed)
        model.saved.connect(self._on_saved)
        model.label_suggested.connect(self._suggest_label)
        model.stream.state_changed.connect(self._on_stream_state_changed)
        model.stream.frame_received.connect(self._on_frame_received)
        model.stream.seeked.connect(lambda: self.preview_view.set_image(None, "Waiting for the camera…"))
        self._update_controls()

    def show_dialog(self, person: str = "") -> None:
        """Show the dialog with `person` in the name field. Unsaved images keep their label and destination gallery."""
        if not self.model.has_unsaved_images:
            self.has_shown_camera = False
            self.model.start_enrollment()
            self._reset_name(person)
            self._update_controls()
        self._model_actions.mark_download_offered()
        self.show()
        self.raise_()
        self.activateWindow()
        self.name_field.setFocus()
        self.buffer_typing()

    def buffer_typing(self) -> None:
        """Send typed text to this dialog from now on, although its gallery may be loading and it has no focus yet."""
        self._is_opening = True
        self._type_ahead.start_buffering()

    def add_files(self, paths: Sequence[Path]) -> None:
        """Add the images, directories or video at `paths`, and return the focus to the name field."""
        self.model.add_files(paths)
        self.activateWindow()
        self.name_field.setFocus()

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if get_local_paths(event.mimeData()) and not self.model.is_saving:
            event.setDropAction(Qt.DropAction.CopyAction)  # a move would let the file manager delete the originals
            event.accept()

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.add_files(get_local_paths(event.mimeData()))

    def _should_buffer_keys(self) -> bool:
        if self._is_opening:
            is_loading = bool(self._gallery_model.loading_directory)
            self._is_opening = not self.isActiveWindow() if self.isVisible() else is_loading
        return self._is_opening or self._should_add_another

    def _get_key_target(self) -> QWidget | None:
        return self.focusWidget() if self.isVisible() and not self._should_add_another else None

    def _reset_name(self, text: str, saved_label: str = "") -> None:
        self._saved_label = saved_label
        saved_people = [saved_label] if saved_label else []
        people = self._gallery_model.people if self.model.staging.gallery else []
        self.name_field.reset_input([*dict.fromkeys([*people, *saved_people])], text)

    def _suggest_label(self, label: str) -> None:
        """Fill in `label` as selected text, so that typing replaces it."""
        self.name_field.combo_box.setEditText(label)
        line_edit = self.name_field.combo_box.lineEdit()
        if line_edit:
            line_edit.selectAll()

    def _request_save(self, should_add_another: bool) -> None:
        self.model.request_save()
        self._should_add_another = self.model.is_save_requested and (
            should_add_another or bool(self.model.pending_groups)
        )
        if self._should_add_another:
            self._type_ahead.start_buffering()

    def _on_saved(self) -> None:
        if self._should_add_another or self.model.pending_groups:
            self._should_add_another = False
            self._start_next_person(self.model.label)
        else:
            self.accept()

    def _start_next_person(self, saved_label: str = "") -> None:
        self._reset_name("", saved_label)
        self.model.start_next_person()
        self.name_field.setFocus()

    def _start_stream(self) -> None:
        """Repeat the current person's camera or video, or else start the camera."""
        stream = self.model.stream
        if self.model.selected_frames or stream.is_active or stream.error_message:
            stream.start_capture()
        else:
            stream.start_camera()

    def _on_stream_state_changed(self) -> None:
        stream = self.model.stream
        if stream.is_active:
            self.preview_view.set_image(None, "Opening the video…" if stream.video_path else "Starting the camera…")
            self.name_field.setFocus()
        else:
            self.preview_view.set_image(None)

    def _on_frame_received(self, frame: Frame) -> None:
        source = self.model.stream.source
        self.preview_view.is_mirrored = bool(source and source.is_camera)
        self.has_shown_camera |= self.preview_view.is_mirrored
        self.preview_view.set_image(frame.image)

    def _on_frame_selection_changed(self) -> None:
        state = self.model.frame_selection_state
        self.preview_view.set_faces(state.crops)
        if state.selected_frames != self._displayed_frames:
            self._displayed_frames = state.selected_frames
            for index, view in enumerate(self._thumbnail_views):
                has_frame = index < len(state.selected_frames)
                view.set_image(state.selected_frames[index].face.tight_color if has_frame else None)

    def _get_prompt(self) -> str:
        """Return the instruction or status to display above the preview."""
        model = self.model
        if model.stream.is_active:
            return model.frame_selection_state.prompt
        if not model.staging.images:
            return (
                f"Saved {truncate_text(self._saved_label, MAX_NAME_LENGTH)}. Add the next person"
                if self._saved_label
                else ""
            )
        if model.save_error:
            return f"Not saved, but your images are still here. {model.save_error}"
        if model.is_saving:
            return "Saving…"
        if model.listing_error:
            return model.listing_error
        if model.stream.error_message and not model.selected_frames:
            return model.stream.error_message
        if model.label and model.pending_groups:
            return f"Check the name, then save. {format_count(len(model.pending_groups), 'more folder')} to go"
        return "Nothing is stored until you save" if model.label else "Type a name, then save"

    def _update_controls(self) -> None:
        model = self.model
        start_text = "Try again" if model.stream.error_message else "Start the camera"
        self.start_camera_button.setText(
            "Start again" if model.selected_frames or model.stream.is_active else start_text
        )
        self.prompt_label.setText(self._get_prompt())
        if self._should_add_another and not model.is_save_requested:  # The save failed, or a check gave a warning.
            self._should_add_another = False
            self._type_ahead.stop_buffering()
        idle_page = self.staging_view if model.staging.images else self.drop_view
        self._page_stack.setCurrentWidget(self._camera_page if model.stream.is_active else idle_page)
        error = model.listing_error or model.stream.error_message
        self.drop_view.set_message(error or DROP_TITLE, "You can also drop photos here." if error else DROP_TEXT)
        directory = model.destination_directory
        self.destination_label.setText(f"Saves to {escape_file_name(directory.name)}, on this computer")
        self.save_button.setToolTip(escape_rich_text(f"Copy the checked images to {directory}"))
        self.add_another_button.setHidden(bool(model.pending_groups))
        self.add_another_button.setEnabled(model.can_save)
        self.skip_button.setVisible(bool(model.pending_groups))
        self.save_button.setEnabled(model.can_save)
        self.save_button.setText(f"Save {format_count(model.image_count, 'image')}" if model.image_count else "Save")
        for control in (
            self.name_field,
            self.staging_view,
            self.start_camera_button,
            self._source_button,
            self.select_files_button,
            self.skip_button,
        ):
            control.setEnabled(not model.is_saving)

    def _prompt_files(self) -> None:
        self.add_files(prompt_image_paths(self, "Choose images of this person, or a video", include_videos=True))

    def _on_duplicate_accepted(self, _: str, enrolled_person: str) -> None:
        self.name_field.combo_box.setEditText(enrolled_person)
        self.model.save_images()
