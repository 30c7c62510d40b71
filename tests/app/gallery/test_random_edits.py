"""Seeded random edits to two galleries, compared with a reference model of their expected contents."""

import copy
import os
import random
import shutil
from dataclasses import dataclass, field

import pytest
from PySide6.QtWidgets import QMessageBox
from scenes import get_demo_path
from ui_actions import (
    click_button,
    click_item,
    click_review_item,
    drag_on_face,
    find_menu_action,
    press_undo_shortcut,
    submit_name_dialog,
)

from ldmr_gui import load_gallery
from ldmr_gui.app.main_window import MainWindow
from ldmr_gui.face_analysis.extraction import read_image_id
from ldmr_gui.gallery.annotation_store import load_annotations
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP

EDIT_COUNT = int(os.environ.get("LDMR_STRESS_ACTIONS", 400)) // 5
SEED = int(os.environ.get("LDMR_STRESS_SEED", 0))
NAMES = ["Ada", "Ben", "Cleo", "Dan", "=1+1", "שרה"]


@dataclass
class GalleryState:
    """A gallery's enrolled labels, manual crops and annotated labels."""

    person_by_image_id: dict
    crop_by_image_id: dict = field(default_factory=dict)
    label_by_image_id: dict = field(default_factory=dict)

    @classmethod
    def from_directory(cls, directory):
        gallery = load_gallery(directory)
        assert not gallery.skipped
        assert len({entry.image_id for entry in gallery.entries}) == len(gallery.entries)
        return cls(
            {entry.image_id: entry.person for entry in gallery.entries},
            {entry.image_id: entry.crop for entry in gallery.entries if entry.crop != FULL_IMAGE_CROP},
            {annotation.image_id: annotation.person for annotation in load_annotations(directory)},
        )

    def rename_person(self, person, new_name):
        """Relabel the images of `person` as `new_name`, or unenroll them and keep the labels if it is None."""
        for labels in (self.person_by_image_id, self.label_by_image_id if new_name else {}):
            for image_id in [image_id for image_id, label in labels.items() if label == person]:
                if new_name:
                    labels[image_id] = new_name
                else:
                    del labels[image_id]
        self.crop_by_image_id = {
            image_id: crop for image_id, crop in self.crop_by_image_id.items() if image_id in self.person_by_image_id
        }


class RandomEditor:
    """Drives a main window with random edits, and tracks the expected `GalleryState` of both galleries."""

    def __init__(self, tmp_path, qtbot):
        self.rng = random.Random(SEED)
        self.qtbot = qtbot
        self.directories = [tmp_path / "one", tmp_path / "two"]
        for directory in self.directories:
            for person_number, name in enumerate(NAMES[:3], 1):
                (directory / name).mkdir(parents=True)
                for image_number in (1, 2):
                    shutil.copy(get_demo_path(person_number, image_number), directory / name)
        self.probes = [
            shutil.copy(get_demo_path(person_number, 8), tmp_path / f"{person_number}.png")
            for person_number in range(11, 21)
        ]
        self.expected_states = {directory: GalleryState.from_directory(directory) for directory in self.directories}
        self.all_enrolled_ids = {
            directory: set(self.expected_states[directory].person_by_image_id) for directory in self.directories
        }
        self.open_window()

    def open_window(self):
        self.window = MainWindow()
        self.undo_stack = []
        self.redo_stack = []
        self.crashes = []
        self.window.context.jobs.crashed.connect(self.crashes.append)
        self.window.show()
        self.window.open_gallery(self.rng.choice(self.directories), self.probes)

    def wait_until_idle(self):
        self.qtbot.waitUntil(lambda: not self.window.context.jobs.is_busy, timeout=60_000)
        assert not self.crashes

    def apply_random_edit(self):
        """Start a random edit, then perform up to two random actions without waiting for it to finish."""
        self.wait_until_idle()
        directory = self.window.context.gallery_model.gallery.directory
        expected = self.expected_states[directory]
        previous_state = copy.deepcopy(self.expected_states[directory])
        edits = [self.label_probe, self.enroll_probe, self.rename_person, self.remove_person, self.crop_image]
        (apply_edit,) = self.rng.choices(edits, weights=[3, 4, 3, 1, 2])
        apply_edit(expected)
        self.all_enrolled_ids[directory] |= set(expected.person_by_image_id)
        if expected != previous_state:
            self.undo_stack = [*self.undo_stack, (directory, previous_state)]
            self.redo_stack = []
        for _ in range(self.rng.randrange(3)):
            actions = [self.undo_edit, self.redo_edit, self.switch_gallery, self.undo_in_other_tab, self.reopen_window]
            (perform_action,) = self.rng.choices(actions, weights=[5, 5, 5, 1, 1])
            perform_action()

    def assert_expected_state(self):
        self.wait_until_idle()
        for directory in self.directories:
            assert GalleryState.from_directory(directory) == self.expected_states[directory]
            assert {read_image_id(path) for path in directory.rglob("*.png")} == self.all_enrolled_ids[directory]
        gallery_model = self.window.context.gallery_model
        expected = self.expected_states[gallery_model.gallery.directory]
        assert {entry.image_id: entry.person for entry in gallery_model.gallery.entries} == expected.person_by_image_id
        assert {
            annotation.image_id: annotation.person for annotation in gallery_model.annotations
        } == expected.label_by_image_id

    def trigger_action(self, action_text):
        """Trigger the menu action `action_text`, and sometimes switch galleries while its prompt is open."""
        find_menu_action(self.window, action_text).trigger()
        if self.rng.random() < 0.3:
            self.switch_gallery()
            self.wait_until_idle()

    def select_random_probe(self, excluded_ids):
        """Click a probe whose image id is not in `excluded_ids`. Return that id, or None if there is no such probe."""
        tab = self.window.identify_tab
        assert len(tab.probe_list.probes_by_id) == len(self.probes)
        probes = [probe for probe in tab.probe_list.probes_by_id.values() if probe.image_id not in excluded_ids]
        if not probes:
            return None
        self.qtbot.waitUntil(lambda: tab.filmstrip_view.grid_model.column_count == len(self.probes))
        probe = self.rng.choice(probes)
        click_review_item(tab.filmstrip_view, probe.probe_id)
        return probe.image_id

    def select_random_person(self, expected):
        """Click an enrolled person. Return their name, or None if the gallery is empty."""
        if not expected.person_by_image_id:
            return None
        person = self.rng.choice(sorted(expected.person_by_image_id.values()))
        people_view = self.window.gallery_panel.people_view
        click_item(people_view, people_view.model().stringList().index(person), 0)
        return person

    def label_probe(self, expected, action_text="Label…", excluded_ids=()):
        image_id = self.select_random_probe(excluded_ids)
        if image_id:
            self.trigger_action(action_text)
            name = self.rng.choice(NAMES)
            submit_name_dialog(self.window, name)
            if expected.person_by_image_id.get(image_id) == expected.label_by_image_id.get(image_id) != name:
                expected.person_by_image_id.pop(image_id, None)  # a corrected label removes the app's copy
                expected.crop_by_image_id.pop(image_id, None)
            expected.label_by_image_id[image_id] = name
        return image_id

    def enroll_probe(self, expected):
        image_id = self.label_probe(expected, "Enroll…", expected.person_by_image_id)
        if image_id:
            expected.person_by_image_id[image_id] = expected.label_by_image_id[image_id]
            dialog = self.window.identify_tab.review_actions.check_dialog
            self.qtbot.waitUntil(lambda: dialog.isVisible() or not dialog.model.has_requests, timeout=60_000)
            if dialog.isVisible():
                if dialog.staging_view.toggle_flagged_button.isVisible():
                    click_button(dialog, "Keep all")
                click_button(dialog, "Save 1 image")

    def rename_person(self, expected):
        person = self.select_random_person(expected)
        if person:
            self.trigger_action("Rename")
            name = self.rng.choice(NAMES)
            submit_name_dialog(self.window, name)
            if any(message_box.isVisible() for message_box in self.window.findChildren(QMessageBox)):
                click_button(self.window, "Merge")
            expected.rename_person(person, name)

    def remove_person(self, expected):
        person = self.select_random_person(expected)
        if person:
            self.trigger_action("Remove…")
            click_button(self.window, "Remove")
            expected.rename_person(person, None)

    def crop_image(self, expected):
        if self.select_random_person(expected):
            find_menu_action(self.window, "Show images").trigger()
            self.wait_until_idle()
            dialog = self.window.gallery_actions.images_dialog
            drag_on_face(dialog.photo_view, (0.3, 0.3), (self.rng.uniform(0.7, 0.8), self.rng.uniform(0.7, 0.8)))
            expected.crop_by_image_id[dialog.current_item.face.image_id] = dialog.photo_view.selected_crop
            if dialog.photo_view.selected_crop != dialog.current_item.crop:
                click_button(dialog, "Keep this crop")
            click_button(dialog, "Close")

    def undo_edit(self):
        assert (press_undo_shortcut(self.window) != "Undo") == bool(self.undo_stack)
        self.restore_state(self.undo_stack, self.redo_stack)

    def redo_edit(self):
        find_menu_action(self.window, "Redo").trigger()
        self.restore_state(self.redo_stack, self.undo_stack)

    def restore_state(self, source_stack, target_stack):
        """Pop an expected state from `source_stack`, and push the state that it replaces onto `target_stack`."""
        if source_stack:
            directory, state = source_stack.pop()
            target_stack.append((directory, self.expected_states[directory]))
            self.expected_states[directory] = state

    def undo_in_other_tab(self):
        self.window.show_tab("Graph")
        assert press_undo_shortcut(self.window) == "Undo"
        self.window.show_tab("Identify")

    def switch_gallery(self):
        self.window.context.gallery_model.open_gallery(self.rng.choice(self.directories))

    def reopen_window(self):
        self.window.close()
        self.qtbot.waitUntil(self.window.isHidden, timeout=60_000)
        self.window.deleteLater()
        self.open_window()


@pytest.mark.slow
def test_random_edits_lose_no_image_crop_or_label(tmp_path, qtbot):
    editor = RandomEditor(tmp_path, qtbot)
    try:
        for _ in range(EDIT_COUNT):
            editor.apply_random_edit()
            editor.assert_expected_state()
    finally:
        editor.window.shut_down()
        editor.window.deleteLater()
