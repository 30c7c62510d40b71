"""The placeholder for a view that has no result."""

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import create_column, create_row
from ldmr_gui.app.widgets.labels import PlainLabel


class EmptyStateWidget(QWidget):
    """A placeholder for a result, with an icon, a title, an explanation and optional buttons."""

    def __init__(self, icon_name: str, title: str, text: str = "", *buttons: QWidget) -> None:
        super().__init__()
        self._icon_name = icon_name
        self._icon_label = PlainLabel()
        self.title_label = PlainLabel(title, "title", word_wrap=True)
        self.text_label = PlainLabel(text, "muted", word_wrap=True)
        for label in (self._icon_label, self.title_label, self.text_label):
            label.setAlignment(Qt.AlignmentFlag.AlignCenter)
        content_layout = create_column(
            None,
            self._icon_label,
            self.title_label,
            self.text_label,
            create_row(None, *buttons, None),
            None,
            spacing=10,
        )
        self.setLayout(create_row(None, (content_layout, 4), None))
        self._update_icon()
        theme.changed.connect(self._on_theme_changed)

    def set_message(self, title: str, text: str = "") -> None:
        self.title_label.setText(title)
        self.text_label.setText(text)

    def _on_theme_changed(self) -> None:
        theme.schedule_restyle(self, self._update_icon)

    def _update_icon(self) -> None:
        self._icon_label.setPixmap(theme.create_icon(self._icon_name, theme.colors.neutral).pixmap(56, 56))
