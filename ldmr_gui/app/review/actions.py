"""The actions on faces under review: labeling, accepting and rejecting predictions, enrolling and exporting."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.gallery.check_dialog import EnrollmentCheckDialog
from ldmr_gui.app.gallery.enrollment_check_model import EnrollmentCheckRequest
from ldmr_gui.app.review.confirm_dialog import ConfirmPredictionsDialog
from ldmr_gui.app.review.items import UNLABELED_TEXT, ReviewItem, ReviewSource
from ldmr_gui.app.review.relabeling import create_relabeling_edit
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.app.state.staging import StagedImage
from ldmr_gui.app.widgets.factories import create_action
from ldmr_gui.app.widgets.file_dialogs import prompt_directory
from ldmr_gui.app.widgets.name_input import prompt_name
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.annotations import NO_LABEL, Annotation
from ldmr_gui.gallery.export import copy_images_by_person
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.gallery.transaction import CommittedTransaction, GalleryTransaction
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.utils.concurrency import iter_batches
from ldmr_gui.utils.progress import Progress
from ldmr_gui.utils.text import format_count

LISTING_BATCH_SIZE = 200

type AnnotatedItem = tuple[ReviewItem, Annotation]


class ReviewActions(QObject):
    """Owns the actions that apply to the items of a `ReviewSource`. Every tab that labels faces uses this set.

    `selection_actions` apply to the keys that `get_selected_keys` returns, and `bulk_actions` to the whole source.
    """

    annotations_submitted = Signal()

    def __init__(
        self,
        context: AppContext,
        parent: QWidget,
        source: ReviewSource,
        get_selected_keys: Callable[[], Sequence[Hashable]],
    ) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._editor = context.gallery_editor
        self._notifications = context.notifications
        self._parent_widget = parent
        self._source = source
        self._get_selected_keys = get_selected_keys
        self._write_worker = context.jobs.create_write_worker()
        self._listing_worker = context.jobs.create_worker(show_progress=True)
        self._create_check_dialog = partial(EnrollmentCheckDialog, context, parent)
        add_action = partial(create_action, parent)
        tooltip = "Enter the name of the person in the selected faces, or just start typing it"
        self.label_action = add_action("Label…", self.prompt_label, "pencil-outline", "F2", tooltip)
        tooltip = "Make the prediction for each selected face its label"
        self.accept_action = add_action("Accept", self._accept_selection, "check", "F3", tooltip)
        tooltip = "Mark the prediction or label of each selected face as wrong, so that it is not applied again"
        self.reject_action = add_action("Reject", self._reject_selection, "account-cancel-outline", "Del", tooltip)
        tooltip = "Keep the selected faces without a label, whatever is predicted for them"
        self.leave_unlabeled_action = add_action(
            "Leave unlabeled", partial(self.label_selection, NO_LABEL), "eye-off-outline", "F4", tooltip
        )
        tooltip = "Delete your label of each selected face, or else its rejections, so that the prediction applies"
        self.clear_annotation_action = add_action("Clear label", self._clear_selection, "restore", "Shift+F4", tooltip)
        tooltip = "Copy the selected faces' images into the gallery, as references for identifying one person"
        self.enroll_action = add_action("Enroll…", self._enroll_selection, "account-plus-outline", "F8", tooltip)
        tooltip = "Preview every prediction above the threshold, and accept them together"
        self.accept_confident_action = add_action(
            "Accept high-confidence labels…", self._preview_confident_predictions, "check-all", "Shift+F3", tooltip
        )
        tooltip = "Copy the image of every face that you labeled or accepted into the gallery"
        self.enroll_labeled_action = add_action(
            "Enroll labeled faces", self._enroll_labeled_items, "account-multiple-plus-outline", "Shift+F8", tooltip
        )
        tooltip = "Copy the images into one folder for each person in them"
        self.copy_by_person_action = add_action(
            "Images by person…", self._copy_by_person, "folder-account-outline", tooltip=tooltip
        )
        self.selection_actions = [
            self.label_action,
            self.accept_action,
            self.reject_action,
            self.leave_unlabeled_action,
            self.clear_annotation_action,
            self.enroll_action,
        ]
        self.bulk_actions = [self.accept_confident_action, self.enroll_labeled_action]

    @cached_property
    def check_dialog(self) -> EnrollmentCheckDialog:
        return self._create_check_dialog()

    def label_selection(self, person: str) -> None:
        """Label every selected face as `person`, or leave it unlabeled if `person` is `NO_LABEL`."""
        self._label_items(self._editor.directory, self._get_selected_items(), person)

    def prompt_label(self, typed_text: str = "") -> None:
        """Prompt for the label of the selected faces. `typed_text` is what the user has typed so far."""
        self._prompt_person("Label", partial(self._label_items, self._editor.directory), typed_text)

    def _save_labels(
        self, directory: Path | None, undo_text: str, labeled_items: Sequence[tuple[ReviewItem, str]]
    ) -> None:
        """Store each (item, label) pair as an annotation of the gallery at `directory`, in one undo step."""
        self._apply_annotations(
            directory, undo_text, [(item, item.create_annotation(person)) for item, person in labeled_items]
        )

    def _apply_annotations(
        self, directory: Path | None, undo_text: str, annotated_items: Sequence[AnnotatedItem]
    ) -> None:
        """Store the annotations and remove the enrolled copies of corrected faces, in one undo step."""
        edit = self._create_linked_edit(undo_text, annotated_items)
        labeled_items = [(item, annotation.label) for item, annotation in annotated_items]
        self._editor.apply_annotations(
            directory,
            undo_text,
            [annotation for _, annotation in annotated_items],
            self._add_relabeling(undo_text, labeled_items, edit),
        )
        self.annotations_submitted.emit()

    def _add_relabeling(
        self, undo_text: str, labeled_items: Sequence[tuple[ReviewItem, str]], edit: GalleryEdit | None
    ) -> GalleryEdit | None:
        return create_relabeling_edit(
            self._gallery_model.gallery, undo_text, labeled_items, edit, self._editor.write_worker.is_busy
        )

    def _create_linked_edit(self, undo_text: str, annotated_items: Sequence[AnnotatedItem]) -> GalleryEdit | None:
        """Return a further gallery edit for the undo step of `annotated_items`, or None."""
        return None

    def _get_predicted_keys(self) -> Sequence[Hashable]:
        """Return the keys of the faces that may have a high-confidence prediction."""
        return self._source.get_keys()

    def _get_items(self, keys: Iterable[Hashable]) -> list[ReviewItem]:
        """Return the items for `keys`, skipping faces that no longer exist."""
        return [item for item in map(self._source.get_item, keys) if item]

    def _get_selected_items(self) -> list[ReviewItem]:
        """Return the selected items whose image is readable, and notify the user if there are none."""
        items = [item for item in self._get_items(self._get_selected_keys()) if item.image_id]
        if not items:
            self._notifications.post_info("Select one or more faces first.")
        return items

    def _prompt_person(
        self, title: str, on_accepted: Callable[[list[ReviewItem], str], None], typed_text: str = ""
    ) -> None:
        """Prompt for a name, and call `on_accepted` with the selected items and that name."""
        items = self._get_selected_items()
        if items:
            suggestions = {item.suggested_person for item in items}
            prompt = "Who is this?" if len(items) == 1 else f"Whose are these {len(items):,} faces?"
            initial_text = typed_text or (suggestions.pop() if len(suggestions) == 1 else "")
            people = self._gallery_model.people
            prompt_name(
                self._parent_widget,
                title,
                prompt,
                people,
                partial(on_accepted, items),
                initial_text,
                cursor_at_end=bool(typed_text),
            )

    def _label_items(self, directory: Path | None, items: list[ReviewItem], person: str) -> None:
        if items:
            faces_text = format_count(len(items), "face")
            undo_text = f"labeling {faces_text} as {person}" if person else f"leaving {faces_text} unlabeled"
            self._save_labels(directory, undo_text, [(item, person) for item in items])

    def _clear_selection(self) -> None:
        selected_items = self._get_selected_items()
        items = [item for item in selected_items if item.annotation]
        if items:
            self._apply_annotations(
                self._editor.directory,
                f"clearing {format_count(len(items), 'label')}",
                [(item, item.create_cleared_annotation()) for item in items],
            )
        elif selected_items:
            self._notifications.post_info("You have not labeled or rejected any of these faces.")

    def _reject_selection(self) -> None:
        selected_items = self._get_selected_items()
        rejections = [(item, item.create_rejection(item.candidate)) for item in selected_items if item.candidate]
        if rejections:
            undo_text = f"rejecting {format_count(len(rejections), 'label')}"
            self._apply_annotations(self._editor.directory, undo_text, rejections)
        elif selected_items:
            self._reject_without_candidates()

    def _reject_without_candidates(self) -> None:
        """Handle the rejection of selected faces that have neither a label nor a prediction."""
        self._notifications.post_info("These faces have no label or prediction to reject.")

    def _accept_selection(self) -> None:
        """Accept the selected faces' pending predictions that are matches or have high confidence."""
        if self._gallery_model.loading_directory:  # predictions may still hold a renamed person's old label
            self._notifications.post_info("The gallery is loading. Try again in a moment.")
        elif selected_items := self._get_selected_items():
            self._accept_predictions(
                self._editor.directory,
                [item for item in selected_items if (item.is_match or item.is_confident) and _is_pending_review(item)],
            )

    def _preview_confident_predictions(self) -> None:
        """Open a dialog to confirm all pending high-confidence predictions, once the source is up to date."""

        def open_dialog() -> None:
            predicted_items = self._get_items(self._get_predicted_keys())
            items = [item for item in predicted_items if item.is_confident and _is_pending_review(item)]
            if items:
                on_accepted = partial(self._accept_predictions, self._editor.directory)
                ConfirmPredictionsDialog(self._parent_widget, items, on_accepted).open()
            else:
                self._notifications.post_info("There is no high-confidence prediction left to accept.")

        self._source.call_when_ready(open_dialog)

    def _accept_predictions(self, directory: Path | None, items: list[ReviewItem]) -> None:
        if items:
            self._save_labels(
                directory,
                f"accepting {format_count(len(items), 'label')}",
                [(item, item.predicted_person) for item in items],
            )
        else:
            self._notifications.post_info(
                "These faces have no high-confidence prediction to accept. Type a name instead."
            )

    def _enroll_selection(self) -> None:
        gallery = self._gallery_model.gallery
        self._prompt_person(
            "Enroll", lambda items, name: self._check_and_enroll(gallery, [(item, name) for item in items])
        )

    def _enroll_labeled_items(self) -> None:
        """Enroll every face that the user labeled, unless the gallery already has its image under that label."""
        gallery = self._gallery_model.gallery

        def enroll_items(labeled_items: list[tuple[ReviewItem, str]]) -> None:
            if labeled_items:
                self._check_and_enroll(gallery, labeled_items)
            else:
                self._notifications.post_info(
                    "There is no labeled face left to enroll. Label or accept some faces first."
                )

        self._listing_worker.submit_job(
            partial(_list_enrollable_items, self._source.capture_items(), gallery), enroll_items
        )

    def _check_and_enroll(self, gallery: Gallery | None, labeled_items: list[tuple[ReviewItem, str]]) -> None:
        """Run the enrollment checks on the (item, label) pairs, and enroll those that remain included."""
        item_by_image = {
            StagedImage(item.create_enrollment_image(person), item.title, item.face): item
            for item, person in labeled_items
        }
        directory = gallery.directory if gallery else None

        def enroll_images(images: list[StagedImage]) -> None:
            self._enroll_items(directory, [(item_by_image[image], image.enrollment_image.person) for image in images])

        self.check_dialog.model.submit_request(EnrollmentCheckRequest(gallery, list(item_by_image), enroll_images))

    def _enroll_items(self, directory: Path | None, labeled_items: list[tuple[ReviewItem, str]]) -> None:
        """Copy the items' images into the gallery at `directory` and store their labels, in one undo step."""

        def build_transaction(transaction: GalleryTransaction) -> None:
            operations.add_images(transaction, [item.create_enrollment_image(person) for item, person in labeled_items])
            operations.set_annotations(transaction, [item.create_annotation(person) for item, person in labeled_items])

        def format_message(transaction: CommittedTransaction) -> str:
            return f"Enrolled {format_count(len(labeled_items) - len(transaction.skipped_files), 'image')}."

        undo_text = f"enrolling {format_count(len(labeled_items), 'image')}"
        edit = GalleryEdit(undo_text, build_transaction, format_message)
        self._editor.apply_edit(directory, self._add_relabeling(undo_text, labeled_items, edit) or edit)

    def _copy_by_person(self) -> None:
        """Prompt for an output directory, and copy the unenrolled images into one subdirectory per label."""

        def post_summary(result: tuple[int, list[SkippedFile]]) -> None:
            copy_count, skipped_files = result
            self._notifications.post_summary(f"Copied {format_count(copy_count, 'image')}.", skipped_files)

        def copy_images(output_directory: Path) -> None:
            self._write_worker.submit_job(
                partial(_copy_items_by_person, self._source.capture_items(), output_directory), post_summary
            )

        if not self._source.get_keys():
            self._notifications.post_info("There are no images to export.")
            return
        directory = prompt_directory(self._parent_widget, "Export images by person to a folder")
        if directory:
            self._source.call_when_ready(partial(copy_images, directory))


def _is_unenrolled(item: ReviewItem) -> bool:
    return not (item.face and item.face.person)


def _is_pending_review(item: ReviewItem) -> bool:
    """Return whether the prediction for `item` can be accepted. Enrolled labels and annotations take precedence."""
    return _is_unenrolled(item) and not item.is_annotated


def _iter_with_progress(items: Iterable[ReviewItem], progress: Progress) -> Iterator[ReviewItem]:
    for batch in iter_batches(items, LISTING_BATCH_SIZE, progress, message="Listing the faces"):
        yield from batch


def _list_enrollable_items(
    items: Iterable[ReviewItem], gallery: Gallery | None, progress: Progress
) -> list[tuple[ReviewItem, str]]:
    """Return an (item, label) pair for each of `items` that the user labeled, and that `gallery` lacks."""
    enrolled_keys = {(entry.image_id, entry.person) for entry in gallery.entries} if gallery else set()
    return [
        (item, item.person)
        for item in _iter_with_progress(items, progress)
        if item.is_annotated
        and item.person
        and _is_unenrolled(item)
        and (item.image_id, item.person) not in enrolled_keys
    ]


def _copy_items_by_person(
    items: Iterable[ReviewItem], output_directory: Path, progress: Progress
) -> tuple[int, list[SkippedFile]]:
    """Copy the images of the unenrolled `items`. Return the number of copies, and the files that were skipped."""
    items = list(_iter_with_progress(items, progress))
    unreadable_files = [SkippedFile(Path(item.title), item.explanation) for item in items if not item.image_id]
    copies = _list_copies_by_person([item for item in items if item.image_id and _is_unenrolled(item)])
    failed_files = copy_images_by_person(output_directory, copies, progress)
    return len(copies) - len(failed_files), failed_files + unreadable_files


def _list_copies_by_person(items: Sequence[ReviewItem]) -> list[EnrollmentImage]:
    """Return one copy per image and label.

    An image is also copied to `UNLABELED_TEXT` if none of its faces has a label, or if one has neither a label nor
    an annotation.
    """
    labeled_image_ids = {item.image_id for item in items if item.person}
    included_items = [
        item for item in items if item.person or not item.is_annotated or item.image_id not in labeled_image_ids
    ]
    copies = {
        (item.image_id, item.person): EnrollmentImage(item.source, item.person or UNLABELED_TEXT, page=item.page)
        for item in included_items
    }
    return list(copies.values())
