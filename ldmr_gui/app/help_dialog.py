"""The dialog that displays the Markdown help pages."""

from importlib.metadata import version

from PySide6.QtCore import Qt
from PySide6.QtWidgets import QDialog, QTextBrowser, QWidget

from ldmr_gui.app.widgets.factories import create_button, create_card, create_column, create_row, set_accessible_name
from ldmr_gui.utils.paths import APP_NAME, RESOURCES_DIRECTORY


def show_help_page(parent: QWidget, title: str, page_name: str) -> None:
    """Show `resources/help/<page_name>.md` in a non-modal dialog."""
    dialog = QDialog(parent)
    dialog.setWindowTitle(title)
    dialog.setAttribute(Qt.WidgetAttribute.WA_DeleteOnClose)
    text_browser = set_accessible_name(QTextBrowser(openLinks=False), title)
    markdown = (RESOURCES_DIRECTORY / "help" / f"{page_name}.md").read_text(encoding="utf-8")
    text_browser.setMarkdown(markdown.replace("$version", version(APP_NAME)))
    dialog.setLayout(
        create_column(create_card(text_browser), create_row(None, create_button("Close", dialog.accept)), margin=12)
    )
    dialog.resize(680, 560)
    dialog.show()
