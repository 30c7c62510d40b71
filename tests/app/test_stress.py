"""Seeded random GUI tests and a leak test. LDMR_STRESS_ACTIONS and LDMR_STRESS_SEED set the length and the seed."""

import gc
import os
import random
import shutil
import tracemalloc
from collections import Counter
from weakref import WeakSet

import numpy as np
import psutil
import pytest
from networks import save_toy_network
from PySide6.QtCore import QCoreApplication, QEvent, QObject, QPoint, Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QAbstractButton,
    QAbstractItemView,
    QAbstractSpinBox,
    QApplication,
    QComboBox,
    QDialog,
    QFileDialog,
    QGraphicsView,
    QHeaderView,
    QSlider,
    QTabBar,
)
from scenes import (
    compose_photo,
    create_portrait,
    get_demo_path,
    iter_moving_frames,
    read_demo_face,
    save_image,
    save_video,
)
from ui_actions import click_widget, drag_mouse, find_menu_action, submit_name_dialog, type_name

from ldmr_gui.app.state import gallery_model
from ldmr_gui.app.widgets.crop_editor import CropEditor
from ldmr_gui.app.widgets.name_input import NameDialog, NameInput
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.operations import set_photo_directories
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.occlusion import occlude_face
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.io.camera import VideoSource
from ldmr_gui.io.video import open_video, play_video
from ldmr_gui.tracking import frame_selection

ACTION_COUNT = int(os.environ.get("LDMR_STRESS_ACTIONS", 400))
SEED = int(os.environ.get("LDMR_STRESS_SEED", 0))
# A short run still allocates memory for features on their first use.
MAX_GROWTH_MB_PER_CHECK = 2 if ACTION_COUNT >= 2000 else 150
PERSON_NAMES = ["Ada", "Person 02", "<b>x</b>", "=1+1", "y" * 200, "שרה", "..", "CON", ""]
KEYS = [
    getattr(Qt.Key, f"Key_{name}") for name in ("Left", "Right", "Up", "Down", "Home", "End", "Plus", "Minus", "Space")
]


class RandomUser:
    """Performs seeded random actions on `window`. Its file dialogs return random paths in `directory`."""

    def __init__(self, window, directory, gallery, monkeypatch):
        self.window = window
        self.rng = random.Random(SEED)
        self.directory = directory
        self.gallery_directories = [gallery, directory / "photos", directory / "empty"]
        self.gallery_directories[2].mkdir()
        for person, image_number in [(5, 1), (5, 2), (6, 1)]:
            save_image(
                create_portrait(person, image_number), directory / "photos" / f"&amp;{person}" / f"{image_number}.jpg"
            )
        self.media_paths = [
            get_demo_path(2, 8),
            get_demo_path(30, 8),
            save_image(
                compose_photo((read_demo_face(5, 8), 400, 240, 280), (read_demo_face(2, 8), 130, 240, 220)),
                directory / "probes" / "two.jpg",
            ),
            save_image(compose_photo(), directory / "probes" / "wall.jpg"),
            gallery / "Person 03" / "1.png",
            save_video(
                iter_moving_frames([read_demo_face(5, 1), read_demo_face(5, 2), read_demo_face(6, 1)], 12),
                directory / "probes" / "film.avi",
            ),
        ]

        def stream_film(_camera, _resolution, progress, _find_again):
            with open_video(self.media_paths[-1]) as video:
                yield from play_video(video, progress)

        monkeypatch.setattr("ldmr_gui.app.camera.stream.list_cameras", lambda: [VideoSource("Test camera", 99)])
        monkeypatch.setattr("ldmr_gui.app.camera.stream.stream_camera", stream_film)
        directories = [*self.gallery_directories, directory / "probes"]
        choose = self.rng.choice
        (directory / "out").mkdir()
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_, **__: str(choose(directories)))
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (str(choose(self.media_paths)), ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_, **__: ([str(choose(self.media_paths))], ""))
        save_paths = [directory / "out" / "a", directory / "gone" / "a"]
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (str(choose(save_paths)), ""))

    def perform_random_action(self):
        weight_by_action = {
            self.click_button: 30,
            self.trigger_menu_action: 10,
            self.drag_on_view: 14,
            self.operate_control: 22,
            self.switch_tab: 8,
            self.type_random_name: 5,
            self.modify_gallery_file: 2,
            self.open_gallery: 2,
            self.undo_or_redo: 6,
        }
        action = self.rng.choices(list(weight_by_action), list(weight_by_action.values()))[0]
        action()

    def find_modal_widget(self):
        overlays = [dialog for dialog in self.window.findChildren(NameDialog) if dialog.isVisible()]
        return QApplication.activeModalWidget() or next(reversed(overlays), None)

    def choose_widget(self, *widget_types):
        """Return a random visible, enabled widget of one of `widget_types`, or None. A modal dialog takes priority."""
        dialogs = [widget for widget in self.window.findChildren(QDialog) if widget.isVisible()]
        top_level = self.find_modal_widget() or self.rng.choice([self.window, *dialogs[-1:] * 2])
        candidates = [
            widget
            for widget_type in widget_types
            for widget in top_level.findChildren(widget_type)
            if widget.window() is top_level.window()
        ]
        candidates = [
            widget
            for widget in candidates
            if widget.isVisible() and widget.isEnabled() and not isinstance(widget, QHeaderView)
        ]
        return self.rng.choice(candidates) if candidates else None

    def choose_point(self, widget):
        return QPoint(self.rng.randint(1, max(1, widget.width() - 2)), self.rng.randint(1, max(1, widget.height() - 2)))

    def click_button(self):
        button = self.choose_widget(QAbstractButton)
        if button:
            menu = getattr(button, "menu", lambda: None)()
            if menu:
                menu.aboutToShow.emit()
                self.trigger_random_action(menu.actions())
            else:
                click_widget(button)

    def trigger_menu_action(self):
        if not self.find_modal_widget():
            self.trigger_random_action(
                [action for menu in self.window.menuBar().actions() for action in menu.menu().actions()]
            )

    def trigger_random_action(self, actions):
        enabled_actions = [
            action for action in actions if action.text() and action.isEnabled() and action.text() != "&Quit"
        ]
        if enabled_actions:
            self.rng.choice(enabled_actions).trigger()

    def drag_on_view(self):
        target = self.choose_widget(CropEditor, QGraphicsView)
        if target:
            surface = target.viewport() if isinstance(target, QGraphicsView) else target
            drag_mouse(surface, *(self.choose_point(surface) for _ in range(self.rng.randint(1, 4))))
            QTest.keyClick(target, self.rng.choice(KEYS))

    def operate_control(self):
        control = self.choose_widget(QSlider, QComboBox, QAbstractSpinBox, QAbstractItemView)
        if isinstance(control, QAbstractItemView):
            click_widget(control.viewport(), self.choose_point(control.viewport()))
        if control:
            QTest.keyClick(control, self.rng.choice(KEYS[:6]))

    def switch_tab(self):
        tab_bar = self.choose_widget(QTabBar)
        if tab_bar:
            click_widget(tab_bar, tab_bar.tabRect(self.rng.randrange(tab_bar.count())).center())

    def type_random_name(self):
        name_input = self.choose_widget(NameInput)
        if name_input:
            type_name(name_input, self.rng.choice(PERSON_NAMES))

    def modify_gallery_file(self):
        paths = sorted(self.rng.choice(self.gallery_directories).glob("*/*.*g"))
        if paths:
            path = self.rng.choice(paths)
            try:
                self.rng.choice(
                    [path.unlink, lambda: path.write_bytes(b"corrupt"), lambda: shutil.copy(get_demo_path(9, 1), path)]
                )()
            except FileNotFoundError:  # The application has just moved the file.
                return

    def undo_or_redo(self):
        if not self.find_modal_widget():
            find_menu_action(self.window, self.rng.choice(["Undo", "Undo", "Redo"])).trigger()

    def open_gallery(self):
        self.window.context.gallery_model.open_gallery(self.rng.choice(self.gallery_directories))


def assert_prediction_is_current(window):
    current_probe = window.identify_tab.current_probe
    recognizer = window.context.recognition_model.recognizer
    if current_probe.live_token or not (
        recognizer and current_probe.image is not None and current_probe.scene.selected_crop
    ):
        assert current_probe.live_token or current_probe.explanation is None
    elif current_probe.explanation:
        recognizer = window.context.recognition_model.recognizer_provider(current_probe.probe.recognizer_config)
        expected = recognizer.identify(
            occlude_face(current_probe.probe.faces[current_probe.scene.selected_index], current_probe.scene.occlusions)
        )
        assert current_probe.explanation.result.residuals == pytest.approx(expected.residuals, rel=1e-3)
        assert window.identify_tab.prediction_model.get_prediction(current_probe.key).person == expected.person
    else:
        assert current_probe.no_prediction_reason != "Identifying…"


@pytest.mark.usefixtures("model_hub")
def test_random_actions_cause_no_crash_stale_prediction_or_leak(
    small_gallery_window, small_gallery, tmp_path, monkeypatch, qtbot, wait_until_idle
):
    monkeypatch.setattr(gallery_model, "POLL_INTERVAL_SECONDS", 0.3)
    monkeypatch.setattr(frame_selection, "POSE_DURATION_SECONDS", 0.1)
    user = RandomUser(small_gallery_window, tmp_path, small_gallery, monkeypatch)
    rss_megabytes = []
    live_objects = WeakSet()
    context = small_gallery_window.context
    context.recognition_model.recognizer_changed.connect(
        lambda: live_objects.update(filter(None, [context.gallery_model.gallery, context.recognition_model.recognizer]))
    )
    for action_number in range(1, ACTION_COUNT + 1):
        user.perform_random_action()
        qtbot.wait(user.rng.choice([1, 1, 1, 5, 20, 80]))
        # The last check is skipped, so that the fixture closes the window while jobs are running.
        if action_number % 50 == 0 and action_number < ACTION_COUNT:
            for worker in small_gallery_window.context.jobs.visible_workers:
                worker.cancel_jobs()
            wait_until_idle()
            assert_prediction_is_current(small_gallery_window)
            gc.collect()
            rss_megabytes.append(psutil.Process().memory_info().rss // 10**6)
            assert len(live_objects) <= 6
    print("Megabytes in use:", *rss_megabytes)
    assert np.median(np.diff(rss_megabytes[len(rss_megabytes) // 2 :])) < MAX_GROWTH_MB_PER_CHECK


@pytest.mark.slow
def test_workflow_repetition_leaks_no_memory_or_qobjects(
    small_gallery_window, small_gallery, tmp_path, wait_until_idle, qtbot
):
    gallery_model = small_gallery_window.context.gallery_model
    other_gallery = shutil.copytree(small_gallery, tmp_path / "other")
    current_probe = small_gallery_window.identify_tab.current_probe
    graph_tab = small_gallery_window.show_tab("Graph")
    curves_page = small_gallery_window.show_tab("Robustness").show_page("Accuracy curves")
    curves_page.method_picker.set_selected_methods(["crc"])
    curves_page.occlusion_step_spinbox.setValue(45)

    def run_round_and_measure():
        for directory in other_gallery, small_gallery:
            gallery_model.open_gallery(directory)
            wait_until_idle()
        for tab_name, action in [
            ("Identify", toggle_occlusion),
            ("Graph", graph_tab.model.start_build),
            ("Robustness", curves_page.start_experiment),
        ]:
            small_gallery_window.show_tab(tab_name)
            action()
            wait_until_idle()
        qtbot.wait(100)
        # Each layout pass of a QMainWindow leaves a stopped QPropertyAnimation that awaits `deleteLater`. On a slow
        # machine, a pass can run in the last iteration of the wait.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
        gc.collect()
        return tracemalloc.get_traced_memory()[0], len(small_gallery_window.findChildren(QObject))

    def toggle_occlusion():
        current_probe.set_occlusions(() if current_probe.scene.occlusions else (create_accessory("mask"),))

    run_round_and_measure()  # Warm-up: imports and creates what later rounds reuse.
    tracemalloc.start()
    try:
        byte_growth, object_growth = np.diff([run_round_and_measure() for _ in range(5)], axis=0).T
    finally:
        tracemalloc.stop()
    assert np.median(byte_growth) < 100_000  # One leaked copy of this gallery's faces would take 280 kB.
    assert np.median(object_growth) <= 0


def test_random_photo_labeling_stays_consistent_and_is_fully_undoable(
    empty_window, tmp_path, monkeypatch, qtbot, wait_until_idle
):
    album = tmp_path / "album"
    gallery = tmp_path / "gallery"
    rng = random.Random(SEED)
    for image_number in range(1, 5):
        for person in range(2, 8):
            save_image(read_demo_face(person, image_number), album / f"{person}-{image_number}.png")
        save_image(
            compose_photo(
                (read_demo_face(5, image_number), 170, 240, 240), (read_demo_face(2, image_number), 470, 240, 240)
            ),
            album / f"{image_number}.png",
        )
    gallery.mkdir()
    run_transaction(gallery, lambda transaction: set_photo_directories(transaction, [album]))
    gallery_model = empty_window.context.gallery_model
    gallery_model.set_models(Models.load(face_network=save_toy_network(tmp_path / "toy.onnx")))
    gallery_model.open_gallery(gallery)
    tab = empty_window.show_photos_tab()
    wait_until_idle()
    page = tab.page
    initial_clusters = tab.model.partition.clusters
    for _ in range(ACTION_COUNT // 5):
        page.category_tab_bar.setCurrentIndex(rng.choice([0, 0, 1, 2, 3]))
        keys = [key for row in page.grid_view.grid_model.rows for key in row[1:]]
        if keys and rng.random() < 0.6:
            page.grid_view.select_keys(rng.choices(keys, k=rng.randint(1, 4)))
        undo_actions = find_menu_action(empty_window, "Undo"), find_menu_action(empty_window, "Redo")
        rng.choice(
            [
                *page.review_actions.selection_actions,
                page.review_actions.label_action,
                *page.navigation_actions,
                *undo_actions,
            ]
        ).trigger()
        if any(dialog.isVisible() for dialog in empty_window.findChildren(NameDialog)):
            submit_name_dialog(empty_window, rng.choice(["Ada", "Ben", "=1+1"]))
        qtbot.wait(rng.choice([0, 0, 5, 40]))
    wait_until_idle()
    partition = tab.model.partition
    person_groups = [
        [*partition.labeled.get(name, ()), *partition.suggested.get(name, ())] for name in gallery_model.people
    ]
    occurrence_counts = Counter(
        key for keys in [*person_groups, *partition.clusters, partition.singletons, partition.ignored] for key in keys
    )
    assert occurrence_counts == Counter(partition.face_clusters.faces.keys())
    assert all(len({key.image_id for key in keys}) == len(keys) for keys in [*person_groups, *partition.clusters])
    for entry in gallery_model.gallery.entries:
        assert gallery_model.annotations.find_annotation(entry.image_id, entry.crop).label == entry.person
    while (undo_action := find_menu_action(empty_window, "Undo")).isEnabled():
        undo_action.trigger()
    wait_until_idle()
    assert list(gallery_model.annotations) == []
    assert gallery_model.gallery.entries == ()
    assert tab.model.partition.clusters == initial_clusters
