"""The actions that open, create and edit galleries."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from pathlib import Path

from PySide6.QtCore import QFile, QObject
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.file_manager import open_in_file_manager
from ldmr_gui.app.gallery.enrollment_dialog import EnrollmentDialog
from ldmr_gui.app.gallery.image_list_model import ImageListItem
from ldmr_gui.app.gallery.images_dialog import GalleryImagesDialog
from ldmr_gui.app.model_actions import ModelActions
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.app.state.notifications import Notification
from ldmr_gui.app.state.sidecar_withdrawal import create_withdrawal_callback
from ldmr_gui.app.widgets.factories import create_action
from ldmr_gui.app.widgets.file_dialogs import prompt_directory, prompt_new_directory
from ldmr_gui.app.widgets.message_boxes import prompt_confirmation
from ldmr_gui.app.widgets.name_input import prompt_name
from ldmr_gui.detection.framing import Framing
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.default_gallery import DEFAULT_GALLERY_NAME, get_default_gallery_directory, has_default_gallery
from ldmr_gui.gallery.export import copy_gallery, create_gallery_directory
from ldmr_gui.gallery.journal import TRASH_DIRECTORY_NAME
from ldmr_gui.gallery.loader import Gallery, is_bundled
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.label_audit import find_mislabeled_faces
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.text import format_count, truncate_text


def _create_entry_item(entry: Face, gallery: Gallery) -> ImageListItem:
    description = gallery.warnings.get(entry.path) or (
        "face cropped from a photo" if entry.is_from_photo else "already cropped"
    )
    return ImageListItem(entry.path, description, entry.crop, entry)


def _create_mislabeled_item(entry: Face, person: str) -> ImageListItem:
    """Return the list item for a suspected label error. `person` is the predicted label, or "" if there is none."""
    description = (
        f"looks like {person}" if person else f"looks unlike {entry.person}'s other images, and like nobody else"
    )
    return ImageListItem(entry.path, description, entry.crop, entry, person)


def list_flagged_items(gallery: Gallery) -> list[ImageListItem]:
    """Return an item for each enrolled image that has a warning."""
    return [_create_entry_item(entry, gallery) for entry in gallery.entries if entry.path in gallery.warnings]


def list_skipped_items(gallery: Gallery) -> list[ImageListItem]:
    """Return an item for each file that was skipped when `gallery` was loaded."""
    return [ImageListItem(skipped_file.path, skipped_file.reason) for skipped_file in gallery.skipped]


def _move_to_trash(directory: Path) -> bool:
    """Move `directory` to the system trash. Return False, without deleting anything, if that fails."""
    return QFile(str(directory)).moveToTrash()


class GalleryActions(QObject):
    """Owns the gallery's menu actions and the dialogs that they open."""

    def __init__(self, context: AppContext, model_actions: ModelActions, parent: QWidget) -> None:
        super().__init__(parent)
        self._context = context
        self._model_actions = model_actions
        self._parent_widget = parent
        self._gallery_model = context.gallery_model
        self._editor = context.gallery_editor
        self._notifications = context.notifications
        self._audit_worker = context.jobs.create_worker(show_progress=True)
        self._copy_writer = context.jobs.create_write_worker()
        self.open_action = create_action(parent, "&Open gallery…", self._open_gallery, "folder-open-outline", "Ctrl+O")
        self.open_default_action = create_action(
            parent,
            f"Open &{DEFAULT_GALLERY_NAME}",
            self._open_default_gallery,
            tooltip="Return to the people whom you added",
        )
        self.show_directory_action = create_action(
            parent, "&Show in folder", self._show_directory, tooltip="Open the gallery's folder in the file manager"
        )
        self.copy_demo_action = create_action(
            parent,
            "Cop&y the demo gallery…",
            self._copy_demo_gallery,
            tooltip="Make a copy that you can edit and add people to",
        )
        self.new_action = create_action(parent, "&New gallery…", self._create_gallery, shortcut="Ctrl+N")
        self.start_from_photos_action = create_action(
            parent,
            "Start from &photos…",
            context.selection.photos_requested.emit,
            "image-multiple-outline",
            "Ctrl+Shift+N",
            "Detect and cluster the faces in a folder of unsorted photos",
        )
        self.add_person_action = create_action(
            parent, "&Add a person…", self.add_person, "account-plus-outline", "Ctrl+Shift+A"
        )
        self.audit_action = create_action(parent, "&Check for mislabeled images", self._audit_labels)
        self.removed_image_actions = [
            create_action(
                parent, "Show the removed &images", partial(self._call_with_removed_directory, self._open_directory)
            ),
            create_action(
                parent,
                "Move the removed images to the &trash",
                partial(self._call_with_removed_directory, self._confirm_move_to_trash),
            ),
        ]
        self.person_actions = [
            create_action(parent, "Show ima&ges…", lambda: self._call_with_selected_person(self.show_person_images)),
            create_action(parent, "Add &more images…", lambda: self._call_with_selected_person(self.add_person)),
            create_action(parent, "&Rename…", lambda: self._call_with_selected_person(self._rename_person)),
            create_action(parent, "M&erge with…", lambda: self._call_with_selected_person(self._merge_person)),
            create_action(parent, "Remo&ve…", lambda: self._call_with_selected_person(self._remove_person)),
        ]
        self.framing_actions = {
            framing: create_action(parent, text, partial(self._set_framing, framing))
            for framing, text in [
                (Framing.AUTO, "Decide from the images"),
                (Framing.CROPPED, "All are already cropped"),
                (Framing.PHOTOS, "All are photos: detect the faces"),
            ]
        }
        context.gallery_editor.demo_copy_required.connect(self._prompt_demo_copy)
        context.gallery_model.changed.connect(self._audit_worker.cancel_jobs)
        context.gallery_model.changed.connect(self._update_actions)
        self._update_actions()

    @cached_property
    def images_dialog(self) -> GalleryImagesDialog:
        return GalleryImagesDialog(self._context, self._parent_widget)

    @cached_property
    def enrollment_dialog(self) -> EnrollmentDialog:
        return EnrollmentDialog(self._context, self._model_actions, self._parent_widget)

    def get_close_warning(self) -> str:
        """Return a warning if the enrollment dialog has unsaved images, or "" otherwise."""
        if "enrollment_dialog" not in vars(self):  # reading the cached property would create the dialog
            return ""
        if self.enrollment_dialog.model.selected_frames:
            return "The captured camera frames have not been saved."
        has_staged_images = bool(self.enrollment_dialog.model.staging.images)
        return "The images that you chose for a person have not been saved." if has_staged_images else ""

    def show_person_images(self, person: str) -> None:
        """Open the images dialog with the enrolled images of `person`."""
        self.images_dialog.show_items(
            truncate_text(person, 80),
            lambda gallery: [_create_entry_item(entry, gallery) for entry in gallery.faces_by_person.get(person, ())],
        )

    def add_person(self, person: str = "", paths: Sequence[Path] = ()) -> None:
        """Open the enrollment dialog for `person` or a new person, with the files or directories in `paths`."""

        def show_dialog() -> None:
            self.enrollment_dialog.show_dialog(person)
            if paths:
                self.enrollment_dialog.add_files(paths)

        gallery = self._gallery_model.gallery
        if person and gallery and gallery.is_demo:
            self._prompt_demo_copy(show_dialog)
        else:
            self.call_with_own_gallery(show_dialog)
            self.enrollment_dialog.buffer_typing()

    def call_with_own_gallery(self, callback: Callable[[], object]) -> None:
        """Call `callback` once a writable gallery is open, or at once if the default gallery has yet to be created."""
        gallery = self._gallery_model.gallery
        loading_directory = self._gallery_model.loading_directory
        if gallery and not gallery.is_demo:
            callback()
        elif loading_directory and not is_bundled(loading_directory):
            self._gallery_model.open_gallery(loading_directory, callback)
        elif has_default_gallery():
            self._gallery_model.open_gallery(get_default_gallery_directory(), callback, allow_unsorted=True)
        else:
            callback()

    def _open_default_gallery(self) -> None:
        if has_default_gallery():
            self._gallery_model.open_gallery(get_default_gallery_directory(), allow_unsorted=True)
        else:
            self._notifications.post_info(f"{DEFAULT_GALLERY_NAME} is created when you add a person from the demo.")

    def _show_directory(self) -> None:
        if self._editor.directory:
            self._open_directory(self._editor.directory)

    def _open_directory(self, directory: Path) -> None:
        open_in_file_manager(directory, self._notifications)

    def _update_actions(self) -> None:
        gallery = self._gallery_model.gallery
        self.show_directory_action.setEnabled(bool(gallery and not gallery.is_demo))
        self.copy_demo_action.setEnabled(bool(gallery and gallery.is_demo))

    def _call_with_selected_person(self, callback: Callable[[str], None]) -> None:
        person = self._context.selection.person
        if person:
            callback(person)
        else:
            self._notifications.post_info("Select a person in the gallery first.")

    def _open_gallery(self) -> None:
        directory = prompt_directory(self._parent_widget, "Open a gallery: a folder with a subfolder for each person")
        if directory:
            self._gallery_model.open_gallery(directory)

    def _create_gallery(self, on_opened: Callable[[], object] | None = None) -> None:
        """Create and open an empty gallery, then call `on_opened`, which defaults to `add_person`."""
        directory = prompt_new_directory(self._parent_widget, "Choose a folder for the new gallery", "My gallery")
        if directory:
            self._copy_writer.submit_job(
                lambda _: create_gallery_directory(directory),
                lambda new_directory: self._gallery_model.open_gallery(new_directory, on_opened or self.add_person),
            )

    def _prompt_demo_copy(self, on_opened: Callable[[], object]) -> None:
        """Offer a writable copy of the demo gallery, and call `on_opened` once the copy is open.

        If no gallery is open, prompt for a new gallery instead.
        """
        if not self._gallery_model.gallery:
            self._create_gallery(on_opened)
            return
        buttons: list[tuple[str, Callable[[], object]]] = [
            ("Make a copy…", partial(self._copy_demo_gallery, on_opened)),
            ("Add my own people", self.add_person),
        ]
        self._notifications.posted.emit(Notification("The demo gallery is read-only. Continue in a copy?", buttons))

    def _copy_demo_gallery(self, on_opened: Callable[[], object] = lambda: None) -> None:
        """Prompt for a directory, copy the open demo gallery with its labels, and call `on_opened` in the copy."""
        demo_gallery = self._gallery_model.gallery
        if not (demo_gallery and demo_gallery.is_demo):
            return
        annotation_store = self._gallery_model.annotation_stores[demo_gallery.directory]

        def on_copy_opened() -> None:
            self._editor.apply_annotations(
                self._editor.directory, "copying the demo's labels", annotation_store.annotations
            )
            on_opened()

        directory = prompt_new_directory(self._parent_widget, "Choose a folder for the copy", "Demo gallery copy")
        if directory:
            self._copy_writer.submit_job(
                partial(copy_gallery, demo_gallery, directory),
                lambda copy_directory: self._gallery_model.open_gallery(copy_directory, on_copy_opened),
            )

    def _rename_person(self, person: str) -> None:
        self._prompt_new_name(person, "Rename", "The new name:", person)

    def _merge_person(self, person: str) -> None:
        self._prompt_new_name(person, "Merge", f"Move all images of {truncate_text(person, 40)} to:", "")

    def _prompt_new_name(self, person: str, title: str, prompt: str, initial_text: str) -> None:
        """Prompt for a new name for `person`. An enrolled name merges the two people, after confirmation."""
        directory = self._editor.directory
        old_display_name = truncate_text(person, 40)
        other_people = [name for name in self._gallery_model.people if name != person]

        def apply_rename(new_name: str, undo_text: str, message: str) -> None:
            build_transaction = partial(operations.rename_person, person=person, new_name=new_name)
            edit = GalleryEdit(undo_text, build_transaction, lambda _: message, renamed_people=(person, new_name))
            self._editor.apply_edit(directory, edit)

        def on_name_entered(new_name: str) -> None:
            new_display_name = truncate_text(new_name, 40)
            if new_name in other_people:
                undo_text = f"merging {old_display_name} into {new_display_name}"
                message = f"Merged {old_display_name} into {new_display_name}."
                question = f"Move all images of {old_display_name} to {new_display_name}?"
                prompt_confirmation(
                    self._parent_widget, question, "Merge", partial(apply_rename, new_name, undo_text, message)
                )
            elif new_name != person:
                apply_rename(new_name, f"renaming {old_display_name}", f"{old_display_name} is now {new_display_name}.")

        merge_warning = "The two people will be merged into one."
        prompt_name(self._parent_widget, title, prompt, other_people, on_name_entered, initial_text, merge_warning)

    def _remove_person(self, person: str) -> None:
        """Prompt for confirmation, then remove the images of `person`, and their labels only if the user opts in."""
        directory = self._editor.directory
        display_name = truncate_text(person, 40)
        photo_directories = self._gallery_model.photo_directories
        image_ids = self._gallery_model.get_image_ids(person)

        def apply_removal(remove_labels: bool = False, withdraw_regions: bool = False) -> None:
            edit = GalleryEdit(
                f"removing {display_name}",
                partial(operations.remove_person, person=person, remove_labels=remove_labels),
                lambda _: f"Removed {display_name}. Ctrl+Z brings them back.",
                renamed_people=[person],
                on_finished=create_withdrawal_callback(self._context, photo_directories, person)
                if withdraw_regions
                else None,
                on_committed=lambda gallery_directory: self._editor.person_removed.emit(
                    gallery_directory, person, image_ids
                ),
            )
            self._editor.apply_edit(directory, edit)

        question = (
            f"Remove {display_name}? The images are kept in the gallery's hidden folder {TRASH_DIRECTORY_NAME}.\n\n"
            "Probes and experiments with this person are removed from the saved session."
        )
        options = {}
        face_count = len(self._gallery_model.annotations.create_rename_change(person, None).removed)
        if face_count:
            options["remove_labels"] = f"Also delete this person's labels on {format_count(face_count, 'face')}"
        if photo_directories:
            options["withdraw_regions"] = "Also delete this label where this app wrote it to XMP sidecars"
        prompt_confirmation(self._parent_widget, question, "Remove", apply_removal, options)

    def _call_with_removed_directory(self, callback: Callable[[Path], object]) -> None:
        """Call `callback` with the gallery's directory of removed images, or notify the user that it has none."""
        directory = self._editor.directory
        if directory and (directory / TRASH_DIRECTORY_NAME).is_dir():
            callback(directory / TRASH_DIRECTORY_NAME)
        else:
            self._notifications.post_info("This gallery holds no removed images.")

    def _confirm_move_to_trash(self, removed_directory: Path) -> None:
        """Prompt for confirmation, then move `removed_directory` to the system trash in a background job."""

        def trash_directory(_: Progress) -> None:
            if not _move_to_trash(removed_directory):
                raise InputError(
                    f"The system's trash did not take the removed images. They stay in {removed_directory}."
                )

        def submit_trash_job() -> None:
            self._editor.write_worker.submit_job(
                trash_directory, lambda _: self._notifications.post_info("The removed images are in the trash.")
            )

        prompt_confirmation(
            self._parent_widget,
            "Their removal can then no longer be undone here. Continue?",
            "Move to trash",
            submit_trash_job,
        )

    def _set_framing(self, framing: Framing) -> None:
        self._editor.apply_edit(
            self._editor.directory, GalleryEdit("the framing", partial(operations.set_framing, framing=framing))
        )

    def _audit_labels(self) -> None:
        """Search the gallery for mislabeled images in a background job, and list them in the images dialog."""

        def show_mislabeled_faces(mislabeled_faces: list[tuple[Face, str]]) -> None:
            items = [_create_mislabeled_item(entry, person) for entry, person in mislabeled_faces]
            if items:
                self.images_dialog.show_items(
                    "Images that look mislabeled", lambda _: [item for item in items if item.path.exists()]
                )
            else:
                self._notifications.post_info("No image looks mislabeled.")

        gallery = self._gallery_model.gallery
        if gallery:
            self._audit_worker.submit_job(
                lambda progress: find_mislabeled_faces(gallery.entries, progress, gallery.preparer.models),
                show_mislabeled_faces,
            )
