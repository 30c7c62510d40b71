"""Calibrating a face network on a user's unlabeled faces."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from ldmr_gui.face_analysis.calibration import get_user_calibration_path
from ldmr_gui.face_analysis.calibration_fit import CalibrationFace, fit_calibration, load_demo_faces
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.face import Face
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.concurrency import parallel_map
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.records import write_record

MIN_FACE_COUNT = 50
MAX_FACE_COUNT = 1500
MAX_FACES_PER_PERSON = 5  # so that the most photographed people do not dominate the statistics
SAME_PERSON_COSINE = 0.6


def calibrate_on_faces(models: Models, faces: Sequence[Face], progress: Progress = NULL_PROGRESS) -> tuple[Path, int]:
    """Calibrate `models.network` on `faces` and the demo faces, and store that for every later load of the network.

    Return the calibration's path and the estimated number of people in `faces`.
    """
    if len(faces) < MIN_FACE_COUNT:
        raise InputError(f"Calibration needs at least {MIN_FACE_COUNT} faces, and {len(faces)} were found.")
    extractor = TemplateExtractor(models, faces)
    network = extractor.network
    embeddings = []
    for index, embedding in enumerate(parallel_map(extractor.initial_embedder.get_embedding, faces)):
        progress.report_step(index, len(faces), "Estimating identities")
        embeddings.append(embedding.vector)
    person_indices = estimate_person_indices(l2_normalize(np.array(embeddings) - np.mean(embeddings, axis=0)))
    calibration_faces = load_demo_faces()[::4]
    for person_index in np.unique(person_indices):
        for face_index in np.flatnonzero(person_indices == person_index)[:MAX_FACES_PER_PERSON].tolist():
            face = replace(faces[face_index], person=str(person_index))
            calibration_faces.append(
                CalibrationFace(face, EyePosition() if face.is_from_photo else extractor.initial_embedder.cropped_eyes)
            )
    calibration = fit_calibration(network.model, network.calibration.scaling, calibration_faces, progress)
    path = get_user_calibration_path(network.model)
    write_record(path, calibration, permissions=0o600)
    return path, len(np.unique(person_indices))


def estimate_person_indices(directions: FloatArray) -> IndexArray:
    """Leader clustering: give each unit vector the index of the first leader that is within `SAME_PERSON_COSINE`."""
    person_indices = np.full(len(directions), -1)
    for index, direction in enumerate(directions):
        if person_indices[index] < 0:
            person_indices[(person_indices < 0) & (directions @ direction >= SAME_PERSON_COSINE)] = index
            person_indices[index] = index
    return person_indices
