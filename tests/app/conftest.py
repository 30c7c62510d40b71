"""Fixtures that create the real main window for GUI tests."""

import shutil
import threading
from functools import partial

import pytest
from PySide6.QtCore import QCoreApplication, QEvent, QThread, QTimer
from PySide6.QtWidgets import QFileDialog

from ldmr_gui.app.main_window import MainWindow
from ldmr_gui.app.workers import Worker
from ldmr_gui.utils.concurrency import map_pair
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY

TIMEOUT_MS = 60_000


@pytest.fixture
def empty_window(qtbot):
    """A main window with no gallery open. The test fails if a job crashes or a thread outlives the window."""
    map_pair(int, 0, 0)  # starts its process-wide thread, which belongs to no window
    initial_threads = set(threading.enumerate())
    window = MainWindow()
    crashes = []
    window.context.jobs.crashed.connect(crashes.append)
    with qtbot.waitActive(window):
        window.show()
    yield window
    window.shut_down()
    assert not any(thread.isRunning() for thread in window.findChildren(QThread))
    assert not [thread for thread in set(threading.enumerate()) - initial_threads if not thread.daemon]
    window.deleteLater()
    QCoreApplication.sendPostedEvents(None, QEvent.Type.DeferredDelete)
    assert not crashes, crashes[0]


@pytest.fixture
def wait_until_idle(qtbot, empty_window):
    """Return a function that runs the event loop until no job is pending."""
    jobs = empty_window.context.jobs

    def is_idle():
        if jobs.is_busy:
            return False
        # A `CallQueue` resumes through a queued connection after the last job ends, and may submit another job.
        QCoreApplication.sendPostedEvents(None, QEvent.Type.MetaCall)
        return not jobs.is_busy

    return lambda: qtbot.waitUntil(is_idle, timeout=TIMEOUT_MS)


@pytest.fixture
def window(empty_window, wait_until_idle):
    """The main window with the demo gallery open and fitted."""
    empty_window.context.gallery_model.open_gallery(DEMO_GALLERY_DIRECTORY)
    wait_until_idle()
    return empty_window


@pytest.fixture
def synchronous_playback(empty_window, monkeypatch):
    """Make video playback wait until each frame is processed, so that no frame is dropped on a slow machine."""
    context = empty_window.context

    def set_when_idle(frame_processed):
        if any(
            worker.is_busy
            for worker in context.jobs.findChildren(Worker)
            if worker is not context.camera_context.worker
        ):
            QTimer.singleShot(1, empty_window, partial(set_when_idle, frame_processed))
        else:
            frame_processed.set()

    def play_synchronously(video, progress, start=0.0):
        for frame in video.iter_frames(start, progress=progress):
            yield frame
            frame_processed = threading.Event()
            QTimer.singleShot(0, empty_window, partial(set_when_idle, frame_processed))
            while not frame_processed.wait(0.05):
                progress.report_step(0, 0)

    monkeypatch.setattr("ldmr_gui.app.camera.stream.play_video", play_synchronously)


@pytest.fixture(autouse=True)
def shared_predictions(request):
    """Share predictions between tests, except those that compare the window with the commands."""
    if request.path.name != "test_command_parity.py":
        request.getfixturevalue("prediction_cache")


@pytest.fixture(autouse=True)
def desktop_services_stub(monkeypatch):
    """Prevent tests from opening a file manager or moving files to the real trash."""
    monkeypatch.setattr("PySide6.QtGui.QDesktopServices.openUrl", lambda _: True)
    monkeypatch.setattr("ldmr_gui.app.gallery.actions._move_to_trash", lambda _: False)


@pytest.fixture(scope="session")
def preset_probe_directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("preset probes")
    shutil.copytree(DEMO_PROBES_DIRECTORY / "Person 03", directory / "Person 03")
    return directory


@pytest.fixture(autouse=True)
def few_preset_probes(monkeypatch, preset_probe_directory):
    """Measure the Compare page's presets on three demo probes instead of all of them."""
    monkeypatch.setattr("ldmr_gui.app.identify.comparison_measurements.DEMO_PROBES_DIRECTORY", preset_probe_directory)


@pytest.fixture
def stub_file_dialogs(monkeypatch):
    """Return a function that makes every file dialog return the given paths."""

    def set_selected_paths(*paths):
        file_names = [str(path) for path in paths]
        monkeypatch.setattr(QFileDialog, "getExistingDirectory", lambda *_, **__: file_names[0])
        monkeypatch.setattr(QFileDialog, "getOpenFileName", lambda *_, **__: (file_names[0], ""))
        monkeypatch.setattr(QFileDialog, "getSaveFileName", lambda *_, **__: (file_names[0], ""))
        monkeypatch.setattr(QFileDialog, "getOpenFileNames", lambda *_, **__: (file_names, ""))

    return set_selected_paths


@pytest.fixture
def small_gallery_window(empty_window, small_gallery, wait_until_idle):
    """The main window with a small, writable gallery and the three probes of Person 02."""
    empty_window.open_gallery(small_gallery, [DEMO_PROBES_DIRECTORY / "Person 02"])
    wait_until_idle()
    return empty_window
