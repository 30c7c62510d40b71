"""Conversion of decoded video frames to upright 8-bit RGB with square pixels."""

from functools import cache

import cv2
import numpy as np
from av import FFmpegError, VideoFrame
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from ldmr_gui.utils.array_types import ImageArray

MAX_PIXEL_ASPECT_RATIO = 4  # a more extreme ratio is a corrupt tag
REFERENCE_WHITE_NITS = 203  # ITU-R BT.2408
TONE_CURVE_KNEE = 0.5  # relative to reference white; brighter values are compressed
DISPLAY_GAMMA = 2.4  # ITU-R BT.1886
# Exact for linear RGB. Applying it to gamma-encoded values preserves gray, and approximates skin tones.
BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0729], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1188]], np.float32
)


class FrameConverter:
    """Converts the frames of the stream that starts with `first_frame`. Not thread-safe."""

    def __init__(self, first_frame: VideoFrame, pixel_aspect_ratio: float) -> None:
        is_plausible = 1 / MAX_PIXEL_ASPECT_RATIO <= pixel_aspect_ratio <= MAX_PIXEL_ASPECT_RATIO
        self._pixel_aspect_ratio = pixel_aspect_ratio if is_plausible else 1.0
        side_data = first_frame.side_data.get("DISPLAYMATRIX")
        matrix = np.frombuffer(bytes(side_data), np.int32).reshape(3, 3)[:2, :2] if side_data else np.eye(2)
        self._display_matrix = matrix.astype(float)
        """Maps the row vector (x, y) of a stored pixel to its displayed position, up to scale and translation."""
        (a, b), (_, d) = self._display_matrix
        self.has_orientation_tag = bool(abs(b) > abs(a) or a < 0 or d < 0)
        self._depth_reformatter = VideoReformatter()
        self._rgb_reformatter = VideoReformatter()

    def rotate_clockwise(self, quarter_turn_count: int) -> None:
        """Rotate all later images by `quarter_turn_count` times 90°, in addition to the display matrix."""
        self._display_matrix = self._display_matrix @ np.linalg.matrix_power([[0, 1], [-1, 0]], quarter_turn_count)

    def convert_frame(self, frame: VideoFrame) -> ImageArray | None:
        """Return `frame` as RGB with shape (height, width, 3), or None if FFmpeg cannot convert its pixel format.

        Non-square pixels are stretched, so that no resolution is lost.
        """
        transfer, primaries = frame.color_trc, frame.color_primaries
        try:
            if frame.format.name == "yuv420p10le":  # only the conversion from 8 bits is vectorized
                frame = self._depth_reformatter.reformat(frame, format="yuv420p", threads=1)
            frame = self._rgb_reformatter.reformat(frame, format="rgb24", threads=1)
        except FFmpegError:
            return None
        image: ImageArray = np.asarray(frame.to_ndarray(), np.uint8, order="C")
        if transfer in (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67):
            image = cv2.LUT(image, _compute_tone_curve(transfer))
        if primaries == ColorPrimaries.BT2020:
            image = cv2.transform(image, BT2020_TO_BT709)
        ratio = self._pixel_aspect_ratio
        size = round(frame.width * max(ratio, 1)), round(frame.height / min(ratio, 1))
        if size != (frame.width, frame.height):
            image = cv2.resize(image, size)
        return self._apply_display_matrix(image)

    def _apply_display_matrix(self, image: ImageArray) -> ImageArray:
        (a, b), (c, d) = self._display_matrix
        x_scale, y_scale = a, d
        if abs(b) > abs(a):
            image = cv2.transpose(image)
            x_scale, y_scale = c, b
        if x_scale < 0:
            image = cv2.flip(image, 1)
        if y_scale < 0:
            image = cv2.flip(image, 0)
        return image


@cache
def _compute_tone_curve(transfer: int) -> ImageArray:
    """Return the lookup table, with shape (256,), from PQ or HLG values (ITU-R BT.2100) to SDR values."""
    signal = np.linspace(0, 1, 256)
    if transfer == ColorTrc.SMPTE2084:
        power = signal ** (1 / 78.84375)
        nits = 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.1593017578125)
    else:
        scene_light = np.where(
            signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        )
        nits = 1000 * scene_light**1.2
    luminance = nits / REFERENCE_WHITE_NITS
    excess = np.maximum(luminance - TONE_CURVE_KNEE, 0)
    compressed = np.minimum(luminance, TONE_CURVE_KNEE) + excess / (1 + excess / (1 - TONE_CURVE_KNEE))
    return np.round(255 * compressed ** (1 / DISPLAY_GAMMA)).astype(np.uint8)
