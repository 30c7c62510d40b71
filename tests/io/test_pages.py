"""Multi-page files, animations, floating-point TIFFs and JPEGs without an end marker."""

import cv2
import numpy as np
import pytest
from PIL import Image, ImageFilter
from pillow_heif import register_heif_opener
from scenes import read_demo_face, save_pages

from ldmr_gui import InputError, Models, Preparer, read_picture
from ldmr_gui.detection.framing import Framing
from ldmr_gui.imaging.pixels import to_gray
from ldmr_gui.io import page_selection, tiff
from ldmr_gui.io.images import read_image_shape

register_heif_opener()
FACE = read_demo_face(2, 8)
COLOR_FACE = (FACE[..., None] * [1, 0.8, 0.5]).astype(np.uint8)


def compute_mean_error(image, expected_image):
    return np.abs(image.astype(int) - expected_image).mean()


@pytest.mark.parametrize("seed", range(12))
def test_each_face_matches_its_page_in_random_files(tmp_path, seed):
    rng = np.random.default_rng(seed)
    suffix = (".tif", ".heic", ".gif", ".png", ".webp", ".avif")[seed % 6]
    images = [read_demo_face(person_number, 1) for person_number in rng.choice(np.arange(1, 41), 4, replace=False)]
    blank_index = rng.integers(3)
    images[blank_index] = np.zeros_like(FACE)
    path = save_pages(images, tmp_path / f"a{suffix}")

    prepared_image = Preparer(Models(), Framing.CROPPED).prepare_file(path)

    pages = [face.page for face in prepared_image.faces]
    expected_pages = [index + 1 for index in range(4) if index != blank_index]
    if suffix in (".tif", ".heic"):
        assert pages == expected_pages
    else:
        assert len(pages) == 1 and pages[0] in expected_pages
    for face in prepared_image.faces:
        assert face.image_id == prepared_image.image_id + (f"#{face.page}" if face.page > 1 else "")
        assert compute_mean_error(to_gray(read_picture(path, page=face.page)), images[face.page - 1]) < 6
        assert compute_mean_error(face.gray, cv2.resize(images[face.page - 1], face.gray.shape[::-1])) < 6


def test_animation_defaults_to_sharp_frame_after_fade_in(tmp_path):
    blurred_face = np.asarray(Image.fromarray(FACE).filter(ImageFilter.GaussianBlur(2)))
    path = save_pages([FACE * 0, FACE // 3, FACE, blurred_face], tmp_path / "a.gif")
    assert compute_mean_error(to_gray(read_picture(path)), FACE) < 1


def test_pages_differ_in_size_and_exclude_thumbnails(tmp_path):
    pages = [Image.fromarray(image) for image in (FACE, FACE[::4, ::4], COLOR_FACE[:80])]
    for page, subfile_type in zip(pages[1:], (1, 2), strict=True):
        page.encoderinfo = {"tiffinfo": {254: subfile_type}}
    pages[0].save(tmp_path / "a.tif", save_all=True, append_images=pages[1:])
    assert (read_picture(tmp_path / "a.tif", page=2) == COLOR_FACE[:80]).all()
    assert read_image_shape(tmp_path / "a.tif", 2) == (80, 92)
    with pytest.raises(InputError, match=r"page must be in \[1, 2\], got 3"):
        read_picture(tmp_path / "a.tif", page=3)


@pytest.mark.parametrize(
    ("suffix", "limit_name"),
    [(".tif", "MAX_PAGES"), (".gif", "MAX_ANIMATION_FRAMES"), (".png", "MAX_ANIMATION_PIXELS")],
)
def test_file_above_page_limit_is_rejected(tmp_path, monkeypatch, suffix, limit_name):
    monkeypatch.setattr(page_selection, limit_name, 2)
    with pytest.raises(InputError, match="limit"):
        read_picture(save_pages([FACE, FACE // 2, FACE // 3], tmp_path / f"a{suffix}"))


@pytest.mark.parametrize(("dtype", "white_level"), [(np.float32, 1), (np.float32, 255), (np.float64, 1)])
def test_float_tiff_preserves_colors_on_every_page(tmp_path, dtype, white_level):
    images = [COLOR_FACE, COLOR_FACE[::-1]]
    pages = [image[..., ::-1].astype(dtype) * white_level / 255 for image in images]
    pages[0][0, 0] = max(5, white_level)  # a highlight
    cv2.imwritemulti(str(tmp_path / "a.tif"), pages, [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    assert read_image_shape(tmp_path / "a.tif") == FACE.shape
    for page, image in enumerate(images, 1):
        assert compute_mean_error(read_picture(tmp_path / "a.tif", page=page), image) < 0.1


def test_float_tiff_above_pixel_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr(tiff, "MAX_FLOAT_PIXELS", 100)
    cv2.imwrite(str(tmp_path / "a.tif"), COLOR_FACE.astype(np.float32), [cv2.IMWRITE_TIFF_COMPRESSION, 1])
    with pytest.raises(InputError, match="limited"):
        read_picture(tmp_path / "a.tif")


@pytest.mark.parametrize("is_progressive", [False, True])
def test_jpeg_may_lack_end_marker_but_no_image_data(tmp_path, is_progressive):
    path = tmp_path / "a.jpg"
    Image.fromarray(COLOR_FACE).save(path, progressive=is_progressive)
    content = path.read_bytes()
    expected_image = read_picture(path)
    for missing_byte_count in 1, 2:
        path.write_bytes(content[:-missing_byte_count])
        assert (read_picture(path) == expected_image).all()
    path.write_bytes(content[:-100])
    with pytest.raises(InputError, match="damaged"):
        read_picture(path)
