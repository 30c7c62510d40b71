"""The Identify tab, which creates and connects its models and views."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

from PySide6.QtCore import QByteArray, QMimeData, Qt
from PySide6.QtGui import QGuiApplication, QHideEvent, QImage
from PySide6.QtWidgets import QSplitter, QStackedWidget

from ldmr_gui.app.base_tab import BaseTab, MenuEntries
from ldmr_gui.app.camera.appearance_panel import AppearanceLogDialog, AppearancePanel
from ldmr_gui.app.identify.canvas import CanvasTool, ProbeCanvas
from ldmr_gui.app.identify.current_probe_model import CurrentProbeModel
from ldmr_gui.app.identify.details_panel import COMPARISON_PAGE_ID, DetailsPanel
from ldmr_gui.app.identify.export_menu import IdentifyExportMenu
from ldmr_gui.app.identify.face_list import FaceListView
from ldmr_gui.app.identify.live_controller import LiveController
from ldmr_gui.app.identify.prediction_model import PredictionModel, ProbeFaceKey
from ldmr_gui.app.identify.probe import Probe, ProbeScene
from ldmr_gui.app.identify.probe_list_model import ProbeListModel
from ldmr_gui.app.identify.probe_panel import ProbePanel
from ldmr_gui.app.identify.result_panel import PredictionPanel
from ldmr_gui.app.identify.toolbar import OcclusionToolbar
from ldmr_gui.app.identify.tutorial import IdentifyTutorial
from ldmr_gui.app.live.side_panel import CaptureStrip, LiveSidePanel
from ldmr_gui.app.review.actions import ReviewActions
from ldmr_gui.app.review.grid_view import ReviewGridView
from ldmr_gui.app.review.items import ReviewItem
from ldmr_gui.app.review.page import ReviewPage
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.selection_model import ProbeRequest
from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_button,
    create_card,
    create_column,
    create_panel,
    create_row,
)
from ldmr_gui.app.widgets.file_dialogs import get_local_paths, prompt_directory, prompt_image_paths
from ldmr_gui.app.widgets.image_view import from_qimage
from ldmr_gui.app.widgets.throttle import Throttle
from ldmr_gui.detection.framing import Framing
from ldmr_gui.imaging.pages import format_page_name
from ldmr_gui.io.images import DEFAULT_MAX_SIDE
from ldmr_gui.utils.atomic_files import escape_file_name
from ldmr_gui.utils.provenance import Provenance

LIST_REFRESH_INTERVAL_MS = 150
LECTURE_SPLITTER_SIZES = [3300, 6700]
COMPARISON_SPLITTER_SIZES = [2500, 7500]


class IdentifyTab(BaseTab):
    """Identifies probes from files, the clipboard, a camera or a video, on a single-probe page or in a review grid."""

    def __init__(self, context: AppContext) -> None:
        super().__init__()
        self._notifications = context.notifications
        self._undo_history = context.undo_history
        self.probe_list = ProbeListModel(context, self.undo_stack, self)
        self.prediction_model = PredictionModel(context, self.probe_list, self)
        self.current_probe = CurrentProbeModel(context, self.probe_list, self.prediction_model, self.undo_stack, self)
        self.live_controller = LiveController(context, self.current_probe, self.probe_list, self)
        self.review_actions = ReviewActions(context, self, self.prediction_model, self._get_selected_keys)
        # Del deletes an occlusion on the canvas, so it rejects only in the lists of probes.
        self.review_actions.reject_action.setShortcutContext(Qt.ShortcutContext.WidgetShortcut)

        self.open_files_action = create_action(
            self, "Open &probes…", self._open_files, "image-plus", "Ctrl+P", "Open images to identify"
        )
        self.open_files_action.setIconText("Open")
        self.open_directory_action = create_action(
            self, "Open a &folder of probes…", self._open_directory, shortcut="Ctrl+Shift+P"
        )
        self.paste_action = create_action(
            self, "&Paste probes", lambda: self.add_mime_data(QGuiApplication.clipboard().mimeData()), shortcut="Ctrl+V"
        )
        self.toggle_grid_action = create_action(
            self, "All probes", self._toggle_grid, "view-grid-outline", "Ctrl+G", "Show all probes by person"
        )
        self.export_menu = IdentifyExportMenu(
            context, self.probe_list, self.prediction_model, self.live_controller, self
        )
        self.show_log_action = create_action(
            self, "Appearance log…", lambda: self._log_dialog.show(), tooltip="List who has appeared, and when"
        )
        self.compare_action = create_action(
            self, "Compare methods", self._show_comparison, "compare", "Ctrl+M", "Show several methods side by side"
        )
        self.clear_action = create_action(self, "Clear the list of probes", self.probe_list.clear_probes)
        framing_actions = [
            create_action(
                self,
                "Treat as already cropped",
                lambda: self.probe_list.redetect_faces(self._get_selected_probe_ids(), Framing.CROPPED),
            ),
            create_action(
                self,
                "Treat as a photo, and detect its faces",
                lambda: self.probe_list.redetect_faces(self._get_selected_probe_ids(), Framing.PHOTOS),
            ),
        ]
        self._probe_actions = [
            *framing_actions,
            create_action(
                self, "Remove from the list", lambda: self.probe_list.remove_probes(self._get_selected_probe_ids())
            ),
        ]

        page_layout = create_column(spacing=8)
        self._single_probe_page = create_panel(page_layout)
        self.canvas = ProbeCanvas(context.jobs, self.current_probe, self.live_controller)
        self.toolbar = OcclusionToolbar(context, self.current_probe, self.canvas, self._single_probe_page)
        self.filmstrip_view = ReviewGridView("Filmstrip of probes", self._get_filmstrip_item)
        self.filmstrip_view.addActions([*self.review_actions.selection_actions, *self._probe_actions])
        self.face_list_view = FaceListView(self.current_probe, self.prediction_model.get_item)
        self.face_list_view.addActions(self.review_actions.selection_actions)
        panel_actions = {
            "open": self.open_files_action,
            "grid": self.toggle_grid_action,
            "crop": self.toolbar.tool_actions[CanvasTool.CROP],
        }
        self.probe_panel = ProbePanel(
            context.notifications,
            self.current_probe,
            self.live_controller,
            self.canvas,
            self.face_list_view,
            self.filmstrip_view,
            panel_actions,
        )
        self.probe_panel.framing_button.menu().addActions([*framing_actions, panel_actions["crop"]])
        self.prediction_panel = PredictionPanel(
            context.gallery_model, context.recognition_model, context.selection, self.current_probe
        )
        self.details_panel = DetailsPanel(context, self.current_probe)
        self.splitter = QSplitter(childrenCollapsible=False, handleWidth=8)
        self.splitter.addWidget(self.probe_panel)
        self._right_column = create_panel(create_column(self.prediction_panel, (self.details_panel, 1), spacing=8))
        self.splitter.addWidget(self._right_column)
        self.splitter.setSizes([4200, 5800])
        self.tutorial = IdentifyTutorial(context, self.probe_list, self.current_probe, self.details_panel)
        self._saved_splitter_state: QByteArray | None = None
        self._override_splitter_sizes: list[int] | None = None
        self.capture_strip = CaptureStrip(
            self.live_controller.capture_controller,
            self._get_filmstrip_item,
            self.review_actions.enroll_action.trigger,
            self.filmstrip_view.actions(),
        )
        self.live_panel = LiveSidePanel(self.current_probe, self.capture_strip)
        self.appearance_panel = AppearancePanel(self.live_controller.log_model)
        self.live_panel.add_page(self.appearance_panel, "Log")
        self.live_panel.hide()
        self.export_menu.add_group([self.toolbar.save_action, self.review_actions.copy_by_person_action])
        self.export_menu.add_group(
            [*self.details_panel.export_actions, self.details_panel.comparison_panel.export_video_action]
        )
        toolbar_row = create_row((self.toolbar, 1), self.export_menu.create_button(), spacing=4)
        page_layout.addWidget(create_card(toolbar_row, margin=4))
        page_layout.addLayout(create_row((self.splitter, 1), self.live_panel, spacing=8), 1)
        back_button = create_button("Back", self._toggle_grid, "arrow-left")
        self.review_page = ReviewPage(
            self.prediction_model, self.review_actions, back_button, [self.export_menu.menuAction()]
        )
        self.review_page.grid_view.addActions(self._probe_actions)
        self.review_page.grid_view.activated.connect(self._toggle_grid)
        self._page_stack = QStackedWidget()
        self._page_stack.addWidget(self._single_probe_page)
        self._page_stack.addWidget(create_card(self.review_page))
        self.setLayout(create_column(self._page_stack))

        self._list_throttle = Throttle(self, LIST_REFRESH_INTERVAL_MS, self._refresh_lists)
        self.prediction_model.changed.connect(self._list_throttle.schedule_call)
        self.probe_list.activation_requested.connect(self._activate_and_select_probe)
        self.filmstrip_view.current_key_changed.connect(self._activate_probe)
        self.review_page.grid_view.current_key_changed.connect(lambda key: self._activate_probe(*key))
        self.canvas.face_selected.connect(self._on_face_selected)
        self.canvas.crop_moved.connect(self.current_probe.move_crop)
        self.capture_strip.paint_requested.connect(self._activate_and_select_probe)
        self.capture_strip.save_requested.connect(self._save_capture)
        self.live_controller.stream.state_changed.connect(self._on_stream_state_changed)
        self.probe_panel.live_controls.compare_action.toggled.connect(self._on_live_comparison_toggled)
        context.recognition_model.threshold_changed.connect(self.canvas.update)
        self.details_panel.tab_widget.currentChanged.connect(self._update_layout)
        comparison_model = self.details_panel.comparison_panel.model
        self.toolbar.fill_changed.connect(comparison_model.set_block_fill)
        comparison_model.changed.connect(self._show_preset_image)
        theme.changed.connect(self._update_layout)

    @cached_property
    def _log_dialog(self) -> AppearanceLogDialog:
        undo_actions = [self._undo_history.undo_action, self._undo_history.redo_action]
        return AppearanceLogDialog(self.live_controller.log_model, undo_actions, self)

    def get_menu_entries(self) -> MenuEntries:
        return {
            "File": [
                [
                    self.open_files_action,
                    self.open_directory_action,
                    self.probe_panel.open_video_action,
                    self.probe_panel.camera_action,
                    self.probe_panel.live_controls.capture_action,
                ],
                [self.export_menu.menuAction()],
            ],
            "Edit": [
                [self.toolbar.clear_action, self.paste_action],
                [*self.review_actions.selection_actions, *self.review_actions.bulk_actions],
                [*self._probe_actions, self.clear_action],
            ],
            "View": [
                [self.compare_action, self.toggle_grid_action, self.show_log_action],
                self.probe_panel.zoom_controls.zoom_actions,
            ],
        }

    def get_provenance(self) -> Provenance:
        return self.current_probe.create_provenance()

    def get_close_warning(self) -> str:
        is_waiting = self.prediction_model.call_queue.has_pending_calls
        export_warning = "A copy or an export is still waiting for its predictions." if is_waiting else ""
        is_capturing = self.live_controller.capture_controller.has_pending_capture
        capture_warning = "A capture is still being processed." if is_capturing else ""
        log_warning = self.live_controller.log_model.get_close_warning()
        return " ".join(filter(None, [export_warning, capture_warning, log_warning]))

    def add_files(self, paths: Sequence[Path]) -> None:
        """Play the first of `paths` if all are videos. Otherwise add them to the probe list."""
        image_paths = self.live_controller.try_open_video(paths)
        if image_paths:
            self.probe_list.add_files(image_paths)
        elif paths:
            self._page_stack.setCurrentWidget(self._single_probe_page)

    def add_mime_data(self, mime_data: QMimeData | None) -> None:
        """Open the local files, or else the image, in dropped or pasted `mime_data`."""
        paths = get_local_paths(mime_data) if mime_data else []
        if paths:
            self.add_files(paths)
            return
        image = QImage(mime_data.imageData()) if mime_data and mime_data.hasImage() else QImage()
        if image.isNull():
            self._notifications.post_info("That is neither an image nor a file on this computer.")
            return
        if max(image.width(), image.height()) > DEFAULT_MAX_SIDE:
            image = image.scaled(
                DEFAULT_MAX_SIDE,
                DEFAULT_MAX_SIDE,
                Qt.AspectRatioMode.KeepAspectRatio,
                Qt.TransformationMode.SmoothTransformation,
            )
        self.probe_list.add_probe(Probe(from_qimage(image), "Pasted image"))

    def open_probe_request(self, request: ProbeRequest) -> None:
        """Add and show the probe that another tab requested, with its crop, occlusions and recognizer."""
        name = escape_file_name(request.source.name) if isinstance(request.source, Path) else "Test face"
        name = format_page_name(name, request.page)
        scene = ProbeScene((request.crop,) if request.crop else (), occlusions=tuple(request.occlusions))
        self._page_stack.setCurrentWidget(self._single_probe_page)
        self.probe_list.add_probe(
            Probe(
                request.source,
                name,
                scene,
                request.recognizer_config,
                has_manual_crop=bool(request.crop),
                page=request.page,
            )
        )

    def start_tutorial(self) -> None:
        self._page_stack.setCurrentWidget(self._single_probe_page)
        self.tutorial.start_tutorial()

    def get_splitter_state(self) -> QByteArray:
        """Return the user's splitter position, even while the Compare page or lecture mode overrides it."""
        return self._saved_splitter_state or self.splitter.saveState()

    def _show_preset_image(self) -> None:
        self.canvas.set_crop_image(self.details_panel.comparison_panel.model.preset_image)

    def _show_comparison(self) -> None:
        self._page_stack.setCurrentWidget(self._single_probe_page)
        self.details_panel.set_page_id(COMPARISON_PAGE_ID)
        if self.live_controller.stream.is_active:
            self.probe_panel.live_controls.compare_action.setChecked(True)

    def _update_layout(self) -> None:
        """Widen the right column for the Compare page and in lecture mode, and restore its width afterward."""
        self.prediction_panel.setHidden(self.details_panel.needs_whole_column)
        is_comparison_page = self.details_panel.is_comparison_page
        self.probe_panel.set_compact(is_comparison_page)
        sizes = LECTURE_SPLITTER_SIZES if theme.is_lecture_mode else None
        if is_comparison_page:
            sizes = COMPARISON_SPLITTER_SIZES
        if sizes == self._override_splitter_sizes:
            return
        self._override_splitter_sizes = sizes
        if sizes:
            self._saved_splitter_state = self.get_splitter_state()
            self.splitter.setSizes(sizes)
        elif self._saved_splitter_state:
            self.splitter.restoreState(self._saved_splitter_state)
            self._saved_splitter_state = None

    def _on_stream_state_changed(self) -> None:
        self._update_live_layout()
        if self.live_controller.stream.is_active:
            self._page_stack.setCurrentWidget(self._single_probe_page)
            if not self.live_controller.stream.video_path:
                self.canvas.setFocus()
        elif self.current_probe.probe:
            self._select_in_filmstrip(self.current_probe.probe.probe_id)

    def _on_live_comparison_toggled(self, is_checked: bool) -> None:
        if is_checked:
            self.details_panel.set_page_id(COMPARISON_PAGE_ID)
        self._update_live_layout()

    def _update_live_layout(self) -> None:
        """During a stream, replace the right column with the compact live panel, unless the user compares methods."""
        is_comparing = self.probe_panel.live_controls.compare_action.isChecked()
        is_compact = self.live_controller.stream.is_active and not is_comparing
        self.live_panel.setVisible(is_compact)
        self._right_column.setVisible(not is_compact)

    def _save_capture(self, probe_id: int) -> None:
        probe = self.probe_list.probes_by_id.get(probe_id)
        if probe:
            self.toolbar.prompt_and_save_image(probe, probe.read_image(), probe.scene)

    def prepare_session_restore(self) -> None:
        """Stop the tutorial and the stream, and clear the probe list before a session is restored.

        Clearing the list can be undone.
        """
        self.tutorial.abort_tutorial()
        self.live_controller.stream.stop_capture()
        self.probe_list.clear_probes()
        self._page_stack.setCurrentWidget(self._single_probe_page)

    def reset_state(self) -> None:
        """Return the tab to its initial state. The probes are discarded permanently."""
        self.tutorial.abort_tutorial()
        self.live_controller.stream.stop_capture()
        self.probe_list.cancel_reading()
        self.probe_list.discard_probes(self.probe_list.probes_by_id)
        self.live_controller.log_model.reset_logs()
        self.toolbar.restore_defaults()
        self.probe_panel.live_controls.restore_defaults()
        self.details_panel.comparison_panel.model.restore_defaults()
        self._page_stack.setCurrentWidget(self._single_probe_page)
        self.details_panel.tab_widget.setCurrentIndex(0)

    def hideEvent(self, event: QHideEvent) -> None:
        """Stop the stream, because a camera must not run while its preview is hidden."""
        if not event.spontaneous():
            self.live_controller.stream.stop_capture()

    def _open_files(self) -> None:
        self.add_files(prompt_image_paths(self, "Open images to identify, or a video", include_videos=True))

    def _open_directory(self) -> None:
        directory = prompt_directory(self, "Open a folder of images to identify")
        if directory:
            self.add_files([directory])

    def _get_selected_face_key(self, probe_id: int) -> ProbeFaceKey:
        probe = self.probe_list.probes_by_id.get(probe_id)
        return probe_id, probe.scene.selected_index if probe else 0

    def _get_filmstrip_item(self, probe_id: int) -> ReviewItem | None:
        return self.prediction_model.get_item(self._get_selected_face_key(probe_id))

    def _get_selected_keys(self) -> list[ProbeFaceKey]:
        if self._page_stack.currentWidget() is not self._single_probe_page:
            return self.review_page.grid_view.selected_keys
        if self.face_list_view.isVisibleTo(self) and self.focusWidget() is self.face_list_view:
            return self.face_list_view.selected_keys
        view = self.capture_strip.filmstrip_view if self.current_probe.live_token else self.filmstrip_view
        return [*map(self._get_selected_face_key, view.selected_keys)] if view.isVisibleTo(self) else []

    def _get_selected_probe_ids(self) -> list[int]:
        return [probe_id for probe_id in dict(self._get_selected_keys()) if probe_id in self.probe_list.probes_by_id]

    def _toggle_grid(self) -> None:
        self.live_controller.stream.stop_capture()
        show_grid = self._page_stack.currentWidget() is self._single_probe_page
        key = self.current_probe.key
        self._page_stack.setCurrentIndex(show_grid)
        view = self.review_page.grid_view if show_grid else self.filmstrip_view
        view.select_keys([key if show_grid else key[0]] if key else [])
        view.setFocus()

    def _on_face_selected(self, face_index: int) -> None:
        if self.current_probe.live_token:
            self.live_controller.select_face(face_index)
        else:
            self.current_probe.select_face(face_index)

    def _activate_probe(self, probe_id: int | None, face_index: int | None = None) -> None:
        self.live_controller.stream.stop_capture()
        if not self.current_probe.probe or probe_id != self.current_probe.probe.probe_id:
            self.current_probe.activate_probe(probe_id)
        if face_index is not None and face_index < len(self.current_probe.scene.crops):
            self.current_probe.select_face(face_index)

    def _activate_and_select_probe(self, probe_id: int) -> None:
        if (
            self.current_probe.live_token
            or not self.current_probe.probe
            or probe_id != self.current_probe.probe.probe_id
        ):
            self._activate_probe(probe_id)
            self._select_in_filmstrip(probe_id)

    def _select_in_filmstrip(self, probe_id: int) -> None:
        self.filmstrip_view.show_filmstrip(list(self.probe_list.probes_by_id))
        self.filmstrip_view.select_keys([probe_id])

    def _refresh_lists(self) -> None:
        if not self.current_probe.live_token and not self.current_probe.probe and self.probe_list.probes_by_id:
            self._activate_and_select_probe(next(iter(self.probe_list.probes_by_id)))
        self.filmstrip_view.show_filmstrip(list(self.probe_list.probes_by_id))
        self.face_list_view.viewport().update()
        self.capture_strip.refresh_captures()
        self.review_page.refresh_groups()
        self.canvas.update_labels()
        self.probe_panel.update_header()
