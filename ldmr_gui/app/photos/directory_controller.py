"""Adds photo directories to a gallery's manifest, and removes them."""

from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.app.state.sidecar_withdrawal import create_withdrawal_callback
from ldmr_gui.app.widgets.file_dialogs import prompt_directory, prompt_new_directory
from ldmr_gui.app.widgets.message_boxes import prompt_confirmation
from ldmr_gui.gallery.export import create_gallery_directory
from ldmr_gui.gallery.operations import set_photo_directories
from ldmr_gui.gallery.photo_collection import list_photos
from ldmr_gui.gallery.transaction import GalleryTransaction, run_transaction
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.text import truncate_text


class PhotoDirectoryController(QObject):
    """Prompts for photo directories, validates them and registers them with a gallery."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent)
        self._context = context
        self._gallery_model = context.gallery_model
        self._editor = context.gallery_editor
        self._parent_widget = parent
        self._validation_worker = context.jobs.create_worker(show_progress=True)

    @property
    def writable_gallery_directory(self) -> Path | None:
        """The open gallery's directory, or None if no gallery is open or it is the demo gallery."""
        gallery = self._gallery_model.gallery
        return gallery.directory if gallery and not gallery.is_demo else None

    def start_collection(self, directory: Path | None = None) -> None:
        """Register `directory` with a new gallery, or with the open one if it is empty.

        If `directory` is None, prompt for it.
        """
        gallery = self._gallery_model.gallery
        is_empty = gallery and not (gallery.entries or self._gallery_model.photo_directories)
        self._validate_and_add_directory(directory, self.writable_gallery_directory if is_empty else None)

    def add_directory(self, directory: Path | None = None) -> None:
        """Register `directory` with the open gallery, or with a new one if none is writable.

        If `directory` is None, prompt for it.
        """
        self._validate_and_add_directory(directory, self.writable_gallery_directory)

    def remove_directory(self, directory: Path, image_ids: frozenset[str] = frozenset()) -> None:
        """Prompt for confirmation, then unregister `directory`. Its photos and their annotations are not deleted.

        The cluster edits of `image_ids` are removed from the saved session.
        """
        gallery_directory = self.writable_gallery_directory

        def build_transaction(transaction: GalleryTransaction) -> None:
            set_photo_directories(
                transaction, [path for path in map(Path, transaction.manifest.photo_directories) if path != directory]
            )

        display_name = truncate_text(directory.name, 40)
        message = f"{display_name} is no longer scanned. Its photos and your labels are kept."

        def apply_removal(withdraw_regions: bool) -> None:
            on_finished = create_withdrawal_callback(self._context, [directory]) if withdraw_regions else None
            edit = GalleryEdit(
                f"forgetting {display_name}",
                build_transaction,
                lambda _: message,
                on_finished=on_finished,
                on_committed=lambda path: self._editor.photo_directory_forgotten.emit(path, directory, image_ids),
            )
            self._editor.apply_edit(gallery_directory, edit)

        question = (
            f"Forget {display_name}? Its photos and your labels are kept.\n\n"
            "Its cached faces are deleted, and its probes, experiments and cluster edits are removed from the saved "
            "session."
        )
        options = {"withdraw_regions": "Also delete the labels that this app wrote to its XMP sidecars"}
        prompt_confirmation(self._parent_widget, question, "Forget", apply_removal, options)

    def _validate_and_add_directory(self, directory: Path | None, gallery_directory: Path | None) -> None:
        """Register `directory` if it has images and is outside `gallery_directory`, which is None for a new gallery."""
        photo_directory = directory or prompt_directory(self._parent_widget, "Choose a folder of photos")
        if not photo_directory:
            return
        registered_directories = self._gallery_model.photo_directories if gallery_directory else ()

        def validate_directory(progress: Progress) -> None:
            if gallery_directory and photo_directory.resolve().is_relative_to(gallery_directory.resolve()):
                raise InputError(f"{photo_directory} is part of the gallery. Choose a folder outside it.")
            listing = list_photos(
                dict.fromkeys([*registered_directories, photo_directory]), gallery_directory, progress
            )
            if not any(isinstance(entry, Path) for entry in listing[photo_directory]):
                raise InputError(f"There are no photos in {photo_directory}.")

        edit = GalleryEdit(
            f"adding {truncate_text(photo_directory.name, 40)}", partial(_register_directory, directory=photo_directory)
        )
        self._validation_worker.submit_job(
            validate_directory,
            lambda _: (
                self._editor.apply_edit(gallery_directory, edit) if gallery_directory else self._create_gallery(edit)
            ),
        )

    def _create_gallery(self, edit: GalleryEdit) -> None:
        """Prompt for a directory, create a gallery in it, apply `edit` and open the gallery."""

        def create_and_edit_gallery(directory: Path, progress: Progress) -> Path:
            return run_transaction(create_gallery_directory(directory), edit.build_transaction, progress).directory

        directory = prompt_new_directory(self._parent_widget, "Choose a folder for the new gallery", "My people")
        if directory:
            self._editor.write_worker.submit_job(
                partial(create_and_edit_gallery, directory), self._gallery_model.open_gallery
            )


def _register_directory(transaction: GalleryTransaction, directory: Path) -> None:
    set_photo_directories(transaction, [*map(Path, transaction.manifest.photo_directories), directory])
