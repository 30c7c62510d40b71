"""Shared by the benchmarks: temporary user directories, timing, and synthetic galleries.

Import this module before NumPy, which reads `OPENBLAS_NUM_THREADS` when it loads.
"""

import atexit
import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The GUI and the commands set the same default.
sys.path.append(str(Path(__file__).parents[1] / "tests"))  # For `reference_ldmr`, `scenes` and `ui_actions`.

TICK_INTERVAL_MS = 2
IDLE_SECONDS = 0.3
TEMP_DIRECTORY = Path(tempfile.mkdtemp())
atexit.register(shutil.rmtree, TEMP_DIRECTORY, ignore_errors=True)


def set_home_directory(directory):
    """Redirect the user's cache, configuration and data directories into `directory`, for child processes too."""
    os.environ.update({f"XDG_{kind}_HOME": str(directory / kind) for kind in ("CACHE", "CONFIG", "DATA")})


set_home_directory(TEMP_DIRECTORY)


def time_call(function, *arguments):
    """Call `function(*arguments)`, and return (elapsed seconds, its result)."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result


def time_command(*arguments):
    """Run `ldmr` with `arguments`, and return the elapsed seconds. Raise RuntimeError on exit status 2."""
    command = [shutil.which("ldmr", path=Path(sys.executable).parent), *map(str, arguments)]
    seconds, process = time_call(lambda: subprocess.run(command, capture_output=True, check=False))
    if process.returncode == 2:
        raise RuntimeError(f"{command} exited with status 2: {process.stderr.decode()}")
    return seconds


def clear_cache():
    shutil.rmtree(TEMP_DIRECTORY / "CACHE", ignore_errors=True)


def get_memory_mb():
    """Return this process's current resident set size."""
    import psutil

    return psutil.Process().memory_info().rss / 1e6


def get_peak_memory_gb():
    """Return this process's maximum resident set size."""
    import resource

    bytes_per_unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * bytes_per_unit / 1e9


@dataclass
class EventLoopTiming:
    """The duration of a GUI operation, and the longest interval between two timer ticks during it."""

    seconds: float
    stall_ms: float

    def __str__(self):
        return f"{self.seconds:.2f} s, stall {self.stall_ms:.0f} ms"


def wait_for_signal(signal):
    """Run the event loop until `signal` is emitted."""
    from PySide6.QtCore import QEventLoop

    loop = QEventLoop()
    signal.connect(loop.quit)
    loop.exec()
    signal.disconnect(loop.quit)


def run_event_loop(seconds):
    from PySide6.QtCore import QTimer

    timer = QTimer(singleShot=True)
    timer.start(round(1000 * seconds))
    wait_for_signal(timer.timeout)


def run_until_idle(window, action=lambda: None, on_tick=lambda seconds: None, min_seconds=0.0):
    """Call `action` in the event loop, and run the loop for `min_seconds` and until `window`'s jobs have finished.

    `on_tick` receives the elapsed seconds on every timer tick. The returned `EventLoopTiming` excludes the
    `IDLE_SECONDS` without a job that end the loop.
    """
    from PySide6.QtCore import QEventLoop, Qt, QTimer

    loop = QEventLoop()
    timer = QTimer(interval=TICK_INTERVAL_MS, timerType=Qt.TimerType.PreciseTimer)
    start_time = time.perf_counter()
    last_tick_time = start_time
    last_busy_time = start_time
    stall_seconds = 0.0
    has_started = False

    def on_timeout():
        nonlocal last_tick_time, last_busy_time, stall_seconds, has_started
        now = time.perf_counter()
        stall_seconds = max(stall_seconds, now - last_tick_time)
        last_tick_time = now
        if not has_started:
            has_started = True
            action()
            last_busy_time = time.perf_counter()
        on_tick(now - start_time)
        if window.context.jobs.is_busy or now - start_time < min_seconds:
            last_busy_time = now
        elif now - last_busy_time > IDLE_SECONDS:
            loop.quit()

    timer.timeout.connect(on_timeout)
    timer.start()
    loop.exec()
    timer.stop()
    return EventLoopTiming(last_busy_time - start_time, 1000 * stall_seconds)


def time_feature(window, title, api_call=None, command=(), gui_action=None):
    """Print a table row with the times of `api_call`, `command` and `gui_action`, run in that order on one cache."""
    cells = [
        f"{time_call(api_call)[0]:.2f} s" if api_call else "",
        f"{time_command(*command):.2f} s" if command else "",
        run_until_idle(window, gui_action) if gui_action else "",
    ]
    print(f"| {title} |", *(f"{cell} |" for cell in cells), flush=True)


def generate_synthetic_people(person_count, images_per_person, rng):
    """Yield (name, images) for each person: blends of two demo people under one random warp, with shape (112, 92)."""
    import cv2
    import numpy as np
    from scenes import read_demo_face

    demo_images = np.array(
        [[read_demo_face(person, image_number) for image_number in range(1, 8)] for person in range(1, 41)], np.float32
    )
    identity_map = np.stack(np.meshgrid(np.arange(92), np.arange(112)), -1).astype(np.float32)

    def sample_displacements(sigma_px):
        control_points = rng.normal(0, sigma_px, (5, 4, 2)).astype(np.float32)
        return cv2.resize(control_points, (92, 112), interpolation=cv2.INTER_CUBIC)

    for person_index in range(person_count):
        primary_index, secondary_index = rng.choice(40, 2, replace=False)
        person_map = identity_map + sample_displacements(2)
        images = []
        for _ in range(images_per_person):
            blend = 0.7 * demo_images[primary_index, rng.integers(7)] + 0.3 * demo_images[secondary_index, 0]
            image_map = person_map + sample_displacements(0.4)
            image = cv2.remap(blend, image_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REFLECT)
            images.append(image.astype(np.uint8))
        yield f"Synthetic {person_index + 1}", images


def create_synthetic_gallery(person_count, images_per_person, probe_count, rng):
    """Write a gallery and `probe_count` probes of synthetic people. Return (gallery directory, probe directory)."""
    from scenes import save_image

    directory = Path(tempfile.mkdtemp(dir=TEMP_DIRECTORY))
    people = generate_synthetic_people(person_count, images_per_person + math.ceil(probe_count / person_count), rng)
    for person_index, (name, images) in enumerate(people):
        for image_index, image in enumerate(images):
            if image_index < images_per_person:
                save_image(image, directory / "gallery" / name / f"{image_index}.png")
            elif (image_index - images_per_person) * person_count + person_index < probe_count:
                save_image(image, directory / "probes" / f"{person_index}-{image_index}.png")
    return directory / "gallery", directory / "probes"
