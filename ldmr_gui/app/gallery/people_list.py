"""The list of enrolled people, each with a thumbnail and the numbers of enrolled images and photos."""

from typing import Any

from PySide6.QtCore import (
    QEvent,
    QItemSelection,
    QItemSelectionModel,
    QRectF,
    QSize,
    QStringListModel,
    Qt,
)
from PySide6.QtGui import QColor, QGuiApplication, QKeyEvent, QPainter
from PySide6.QtWidgets import QAbstractItemView, QListView, QStyle, QStyledItemDelegate, QStyleOptionViewItem

from ldmr_gui.app.state.gallery_model import GalleryModel
from ldmr_gui.app.state.selection_model import SelectionModel
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.image_view import draw_fitted_image, to_qimage
from ldmr_gui.app.widgets.labels import escape_rich_text
from ldmr_gui.app.widgets.model_index import ModelIndex
from ldmr_gui.utils.text import format_count

ROW_HEIGHT_PX = 44


class _PeopleModel(QStringListModel):
    """The names of the listed people, with their counts as the accessible description."""

    def __init__(self, gallery_model: GalleryModel, parent: QListView) -> None:
        super().__init__(parent)
        self._gallery_model = gallery_model

    def data(self, index: ModelIndex, role: int = 0) -> Any:
        if role not in (Qt.ItemDataRole.AccessibleDescriptionRole, Qt.ItemDataRole.ToolTipRole):
            return super().data(index, role)
        person = super().data(index, Qt.ItemDataRole.DisplayRole)
        gallery = self._gallery_model.gallery
        enrolled_count = len(gallery.faces_by_person.get(person, ())) if gallery else 0
        photo_counts = self._gallery_model.photo_counts
        photos_text = "" if photo_counts is None else format_count(photo_counts.get(person, 0), "photo")
        if role == Qt.ItemDataRole.AccessibleDescriptionRole:
            return f"{enrolled_count:,} enrolled" + (f" · {photos_text}" if photos_text else "")
        lines = [
            person,
            f"{format_count(enrolled_count, 'enrolled image')} to compare probes with. Double-click to see them.",
        ]
        if photos_text:
            lines.append(f"Labeled in {photos_text}. Select several people to see their photos together.")
        return escape_rich_text("\n".join(lines))


class _PersonDelegate(QStyledItemDelegate):
    """Paints a person's thumbnail, name and counts, and highlights the predicted person."""

    def __init__(self, galleries: GalleryModel, selection: SelectionModel, parent: QListView) -> None:
        super().__init__(parent)
        self._gallery_model = galleries
        self._selection = selection

    def sizeHint(self, option: QStyleOptionViewItem, index: ModelIndex) -> QSize:
        return QSize(100, round(ROW_HEIGHT_PX * theme.scale))

    def paint(self, painter: QPainter, option: QStyleOptionViewItem, index: ModelIndex) -> None:
        person = index.data()
        gallery = self._gallery_model.gallery
        colors = theme.colors
        entries = gallery.faces_by_person.get(person) if gallery else None
        if not entries:
            return
        row_rect = QRectF(option.rect).adjusted(0, 1, 0, -1)
        is_predicted = person == self._selection.predicted_person
        painter.save()
        painter.setRenderHint(QPainter.RenderHint.Antialiasing)
        if option.state & (QStyle.StateFlag.State_Selected | QStyle.StateFlag.State_MouseOver):
            painter.setPen(Qt.PenStyle.NoPen)
            painter.setBrush(
                QColor(colors.accent_tint if option.state & QStyle.StateFlag.State_Selected else colors.inset)
            )
            painter.drawRoundedRect(row_rect, 6, 6)
        painter.setBrush(Qt.BrushStyle.NoBrush)
        painter.setPen(QColor(colors.muted))
        thumbnail_rect = QRectF(row_rect.left() + 3, row_rect.top() + 3, row_rect.height() - 6, row_rect.height() - 6)
        draw_fitted_image(
            painter, to_qimage(entries[0].tight_color), thumbnail_rect, colors.accent if is_predicted else None
        )
        text_rect = row_rect.adjusted(row_rect.height() + 4, 5 * theme.scale, -4, -6 * theme.scale)
        font = painter.font()
        font.setBold(is_predicted)
        painter.setFont(font)
        painter.setPen(QColor(colors.accent if is_predicted else colors.text))
        _draw_elided_text(painter, text_rect, Qt.AlignmentFlag.AlignTop, person)
        font.setBold(False)
        font.setPixelSize(round(11 * theme.scale))
        painter.setFont(font)
        painter.setPen(QColor(colors.muted))
        counts_text = index.data(Qt.ItemDataRole.AccessibleDescriptionRole)
        _draw_elided_text(painter, text_rect, Qt.AlignmentFlag.AlignBottom, counts_text)
        painter.restore()


def _draw_elided_text(painter: QPainter, rect: QRectF, alignment: Qt.AlignmentFlag, text: str) -> None:
    elided_text = painter.fontMetrics().elidedText(text, Qt.TextElideMode.ElideRight, int(rect.width()))
    painter.drawText(rect, alignment | Qt.AlignmentFlag.AlignAbsolute, elided_text)


class PeopleListView(QListView):
    """Lists the enrolled people, and keeps its selection in sync with `SelectionModel.people`."""

    def __init__(self, galleries: GalleryModel, selection: SelectionModel) -> None:
        super().__init__(uniformItemSizes=True)
        self._gallery_model = galleries
        self._selection = selection
        self._name_model = _PeopleModel(galleries, self)
        self._is_syncing = False
        self._query = ""
        self.setAccessibleName("People in the gallery")
        self.setModel(self._name_model)
        self.setItemDelegate(_PersonDelegate(galleries, selection, self))
        self.setSelectionMode(QAbstractItemView.SelectionMode.ExtendedSelection)
        self.setEditTriggers(QAbstractItemView.EditTrigger.NoEditTriggers)
        self.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.selectionModel().selectionChanged.connect(self._on_selection_changed)
        galleries.changed.connect(self._populate_model)
        galleries.photo_counts_changed.connect(self.viewport().update)
        selection.people_changed.connect(self._sync_selection)
        selection.predicted_person_changed.connect(self.viewport().update)

    def set_filter(self, query: str) -> None:
        """List only the people whose name contains `query`, ignoring case."""
        self._query = query.strip().casefold()
        self._populate_model()

    def event(self, event: QEvent) -> bool:
        """Keep Ctrl+Up and Ctrl+Down, which move between people without selecting, from the window's shortcuts."""
        is_arrow_key = isinstance(event, QKeyEvent) and event.key() in (Qt.Key.Key_Up, Qt.Key.Key_Down)
        if is_arrow_key and event.type() == QEvent.Type.ShortcutOverride:
            event.accept()
            return True
        return super().event(event)

    def _populate_model(self) -> None:
        people = self._gallery_model.gallery.people if self._gallery_model.gallery else []
        self._name_model.setStringList([person for person in people if self._query in person.casefold()])
        self._sync_selection()

    def _on_selection_changed(self) -> None:
        if self._is_syncing:
            return
        people = [index.data() for index in self.selectedIndexes()]
        if QGuiApplication.keyboardModifiers() & Qt.KeyboardModifier.ControlModifier:  # keep those hidden by the filter
            listed_people = set(self._name_model.stringList())
            people = [*(person for person in self._selection.people if person not in listed_people), *people]
        self._selection.select_people(people)

    def _sync_selection(self) -> None:
        people = set(self._selection.people)
        indexes = [
            self._name_model.index(row) for row, name in enumerate(self._name_model.stringList()) if name in people
        ]
        if set(indexes) == set(self.selectedIndexes()):
            return
        selection = QItemSelection()
        for index in indexes:
            selection.select(index, index)
        self._is_syncing = True
        if indexes:
            self.setCurrentIndex(indexes[0])
        self.selectionModel().select(selection, QItemSelectionModel.SelectionFlag.ClearAndSelect)
        self._is_syncing = False
