"""A list of a gallery's images, and the edits to them. No widgets."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from PySide6.QtCore import QObject

from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.app.state.image_loader import ImageLoader
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.gallery.transaction import GalleryTransaction
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.text import truncate_text


@dataclass(frozen=True)
class ImageListItem:
    """One image file in the list."""

    path: Path
    description: str
    crop: Crop | None = None
    face: Face | None = None
    suggested_person: str = ""
    """The predicted label, if it differs from the enrolled one."""

    @property
    def page(self) -> int:
        return self.face.page if self.face else 1


type ItemQuery = Callable[[Gallery], Sequence[ImageListItem]]


class ImageListModel(QObject):
    """Holds the items that `query` returns for the open gallery. Each edit is one undo step."""

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._editor = context.gallery_editor
        self.image_loader = ImageLoader(context.jobs, self)
        self.query: ItemQuery = lambda _: []
        self.items: Sequence[ImageListItem] = []
        self.directory = Path()
        """The gallery that `items` belong to, which may no longer be the open one."""

    def reload_items(self) -> bool:
        """Run `query` on the open gallery. Return False, and keep `items`, if no gallery is open."""
        gallery = self._gallery_model.gallery
        if gallery:
            self.items = self.query(gallery)
            self.directory = gallery.directory
        return gallery is not None

    def format_path(self, item: ImageListItem) -> str:
        """Return the path of `item` relative to `directory`, or its file name if it is elsewhere."""
        directory_parts = self.directory.parts
        depth = len(directory_parts)
        relative_parts = item.path.parts[depth:] if item.path.parts[:depth] == directory_parts else ()
        return "/".join(relative_parts) or item.path.name

    def set_crop(self, item: ImageListItem, crop: Crop | None) -> None:
        """Store a manual crop for `item`. None restores the automatic crop."""
        self._submit_edit(
            item, self.directory, "cropping", lambda transaction, path: operations.set_crop(transaction, path, crop)
        )

    def remove_image(self, item: ImageListItem) -> None:
        """Remove the file of `item` from the gallery."""
        message = f"Removed {item.path.name}. Ctrl+Z brings it back."
        self._submit_edit(
            item,
            self.directory,
            "removing",
            lambda transaction, path: operations.remove_images(transaction, [path]),
            message,
        )

    def move_image(self, item: ImageListItem, directory: Path, label: str) -> None:
        """Move `item` to the identity `label`. `directory` is the gallery that `item` was listed from."""
        self._submit_edit(
            item, directory, "moving", lambda transaction, path: operations.move_images(transaction, [path], label)
        )

    def _submit_edit(
        self,
        item: ImageListItem,
        directory: Path,
        verb: str,
        add_operation: Callable[[GalleryTransaction, Path], None],
        message: str = "",
    ) -> None:
        """Apply `add_operation` to the file of `item` as one undo step, whose text starts with `verb`.

        The path is resolved against the transaction's directory, because an edit of the demo gallery runs in a copy.
        """
        relative_path = item.path.relative_to(directory)
        undo_text = f"{verb} {truncate_text(item.path.name, 40)}"
        edit = GalleryEdit(
            undo_text,
            lambda transaction: add_operation(transaction, transaction.directory / relative_path),
            lambda _: message,
        )
        self._editor.apply_edit(directory, edit)
