"""A table of face thumbnails, as a filmstrip or in groups with headings. Only visible cells are rendered."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import Any

from PySide6.QtCore import (
    QAbstractTableModel,
    QItemSelection,
    QItemSelectionModel,
    QModelIndex,
    QRectF,
    Qt,
    Signal,
)
from PySide6.QtGui import QColor, QImage, QPainter, QResizeEvent
from PySide6.QtWidgets import QAbstractItemView, QStyle, QStyledItemDelegate, QStyleOptionViewItem, QTableView

from ldmr_gui.app.review.items import UNLABELED_TEXT, ReviewItem
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.image_view import draw_fitted_image, to_qimage
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.app.widgets.model_index import ModelIndex
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.occlusion import Occlusion, create_face_renderer
from ldmr_gui.utils.text import format_count, truncate_text

CELL_SIZE_PX = (72, 88)
SCROLL_BAR_WIDTH_PX = 16
RENDERER_CACHE_SIZE = 32
THUMBNAIL_CACHE_SIZE = 400  # images; more than a large screen displays at once


@dataclass(frozen=True)
class GroupHeading:
    """The cell that precedes a group's faces. With the default values, it is a blank cell."""

    name: str = ""
    face_count: int = 0


def format_caption(item: ReviewItem) -> str:
    """Return the text below the thumbnail of `item`: its label, error, suggestion, "Unknown" or file stem."""
    if item.person or item.is_annotated:
        return item.person or UNLABELED_TEXT
    if not item.face:
        return "No face" if item.image_id else "Unreadable"
    if item.predicted_person:
        return f"{item.predicted_person}?" if item.is_confident else "Unknown"
    return item.title.rpartition(".")[0] or item.title


def describe_label(item: ReviewItem) -> str:
    """Return the user's decision on `item`, or else the explanation of its prediction."""
    if not (item.annotation and item.is_annotated):
        return item.explanation
    if item.person:
        return f"Labeled as {item.person} by you"
    if item.annotation.overrides_prediction(None):
        return "Left unlabeled by you"
    return f"You rejected {item.predicted_person}"


class _ReviewGridModel(QAbstractTableModel):
    """Holds `rows` of keys and headings, and resolves a key with `get_item` on demand."""

    def __init__(self, get_item: Callable[[Any], ReviewItem | None], parent: QTableView) -> None:
        super().__init__(parent)
        self._get_item = get_item
        self.rows: Sequence[Sequence[Hashable]] = []
        self.column_count = 0

    def get_key(self, index: ModelIndex) -> Hashable:
        """Return the key or heading at `index`, or a blank heading if `index` is outside its row."""
        cells = self.rows[index.row()] if index.isValid() else ()
        return cells[index.column()] if 0 <= index.column() < len(cells) else GroupHeading()

    def get_cell(self, index: ModelIndex) -> ReviewItem | GroupHeading:
        """Return the item or heading at `index`, or a blank heading if the face no longer exists."""
        key = self.get_key(index)
        if isinstance(key, GroupHeading):
            return key
        return self._get_item(key) or GroupHeading()

    def rowCount(self, parent: ModelIndex | None = None) -> int:
        return len(self.rows)

    def columnCount(self, parent: ModelIndex | None = None) -> int:
        return self.column_count

    def data(self, index: ModelIndex, role: int = 0) -> Any:
        if role not in (Qt.ItemDataRole.ToolTipRole, Qt.ItemDataRole.AccessibleTextRole):
            return None
        cell = self.get_cell(index)
        text = cell.name if isinstance(cell, GroupHeading) else f"{cell.title}\n{describe_label(cell)}"
        if not text:
            return None
        return escape_rich_text(text) if role == Qt.ItemDataRole.ToolTipRole else text


class _ReviewItemDelegate(QStyledItemDelegate):
    def __init__(self, model: _ReviewGridModel) -> None:
        super().__init__(model)
        self._model = model
        self._get_thumbnail = lru_cache(THUMBNAIL_CACHE_SIZE)(self._render_thumbnail)
        # A reused renderer draws only the last stroke, instead of all of them at each repaint during a drag.
        self._get_renderer = lru_cache(RENDERER_CACHE_SIZE)(create_face_renderer)

    def _render_thumbnail(self, face: Face, occlusions: Sequence[Occlusion]) -> QImage:
        if occlusions:
            face = face.replace_pixels(self._get_renderer(face).render_image(occlusions))
        return to_qimage(face.tight_color)

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        font = painter.font()
        font.setPixelSize(round(11 * theme.scale))
        cell = self._model.get_cell(index)
        font.setBold(isinstance(cell, GroupHeading))
        painter.setFont(font)
        if isinstance(cell, ReviewItem):
            self._paint_item(painter, option, cell)
        elif cell.face_count:
            self._paint_heading(painter, option, cell)
        else:  # fill a blank cell, which the style would otherwise highlight on hover
            painter.fillRect(option.rect, theme.colors.card)
        painter.restore()

    def _paint_item(self, painter: QPainter, option: QStyleOptionViewItem, item: ReviewItem) -> None:
        colors = theme.colors
        cell_rect = QRectF(option.rect).adjusted(1, 1, -1, -1)
        if option.state & QStyle.StateFlag.State_Selected:
            painter.setPen(QColor(colors.accent))
            painter.setBrush(QColor(colors.accent_tint))
            painter.drawRoundedRect(cell_rect, 6, 6)
        thumbnail_rect = cell_rect.adjusted(4, 4, -4, -painter.fontMetrics().height() - 5)
        if item.face:
            draw_fitted_image(painter, self._get_thumbnail(item.face, item.occlusions), thumbnail_rect)
        elif item.get_thumbnail and (thumbnail := item.get_thumbnail()):
            draw_fitted_image(painter, thumbnail, thumbnail_rect)
        else:
            icon = theme.create_icon(
                "account-question-outline" if item.image_id else "image-broken-variant", colors.muted
            )
            icon.paint(painter, thumbnail_rect.adjusted(12, 12, -12, -12).toRect())
        if item.is_annotated:
            badge_rect = QRectF(
                thumbnail_rect.right() - 16 * theme.scale, thumbnail_rect.top() - 2, 17 * theme.scale, 17 * theme.scale
            )
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(QColor(colors.accent if item.person else colors.muted))
            painter.drawEllipse(badge_rect)
            badge_icon = theme.create_icon("check" if item.person else "minus", colors.on_accent)
            badge_icon.paint(painter, badge_rect.adjusted(2, 2, -2, -2).toRect())
        needs_review = not item.is_annotated and (item.predicted_person or not item.face)
        unlabeled_color = colors.warning if needs_review else colors.muted
        painter.setPen(QColor(colors.text if item.person else unlabeled_color))
        caption = format_caption(item)
        # A suggestion keeps its question mark, so that it cannot be read as a label.
        elide_mode = Qt.TextElideMode.ElideMiddle if caption.endswith("?") else Qt.TextElideMode.ElideRight
        caption = painter.fontMetrics().elidedText(caption, elide_mode, int(cell_rect.width()))
        painter.drawText(
            cell_rect.adjusted(0, 0, 0, -3), Qt.AlignmentFlag.AlignHCenter | Qt.AlignmentFlag.AlignBottom, caption
        )

    def _paint_heading(self, painter: QPainter, option: QStyleOptionViewItem, heading: GroupHeading) -> None:
        text_rect = option.rect.adjusted(0, 4, -3, -20)
        flags = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextWordWrap
        words = (
            painter.fontMetrics().elidedText(word, Qt.TextElideMode.ElideRight, text_rect.width())
            for word in truncate_text(heading.name, 24).split()[:3]
        )
        painter.setPen(QColor(theme.colors.text))
        painter.drawText(text_rect, flags, f"{' '.join(words)}\n{format_count(heading.face_count, 'face')}")


def _compute_selection_ranges(rows: Sequence[Sequence[Hashable]], keys: Set[Hashable]) -> list[list[int]]:
    """Return inclusive [top, left, bottom, right] ranges that contain exactly the cells of `keys`.

    Consecutive rows with the same column span are merged, because Qt is slow with one range per row.
    """
    if not keys:
        return []
    ranges: list[list[int]] = []
    for row, cells in enumerate(rows):
        if keys.isdisjoint(cells):
            continue
        for is_selected, run in groupby(enumerate(cells), lambda indexed_cell: indexed_cell[1] in keys):
            if not is_selected:
                continue
            columns = [column for column, _ in run]
            if ranges and ranges[-1][1:] == [columns[0], row - 1, columns[-1]]:
                ranges[-1][2] = row
            else:
                ranges.append([row, columns[0], row, columns[-1]])
    return ranges


class ReviewGridView(QTableView):
    """Shows faces by key. `get_item` returns a key's item, or None if the face no longer exists."""

    current_key_changed = Signal(object)
    """Emitted with the new current key, except during `select_keys`."""
    text_typed = Signal(str)
    """Emitted with printable text that the user types, in place of Qt's keyboard search."""

    def __init__(self, accessible_name: str, get_item: Callable[[Any], ReviewItem | None]) -> None:
        super().__init__(showGrid=False)
        self.setTabKeyNavigation(False)
        self.grid_model = _ReviewGridModel(get_item, self)
        self._groups: Mapping[str, Sequence[Hashable]] | None = None
        self._is_updating_selection = False
        self.setAccessibleName(accessible_name)
        self.setModel(self.grid_model)
        self.setItemDelegate(_ReviewItemDelegate(self.grid_model))
        self.setHorizontalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setVerticalScrollMode(QAbstractItemView.ScrollMode.ScrollPerPixel)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.horizontalHeader().hide()
        self.verticalHeader().hide()
        self.selectionModel().currentChanged.connect(self._on_current_changed)
        self.clicked.connect(self._select_group)
        self._update_cell_size()
        theme.changed.connect(self._update_cell_size)

    @property
    def selected_keys(self) -> list[Any]:
        cells = [
            key
            for selection_range in self.selectionModel().selection().toList()
            for row_keys in self.grid_model.rows[selection_range.top() : selection_range.bottom() + 1]
            for key in row_keys[selection_range.left() : selection_range.right() + 1]
        ]
        return [key for key in cells if not isinstance(key, GroupHeading)]

    def show_filmstrip(self, keys: Sequence[Hashable]) -> None:
        """Show `keys` in a single row."""
        self._set_rows([keys])

    def show_groups(self, groups: Mapping[str, Sequence[Hashable]]) -> None:
        """Show `groups`, which maps headings to keys, in order. Small groups share a row."""
        self._groups = groups
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        column_count = max(2, (self.width() - SCROLL_BAR_WIDTH_PX) // self.horizontalHeader().defaultSectionSize())
        faces_per_row = column_count - 1
        rows: list[list[Hashable]] = []
        blank_cell = GroupHeading()
        for name, keys in groups.items():
            heading = GroupHeading(name, len(keys))
            if keys and rows and rows[-1][0] is not blank_cell and len(rows[-1]) + 1 + len(keys) <= column_count:
                rows[-1] += [heading, *keys]
            else:
                for start in range(0, len(keys), faces_per_row):
                    rows.append([blank_cell if start else heading, *keys[start : start + faces_per_row]])
        self._set_rows(rows)

    def select_keys(self, keys: Iterable[Hashable]) -> None:
        """Replace the selection with `keys`, without emitting `current_key_changed`."""
        selection = QItemSelection()
        for top, left, bottom, right in _compute_selection_ranges(self.grid_model.rows, set(keys)):
            selection.select(self.grid_model.index(top, left), self.grid_model.index(bottom, right))
        self._is_updating_selection = True
        first_index = QModelIndex() if selection.isEmpty() else selection.first().topLeft()
        self.selectionModel().setCurrentIndex(first_index, QItemSelectionModel.SelectionFlag.NoUpdate)
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_updating_selection = False

    def keyboardSearch(self, search: str) -> None:
        if search.isprintable() and search.strip():
            self.text_typed.emit(search)

    def resizeEvent(self, event: QResizeEvent) -> None:
        super().resizeEvent(event)
        if self._groups is not None:
            self.show_groups(self._groups)
        elif self.currentIndex().isValid():
            self.scrollTo(self.currentIndex())

    def _set_rows(self, rows: Sequence[Sequence[Hashable]]) -> None:
        """Replace the model's rows, preserving the scroll position and the selection."""
        if rows != self.grid_model.rows:
            selected_keys = self.selected_keys
            scroll_bars = (self.horizontalScrollBar(), self.verticalScrollBar())
            positions = [scroll_bar.value() for scroll_bar in scroll_bars]
            self.grid_model.beginResetModel()
            self.grid_model.rows = rows
            self.grid_model.column_count = max(map(len, rows), default=0)
            self.grid_model.endResetModel()
            self.select_keys(selected_keys)
            self.updateGeometries()
            for scroll_bar, position in zip(scroll_bars, positions, strict=True):
                scroll_bar.setValue(position)
        self.viewport().update()

    def _select_group(self, index: QModelIndex) -> None:
        """Select all faces of a group if `index` is its heading."""
        heading = self.grid_model.get_key(index)
        if isinstance(heading, GroupHeading) and self._groups and heading.face_count:
            self.select_keys(self._groups[heading.name])

    def _on_current_changed(self, index: QModelIndex) -> None:
        if self._is_updating_selection:
            return
        key = self.grid_model.get_key(index)
        if not isinstance(key, GroupHeading):
            self.current_key_changed.emit(key)

    def _update_cell_size(self) -> None:
        self.horizontalHeader().setDefaultSectionSize(round(CELL_SIZE_PX[0] * theme.scale))
        self.verticalHeader().setDefaultSectionSize(round(CELL_SIZE_PX[1] * theme.scale))
