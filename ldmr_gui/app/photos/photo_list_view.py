"""A grid of whole photos, with the actions that copy them and show their directory."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

from PySide6.QtCore import QAbstractListModel, QMimeData, QRect, QRectF, QSize, Qt, QUrl
from PySide6.QtGui import QColor, QGuiApplication, QPainter, QPaintEvent
from PySide6.QtWidgets import QAbstractItemView, QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from ldmr_gui.app.file_manager import open_in_file_manager
from ldmr_gui.app.photos.thumbnail_cache import ThumbnailCache
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_action
from ldmr_gui.app.widgets.image_view import draw_fitted_image, to_qimage
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.app.widgets.model_index import ModelIndex
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.pages import format_page_name
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.text import format_count

CELL_SIZE_PX = QSize(176, 156)


class _PhotoListModel(QAbstractListModel):
    """Has one row for each of `faces`, which stands for its photo."""

    def __init__(self, parent: QListView) -> None:
        super().__init__(parent)
        self.faces: Sequence[Face] = ()

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.faces)

    def data(self, index: ModelIndex, role: int = 0) -> Any:
        face = self.faces[index.row()]
        if role == Qt.ItemDataRole.DisplayRole:
            return format_page_name(escape_file_name(face.path.name), face.page)
        return escape_rich_text(escape_file_name(str(face.path))) if role == Qt.ItemDataRole.ToolTipRole else None


class _PhotoDelegate(QStyledItemDelegate):
    def __init__(self, model: _PhotoListModel, thumbnails: ThumbnailCache) -> None:
        super().__init__(model)
        self._model = model
        self._thumbnails = thumbnails

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return CELL_SIZE_PX * theme.scale

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        colors = theme.colors
        face = self._model.faces[index.row()]
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = painter.font()
        font.setPixelSize(round(11 * theme.scale))
        painter.setFont(font)
        cell_rect = QRectF(option.rect).adjusted(1, 1, -1, -1)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QColor(colors.accent))
            painter.setBrush(QColor(colors.accent_tint))
            painter.drawRoundedRect(cell_rect, 6, 6)
        text_rect = cell_rect.adjusted(5, 5, -5, -4)
        image_rect = text_rect.adjusted(0, 0, 0, -painter.fontMetrics().height() - 3)
        thumbnail = self._thumbnails.get_thumbnail(face)
        painter.setPen(QColor(colors.muted))
        if thumbnail is None:
            painter.fillRect(image_rect, QColor(colors.inset))
            text = "Unreadable" if self._thumbnails.is_unreadable(face) else "Loading…"
            painter.drawText(image_rect, Qt.AlignmentFlag.AlignCenter, text)
        else:
            draw_fitted_image(painter, to_qimage(thumbnail), image_rect)
        caption = painter.fontMetrics().elidedText(index.data(), Qt.TextElideMode.ElideMiddle, int(text_rect.width()))
        painter.drawText(text_rect, Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, caption)
        painter.restore()


class PhotoListView(QListView):
    """Shows the uncropped photos of some faces. Only the visible photos are decoded."""

    def __init__(self, context: AppContext) -> None:
        super().__init__(uniformItemSizes=True)
        self._notifications = context.notifications
        self._thumbnails = ThumbnailCache(context.jobs, self)
        self.list_model = _PhotoListModel(self)
        self.setAccessibleName("Photos of the selected people")
        self.setModel(self.list_model)
        self.setItemDelegate(_PhotoDelegate(self.list_model, self._thumbnails))
        self.setFlow(QListView.Flow.LeftToRight)
        self.setWrapping(True)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        tooltip = "Copy the selected photos, or all if none is selected, for pasting into a folder or a message"
        self.copy_action = create_action(self, "Copy", self._copy_photos, "content-copy", "Ctrl+C", tooltip)
        tooltip = "Open the folder of the current photo in the file manager"
        self.show_directory_action = create_action(
            self, "Show in folder", self._show_directory, "folder-open-outline", "Ctrl+Return", tooltip
        )
        self._thumbnails.changed.connect(self.viewport().update)
        theme.changed.connect(self.doItemsLayout)

    @property
    def current_face(self) -> Face | None:
        """The face that stands for the current photo, or else for the first one. None if the list is empty."""
        faces = self.list_model.faces
        return faces[max(self.currentIndex().row(), 0)] if faces else None

    @property
    def selected_faces(self) -> list[Face]:
        ranges = self.selectionModel().selection().toList()
        rows = {row for row_range in ranges for row in range(row_range.top(), row_range.bottom() + 1)}
        return [self.list_model.faces[row] for row in sorted(rows)]

    def show_photos(self, faces: Sequence[Face]) -> None:
        """Show the photo of each of `faces`. The selection is kept only if the photos are the same."""
        self._thumbnails.evict_unreadable()
        if [face.image_id for face in faces] == [face.image_id for face in self.list_model.faces]:
            self.list_model.faces = faces
            self.viewport().update()
        else:
            self.list_model.beginResetModel()
            self.list_model.faces = faces
            self.list_model.endResetModel()
        for action in self.actions():
            action.setEnabled(bool(faces))

    def paintEvent(self, event: QPaintEvent) -> None:
        super().paintEvent(event)
        faces = self.list_model.faces

        def get_rect(row: int) -> QRect:
            return self.visualRect(self.list_model.index(row))

        first_row = bisect_left(range(len(faces)), 0, key=lambda row: get_rect(row).bottom())
        end_row = bisect_left(range(len(faces)), self.viewport().height(), key=lambda row: get_rect(row).top())
        self._thumbnails.request_thumbnails(faces[first_row:end_row])

    def _copy_photos(self) -> None:
        paths = dict.fromkeys(face.path for face in self.selected_faces or self.list_model.faces)
        mime_data = QMimeData()
        mime_data.setUrls([QUrl.fromLocalFile(path) for path in paths])
        QGuiApplication.clipboard().setMimeData(mime_data)
        self._notifications.post_info(f"Copied {format_count(len(paths), 'photo')} to the clipboard.")

    def _show_directory(self) -> None:
        if face := self.current_face:
            open_in_file_manager(face.path.parent, self._notifications)
