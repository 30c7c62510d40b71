"""Saves the window's state as a demo for sharing, and opens such demos."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.session.codec import SessionDecoder, SessionEncoder, format_short_path
from ldmr_gui.app.session.restore import (
    LoadedSession,
    apply_recognition_settings,
    format_missing_items,
    generate_probe_ids,
)
from ldmr_gui.app.session.schema import SessionRecord, read_session, write_session
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.app.state.experiment_results import ExperimentResult
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY
from ldmr_gui.utils.progress import Progress

if TYPE_CHECKING:
    from ldmr_gui.app.main_window import MainWindow


class SessionController(QObject):
    """Saves and opens demos: the gallery, settings, probes and completed experiments of `window`."""

    demo_loaded = Signal()
    """Emitted before a demo replaces the probes."""
    results_loaded = Signal(object)
    """Carries a demo's experiment results, before they replace those of the open gallery."""
    probes_saved = Signal(object)
    """Carries the probes that the user has saved in a demo."""

    def __init__(self, window: MainWindow) -> None:
        super().__init__(window)
        self._window = window
        self._context = window.context
        self._identify_tab = window.identify_tab
        self._read_worker = self._context.jobs.create_worker(show_progress=True)
        self._write_worker = self._context.jobs.create_write_worker()
        self._extra_probe_paths: Sequence[Path] = ()
        self._session_awaiting_gallery: tuple[LoadedSession, Path | None] | None = None
        self._read_worker.cancelled.connect(self._reset_restore_state)
        self._context.gallery_model.loading_finished.connect(self._on_gallery_loading_finished)

    @property
    def is_opening_gallery(self) -> bool:
        """Whether a demo is waiting for its gallery to open."""
        return self._session_awaiting_gallery is not None

    def save_session(self, path: Path) -> None:
        """Write the current state to `path` in the background. The file holds no absolute path."""
        gallery = self._context.gallery_model.gallery
        results = dict(self._context.experiment_results.results_by_id)
        probes = list(self._identify_tab.probe_list.probes_by_id.values())
        session = self.create_settings_record(probes)
        session.has_network = self._context.recognition_model.has_network

        def write_snapshot(_: Progress) -> None:
            encoder = SessionEncoder(path.absolute().parent)
            if gallery:
                session.gallery = encoder.encode_path(gallery.directory)
                session.gallery_image_paths = _list_image_paths(gallery)
            session.probes = [encoder.encode_probe(probe) for probe in probes]
            session.experiments = encoder.encode_experiments(results)
            session.images = encoder.images
            write_session(path, session)

        def on_finished(_: None) -> None:
            self.probes_saved.emit(probes)
            self._context.notifications.post_info(f"Saved {escape_file_name(str(path))}")

        self._write_worker.submit_job(write_snapshot, on_finished)

    def create_settings_record(self, probes: Sequence[Probe]) -> SessionRecord:
        """Return a record of the method, its parameters, the current tab and which of `probes` is current."""
        recognition_model = self._context.recognition_model
        current_probe = self._identify_tab.current_probe.probe
        return SessionRecord(
            method=recognition_model.method,
            parameters={
                method: dict(parameters) for method, parameters in recognition_model.parameters_by_method.items()
            },
            threshold=recognition_model.threshold,
            tab_id=self._window.current_tab_name,
            details_page_id=self._identify_tab.details_panel.get_page_id(),
            current_probe_index=probes.index(current_probe) if current_probe in probes else 0,
        )

    def open_session(self, path: Path, extra_probe_paths: Sequence[Path] = ()) -> None:
        """Restore the session at `path`, then add `extra_probe_paths`.

        An unreadable file changes nothing. Missing items are reported, and the rest is restored.
        """
        self.cancel_restore()
        self._extra_probe_paths = extra_probe_paths
        self._read_worker.submit_job(
            lambda _: _load_session(path.absolute()),
            lambda result: self._on_session_loaded(*result),
            self._on_load_failed,
        )

    def cancel_restore(self) -> None:
        self._reset_restore_state()
        self._read_worker.cancel_jobs()

    def _reset_restore_state(self) -> None:
        self._session_awaiting_gallery = None

    def _on_load_failed(self, message: str) -> None:
        self._context.notifications.post_warning(message)
        if not self._context.gallery_model.gallery and not self._context.gallery_model.loading_directory:
            self._window.open_gallery()

    def _on_session_loaded(self, session: LoadedSession, gallery_directory: Path | None) -> None:
        gallery_model = self._context.gallery_model
        self.demo_loaded.emit()
        self._identify_tab.prepare_session_restore()
        session.missing_items.extend(apply_recognition_settings(session.record, self._context.recognition_model))
        self._session_awaiting_gallery = session, gallery_directory
        fallback_directory = gallery_model.gallery.directory if gallery_model.gallery else DEMO_GALLERY_DIRECTORY
        gallery_model.open_gallery(gallery_directory or fallback_directory, allow_unsorted=True)

    def _on_gallery_loading_finished(self) -> None:
        if self._session_awaiting_gallery:
            session, gallery_directory = self._session_awaiting_gallery
            self._session_awaiting_gallery = None
            self._restore_contents(session, gallery_directory)

    def _restore_contents(self, session: LoadedSession, gallery_directory: Path | None) -> None:
        """Decode the probes and experiments in the background, once the gallery has opened or failed to."""
        record = session.record
        gallery_model = self._context.gallery_model
        preparer = gallery_model.preparer
        if record.has_network and not (preparer.models.network or gallery_model.model_loader.is_loading):
            session.missing_items.append("a face network, so predictions may differ")
        gallery = gallery_model.gallery if gallery_directory and gallery_model.is_open(gallery_directory) else None
        probe_ids = generate_probe_ids(range(len(record.probes)), record.current_probe_index)
        self._identify_tab.details_panel.set_page_id(record.details_page_id)

        def decode_contents(progress: Progress) -> dict[ExperimentId, ExperimentResult]:
            session.decode_probes(probe_ids, preparer, progress)
            if gallery:
                session.missing_items.extend(_describe_missing_images(record, gallery))
            return session.decode_experiments(list(record.experiments), gallery, progress)

        def append_probes(probes: dict[int, Probe]) -> None:
            self._identify_tab.probe_list.append_probes(list(probes.values()), activate=next(iter(probe_ids)) in probes)

        finish_restore = partial(self._finish_restore, session, gallery, self._window.current_tab_name)
        self._read_worker.submit_job(decode_contents, finish_restore, on_partial=append_probes)

    def _finish_restore(
        self,
        session: LoadedSession,
        gallery: Gallery | None,
        initial_tab_id: str,
        results: dict[ExperimentId, ExperimentResult],
    ) -> None:
        gallery_model = self._context.gallery_model
        if gallery and gallery_model.is_open(gallery.directory):
            self.results_loaded.emit(results)
            self._context.experiment_results.replace_results(results)
        # A tab that the user selected in the meantime stays current.
        if self._window.current_tab_name == initial_tab_id:
            self._window.restore_tab(session.record.tab_id)
        self._identify_tab.add_files(self._extra_probe_paths)
        if (
            not gallery
            and not self._identify_tab.probe_list.probes_by_id
            and gallery_model.is_open(DEMO_GALLERY_DIRECTORY)
        ):
            self._window.open_gallery()
        if session.missing_items:
            self._context.notifications.post_warning(format_missing_items(session.missing_items))


def _load_session(path: Path) -> tuple[LoadedSession, Path | None]:
    """Read the file at `path`. Return its session, and its gallery's directory if that exists."""
    record = read_session(path)
    session = LoadedSession(record, SessionDecoder(record, path.parent))
    gallery_directory = session.decoder.decode_path(record.gallery) if record.gallery else None
    if gallery_directory and not gallery_directory.is_dir():
        session.missing_items.append(f"the gallery {escape_file_name(str(gallery_directory))}")
        gallery_directory = None
    return session, gallery_directory


def _list_image_paths(gallery: Gallery) -> list[str]:
    """Return each face's path relative to the gallery directory, or its file name if it is outside."""
    return [
        face.path.relative_to(gallery.directory).as_posix()
        if face.path.is_relative_to(gallery.directory)
        else face.path.name
        for face in gallery.entries
    ]


def _describe_missing_images(record: SessionRecord, gallery: Gallery) -> list[str]:
    existing_paths = set(_list_image_paths(gallery))
    missing_paths = (Path(path) for path in record.gallery_image_paths if path not in existing_paths)
    return [f"the gallery image {format_short_path(path).lstrip('/')}" for path in missing_paths]
