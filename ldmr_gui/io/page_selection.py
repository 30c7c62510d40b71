"""Selecting the pages of a multi-page file, and the best frames of an animation."""

from contextlib import suppress
from itertools import count
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from ldmr_gui.io.tiff_directories import SUBFILE_TYPE_TAG
from ldmr_gui.utils.errors import InputError

MAX_PAGES = 200
MAX_ANIMATION_FRAMES = 5000
MAX_ANIMATION_PIXELS = 1_000_000_000  # in all frames, because each one is decoded on top of its predecessor
SAMPLED_FRAME_COUNT = 32
CANDIDATE_FRAME_COUNT = 6
FIRST_FRAME_WEIGHT = 1.1  # other programs show the first frame, so it is preferred unless another is clearly better

_ANIMATION_FORMATS = ("GIF", "PNG", "WEBP", "AVIF")
_DETAIL_SIDE = 256  # pixels
_THUMBNAIL_OR_MASK_FLAGS = 0b101


class PageSelection(NamedTuple):
    """The pages of a file to search for faces, in order."""

    pages: tuple[int, ...] = (1,)
    is_animation: bool = False
    """If True, `pages` are alternatives: only the first that has a face is used."""


def has_several_frames(image: Any) -> bool:
    """Return whether `image` may have several pages. The extra frames of a JPEG are previews, so they do not count."""
    return image.format in (*_ANIMATION_FORMATS, "TIFF", "HEIF") and image.is_animated


def select_pages(image: Any) -> PageSelection:
    """Return the pages of the newly opened `image`, or the best frames if it is an animation.

    This changes the position of `image` if `has_several_frames`. Raise `InputError` above the limits.
    """
    if image.format in _ANIMATION_FORMATS and has_several_frames(image):
        return PageSelection(_rank_frames(image), is_animation=True)
    return PageSelection(tuple(range(1, len(_list_page_indices(image)) + 1)))


def has_several_pages(image: Any) -> bool:
    """Return whether the newly opened `image` is a multi-page file, and no animation. This changes its position."""
    return image.format not in _ANIMATION_FORMATS and len(_list_page_indices(image)) > 1


def seek_page(image: Any, page: int) -> None:
    """Position the newly opened `image` at `page`, which counts from 1."""
    if page == 1:
        return
    indices = range(image.n_frames) if image.format in _ANIMATION_FORMATS else _list_page_indices(image)
    if not 1 <= page <= len(indices):
        raise InputError(f"page must be in [1, {len(indices)}], got {page}")
    image.seek(indices[page - 1])


def _list_page_indices(image: Any) -> list[int]:
    """Return the decoder's index of each page, starting with the current one. Thumbnails and masks are no pages."""
    if not has_several_frames(image):
        return [0]
    first_index = image.tell()
    indices = [first_index]
    if image.format == "HEIF":
        indices += [index for index in range(image.n_frames) if index != first_index]
    else:
        # Some writers leave an invalid offset after the last page.
        with suppress(EOFError, SyntaxError, TypeError, ValueError, KeyError, OSError):
            for index in count(first_index + 1):
                image.seek(index)
                if not image.tag_v2.get(SUBFILE_TYPE_TAG, 0) & _THUMBNAIL_OR_MASK_FLAGS:
                    indices.append(index)
                if len(indices) > MAX_PAGES or index > 4 * MAX_PAGES:
                    break
    if len(indices) > MAX_PAGES:
        raise InputError(f"the file has over {MAX_PAGES} pages, which is the limit")
    return indices


def _rank_frames(animation: Any) -> tuple[int, ...]:
    """Return the page of the most detailed frame in each of `CANDIDATE_FRAME_COUNT` time spans, the best first."""
    frame_count = animation.n_frames
    if frame_count > MAX_ANIMATION_FRAMES or frame_count * animation.width * animation.height > MAX_ANIMATION_PIXELS:
        raise InputError(
            f"an animation is limited to {MAX_ANIMATION_FRAMES:,} frames and {MAX_ANIMATION_PIXELS // 10**6:,} "
            f"megapixels in all, got {frame_count:,} frames of {animation.width:,} × {animation.height:,} pixels"
        )
    detail_by_page = {1: FIRST_FRAME_WEIGHT * _measure_detail(animation)}
    sampled_indices = np.unique(np.linspace(0, frame_count - 1, SAMPLED_FRAME_COUNT).round().astype(int))
    with suppress(EOFError, OSError, SyntaxError):  # the frames before a truncation are usable
        for index in sampled_indices[1:].tolist():
            animation.seek(index)
            detail_by_page[index + 1] = _measure_detail(animation)
    spans = np.array_split(list(detail_by_page), min(CANDIDATE_FRAME_COUNT, len(detail_by_page)))
    pages = [max(span.tolist(), key=detail_by_page.__getitem__) for span in spans]
    return tuple(sorted(pages, key=detail_by_page.__getitem__, reverse=True))


def _measure_detail(frame: Image.Image) -> float:
    """Return the mean log-magnitude of the Laplacian, which is low for faded and blurred frames and for title cards."""
    gray_frame = frame.convert("RGBA").convert("L")
    gray_frame.thumbnail((_DETAIL_SIDE, _DETAIL_SIDE))
    return float(np.log1p(np.abs(cv2.Laplacian(np.asarray(gray_frame), cv2.CV_32F))).mean())
