"""The macOS camera permission. OpenCV requests it, but does not wait for the user's response."""

from threading import Event

from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

# Values of AVAuthorizationStatus.
STATUS_NOT_DETERMINED = 0
STATUS_AUTHORIZED = 3
PERMISSION_DENIED_MESSAGE = (
    "macOS does not let this app use the camera. In System Settings, under Privacy & Security and Camera, "
    "allow the app, or the terminal that started it."
)


def wait_for_macos_permission(progress: Progress) -> None:
    """Request camera access if necessary and wait for the response. Raise `InputError` if access is denied.

    Any thread may call this: macOS displays the prompt, and calls the completion handler on its own dispatch queue.
    """
    from AVFoundation import AVCaptureDevice, AVMediaTypeVideo

    if AVCaptureDevice.authorizationStatusForMediaType_(AVMediaTypeVideo) == STATUS_NOT_DETERMINED:
        response_event = Event()
        AVCaptureDevice.requestAccessForMediaType_completionHandler_(AVMediaTypeVideo, lambda _: response_event.set())
        while not response_event.wait(0.05):
            progress.report_step(0, 0, "Waiting for permission to use the camera")
    if AVCaptureDevice.authorizationStatusForMediaType_(AVMediaTypeVideo) != STATUS_AUTHORIZED:
        raise InputError(PERMISSION_DENIED_MESSAGE)
