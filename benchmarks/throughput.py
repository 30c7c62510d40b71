"""Time `ldmr identify`, including its startup, against the baseline pipeline.

python benchmarks/throughput.py DATA --face-model YUNET --face-network NETWORK
"""

from degraded_datasets import DegradedDatasets, parse_arguments  # isort: skip
import cv2
import harness
from baseline_pipeline import BaselinePipeline
from scenes import save_image

CASES = [  # (title, degradation, whether the probes' people are enrolled)
    ("Enrolled people, unoccluded", "", True),
    ("Masked", "mask", True),
    ("Impostors", "", False),
]


def time_identify_command(probe_path):
    model_arguments = ["--face-model", options.face_model, "--face-network", options.face_network]
    return harness.time_command("identify", gallery_directory, probe_path, *model_arguments)


def run_baseline(paths):
    return [baseline.predict_person(cv2.imread(str(path), cv2.IMREAD_COLOR_RGB)) for path in paths]


options, models = parse_arguments(__doc__)
datasets = DegradedDatasets(options.data, models, options.seed)
gallery = list(datasets.iter_images("Crowd", is_probe=False))
gallery_directory = harness.TEMP_DIRECTORY / "gallery"
gallery_paths = [
    save_image(image, gallery_directory / person / f"{index}.png") for index, (person, image) in enumerate(gallery)
]
baseline = BaselinePipeline(models, gallery)
people = {person for person, _ in gallery}

cold_seconds = time_identify_command(gallery_paths[0])
cached_seconds = time_identify_command(gallery_paths[0])
print(
    f"The gallery's {len(gallery_paths)} photos load in {cold_seconds:.1f} s, and from the cache in "
    f"{cached_seconds:.2f} s ({cold_seconds / cached_seconds:.0f} times faster)."
)
print("\n| Photos | `ldmr identify` | Baseline pipeline | Speedup |\n|---|---|---|---|")
for case_index, (title, degradation, is_enrolled) in enumerate(CASES):
    labeled_images = datasets.iter_images("Crowd", is_probe=True, degradation=degradation)
    images = [image for person, image in labeled_images if (person in people) == is_enrolled]
    probe_directory = harness.TEMP_DIRECTORY / f"probes-{case_index}"
    probe_paths = [save_image(image, probe_directory / f"{index}.png") for index, image in enumerate(2 * images)]
    baseline_seconds, _ = harness.time_call(run_baseline, probe_paths)
    seconds = time_identify_command(probe_directory)
    print(
        f"| {title} ({len(probe_paths)}) | {seconds:.1f} s | {baseline_seconds:.1f} s "
        f"| {baseline_seconds / seconds:.2f} |",
        flush=True,
    )
