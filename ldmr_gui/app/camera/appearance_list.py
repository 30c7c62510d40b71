"""The list of a log's appearances, each with a thumbnail, a name, a confidence and an interval."""

from typing import Any

from PySide6.QtCore import (
    QAbstractListModel,
    QEvent,
    QModelIndex,
    QObject,
    QRectF,
    QSize,
    Qt,
    Signal,
)
from PySide6.QtGui import QAction, QColor, QImage, QKeyEvent, QKeySequence, QPainter
from PySide6.QtWidgets import QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from ldmr_gui.app.camera.appearance_text import format_entry, format_interval, format_status
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.image_view import draw_fitted_image
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.app.widgets.model_index import ModelIndex
from ldmr_gui.tracking.appearance_log import AppearanceLog, LogEntry, NameSource

ROW_HEIGHT_PX = 46
ROOT_INDEX = QModelIndex()


class _EntryListModel(QAbstractListModel):
    """The entries of `log` at the last call of `set_log`, sorted by start time."""

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self.log = AppearanceLog()
        self.entries: list[LogEntry] = []

    def set_log(self, log: AppearanceLog) -> None:
        """Replace the rows without a model reset, which would interrupt scrolling and clicks."""
        self.log = log
        entries = log.list_entries()
        if len(entries) > len(self.entries):
            self.beginInsertRows(ROOT_INDEX, len(self.entries), len(entries) - 1)
            self.entries = entries
            self.endInsertRows()
        elif len(entries) < len(self.entries):
            self.beginRemoveRows(ROOT_INDEX, len(entries), len(self.entries) - 1)
            self.entries = entries
            self.endRemoveRows()
        self.entries = entries

    def rowCount(self, parent: ModelIndex = ROOT_INDEX) -> int:
        return 0 if parent.isValid() else len(self.entries)

    def data(self, index: ModelIndex, role: int = Qt.ItemDataRole.DisplayRole) -> Any:
        if role not in (Qt.ItemDataRole.DisplayRole, Qt.ItemDataRole.ToolTipRole):
            return None
        entry = self.entries[index.row()]
        text = format_entry(entry.appearance, self.log.resolve_label(entry), self.log.is_camera)
        return escape_rich_text(text) if role == Qt.ItemDataRole.ToolTipRole else text


class _EntryDelegate(QStyledItemDelegate):
    """Paints one entry. Only a predicted match has the accent color."""

    def __init__(self, entry_model: _EntryListModel, parent: QListView) -> None:
        super().__init__(parent)
        self._entry_model = entry_model

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(100, round(ROW_HEIGHT_PX * theme.scale))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        log = self._entry_model.log
        entry = self._entry_model.entries[index.row()]
        label = log.resolve_label(entry)
        colors = theme.colors
        row_rect = QRectF(option.rect).adjusted(0, 1, 0, -1)
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        painter.setPen(Qt.PenStyle.NoPen)
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            is_selected = option.state & QStyle.StateFlag.State_Selected
            painter.setBrush(QColor(colors.accent_tint if is_selected else colors.inset))
            painter.drawRoundedRect(row_rect, 6, 6)
        thumbnail_rect = QRectF(row_rect.left(), row_rect.top(), row_rect.height(), row_rect.height())
        thumbnail_rect.adjust(3, 3, -3, -3)
        if entry.thumbnail_jpeg:
            draw_fitted_image(painter, QImage.fromData(entry.thumbnail_jpeg), thumbnail_rect)
        else:
            painter.fillRect(thumbnail_rect, QColor(colors.inset))

        text_rect = row_rect.adjusted(row_rect.height() + 4, 4, -8, -4)
        status = format_status(entry.appearance, label)
        name_width = int(text_rect.width()) - painter.fontMetrics().horizontalAdvance(status) - 8
        top = Qt.AlignmentFlag.AlignTop | Qt.AlignmentFlag.AlignAbsolute | Qt.TextFlag.TextSingleLine
        painter.setPen(QColor(colors.muted))
        painter.drawText(text_rect, top | Qt.AlignmentFlag.AlignRight, status)
        painter.drawText(text_rect, Qt.AlignmentFlag.AlignBottom, format_interval(entry.appearance, log.is_camera))
        font = painter.font()
        font.setBold(label.is_match)
        painter.setFont(font)
        is_predicted_match = label.is_match and label.source is NameSource.PREDICTION
        painter.setPen(QColor(colors.accent if is_predicted_match else colors.text))
        painter.drawText(
            text_rect, top, painter.fontMetrics().elidedText(label.name, Qt.TextElideMode.ElideRight, name_width)
        )
        painter.restore()


class AppearanceListView(QListView):
    """Lists a log's entries. The selection stays on its entry, and a camera's list follows its newest row."""

    entry_activated = Signal(object)
    """Carries the `LogEntry` that the user clicked, or pressed Enter on."""

    def __init__(self) -> None:
        super().__init__(uniformItemSizes=True)
        self._entry_model = _EntryListModel(self)
        self._selected_entry_id: int | None = None
        self._is_updating = False
        self.setAccessibleName("Appearance log")
        self.setModel(self._entry_model)
        self.setItemDelegate(_EntryDelegate(self._entry_model, self))
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.selectionModel().selectionChanged.connect(self._on_selection_changed)
        self.clicked.connect(lambda index: self.entry_activated.emit(self._entry_model.entries[index.row()]))

    @property
    def selected_entry(self) -> LogEntry | None:
        return self._entry_model.log.entries.get(self._selected_entry_id or 0)

    def set_log(self, log: AppearanceLog) -> None:
        """Display the current entries of `log`."""
        scroll_bar = self.verticalScrollBar()
        follows_newest = log.is_camera and scroll_bar.value() == scroll_bar.maximum() and not self.underMouse()
        previous_row_count = self._entry_model.rowCount()
        self._is_updating = True
        self._entry_model.set_log(log)
        selected_entry = self.selected_entry
        selected_rows = [self._entry_model.entries.index(selected_entry)] if selected_entry else []
        if selected_rows != [index.row() for index in self.selectedIndexes()]:
            self.setCurrentIndex(self._entry_model.index(selected_rows[0]) if selected_rows else ROOT_INDEX)
        self._is_updating = False
        if follows_newest and self._entry_model.rowCount() > previous_row_count:
            self.scrollToBottom()
        self.viewport().update()

    def event(self, event: QEvent) -> bool:
        """Claim the shortcuts of this view's actions, which the tab also uses for its probes."""
        if isinstance(event, QKeyEvent) and event.type() == QEvent.Type.ShortcutOverride and self._find_action(event):
            event.accept()
            return True
        return super().event(event)

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if action := self._find_action(event):
            action.trigger()
        elif event.key() in (Qt.Key.Key_Return, Qt.Key.Key_Enter) and self.selected_entry:
            self.entry_activated.emit(self.selected_entry)
        else:
            super().keyPressEvent(event)

    def _find_action(self, event: QKeyEvent) -> QAction | None:
        shortcut = QKeySequence(event.keyCombination())
        return next((action for action in self.actions() if action.shortcut() == shortcut), None)

    def _on_selection_changed(self) -> None:
        if not self._is_updating:
            indexes = self.selectedIndexes()
            self._selected_entry_id = self._entry_model.entries[indexes[0].row()].entry_id if indexes else None
