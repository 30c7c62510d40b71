"""The menu bar's layout. Each action is owned by the component that it acts on."""

import re
from functools import partial

from PySide6.QtWidgets import QMenu, QMenuBar

from ldmr_gui.app.base_tab import MenuEntries

MENU_TITLES = ("File", "Edit", "Gallery", "View", "Help")
_MNEMONIC_PATTERN = re.compile(r"(?<!&)((?:&&)*)&(\w)")  # "&&" is a literal ampersand.


class MenuBarController:
    """Fills each menu with `leading_entries`, then the current tab's entries, then `trailing_entries`."""

    def __init__(self, menu_bar: QMenuBar, leading_entries: MenuEntries, trailing_entries: MenuEntries) -> None:
        self._menus = {title: menu_bar.addMenu(f"&{title}") for title in MENU_TITLES}
        for menu in self._menus.values():
            menu.aboutToShow.connect(partial(assign_mnemonics, menu))
        self._leading_entries = leading_entries
        self._trailing_entries = trailing_entries

    def rebuild_menus(self, tab_entries: MenuEntries) -> None:
        """Refill every menu, with `tab_entries` as the current tab's entries."""
        for title, menu in self._menus.items():
            menu.clear()
            for entries in (self._leading_entries, tab_entries, self._trailing_entries):
                for group in entries.get(title, ()):
                    menu.addSeparator()
                    menu.addActions(list(group))


def assign_mnemonics(menu: QMenu) -> None:
    """Give each entry of `menu` a mnemonic of its own, while unused letters remain.

    Several components fill one menu, so their mnemonics can conflict. The first entry that declares a letter keeps it.
    """
    used_letters: set[str] = set()
    unassigned_actions = []
    for action in menu.actions():
        match = _MNEMONIC_PATTERN.search(action.text())
        if match and match[2].lower() not in used_letters:
            used_letters.add(match[2].lower())
        else:
            unassigned_actions.append(action)
    for action in unassigned_actions:
        text = _MNEMONIC_PATTERN.sub(r"\1\2", action.text())
        for match in [*re.finditer(r"\b[A-Za-z]", text), *re.finditer(r"[A-Za-z]", text)]:
            if match[0].lower() not in used_letters:
                used_letters.add(match[0].lower())
                text = f"{text[: match.start()]}&{text[match.start() :]}"
                break
        action.setText(text)
