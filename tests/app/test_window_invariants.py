"""Layout and keyboard invariants, checked on every tab, page and dialog of the real window."""

from functools import partial
from itertools import chain, pairwise

from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QDialog, QMenu
from ui_actions import click_button, click_widget
from window_checks import (
    SCREEN_RECT,
    apply_pending_layouts,
    find_clipped_widgets,
    find_focus_traps,
    find_inaccessible_controls,
    find_invisible_focus,
    find_shortcut_conflicts,
    find_tick_collisions,
    get_control_rects,
    get_tick_labels,
    iter_pages,
    list_controls,
)

from ldmr_gui.app.main_window import TAB_CLASS_PATHS
from ldmr_gui.app.menus import assign_mnemonics
from ldmr_gui.app.state.notifications import Notification
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.figure_export import render_figure
from ldmr_gui.app.widgets.plot import BasePlot

LONG_TEXT = "The file cannot be read. " * 30


def iter_dialogs(window, wait_until_idle):
    """Trigger each menu entry that opens a dialog, in each tab. Yield (entry text, dialog), then close the dialog."""
    visited_actions = set()
    for tab_name in TAB_CLASS_PATHS:
        window.show_tab(tab_name)
        actions = [action for entry in window.menuBar().actions() for action in entry.menu().actions()]
        for action, text in [(action, action.text().replace("&", "")) for action in actions]:
            if action in visited_actions or not (text.endswith("…") or text.startswith(("About", "Guide"))):
                continue
            visited_actions.add(action)
            window.show_tab(tab_name)
            action.trigger()
            wait_until_idle()
            for dialog in [dialog for dialog in window.findChildren(QDialog) if dialog.isVisible()]:
                yield text, dialog
                dialog.reject()


def test_pages_and_dialogs_fit_screen_and_work_from_keyboard(
    small_gallery_window, wait_until_idle, stub_file_dialogs, qtbot
):
    window = small_gallery_window
    stub_file_dialogs("")
    window.show_tab("Graph").model.start_build()
    wait_until_idle()
    window.context.selection.select_person("Person 02")
    layout_checks = [find_clipped_widgets, find_tick_collisions]
    keyboard_checks = [
        find_inaccessible_controls,
        find_shortcut_conflicts,
        find_focus_traps,
        partial(find_invisible_focus, checked_kinds=set()),
    ]
    location_by_violation = {}
    locations = []
    for is_lecture_mode, checks in [(False, layout_checks + keyboard_checks), (True, layout_checks)]:
        if is_lecture_mode:
            window.set_lecture_mode(True)
            window.showNormal()
            qtbot.waitUntil(lambda: not theme.is_restyling, timeout=60_000)
            window.resize(SCREEN_RECT.size())
        pages = (("/".join(path), window) for path in iter_pages(window))
        for location, root in chain(pages, iter_dialogs(window, wait_until_idle)):
            locations.append(location)
            wait_until_idle()
            if not root.isActiveWindow():
                root.activateWindow()
                qtbot.waitUntil(root.isActiveWindow)
            apply_pending_layouts()
            for violation in chain.from_iterable(check(root) for check in checks):
                location_by_violation.setdefault(violation, f"{location}, {is_lecture_mode=}")

    assert not location_by_violation, "\n".join(f"{where}: {what}" for what, where in location_by_violation.items())
    assert {"Identify/LDMR/Low rank", "Graph/Review", "Photos", "About"} <= set(locations)
    window.set_lecture_mode(False)
    qtbot.waitUntil(lambda: not theme.is_restyling, timeout=60_000)
    assert SCREEN_RECT.contains(window.rect())


def test_notifications_progress_and_tour_move_no_control(window, wait_until_idle, qtbot):
    banner = window.notification_banner
    worker = window.context.jobs.visible_workers[0]
    steps = [
        lambda: window.context.notifications.posted.emit(Notification(LONG_TEXT, [("Try again", int)])),
        lambda: worker.progress_changed.emit(1, 2, LONG_TEXT),
        lambda: qtbot.waitUntil(window.statusBar().cancel_button.isVisible),
        lambda: window.statusBar().showMessage(LONG_TEXT),
        lambda: worker.busy_changed.emit(False),
        window.statusBar().clearMessage,
        lambda: click_button(banner, "More"),
        lambda: click_button(banner, "Dismiss"),
    ]
    for step in steps:
        rects = get_control_rects(window)
        step()
        assert all(rects.get(control, rect) == rect for control, rect in get_control_rects(window).items())

    page_geometry = window.identify_tab.geometry(), window.centralWidget().geometry()
    window.tour.start_tour()
    wait_until_idle()
    apply_pending_layouts()
    assert window.tour.bar.isVisible()
    assert (window.identify_tab.geometry(), window.centralWidget().geometry()) == page_geometry


def test_notification_lasts_as_long_as_its_cause(empty_window, qtbot):
    banner = empty_window.notification_banner
    notifications = empty_window.context.notifications
    causes = ["unplugged"]
    notifications.posted.emit(Notification("Unplugged", is_warning=True, should_restore=lambda: bool(causes)))
    notifications.post_warning("No camera was found.")

    click_widget(empty_window.tab_bar, empty_window.tab_bar.tabRect(3).center())
    assert banner.text_label.text() == "Unplugged"
    QTest.keyClick(empty_window, Qt.Key.Key_1, Qt.KeyboardModifier.ControlModifier)
    assert empty_window.current_tab_name == "Identify"
    assert banner.isVisible()
    causes.clear()
    qtbot.waitUntil(banner.isHidden)


def test_exported_pages_contain_no_controls(small_gallery_window, wait_until_idle, monkeypatch):
    details_panel = small_gallery_window.identify_tab.details_panel
    rendered_controls = []
    monkeypatch.setattr(
        "ldmr_gui.app.widgets.figure_export._render_widget",
        lambda widget, painter: (rendered_controls.extend(list_controls(widget)), painter.end()),
    )
    for _ in iter_pages(details_panel):
        page = details_panel.tab_widget.currentWidget()
        controls = list_controls(page)
        render_figure(page, ".png")
        assert list_controls(page) == controls

    # The plots and the objective's terms accept the focus, and are the figure's content.
    assert {type(control).__module__.partition(".")[0] for control in rendered_controls} == {"ldmr_gui"}


def test_crowded_axes_draw_evenly_spaced_labels(qtbot):
    plot = BasePlot("Crowded")
    qtbot.addWidget(plot)
    plot.setRange(xRange=(0, 100), yRange=(0, 100))
    for side in ("left", "bottom"):
        plot.getAxis(side).setTicks([[(tick, str(tick)) for tick in range(100)]])
    plot.resize(300, 200)
    plot.grab()

    for side in ("left", "bottom"):
        ticks = [int(text) for _, _, text in get_tick_labels(plot.getAxis(side))]
        assert 5 < len(ticks) < 25
        assert len({second - first for first, second in pairwise(ticks)}) == 1


def test_assign_mnemonics_resolves_conflicts_and_keeps_ampersands(qtbot):
    menu = QMenu()
    for text in ("Open && close", "&Open", "&Other", "Sa&ve"):
        menu.addAction(text)

    assign_mnemonics(menu)

    assert [action.text() for action in menu.actions()] == ["Open && &close", "&Open", "O&ther", "Sa&ve"]
