"""Reading and encoding image files, including EXIF orientation, high bit depths and malformed metadata."""

import io
import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import numpy as np
from PIL import Image, UnidentifiedImageError

from ldmr_gui.imaging.pixels import scale_to_uint8
from ldmr_gui.io import metadata
from ldmr_gui.io.heif_boxes import read_heif_orientation
from ldmr_gui.io.image_formats import open_image
from ldmr_gui.io.page_selection import PageSelection, has_several_frames, has_several_pages, seek_page, select_pages
from ldmr_gui.io.raw import RAW_SUFFIXES, RawImage
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.validation import (
    PathLike,
    check_number,
    to_path,
)

MAX_PIXELS = 250_000_000
DEFAULT_MAX_SIDE = 1280
IMAGE_SUFFIXES = RAW_SUFFIXES | {
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".pgm", ".ppm", ".bmp", ".gif", ".tif", ".tiff", ".webp"),
    *(".avif", ".heic", ".heif", ".hif", ".jxl"),
}
# Decoding at this fraction of the requested size is harmless, and JPEG and RAW decode much faster at half size or less.
MIN_DECODE_SCALE = 0.75

_JPEG_END_MARKER = b"\xff\xd9"
_PNG_METADATA_MARKERS = (b"eXIf", b"Raw profile type exif", b"XML:com.adobe.xmp")
_ORIENTATION_TRANSPOSES = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


class NotAnImageError(InputError):
    """The file is not an image, as opposed to a damaged image."""


@dataclass(frozen=True)
class ImageHeader:
    """The metadata of an image file."""

    shape: tuple[int, int]
    """(height, width) after applying `orientation`."""
    orientation: int
    """The EXIF orientation, from 1 to 8."""
    xmp: bytes


def read_picture(source: PathLike, max_side: int | None = DEFAULT_MAX_SIDE, page: int | None = None) -> ImageArray:
    """Read an image as upright uint8: grayscale (height, width) or RGB (height, width, 3).

    It is downscaled so that neither side exceeds `max_side`, unless that is None. `page` counts pages or frames from
    1; the default is the first page, or the most detailed frame of an animation. Errors raise `InputError`.
    """
    path = to_path("source", source)
    if max_side is not None:
        check_number("max_side", max_side, 1, math.inf, is_integer=True)
    if page is None:
        return read_main_page(path, max_side)[0]
    check_number("page", page, 1, math.inf, is_integer=True)
    return _apply_to_image_file(path, lambda image: _decode_image(image, max_side), page)


def read_main_page(path: Path, max_side: int | None = DEFAULT_MAX_SIDE) -> tuple[ImageArray, PageSelection]:
    """Return the pixels of the first selected page of `path`, and the selection. A single image is opened once."""
    result = _apply_to_image_file(
        path, lambda image: select_pages(image) if has_several_frames(image) else _decode_image(image, max_side)
    )
    if isinstance(result, PageSelection):
        return read_picture(path, max_side, result.pages[0]), result
    return result, PageSelection()


def is_multi_page_file(path: Path) -> bool:
    """Return whether the image at `path` has several pages, not counting an animation's frames. Raises `InputError`."""
    return _apply_to_image_file(path, has_several_pages)


def validate_image_file(path: Path) -> None:
    """Raise `InputError` unless `path` has a valid image header. No pixels are decoded."""
    _apply_to_image_file(path, lambda _: None)


def read_image_shape(path: Path | str, page: int = 1) -> tuple[int, int]:
    """Return the (height, width) of the upright, full-size `page` of the image at `path`, from its header."""
    return read_header(path, page).shape


def read_header(path: Path | str, page: int = 1) -> ImageHeader:
    """Return the metadata of `page` of the image at `path`. Raise `InputError` if it is unreadable."""
    return _apply_to_image_file(Path(path), _parse_header, page)


def encode_image(image: ImageArray, suffix: str = ".png") -> bytes:
    """Return the content of a file that stores `image` in the format for `suffix`."""
    content = io.BytesIO()
    Image.fromarray(image).save(content, Image.registered_extensions()[suffix.lower()], quality=95)
    return content.getvalue()


def _apply_to_image_file[Result](source: Path, function: Callable[[Any], Result], page: int = 1) -> Result:
    """Open `source` at `page` and return `function(image)`, retrying without metadata. Errors become `InputError`."""
    suffix = source.suffix.lower()
    try:
        # Given a path, Pillow memory-maps raw pixels, which corrupts rotated TIFFs and crashes on truncation.
        with source.open("rb") as file:
            try:
                return function(_open_page(file, suffix, page))
            except InputError, MemoryError:
                raise
            except Exception:
                file.seek(0)
                if page > 1 or not metadata.can_strip_metadata(file.read(16)):
                    raise
            file.seek(0)
            stripped_content, info = metadata.strip_metadata(file.read())
        image = _open_page(io.BytesIO(_restore_jpeg_end_marker(stripped_content)), suffix, page)
        image.info.update(info.items())
        return function(image)
    except InputError:
        raise
    except UnidentifiedImageError:
        if suffix in IMAGE_SUFFIXES:
            raise InputError("the file is empty or damaged") from None
        raise NotAnImageError("not an image") from None
    except (FileNotFoundError, PermissionError, IsADirectoryError) as error:
        raise InputError(describe_error(error).lower()) from error
    except MemoryError:
        raise InputError("there is not enough memory to read this image") from None
    except Image.DecompressionBombError:
        raise InputError("the image has too many pixels for its format; save it as a JPEG") from None
    except Exception as error:  # decoders raise arbitrary exception types for damaged files
        raise InputError(f"{f'page {page}' if page > 1 else 'the image'} is damaged or truncated") from error


def _open_page(file: IO[bytes], suffix: str, page: int) -> Image.Image | RawImage:
    image = _check_pixel_limit(open_image(file, suffix))
    seek_page(image, page)
    return _check_pixel_limit(image)


def _restore_jpeg_end_marker(content: bytes) -> bytes:
    """Return `content` with an end marker appended if it is a JPEG that lacks nothing else, and otherwise unchanged.

    The decoder fills in missing data without an error, so the data is complete only if padding changes no pixel.
    """
    if not content.startswith(b"\xff\xd8") or content.endswith(_JPEG_END_MARKER):
        return content
    content = content.removesuffix(b"\xff")

    def compute_checksum(padding: bytes) -> int:
        image: Any = _open_page(io.BytesIO(content + padding + _JPEG_END_MARKER), "", 1)
        image.draft("L", None)
        return zlib.crc32(image.tobytes())

    is_complete = compute_checksum(bytes(256)) == compute_checksum(bytes(range(254, 0, -1)))
    return content + _JPEG_END_MARKER if is_complete else content


def _check_pixel_limit(image: Image.Image | RawImage) -> Image.Image | RawImage:
    width, height = image.size
    if width * height > MAX_PIXELS:
        raise InputError(f"{width:,} × {height:,} pixels is above the limit of {MAX_PIXELS // 10**6} megapixels")
    return image


def _parse_header(image: Any) -> ImageHeader:
    if isinstance(image, RawImage):
        return ImageHeader(image.size[::-1], image.orientation, b"")
    if image.format in ("TIFF", "HEIF"):  # these decoders apply the orientation themselves
        if image.format == "TIFF":
            orientation = image.tag_v2.get(metadata.ORIENTATION_TAG)
        else:
            image.fp.seek(0)
            orientation = read_heif_orientation(image.fp.read())
        if orientation not in _ORIENTATION_TRANSPOSES:
            orientation = 1
        return ImageHeader(image.size[::-1], orientation, metadata.get_xmp_packet(image.info))
    if image.format == "PNG" and any(map(image.fp.read().__contains__, _PNG_METADATA_MARKERS)):
        image.load()  # metadata that follows the pixels is read only with them
    orientation = metadata.get_orientation(image.info)
    return ImageHeader(
        image.size if orientation > 4 else image.size[::-1], orientation, metadata.get_xmp_packet(image.info)
    )


def _load_pixels(image: Any, max_side: int) -> tuple[Image.Image, int]:
    """Decode `image`, at a reduced size if `max_side` allows. Return it and the orientation still to be applied."""
    if isinstance(image, RawImage):
        return image.decode_image(MIN_DECODE_SCALE * max_side), 1
    if image.format in ("JPEG", "MPO"):
        scale = max_side / max(image.size)
        if scale < 1:
            image.draft(None, tuple(max(1, int(MIN_DECODE_SCALE * scale * side)) for side in image.size))
    image.decodermaxblock = 1 << 22  # large blocks, because the GIL must be reacquired after each one
    if image.format == "TIFF":
        return image.decode_page(), 1
    image.load()
    return image, 1 if image.format == "HEIF" else metadata.get_orientation(image.info)


def _decode_image(source_image: Image.Image | RawImage, max_side: int | None) -> ImageArray:
    """Return the pixels of `source_image` as upright, opaque uint8, with no side above `max_side`."""
    max_side = max_side or max(source_image.size)
    image, orientation = _load_pixels(source_image, max_side)
    scale = 4 * max_side / max(image.size)
    if scale < 1:
        # Subsampling a very large image first avoids full-size copies in the following steps.
        image = image.resize([max(1, round(scale * side)) for side in image.size], Image.Resampling.NEAREST)
    if orientation in _ORIENTATION_TRANSPOSES:
        image = image.transpose(_ORIENTATION_TRANSPOSES[orientation])
    if image.mode.startswith(("I", "F")):
        image = Image.fromarray(scale_to_uint8(np.asarray(image)))
    opaque_mode = "L" if image.mode in ("1", "L", "LA", "La") else "RGB"
    mode = f"{opaque_mode}A" if image.has_transparency_data else opaque_mode
    if image.mode != mode:
        image = image.convert(mode)
    image.thumbnail((max_side, max_side), reducing_gap=1.5)
    if mode != opaque_mode:  # composite over gray, to hide the color of transparent pixels
        background = Image.new(opaque_mode, image.size, "gray")
        background.paste(image, mask=image.getchannel("A"))
        image = background
    return np.asarray(image)
