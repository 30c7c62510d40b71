"""Correcting a label removes the app's own copy from the gallery, and no other image."""

import random
import shutil
import threading
from functools import partial

import pytest
from drives import create_tiny_gallery
from scenes import get_demo_path, read_demo_face
from ui_actions import click_button, find_menu_action, press_undo_shortcut, submit_name_dialog, type_name

from ldmr_gui.gallery import operations
from ldmr_gui.gallery.known_files import get_cached_image_id
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.gallery.transaction import run_transaction

PHOTO_PATH = get_demo_path(1, 8)


@pytest.fixture
def directory(tmp_path):
    return create_tiny_gallery(tmp_path / "gallery")


def list_images(directory):
    return sorted(path.relative_to(directory).as_posix() for path in directory.glob("[!.]*/*"))


def run_operation(directory, operation, *arguments):
    return run_transaction(directory, lambda transaction: operation(transaction, *arguments))


def test_relabeling_in_identify_tab_removes_only_own_copy(directory, empty_window, wait_until_idle, stub_file_dialogs):
    window = empty_window

    def submit_name(action_text, person):
        find_menu_action(window, action_text).trigger()
        submit_name_dialog(window, person)
        wait_until_idle()

    window.open_gallery(directory, [PHOTO_PATH])
    wait_until_idle()
    submit_name("Enroll…", "Ada")
    shutil.copy(PHOTO_PATH, directory / "Ada" / "mine.png")
    window.context.gallery_model.reload_gallery()
    wait_until_idle()
    submit_name("Label…", "Cleo")
    assert list_images(directory) == ["Ada/1.png", "Ada/mine.png", "Ben/1.png"]
    assert window.notification_banner.text_label.text() == (
        "Removed 1 mislabeled image from the gallery. The gallery still has 1 image under the previous label."
    )
    press_undo_shortcut(window)
    wait_until_idle()
    expected_images = ["Ada/1.png", "Ada/8.png", "Ada/mine.png", "Ben/1.png"]
    assert list_images(directory) == expected_images

    # Choosing files stores nothing until Save.
    click_button(window, "Add a person")
    dialog = window.gallery_actions.enrollment_dialog
    type_name(dialog.name_field, "Ben")
    stub_file_dialogs(get_demo_path(2, 2))
    click_button(dialog, "Choose files…")
    wait_until_idle()
    assert dialog.prompt_label.text() == "Nothing is stored until you save"
    assert list_images(directory) == expected_images


@pytest.mark.parametrize("origin", ["capture", "replaced file", "chosen again"])
def test_copy_is_removed_only_while_it_is_the_apps_own(directory, origin):
    image_id = "capture" if origin == "capture" else get_cached_image_id(PHOTO_PATH)
    source = read_demo_face(1, 8) if origin == "capture" else PHOTO_PATH
    run_operation(directory, operations.add_images, [EnrollmentImage(source, "Ada", labeled_image_id=image_id)])
    if origin == "replaced file":
        shutil.copy(get_demo_path(1, 9), directory / "Ada" / "8.png")
    elif origin == "chosen again":
        run_operation(directory, operations.add_images, [EnrollmentImage(source, "Ada")])
    run_operation(directory, operations.remove_mislabeled_copies, {(image_id, "Ada")})
    assert ("Ada/8.png" in list_images(directory)) == (origin != "capture")
    assert len(list_images(directory)) == 2 + (origin != "capture")


@pytest.mark.parametrize("seed", range(4))
def test_random_edits_keep_own_copies_distinct_from_user_images(directory, seed):
    """Every file is named 1.png at its source, so that moves and merges renumber them."""
    rng = random.Random(seed)
    names = ["Ada", "Ben", "Cleo"]
    own_ids = set()
    user_ids = set(map(get_cached_image_id, directory.glob("*/*.png")))
    for person_number in range(3, 15):
        source = get_demo_path(person_number, 1)
        image_id = get_cached_image_id(source)
        is_own = rng.random() < 0.5
        (own_ids if is_own else user_ids).add(image_id)
        image = EnrollmentImage(source, rng.choice(names), labeled_image_id=image_id if is_own else "")
        run_operation(directory, operations.add_images, [image])
        path = directory / rng.choice(list_images(directory))
        new_name = rng.choice([name for name in names if name != path.parent.name])
        edit = partial(run_operation, directory)
        match rng.randrange(4):
            case 0:
                edit(operations.rename_person, path.parent.name, new_name)
            case 1:
                edit(operations.move_images, [path], new_name)
            case 2:
                edit(operations.remove_person, path.parent.name).undo()
            case 3:
                edit(operations.rename_person, path.parent.name, new_name).undo().undo()
    entry_keys = {(image_id, name) for image_id in own_ids | user_ids for name in names}
    run_operation(directory, operations.remove_mislabeled_copies, entry_keys)
    assert {get_cached_image_id(directory / path) for path in list_images(directory)} == user_ids


def test_label_removes_copy_whose_enrollment_is_still_queued(directory, empty_window, wait_until_idle, qtbot):
    window = empty_window
    window.open_gallery(directory, [PHOTO_PATH])
    wait_until_idle()
    labels_submitted = threading.Event()
    window.context.gallery_editor.write_worker.submit_job(lambda _: labels_submitted.wait(60), lambda _: None)
    try:
        find_menu_action(window, "Enroll…").trigger()
        submit_name_dialog(window, "Ada")
        qtbot.waitUntil(lambda: "enrolling" in window.identify_tab.undo_stack.undoText(), timeout=60_000)
        find_menu_action(window, "Label…").trigger()
        submit_name_dialog(window, "Cleo")
    finally:
        labels_submitted.set()
    wait_until_idle()

    assert window.context.gallery_model.annotations.people == {"Cleo"}
    assert list_images(directory) == ["Ada/1.png", "Ben/1.png"]
