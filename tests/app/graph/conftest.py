"""Fixtures for the tests of the Graph tab."""

import shutil

import pytest
from PySide6.QtCore import Qt

from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY

LEFT_BUTTON = Qt.MouseButton.LeftButton


@pytest.fixture
def click_and_wait(qtbot, wait_until_idle):
    """Return a function that clicks a visible, enabled widget and waits for background jobs."""

    def click_widget(widget, position=None):
        assert widget.isVisible() and widget.isEnabled()
        qtbot.mouseClick(widget, LEFT_BUTTON, pos=position or widget.rect().center())
        wait_until_idle()

    return click_widget


@pytest.fixture
def tab(empty_window, small_gallery, wait_until_idle):
    empty_window.context.gallery_model.open_gallery(small_gallery)
    wait_until_idle()
    return empty_window.show_tab("Graph")


@pytest.fixture
def built_tab(tab, click_and_wait):
    click_and_wait(tab.build_button)
    return tab


@pytest.fixture
def image_directory(tmp_path):
    """Return a directory with three more images of each of the five enrolled people, and seven of an impostor."""
    directory = tmp_path / "photos"
    directory.mkdir()
    for person_directory in [*sorted(DEMO_PROBES_DIRECTORY.iterdir())[:5], DEMO_GALLERY_DIRECTORY / "Person 21"]:
        for path in person_directory.iterdir():
            shutil.copy(path, directory / f"{person_directory.name}-{path.name}")
    return directory


@pytest.fixture
def tab_with_images(built_tab, image_directory, stub_file_dialogs, click_and_wait):
    """Return the tab with a graph of the gallery and `image_directory`."""
    stub_file_dialogs(image_directory)
    click_and_wait(built_tab.add_photos_button)
    return built_tab
