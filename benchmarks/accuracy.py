"""Rank-1 accuracy in percent, compared with the baseline pipeline's. An undetected face counts as an error.

python benchmarks/accuracy.py DATA --face-model YUNET --face-network NETWORK
"""

from degraded_datasets import CROPPED_DATASETS, DegradedDatasets, parse_arguments  # isort: skip
from baseline_pipeline import BaselinePipeline

from ldmr_gui import CLASSIFIERS, Models, Recogniser

PROBE_DEGRADATIONS = {
    "Crowd": ("", "mask", "sunglasses", "30% fur"),
    "MFR2": ("",),
    "Webcam": ("",),
    "Yale B 5": ("",),
    "Yale B": ("60% fur",),
    "ORL": ("50% black",),
}

options, models = parse_arguments(__doc__)
datasets = DegradedDatasets(options.data, models, options.seed)
print("| | Baseline pipeline | LDMR alone | With the network |\n|---|---|---|---|")
for dataset, degradations in PROBE_DEGRADATIONS.items():
    gallery = datasets.extract_detected_faces(dataset, is_probe=False)
    people = {face.person for face in gallery}
    recognizers = [Recogniser(gallery, models=Models(models.detector)), Recogniser(gallery, models=models)]
    if dataset in CROPPED_DATASETS:
        # Detection fails on tight crops, so the baseline uses the application's alignment instead.
        baseline = Recogniser(gallery, CLASSIFIERS.create("network"), models)
    else:
        baseline = BaselinePipeline(models, datasets.iter_images(dataset, is_probe=False))
    for degradation in degradations:
        labeled_faces = datasets.extract_faces(dataset, is_probe=True, degradation=degradation)
        probes = [face for person, face in labeled_faces if person in people]
        faces = [face for face in probes if face]
        if isinstance(baseline, Recogniser):
            correct_counts = [sum(baseline.identify(face).person == face.person for face in faces)]
        else:
            images = datasets.iter_images(dataset, is_probe=True, degradation=degradation)
            correct_counts = [
                sum(baseline.predict_person(image) == person for person, image in images if person in people)
            ]
        for recognizer in recognizers:
            pairs = zip(recognizer.guess_many(faces), faces, strict=True)
            correct_counts.append(sum(prediction.person == face.person for prediction, face in pairs))
        cells = [f"{100 * correct_count / len(probes):.0f}" for correct_count in correct_counts]
        title = f"{dataset}, {degradation}" if degradation else dataset
        print(f"| {title} ({len(probes)}) |", " | ".join(cells), "|", flush=True)
