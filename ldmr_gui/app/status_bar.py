"""The status bar, which displays job progress, hints, notifications and the tour."""

from PySide6.QtCore import QTimer
from PySide6.QtWidgets import QProgressBar, QSizePolicy, QStatusBar, QWidget

from ldmr_gui.app.theme import theme
from ldmr_gui.app.widgets.factories import (
    create_action,
    create_panel,
    create_row,
    create_tool_button,
    set_accessible_name,
)
from ldmr_gui.app.widgets.labels import FittedLabel
from ldmr_gui.app.workers import JobManager, Worker

ROW_HEIGHT_PX = 32  # two lines of text
LECTURE_ROW_HEIGHT_PX = 42
PROGRESS_WIDTH_PX = 340
PROGRESS_DELAY_MS = 200  # Shorter jobs would only make the progress bar flicker.


class JobStatusBar(QStatusBar):
    """Shows the progress of the visible worker that most recently became busy, with a Cancel button, then `banners`.

    Its height is fixed. The Cancel button is anchored at the left and the banners' buttons at the right, so that no
    control moves when either appears.
    """

    def __init__(self, jobs: JobManager, *banners: QWidget) -> None:
        super().__init__(sizeGripEnabled=False)
        self._progress_by_worker: dict[Worker, tuple[int, int, str]] = {}
        self._progress_label = FittedLabel("muted")
        self._progress_bar = set_accessible_name(QProgressBar(), "Progress")
        self._progress_bar.setFixedWidth(90)
        self.cancel_button = create_tool_button(
            create_action(self, "Cancel", self._cancel_latest_job, tooltip="Cancel the running job")
        )
        self._progress_panel = create_panel(
            create_row(self._progress_bar, self.cancel_button, (self._progress_label, 1))
        )
        self._progress_panel.setFixedWidth(PROGRESS_WIDTH_PX)
        self._hint_label = FittedLabel("muted")
        self.messageChanged.connect(self._show_hint)
        row = create_row(self._progress_panel, (self._hint_label, 1), *((banner, 2) for banner in banners))
        row.insertStretch(2)
        row.setContentsMargins(6, 0, 6, 0)
        self._row_panel = create_panel(row)
        self._row_panel.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.addPermanentWidget(self._row_panel, 1)
        self._progress_panel.hide()
        self._hint_label.hide()
        self._update_height()
        theme.changed.connect(self._update_height)
        self._delay_timer = QTimer(self, singleShot=True, interval=PROGRESS_DELAY_MS)
        self._delay_timer.timeout.connect(lambda: self._progress_panel.setVisible(bool(self._progress_by_worker)))
        for worker in jobs.visible_workers:
            self._connect_worker(worker)
        jobs.visible_worker_added.connect(self._connect_worker)

    def _update_height(self) -> None:
        self._row_panel.setFixedHeight(LECTURE_ROW_HEIGHT_PX if theme.is_lecture_mode else ROW_HEIGHT_PX)

    def _show_hint(self, text: str) -> None:
        self._hint_label.setText(text)
        self._hint_label.setVisible(bool(text))

    def _connect_worker(self, worker: Worker) -> None:
        worker.busy_changed.connect(
            lambda is_busy: self._update_progress(worker, (0, 0, "Working") if is_busy else None)
        )
        worker.progress_changed.connect(lambda *progress: self._update_progress(worker, progress))

    def _update_progress(self, worker: Worker, progress: tuple[int, int, str] | None) -> None:
        """Record `progress` as (completed count, total count, message), or None if `worker` is idle, and redraw."""
        if progress:
            self._progress_by_worker[worker] = progress
        else:
            self._progress_by_worker.pop(worker, None)
        if not self._progress_by_worker:
            self._delay_timer.stop()
            self._progress_panel.hide()
            return
        completed_count, total_count, message = [*self._progress_by_worker.values()][-1]
        count_text = f"{completed_count:,} of {total_count:,}" if total_count else ""
        self._progress_label.setText(f"{message or 'Working'}… {count_text}")
        self._progress_bar.setRange(0, total_count)
        self._progress_bar.setValue(completed_count)
        if self._progress_panel.isHidden() and not self._delay_timer.isActive():
            self._delay_timer.start()

    def _cancel_latest_job(self) -> None:
        if self._progress_by_worker:
            [*self._progress_by_worker][-1].cancel_jobs()
