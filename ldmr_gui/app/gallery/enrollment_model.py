"""The state and jobs of enrolling one person from a camera, a video or files. No widgets."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.camera.stream import FrameStream
from ldmr_gui.app.gallery.image_groups import ImageGroup, list_image_groups
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.app.state.staging import EnrollmentStaging, StagedImage
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.default_gallery import ensure_default_gallery, get_default_gallery_directory
from ldmr_gui.gallery.directory_layout import is_same_name
from ldmr_gui.gallery.operations import EnrollmentImage
from ldmr_gui.gallery.transaction import CommittedTransaction
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.io.video import Frame
from ldmr_gui.io.video_formats import is_video
from ldmr_gui.tracking.frame_selection import POSE_PROMPTS, FrameSelectionState, FrameSelector, SelectedFrame
from ldmr_gui.utils.text import format_count


class EnrollmentModel(QObject):
    """Selects frames from `stream`, stages them with any files, and saves them under `label`.

    Unless a writable gallery is open, the destination is the default gallery, which the first save creates and opens.
    """

    changed = Signal()
    frame_selection_changed = Signal()
    """`frame_selection_state` was replaced."""
    saved = Signal()
    label_suggested = Signal(str)
    """Carries the name of the directory whose files were staged."""

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._gallery_model = context.gallery_model
        self._editor = context.gallery_editor
        self._notifications = context.notifications
        self._frame_worker = context.jobs.create_worker()
        self._listing_worker = context.jobs.create_worker()
        self.staging = EnrollmentStaging(context.gallery_model, context.jobs.create_worker(), self)
        self.stream = FrameStream(context.camera_context, self)
        self.label = ""
        self.pending_groups: list[ImageGroup] = []
        """The dropped directories that wait until the current person is saved or skipped."""
        self.listing_error = ""
        self.is_saving = False
        self.save_error = ""
        self._is_save_pending = False
        """A save was requested before the checks ended. It takes effect only if they give no warning."""
        self._gallery_model.changed.connect(self._on_gallery_changed)
        self._gallery_model.models_changed.connect(self._on_models_changed)
        self.staging.changed.connect(self.changed)
        self.staging.checks_finished.connect(self._on_checks_finished)
        self.stream.state_changed.connect(self._on_stream_state_changed)
        self.stream.frame_received.connect(self._on_frame_received)
        self._reset_frame_selection()

    @property
    def selected_frames(self) -> tuple[SelectedFrame, ...]:
        return self.frame_selection_state.selected_frames

    @property
    def has_unsaved_images(self) -> bool:
        return bool(self.selected_frames or self.staging.images)

    @property
    def image_count(self) -> int:
        """The number of images to save, including an active stream's selected frames, which are not staged yet."""
        return len(self.staging.included_images) + (len(self.selected_frames) if self.stream.is_active else 0)

    @property
    def can_save(self) -> bool:
        return bool(self.label and self.image_count) and not self.is_save_requested

    @property
    def is_save_requested(self) -> bool:
        return self.is_saving or self._is_save_pending

    @property
    def destination_directory(self) -> Path:
        return self.staging.gallery.directory if self.staging.gallery else get_default_gallery_directory()

    def start_enrollment(self) -> None:
        """Make the open gallery the destination if it is writable, with no staged images."""
        gallery = self._gallery_model.gallery
        self.staging.reset_staging(None if gallery and gallery.is_demo else gallery)

    def start_next_person(self) -> None:
        """Discard the current person's images, and stage the first of `pending_groups`, if any."""
        gallery = self.staging.gallery
        pending_groups = self.pending_groups
        self.discard_images()
        self.staging.set_gallery(gallery)
        self._stage_groups(pending_groups)

    def discard_images(self) -> None:
        """Stop the stream, and discard the selected frames, the staged images and the pending groups."""
        self._listing_worker.cancel_jobs()
        self.pending_groups = []
        self.listing_error = ""
        self._is_save_pending = False
        self.save_error = ""
        self._stop_stream()
        self.staging.reset_staging()
        self._reset_frame_selection()

    def set_label(self, label: str) -> None:
        """Assign every image to `label`, and cancel a pending save."""
        self.label = label
        self._is_save_pending = False
        self.staging.set_person(label)

    def add_files(self, paths: Sequence[Path]) -> None:
        """Stage the images in `paths`, which are files or directories, or select frames from a single video."""
        self.listing_error = ""
        if any(path.is_dir() for path in paths):
            self._listing_worker.submit_job(
                partial(list_image_groups, paths),
                lambda result: self._on_groups_listed(*result),
                self._set_listing_error,
                queue_policy="keep",
            )
        elif len(paths) == 1 and is_video(paths[0]):
            self.stream.open_video(paths[0])
        elif paths:
            self._stage_files(paths)

    def request_save(self) -> None:
        """Stop the stream and save. If checks are running, save when they end without a warning."""
        self.stream.stop_capture()
        if self.staging.is_checking:
            self._is_save_pending = True
            self.changed.emit()
        else:
            self.save_images()

    def save_images(self) -> None:
        """Add the included images to the destination gallery, without waiting for the checks."""
        label = self.label
        staged_images = self.staging.images
        gallery = self.staging.gallery
        enrollment_images = [image.enrollment_image for image in self.staging.included_images]
        if not (label and enrollment_images):
            return

        def format_notification(transaction: CommittedTransaction) -> str:
            count_text = format_count(len(enrollment_images) - len(transaction.skipped_files), "image")
            return f"Added {count_text} of {label}."

        def on_save_finished(error: str) -> None:
            self.is_saving = False
            if not (gallery or error):
                self._gallery_model.open_gallery(get_default_gallery_directory(), allow_unsorted=True)
            if self.staging.images is staged_images:  # otherwise they were discarded during the save
                self.save_error = error
                if not error:
                    self.saved.emit()
            self.changed.emit()

        self.is_saving = True
        self._is_save_pending = False
        self.save_error = ""
        self.changed.emit()
        add_images = partial(operations.add_images, images=enrollment_images)
        undo_text = f"adding {format_count(len(enrollment_images), 'image')} of {label}"
        edit = GalleryEdit(undo_text, add_images, format_notification, on_finished=on_save_finished)

        def apply_edit(directory: Path) -> None:
            self._gallery_model.ensure_annotation_store(directory)
            self._editor.apply_edit(directory, edit)

        if gallery:
            apply_edit(gallery.directory)
        else:
            self._editor.write_worker.submit_job(lambda _: ensure_default_gallery(), apply_edit, on_save_finished)

    def _stage_files(self, paths: Sequence[Path]) -> None:
        self._is_save_pending = False
        self.save_error = ""
        self._stop_stream()
        self.staging.add_files(paths, self.label)

    def _stop_stream(self) -> None:
        """Stop the stream, and clear its last error, which no longer applies."""
        self.stream.stop_capture()
        self.stream.error_message = ""

    def _stage_groups(self, groups: Sequence[ImageGroup]) -> None:
        """Stage the first of `groups` under its name, and queue the others."""
        if groups:
            self.pending_groups = [*self.pending_groups, *groups[1:]]
            self.label_suggested.emit(groups[0].name)
            self._stage_files(groups[0].paths)

    def _on_groups_listed(self, groups: list[ImageGroup], skipped_files: list[SkippedFile]) -> None:
        """Treat each group as another person, unless a newly typed label matches none of their names."""
        if skipped_files:
            self._notifications.post_summary("", skipped_files)
        if not groups:
            self._set_listing_error("That folder has no images.")
        elif self.is_saving:
            self.pending_groups = [*self.pending_groups, *groups]
        elif (
            self.label
            and not any(is_same_name(group.name, self.label) for group in groups)
            and not self.has_unsaved_images
        ):
            self._stage_files([path for group in groups for path in group.paths])
        elif self.label:
            own_groups = [group for group in groups if is_same_name(group.name, self.label)]
            self.pending_groups = [*self.pending_groups, *(group for group in groups if group not in own_groups)]
            self._stage_files([path for group in own_groups for path in group.paths])
        else:
            self._stage_groups(groups)

    def _set_listing_error(self, message: str) -> None:
        self.listing_error = message
        self.changed.emit()

    def _on_models_changed(self) -> None:
        """Restart a running frame selection with the new detector."""
        if self.stream.is_active:
            self._reset_frame_selection()

    def _on_gallery_changed(self) -> None:
        if not self.staging.gallery and self._gallery_model.is_open(get_default_gallery_directory()):
            self.staging.set_gallery(self._gallery_model.gallery)

    def _reset_frame_selection(self) -> None:
        self._frame_worker.cancel_jobs()
        preparer = self._gallery_model.preparer
        self._frame_selector = FrameSelector(preparer.detector, preparer.models.network)
        self._set_frame_selection_state(FrameSelectionState((), (), POSE_PROMPTS[0]))

    def _set_frame_selection_state(self, state: FrameSelectionState) -> None:
        self.frame_selection_state = state
        self.frame_selection_changed.emit()
        if state.is_complete:
            self.stream.stop_capture()
        self.changed.emit()

    def _on_stream_state_changed(self) -> None:
        """Restart frame selection when the stream starts, and stage the selected frames when it stops."""
        self.save_error = ""
        self.staging.remove_frames()
        if self.stream.is_active:
            self._is_save_pending = False
            self._reset_frame_selection()
        else:
            self._frame_worker.cancel_jobs()
            self.staging.add_images(
                StagedImage(
                    EnrollmentImage(selected.frame.image, self.label, selected.crop), f"Frame {ordinal}", selected.face
                )
                for ordinal, selected in enumerate(self.selected_frames, 1)
            )
        self.changed.emit()

    def _on_frame_received(self, frame: Frame) -> None:
        frame_selector = self._frame_selector
        self._frame_worker.submit_job(
            lambda _: frame_selector.process_frame(frame), self._set_frame_selection_state, queue_policy="collapse"
        )

    def _on_checks_finished(self) -> None:
        was_save_pending = self._is_save_pending
        self._is_save_pending = False
        if was_save_pending and not self.staging.has_warnings:
            self.save_images()
        self.changed.emit()
