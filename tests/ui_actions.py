"""Simulated mouse, keyboard and drag-and-drop input for the GUI tests."""

from PySide6.QtCore import QMimeData, QPoint, QPointF, Qt, QUrl
from PySide6.QtGui import QDragEnterEvent, QDropEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QAbstractButton, QApplication

from ldmr_gui.app.widgets.name_input import NameDialog

LEFT_BUTTON = Qt.MouseButton.LeftButton
NO_MODIFIER = Qt.KeyboardModifier.NoModifier


def click_widget(widget, position=None):
    QTest.mouseClick(widget, LEFT_BUTTON, NO_MODIFIER, position or widget.rect().center())


def click_button(parent, name):
    """Click the only visible button in `parent` whose accessible name or text is `name`, ignoring an ellipsis."""
    name = name.removesuffix("…")
    (button,) = [
        child
        for child in parent.findChildren(QAbstractButton)
        if name in (child.accessibleName().removesuffix("…"), child.text().removesuffix("…")) and child.isVisible()
    ]
    assert button.isEnabled()
    click_widget(button)


def drag_mouse(widget, *points):
    QTest.mousePress(widget, LEFT_BUTTON, NO_MODIFIER, points[0])
    for point in points[1:]:
        QTest.mouseMove(widget, point)
    QTest.mouseRelease(widget, LEFT_BUTTON, NO_MODIFIER, points[-1])


def map_face_to_widget(canvas, x, y, crop=None):
    """Return the position in `canvas` of (x, y), which range from 0 to 1 across `crop` or the selected crop."""
    return canvas.compute_face_transform(crop or canvas.selected_crop).map(QPointF(x, y)).toPoint()


def drag_on_face(canvas, *points):
    drag_mouse(canvas, *(map_face_to_widget(canvas, *point) for point in points))


def click_item(view, *cell):
    click_widget(view.viewport(), view.visualRect(view.model().index(*cell)).center())


def select_combo_item(combo, text):
    combo.showPopup()
    combo.view().setCurrentIndex(combo.model().index(combo.findText(text), 0))
    QTest.keyClick(combo.view(), Qt.Key.Key_Return)
    QApplication.processEvents()


def type_name(field, name):
    field.combo_box.lineEdit().selectAll()
    field.combo_box.lineEdit().insert(name)


def submit_name_dialog(window, name):
    (dialog,) = [dialog for dialog in window.findChildren(NameDialog) if dialog.isVisible()]
    type_name(dialog.name_input, name)
    click_button(dialog, "OK")


def drop_files(window, target, *paths):
    """Drop `paths` on the widget `target` in `window`, and return the resulting `Qt.DropAction`."""
    mime_data = QMimeData()
    mime_data.setUrls([QUrl.fromLocalFile(path) for path in paths])
    position = QPointF(target.mapTo(window, QPoint(20, 20)))
    possible_actions = Qt.DropAction.CopyAction | Qt.DropAction.MoveAction
    QApplication.sendEvent(window, QDragEnterEvent(position, possible_actions, mime_data, LEFT_BUTTON, NO_MODIFIER))
    drop_event = QDropEvent(position, possible_actions, mime_data, LEFT_BUTTON, NO_MODIFIER)
    QApplication.sendEvent(window, drop_event)
    return drop_event.dropAction()


def find_menu_action(window, prefix):
    """Return the only action in the menus and submenus of `window` whose text starts with `prefix`."""
    actions = [action for menu_action in window.menuBar().actions() for action in menu_action.menu().actions()]
    actions += [child for action in actions if action.menu() for child in action.menu().actions()]
    (matching_action,) = [action for action in actions if action.text().replace("&", "").startswith(prefix)]
    return matching_action


def press_undo_shortcut(window):
    """Press Ctrl+Z, and return the text that the Undo action had beforehand."""
    undo_text = find_menu_action(window, "Undo").text().replace("&", "")
    window.activateWindow()
    if QApplication.activeWindow() not in (window, None):
        QApplication.processEvents()  # `qWaitForWindowActive` returns at once while a child dialog is active
    QTest.qWaitForWindowActive(window)
    QTest.keyClick(window.focusWidget() or window, Qt.Key.Key_Z, Qt.KeyboardModifier.ControlModifier)
    return undo_text


def click_review_item(view, key, modifier=NO_MODIFIER):
    ((row, column),) = [(row, keys.index(key)) for row, keys in enumerate(view.grid_model.rows) if key in keys]
    index = view.model().index(row, column)
    view.scrollTo(index)
    QTest.mouseClick(view.viewport(), LEFT_BUTTON, modifier, view.visualRect(index).center())
