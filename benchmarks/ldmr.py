"""Time LDMR and the robust method against the reference implementation: python benchmarks/ldmr.py YALE_B

The implementations alternate in each round, so that changes in the machine's load affect them equally.
"""

import argparse
from pathlib import Path

import harness  # isort: skip
import numpy as np
from reference_ldmr import ReferenceLDMR

from ldmr_gui import LDMR, RobustLDMR, load_gallery
from ldmr_gui.evaluation.yale_subsets import select_subset_faces
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import create_block, occlude_image
from ldmr_gui.imaging.pixels import resize_image

ROUND_COUNT = 7
PROBE_COUNT = 80
LDMR_IMAGE_SHAPE = (48, 42)
REFERENCE_TITLE = "Reference implementation"

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("yale_b", type=Path, help="cropped Extended Yale B, with a subdirectory for each person")
dataset = load_gallery(parser.parse_args().yale_b)
rng = np.random.default_rng()

gallery_faces = select_subset_faces(dataset, 1)
gallery_images = [face.tight for face in gallery_faces]
people = [face.person for face in gallery_faces]
resized_gallery = np.array([resize_image(image, LDMR_IMAGE_SHAPE) for image in gallery_images])
class_names, class_indices = np.unique(people, return_inverse=True)
reference = ReferenceLDMR(resized_gallery / 255, class_indices)
ldmr = LDMR().fit(resized_gallery, people)
robust = RobustLDMR().fit(gallery_images, people)
probe_pool = [face.tight for face in select_subset_faces(dataset, 4, 5)] + [
    occlude_image(face.tight, FULL_IMAGE_CROP, [create_block(0.5, get_builtin_fill(fill_name), rng.random(2))])
    for face in select_subset_faces(dataset, 3)
    for fill_name in ("black", "texture")
]


def predict_with_reference(image):
    return class_names[reference.compute_residuals(reference.solve_coefficients(image / 255)).argmin()]


# Each function takes the probes at full size and at `LDMR_IMAGE_SHAPE`, and returns the predicted people.
# Reading `ranking` computes every person's residual, as the reference implementation does.
predictors = {
    REFERENCE_TITLE: lambda _, resized: [predict_with_reference(image) for image in resized],
    "LDMR, one probe": lambda _, resized: [ldmr.identify(image).ranking[0] for image in resized],
    f"LDMR, {PROBE_COUNT} probes": lambda _, resized: [result.ranking[0] for result in ldmr.identify_many(resized)],
    "Robust with no network, one probe": lambda images, _: [robust.identify(image).person for image in images],
}
durations = {title: [] for title in predictors}
predictions = {title: [] for title in predictors}
for _ in range(ROUND_COUNT):
    probes = [probe_pool[index] for index in rng.permutation(len(probe_pool))[:PROBE_COUNT]]
    for title, predict in predictors.items():
        resized_probes = [resize_image(probe, LDMR_IMAGE_SHAPE) for probe in probes]
        seconds, predicted_people = harness.time_call(predict, probes, resized_probes)
        durations[title].append(seconds)
        predictions[title] += predicted_people

print("| | ms per probe | Speedup | Agreement with the reference |\n|---|---|---|---|")
for title in predictors:
    milliseconds = 1000 * np.median(durations[title]) / PROBE_COUNT
    speedup = np.median(np.divide(durations[REFERENCE_TITLE], durations[title]))
    agreement = np.equal(predictions[REFERENCE_TITLE], predictions[title]).mean()
    print(f"| {title} | {milliseconds:.1f} | {speedup:.1f} | {agreement:.1%} |")
