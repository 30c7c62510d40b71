"""`ldmr-gui --self-check`: a smoke test of every tab and of video input, which verifies an installation."""

import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import cv2
from PySide6.QtCore import QEventLoop, QTimer

from ldmr_gui.app.main_window import MainWindow
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.imaging.pixels import to_rgb


def run_self_check(window: MainWindow) -> int:
    """Run the checks on `window`, which has the demo open. Print one line per check, and return the exit status."""
    tracebacks: list[str] = []
    window.context.jobs.crashed.connect(tracebacks.append)
    has_failed = False
    start_time = time.perf_counter()
    for description, has_passed in _iter_check_results(window):
        print(
            f"{'ok    ' if has_passed else 'FAILED'} {description} ({time.perf_counter() - start_time:.1f} s)",
            flush=True,
        )
        has_failed = has_failed or not has_passed
        start_time = time.perf_counter()
    print(*tracebacks, sep="\n", end="")
    return int(has_failed or bool(tracebacks))


def _iter_check_results(window: MainWindow) -> Iterator[tuple[str, bool]]:
    """Run each check, and yield its description and whether it passed."""
    current_probe = window.identify_tab.current_probe
    stream = window.identify_tab.live_controller.stream
    while not current_probe.explanation and window.context.jobs.is_busy:
        _process_events()
    yield "a demo probe is identified", current_probe.explanation is not None
    _wait_until_idle(window)
    yield "every method loads", all(CLASSIFIERS.create(name) for name in CLASSIFIERS)

    if current_probe.image is not None:
        has_live_predictions = []
        current_probe.prediction_changed.connect(
            lambda: has_live_predictions.append(
                bool(current_probe.live_token) and current_probe.explanation is not None
            )
        )
        frame = cv2.copyMakeBorder(
            cv2.resize(to_rgb(current_probe.image), (200, 240)), 120, 120, 220, 220, cv2.BORDER_CONSTANT
        )
        with tempfile.TemporaryDirectory() as directory:
            video_path = Path(directory, "check.avi")
            writer = cv2.VideoWriter(str(video_path), cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 480))
            for _ in range(60):
                writer.write(frame)
            writer.release()
            stream.open_video(video_path)
            _wait_until_idle(window)
            stream.stop_capture()  # Windows cannot delete an open file
        yield "a face in a video is found and identified", any(has_live_predictions)

    robustness_tab: Any = window.show_tab("Robustness")
    curves_page = robustness_tab.show_page("Accuracy curves")
    curves_page.start_experiment()
    while not curves_page.run.results and window.context.jobs.is_busy:
        _process_events()
    yield "an accuracy curve begins", bool(curves_page.run.results)
    curves_page.run.cancel_experiment()

    graph_tab: Any = window.show_tab("Graph")
    graph_tab.model.start_build()
    _wait_until_idle(window)
    yield "a graph is built", graph_tab.model.propagation_result is not None
    yield "the Photos tab opens", window.show_photos_tab().isVisible()


def _wait_until_idle(window: MainWindow) -> None:
    while window.context.jobs.is_busy:
        _process_events()


def _process_events() -> None:
    loop = QEventLoop()
    QTimer.singleShot(10, loop.quit)
    loop.exec()
