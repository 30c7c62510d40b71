"""The actions of the Photos tab: labeling faces, which also enrolls some of them, and editing clusters."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.photos.model import PhotosModel
from ldmr_gui.app.review.actions import AnnotatedItem, ReviewActions
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.app.state.undo import UndoStep
from ldmr_gui.app.widgets.factories import create_action
from ldmr_gui.app.widgets.message_boxes import prompt_confirmation
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.gallery.photo_collection import SidecarUpdates, create_sidecar_updates, export_annotations
from ldmr_gui.gallery.transaction import GalleryTransaction
from ldmr_gui.imaging.face import FaceId
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.recognition.cluster_overrides import add_overrides
from ldmr_gui.recognition.clustering import select_enrollment_faces
from ldmr_gui.utils.text import format_count

MAX_ENROLLED_PER_PERSON = 5  # images
SAME_PHOTO_MESSAGE = "Two faces in one photo are never the same person."


class PhotoReviewActions(ReviewActions):
    """Adds cluster editing and XMP export to `ReviewActions`, and keeps the gallery in sync with the labels."""

    clusters_edited = Signal(object)
    """Emitted with the `FaceId` whose cluster should be selected next, or with None."""

    def __init__(
        self,
        context: AppContext,
        parent: QWidget,
        model: PhotosModel,
        get_selected_keys: Callable[[], Sequence[FaceId]],
    ) -> None:
        super().__init__(context, parent, model, get_selected_keys)
        self._model = model
        self._get_selected_ids = get_selected_keys
        self._history = context.undo_history
        self._export_count_worker = context.jobs.create_worker()
        self._split_worker = context.jobs.create_worker(show_progress=True)
        add_action = partial(create_action, parent)
        tooltip = "Move the selected faces to a new cluster, or split a whole selected cluster into subclusters"
        self.split_action = add_action("Split", self._split_cluster, "call-split", "F6", tooltip)
        tooltip = "Merge the clusters of the selected faces"
        self.merge_action = add_action("Merge", self._merge_clusters, "call-merge", "F7", tooltip)
        self.cluster_actions = [self.split_action, self.merge_action]
        tooltip = "Write your labels to an XMP sidecar beside each photo, without modifying the photo"
        self.export_action = add_action(
            "Labels as XMP sidecars…", self._export_labels, "tag-outline", "Ctrl+E", tooltip
        )

    def _get_predicted_keys(self) -> list[FaceId]:
        return list(self._model.partition.suggested_labels) if self._model.partition else []

    def _save_labels(
        self, directory: Path | None, undo_text: str, labeled_items: Sequence[tuple[ReviewItem, str]]
    ) -> None:
        valid_items = self._filter_duplicate_labels(labeled_items)
        annotated_items = [(item, item.create_annotation(person)) for item, person in valid_items]
        self._apply_annotations(directory, undo_text, annotated_items + self._reject_excluded_faces(valid_items))

    def _check_and_enroll(self, gallery: Gallery | None, labeled_items: list[tuple[ReviewItem, str]]) -> None:
        if valid_items := self._filter_duplicate_labels(labeled_items):
            super()._check_and_enroll(gallery, valid_items)

    def _filter_duplicate_labels(self, labeled_items: Sequence[tuple[ReviewItem, str]]) -> list[tuple[ReviewItem, str]]:
        """Drop the (item, label) pairs that would give two faces of one image the same label, and notify the user.

        A face that already has the label keeps it. Otherwise, the first pair is retained.
        """
        annotations = self._gallery_model.annotations
        valid_items = []
        assigned_labels: set[tuple[str, str]] = set()
        for item, person in labeled_items:
            same_label_annotations = [
                annotation
                for annotation in annotations.get_image_annotations(item.image_id)
                if annotation.label == person
            ]
            is_duplicate = (item.image_id, person) in assigned_labels or (
                same_label_annotations
                and annotations.find_annotation(item.image_id, item.crop, item.orientation)
                not in same_label_annotations
            )
            if not (person and is_duplicate):
                valid_items.append((item, person))
                assigned_labels.add((item.image_id, person))
        if duplicate_count := len(labeled_items) - len(valid_items):
            self._notifications.post_info(
                f"{format_count(duplicate_count, 'face')} did not get the label. {SAME_PHOTO_MESSAGE}"
            )
        return valid_items

    def _reject_excluded_faces(self, labeled_items: Sequence[tuple[ReviewItem, str]]) -> list[AnnotatedItem]:
        """Return annotations that reject a cluster's new label for the faces that the user moved out of it.

        Without them, those faces would be suggested for that label.
        """
        partition = self._model.partition
        if not (partition and partition.assigned_clusters):
            return []
        overrides = partition.assigned_clusters
        cluster_by_face_id = partition.face_clusters.cluster_by_face_id
        person_by_face_id = {item.face.id: person for item, person in labeled_items if item.face}
        person_by_cluster = {
            cluster_by_face_id.get(face_id): person
            for face_id, person in person_by_face_id.items()
            if face_id not in overrides
        }
        rejections = []
        for face_id in overrides:
            cluster_index = cluster_by_face_id.get(face_id)
            person = person_by_cluster.get(cluster_index)
            if face_id in person_by_face_id or cluster_index is None or not person:
                continue
            item = self._model.get_item(face_id)
            if item and not item.is_annotated:
                rejections.append((item, item.create_rejection(person)))
        return rejections

    def _create_linked_edit(self, undo_text: str, annotated_items: Sequence[AnnotatedItem]) -> GalleryEdit | None:
        """Return the edit that enrolls some of the labeled faces."""
        items_by_person = defaultdict(list)
        for item, annotation in annotated_items:
            if annotation.label:
                items_by_person[annotation.label].append(item)
        if not items_by_person:
            return None
        models = self._gallery_model.preparer.models
        return GalleryEdit(undo_text, partial(_enroll_items, items_by_person=items_by_person, models=models))

    def _reject_without_candidates(self) -> None:
        """Remove the selected faces from their clusters."""
        if clusters := self._get_selected_clusters():
            selected_ids = set(self._get_selected_ids())
            remaining_ids = [face_id for face_id in clusters[0] if face_id not in selected_ids]
            overrides = {face_id: None for cluster in clusters for face_id in cluster if face_id in selected_ids}
            undo_text = f"removing {format_count(len(overrides), 'face')} from a cluster"
            self._reassign_faces(undo_text, overrides, remaining_ids)
        else:
            self._notifications.post_info("These faces have no label, suggestion or cluster to reject.")

    def _split_cluster(self) -> None:
        """Move the selected faces to a new cluster or, if they are a whole cluster, recluster them more strictly."""
        face_ids = list(self._get_selected_ids())
        clusters = self._get_selected_clusters()
        partition = self._model.partition
        if not partition or len(clusters) != 1 or not set(face_ids) <= set(clusters[0]):
            self._notifications.post_info("Select one unlabeled cluster, or the faces to move out of it.")
        elif len(face_ids) < len(clusters[0]):
            self._reassign_faces("splitting a cluster", dict.fromkeys(face_ids, object()), face_ids)
        else:
            undo_stack = self._history.activeStack()

            def on_split_finished(cluster_indices: list[int | None]) -> None:
                if not cluster_indices:
                    self._notifications.post_info(
                        "This cluster has no subclusters. Select the faces to move out of it, and split again."
                    )
                elif undo_stack is self._history.activeStack():
                    # Subcluster 0 keeps the original cluster. Each other one gets a new, unique id.
                    cluster_ids: dict[int | None, object] = defaultdict(object, {None: None})
                    overrides = {
                        face_id: cluster_ids[cluster_index]
                        for face_id, cluster_index in zip(face_ids, cluster_indices, strict=True)
                        if cluster_index != 0
                    }
                    self._reassign_faces(
                        "splitting a cluster", overrides, [face_id for face_id in face_ids if face_id not in overrides]
                    )

            self._split_worker.submit_job(partial(partition.face_clusters.split_cluster, face_ids), on_split_finished)

    def _merge_clusters(self) -> None:
        """Merge the selected clusters and singletons, unless two of their faces are in the same image."""
        clusters = self._get_selected_clusters()
        singletons = set(self._model.partition.singletons if self._model.partition else ())
        clusters += [[face_id] for face_id in self._get_selected_ids() if face_id in singletons]
        face_ids = [face_id for cluster in clusters for face_id in cluster]
        if len(clusters) < 2:
            self._notifications.post_info(
                "Select faces of two or more clusters, or give those clusters the same label."
            )
        elif len({face_id.image_id for face_id in face_ids}) < len(face_ids):
            self._notifications.post_info(
                f"Some of these faces share a photo, so they were not merged. {SAME_PHOTO_MESSAGE}"
            )
        else:
            self._reassign_faces(f"merging {len(clusters):,} clusters", dict.fromkeys(face_ids, object()), face_ids)

    def _get_selected_clusters(self) -> list[list[FaceId]]:
        """Return the clusters that contain a selected face."""
        selected_ids = set(self._get_selected_ids())
        partition = self._model.partition
        return [cluster for cluster in partition.clusters if not selected_ids.isdisjoint(cluster)] if partition else []

    def _reassign_faces(
        self, undo_text: str, overrides: Mapping[FaceId, Hashable], next_face_ids: Sequence[FaceId]
    ) -> None:
        """Add `overrides` in one undo step, then request the selection of the cluster of `next_face_ids[0]`."""
        model = self._model
        directory = self._editor.directory
        faces = model.partition.face_clusters.faces if model.partition else {}
        cluster_by_face = {faces[face_id]: cluster for face_id, cluster in overrides.items() if face_id in faces}
        step = UndoStep(
            undo_text,
            model.set_cluster_overrides,
            model.cluster_overrides,
            add_overrides(model.cluster_overrides, cluster_by_face),
            lambda: self._editor.directory == directory,
        )
        self._history.push_step(step)
        self.clusters_edited.emit(next(iter(next_face_ids), None))

    def _export_labels(self) -> None:
        """Prompt with the number of affected photos, then write the user's labels to XMP sidecars in a job."""
        partition = self._model.partition
        directory = self._editor.directory
        if not (directory and partition and partition.annotations):
            self._notifications.post_info("Label some faces first.")
            return
        photos = partition.face_clusters.photos
        annotations = self._gallery_model.annotations

        def post_summary(result: tuple[int, list[SkippedFile]]) -> None:
            sidecar_count, failed_files = result
            self._notifications.post_summary(
                f"The labels are in {format_count(sidecar_count, 'XMP sidecar')}, beside the photos.", failed_files
            )

        def prompt_export(updates: SidecarUpdates) -> None:
            prompt_confirmation(
                self._parent_widget,
                f"Export your labels for {format_count(len(updates), 'photo')}?\n\n"
                "They are written to XMP sidecars beside the photos, where other programs can read them. "
                "This cannot be undone.",
                "Export",
                lambda: self._write_worker.submit_job(partial(export_annotations, updates, directory), post_summary),
            )

        self._export_count_worker.submit_job(lambda _: create_sidecar_updates(photos, annotations), prompt_export)


def _enroll_items(
    transaction: GalleryTransaction, items_by_person: Mapping[str, Sequence[ReviewItem]], models: Models
) -> None:
    """Enroll items until each person has `MAX_ENROLLED_PER_PERSON` images."""
    enrolled_counts = Counter(transaction.person_by_path.values())
    enrollment_images = []
    for person, items in items_by_person.items():
        missing_count = MAX_ENROLLED_PER_PERSON - enrolled_counts[person]
        if missing_count <= 0:
            continue
        # Prefer images in which the face is unambiguous without a stored crop.
        unambiguous_items = [item for item in items if not item.needs_explicit_crop]
        candidates = unambiguous_items if len(unambiguous_items) >= missing_count else items
        item_by_face = {item.face: item for item in candidates if item.face}
        enrollment_images += [
            item_by_face[face].create_enrollment_image(person)
            for face in select_enrollment_faces(list(item_by_face), models, missing_count)
        ]
    operations.add_images(transaction, enrollment_images)
