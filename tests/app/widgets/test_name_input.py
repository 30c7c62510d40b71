"""The name dialog's handling of keys and of the focus."""

import pytest
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QLineEdit

from ldmr_gui.app.widgets.factories import create_action, create_column, create_panel
from ldmr_gui.app.widgets.name_input import prompt_name


@pytest.fixture
def line_edit(qtbot):
    """The focused widget of an active window."""
    line_edit = QLineEdit()
    window = create_panel(create_column(line_edit, QLineEdit()))
    qtbot.addWidget(window)
    with qtbot.waitActive(window):
        window.show()
    yield line_edit


def type_text(window, text):
    for character in text:
        QTest.keyClick(window.windowHandle(), Qt.Key.Key_Return if character == "\r" else character)


def test_keys_typed_while_dialog_opens_and_closes_are_not_lost(line_edit):
    names = []
    prompt_name(line_edit, "Label", "Who is this?", ["Anna"], names.append, "Anna")
    type_text(line_edit.window(), "Amelie\rnext")
    assert names == ["Amelie"]
    assert line_edit.text() == "next"


def test_dialog_confines_focus_and_blocks_window_shortcuts(line_edit):
    window = line_edit.window()
    calls = []
    create_action(window, "Accept", lambda: calls.append("shortcut"), shortcut="F3")
    dialog = prompt_name(line_edit, "Label", "Who is this?", [], calls.append, "Ada")
    focus_widgets = set()
    for _ in range(4):
        QTest.keyClick(window.windowHandle(), Qt.Key.Key_Tab)
        QTest.keyClick(window.windowHandle(), Qt.Key.Key_F3)
        focus_widgets.add(window.focusWidget())
    assert len(focus_widgets) == 3
    assert all(map(dialog.isAncestorOf, focus_widgets))

    line_edit.setFocus()
    assert dialog.name_input.combo_box.hasFocus()
    QTest.keyClick(window.windowHandle(), Qt.Key.Key_Escape)
    assert line_edit.hasFocus()
    assert calls == []
