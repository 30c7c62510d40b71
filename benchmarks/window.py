"""Time the GUI's startup, brush latency and stalls: xvfb-run -a python benchmarks/window.py [GALLERY ...]"""

import argparse
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import harness  # isort: skip
import numpy as np
from PySide6.QtTest import QTest
from ui_actions import LEFT_BUTTON, NO_MODIFIER, map_face_to_widget

from ldmr_gui.app.main import start_application
from ldmr_gui.app.main_window import TAB_CLASS_PATHS
from ldmr_gui.face_analysis.models import save_model_selection

STROKE_COUNT = 60
DRAG_SECONDS = 3
MOUSE_POLLING_RATE_HZ = 125
# Starts the application, and exits as soon as the first prediction is displayed.
STARTUP_SCRIPT = """
import os
from ldmr_gui.app.main import start_application
window = start_application()
current_probe = window.identify_tab.current_probe
def exit_if_predicted():
    if current_probe.explanation:
        window.repaint()
        os._exit(0)
current_probe.prediction_changed.connect(exit_if_predicted)
from PySide6.QtWidgets import QApplication
QApplication.exec()
"""


def time_startup(is_cached):
    """Return the seconds from launching a new process to its first prediction."""
    if not is_cached:
        harness.clear_cache()
    return harness.time_call(lambda: subprocess.run([sys.executable, "-c", STARTUP_SCRIPT], check=True))[0]


def measure_stroke_latency(window):
    """Print the latency from a single-click brush stroke to its first displayed prediction, and to the final one.

    With a face network the first prediction is a draft. Without one, the first prediction is final.
    """
    tab = window.identify_tab
    first_latencies_ms = []
    final_latencies_ms = []

    def wait_for_prediction(start_time):
        harness.wait_for_signal(tab.current_probe.prediction_changed)
        tab.prediction_panel.repaint()
        return 1000 * (time.perf_counter() - start_time)

    for point in np.random.default_rng().uniform(0.1, 0.9, (STROKE_COUNT, 2)):
        start_time = time.perf_counter()
        QTest.mouseClick(tab.canvas, LEFT_BUTTON, NO_MODIFIER, map_face_to_widget(tab.canvas, *point))
        latency_ms = wait_for_prediction(start_time)
        first_latencies_ms.append(latency_ms)
        while tab.current_probe.explanation.is_draft:
            latency_ms = wait_for_prediction(start_time)
        final_latencies_ms.append(latency_ms)
        harness.run_event_loop(0.1)
    for title, latencies_ms in ("first", first_latencies_ms), ("final", final_latencies_ms):
        print(
            f"  Brush stroke to {title} prediction: median {np.median(latencies_ms):.0f} ms, "
            f"maximum {max(latencies_ms):.0f} ms"
        )


def measure_comparison_latency(window):
    """Print the latency from a single-click brush stroke until every column of the Compare page is painted.

    Each stroke interrupts the previous one's margin curves. With a network, the default method's column is a draft.
    """
    tab = window.identify_tab
    panel = tab.details_panel.comparison_panel
    previous_page_id = tab.details_panel.get_page_id()
    tab.current_probe.set_occlusions(())
    harness.run_until_idle(window, lambda: tab.details_panel.tab_widget.setCurrentWidget(panel))
    latencies_ms = []
    for point in np.random.default_rng().uniform(0.1, 0.9, (STROKE_COUNT, 2)):
        start_time = time.perf_counter()
        QTest.mouseClick(tab.canvas, LEFT_BUTTON, NO_MODIFIER, map_face_to_widget(tab.canvas, *point))
        harness.wait_for_signal(panel.model.columns_updated)
        panel.figure_view.repaint()
        latencies_ms.append(1000 * (time.perf_counter() - start_time))
        harness.run_event_loop(0.5)
    print(
        f"  Brush stroke to {len(panel.model.methods)} Compare columns: median {np.median(latencies_ms):.0f} ms, "
        f"maximum {max(latencies_ms):.0f} ms"
    )
    tab.details_panel.set_page_id(previous_page_id)


def measure_drag_throughput(window):
    """Print the rate of predictions, drafts included, and the longest stall while the brush is dragged."""
    tab = window.identify_tab
    prediction_count = 0
    move_count = 0

    def count_prediction():
        nonlocal prediction_count
        prediction_count += 1

    def move_mouse(seconds):
        nonlocal move_count
        if move_count < min(seconds, DRAG_SECONDS) * MOUSE_POLLING_RATE_HZ:
            move_count += 1
            position = map_face_to_widget(tab.canvas, 0.5 + 0.4 * np.sin(5 * seconds), 0.6 + 0.1 * seconds)
            QTest.mouseMove(tab.canvas, position)

    connection = tab.current_probe.prediction_changed.connect(count_prediction)
    QTest.mousePress(tab.canvas, LEFT_BUTTON, NO_MODIFIER, map_face_to_widget(tab.canvas, 0.5, 0.5))
    timing = harness.run_until_idle(window, on_tick=move_mouse, min_seconds=DRAG_SECONDS)
    QTest.mouseRelease(tab.canvas, LEFT_BUTTON)
    tab.current_probe.prediction_changed.disconnect(connection)
    print(
        f"  Dragging the brush: {prediction_count / timing.seconds:.0f} predictions per second, "
        f"stall {timing.stall_ms:.0f} ms"
    )


def measure_gallery(window, gallery_directory):
    """Print the load times, brush timings and peak memory with the gallery in `gallery_directory`."""
    gallery_model = window.context.gallery_model
    window.identify_tab.probe_list.clear_probes()
    cold_timing = harness.run_until_idle(window, lambda: gallery_model.open_gallery(gallery_directory))
    cached_timing = harness.run_until_idle(window, lambda: gallery_model.open_gallery(gallery_directory))
    gallery = gallery_model.gallery
    harness.run_until_idle(window, lambda: window.identify_tab.add_files([gallery.entries[0].path]))
    print(f"{len(gallery.entries):,} images of {len(gallery.people):,} people:")
    print(f"  Loading: {cold_timing}; from the cache: {cached_timing}")
    measure_stroke_latency(window)
    measure_drag_throughput(window)
    print(f"  Peak memory: {harness.get_peak_memory_gb():.2f} GB")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("galleries", type=Path, nargs="*", metavar="GALLERY", help="more galleries to open, such as Yale B")
parser.add_argument("--face-model", type=Path)
parser.add_argument("--face-network", type=Path)
options = parser.parse_args()
save_model_selection(face_model=options.face_model, face_network=options.face_network)

for title, is_cached in [("empty cache", False), ("warm cache", True)]:
    print(f"Launch to first prediction, {title}: {np.median([time_startup(is_cached) for _ in range(3)]):.2f} s")
window = start_application()
harness.run_until_idle(window, min_seconds=2)
print("Demo gallery:")
measure_stroke_latency(window)
measure_drag_throughput(window)
measure_comparison_latency(window)
for tab_name in reversed(TAB_CLASS_PATHS):
    timing = harness.run_until_idle(window, partial(window.show_tab, tab_name))
    print(f"Showing the {tab_name} tab: stall {timing.stall_ms:.0f} ms")
timing = harness.run_until_idle(window, lambda: window.set_dark_theme(True))
print(f"Changing the theme: stall {timing.stall_ms:.0f} ms")

gallery_directories = list(options.galleries)
if not options.face_network:
    gallery_directories.append(harness.create_synthetic_gallery(1000, 10, 0, np.random.default_rng())[0])
for gallery_directory in gallery_directories:
    measure_gallery(window, gallery_directory)
window.close()
