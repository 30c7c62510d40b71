"""The panel that shows the source photo of the current face."""

from PySide6.QtWidgets import QFrame

from ldmr_gui.app.review.grid_view import describe_label
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.image_loader import ImageLoader
from ldmr_gui.app.state.selection_model import ProbeRequest
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.crop_editor import CropEditor
from ldmr_gui.app.widgets.factories import create_button, create_column, set_accessible_name
from ldmr_gui.app.widgets.labels import ElidedLabel, PlainLabel, escape_rich_text, set_style_role
from ldmr_gui.imaging.face import Face
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.atomic_files import escape_file_name

PANEL_WIDTH_PX = 250
SHORTCUT_HINT = "Type a name to label the selection. Ctrl+↓ and Ctrl+↑ move between clusters, and Ctrl+Z undoes."


class SourcePhotoPanel(QFrame):
    """Shows a face's source photo with its crop, file name and label."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._selection = context.selection
        self._image_loader = ImageLoader(context.jobs, self)
        self._image_loader.loaded.connect(lambda image: self._show_image(image))
        self._image_loader.failed.connect(lambda reason, _: self._show_image(None, reason))
        self._face: Face | None = None
        self.photo_view = set_accessible_name(CropEditor(), "The whole photo")
        self.title_label = ElidedLabel(role="heading")
        self._directory_label = ElidedLabel(role="small")
        self._status_label = ElidedLabel(role="muted")
        self._identify_button = create_button(
            "Open in Identify",
            self._open_as_probe,
            "face-recognition",
            "Identify this face, and explain the result",
        )
        caption_layout = create_column(self.title_label, self._directory_label, self._status_label, spacing=1)
        self.setLayout(
            create_column(
                caption_layout,
                (self.photo_view, 1),
                self._identify_button,
                PlainLabel(SHORTCUT_HINT, "small", word_wrap=True),
                margin=8,
            )
        )
        set_style_role(self, "card")
        self._update_width()
        theme.changed.connect(self._update_width)
        self.show_item(None)

    def show_item(self, item: ReviewItem | None) -> None:
        """Show `item`, loading its photo in the background. None clears the panel."""
        previous_face = self._face
        face = item.face if item else None
        self._face = face
        self._identify_button.setEnabled(item is not None)
        self.title_label.setText(item.title if item else "")
        self._status_label.setText(describe_label(item) if item else "")
        self._directory_label.setText(escape_file_name(face.path.parent.name) if face else "")
        self.photo_view.setToolTip(escape_rich_text(str(face.path)) if face else "")
        if not face:
            self._image_loader.cancel_loading()
            self._show_image(None, "Select a face to see its photo.")
        elif face is not previous_face:
            self._show_image(None, "Loading the photo…")
            self._image_loader.load_image(face.path, page=face.page)

    def _show_image(self, image: ImageArray | None, message: str = "") -> None:
        self.photo_view.set_image(image, message)
        self.photo_view.set_faces([self._face.crop] if self._face and image is not None else [])

    def _open_as_probe(self) -> None:
        if self._face:
            self._selection.probe_requested.emit(ProbeRequest(self._face.path, self._face.crop, page=self._face.page))

    def _update_width(self) -> None:
        self.setFixedWidth(round(PANEL_WIDTH_PX * theme.scale))
