"""Plain-text labels and escaping. Qt and pyqtgraph would otherwise parse a name such as <b>x</b> as markup."""

import html
from bisect import bisect_left

from PySide6.QtCore import QSize, Qt, Signal
from PySide6.QtGui import QFont, QFontMetrics, QPainter, QPaintEvent
from PySide6.QtWidgets import QLabel, QSizePolicy, QWidget

from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.text import truncate_text

MIN_FITTED_FONT_SIZE_PX = 12


def escape_rich_text(text: str) -> str:
    """Return rich text that displays `text` literally, for tooltips and for pyqtgraph's titles and legends."""
    return f"<qt>{html.escape(escape_file_name(text)).replace(chr(10), '<br>')}</qt>"


def escape_menu_text(text: str) -> str:
    """Truncate `text` and escape each "&", which marks a mnemonic in menus and buttons."""
    return truncate_text(text, 60).replace("&", "&&")


def set_style_role(widget: QWidget, role: str) -> None:
    """Set the `role` property of `widget`, which selects its rules in resources/style.qss."""
    if widget.property("role") != role:
        widget.setProperty("role", role)
        if widget.testAttribute(Qt.WidgetAttribute.WA_WState_Polished):
            widget.style().polish(widget)


class PlainLabel(QLabel):
    """A label that never parses its text as markup."""

    def __init__(self, text: str = "", role: str = "", word_wrap: bool = False) -> None:
        super().__init__(text, textFormat=Qt.TextFormat.PlainText, wordWrap=word_wrap)
        set_style_role(self, role)


class ElidedLabel(PlainLabel):
    """A single-line label that elides text wider than itself, and then shows the full text as its tooltip."""

    def sizeHint(self) -> QSize:
        return QSize(120, self.fontMetrics().height())

    def minimumSizeHint(self) -> QSize:
        return QSize(20, self.fontMetrics().height())

    def paintEvent(self, event: QPaintEvent) -> None:
        line = self.text().replace("\n", "  ")
        elided_text = self.fontMetrics().elidedText(line, Qt.TextElideMode.ElideRight, self.width())
        self.setToolTip("" if elided_text == line else escape_rich_text(self.text()))
        with QPainter(self) as painter:
            painter.drawText(self.rect(), self.alignment() | Qt.TextFlag.TextSingleLine, elided_text)


class FittedLabel(PlainLabel):
    """A wrapping label whose size does not depend on its text.

    Text that does not fit is drawn in a smaller font, down to `MIN_FITTED_FONT_SIZE_PX`, and then elided.
    """

    elided_changed = Signal(bool)
    _TEXT_FLAGS = Qt.AlignmentFlag.AlignVCenter | Qt.TextFlag.TextWordWrap

    def __init__(self, role: str = "") -> None:
        super().__init__(role=role)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)

    def compute_displayed_text(self) -> tuple[str, QFont]:
        """Return the text and the font to draw at the current size."""
        text = " ".join(self.text().split())
        font = self.font()

        def is_overflowing(candidate: str) -> bool:
            bounds = QFontMetrics(font).boundingRect(self.rect(), self._TEXT_FLAGS, candidate)
            return bounds.height() > self.height() or bounds.width() > self.width()

        while is_overflowing(text):
            if font.pixelSize() <= MIN_FITTED_FONT_SIZE_PX:
                length = bisect_left(range(len(text)), True, key=lambda end: is_overflowing(f"{text[: end + 1]}…"))
                return f"{text[:length]}…", font
            font.setPixelSize(font.pixelSize() - 1)
        return text, font

    def paintEvent(self, event: QPaintEvent) -> None:
        text, font = self.compute_displayed_text()
        is_elided = text != " ".join(self.text().split())
        self.setToolTip(escape_rich_text(self.text()) if is_elided else "")
        with QPainter(self) as painter:
            painter.setFont(font)
            painter.drawText(self.rect(), self._TEXT_FLAGS, text)
        self.elided_changed.emit(is_elided)
