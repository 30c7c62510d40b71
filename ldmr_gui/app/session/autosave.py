"""Keeps the user's work across restarts, in a private session for each gallery."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, QTimer

from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.session.codec import SessionDecoder, decode_cluster_overrides, decode_labels
from ldmr_gui.app.session.gallery_state import GalleryState, ResultsById
from ldmr_gui.app.session.records import Removal, resolve_stored_path
from ldmr_gui.app.session.removal_tracker import RemovalTracker
from ldmr_gui.app.session.restore import (
    LoadedSession,
    apply_recognition_settings,
    format_missing_items,
    generate_probe_ids,
)
from ldmr_gui.app.session.schema import PathRecord, SessionRecord
from ldmr_gui.app.session.snapshot import GallerySnapshot
from ldmr_gui.app.session.storage import SessionStorage, get_gallery_directory
from ldmr_gui.app.state.notifications import Notification
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.availability import is_available
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, get_config_directory
from ldmr_gui.utils.progress import Progress

if TYPE_CHECKING:
    from ldmr_gui.app.main_window import MainWindow

POLL_INTERVAL_MS = 2000
SAVE_DELAY_MS = 30_000
SAVE_FAILED_TEXT = "The session could not be saved."


class AutosaveController(QObject):
    """Restores a gallery's session when the gallery opens, and writes it on request and after the user's changes.

    A stored item that has not been restored, because its file is absent for example, is written back unchanged.
    """

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self.is_enabled = False
        self._window = window
        self._context = context = window.context
        self._gallery_model = context.gallery_model
        self._probe_list = window.identify_tab.probe_list
        self._storage = SessionStorage()
        self._states: dict[Path, GalleryState] = defaultdict(GalleryState)
        self._resume_directory: Path | None = None
        """The gallery of the last session, until that session is restored."""
        self._protects_last_session = True
        """Whether a last session with work stays the last one. Resuming it or switching galleries ends this."""
        self._replaced_probes: dict[int, Probe] = {}
        """The probes with work that a saved demo replaced in the list."""
        self._consented_probe_ids: set[int] = set()
        self._removal_tracker = RemovalTracker(context, self)
        self._has_save_failed = False
        self._notification: Notification | None = None
        self._read_worker = context.jobs.create_worker()
        self._decode_worker = context.jobs.create_worker(show_progress=True)
        self._poll_worker = context.jobs.create_worker()
        self._write_worker = context.jobs.create_write_worker()
        self._poll_timer = QTimer(self, singleShot=True, interval=POLL_INTERVAL_MS)
        self._poll_timer.timeout.connect(lambda: self._poll_callback())
        self._poll_callback: Callable[[], None] = lambda: None
        self._save_timer = QTimer(self, singleShot=True, interval=SAVE_DELAY_MS)
        self._save_timer.timeout.connect(self._save_scheduled_changes)
        self._gallery_model.directory_changed.connect(self._on_directory_changed)
        self._gallery_model.annotations_changed.connect(self._on_annotations_changed)
        self._probe_list.probes_changed.connect(self._on_probes_changed)
        self._removal_tracker.changed.connect(self._save_or_warn)
        context.cluster_edits.changed.connect(self._schedule_save)
        context.experiment_results.result_changed.connect(self._schedule_save)
        window.session_controller.demo_loaded.connect(self._on_demo_loaded)
        window.session_controller.results_loaded.connect(self._on_demo_results_loaded)
        window.session_controller.probes_saved.connect(self.allow_camera_frames)

    @property
    def unsaved_camera_frames(self) -> list[Probe]:
        """The captured camera frames that the user has not agreed to store."""
        return [probe for probe in self._list_probes() if self._needs_consent(probe)]

    def allow_camera_frames(self, probes: Iterable[Probe]) -> None:
        """Record the user's consent to store `probes`."""
        self._consented_probe_ids.update(probe.probe_id for probe in probes)

    def resume_last_session(self) -> None:
        """Open the last session. If there is none, or until its gallery is available, open the bundled demo."""

        def read_last_session(_: Progress) -> tuple[SessionRecord | None, bool]:
            session = self._storage.read_last_session()
            return session, bool(session and is_available(get_gallery_directory(session)))

        def on_failed(message: str) -> None:
            self._context.notifications.post_warning(f"The last session could not be read. {message}")
            self._on_last_session_read(None, False)

        self._read_worker.submit_job(read_last_session, lambda result: self._on_last_session_read(*result), on_failed)

    def save_in_background(self, on_finished: Callable[[], object], on_failed: Callable[[str], object]) -> None:
        """Write the sessions in a job. `on_failed` receives the error message."""
        self._save_timer.stop()
        write_sessions = self.create_writer()
        self._write_worker.submit_job(lambda _: write_sessions(), lambda _: on_finished(), on_failed)

    def _on_last_session_read(self, session: SessionRecord | None, is_gallery_available: bool) -> None:
        self._report_unreadable_files()
        if self._gallery_model.gallery or self._gallery_model.loading_directory:
            return
        if not session:
            self._protects_last_session = False
            self._window.open_gallery()
            return
        directory = self._resume_directory = get_gallery_directory(session)
        missing_items = apply_recognition_settings(session, self._context.recognition_model)
        if missing_items:
            self._context.notifications.post_warning(format_missing_items(missing_items))
        if is_gallery_available:
            self._gallery_model.open_gallery(directory, allow_unsorted=True)
            return
        self._window.open_gallery()
        text = f"The gallery {escape_file_name(str(directory))} is not available. Your session resumes when it returns."
        self._post_warning(text, [("Stop waiting", self._stop_waiting)])
        self._poll_until(partial(is_available, directory), partial(self._reopen_gallery, directory))

    def _reopen_gallery(self, directory: Path) -> None:
        if not self._gallery_model.loading_directory or self._gallery_model.loading_directory == DEMO_GALLERY_DIRECTORY:
            self._probe_list.discard_demo_probes()
            self._gallery_model.open_gallery(directory, allow_unsorted=True)

    def _stop_waiting(self) -> None:
        self._cancel_restore()
        self._resume_directory = None
        self._protects_last_session = False

    def _cancel_restore(self) -> None:
        self._poll_timer.stop()
        self._poll_worker.cancel_jobs()
        self._decode_worker.cancel_jobs()
        self._context.notifications.withdrawn.emit(self._notification)

    def _poll_until(self, is_ready: Callable[[], bool], on_ready: Callable[[], object]) -> None:
        """Evaluate `is_ready` in a job every `POLL_INTERVAL_MS`, and call `on_ready` once it returns True."""
        self._poll_callback = lambda: self._poll_worker.submit_job(
            lambda _: is_ready(),
            lambda is_done: on_ready() if is_done else self._poll_timer.start(),
            lambda _: self._poll_timer.start(),
        )
        self._poll_timer.start()

    def _on_directory_changed(self) -> None:
        gallery = self._gallery_model.gallery
        if not gallery:
            return
        is_first_gallery = not self._states
        self._states.setdefault(gallery.directory, GalleryState())
        is_opening_demo = self._window.session_controller.is_opening_gallery
        is_resuming = gallery.directory == self._resume_directory
        if not gallery.is_demo or not self._resume_directory:
            self._cancel_restore()
            self._resume_directory = self._resume_directory if is_resuming else None
        if not (is_first_gallery or gallery.is_demo):
            self._protects_last_session = False
        # A saved demo, the tour and Reset each show their own probes.
        restores_probes = not is_opening_demo and (is_first_gallery or not gallery.is_demo)

        def on_session_read(stored: SessionRecord | None) -> None:
            self._report_unreadable_files()
            if stored:
                self._restore_edits(gallery, stored)
                if not is_opening_demo and self._gallery_model.is_open(gallery.directory):
                    self._restore_contents(stored, restores_probes)

        if self.is_enabled:
            self._read_worker.submit_job(
                lambda _: self._storage.read_initial_session(gallery.directory), on_session_read, queue_policy="keep"
            )

    def _restore_edits(self, gallery: Gallery, stored: SessionRecord) -> None:
        """Restore the cluster edits and the labels of `stored`. Those that the user has made since take precedence."""
        state = self._states[gallery.directory]
        if state.restore_state.has_edits:
            return
        state.restore_state = replace(state.restore_state, has_edits=True)
        if stored.cluster_edits:
            model = self._context.cluster_edits
            overrides = {**decode_cluster_overrides(stored.cluster_edits), **model.get_overrides(gallery.directory)}
            model.set_overrides(gallery.directory, overrides)
        if stored.labels and gallery.is_demo:
            store = self._gallery_model.annotation_stores[gallery.directory]
            store.apply_change(Annotations().compute_change(decode_labels(stored.labels)), is_replay=True)
            self._gallery_model.refresh_annotations()

    def _restore_contents(self, stored: SessionRecord, restores_probes: bool) -> None:
        """Decode the unrestored probes and experiments of `stored`, the open gallery's session, in the background."""
        gallery = self._gallery_model.gallery
        assert gallery
        state = self._states[gallery.directory]
        is_resuming = gallery.directory == self._resume_directory
        indices = state.restore_state.list_pending_probes(stored, is_resuming) if restores_probes else []
        probe_ids = generate_probe_ids(indices, stored.current_probe_index)
        experiment_ids = state.restore_state.list_pending_experiments(stored)
        initial_tab_id = self._window.current_tab_name
        if is_resuming:
            self._window.identify_tab.details_panel.set_page_id(stored.details_page_id)
        elif not (probe_ids or experiment_ids):
            return

        def decode_contents(progress: Progress) -> tuple[ResultsById, list[str], list[Path]]:
            session = LoadedSession(stored, SessionDecoder(stored, get_config_directory()))
            sources = (stored.probes[index].source for index in indices if stored.probes[index].has_work)
            paths = (resolve_stored_path(source) for source in sources if isinstance(source, PathRecord))
            absent_paths = [path for path in paths if not path.is_file()]
            session.decode_probes(probe_ids, gallery.preparer, progress)
            return session.decode_experiments(experiment_ids, gallery, progress), session.missing_items, absent_paths

        def append_probes(probes: dict[int, Probe]) -> None:
            state.mark_restored(probe_indices=probes)
            self._probe_list.append_probes(
                list(probes.values()), activate=is_resuming and next(iter(probe_ids)) in probes
            )

        def on_finished(result: tuple[ResultsById, list[str], list[Path]]) -> None:
            if not self._gallery_model.is_open(gallery.directory):
                return
            results, missing_items, absent_paths = result
            state.mark_restored(experiment_ids=results)
            if results:
                results_model = self._context.experiment_results
                results_model.replace_results(results | results_model.results_by_id)
            if is_resuming:
                self._finish_resume(stored, initial_tab_id)
            pending_indices = [
                index for index in state.restore_state.list_pending_probes(stored, False) if index in probe_ids
            ]
            pending_ids = state.restore_state.list_pending_experiments(stored)
            if self._resume_directory:  # The banner and the timer are waiting for the last session's gallery.
                return
            self._context.notifications.withdrawn.emit(self._notification)
            if pending_indices or pending_ids:
                text = f"{format_missing_items(missing_items)} Your work on them is kept."
                self._post_warning(text, [("Discard it", partial(state.mark_restored, pending_indices, pending_ids))])
            elif missing_items:
                self._post_warning(format_missing_items(missing_items))
            if absent_paths:
                self._poll_until(
                    lambda: any(path.is_file() for path in absent_paths), partial(self._restore_contents, stored, True)
                )

        self._decode_worker.submit_job(decode_contents, on_finished, on_partial=append_probes)

    def _finish_resume(self, stored: SessionRecord, initial_tab_id: str) -> None:
        self._resume_directory = None
        self._protects_last_session = False
        # A tab that the user selected in the meantime stays current.
        if self._window.current_tab_name == initial_tab_id:
            self._window.restore_tab(stored.tab_id)
        if not self._probe_list.probes_by_id and self._gallery_model.is_open(DEMO_GALLERY_DIRECTORY):
            self._window.open_gallery()

    def _post_warning(self, text: str, actions: Sequence[tuple[str, Callable[[], object]]] = ()) -> None:
        """Post a warning that lasts until it is withdrawn."""
        self._notification = Notification(text, actions, is_warning=True, should_restore=lambda: True)
        self._context.notifications.posted.emit(self._notification)

    def _report_unreadable_files(self) -> None:
        while self._storage.warnings:
            self._context.notifications.post_warning(self._storage.warnings.pop())

    def _on_demo_loaded(self) -> None:
        self._cancel_restore()
        self._resume_directory = None
        self._replaced_probes = {probe.probe_id: probe for probe in self._list_probes() if probe.has_work}

    def _on_probes_changed(self, changes: Mapping[int, Probe | None]) -> None:
        if any(not probe or probe.has_work for probe in changes.values()):
            self._schedule_save()
        if self._replaced_probes:
            for probe_id, probe in changes.items():
                if probe:  # An undo has returned it to the list.
                    self._replaced_probes.pop(probe_id, None)

    def _on_demo_results_loaded(self, results: ResultsById) -> None:
        results_model = self._context.experiment_results
        state = self._states[results_model.directory or DEMO_GALLERY_DIRECTORY]
        state.replaced_results = state.select_own_results(results_model.results_by_id)
        state.demo_results = results

    def _schedule_save(self) -> None:
        """Save after `SAVE_DELAY_MS`. Further changes do not postpone that save."""
        if self.is_enabled and not self._save_timer.isActive():
            self._save_timer.start()

    def _save_scheduled_changes(self) -> None:
        """Save now. Of consecutive failures, only the first is reported."""
        self._save_or_warn(is_silent=self._has_save_failed)

    def _save_or_warn(self, is_silent: bool = False) -> None:
        def on_finished() -> None:
            self._has_save_failed = False

        def on_failed(message: str) -> None:
            self._has_save_failed = True
            if not is_silent:
                self._context.notifications.post_warning(f"{SAVE_FAILED_TEXT} {message}")

        if self.is_enabled:
            self.save_in_background(on_finished, on_failed)

    def _on_annotations_changed(self) -> None:
        if self._gallery_model.is_open(DEMO_GALLERY_DIRECTORY):  # Any other gallery stores its own labels.
            self._schedule_save()

    def _needs_consent(self, probe: Probe) -> bool:
        return probe.is_camera_frame and probe.probe_id not in self._consented_probe_ids

    def _list_probes(self) -> list[Probe]:
        """Return the probes in the list and those that a saved demo replaced, without the tour's probe."""
        tutorial_probe_id = self._window.identify_tab.tutorial.probe_id
        probes_by_id = self._probe_list.probes_by_id | self._replaced_probes
        return [probe for probe_id, probe in probes_by_id.items() if probe_id != tutorial_probe_id]

    def create_writer(self) -> Callable[[], None]:
        """Capture the state now, and return a function that writes the session of each gallery opened so far."""
        gallery = self._gallery_model.gallery
        tutorial_state = self._window.identify_tab.tutorial.saved_state
        open_directory = tutorial_state[0] if tutorial_state else self._context.gallery_editor.directory
        current_directory = open_directory or DEMO_GALLERY_DIRECTORY
        probes = [probe for probe in self._list_probes() if not self._needs_consent(probe)]
        settings = self._window.session_controller.create_settings_record(probes)
        if tutorial_state:
            settings.method = tutorial_state[1]
        removals = self._removal_tracker.get_active_removals()
        # The current gallery comes first, because it takes over the probes that the others' files held.
        snapshots = [
            self._create_snapshot(directory, settings, probes if directory == current_directory else [], removals)
            for directory in dict.fromkeys([current_directory, *self._states])
        ]
        may_become_last = gallery is not None and self._resume_directory in (None, current_directory)
        protects_last_session = self._protects_last_session
        storage = self._storage

        def write_sessions() -> None:
            last_session = storage.read_last_session()
            becomes_last = may_become_last and not (protects_last_session and last_session and last_session.has_work)
            for snapshot in snapshots:
                sessions = snapshot.encode_sessions(storage.read_initial_session(snapshot.directory))
                storage.write_gallery_session(sessions, list(removals), becomes_last and snapshot is snapshots[0])
            if removals:
                storage.purge_other_sessions(list(removals))

        return write_sessions

    def _create_snapshot(
        self, directory: Path, settings: SessionRecord, probes: list[Probe], removals: dict[Removal, int]
    ) -> GallerySnapshot:
        state = self._states.get(directory) or GalleryState()
        results = self._context.experiment_results.get_results(directory)
        own_results = state.select_own_results(results)
        store = self._gallery_model.annotation_stores.get(directory)
        return GallerySnapshot(
            directory=directory,
            settings=settings,
            probes=probes,
            results=own_results,
            demo_results={key: result for key, result in results.items() if key not in own_results},
            cluster_overrides=self._context.cluster_edits.get_overrides(directory),
            labels=store.annotations if store and directory == DEMO_GALLERY_DIRECTORY else Annotations(),
            restore_state=state.restore_state,
            is_resuming=directory == self._resume_directory,
            removals=removals,
        )
