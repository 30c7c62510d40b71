"""TIFF files, including pages with floating-point samples that Pillow can parse but not decode."""

from typing import Any

import cv2
import numpy as np
from PIL import Image, TiffImagePlugin

from ldmr_gui.imaging.pixels import scale_to_uint8
from ldmr_gui.io.metadata import ORIENTATION_TAG
from ldmr_gui.utils.errors import InputError

MAX_FLOAT_PIXELS = 100_000_000  # decoding takes up to 32 bytes per pixel

_FLOAT_SAMPLE_FORMAT = 3
_SEPARATE_PLANES = 2


class TiffImage(TiffImagePlugin.TiffImageFile):
    """Pillow's TIFF reader, which delegates the pixels of unsupported floating-point pages to OpenCV."""

    _is_float_page = False

    def _setup(self) -> None:
        self._is_float_page = False
        try:
            super()._setup()
        except SyntaxError:  # an unknown pixel mode
            if _FLOAT_SAMPLE_FORMAT not in self.tag_v2.get(TiffImagePlugin.SAMPLEFORMAT, ()):
                raise
            self._is_float_page = True
            self._mode = "RGB"
            self.tile = []
            size = self.tag_v2[TiffImagePlugin.IMAGEWIDTH], self.tag_v2[TiffImagePlugin.IMAGELENGTH]
            self._size = size[::-1] if self.tag_v2.get(ORIENTATION_TAG) in (5, 6, 7, 8) else size

    def decode_page(self) -> Image.Image:
        """Return the upright pixels of the current page."""
        if self._is_float_page:
            return self._decode_float_page()
        # Preallocate, because the plugin's own allocation checks Pillow's pixel limit.
        size = self.tag_v2[TiffImagePlugin.IMAGEWIDTH], self.tag_v2[TiffImagePlugin.IMAGELENGTH]
        self.im = Image.new(self.mode, size, None).im
        self.load()
        return self

    def _decode_float_page(self) -> Image.Image:
        if self.width * self.height > MAX_FLOAT_PIXELS:
            raise InputError(f"a floating-point TIFF is limited to {MAX_FLOAT_PIXELS // 10**6} megapixels")
        if (
            min(self.tag_v2[TiffImagePlugin.BITSPERSAMPLE]) < 32
            or self.tag_v2.get(TiffImagePlugin.PLANAR_CONFIGURATION) == _SEPARATE_PLANES
        ):
            raise InputError("a floating-point TIFF must have interleaved 32-bit or 64-bit samples; save it as a PNG")
        file: Any = self.fp
        file.seek(0)
        content = np.frombuffer(file.read(), np.uint8)
        _, (samples,) = cv2.imdecodemulti(content, cv2.IMREAD_UNCHANGED, range=(self.tell(), self.tell() + 1))
        return Image.fromarray(scale_to_uint8(samples[..., 2::-1] if samples.ndim == 3 else samples))
