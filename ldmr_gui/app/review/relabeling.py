"""The gallery edit that accompanies a change of labels in any tab. No widgets."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.journal import TRASH_DIRECTORY_NAME
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.gallery.transaction import CommittedTransaction, GalleryTransaction
from ldmr_gui.io.xmp_regions import is_same_region
from ldmr_gui.utils.text import format_count


def create_relabeling_edit(
    gallery: Gallery | None,
    undo_text: str,
    labeled_items: Sequence[tuple[ReviewItem, str]],
    edit: GalleryEdit | None,
    has_pending_writes: bool,
) -> GalleryEdit | None:
    """Return `edit`, preceded by the removal of the app's copies that are enrolled under the items' previous labels.

    `labeled_items` pairs each item with its new label. The copies are selected when the edit runs, because an item
    does not reflect the enrollments that are still queued. The result is None if there can be nothing to do.
    """
    replaces_label = any(item.is_annotated and item.person not in ("", person) for item, person in labeled_items)
    if not (edit or replaces_label or has_pending_writes):
        return None
    items_by_image_id = defaultdict(list)
    for item, _ in labeled_items:
        items_by_image_id[item.image_id].append(item)
    retained_keys = {(item.image_id, person) for item, person in labeled_items}
    mislabeled_paths = set()
    for entry in gallery.entries if gallery else ():
        items = items_by_image_id.get(entry.image_id)
        key = entry.image_id, entry.person
        if not items or key in retained_keys:
            continue
        items = [item for item in items if not item.needs_explicit_crop or is_same_region(entry.crop, item.crop)]
        if not items:  # The entry shows another face of the same image, whose label is unchanged.
            retained_keys.add(key)
        elif any(item.is_annotated and item.person == entry.person for item in items):
            mislabeled_paths.add(entry.path)

    def list_other_faces_labels(annotations: Annotations, image_id: str) -> list[str]:
        replaced = [
            annotations.find_annotation(image_id, item.crop, item.orientation) for item in items_by_image_id[image_id]
        ]
        return [
            annotation.label for annotation in annotations.get_image_annotations(image_id) if annotation not in replaced
        ]

    def build_transaction(transaction: GalleryTransaction) -> None:
        copy_keys = {
            (record.labeled_image_id, transaction.person_by_path.get(transaction.directory / path, ""))
            for path, record in transaction.copies.items()
            if record.labeled_image_id in items_by_image_id
        }
        mislabeled_keys = {
            (image_id, person)
            for image_id, person in copy_keys - retained_keys
            if person not in list_other_faces_labels(transaction.manifest.annotations, image_id)
        }
        operations.remove_mislabeled_copies(transaction, mislabeled_keys)
        if edit:
            edit.build_transaction(transaction)

    def format_message(transaction: CommittedTransaction) -> str:
        sentences = [edit.format_message(transaction)] if edit and edit.format_message else []
        removed_paths = transaction.old_manifest.copies.keys() & {
            operation.source
            for operation in transaction.operations
            if operation.target.startswith(TRASH_DIRECTORY_NAME)
        }
        if removed_paths:
            sentences.append(f"Removed {format_count(len(removed_paths), 'mislabeled image')} from the gallery.")
        remaining_count = len(mislabeled_paths - {transaction.directory / path for path in removed_paths})
        if remaining_count:
            sentences.append(
                f"The gallery still has {format_count(remaining_count, 'image')} under the previous label."
            )
        return " ".join(sentences)

    return replace(
        edit or GalleryEdit(undo_text, build_transaction),
        build_transaction=build_transaction,
        format_message=format_message,
    )
