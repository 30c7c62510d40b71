"""The dialog for browsing, cropping, relabeling and removing gallery images."""

from collections.abc import Sequence

from PySide6.QtCore import QModelIndex, QPersistentModelIndex, QSize, QStringListModel, Qt
from PySide6.QtGui import QIcon
from PySide6.QtWidgets import QAbstractItemView, QDialog, QListView, QWidget

from ldmr_gui.app.gallery.image_list_model import ImageListItem, ImageListModel, ItemQuery
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.selection_model import ProbeRequest
from ldmr_gui.app.widgets.crop_editor import CROP_HELP_TEXT, CropEditor
from ldmr_gui.app.widgets.factories import create_button, create_card, create_column, create_row, set_accessible_name
from ldmr_gui.app.widgets.image_view import to_pixmap
from ldmr_gui.app.widgets.labels import PlainLabel
from ldmr_gui.app.widgets.name_input import prompt_name
from ldmr_gui.gallery.loader import is_bundled
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.atomic_files import escape_file_name


class _ThumbnailListModel(QStringListModel):
    """A string list model that decorates each row with the face of the corresponding item."""

    items: Sequence[ImageListItem] = ()

    def data(self, index: QModelIndex | QPersistentModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        if role == Qt.ItemDataRole.DecorationRole:
            face = self.items[index.row()].face
            if face:
                return QIcon(to_pixmap(face.tight_color))
        return super().data(index, role)


class GalleryImagesDialog(QDialog):
    """The view of an `ImageListModel`. The model's query runs again whenever the gallery changes."""

    def __init__(self, context: AppContext, parent: QWidget, is_editable: bool = True) -> None:
        """Create the dialog. Pass `is_editable=False` for files outside the gallery, to hide the edit controls."""
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._selection = context.selection
        self.model = ImageListModel(context, self)
        self.model.image_loader.loaded.connect(lambda image: self._show_image(image))
        self.model.image_loader.failed.connect(lambda: self._show_image(None, "No image to show."))
        self._list_model = _ThumbnailListModel(self)
        self.list_view = set_accessible_name(QListView(uniformItemSizes=True), "Images")
        self.list_view.setIconSize(QSize(42, 48))
        self.list_view.setModel(self._list_model)
        self.list_view.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.list_view.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.list_view.selectionModel().currentChanged.connect(self._show_current_item)
        self.photo_view = set_accessible_name(CropEditor(), "The image and its crop")
        self.photo_view.is_cropping = is_editable
        self.photo_view.crop_moved.connect(self._on_crop_moved)
        self._description_label = PlainLabel(word_wrap=True)

        self.save_crop_button = create_button(
            "Keep this crop", lambda: self._save_crop(self.photo_view.selected_crop), "crop", is_primary=True
        )
        self.auto_crop_button = create_button(
            "Automatic crop", lambda: self._save_crop(None), tooltip="Discard the manual crop"
        )
        self.identify_button = create_button("Identify", self._open_as_probe, "face-recognition", "Open it as a probe")
        self.move_button = create_button(
            "Move to…", self._move_image, "account-arrow-right-outline", "Enroll it under another person"
        )
        self.remove_button = create_button("Remove", self._remove_image, "trash-can-outline")
        buttons = create_row(
            self.save_crop_button,
            self.auto_crop_button,
            None,
            self.identify_button,
            self.move_button,
            self.remove_button,
            create_button("Close", self.accept),
        )
        crop_help_label = PlainLabel(CROP_HELP_TEXT, "small", word_wrap=True)
        preview_card = create_card(self._description_label, (self.photo_view, 1), crop_help_label)
        if not is_editable:
            for control in (
                self.save_crop_button,
                self.auto_crop_button,
                self.move_button,
                self.remove_button,
                crop_help_label,
            ):
                control.hide()
        self.setLayout(
            create_column(
                create_row((create_card(self.list_view), 2), (preview_card, 3), spacing=8),
                buttons,
                margin=12,
                spacing=10,
            )
        )
        self.resize(QSize(860, 560))
        self.addActions([context.undo_history.undo_action, context.undo_history.redo_action])
        context.gallery_model.directory_changed.connect(self._on_gallery_directory_changed)
        context.gallery_model.changed.connect(self._on_gallery_changed)

    @property
    def current_item(self) -> ImageListItem | None:
        row = self.list_view.currentIndex().row()
        return self.model.items[row] if 0 <= row < len(self.model.items) else None

    def show_items(self, title: str, list_items: ItemQuery) -> None:
        """Show the dialog with the items that `list_items` returns for the open gallery."""
        self.setWindowTitle(title)
        self.model.query = list_items
        self._populate_model(0)
        self.show()
        self.raise_()

    def _on_gallery_directory_changed(self) -> None:
        if not is_bundled(self.model.directory):  # an edit of the demo gallery continues in its copy
            self.hide()

    def _on_gallery_changed(self) -> None:
        if self.isVisible():
            self._populate_model(self.list_view.currentIndex().row())

    def _populate_model(self, current_row: int) -> None:
        """Reload the items and select `current_row`, clamped to the valid range."""
        if not self.model.reload_items():
            return
        self._list_model.items = self.model.items
        self._list_model.setStringList(
            [escape_file_name(f"{self.model.format_path(item)}\u2028{item.description}") for item in self.model.items]
        )
        self.list_view.setCurrentIndex(self._list_model.index(max(0, min(current_row, len(self.model.items) - 1))))
        self._show_current_item()

    def _show_current_item(self) -> None:
        item = self.current_item
        self.model.image_loader.cancel_loading()
        self._description_label.setText(escape_file_name(f"{item.path.name}: {item.description}") if item else "")
        self._show_image(None, "" if item else "Nothing is left here.")
        if item:
            self.model.image_loader.load_image(item.path, page=item.page)

    def _show_image(self, image: ImageArray | None, message: str = "") -> None:
        item = self.current_item
        self.photo_view.set_image(image, message)
        self.photo_view.set_faces([item.crop] if item and item.crop else [])
        self._update_save_crop_button(image is not None and bool(self.photo_view.selected_crop))
        self.remove_button.setEnabled(bool(item and item.path.is_file()))
        for button in (self.auto_crop_button, self.identify_button, self.move_button):
            button.setEnabled(image is not None)

    def _on_crop_moved(self, crop: Crop) -> None:
        self.photo_view.set_faces([crop])
        self._update_save_crop_button(True)

    def _update_save_crop_button(self, has_crop: bool) -> None:
        """Enable the button if there is a crop on page 1. A gallery's manual crops refer to that page."""
        item = self.current_item
        self.save_crop_button.setEnabled(has_crop and item is not None and item.page == 1)

    def _focus_list(self) -> None:
        """Focus the list before an edit. Otherwise, disabling the clicked button would move the focus to Remove."""
        self.list_view.setFocus()

    def _save_crop(self, crop: Crop | None) -> None:
        item = self.current_item
        if item:
            self._focus_list()
            self.model.set_crop(item, crop)

    def _remove_image(self) -> None:
        item = self.current_item
        if item:
            self._focus_list()
            self.model.remove_image(item)

    def _move_image(self) -> None:
        item = self.current_item
        if not item:
            return
        directory = self.model.directory

        def move_to_person(person: str) -> None:
            self._focus_list()
            self.model.move_image(item, directory, person)

        prompt_name(
            self,
            "Move the image",
            "Who is in this image?",
            self._gallery_model.people,
            move_to_person,
            item.suggested_person,
        )

    def _open_as_probe(self) -> None:
        item = self.current_item
        if item:
            self._selection.probe_requested.emit(ProbeRequest(item.path, self.photo_view.selected_crop, page=item.page))
            self.accept()
