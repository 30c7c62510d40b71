"""Ablation study of the robust method: python benchmarks/ablation.py YALE_B ORL CALTECH LFW FACE_MODEL"""

from ablation_datasets import AblationDatasets  # isort: skip
import numpy as np

from ldmr_gui import LDMR, Recogniser, RobustLDMR
from ldmr_gui.imaging.face import Face

VARIANTS = {
    "Robust": RobustLDMR(),
    "No texture": RobustLDMR(texture=0),
    "No alignment": RobustLDMR(reach=0),
    "No occlusion weights": RobustLDMR(cover=0),
    "No mirroring": RobustLDMR(mirror="no"),
    "Shortlist 30": RobustLDMR(shortlist=30),
    "As published": LDMR(),
}
CASES = [  # (dataset, condition, gallery images per person or None for all)
    ("Yale B 5", "clean", None),
    ("Yale B", "80% texture", None),
    *(("ORL", condition, None) for condition in ("clean", "mirrored", "50% black")),
    ("ORL", "mask", 1),
    ("LFW", "clean", None),
]


def measure_accuracy(recognizer, probes, refine_pose=True):
    """Return the rank-1 accuracy in percent, as a table cell. Without `refine_pose`, only the tight crops are used."""
    faces = [probe if refine_pose else Face(probe.tight) for probe in probes]
    is_correct = [recognizer.identify(face).person == probe.person for face, probe in zip(faces, probes, strict=True)]
    return f"{100 * np.mean(is_correct):.0f}"


datasets = AblationDatasets(__doc__)
print("| |", " | ".join(VARIANTS), "| Robust, no pose refinement |\n" + "|---" * (len(VARIANTS) + 2) + "|")
for dataset, condition, images_per_person in CASES:
    gallery = datasets.sample_per_person(datasets.splits[dataset].gallery, images_per_person)
    probes = datasets.create_probes(dataset, condition)
    cells = [measure_accuracy(Recogniser(gallery, variant), probes) for variant in VARIANTS.values()]
    cells.append(measure_accuracy(Recogniser(gallery), probes, refine_pose=False) if probes[0].is_from_photo else "")
    title_suffix = f", {images_per_person} image" if images_per_person else ""
    print(f"| {dataset}, {condition}{title_suffix} |", " | ".join(cells), "|", flush=True)
