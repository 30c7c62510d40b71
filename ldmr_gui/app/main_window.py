"""The main window, which hosts the gallery panel, the tabs and the menus."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, cast

from PySide6.QtCore import QByteArray, QEvent, Qt, QTimer
from PySide6.QtGui import QCloseEvent, QDragEnterEvent, QDropEvent, QGuiApplication, QIcon, QKeyEvent
from PySide6.QtWidgets import QDialog, QMainWindow, QMenu, QSplitter, QStackedWidget, QTabBar

from ldmr_gui.app.base_tab import BaseTab
from ldmr_gui.app.call_queue import CallQueue
from ldmr_gui.app.gallery.actions import GalleryActions
from ldmr_gui.app.gallery.check_dialog import EnrollmentCheckDialog
from ldmr_gui.app.gallery.panel import GalleryPanel
from ldmr_gui.app.gc_timer import GarbageCollectionTimer
from ldmr_gui.app.help_dialog import show_help_page
from ldmr_gui.app.identify.tab import IdentifyTab
from ldmr_gui.app.menus import MenuBarController
from ldmr_gui.app.method_bar import MethodBar
from ldmr_gui.app.model_actions import ModelActions
from ldmr_gui.app.session.autosave import SAVE_FAILED_TEXT, AutosaveController
from ldmr_gui.app.session.controller import SessionController
from ldmr_gui.app.session.schema import SESSION_SUFFIX
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.maintenance import MaintenanceJobs
from ldmr_gui.app.state.notifications import Notification
from ldmr_gui.app.state.selection_model import ProbeRequest
from ldmr_gui.app.status_bar import JobStatusBar
from ldmr_gui.app.theme import theme
from ldmr_gui.app.tour.controller import TourController
from ldmr_gui.app.welcome.camera_start import CameraStart
from ldmr_gui.app.welcome.card import WelcomeCard
from ldmr_gui.app.widgets.factories import create_action, create_column, create_panel, create_row, set_accessible_name
from ldmr_gui.app.widgets.file_dialogs import format_file_filter, get_local_paths, prompt_open_path, prompt_save_path
from ldmr_gui.app.widgets.labels import escape_menu_text, set_style_role
from ldmr_gui.app.widgets.message_boxes import prompt_choice, prompt_confirmation
from ldmr_gui.app.widgets.notification_banner import NotificationBanner
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY, RESOURCES_DIRECTORY
from ldmr_gui.utils.text import format_count

if TYPE_CHECKING:
    from ldmr_gui.app.photos.tab import PhotosTab

TAB_CLASS_PATHS = {  # Each class is imported and instantiated when its tab is first shown.
    "Identify": "ldmr_gui.app.identify.tab:IdentifyTab",
    "Robustness": "ldmr_gui.app.robustness.tab:RobustnessTab",
    "Graph": "ldmr_gui.app.graph.tab:GraphTab",
    "Photos": "ldmr_gui.app.photos.tab:PhotosTab",
}
"""Keyed by tab id. Session files store the ids, so they are fixed; `TAB_LABELS` has the text to display."""
TAB_LABELS = {"Identify": "Identify", "Robustness": "Robustness", "Graph": "Graph", "Photos": "Photos"}
# Overrides the tabs' own minimum width, which in lecture mode would make the window wider than the screen.
MIN_TAB_AREA_WIDTH_PX = 960


class MainWindow(QMainWindow):
    """Owns the `AppContext`, and connects its models to the gallery panel, the tabs and the menus."""

    def __init__(self) -> None:
        super().__init__()
        self.setWindowTitle("LDMR face identification")
        self.setWindowIcon(QIcon(str(RESOURCES_DIRECTORY / "icons" / "ldmr-gui.png")))
        self.setAcceptDrops(True)
        context = AppContext(self)
        self.context = context
        self._is_close_confirmed = False
        self._pending_close = CallQueue(lambda: not context.jobs.is_writing, self)
        self._gc_timer = GarbageCollectionTimer(context.jobs, self)
        self._maintenance = MaintenanceJobs(context, self)
        is_system_dark = QGuiApplication.styleHints().colorScheme() == Qt.ColorScheme.Dark
        theme.apply_to_window(self, context.settings.get_value("dark", is_system_dark))

        self.model_actions = ModelActions(context, self)
        self.gallery_actions = GalleryActions(context, self.model_actions, self)
        camera_start = CameraStart(context.gallery_model, self.gallery_actions, self._start_live_view)
        welcome_card = WelcomeCard(
            self.gallery_actions,
            self.model_actions,
            lambda: self.tour.start_tour(),
            self._show_comparison,
            camera_start.start_camera,
        )
        self.gallery_panel = GalleryPanel(context, self.gallery_actions, welcome_card, self.model_actions)
        self.identify_tab = IdentifyTab(context)
        self.tour = TourController(self.identify_tab, self.show_tab, self)
        self.method_bar = MethodBar(context.recognition_model)
        self.notification_banner = NotificationBanner()
        self.session_controller = SessionController(self)
        self.autosave = AutosaveController(self)
        self._tabs_by_name: dict[str, BaseTab] = {"Identify": self.identify_tab}
        self._tab_stack = QStackedWidget()
        self.tab_bar = set_accessible_name(QTabBar(expanding=False), "Tabs")
        self._tab_stack.addWidget(self.identify_tab)
        set_style_role(self.tab_bar, "main")
        for name in TAB_CLASS_PATHS:
            self.tab_bar.addTab(TAB_LABELS[name])
        self.tab_bar.currentChanged.connect(self._on_tab_index_changed)
        self._splitter = QSplitter(childrenCollapsible=False, handleWidth=8)
        self._splitter.addWidget(self.gallery_panel)
        tab_area = create_panel(create_column(create_row(self.tab_bar, (self.method_bar, 1)), (self._tab_stack, 1)))
        tab_area.setMinimumWidth(MIN_TAB_AREA_WIDTH_PX)
        self._splitter.addWidget(tab_area)
        self._splitter.setStretchFactor(1, 1)
        self._splitter.setSizes([210, 1050])
        self.setCentralWidget(self._splitter)
        self._splitter.setContentsMargins(8, 4, 8, 0)
        self.setStatusBar(JobStatusBar(context.jobs, self.notification_banner, self.tour.bar))

        self.tab_actions = [
            create_action(
                self,
                f"&{TAB_LABELS[name]}",
                partial(self.tab_bar.setCurrentIndex, position - 1),
                shortcut=f"Ctrl+{position}",
            )
            for position, name in enumerate(TAB_CLASS_PATHS, 1)
        ]
        self.dark_theme_action = create_action(
            self, "&Dark theme", lambda: self.set_dark_theme(not theme.is_dark), shortcut="Ctrl+D"
        )
        self.lecture_mode_action = create_action(
            self, "&Lecture mode", lambda: self.set_lecture_mode(theme.scale == 1), shortcut="F11"
        )
        self.reset_demo_action = create_action(self, "Reset d&emo", self._confirm_reset, shortcut="Ctrl+R")
        self.clear_cache_action = create_action(self, "Clear the face cac&he", self._maintenance.clear_face_cache)
        for action, is_checked in [(self.dark_theme_action, theme.is_dark), (self.lecture_mode_action, False)]:
            action.setCheckable(True)
            action.setChecked(is_checked)
        self._menu_controller = self._create_menus()
        self.show_tab("Identify")

        context.notifications.posted.connect(self._show_notification)
        context.notifications.withdrawn.connect(self.notification_banner.withdraw_notification)
        self.identify_tab.tutorial.started.connect(self.statusBar().clearMessage)  # The tour needs the width.
        self._pending_close.recheck_on(context.jobs.writing_changed)
        context.selection.probe_requested.connect(self._on_probe_requested)
        context.selection.photos_requested.connect(lambda: self.show_photos_tab().start_collection())
        context.selection.people_changed.connect(self._on_people_changed)
        context.selection.graph_requested.connect(lambda: self.show_tab("Graph"))
        context.gallery_model.unsorted_directory_detected.connect(
            lambda directory, reason: self.show_photos_tab().prompt_import(directory, reason)
        )
        context.gallery_model.directory_changed.connect(self._discard_demo_probes)
        context.jobs.crashed.connect(self.report_crash)
        self.identify_tab.live_controller.stream.state_changed.connect(self._on_stream_state_changed)
        self._restore_layout()
        self.identify_tab.current_probe.prediction_changed.connect(self._preload_tabs)
        self.model_actions.load_at_startup()

    def open_gallery(self, directory: Path | None = None, probe_paths: Sequence[Path] = ()) -> None:
        """Open the gallery in `directory` with `probe_paths`, or the demo and its probes if `directory` is None."""
        self.session_controller.cancel_restore()
        self.context.gallery_model.open_gallery(directory or DEMO_GALLERY_DIRECTORY)
        # The list is rotated to start with a typical probe, because the first person's are among the hardest.
        demo_directories = sorted(DEMO_PROBES_DIRECTORY.iterdir())
        self.identify_tab.add_files(probe_paths if directory else demo_directories[2:] + demo_directories[:2])

    @property
    def current_tab_name(self) -> str:
        return list(TAB_CLASS_PATHS)[self.tab_bar.currentIndex()]

    def restore_tab(self, tab_name: str) -> None:
        """Show the tab that a session file names, or the Identify tab if `tab_name` is unknown."""
        self.show_tab(tab_name if tab_name in TAB_CLASS_PATHS else "Identify")

    def _open_session(self) -> None:
        path = prompt_open_path(self, "Open a saved demo", format_file_filter("Saved demos", [SESSION_SUFFIX]))
        if path:
            self.session_controller.open_session(path)

    def _save_session(self) -> None:
        path = prompt_save_path(self, "Demo", (SESSION_SUFFIX,))
        if path:
            self.session_controller.save_session(path)

    def show_tab(self, name: str) -> BaseTab:
        """Make the tab `name` current and return it, creating it on first use."""
        if name not in self._tabs_by_name:
            self._tabs_by_name[name] = resolve_name(TAB_CLASS_PATHS[name])(self.context)
            self._tab_stack.addWidget(self._tabs_by_name[name])
        tab = self._tabs_by_name[name]
        self._tab_stack.setCurrentWidget(tab)
        self.tab_bar.setCurrentIndex(list(TAB_CLASS_PATHS).index(name))
        self.method_bar.setVisible(tab.uses_method_bar)
        self.context.undo_history.activate_stack(tab.undo_stack)
        self._menu_controller.rebuild_menus(tab.get_menu_entries())
        return tab

    def _on_tab_index_changed(self, index: int) -> None:
        """Show the tab that the user selected, without the notification about the previous one."""
        name = list(TAB_CLASS_PATHS)[index]
        if self._tabs_by_name.get(name) is not self._tab_stack.currentWidget():  # Otherwise, `show_tab` is the caller.
            self.notification_banner.dismiss_unless_ongoing()
            self.show_tab(name)

    def show_photos_tab(self) -> PhotosTab:
        return cast("PhotosTab", self.show_tab("Photos"))

    def _show_comparison(self) -> None:
        self.show_tab("Identify")
        self.identify_tab.compare_action.trigger()

    def _start_live_view(self) -> None:
        self.show_tab("Identify")
        self.identify_tab.live_controller.stream.start_camera()

    def _on_people_changed(self) -> None:
        if len(self.context.selection.people) > 1 and self.context.gallery_model.photo_directories:
            self.show_photos_tab()

    def _create_menus(self) -> MenuBarController:
        gallery_actions = self.gallery_actions
        model_actions = self.model_actions
        undo_history = self.context.undo_history
        undo_actions = [undo_history.undo_action, undo_history.redo_action]
        self.addActions(undo_actions)
        for action, icon_name in zip(undo_actions, ("undo", "redo"), strict=True):
            theme.set_icon(action, icon_name)
        recent_menu = QMenu("&Recent galleries", self)
        recent_menu.aboutToShow.connect(lambda: self._populate_recent_menu(recent_menu))
        guide_action = create_action(
            self, "&Guide to the plots", partial(show_help_page, self, "Guide to the plots", "guide"), "", "F1"
        )
        session_actions = [
            create_action(self, "Open a saved &demo…", self._open_session, shortcut="Ctrl+Shift+O"),
            create_action(self, "Sa&ve as a demo…", self._save_session, shortcut="Ctrl+Shift+S"),
        ]
        tutorial_action = create_action(self, "Take the &tour", self.tour.start_tour, shortcut="Shift+F1")
        leading_entries = {
            "File": [
                [
                    gallery_actions.start_from_photos_action,
                    gallery_actions.new_action,
                    gallery_actions.open_action,
                    gallery_actions.open_default_action,
                    recent_menu.menuAction(),
                ],
                session_actions,
            ],
            "Edit": [undo_actions],
            "Gallery": [
                [gallery_actions.add_person_action, gallery_actions.audit_action],
                [gallery_actions.show_directory_action, gallery_actions.copy_demo_action],
                gallery_actions.person_actions,
                gallery_actions.removed_image_actions,
            ],
            "View": [self.tab_actions],
        }
        trailing_entries = {
            "File": [[create_action(self, "&Quit", self.close, shortcut="Ctrl+Q")]],
            "Edit": [[self.method_bar.parameters_action]],
            "Gallery": [
                [
                    model_actions.download_action,
                    model_actions.select_detector_action,
                    model_actions.select_network_action,
                    model_actions.bgr_input_action,
                ],
                [self.clear_cache_action],
            ],
            "View": [[self.dark_theme_action, self.lecture_mode_action, self.reset_demo_action]],
            "Help": [
                [
                    tutorial_action,
                    guide_action,
                    create_action(self, "&About", partial(show_help_page, self, "About", "about")),
                ]
            ],
        }
        return MenuBarController(self.menuBar(), leading_entries, trailing_entries)

    def _populate_recent_menu(self, menu: QMenu) -> None:
        menu.clear()
        for directory in self.context.gallery_model.recent_directories:
            menu.addAction(
                escape_menu_text(f"{directory.name}  ({directory.parent})"),
                partial(self.context.gallery_model.open_gallery, directory),
            )
        if menu.isEmpty():
            menu.addAction("None yet").setEnabled(False)

    def _show_notification(self, notification: Notification) -> None:
        if notification.is_warning:  # The window stays open to display the error.
            self._pending_close.cancel_pending_calls()
        self.notification_banner.show_notification(notification)

    def _preload_tabs(self) -> None:
        """Import the other tabs after the first prediction, so that imports delay neither it nor a tab switch."""
        if self.identify_tab.current_probe.explanation:
            self.identify_tab.current_probe.prediction_changed.disconnect(self._preload_tabs)
            self._maintenance.preload_modules(TAB_CLASS_PATHS.values())

    def set_dark_theme(self, is_dark: bool) -> None:
        """Apply and persist the dark or the light theme."""
        self.dark_theme_action.setChecked(is_dark)
        self.context.settings.set_value("dark", is_dark)
        theme.apply_to_window(self, is_dark, self.lecture_mode_action.isChecked())

    def set_lecture_mode(self, is_enabled: bool) -> None:
        """Enter or leave lecture mode: full screen and large fonts, without the gallery panel and the menu bar."""
        self.lecture_mode_action.setChecked(is_enabled)
        theme.apply_to_window(self, theme.is_dark, is_enabled)
        self._update_gallery_visibility()
        self.menuBar().setVisible(not is_enabled)
        full_screen = Qt.WindowState.WindowFullScreen
        self.setWindowState(self.windowState() | full_screen if is_enabled else self.windowState() & ~full_screen)
        self.statusBar().showMessage("Esc leaves lecture mode. Ctrl+R resets the demo." if is_enabled else "", 8000)

    def _on_stream_state_changed(self) -> None:
        """Show the preview of a stream that has started, because a notification's button can start one in any tab."""
        if self.identify_tab.live_controller.stream.is_active and self.current_tab_name != "Identify":
            self.show_tab("Identify")
        self._update_gallery_visibility()

    def changeEvent(self, event: QEvent) -> None:
        """Stop the camera when the window is minimized, because it must not run while its preview is hidden."""
        if event.type() == QEvent.Type.WindowStateChange and self.isMinimized():
            stream = self.context.camera_context.active_stream
            if stream:
                stream.stop_camera("The camera was turned off, because the window was minimized.")
        super().changeEvent(event)

    def _update_gallery_visibility(self) -> None:
        """Hide the gallery panel in lecture mode and during a stream, when the image needs the space."""
        is_live = self.identify_tab.live_controller.stream.is_active
        self.gallery_panel.setVisible(not (is_live or self.lecture_mode_action.isChecked()))

    def report_crash(self, details: str) -> None:
        """Show a warning about an unexpected exception, with a button that copies the traceback in `details`."""
        text = f"An unexpected error occurred, but you can continue. {details.strip().splitlines()[-1]}"
        copy_details = partial(QGuiApplication.clipboard().setText, details)
        notification = Notification(text, [("Copy details", copy_details)], is_warning=True)
        # Queued, so that it replaces the failed job's shorter notification.
        QTimer.singleShot(0, self, lambda: self.notification_banner.show_notification(notification))

    def _confirm_reset(self) -> None:
        probes = self.identify_tab.probe_list.probes_by_id.values()
        if all(probe.is_demo_probe or not probe.has_work for probe in probes):
            self._reset_demo()
        else:
            question = "Your captured, pasted, occluded and cropped probes will be lost. Reset the demo?"
            prompt_confirmation(self, question, "Reset the demo", self._reset_demo)

    def _reset_demo(self) -> None:
        self.notification_banner.dismiss_unless_ongoing()
        self.show_tab("Identify")
        self.identify_tab.reset_state()
        self.context.selection.select_person(None)
        self.context.recognition_model.restore_defaults()
        self.open_gallery()

    def _discard_demo_probes(self) -> None:
        """Remove the demo probes if the open gallery has none of the demo's people, since all would be impostors."""
        gallery = self.context.gallery_model.gallery
        if gallery and not any((DEMO_GALLERY_DIRECTORY / person).is_dir() for person in gallery.people[:50]):
            self.identify_tab.probe_list.discard_demo_probes()

    def _on_probe_requested(self, request: ProbeRequest) -> None:
        self.show_tab("Identify")
        self.identify_tab.open_probe_request(request)

    def dragEnterEvent(self, event: QDragEnterEvent) -> None:
        if event.mimeData().hasUrls() or event.mimeData().hasImage():
            event.setDropAction(Qt.DropAction.CopyAction)  # a move would let the file manager delete the originals
            event.accept()
            self.statusBar().showMessage(
                "Drop images on the gallery to enroll them, or a folder to open it. Elsewhere, they become probes.",
                5000,
            )

    def dropEvent(self, event: QDropEvent) -> None:
        event.setDropAction(Qt.DropAction.CopyAction)
        event.accept()
        self.statusBar().clearMessage()
        paths = get_local_paths(event.mimeData())
        panel = self.gallery_panel
        is_over_gallery = panel.isVisible() and panel.rect().contains(panel.mapFrom(self, event.position().toPoint()))
        if len(paths) == 1 and paths[0].suffix.lower() == SESSION_SUFFIX:
            self.session_controller.open_session(paths[0])
        elif is_over_gallery and len(paths) == 1 and paths[0].is_dir():
            self.context.gallery_model.open_gallery(paths[0])
        elif is_over_gallery and paths:
            self.gallery_actions.add_person(paths=paths)
        else:
            self.show_tab("Identify")
            self.identify_tab.add_mime_data(event.mimeData())

    def keyPressEvent(self, event: QKeyEvent) -> None:
        if event.key() == Qt.Key.Key_Escape and self.lecture_mode_action.isChecked():
            self.set_lecture_mode(False)
        else:
            super().keyPressEvent(event)

    def _restore_layout(self) -> None:
        def read_state(key: str) -> QByteArray:
            return QByteArray.fromBase64(self.context.settings.get_value(key, "").encode(errors="replace"))

        if not self.restoreGeometry(read_state("geometry")):
            self.resize(1280, 720)
        self._splitter.restoreState(read_state("gallery_split"))
        self.identify_tab.splitter.restoreState(read_state("identify_split"))

    def closeEvent(self, event: QCloseEvent) -> None:
        """Defer closing until pending writes finish, and prompt for confirmation if data would be lost."""
        if self.context.jobs.is_writing:
            event.ignore()
            self._is_close_confirmed = False  # The user can make further changes while the window stays open.
            if not self._pending_close.has_pending_calls:
                self._pending_close.call_when_ready(self.close)
            self.statusBar().showMessage("The window closes as soon as your changes are written.", 8000)
            return
        if self._is_close_confirmed:
            self.shut_down()
        elif warnings := self._collect_close_warnings():
            event.ignore()
            self.context.gallery_editor.save_annotations()
            prompt_confirmation(self, f"{' '.join(warnings)} Close anyway?", "Close", self._confirm_camera_frames)
        elif self.autosave.is_enabled or self.autosave.unsaved_camera_frames:
            event.ignore()
            self._confirm_camera_frames()
        else:
            self.shut_down()

    def _collect_close_warnings(self) -> list[str]:
        annotation_warnings = [
            f"Labels could not be stored with {escape_file_name(directory.name)}."
            for directory in self.context.gallery_editor.unsaved_directories
        ]
        other_warnings = [
            self.gallery_actions.get_close_warning(),
            *(tab.get_close_warning() for tab in self._tabs_by_name.values()),
        ]
        if any(dialog.model.has_requests for dialog in self.findChildren(EnrollmentCheckDialog)):
            other_warnings.append("Some images have not been enrolled yet.")
        return [*annotation_warnings, *filter(None, other_warnings)]

    def _confirm_camera_frames(self) -> None:
        """Ask whether to store the captured camera frames, if there are any, then save the session and close."""
        frames = self.autosave.unsaved_camera_frames
        if not frames:
            self._save_and_close()
            return

        def keep_frames() -> None:
            self.autosave.allow_camera_frames(frames)
            self._save_and_close()

        count_text = format_count(len(frames), "camera capture")
        if self.autosave.is_enabled:
            question = f"Keep {count_text} on this computer for the next start?"
            prompt_choice(self, "Close", question, {"Keep": keep_frames, "Discard": self._save_and_close})
        else:
            prompt_confirmation(self, f"Closing discards {count_text}.", "Close", self._save_and_close)

    def _save_and_close(self) -> None:
        """Save the session in the background, then close. After a failure, the user decides whether to close."""

        def force_close() -> None:
            self._is_close_confirmed = True
            self.close()

        def on_failed(message: str) -> None:
            prompt_confirmation(self, f"{SAVE_FAILED_TEXT} {message.rstrip('.')}. Close anyway?", "Close", force_close)

        if self.autosave.is_enabled:
            self.autosave.save_in_background(force_close, on_failed)
        else:
            force_close()

    def shut_down(self) -> None:
        """Persist the layout and the session, and stop all jobs, without prompting. Blocks until writes finish."""
        if not self.lecture_mode_action.isChecked():
            for key, state in [
                ("geometry", self.saveGeometry()),
                ("gallery_split", self._splitter.saveState()),
                ("identify_split", self.identify_tab.get_splitter_state()),
            ]:
                self.context.settings.set_value(key, bytes(state.toBase64().data()).decode())
        write_sessions = self.autosave.create_writer()
        self.identify_tab.tutorial.abort_tutorial()
        for dialog in self.findChildren(QDialog):
            dialog.close()
        self.hide()  # Hide first, because a job can take some time to stop.
        self.context.jobs.shut_down()
        if self.autosave.is_enabled and not self._is_close_confirmed:  # After a signal, `closeEvent` has not saved.
            try:
                write_sessions()
            except (InputError, OSError) as error:
                print(f"ldmr-gui: {SAVE_FAILED_TEXT} {describe_error(error)}", file=sys.stderr)
        self.autosave.is_enabled = False
        self.context.settings.sync_to_disk()
        self._gc_timer.restore_automatic_gc()
