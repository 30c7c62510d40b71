"""Applies all changes to a gallery's files and annotations, in order and with undo."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.state.gallery_model import GalleryModel
from ldmr_gui.app.state.notifications import Notification, NotificationCenter
from ldmr_gui.app.state.undo import UndoHistory, UndoStep
from ldmr_gui.app.workers import JobManager
from ldmr_gui.gallery.annotation_store import AnnotationStore
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.gallery.availability import call_if_available
from ldmr_gui.gallery.loader import is_bundled
from ldmr_gui.gallery.transaction import CommittedTransaction, GalleryTransaction, run_transaction
from ldmr_gui.utils.progress import Progress


@dataclass(frozen=True)
class GalleryEdit:
    """An undoable change to a gallery's files."""

    undo_text: str
    """The text that follows "Undo" in the menu, such as "renaming Ada"."""
    build_transaction: Callable[[GalleryTransaction], object]
    """Must derive its paths from the transaction's directory, which for the demo gallery is a copy."""
    format_message: Callable[[CommittedTransaction], str] | None = None
    """Returns the message to post after the commit."""
    renamed_people: Sequence[str] = ()
    """The people that the edit renames or removes, with their new names."""
    on_finished: Callable[[str], object] | None = None
    """Receives the error message, or "" on success."""
    on_committed: Callable[[Path], object] | None = None
    """Receives the gallery's directory after the first commit."""
    on_toggled: Callable[[bool], object] | None = None
    """Receives True after each commit or redo, and False after each undo."""


@dataclass(eq=False)
class _EditState:
    """One edit across do, undo and redo. Only the write worker's thread calls `toggle_edit`."""

    directory: Path
    edit: GalleryEdit
    is_linked: bool = False
    """Whether the edit accompanies a change of annotations, which stays in effect if the first commit fails."""
    is_applied: bool = False
    is_discarded: bool = False
    """Whether the edit was dropped from the undo history."""
    last_transaction: CommittedTransaction | None = None

    def toggle_edit(self, progress: Progress) -> CommittedTransaction:
        """Commit the edit, or its inverse if it `is_applied`, and return that transaction."""
        if self.last_transaction:
            self.last_transaction = self.last_transaction.undo()
        else:
            self.last_transaction = run_transaction(self.directory, self.edit.build_transaction, progress)
        self.is_applied = not self.is_applied
        return self.last_transaction


class GalleryEditor(QObject):
    """Runs edits on a write worker. Each edit is bound to a gallery directory, even if another is opened later."""

    demo_copy_required = Signal(object)
    """Carries the callback to run once a writable copy of the demo gallery is open."""
    person_removed = Signal(object, str, object)
    """Carries the gallery directory, the person, and the ids of the images that were enrolled or labeled as them."""
    photo_directory_forgotten = Signal(object, object, object)
    """Carries the gallery directory, the photo directory, and the ids of the images that only it contributed."""

    def __init__(
        self,
        jobs: JobManager,
        notifications: NotificationCenter,
        gallery_model: GalleryModel,
        undo_history: UndoHistory,
        parent: QObject,
    ) -> None:
        super().__init__(parent)
        self._notifications = notifications
        self._gallery_model = gallery_model
        self._undo_history = undo_history
        self.write_worker = jobs.create_write_worker()
        self._deferred_calls: dict[Path, list[Callable[[], None]]] = {}
        """For each unavailable gallery, the calls that submit its pending writes, in order."""
        gallery_model.availability_monitor.directory_restored.connect(self._resume_writes)

    @property
    def directory(self) -> Path | None:
        """The open gallery's directory. Read it before prompting the user, since another gallery may open meanwhile."""
        return self._gallery_model.gallery.directory if self._gallery_model.gallery else None

    @property
    def unsaved_directories(self) -> list[Path]:
        """The galleries with unsaved annotations, except for the demo gallery, which is never written."""
        return [
            directory
            for directory, store in self._gallery_model.annotation_stores.items()
            if store.unsaved_changes and not is_bundled(directory)
        ]

    def apply_annotations(
        self,
        directory: Path | None,
        undo_text: str,
        annotations: Iterable[Annotation],
        linked_edit: GalleryEdit | None = None,
    ) -> None:
        """Apply `annotations` in memory now, and save them in the background.

        `linked_edit` runs in the background, as part of the same undo step.
        """
        if not directory:
            self._notifications.post_info("Labels are stored with a gallery. Open one first.")
            return
        store = self._gallery_model.annotation_stores[directory]
        change = store.annotations.create_update_change(annotations)
        edit_state = _EditState(directory, linked_edit, is_linked=True) if linked_edit else None
        is_replay = False

        def apply_change(is_applied: bool) -> None:
            nonlocal is_replay
            store.apply_change(change if is_applied else change.inverse, is_replay)
            is_replay = True
            self._gallery_model.refresh_annotations()
            self._save_annotation_store(store)
            if edit_state and not is_bundled(directory):
                self._submit_edit(edit_state, step, is_applied)
            if not self._gallery_model.is_open(directory):
                self._notifications.post_info(f"That changed the labels stored with {directory.name}.")

        if any(change):
            referenced_people = {(directory, person) for person in change.people}
            step = UndoStep(undo_text, apply_change, False, True, referenced_people=referenced_people)
            self._undo_history.push_step(step)

    def apply_edit(self, directory: Path | None, edit: GalleryEdit) -> None:
        """Apply `edit` in the background. For the demo gallery, or for none, first request a writable demo copy."""
        if not directory or is_bundled(directory):
            self.demo_copy_required.emit(lambda: self.apply_edit(self.directory, edit))
            return
        edit_state = _EditState(directory, edit)
        step: UndoStep = UndoStep(
            edit.undo_text,
            lambda is_applied: self._submit_edit(edit_state, step, is_applied),
            False,
            True,
            lambda: not edit_state.is_discarded,
            {(directory, person) for person in edit.renamed_people},
            bool(edit.renamed_people),
        )
        self._undo_history.push_step(step)

    def save_annotations(self) -> None:
        """Retry saving the annotations whose write failed."""
        for directory in self.unsaved_directories:
            self._resume_writes(directory)
            self._save_annotation_store(self._gallery_model.annotation_stores[directory])

    def _defer_write(self, directory: Path, submit_write: Callable[[], None]) -> None:
        """Report `directory` as unavailable, and call `submit_write` when it returns."""
        self._deferred_calls.setdefault(directory, []).append(submit_write)
        self._gallery_model.availability_monitor.report_unavailable(directory)

    def _resume_writes(self, directory: Path) -> None:
        for submit_write in self._deferred_calls.pop(directory, []):
            submit_write()

    def _save_annotation_store(self, store: AnnotationStore) -> None:
        if is_bundled(store.directory):
            return
        revision = store.revision

        def save_changes(_: Progress) -> bool:
            store.save_changes(revision)
            return True

        def on_finished(is_saved: bool | None) -> None:
            self._gallery_model.refresh_annotations()
            if not is_saved:
                self._defer_write(store.directory, partial(self._save_annotation_store, store))

        self.write_worker.submit_job(
            partial(call_if_available, store.directory, save_changes),
            on_finished,
            lambda reason: self._notifications.post_warning(
                f"The label applies, but could not be stored with the gallery. {reason}"
            ),
        )

    def _submit_edit(self, state: _EditState, step: UndoStep, is_applied: bool) -> None:
        """Submit a job that applies the edit of `state`, or reverts it, unless the gallery is in that state already.

        While the gallery is unavailable, a linked edit is deferred with its annotations, and any other edit fails.
        """
        directory = state.directory
        store = self._gallery_model.annotation_stores[directory]
        revision = store.revision
        resubmit_edit = partial(self._submit_edit, state, step, is_applied)
        if state.is_linked and directory in self._deferred_calls:
            self._defer_write(directory, resubmit_edit)
            return
        self._resume_writes(directory)  # Earlier writes must precede this one.
        is_restoration = self._undo_history.is_restoring
        is_first_commit = False
        transaction: CommittedTransaction | None = None

        def commit_transaction(progress: Progress) -> bool:
            nonlocal is_first_commit, transaction
            if state.is_discarded or state.is_applied == is_applied:
                return True
            is_first_commit = not state.last_transaction
            try:
                store.save_changes(revision)
                transaction = state.toggle_edit(progress)
            finally:
                state.is_discarded |= not (state.last_transaction or state.is_linked)
            store.reload_annotations()
            return True

        def on_finished(is_complete: bool | None) -> None:
            if not is_complete:
                self._defer_write(directory, resubmit_edit)
            elif transaction:
                if state.edit.on_toggled:
                    state.edit.on_toggled(is_applied)
                self._post_result(state, transaction, "" if is_first_commit else "Redid" if is_applied else "Undid")
                is_current = directory == (self._gallery_model.loading_directory or self.directory)
                if is_current and not (state.is_linked and transaction.is_empty):
                    self._gallery_model.reload_gallery()
                finish_edit("")

        def on_failed(error_message: str) -> None:
            text = f"{directory.name} was not changed. {error_message}"
            if is_first_commit:
                self._notifications.post_warning(text)
            else:
                skip_action = ("Skip this step", partial(self._discard_edit, state))
                self._notifications.posted.emit(Notification(text, [skip_action], is_warning=True))
                if not is_restoration:  # Otherwise, two failing steps could restore each other forever.
                    self._undo_history.restore_step(step, not is_applied)
            finish_edit(error_message)

        def finish_edit(error_message: str) -> None:
            self._undo_history.update_actions()
            self._gallery_model.refresh_annotations()
            if is_first_commit and state.edit.on_committed and not error_message:
                state.edit.on_committed(directory)
            if is_first_commit and state.edit.on_finished:
                state.edit.on_finished(error_message)

        job = partial(call_if_available, directory, commit_transaction) if state.is_linked else commit_transaction
        self.write_worker.submit_job(job, on_finished, on_failed)

    def _post_result(self, state: _EditState, transaction: CommittedTransaction, verb: str) -> None:
        """Post the message and the skipped files of `transaction`. `verb` is empty for the edit's first commit."""
        if verb:
            message = "" if state.is_linked else f"{verb} {state.edit.undo_text}."
        else:
            message = state.edit.format_message(transaction) if state.edit.format_message else ""
        if message or transaction.skipped_files:
            prefix = "" if self._gallery_model.is_open(state.directory) else f"In {state.directory.name}: "
            self._notifications.post_summary(prefix + message, transaction.skipped_files)

    def _discard_edit(self, state: _EditState) -> None:
        """Exclude the edit of `state` from undo and redo, so that the steps behind it become reachable."""
        state.is_discarded = True
        self._undo_history.update_actions()
