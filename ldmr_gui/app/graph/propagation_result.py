"""Label propagation over a built graph, and its result as the views and exports use it."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from ldmr_gui.app.graph.build_job import GraphBuildResult
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.classifiers.result import format_confidence
from ldmr_gui.evaluation.graph_comparison import GraphConfig, GraphProtocol
from ldmr_gui.evaluation.label_propagation import sample_labels
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.labels import apply_labels
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.graphs.label_propagation import GraphLabeling
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.pages import format_page_name
from ldmr_gui.io.file_listing import get_natural_sort_key
from ldmr_gui.recognition.label_audit import MIN_SUSPECT_CONFIDENCE
from ldmr_gui.recognition.propagation import propagate_labels, resolve_graph_label
from ldmr_gui.utils.array_types import BoolArray, IndexArray
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.progress import Progress


@dataclass(frozen=True, eq=False)
class GraphPropagationResult:
    """The labels of one propagation. Each sequence and array has one element for each node."""

    build_result: GraphBuildResult
    faces: Sequence[Face]
    """The nodes' faces, with their current paths and people from the gallery."""
    annotations: Mapping[int, Annotation]
    labeling: GraphLabeling
    labels: Sequence[str | None]
    true_labels: Sequence[str | None]
    is_held_out: BoolArray
    """True for the faces whose known label was not used as a seed."""
    is_misclassified: BoolArray
    """True for the held-out faces whose best candidate is not the true label."""

    @cached_property
    def review_indices(self) -> list[int]:
        """The indices of the non-gallery faces and the held-out gallery faces, in ascending certainty."""
        sorted_indices = np.argsort(self.labeling.certainty, kind="stable").tolist()
        enrolled_count = len(self.build_result.gallery.entries)
        return [index for index in sorted_indices if index >= enrolled_count or self.is_held_out[index]]

    @property
    def pending_indices(self) -> list[int]:
        """The `review_indices` that the user has not annotated."""
        return [index for index in self.review_indices if not self.is_annotated(index)]

    def is_annotated(self, face_index: int) -> bool:
        """Return whether a user annotation overrides the face's propagated label."""
        return (
            face_index in self.annotations
            and resolve_graph_label(self.labeling, face_index, self.annotations[face_index]).is_overridden
        )

    def get_best_candidate(self, face_index: int) -> str:
        """Return the face's top-ranked person, even below the threshold, or "" if there is no candidate."""
        return next(iter(self.labeling.candidates(face_index)), "")

    def create_review_item(self, face_index: int) -> ReviewItem:
        face = self.faces[face_index]
        return ReviewItem(
            face.path,
            format_page_name(escape_file_name(face.path.name), face.page),
            face.image_id,
            face,
            annotation=self.annotations.get(face_index),
            predicted_person=self.get_best_candidate(face_index),
            is_match=self.labels[face_index] is not None,
            is_confident=self.labels[face_index] is not None,
            explanation=self.explain_label(face_index),
            needs_explicit_crop=self._face_count_by_path[face.path] > 1
            or face.id in self.build_result.explicit_crop_face_ids,
        )

    @cached_property
    def _face_count_by_path(self) -> Counter[Path]:
        return Counter(face.path for face in self.faces)

    def get_title(self, face_index: int) -> str:
        """Return the face's label for display, or a placeholder if it has none."""
        return self.labels[face_index] or "Unlabeled"

    def get_identity(self, face_index: int) -> str:
        """Return the face's true label if it is known, even if it is hidden, and otherwise its title."""
        return self.true_labels[face_index] or self.get_title(face_index)

    @cached_property
    def indices_by_person(self) -> IndexArray:
        """All face indices, sorted by true label, or else by propagated label. Unlabeled faces come last."""
        people = [true_label or label for true_label, label in zip(self.true_labels, self.labels, strict=True)]
        sorted_people = [*sorted(set(filter(None, people)), key=get_natural_sort_key), None]
        rank_by_person = {person: rank for rank, person in enumerate(sorted_people)}
        return np.argsort([rank_by_person[person] for person in people], kind="stable")

    def create_protocol(self, configs: Sequence[GraphConfig], split_count: int, progress: Progress) -> GraphProtocol:
        """Return the protocol that scores `configs` on this graph's faces and true labels."""
        faces = self.build_result.faces
        gallery = self.build_result.gallery
        protocol = GraphProtocol(
            [face.tight for face in faces], self.true_labels, split_count, source=str(gallery.directory)
        )
        return protocol.add_embeddings(faces, gallery.preparer.models, configs, progress)

    def explain_label(self, face_index: int) -> str:
        """Return a sentence for the user on why the face has its label, or has none."""
        labeling = self.labeling
        gallery_person = self.faces[face_index].person
        candidates = labeling.candidates(face_index)
        if self.is_annotated(face_index):
            reason = "Labeled by you" if self.labels[face_index] else "Left unlabeled by you"
        elif labeling.is_seed[face_index]:
            reason = "Enrolled in the gallery"
        elif not labeling.is_reachable[face_index]:
            reason = "No path leads to a labeled face"
        # For a held-out gallery face, the certainty is a margin and not a probability, so it is not shown.
        elif self.labels[face_index] and gallery_person:
            reason = "Propagated along the graph"
        elif self.labels[face_index]:
            reason = f"Propagated, with {format_confidence(labeling.certainty[face_index])} confidence"
        elif not gallery_person and labeling.certainty[face_index] < MIN_SUSPECT_CONFIDENCE:
            reason = "Not similar to any labeled person"
        else:
            reason = f"No confident {'prediction' if gallery_person else 'match'}; perhaps {' or '.join(candidates)}"
        return (
            f"{reason}. In the gallery: {gallery_person}."
            if gallery_person and gallery_person != self.labels[face_index]
            else f"{reason}."
        )

    def to_records(self) -> list[dict[str, str | float | bool]]:
        """Return one record for each face. As in `ldmr label`, "person" is the best candidate even without a match."""
        return [
            {
                "file": escape_file_name(str(face.path)),
                "person": self.get_best_candidate(index),
                "match": self.labels[index] is not None,
                "certainty": round(float(self.labeling.certainty[index]), 4),
                "source": self._get_label_source(index),
                "gallery_person": face.person or "",
                "face_x": round(face.crop.x, 4),
                "face_y": round(face.crop.y, 4),
            }
            for index, face in enumerate(self.faces)
        ]

    def _get_label_source(self, face_index: int) -> str:
        if self.is_annotated(face_index):
            return "user"
        return "gallery" if self.labeling.is_seed[face_index] else "spread"


def run_propagation(
    build_result: GraphBuildResult,
    gallery: Gallery,
    annotations: Annotations,
    labeled_fraction: float,
    seed: int,
    threshold: float,
    progress: Progress,
) -> GraphPropagationResult:
    """Propagate `labeled_fraction` of the gallery's labels, sampled with `seed`, and all `annotations`.

    It is valid for no face to have a label.
    """
    faces = _sync_faces_with_gallery(build_result, gallery)
    gallery_labels = [face.person or None for face in faces]
    seed_labels = sample_labels(gallery_labels, labeled_fraction, seed)
    labeling, annotation_by_index = propagate_labels(
        build_result.graph, faces, seed_labels, annotations, build_result.verifier, progress, threshold
    )
    true_labels = [label.person or None for label in apply_labels(faces, annotations, gallery_labels)]
    is_held_out = np.array([name is not None for name in true_labels]) & ~labeling.is_seed
    is_misclassified = is_held_out & ~labeling.is_right(true_labels)
    return GraphPropagationResult(
        build_result, faces, annotation_by_index, labeling, labeling.names, true_labels, is_held_out, is_misclassified
    )


def _sync_faces_with_gallery(build_result: GraphBuildResult, gallery: Gallery) -> Sequence[Face]:
    """Return the nodes' faces updated from `gallery`, so that renames, merges and removals need no rebuild."""
    if gallery is build_result.gallery:
        return build_result.faces
    face_by_path_and_id = {(face.path, face.id): face for face in gallery.entries}
    face_by_id = {face.id: face for face in gallery.entries}
    previous_faces = build_result.gallery.entries
    current_faces = [
        face_by_path_and_id.get((face.path, face.id)) or face_by_id.get(face.id) or replace(face, person="")
        for face in previous_faces
    ]
    return [*current_faces, *build_result.faces[len(previous_faces) :]]
