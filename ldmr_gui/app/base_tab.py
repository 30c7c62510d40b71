"""The interface between the main window and its tabs."""

from collections.abc import Mapping, Sequence

from PySide6.QtGui import QAction, QUndoStack
from PySide6.QtWidgets import QWidget

type MenuEntries = Mapping[str, Sequence[Sequence[QAction]]]
"""Maps a title in `menus.MENU_TITLES` to the groups of actions in that menu."""


class BaseTab(QWidget):
    """Base class of the tabs. A subclass takes an `AppContext`, and is listed in `main_window.TAB_CLASS_PATHS`."""

    uses_method_bar = True

    def __init__(self) -> None:
        super().__init__()
        self.undo_stack = QUndoStack(self)

    def get_menu_entries(self) -> MenuEntries:
        """Return the actions to add to the menus while this tab is current."""
        return {}

    def get_close_warning(self) -> str:
        """Return a sentence about the data that closing the window would lose, or "" if there is none."""
        return ""
