"""The queue of labeled images that are checked before enrollment. No widgets."""

from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.staging import EnrollmentStaging, StagedImage
from ldmr_gui.gallery.loader import Gallery


@dataclass(frozen=True)
class EnrollmentCheckRequest:
    """Labeled images to check against `gallery`."""

    gallery: Gallery | None
    images: Sequence[StagedImage]
    on_accepted: Callable[[list[StagedImage]], object]
    """Called with the included images, unless the user cancels."""


class EnrollmentCheckModel(QObject):
    """Checks its requests in order. A request without warnings is saved without confirmation."""

    confirmation_required = Signal()
    """The current request has warnings, and waits for `finish_request`."""
    check_cancelled = Signal()
    """The user canceled the job of the current request, which waits for `finish_request`."""

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._requests: deque[EnrollmentCheckRequest] = deque()
        self._is_awaiting_confirmation = False
        worker = context.jobs.create_worker(show_progress=True)
        self.staging = EnrollmentStaging(context.gallery_model, worker, self)
        worker.cancelled.connect(self._on_cancelled)
        self.staging.checks_finished.connect(self._on_checks_finished)

    @property
    def has_requests(self) -> bool:
        return bool(self._requests)

    def submit_request(self, request: EnrollmentCheckRequest) -> None:
        """Queue `request`, and start its checks if no other request is pending."""
        self._requests.append(request)
        if len(self._requests) == 1:
            self._start_request()

    def finish_request(self, is_accepted: bool) -> None:
        """Save the included images of the current request if `is_accepted`, and start the next request."""
        if not self._requests:
            return
        self._is_awaiting_confirmation = False
        request = self._requests.popleft()
        images = self.staging.included_images
        self.staging.reset_staging()
        if is_accepted and images:
            request.on_accepted(images)
        if self._requests:
            self._start_request()

    def merge_duplicate(self, label: str, enrolled_label: str) -> None:
        """Assign the images of `label` to the enrolled identity `enrolled_label`."""
        self.staging.confirm_name(enrolled_label)
        self.staging.set_person(enrolled_label, label)

    def _start_request(self) -> None:
        self.staging.reset_staging(self._requests[0].gallery)
        self.staging.add_images(self._requests[0].images)

    def _on_checks_finished(self) -> None:
        if self._is_awaiting_confirmation:
            return
        if self.staging.has_warnings:
            self._is_awaiting_confirmation = True
            self.confirmation_required.emit()
        else:
            self.finish_request(is_accepted=True)

    def _on_cancelled(self) -> None:
        if self.staging.images:  # otherwise `reset_staging` canceled the job, and not the user
            self.check_cancelled.emit()
