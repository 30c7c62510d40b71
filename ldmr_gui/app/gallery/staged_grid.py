"""Thumbnails of staged images, each with a check box and its problem."""

from PySide6.QtCore import QAbstractListModel, QModelIndex, QRect, QRectF, QSize, Qt
from PySide6.QtGui import QColor, QKeyEvent, QPainter
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from ldmr_gui.app.state.staging import EnrollmentStaging, StagedImage
from ldmr_gui.app.theme import FONT_SIZES_PX, theme
from ldmr_gui.app.widgets.image_view import compute_fitted_rect, draw_fitted_image, to_qimage
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.app.widgets.model_index import ModelIndex
from ldmr_gui.utils.atomic_files import escape_file_name

CELL_SIZE = QSize(108, 136)
EXCLUDED_OPACITY = 0.55
ROOT_INDEX = QModelIndex()


class StagedImageModel(QAbstractListModel):
    """Lists the staged images. Those with a problem come first, so that they are visible in a long list."""

    def __init__(self, staging: EnrollmentStaging, parent: QListView) -> None:
        super().__init__(parent)
        self._staging = staging
        self.images: list[StagedImage] = []
        staging.changed.connect(self._on_staging_changed)

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.images)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> object:
        image = self.images[index.row()]
        read_error = image.inspection.read_error if image.inspection else ""
        description = ": ".join(filter(None, [escape_file_name(image.title), read_error or image.problem]))
        match role:
            case Qt.ItemDataRole.DisplayRole:
                return description
            case Qt.ItemDataRole.ToolTipRole:
                return escape_rich_text(description)
            case Qt.ItemDataRole.CheckStateRole:
                return Qt.CheckState.Checked if image.is_included else Qt.CheckState.Unchecked
        return None

    def _on_staging_changed(self) -> None:
        images = sorted(self._staging.images, key=lambda image: not image.problem)
        if images != self.images:
            self.beginResetModel()
            self.images = images
            self.endResetModel()
        elif images:
            self.dataChanged.emit(self.index(0), self.index(len(images) - 1))


class _ThumbnailDelegate(QStyledItemDelegate):
    def __init__(self, model: StagedImageModel, view: QListView) -> None:
        super().__init__(view)
        self._model = model
        self._view = view

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return CELL_SIZE * theme.scale

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        image = self._model.images[index.row()]
        colors = theme.colors
        cell_rect = QRectF(option.rect).adjusted(2, 2, -2, -2)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = painter.font()
        font.setPixelSize(round(FONT_SIZES_PX["small"] * theme.scale))
        painter.setFont(font)
        line_height = painter.fontMetrics().height()
        has_focus = option.state & QStyle.StateFlag.State_HasFocus
        painter.setPen(QColor(colors.text if has_focus else "transparent"))
        painter.setBrush(QColor(colors.warning_tint if image.problem else "transparent"))
        painter.drawRoundedRect(cell_rect, 6, 6)

        thumbnail_rect = cell_rect.adjusted(4, 5, -4, -2 * line_height - 5)
        if image.inspection and image.inspection.thumbnail is not None:
            painter.setOpacity(1 if image.is_included else EXCLUDED_OPACITY)
            draw_fitted_image(painter, to_qimage(image.inspection.thumbnail), thumbnail_rect)
            painter.setOpacity(1)
        elif image.inspection and image.inspection.read_error:
            painter.setPen(QColor(colors.text))
            painter.drawText(
                thumbnail_rect, Qt.AlignmentFlag.AlignCenter | Qt.TextFlag.TextWordWrap, image.inspection.read_error
            )
        else:
            painter.fillRect(compute_fitted_rect(QSize(7, 8), thumbnail_rect), colors.inset)

        line_rect = QRectF(thumbnail_rect.left(), thumbnail_rect.bottom() + 2, thumbnail_rect.width(), line_height)
        for text, color in (escape_file_name(image.title), colors.muted), (image.problem.capitalize(), colors.warning):
            painter.setPen(QColor(color))
            elided_text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideMiddle, int(line_rect.width()))
            painter.drawText(line_rect, Qt.AlignmentFlag.AlignCenter, elided_text)
            line_rect.translate(0, line_height)
        painter.restore()
        if image.is_readable:
            self._draw_check_box(painter, QRect(option.rect.left() + 8, option.rect.top() + 10, 16, 16), image)

    def _draw_check_box(self, painter: QPainter, bounds: QRect, image: StagedImage) -> None:
        option = QStyleOptionViewItem()
        option.rect = bounds
        check_state = QStyle.StateFlag.State_On if image.is_included else QStyle.StateFlag.State_Off
        option.state = QStyle.StateFlag.State_Enabled | check_state
        indicator = QStyle.PrimitiveElement.PE_IndicatorItemViewItemCheck
        self._view.style().drawPrimitive(indicator, option, painter, self._view)


class StagedImageGrid(QListView):
    """A grid of staged images, in which a click or the Space key toggles an image's inclusion."""

    def __init__(self, staging: EnrollmentStaging) -> None:
        super().__init__(uniformItemSizes=True)
        self._staging = staging
        self.image_model = StagedImageModel(staging, self)
        self.setAccessibleName("Images to add")
        self.setViewMode(QListView.ViewMode.IconMode)
        self.setMovement(QListView.Movement.Static)
        self.setResizeMode(QListView.ResizeMode.Adjust)
        self.setSelectionMode(QListView.SelectionMode.NoSelection)
        self.setSelectionRectVisible(False)
        self.setModel(self.image_model)
        self.setItemDelegate(_ThumbnailDelegate(self.image_model, self))
        self.clicked.connect(self._toggle_image)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Space:
            self._toggle_image(self.currentIndex())
        else:
            super().keyPressEvent(event)

    def _toggle_image(self, index: QModelIndex) -> None:
        if index.isValid():
            image = self.image_model.images[index.row()]
            self._staging.set_included([image], not image.is_included)
