"""TPIR and FPIR at the default threshold, on datasets that no parameter was fitted on.

python benchmarks/false_matches.py DATA --face-model YUNET --face-network NETWORK
"""

from degraded_datasets import DegradedDatasets, parse_arguments  # isort: skip
from dataclasses import replace

import cv2
import numpy as np

from ldmr_gui import Models, Preparer, Recogniser, read_picture
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.detection.framing import Framing
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import create_block, occlude_face
from ldmr_gui.utils.concurrency import parallel_map

# A black block over the center of each probe, drawn after detection as in the GUI.
PAINTED_CASE = "40% painted"
# Every other case is a degradation of the probes before detection. An asterisk degrades the gallery too.
CASES = {
    "Crowd": ("", "mask", "sunglasses", "30% fur", PAINTED_CASE, "soft*"),
    "MFR2": ("", PAINTED_CASE),
    "Caltech": ("", "mask", "tiny*"),
}
# A dataset's people are divided among this many galleries. Each gallery's impostors include the others' people.
GALLERY_COUNTS = {"Crowd": 1, "MFR2": 2, "Caltech": 3}
DEMOGRAPHIC_GALLERY_SIZE = 20


def measure_rates(scenarios, models):
    """Return ("TPIR / FPIR" in percent, impostor probe count), pooled over `scenarios` of (gallery, probes)."""
    true_positives = []
    false_positives = []
    for gallery, probes in scenarios:
        people = {face.person for face in gallery}
        for face, prediction in zip(probes, Recogniser(gallery, models=models).guess_many(probes), strict=True):
            is_match = prediction.confidence >= DEFAULT_THRESHOLD
            if face.person in people:
                true_positives.append(is_match and prediction.person == face.person)
            else:
                false_positives.append(is_match)
    tpir = f"{100 * np.mean(true_positives):.0f}" if true_positives else "–"
    return f"{tpir} / {100 * np.mean(false_positives):.1f}", len(false_positives)


def print_row(title, scenarios):
    ldmr_rates, impostor_count = measure_rates(scenarios, Models(models.detector))
    fusion_rates, _ = measure_rates(scenarios, models)
    print(f"| {title} | {impostor_count} | {ldmr_rates} | {fusion_rates} |", flush=True)


def hold_out_probes(faces, rng):
    """Return (gallery, probes), where the probes are one random face of each person who has at least two."""
    gallery = []
    probes = []
    for person in sorted({face.person for face in faces}):
        person_faces = [face for face in faces if face.person == person]
        if len(person_faces) > 1:
            probes.append(person_faces.pop(rng.integers(len(person_faces))))
        gallery += person_faces
    return gallery, probes


def load_case(dataset, case):
    """Return the (gallery, probes) of one item of `CASES`."""
    if case == PAINTED_CASE:
        gallery, probes = load_case(dataset, "")
        if dataset == "MFR2":  # Its probes already wear masks, so unmasked gallery photos replace them.
            gallery, probes = hold_out_probes(gallery, datasets.create_rng(dataset, "held out"))
        block = create_block(0.4, get_builtin_fill("black"))
        return gallery, [occlude_face(face, [block]) for face in probes]
    degradation = case.removesuffix("*")
    gallery_degradation = degradation if case.endswith("*") else ""
    return (
        datasets.extract_detected_faces(dataset, is_probe=False, degradation=gallery_degradation),
        datasets.extract_detected_faces(dataset, is_probe=True, degradation=degradation),
    )


def load_padded_face(path):
    """Return the first face in the tight crop at `path`, padded for the detector, or None. Its label is the file."""
    image = read_picture(path)
    padded_image = cv2.copyMakeBorder(image, *[len(image) // 2] * 4, cv2.BORDER_CONSTANT, value=(128, 128, 128))
    faces = Preparer(models, Framing.PHOTOS).extract_faces(padded_image)
    return replace(faces[0], person=path.name) if faces else None


options, models = parse_arguments(__doc__)
datasets = DegradedDatasets(options.data, models, options.seed)
print("| TPIR / FPIR | Impostor probes | LDMR alone | With the network |\n|---|---|---|---|")
for dataset, cases in CASES.items():
    for case in cases:
        gallery, probes = load_case(dataset, case)
        people = datasets.create_rng(dataset, case).permutation(sorted({face.person for face in gallery}))
        groups = np.array_split(people, GALLERY_COUNTS[dataset])
        scenarios = [([face for face in gallery if face.person in group], probes) for group in groups]
        print_row(f"{dataset}, {case}" if case else dataset, scenarios)
for directory in sorted(options.data.glob("kinds/test/*")):
    faces = [face for face in parallel_map(load_padded_face, sorted(directory.iterdir())) if face]
    faces = [faces[index] for index in datasets.create_rng(directory.name).permutation(len(faces))]
    starts = range(0, 3 * DEMOGRAPHIC_GALLERY_SIZE, DEMOGRAPHIC_GALLERY_SIZE)
    galleries = [faces[start : start + DEMOGRAPHIC_GALLERY_SIZE] for start in starts]
    print_row(
        f"UTKFace, {directory.name}",
        [(gallery, [face for face in faces if face not in gallery]) for gallery in galleries],
    )
