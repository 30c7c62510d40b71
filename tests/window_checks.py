"""Generic checks of a live window. Each `find_*` function yields one description for each violation."""

from collections import defaultdict
from itertools import combinations

from PySide6.QtCore import QEvent, QPoint, QRect, Qt
from PySide6.QtGui import QImage, QPainter, QShortcut
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractScrollArea,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QHeaderView,
    QLabel,
    QLineEdit,
    QSlider,
    QTabBar,
    QWidget,
)

from ldmr_gui.app.widgets.labels import ElidedLabel, FittedLabel
from ldmr_gui.app.widgets.plot import BasePlot

SCREEN_RECT = QRect(0, 0, 1280, 720)
TOLERANCE_PX = 3  # less than any padding
CONTROL_TYPES = (QAbstractButton, QAbstractItemView, QAbstractSpinBox, QComboBox, QLineEdit, QSlider, QTabBar)
COMPOUND_TYPES = (QAbstractItemView, QAbstractSpinBox, QComboBox, QLineEdit, QTabBar)


def apply_pending_layouts():
    """Run the layout requests, which propagate up one widget at a time, without painting."""
    for _ in range(8):
        QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)


def describe_widget(widget):
    text = widget.text() if isinstance(widget, QAbstractButton | QLabel) else ""
    return f"{type(widget).__name__} {(widget.accessibleName() or text)[:50]!r} in {type(widget.parent()).__name__}"


def iter_ancestors(widget):
    while not widget.isWindow() and (widget := widget.parentWidget()):
        yield widget


def list_visible_widgets(root, widget_type=QWidget):
    return [
        widget for widget in root.findChildren(widget_type) if widget.isVisible() and widget.window() is root.window()
    ]


def list_controls(root):
    """Return the visible standard controls and other focusable widgets in `root`, without their internal parts."""
    return [
        widget
        for widget in list_visible_widgets(root)
        if (isinstance(widget, CONTROL_TYPES) or widget.focusPolicy() & Qt.FocusPolicy.TabFocus)
        and (isinstance(widget, COMPOUND_TYPES) or not widget.focusProxy())
        and not isinstance(widget, QHeaderView)
        and not any(isinstance(ancestor, COMPOUND_TYPES) for ancestor in iter_ancestors(widget))
    ]


def get_window_rect(widget):
    return QRect(widget.mapTo(widget.window(), QPoint()), widget.size())


def get_control_rects(root):
    apply_pending_layouts()
    return {control: get_window_rect(control) for control in list_controls(root)}


def iter_pages(root, visited_tab_bars=()):
    """Select each tab of each visible tab bar in `root`, recursively, and yield the path of tab texts."""
    apply_pending_layouts()
    tab_bars = [tab_bar for tab_bar in list_visible_widgets(root, QTabBar) if tab_bar not in visited_tab_bars]
    if not tab_bars:
        yield ()
        return
    tab_bar = min(tab_bars, key=lambda tab_bar: get_window_rect(tab_bar).top())
    initial_index = tab_bar.currentIndex()
    for index in range(tab_bar.count()):
        if tab_bar.isTabVisible(index) and tab_bar.isTabEnabled(index):
            tab_bar.setCurrentIndex(index)
            for path in iter_pages(root, (*visited_tab_bars, tab_bar)):
                yield (tab_bar.tabText(index), *path)
    tab_bar.setCurrentIndex(initial_index)


def find_clipped_widgets(root):
    """Find a window that exceeds the screen, and controls and labels that are cut off or too small for their text."""
    window = root.window()
    size = window.size().expandedTo(window.minimumSizeHint())
    if not SCREEN_RECT.contains(QRect(QPoint(), size)):
        yield f"{type(window).__name__} needs {size.width()} x {size.height()}"
    for widget in [*list_controls(root), *list_visible_widgets(root, QLabel)]:
        ancestors = list(iter_ancestors(widget))
        is_scrollable = any(isinstance(ancestor, QAbstractScrollArea) for ancestor in ancestors)
        rect = get_window_rect(widget)
        inner_rect = rect.adjusted(TOLERANCE_PX, TOLERANCE_PX, -TOLERANCE_PX, -TOLERANCE_PX)
        is_inside = all(get_window_rect(ancestor).contains(inner_rect) for ancestor in ancestors)
        if inner_rect.isValid() and not is_scrollable and not is_inside:
            yield f"{describe_widget(widget)} extends beyond its parent"
        if isinstance(widget, ElidedLabel | FittedLabel):
            continue
        if isinstance(widget, QTabBar) or (isinstance(widget, QAbstractButton | QLabel) and widget.text()):
            is_wrapping = isinstance(widget, QLabel) and widget.wordWrap()
            expected_width = 0 if is_wrapping else widget.sizeHint().width()
            expected_height = widget.heightForWidth(widget.width()) if is_wrapping else widget.fontMetrics().ascent()
            if widget.width() < expected_width - TOLERANCE_PX or widget.height() < expected_height - TOLERANCE_PX:
                yield f"{describe_widget(widget)} is {rect.size().toTuple()}, needs {expected_width, expected_height}"


def find_inaccessible_controls(root):
    """Find controls that have no accessible name, or that the Tab key skips."""
    for control in list_controls(root):
        if not (control.accessibleName() or (isinstance(control, QAbstractButton) and control.text())):
            yield f"{describe_widget(control)} has no accessible name"
        is_grouped = isinstance(control, QAbstractButton) and (control.autoExclusive() or control.group())
        if not control.focusPolicy() & Qt.FocusPolicy.TabFocus and not is_grouped:  # Arrow keys move within a group.
            yield f"{describe_widget(control)} does not accept the Tab focus"


def find_focus_traps(root):
    """Press Tab until the focus returns, and find the enabled controls that it did not reach."""
    controls = [
        control
        for control in list_controls(root)
        if control.isEnabled() and not (isinstance(control, QAbstractButton) and control.group())
    ]
    controls[0].setFocus()
    focused_widgets = set()
    while (widget := root.window().focusWidget()) not in focused_widgets:
        focused_widgets.add(widget)
        QTest.keyClick(widget, Qt.Key.Key_Tab)
    if unreached_controls := [control for control in controls if control not in focused_widgets]:
        yield f"Tab returns to {describe_widget(widget)}, and skips {describe_widget(unreached_controls[0])}"


def find_invisible_focus(root, checked_kinds):
    """Find controls that look the same with the focus. Skip the kinds in the set `checked_kinds`, and add to it."""
    for control in list_controls(root):
        kind = type(control), control.property("role"), control.property("checked"), control.property("flat")
        if kind not in checked_kinds and control.isEnabled() and control.focusPolicy() & Qt.FocusPolicy.TabFocus:
            checked_kinds.add(kind)
            control.setFocus(Qt.FocusReason.TabFocusReason)
            focused_image = root.window().grab(get_window_rect(control)).toImage()
            control.clearFocus()
            if focused_image == root.window().grab(get_window_rect(control)).toImage():
                yield f"{describe_widget(control)} does not show its focus"


def find_shortcut_conflicts(window):
    """Find key sequences that trigger two things while one widget has the focus."""
    bindings_by_key = defaultdict(dict)
    menus = [action.menu() for action in window.menuBar().actions()] if hasattr(window, "menuBar") else []
    for menu in menus:
        bindings_by_key[f"Alt+{menu.title().partition('&')[2][0].upper()}"][menu] = menu.title(), window
    for widget in [window, *list_visible_widgets(window), *menus]:
        bindings = [
            (action, action.shortcuts(), action.shortcutContext(), action.text()) for action in widget.actions()
        ]
        bindings += [
            (shortcut, shortcut.keys(), shortcut.context(), describe_widget(widget))
            for shortcut in widget.findChildren(QShortcut, options=Qt.FindChildOption.FindDirectChildrenOnly)
        ]
        if isinstance(widget, QAbstractButton) and not widget.shortcut().isEmpty():
            bindings.append((widget, [widget.shortcut()], Qt.ShortcutContext.WindowShortcut, widget.text()))
        for owner, keys, context, text in bindings:
            scope = window if context == Qt.ShortcutContext.WindowShortcut else widget
            for key in keys:
                bindings_by_key[key.toString()][owner] = text, scope
    for key, bindings in bindings_by_key.items():
        for (first_text, first_scope), (second_text, second_scope) in combinations(bindings.values(), 2):
            if first_scope.isAncestorOf(second_scope) or second_scope.isAncestorOf(first_scope):
                yield f"{key} triggers both {first_text!r} and {second_text!r}"


def get_tick_labels(axis):
    """Return (rect, flags, text) for each label that `axis` draws."""
    image = QImage(1, 1, QImage.Format.Format_RGB32)
    with QPainter(image) as painter:
        specs = axis.generateDrawSpecs(painter)
    return specs[2] if specs else []


def find_tick_collisions(root):
    """Find axes that draw overlapping tick labels."""
    for plot in list_visible_widgets(root, BasePlot):
        for axis in map(plot.getAxis, ("left", "bottom")):
            rects = [rect for rect, _, _ in get_tick_labels(axis)] if axis.isVisible() else []
            if any(first.intersects(second) for first, second in combinations(rects, 2)):
                yield f"{describe_widget(plot)} has overlapping labels on its {axis.orientation} axis"
