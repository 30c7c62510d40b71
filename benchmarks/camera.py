"""Time the live view, seeking, large photos and video files: xvfb-run -a python benchmarks/camera.py [PART ...]

`live` and `seek` run in the main window. `live` simulates a 1080p camera that sends Motion JPEG at 30 frames per
second. Four enrolled people appear together every few seconds, alternately in the empty room and at a cut.
"""

import argparse
import time
from itertools import pairwise
from pathlib import Path
from unittest.mock import patch

import harness  # isort: skip
import cv2
import numpy as np
from scenes import compose_photo, create_portrait, iter_moving_frames, read_demo_face, save_image, save_video
from video_decoding import encode_clip
from video_scenes import compose_room, create_background

from ldmr_gui import Preparer, load_gallery
from ldmr_gui.app.main import start_application
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.io.camera import VideoSource
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY

PHOTO_COUNT = 60
CLIP_SECONDS = 40
FRAME_RATE = 30
PARTS = ("live", "seek", "photos", "files")
ROOM_SHAPE = (1080, 1920)
# The demo people in each scene, from left to right. The background changes before the last scene, which is a cut.
SCENE_PEOPLE = ((), (2, 5, 6, 12), (1, 3, 4, 7))
SCENE_SECONDS = (1, 3, 3)
FACE_HEIGHTS = (300, 220, 160, 120)  # pixels, including the hair
SEEK_COUNT = 12


def read_video_faces():
    return [read_demo_face(person, 8) for person in (2, 5, 6, 12)]


def time_large_photos(models):
    """Time the enrollment of `PHOTO_COUNT` 12-megapixel photos."""
    # The noise makes the files as large as a phone camera's.
    noise = np.random.default_rng().integers(0, 12, (3000, 4000, 3), np.uint8)
    directory = harness.TEMP_DIRECTORY / "photos"
    for index in range(PHOTO_COUNT):
        person = 1 + index // 5
        image = cv2.add(cv2.resize(create_portrait(person, 1 + index % 5), (4000, 3000)), noise)
        path = save_image(image, directory / str(person) / f"{index}.jpg")
    seconds, gallery = harness.time_call(load_gallery, directory, Preparer(models))
    print(
        f"12-megapixel JPEGs of {path.stat().st_size / 1e6:.1f} MB: {PHOTO_COUNT / seconds:.0f} per second "
        f"({len(gallery.entries)} of {PHOTO_COUNT} enrolled)"
    )


def time_video_command(options):
    """Time `ldmr identify` on two clips, after one call on a photo has filled the cache."""
    model_arguments = []
    for flag, path in [("--face-model", options.face_model), ("--face-network", options.face_network)]:
        if path:
            model_arguments += [flag, path]
    warm_up_path = save_image(create_portrait(1, 8), harness.TEMP_DIRECTORY / "portrait.jpg")
    harness.time_command("identify", DEMO_GALLERY_DIRECTORY, warm_up_path, *model_arguments)
    frame_count = FRAME_RATE * CLIP_SECONDS
    photo = compose_photo((read_demo_face(5, 8), 440, 240, 240), (read_demo_face(6, 8, "mask"), 170, 240, 240))
    for title, frames in [
        ("one face", iter_moving_frames(read_video_faces(), frame_count // 4)),
        ("two faces, one masked", (np.roll(photo, index % 20, 1) for index in range(frame_count))),
    ]:
        clip_path = save_video(frames, harness.TEMP_DIRECTORY / "clip.avi", FRAME_RATE)
        speed = CLIP_SECONDS / harness.time_command("identify", DEMO_GALLERY_DIRECTORY, clip_path, *model_arguments)
        print(f"ldmr identify, {CLIP_SECONDS} s of 640 x 480 with {title}: {speed:.1f} times real time")


def get_scene_names(scene_index):
    return [f"Person {person:02}" for person in SCENE_PEOPLE[scene_index]]


def iter_camera_frames():
    """Yield (scene index, JPEG data) for each frame of one cycle, with moving faces and sensor noise."""
    rng = np.random.default_rng(0)
    noise_images = rng.integers(0, 6, (3, *ROOM_SHAPE, 3), np.uint8)
    for scene_index, (people, seconds) in enumerate(zip(SCENE_PEOPLE, SCENE_SECONDS, strict=True)):
        background = create_background(ROOM_SHAPE, seed=scene_index // 2)
        faces = [read_demo_face(person, 8) for person in people]
        for frame_index in range(seconds * FRAME_RATE):
            placements = [
                (
                    face,
                    240 + 480 * index + 60 * np.sin(frame_index / 15 + index),
                    540 + 20 * np.cos(frame_index / 11 + index),
                    round(FACE_HEIGHTS[index] * (1 + 0.05 * np.sin(frame_index / 20))),
                )
                for index, face in enumerate(faces)
            ]
            image = compose_room(background, *placements)
            # One corner encodes the scene, so that the ground truth of a displayed frame is known.
            image[:16, :16] = 100 * scene_index
            image = cv2.add(image, noise_images[frame_index % 3])
            yield scene_index, cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 85])[1]


class SimulatedCamera:
    """A `cv2.VideoCapture` that decodes `frames` in a loop at `FRAME_RATE`, and skips the late ones."""

    def __init__(self, frames):
        self._frames = frames
        self._start_time = None
        self._frame_index = -1
        self.scene_start_times = {}
        """By scene index, the `time.perf_counter` at which the scene last began in front of the camera."""

    def isOpened(self):
        return True

    def set(self, *_):
        return True

    def read(self):
        self._start_time = self._start_time or time.perf_counter()
        self._frame_index = max(self._frame_index + 1, int((time.perf_counter() - self._start_time) * FRAME_RATE))
        time.sleep(max(0, self._start_time + self._frame_index / FRAME_RATE - time.perf_counter()))
        cycle_index, index = divmod(self._frame_index, len(self._frames))
        scene_index, jpeg_data = self._frames[index]
        scene_offset_seconds = cycle_index * sum(SCENE_SECONDS) + sum(SCENE_SECONDS[:scene_index])
        self.scene_start_times[scene_index] = self._start_time + scene_offset_seconds
        return True, cv2.imdecode(jpeg_data, cv2.IMREAD_COLOR)

    def release(self):
        pass


class LiveViewRecorder:
    """Compares each frame that the canvas of `tab` paints with the scene that `camera` shows in it."""

    def __init__(self, tab, camera):
        self._current_probe = tab.current_probe
        self._camera = camera
        self._live_frame = None
        self._scene_index = 0
        self.paint_times = []
        self.naming_seconds = []
        """For each scene with faces, the time until all were named. It is infinite if they never were."""
        self.incorrect_frame_count = 0
        draw_overlay = tab.canvas.draw_overlay
        tab.canvas.draw_overlay = lambda painter: (draw_overlay(painter), self._record_paint())

    def _record_paint(self):
        live_frame = self._current_probe.live_frame
        if not live_frame or live_frame is self._live_frame:
            return
        self._live_frame = live_frame
        self.paint_times.append(time.perf_counter())
        scene_index = round(self._current_probe.image[4, 4, 1] / 100)
        expected_names = get_scene_names(scene_index)
        if expected_names and scene_index != self._scene_index:
            self.naming_seconds.append(np.inf)
        self._scene_index = scene_index
        matches = [
            (int(4 * face.crop.x), name)
            for face_index, face in enumerate(live_frame.tracked_frame.faces)
            if (name := self._current_probe.get_live_match(face_index))
        ]
        expected_matches = set(enumerate(expected_names))
        self.incorrect_frame_count += not expected_matches.issuperset(matches)
        if expected_names and expected_matches == set(matches):
            elapsed_seconds = self.paint_times[-1] - self._camera.scene_start_times[scene_index]
            self.naming_seconds[-1] = min(self.naming_seconds[-1], elapsed_seconds)


def start_window(models):
    window = start_application()
    window.context.gallery_model.set_models(models)
    harness.run_until_idle(window, min_seconds=2)
    return window


def time_live_view(window, minutes):
    """Run the simulated camera for `minutes`, and print the display rate, the time to a name and the memory use."""
    camera = SimulatedCamera(list(iter_camera_frames()))
    stream = window.identify_tab.live_controller.stream
    recorder = LiveViewRecorder(window.identify_tab, camera)
    memory_mb_by_decile = {}

    def sample_memory(elapsed_seconds):
        decile = min(int(elapsed_seconds / (6 * minutes)), 10)
        if decile not in memory_mb_by_decile:
            memory_mb_by_decile[decile] = harness.get_memory_mb()
        if decile == 10:
            stream.stop_capture()

    source = VideoSource("Simulated camera", 0)
    start_cpu_seconds = time.process_time()
    with (
        patch("cv2.VideoCapture", lambda *_: camera),
        patch("ldmr_gui.app.camera.stream.list_cameras", lambda: [source]),
    ):
        timing = harness.run_until_idle(window, stream.start_camera, sample_memory)
    cpu_seconds = time.process_time() - start_cpu_seconds
    paint_intervals = [end - start for start, end in pairwise(recorder.paint_times)]
    print(
        f"1080p camera for {timing.seconds / 60:.1f} minutes: {1 / np.mean(paint_intervals):.1f} frames displayed per "
        f"second (goal 30), longest interval {1000 * max(paint_intervals):.0f} ms, longest stall "
        f"{timing.stall_ms:.0f} ms, {cpu_seconds / timing.seconds:.2f} cores"
    )
    naming_seconds = recorder.naming_seconds[:-1]  # the last scene may be incomplete
    print(
        f"Four faces named, in {len(naming_seconds)} appearances: median {np.median(naming_seconds):.2f} s, "
        f"slowest {max(naming_seconds):.2f} s (goal 0.5 s)"
    )
    print(f"Frames with an incorrect name: {recorder.incorrect_frame_count} of {len(recorder.paint_times)} (goal 0)")
    print("Memory in MB at each tenth of the run:", *(f"{value:.0f}" for value in memory_mb_by_decile.values()))


def time_seeking(window):
    """Print the time from a seek in a paused 1080p HDR video until the canvas has painted the new frame."""
    tab = window.identify_tab
    stream = tab.live_controller.stream
    path = encode_clip(is_hdr=True)
    harness.run_until_idle(window, lambda: (stream.open_video(path), stream.set_paused(True)))
    seek_seconds = []
    for target_seconds in np.random.default_rng(0).permutation(np.linspace(0.1, 2.9, SEEK_COUNT)).tolist():
        start_time = time.perf_counter()
        stream.seek_to_time(target_seconds)
        harness.wait_for_signal(tab.current_probe.frame_changed)
        tab.canvas.repaint()
        seek_seconds.append(time.perf_counter() - start_time)
        assert abs(tab.current_probe.live_frame.tracked_frame.frame.timestamp - target_seconds) < 2 / FRAME_RATE
        harness.run_until_idle(window)
    stream.stop_capture()
    print(f"Seek in 1080p HDR: median {np.median(seek_seconds):.2f} s, slowest {max(seek_seconds):.2f} s (goal 0.3 s)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", choices=PARTS, help="the default is all of them")
    parser.add_argument("--minutes", type=float, default=10, help="the duration of `live`, at least 0.1")
    parser.add_argument("--face-model", type=Path, help="the YuNet ONNX file; the default is the built-in detector")
    parser.add_argument("--face-network", type=Path, help="an ONNX face network; the default is LDMR alone")
    options = parser.parse_args()
    parts = set(options.parts or PARTS)
    models = Models.load(options.face_model, options.face_network)
    if parts & {"live", "seek"}:
        window = start_window(models)
        if "live" in parts:
            time_live_view(window, options.minutes)
        if "seek" in parts:
            time_seeking(window)
        window.shut_down()
    if "photos" in parts:
        time_large_photos(models)
    if "files" in parts:
        time_video_command(options)


if __name__ == "__main__":
    main()
