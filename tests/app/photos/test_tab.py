"""The Photos tab, through the main window."""

import json
import random
import shutil
import subprocess
import threading
from collections import Counter

import pytest
from networks import save_toy_network
from PySide6.QtCore import Qt, QUrl
from PySide6.QtGui import QDesktopServices, QGuiApplication
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QMessageBox
from scenes import compose_photo, create_portrait, get_demo_path, read_demo_face, save_image
from ui_actions import (
    click_button,
    click_item,
    click_review_item,
    click_widget,
    find_menu_action,
    press_undo_shortcut,
    submit_name_dialog,
)

from ldmr_gui.app.gallery.images_dialog import GalleryImagesDialog
from ldmr_gui.app.photos import model as photos_model
from ldmr_gui.app.photos.actions import MAX_ENROLLED_PER_PERSON
from ldmr_gui.app.review.confirm_dialog import ConfirmPredictionsDialog
from ldmr_gui.app.state import gallery_model
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.network import FaceNetwork
from ldmr_gui.gallery import photo_collection
from ldmr_gui.gallery.annotation_store import load_annotations
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.io.xmp import read_regions, write_sidecar

CTRL = Qt.KeyboardModifier.ControlModifier
IMAGE_COUNT_BY_PERSON = {2: 7, 4: 6, 5: 4, 6: 3}


@pytest.fixture(scope="module")
def toy_models(tmp_path_factory):
    return Models(network=FaceNetwork.load(save_toy_network(tmp_path_factory.mktemp("toy") / "toy.onnx")))


@pytest.fixture
def photo_directory(tmp_path):
    """Photos named "<person>-<image>.png". Only the tests read the true label from the file name."""
    for person, count in IMAGE_COUNT_BY_PERSON.items():
        for image_number in range(1, count + 1):
            directory = tmp_path / "album" / ["2019", "2020", "misc"][image_number % 3]
            directory.mkdir(parents=True, exist_ok=True)
            shutil.copy(get_demo_path(person, image_number), directory / f"{person}-{image_number}.png")
    return tmp_path / "album"


class PhotosTabDriver:
    """Operates the Photos tab of `window` with simulated mouse and keyboard input."""

    def __init__(self, window, wait_until_idle, stub_file_dialogs, monkeypatch, gallery_directory):
        self.window = window
        self.wait_until_idle = wait_until_idle
        self.stub_file_dialogs = stub_file_dialogs
        self.monkeypatch = monkeypatch
        self.gallery_directory = gallery_directory

    def start_collection(self, photo_directory, models):
        """Create a gallery for `photo_directory` with the "Start from photos" button, and return this driver."""
        self.window.context.gallery_model.set_models(models)
        self.wait_until_idle()
        self.stub_file_dialogs(photo_directory)
        self.monkeypatch.setattr(
            "ldmr_gui.app.photos.directory_controller.prompt_new_directory", lambda *_: self.gallery_directory
        )
        click_button(self.window.gallery_panel, "Start from photos")
        self.wait_until_idle()
        return self

    @property
    def tab(self):
        return self.window.show_photos_tab()

    @property
    def partition(self):
        return self.tab.model.partition

    @property
    def grid_view(self):
        return self.tab.page.grid_view

    def list_file_stems(self, face_ids):
        return sorted(self.partition.face_clusters.faces[face_id].path.stem for face_id in face_ids)

    def count_true_labels(self, groups):
        """Return, for each group of face ids, the number of faces per true label."""
        return [Counter(stem.split("-")[0] for stem in self.list_file_stems(face_ids)) for face_ids in groups]

    def press_key(self, key, modifier=Qt.KeyboardModifier.NoModifier):
        self.window.activateWindow()
        QTest.qWaitForWindowActive(self.window)
        QTest.keyClick(self.window.focusWidget(), key, modifier)
        self.wait_until_idle()

    def label_selection(self, name):
        self.press_key(name[0])
        submit_name_dialog(self.window, name)
        self.wait_until_idle()

    def show_category(self, title):
        tab_bar = self.tab.page.category_tab_bar
        titles = [tab_bar.tabText(index).partition(" (")[0] for index in range(tab_bar.count())]
        click_widget(tab_bar, tab_bar.tabRect(titles.index(title)).center())
        self.grid_view.setFocus()

    def undo_step(self):
        undo_text = press_undo_shortcut(self.window)
        self.wait_until_idle()
        return undo_text

    def count_enrolled_images(self):
        return {
            person: len(faces) for person, faces in self.window.context.gallery_model.gallery.faces_by_person.items()
        }


@pytest.fixture
def new_driver(empty_window, wait_until_idle, stub_file_dialogs, monkeypatch, tmp_path):
    """A driver whose window has no gallery yet."""
    return PhotosTabDriver(empty_window, wait_until_idle, stub_file_dialogs, monkeypatch, tmp_path / "My people")


@pytest.fixture
def driver(new_driver, photo_directory, toy_models):
    """A driver whose window has clustered `photo_directory`."""
    return new_driver.start_collection(photo_directory, toy_models)


def test_preview_never_shows_the_previous_face(driver):
    panel = driver.tab.page.photo_panel
    assert not panel.photo_view.image.isNull()

    driver.tab.page.navigation_actions[0].trigger()
    assert panel.photo_view.image.isNull()
    driver.wait_until_idle()
    assert not panel.photo_view.image.isNull()

    driver.show_category("Left unlabeled")
    assert panel.photo_view.image.isNull() and not panel.title_label.text()


def read_files(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_keyboard_labels_clusters_and_enrolls_without_modifying_photos(new_driver, photo_directory, toy_models):
    original_files = read_files(photo_directory)
    driver = new_driver.start_collection(photo_directory, toy_models)
    assert driver.count_true_labels(driver.partition.clusters) == [
        {str(person): count} for person, count in IMAGE_COUNT_BY_PERSON.items()
    ]
    for person in IMAGE_COUNT_BY_PERSON:
        driver.label_selection(f"P{person}")
    assert list(driver.partition.labeled) == [f"P{person}" for person in IMAGE_COUNT_BY_PERSON]
    assert driver.count_true_labels(driver.partition.labeled.values()) == [
        {str(person): count} for person, count in IMAGE_COUNT_BY_PERSON.items()
    ]
    assert driver.count_enrolled_images() == {
        f"P{person}": min(count, MAX_ENROLLED_PER_PERSON) for person, count in IMAGE_COUNT_BY_PERSON.items()
    }
    assert len(list(load_annotations(driver.gallery_directory))) == sum(IMAGE_COUNT_BY_PERSON.values())
    assert read_files(photo_directory) == original_files

    assert driver.undo_step() == "Undo labeling 3 faces as P6"
    assert "P6" not in driver.count_enrolled_images()
    assert driver.count_true_labels(driver.partition.clusters) == [{"6": 3}]
    driver.press_key(Qt.Key.Key_Z, CTRL | Qt.KeyboardModifier.ShiftModifier)
    assert driver.count_enrolled_images()["P6"] == len(driver.partition.labeled["P6"]) == 3

    click_item(driver.window.gallery_panel.people_view, 0, 0)
    displayed_ids = [face_id for row in driver.grid_view.grid_model.rows for face_id in row[1:]]
    assert driver.count_true_labels([displayed_ids]) == [{"2": 7}]


def test_names_typed_without_pause_label_consecutive_clusters(driver, qtbot):
    for character in "Amelie\rBen\r":
        # Keys sent to the native window are subject to modal blocking and shortcuts, as real ones are.
        QTest.keyClick(driver.window.windowHandle(), Qt.Key.Key_Return if character == "\r" else character)
    qtbot.waitUntil(lambda: driver.window.context.gallery_model.annotations.people == {"Amelie", "Ben"}, timeout=60_000)
    driver.wait_until_idle()


def test_cluster_merge_and_split_are_undoable(driver):
    original_clusters = driver.count_true_labels(driver.partition.clusters)
    click_review_item(driver.grid_view, driver.partition.clusters[2][0])
    click_review_item(driver.grid_view, driver.partition.clusters[3][0], CTRL)
    driver.press_key(Qt.Key.Key_F7)
    assert driver.count_true_labels([driver.grid_view.selected_keys]) == [{"5": 4, "6": 3}]
    driver.press_key(Qt.Key.Key_F6)
    assert driver.count_true_labels(driver.partition.clusters) == original_clusters
    first_id, second_id = driver.partition.clusters[0][:2]
    click_review_item(driver.grid_view, first_id)
    click_review_item(driver.grid_view, second_id, CTRL)
    driver.press_key(Qt.Key.Key_F6)
    assert [len(face_ids) for face_ids in driver.partition.clusters] == [6, 5, 4, 3, 2]
    assert driver.undo_step() == "Undo splitting a cluster"
    assert driver.undo_step() == "Undo splitting a cluster"
    assert driver.undo_step() == "Undo merging 2 clusters"
    assert driver.count_true_labels(driver.partition.clusters) == original_clusters


def test_outlier_is_not_suggested_and_ignored_faces_can_be_restored(driver):
    outlier = driver.partition.clusters[0][-1]
    click_review_item(driver.grid_view, outlier)
    driver.press_key(Qt.Key.Key_Delete)
    driver.label_selection("Ada")
    assert len(driver.partition.labeled["Ada"]) == 6
    assert driver.partition.suggested == {}
    assert driver.partition.singletons == [outlier]
    driver.press_key(Qt.Key.Key_Down, CTRL)
    driver.press_key(Qt.Key.Key_F4)
    assert driver.count_true_labels([driver.partition.ignored]) == [{"5": 4}]
    driver.show_category("Left unlabeled")
    click_button(driver.tab, "Clear label")
    driver.wait_until_idle()
    assert len(driver.partition.ignored) == 3


def test_suggestions_are_rejected_or_confirmed_after_a_preview(driver):
    click_review_item(driver.grid_view, driver.partition.clusters[0][0])
    driver.label_selection("Ada")
    assert driver.count_true_labels(driver.partition.suggested.values()) == [{"2": 6}]
    driver.show_category("Suggested")
    rejected_id = driver.partition.suggested["Ada"][0]
    click_review_item(driver.grid_view, rejected_id)
    driver.press_key(Qt.Key.Key_Delete)
    annotation = load_annotations(driver.gallery_directory).find_annotation(rejected_id.image_id, FULL_IMAGE_CROP)
    assert annotation.rejected_people == ("Ada",)
    click_button(driver.tab, "Accept high-confidence labels")
    dialog = driver.window.findChild(ConfirmPredictionsDialog)
    click_review_item(dialog.grid_view, dialog.items[0])
    click_button(dialog, "Exclude")
    click_button(dialog, "Accept")
    driver.wait_until_idle()
    assert len(driver.partition.labeled["Ada"]) == 5
    assert len(driver.partition.suggested["Ada"]) == 1
    assert driver.count_enrolled_images() == {"Ada": 5}


def test_label_correction_removes_mislabeled_gallery_image(driver):
    driver.press_key(Qt.Key.Key_Down, CTRL)
    driver.press_key(Qt.Key.Key_Down, CTRL)
    driver.label_selection("Ada")
    driver.show_category("Labeled")
    driver.label_selection("Ben")
    assert driver.count_enrolled_images() == {"Ada": 3, "Ben": 1}
    driver.undo_step()
    assert driver.count_enrolled_images() == {"Ada": 4}


def test_bulk_actions_create_their_items_in_jobs(driver, tmp_path, monkeypatch):
    driver.label_selection("Ada")
    actions = driver.tab.page.review_actions
    driver.window.show_tab("Identify")  # A visible grid creates items for painting.
    is_main_thread_by_call = []
    create_item = photos_model._create_item

    def record_thread(*arguments):
        is_main_thread_by_call.append(threading.current_thread() is threading.main_thread())
        return create_item(*arguments)

    monkeypatch.setattr(photos_model, "_create_item", record_thread)
    output_directory = tmp_path / "output"
    output_directory.mkdir()
    driver.stub_file_dialogs(output_directory)

    actions.copy_by_person_action.trigger()
    actions.enroll_labeled_action.trigger()

    assert not any(is_main_thread_by_call)
    driver.wait_until_idle()
    assert is_main_thread_by_call.count(False) == 2 * sum(IMAGE_COUNT_BY_PERSON.values())
    assert len(list((output_directory / "Ada").iterdir())) == IMAGE_COUNT_BY_PERSON[2]


def test_faces_in_one_photo_cannot_have_same_label(new_driver, toy_models, tmp_path):
    for image_number in (1, 2):
        save_image(create_portrait(5, image_number), tmp_path / "album" / f"{image_number}.png")
    save_image(
        compose_photo((read_demo_face(5, 1), 170, 240, 240), (read_demo_face(5, 2), 470, 240, 240)),
        tmp_path / "album" / "twice.png",
    )
    driver = new_driver.start_collection(tmp_path / "album", toy_models)
    assert len(driver.partition.face_clusters.faces) == 4
    driver.press_key(Qt.Key.Key_A, CTRL)
    driver.press_key(Qt.Key.Key_F7)
    assert "not merged" in driver.window.notification_banner.text_label.text()
    driver.label_selection("Ada")
    assert driver.list_file_stems(driver.partition.labeled["Ada"]) == ["1", "2", "twice"]
    assert driver.partition.suggested == {}
    driver.label_selection("Ada")
    assert len(driver.partition.labeled["Ada"]) == 3
    assert "never the same person" in driver.window.notification_banner.text_label.text()


def test_selected_people_show_their_shared_photos(new_driver, toy_models, tmp_path, monkeypatch):
    for name, people in {"both": (2, 5), "ada": (2,), "ben": (5,)}.items():
        faces = [(read_demo_face(person, len(people)), 170 if person == 2 else 470, 240, 240) for person in people]
        save_image(compose_photo(*faces), tmp_path / "album" / name / f"{name}.png")
    driver = new_driver.start_collection(tmp_path / "album", toy_models)
    page = driver.tab.page
    for name, is_left in ("Ada", True), ("Ben", False):
        driver.grid_view.select_keys(key for key in driver.tab.model.get_keys() if (key.x < 0.5) == is_left)
        page.review_actions.label_selection(name)
        driver.wait_until_idle()
    people_view = driver.window.gallery_panel.people_view
    assert people_view.model().index(0).data(Qt.ItemDataRole.AccessibleDescriptionRole) == "2 enrolled · 2 photos"

    driver.window.show_tab("Identify")
    click_item(people_view, 0, 0)
    second_row_center = people_view.visualRect(people_view.model().index(1)).center()
    QTest.mouseClick(people_view.viewport(), Qt.MouseButton.LeftButton, CTRL, second_row_center)
    assert page.photo_list_view.isVisible()
    assert page.photos_summary_label.text() == "1 photo of Ada and Ben."
    page.photo_list_view.grab()  # painting requests the thumbnails
    driver.wait_until_idle()
    assert page.photo_list_view._thumbnails.get_thumbnail(page.photo_list_view.current_face).shape[:2] == (270, 360)
    click_button(page, "Copy")
    photo_path = tmp_path / "album" / "both" / "both.png"
    assert QGuiApplication.clipboard().mimeData().urls() == [QUrl.fromLocalFile(photo_path)]
    QGuiApplication.clipboard().clear()
    opened_urls = []
    monkeypatch.setattr(QDesktopServices, "openUrl", lambda url: opened_urls.append(url) or True)
    click_button(page, "Show in folder")
    assert opened_urls == [QUrl.fromLocalFile(photo_path.parent)]

    click_item(people_view, 1, 0)
    assert [face.path.stem for face in page.photo_list_view.list_model.faces] == ["ben", "both"]


def test_new_photos_are_detected_and_directories_persist(new_driver, photo_directory, toy_models, qtbot, monkeypatch):
    monkeypatch.setattr(gallery_model, "POLL_INTERVAL_SECONDS", 0.05)
    new_driver.gallery_directory = photo_directory / "My people"  # the scan must skip its enrolled copies
    driver = new_driver.start_collection(photo_directory, toy_models)
    driver.label_selection("Ada")
    shutil.copy(get_demo_path(2, 8), photo_directory / "new.png")
    qtbot.waitUntil(lambda: bool(driver.partition.suggested), timeout=20_000)
    assert driver.list_file_stems(driver.partition.suggested["Ada"]) == ["new"]
    assert max(map(len, driver.partition.face_clusters.photos.paths_by_image_id.values())) == 1

    driver.window.open_gallery()
    driver.wait_until_idle()
    assert driver.partition is None
    monkeypatch.setattr(
        "ldmr_gui.face_analysis.extraction.read_picture",
        lambda *_: pytest.fail("read_picture was called for a cached photo"),
    )
    driver.window.context.gallery_model.open_gallery(driver.gallery_directory)
    driver.wait_until_idle()
    assert len(driver.partition.labeled["Ada"]) == 7
    assert len(driver.partition.face_clusters.faces) == 21
    face_id = driver.tab.model.get_keys()[0]
    driver.tab.model.set_cluster_overrides({face_id: None})
    forgotten_image_ids = []
    driver.window.context.gallery_editor.photo_directory_forgotten.connect(
        lambda _gallery, _directory, image_ids: forgotten_image_ids.extend(image_ids)
    )
    driver.tab._remove_directory(photo_directory)
    click_button(driver.window, "Forget")
    driver.wait_until_idle()
    assert forgotten_image_ids == [face_id.image_id]
    assert driver.partition is None


def test_removing_a_person_and_forgetting_a_directory_withdraw_only_own_regions(
    new_driver, photo_directory, toy_models
):
    paths = [photo_directory / "2020" / f"{person}-1.png" for person in IMAGE_COUNT_BY_PERSON]
    for path, name in zip(paths[:3], ["ada", "Ben", "Ada"], strict=True):
        sidecar = write_sidecar(path, [(FULL_IMAGE_CROP, name)])
    sidecar.write_text(sidecar.read_text("utf-8").replace("ldmr-gui", "other-app"), "utf-8")
    paths[3].with_suffix(".png.xmp").write_text("<x:xmpmeta")
    driver = new_driver.start_collection(photo_directory, toy_models)
    shutil.copytree(get_demo_path(1, 1).parent, driver.gallery_directory / "Ada")
    driver.window.context.gallery_model.reload_gallery()
    driver.wait_until_idle()
    messages = []
    driver.window.context.notifications.posted.connect(lambda notification: messages.append(notification.text))

    def read_names():
        return [[name for _, name in read_regions(path)] for path in paths[:3]]

    driver.window.context.selection.select_person("Ada")
    find_menu_action(driver.window, "Remove…").trigger()
    click_button(driver.window, "Also delete this label where this app wrote it to XMP sidecars")
    click_button(driver.window, "Remove")
    driver.wait_until_idle()
    assert read_names() == [[], ["Ben"], ["Ada"]]
    assert driver.list_file_stems(driver.partition.xmp_face_ids) == ["4-1", "5-1"]
    assert any("Deleted 1 label" in message and "6-1.png.xmp" in message for message in messages)

    driver.tab.directory_controller.remove_directory(photo_directory)
    click_button(driver.window, "Also delete the labels that this app wrote to its XMP sidecars")
    click_button(driver.window, "Forget")
    driver.wait_until_idle()
    assert read_names() == [[], [], ["Ada"]]
    assert driver.partition is None


def test_labels_are_imported_from_and_exported_to_xmp(new_driver, photo_directory, toy_models):
    write_sidecar(photo_directory / "2020" / "6-1.png", [(FULL_IMAGE_CROP, "AC/DC")])
    malformed_sidecar = photo_directory / "2020" / "2-1.png.xmp"
    malformed_sidecar.write_text("<x:xmpmeta")
    driver = new_driver.start_collection(photo_directory, toy_models)
    assert {name: driver.list_file_stems(face_ids) for name, face_ids in driver.partition.suggested.items()} == {
        "AC_DC": ["6-1"]
    }
    click_button(driver.tab, "1 skipped")
    dialog = driver.tab.findChild(GalleryImagesDialog)
    (item,) = dialog.model.items
    assert "2-1.png.xmp" in item.description
    assert not dialog.remove_button.isVisible()
    click_button(dialog, "Close")
    driver.label_selection("Zoë")
    for answer in ("Cancel", "Export"):
        assert len(list(photo_directory.rglob("*.xmp"))) == 2
        driver.press_key(Qt.Key.Key_E, CTRL)
        driver.wait_until_idle()
        (message_box,) = filter(QMessageBox.isVisible, driver.tab.findChildren(QMessageBox))
        assert "7 photos" in message_box.text()
        click_button(message_box, answer)
        driver.wait_until_idle()
    assert "6 XMP sidecars" in driver.window.notification_banner.text_label.text()
    assert "2-1.png" in driver.window.notification_banner.text_label.text()
    assert malformed_sidecar.read_text() == "<x:xmpmeta"
    assert [name for _, name in read_regions(photo_directory / "2020" / "6-1.png")] == ["AC/DC"]
    assert [name for _, name in read_regions(photo_directory / "misc" / "2-2.png")] == ["Zoë"]
    if shutil.which("exiftool"):
        output = subprocess.check_output(["exiftool", "-j", "-RegionName", photo_directory / "misc" / "2-2.png.xmp"])
        assert json.loads(output)[0]["RegionName"] == "Zoë"


def test_graph_actions_show_selected_people_or_all_faces(driver, qtbot):
    driver.label_selection("Ada")
    driver.label_selection("Ben")
    driver.show_category("Labeled")
    driver.tab.page.graph_actions[1].trigger()
    graph = driver.window.show_tab("Graph").model
    qtbot.waitUntil(lambda: graph.request is not None)
    driver.wait_until_idle()
    assert Counter(graph.propagation_result.labels) == {"Ada": 7}
    assert not graph.is_stale
    driver.tab.page.graph_actions[0].trigger()
    driver.wait_until_idle()
    assert len(graph.propagation_result.faces) == sum(IMAGE_COUNT_BY_PERSON.values())


@pytest.mark.parametrize("subdirectory", ["", "misc"], ids=["nested", "flat"])
def test_open_gallery_on_unlabeled_photos_offers_new_collection(new_driver, photo_directory, toy_models, subdirectory):
    gallery_model = new_driver.window.context.gallery_model
    gallery_model.set_models(toy_models)
    gallery_model.open_gallery(photo_directory / subdirectory)
    new_driver.wait_until_idle()
    assert gallery_model.gallery is None
    new_driver.stub_file_dialogs(new_driver.gallery_directory)
    click_button(new_driver.window, "Start from these photos")
    new_driver.wait_until_idle()
    assert gallery_model.gallery.directory == new_driver.gallery_directory
    assert gallery_model.photo_directories == (photo_directory / subdirectory,)
    assert new_driver.grid_view.isVisible()


def test_photo_directory_can_be_opened_as_gallery(empty_window, photo_directory, wait_until_idle):
    empty_window.context.gallery_model.open_gallery(photo_directory)
    wait_until_idle()
    click_button(empty_window, "Open as a gallery")
    wait_until_idle()
    gallery = empty_window.context.gallery_model.gallery
    assert gallery.people == ["2019", "2020", "misc"]
    assert "do not look like people" in gallery.skipped[0].reason


def test_tab_offers_download_when_network_is_missing(new_driver, photo_directory, toy_models, monkeypatch):
    monkeypatch.setattr("ldmr_gui.app.model_actions._download_and_load_models", lambda _: toy_models)
    driver = new_driver.start_collection(photo_directory, Models())
    assert driver.tab.empty_state.title_label.text() == "Clustering needs a face network"
    assert driver.partition is None
    click_button(driver.tab, "Download the face models")
    driver.wait_until_idle()
    assert len(driver.partition.clusters) == len(IMAGE_COUNT_BY_PERSON)


def test_photo_count_above_limit_is_rejected_before_gallery_creation(
    new_driver, photo_directory, toy_models, monkeypatch
):
    monkeypatch.setattr(photo_collection, "MAX_PHOTOS", 10)
    driver = new_driver.start_collection(photo_directory, toy_models)
    assert "at most 10 photos" in driver.window.notification_banner.text_label.text()
    assert not driver.gallery_directory.exists()


@pytest.mark.slow
def test_lfw_is_labeled_in_at_most_60_steps(new_driver, shared_data_directory, yunet_path, tmp_path, qtbot):
    """A step is one typed name or one confirmation. No outlier is removed from its cluster."""
    paths = sorted((shared_data_directory / "lfw").glob("*/*.jpg"))
    random.Random(0).shuffle(paths)
    photo_directory = tmp_path / "album"
    photo_directory.mkdir()
    true_label_by_path = {}
    for index, path in enumerate(paths):
        copy_path = shutil.copy(path, photo_directory / f"IMG_{index:04}.jpg")
        true_label_by_path[copy_path] = path.parent.name
    new_driver.wait_until_idle = lambda: qtbot.waitUntil(
        lambda: not new_driver.window.context.jobs.is_busy, timeout=600_000
    )
    driver = new_driver.start_collection(photo_directory, Models.load(yunet_path, shared_data_directory / "sface.onnx"))
    faces = driver.partition.face_clusters.faces
    # LFW labels only the central face. Background faces are unknown, so any label for one counts as an error.
    ids_by_centrality = sorted(faces, key=lambda face_id: -abs(complex(face_id.x, face_id.y) - 0.5 - 0.5j))
    central_id_by_path = {faces[face_id].path: face_id for face_id in ids_by_centrality}
    true_labels = {face_id: true_label_by_path[path] for path, face_id in central_id_by_path.items()}

    def has_central_majority(cluster):
        return 2 * sum(face_id in true_labels for face_id in cluster) > len(cluster)

    step_count = 0
    while cluster := next(filter(has_central_majority, driver.partition.clusters), None):
        driver.grid_view.select_keys(cluster)
        label_counts = Counter(true_labels[face_id] for face_id in cluster if face_id in true_labels)
        driver.label_selection(label_counts.most_common(1)[0][0])
        step_count += 1
    if driver.partition.suggested_labels:
        click_button(driver.tab, "Accept high-confidence labels")
        click_button(driver.window.findChild(ConfirmPredictionsDialog), "Accept")
        driver.wait_until_idle()
        step_count += 1

    assigned_labels = {face_id: label for label, face_ids in driver.partition.labeled.items() for face_id in face_ids}
    correct_count = sum(assigned_labels.get(face_id) == label for face_id, label in true_labels.items())
    error_count = sum(true_labels.get(face_id) != label for face_id, label in assigned_labels.items())
    print(f"{step_count} steps: {correct_count} of {len(paths)} correct, {error_count} of {len(assigned_labels)} wrong")
    assert step_count <= 60
    assert correct_count >= 0.97 * len(paths)
    assert error_count <= 0.03 * len(assigned_labels)
