"""Detection of mislabeled gallery images by cross-validation."""

from collections.abc import Sequence

import numpy as np

from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.face import Face
from ldmr_gui.numerics.linalg import compute_class_means
from ldmr_gui.recognition.clustering import MAX_SIZE_BONUS, extract_signatures
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.concurrency import iter_batches
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

FOLD_COUNT = 4
BATCH_SIZE = 16
MIN_SUSPECT_CONFIDENCE = 0.3  # far below the match threshold, because reviewing a false positive is cheap


def find_mislabeled_faces(
    entries: Sequence[Face], progress: Progress = NULL_PROGRESS, models: Models | None = None
) -> list[tuple[Face, str]]:
    """Return (entry, predicted person) for each entry that is identified as another person when held out.

    The predicted person is "" for an outlier that matches no enrolled person.
    """
    models = models or Models.load()
    suspects = []
    for fold in range(FOLD_COUNT):
        suspects += _find_held_out_mismatches(
            entries[fold::FOLD_COUNT], entries, models, progress, f"Checking part {fold + 1} of {FOLD_COUNT}"
        )
    # A mislabeled image also causes mismatches for its true person's images, so retest with all suspects held out.
    mismatches = dict(
        _find_held_out_mismatches([entry for entry, _ in suspects], entries, models, progress, "Checking again")
    )
    outliers = _find_class_outliers(
        [entry for entry in entries if entry.is_from_photo and entry not in mismatches], models
    )
    return [*mismatches.items(), *((entry, "") for entry in outliers)]


def _find_held_out_mismatches(
    held_out_entries: Sequence[Face], entries: Sequence[Face], models: Models, progress: Progress, progress_message: str
) -> list[tuple[Face, str]]:
    """Fit on `entries` without `held_out_entries`, and return those that are predicted as another person."""
    held_out_set = set(held_out_entries)
    training_entries = [entry for entry in entries if entry not in held_out_set]
    training_people = {entry.person for entry in training_entries}
    held_out_entries = [entry for entry in held_out_entries if entry.person in training_people]
    if not held_out_entries:
        return []
    recognizer = Recogniser(training_entries, models=models)
    return [
        (entry, prediction.person)
        for batch in iter_batches(held_out_entries, BATCH_SIZE, progress, len(held_out_entries), progress_message)
        for entry, prediction in zip(batch, recognizer.guess_many(batch), strict=True)
        if prediction.confidence >= MIN_SUSPECT_CONFIDENCE and prediction.person != entry.person
    ]


def _find_class_outliers(entries: Sequence[Face], models: Models) -> list[Face]:
    """Return the entries that are dissimilar to their person's other images, if at least two of those are similar."""
    if not (models.network and entries):
        return []
    signatures = extract_signatures(entries, models)
    _, person_indices, image_counts = np.unique(
        [entry.person for entry in entries], return_inverse=True, return_counts=True
    )
    sums = compute_class_means(signatures, person_indices) * image_counts[:, None]
    other_means = (sums[person_indices] - signatures) / np.maximum(image_counts[person_indices] - 1, 1)[:, None]
    scores = np.vecdot(models.network.similarity.compute_queries(signatures), other_means)
    thresholds = models.network.parameters.thresholds
    agreeing_counts = np.bincount(person_indices, scores >= thresholds.suggestion - MAX_SIZE_BONUS)
    is_outlier = (scores < thresholds.mismatch) & (agreeing_counts[person_indices] >= 2)
    return [entries[index] for index in np.flatnonzero(is_outlier).tolist()]
