"""Enumeration of the connected cameras, with ids that do not depend on the order of connection."""

import re
import struct
import sys
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from typing import Any

import cv2

from ldmr_gui.io.camera import VideoSource
from ldmr_gui.utils.errors import InputError

NO_CAMERA_MESSAGE = "No camera was found. Plug one in and try again, or choose a video file."
NO_BACKEND_MESSAGE = "OpenCV's build for this platform has no camera support. Choose a video file instead."
UNLISTED_CAMERA_COUNT = 2  # the indices that are offered where cameras cannot be enumerated
SYSFS_DIRECTORY = Path("/sys/class/video4linux")

_INFRARED_NAME_PATTERN = re.compile(r"\b(IR|infrared|depth)\b", re.IGNORECASE)
_VIDIOC_ENUM_FMT = 0xC0405602
_V4L2_FMTDESC = struct.Struct("=II36x4s16x")  # index, buffer type and pixel format
_V4L2_BUF_TYPE_VIDEO_CAPTURE = 1
_MONOCHROME_FORMAT_PATTERN = re.compile(rb"GREY|[YZ]\d.*|INZI")


def list_cameras() -> list[VideoSource]:
    """Return the connected cameras by index, color before infrared. Raise `InputError` if OpenCV supports none."""
    # DirectShow opens a camera immediately, whereas Media Foundation can take seconds.
    backends = {"win32": [cv2.CAP_DSHOW, cv2.CAP_MSMF], "darwin": [cv2.CAP_AVFOUNDATION]}.get(
        sys.platform, [cv2.CAP_V4L2]
    )
    backend = next(filter(cv2.videoio_registry.hasBackend, backends), None)
    if backend is None:
        raise InputError(NO_BACKEND_MESSAGE)
    try:
        from cv2_enumerate_cameras import enumerate_cameras
    except ImportError:  # its extension module is not built for Windows on ARM
        return [
            VideoSource(f"Camera {index + 1} (this platform cannot list cameras)", index, backend, f"{index}|")
            for index in range(UNLISTED_CAMERA_COUNT)
        ]
    devices = [(_is_monochrome(device, backend), device) for device in enumerate_cameras(backend)]
    cameras = []
    name_counts: Counter[str] = Counter()
    for is_monochrome, device in sorted(devices, key=lambda item: (item[0], item[1].index)):
        name = f"{device.name} (monochrome)" if is_monochrome else device.name
        name_counts[name] += 1
        unique_name = f"{name} ({name_counts[name]})" if name_counts[name] > 1 else name
        camera_id = f"{device.vid or 0:04x}:{device.pid or 0:04x}:{name}|{_get_location(device, backend)}"
        cameras.append(VideoSource(unique_name, device.index, backend, camera_id))
    return cameras


def find_camera(cameras: Sequence[VideoSource], camera_id: str) -> VideoSource | None:
    """Return the camera with `camera_id`, or else the only one of the same model, which may be in another port.

    An id has the form "model|location".
    """
    model = camera_id.rpartition("|")[0]
    same_model_cameras = [camera for camera in cameras if camera.camera_id.rpartition("|")[0] == model]
    if len(same_model_cameras) == 1:
        return same_model_cameras[0]
    return next((camera for camera in same_model_cameras if camera.camera_id == camera_id), None)


def _get_location(device: Any, backend: int) -> str:
    """Return a string that distinguishes `device` from others of its model: its port, or the system's unique id."""
    if backend != cv2.CAP_V4L2:
        return device.path or ""
    directory = SYSFS_DIRECTORY / f"video{device.index}"
    try:
        return f"{(directory / 'device').resolve(strict=True).name}/{(directory / 'index').read_text('ascii').strip()}"
    except OSError:  # a virtual camera has no port
        return str(device.index)


def _is_monochrome(device: Any, backend: int) -> bool:
    """Return whether `device` is an infrared or depth camera, by its name or, with V4L2, by its pixel formats."""
    pixel_formats = _list_v4l2_pixel_formats(device.path) if backend == cv2.CAP_V4L2 else []
    return bool(
        _INFRARED_NAME_PATTERN.search(device.name or "")
        or (pixel_formats and all(map(_MONOCHROME_FORMAT_PATTERN.fullmatch, pixel_formats)))
    )


def _list_v4l2_pixel_formats(device_path: str) -> list[bytes]:
    """Return the four-character codes of a V4L2 device's formats, without starting it. Empty if it is inaccessible."""
    import fcntl

    pixel_formats = []
    with suppress(OSError), Path(device_path).open("rb", buffering=0) as device_file:
        for index in count():  # the call fails after the last format
            request = _V4L2_FMTDESC.pack(index, _V4L2_BUF_TYPE_VIDEO_CAPTURE, b"")
            pixel_formats.append(_V4L2_FMTDESC.unpack(fcntl.ioctl(device_file, _VIDIOC_ENUM_FMT, request))[2])
    return pixel_formats
