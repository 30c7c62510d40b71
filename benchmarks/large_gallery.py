"""Time galleries of 40 and 1,000 synthetic people, with 10 color photos each.

python benchmarks/large_gallery.py FACE_MODEL FACE_NETWORK [--people COUNT ...]
"""

import argparse
import subprocess
import sys
import time
from pathlib import Path

import harness  # isort: skip
import numpy as np
from scenes import save_image

from ldmr_gui import Models, Preparer, Recogniser, load_gallery
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import create_block, occlude_face

IMAGES_PER_PERSON = 10
MAX_PROBE_COUNT = 100
ENROLLMENT_COUNT = 5


def create_color_photo(gray_face):
    """Return `gray_face` padded and tinted, with shape (height + 40, width + 80, 3)."""
    return (np.pad(gray_face, ((20, 20), (40, 40)), "edge")[..., None] * [1, 0.8, 0.7]).astype(np.uint8)


def load_gallery_and_recognizer(directory, previous_gallery=None, previous_recognizer=None):
    gallery = load_gallery(directory, Preparer(models), previous_gallery=previous_gallery)
    return gallery, Recogniser(gallery.entries, models=models, previous_recognizer=previous_recognizer)


def measure_cached_gallery(directory):
    """Print the last four cells of the table row for the gallery and probes in `directory`."""
    reload_seconds, (gallery, recognizer) = harness.time_call(load_gallery_and_recognizer, directory / "gallery")
    probe_images = gallery.preparer.prepare(sorted(directory.glob("probes/*")))
    faces = [image.faces[0] for image in probe_images if image.faces]
    occluded_faces = [occlude_face(face, [create_block(0.4, get_builtin_fill("texture"))]) for face in faces]
    recognizer.identify(occluded_faces[0].copy_without_features())  # Warm-up.
    cpu_times = []
    for probes in (faces, occluded_faces):
        start_time = time.process_time()
        for face in probes:
            recognizer.identify(face)
        cpu_times.append(f"{1000 * (time.process_time() - start_time) / len(probes):.1f}")
    enrollment_times = []
    for path in sorted(directory.glob("probes/*"))[:ENROLLMENT_COUNT]:
        path.rename(gallery.entries[0].path.with_name(f"new {path.name}"))
        seconds, (gallery, recognizer) = harness.time_call(
            load_gallery_and_recognizer, directory / "gallery", gallery, recognizer
        )
        enrollment_times.append(seconds)
    enroll_seconds = np.median(enrollment_times)
    peak_gb = harness.get_peak_memory_gb()
    print(f"{reload_seconds:.2f} | {enroll_seconds:.2f} | {', '.join(cpu_times)} | {peak_gb:.2f} |")


def measure_gallery(person_count, rng):
    """Generate a gallery, and print its table row. A new process measures it once cached, as a user would reopen it."""
    directory = harness.TEMP_DIRECTORY / str(person_count)
    people = harness.generate_synthetic_people(person_count, IMAGES_PER_PERSON + 1, rng)
    for person_index, (name, (*gallery_images, probe_image)) in enumerate(people):
        for image_index, image in enumerate(gallery_images):
            save_image(create_color_photo(image), directory / "gallery" / name / f"{image_index}.jpg")
        if person_index < MAX_PROBE_COUNT:
            save_image(create_color_photo(probe_image), directory / "probes" / f"{person_index}.jpg")
    seconds, photo_count = harness.time_call(lambda: len(load_gallery_and_recognizer(directory / "gallery")[0].entries))
    print(f"| {person_count:,} | {photo_count:,} | {seconds:.0f} | ", end="", flush=True)
    command = [sys.executable, __file__, options.face_model, options.face_network, "--cached-directory", directory]
    subprocess.run(command, check=True)


parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("face_model", type=Path, help="the YuNet ONNX file")
parser.add_argument("face_network", type=Path, help="an ONNX face network")
parser.add_argument("--people", type=int, nargs="+", default=[40, 1000], help="the gallery sizes")
parser.add_argument("--cached-directory", type=Path, help=argparse.SUPPRESS)  # Passed to the child process.
options = parser.parse_args()
models = Models.load(options.face_model, options.face_network)
if options.cached_directory:
    harness.set_home_directory(options.cached_directory.parent)
    measure_cached_gallery(options.cached_directory)
else:
    print(
        "| People | Photos | Load, s | Load from the cache, s | Enroll one photo, median s "
        "| CPU ms per probe: unoccluded, occluded | Peak memory, GB |\n|---|---|---|---|---|---|---|"
    )
    rng = np.random.default_rng(0)
    for person_count in options.people:
        measure_gallery(person_count, rng)
