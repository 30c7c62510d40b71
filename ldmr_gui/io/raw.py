"""Camera RAW files, decoded by LibRaw. Other readers mistake many of them for a TIFF and return the thumbnail."""

from typing import IO, Any

from PIL import Image

from ldmr_gui.io.containers import RAW_TIFF_SIGNATURES
from ldmr_gui.utils.errors import InputError

RAW_SUFFIXES = frozenset(
    f".{suffix}"
    for suffix in (
        *("3fr", "arw", "cr2", "cr3", "crw", "dcr", "dng", "erf", "iiq", "kdc", "mef", "mos", "mrw", "nef", "nrw"),
        *("orf", "pef", "raf", "rw2", "rwl", "sr2", "srf", "srw", "x3f"),
    )
)
UNREADABLE_RAW_MESSAGE = "this camera RAW file is damaged, or of a kind that cannot be read; export it as a JPEG"


def has_raw_signature(header: bytes) -> bool:
    """Return whether `header`, a file's first 16 bytes, has the signature of a vendor's RAW format."""
    vendor_signatures = (*RAW_TIFF_SIGNATURES, b"FUJIFILMCCD-RAW", b"II\x1a\0\0\0HEAPCCDR", b"\0MRM", b"FOVb")
    return (
        header.startswith(vendor_signatures)
        or header[4:12] == b"ftypcrx "
        or (header[:2], header[8:11]) == (b"II", b"CR\x02")
    )


class RawImage:
    """An open RAW file. Its upright `size` (width, height) and EXIF `orientation` are available without decoding."""

    format = "RAW"

    def __init__(self, file: IO[bytes]) -> None:
        try:
            import rawpy  # slow to import, and seldom needed
        except ImportError as error:  # it is not built for Intel Macs
            raise InputError("camera RAW cannot be read on this system; export it as a JPEG") from error

        self._rawpy: Any = rawpy
        self._raw = self._rawpy.RawPy()
        file.seek(0)
        try:
            self._raw.open_buffer(file)
            sizes = self._raw.sizes
        except self._rawpy.LibRawError as error:
            raise InputError(UNREADABLE_RAW_MESSAGE) from error
        self.size = (sizes.height, sizes.width) if sizes.flip & 4 else (sizes.width, sizes.height)
        self.orientation = (1, 2, 4, 3, 5, 8, 6, 7)[sizes.flip & 7]
        self.info: dict[Any, Any] = {}

    def decode_image(self, min_side: float) -> Image.Image:
        """Return the upright RGB image, and close the decoder.

        Half-size decoding is several times faster, and is used if the longer side is then at least `min_side`.
        """
        try:
            return Image.fromarray(self._raw.postprocess(half_size=max(self.size) >= 2 * min_side, use_camera_wb=True))
        except self._rawpy.LibRawError as error:
            raise InputError(UNREADABLE_RAW_MESSAGE) from error
        finally:
            self._raw.close()
