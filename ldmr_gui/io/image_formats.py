"""Detecting an image file's format from its content. Each decoder is imported on first use."""

import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import cache
from importlib import import_module
from typing import IO, Any

from PIL import Image, UnidentifiedImageError

from ldmr_gui.io.containers import TIFF_SIGNATURES
from ldmr_gui.io.metadata import HEIF_BRANDS, iter_tiff_tags
from ldmr_gui.io.raw import RAW_SUFFIXES, RawImage, has_raw_signature
from ldmr_gui.io.tiff_directories import SUB_IFDS_TAG, SUBFILE_TYPE_TAG
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.shared_context import SharedContext

_PILLOW_PLUGINS = ("Jpeg", "Png", "Ppm", "Bmp", "Gif", "Tiff", "WebP", "Avif")
_JPEG_XL_SIGNATURES = (b"\xff\x0a", b"\0\0\0\x0cJXL ")
_DNG_VERSION_TAG = 50706
_MAX_TIFF_PAGES = 16  # the number of pages that are searched for a full-resolution image

# These warnings only report a malformed tag, and do not name the file.
warnings.filterwarnings("ignore", category=UserWarning, module=r"PIL\.(Tiff|Jpeg)ImagePlugin")


@contextmanager
def _disable_pixel_limit() -> Iterator[None]:
    """Suspend Pillow's pixel limit, which its JPEG and TIFF plugins check while they are only parsing a header."""
    original_limit = Image.MAX_IMAGE_PIXELS
    Image.MAX_IMAGE_PIXELS = None
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = original_limit


_no_pixel_limit = SharedContext(_disable_pixel_limit)


def open_image(file: IO[bytes], suffix: str) -> Image.Image | RawImage:
    """Open `file` like `Image.open`, but without Pillow's process-wide pixel limit, which is below `MAX_PIXELS`.

    The lowercase `suffix` is used only to recognize camera RAW files. Other formats are detected by signature.
    """
    header = file.read(16)
    if header.startswith(_JPEG_XL_SIGNATURES):
        raise InputError("JPEG XL cannot be read; save it as a JPEG or PNG")
    if has_raw_signature(header) or (
        header.startswith(TIFF_SIGNATURES) and (suffix in RAW_SUFFIXES or _is_raw_tiff(file))
    ):
        return RawImage(file)
    for plugin in _PILLOW_PLUGINS:
        image_factory, accepts_header = _load_pillow_plugin(plugin)
        if accepts_header(header) is True:
            file.seek(0)
            pixel_limit = _no_pixel_limit if plugin in ("Jpeg", "Tiff") else nullcontext()
            with pixel_limit, suppress(SyntaxError, IndexError, TypeError, struct.error):  # raised for another format
                image = image_factory(file, "")
                return _seek_full_resolution_page(image) if plugin == "Tiff" else image
    if header[4:8] == b"ftyp" and header[8:12] in HEIF_BRANDS:
        from pillow_heif import HeifImageFile

        file.seek(0)
        with suppress(SyntaxError):
            return HeifImageFile(file)
    if suffix in RAW_SUFFIXES:
        return RawImage(file)
    raise UnidentifiedImageError


@cache
def _load_pillow_plugin(plugin: str) -> Any:
    """Import a Pillow plugin, and return its image factory and its signature predicate."""
    import_module(f"PIL.{plugin}ImagePlugin")
    image_factory, accepts_header = Image.OPEN[plugin.upper()]
    if plugin == "Tiff":
        from ldmr_gui.io.tiff import TiffImage

        return TiffImage, accepts_header
    return image_factory, accepts_header


def _is_raw_tiff(file: IO[bytes]) -> bool:
    """Return whether the TIFF `file` has the tags of a camera RAW file. Only the first 64 KiB are read."""
    file.seek(0)
    tags = dict(iter_tiff_tags(file.read(1 << 16)))
    return _DNG_VERSION_TAG in tags or (SUB_IFDS_TAG in tags and bool(tags.get(SUBFILE_TYPE_TAG, 0) & 1))


def _seek_full_resolution_page(tiff: Any) -> Image.Image | RawImage:
    """Return `tiff` positioned at its first page that is not a thumbnail, or a `RawImage` if it is a DNG."""
    if _DNG_VERSION_TAG in tiff.tag_v2:
        return RawImage(tiff.fp)
    with suppress(EOFError):
        while tiff.tag_v2.get(SUBFILE_TYPE_TAG) == 1 and tiff.tell() < _MAX_TIFF_PAGES:
            tiff.seek(tiff.tell() + 1)
    return tiff
