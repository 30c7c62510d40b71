"""The appearance log in the window: seeking, corrections, enrollment and export."""

import csv

import numpy as np
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from scenes import compose_photo, read_demo_face, save_video
from ui_actions import click_button, click_item, click_widget, find_menu_action, press_undo_shortcut, submit_name_dialog
from video_scenes import create_stationary_frames

from ldmr_gui.app.camera.appearance_panel import AppearanceLogDialog
from ldmr_gui.io.camera import VideoSource

TIMEOUT_MS = 60_000


def show_log_page(tab):
    tab_widget = tab.live_panel.tab_widget
    tab_bar = tab_widget.tabBar()
    QApplication.processEvents()
    click_widget(tab_bar, tab_bar.tabRect(tab_widget.indexOf(tab.appearance_panel)).center())
    assert tab.appearance_panel.isVisible()
    return tab.appearance_panel


def get_names(panel):
    model = panel.list_view.model()
    return [model.index(row).data().splitlines()[0] for row in range(model.rowCount())]


def read_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_video_log_seeks_enrolls_in_one_undo_step_and_exports_corrections(
    empty_window, small_gallery, wait_until_idle, stub_file_dialogs, tmp_path
):
    window = empty_window
    tab = window.identify_tab
    stream = tab.live_controller.stream
    window.context.gallery_model.open_gallery(small_gallery)
    wait_until_idle()
    images = [image for person in (30, 2, 30) for image in create_stationary_frames(read_demo_face(person, 1), 4)]
    tab.add_files([save_video(images, tmp_path / "a.avi", 4)])
    stream.set_paused(True)
    wait_until_idle()
    panel = show_log_page(tab)
    assert get_names(panel) == ["Unknown 1", "Person 02", "Unknown 1"]

    click_item(panel.list_view, 2)
    wait_until_idle()
    assert (stream.position_seconds, tab.live_panel.headline_label.text()) == (2, "Unknown 1")
    click_button(panel, "Enroll")
    submit_name_dialog(window, "Ada")
    wait_until_idle()
    assert len(window.context.gallery_model.gallery.faces_by_person["Ada"]) >= 2
    assert [appearance.person for appearance in tab.live_controller.timeline_model.appearances[::2]] == ["Ada", "Ada"]
    assert press_undo_shortcut(window) == "Undo enrolling Ada"
    wait_until_idle()
    assert not (small_gallery / "Ada").exists()
    assert (get_names(panel), tab.get_close_warning()) == (["Unknown 1", "Person 02", "Unknown 1"], "")

    click_item(panel.list_view, 1)
    QTest.keyClick(panel.list_view, Qt.Key.Key_F2)
    submit_name_dialog(window, "=Ben")
    wait_until_idle()
    assert tab.live_panel.headline_label.text() == "=Ben"
    assert "(a.avi) have not been exported" in tab.get_close_warning()
    stub_file_dialogs(tmp_path / "log.csv")
    find_menu_action(window, "Appearance log as CSV").trigger()
    wait_until_idle()
    assert [(row["name"], row["source"], row["start"]) for row in read_rows(tmp_path / "log.csv")] == [
        ("Unknown 1", "guess", "0.0"),
        ("'=Ben", "user", "1.0"),
        ("Unknown 1", "guess", "2.0"),
    ]
    assert tab.get_close_warning() == ""


def test_camera_log_outlives_stream_and_is_written_only_on_export(
    empty_window, small_gallery, install_fake_camera, qtbot, wait_until_idle, stub_file_dialogs, tmp_path, monkeypatch
):
    window = empty_window
    tab = window.identify_tab
    window.context.gallery_model.open_gallery(small_gallery)
    wait_until_idle()
    gallery_paths = sorted(small_gallery.rglob("*"))
    image = compose_photo((read_demo_face(5, 1), 320, 240, 240))
    install_fake_camera([image, image + np.uint8(1)] * 5000)
    monkeypatch.setattr("ldmr_gui.app.camera.stream.list_cameras", lambda: [VideoSource("Test camera", 99)])
    click_button(tab, "Camera")
    panel = show_log_page(tab)
    qtbot.waitUntil(lambda: get_names(panel) == ["Person 05"], timeout=TIMEOUT_MS)
    click_item(panel.list_view, 0)
    QTest.keyClick(panel.list_view, Qt.Key.Key_Delete)
    assert get_names(panel) == ["Unknown 1"]
    tab.live_controller.stream.stop_capture()
    assert "(Camera) have not been exported" in tab.get_close_warning()

    find_menu_action(window, "Appearance log…").trigger()
    stub_file_dialogs(tmp_path / "log.csv")
    click_button(window.findChild(AppearanceLogDialog), "Export")
    wait_until_idle()
    (row,) = read_rows(tmp_path / "log.csv")
    assert (row["probe"], row["name"], row["candidate"]) == ("Test camera", "Unknown 1", "Person 05")
    assert sorted(small_gallery.rglob("*")) == gallery_paths
