import struct
import zlib

import numpy as np
import pytest
from PIL import Image
from pillow_heif import register_heif_opener
from scenes import read_demo_face

from ldmr_gui import InputError, read_picture
from ldmr_gui.imaging.pixels import resize_image, to_gray
from ldmr_gui.io.images import NotAnImageError, read_image_shape

register_heif_opener()  # to write the samples
FACE = read_demo_face(2, 8)


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "PPM", "BMP", "GIF", "TIFF", "WEBP", "AVIF", "HEIF"])
def test_image_reader_detects_format_from_content(tmp_path, image_format):
    Image.fromarray(FACE).save(tmp_path / "顔 é.txt", image_format)
    assert np.abs(to_gray(read_picture(tmp_path / "顔 é.txt")).astype(int) - FACE).mean() < 5


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".webp", ".tif", ".avif", ".heic"])
@pytest.mark.parametrize(
    ("orientation", "stored_pixels"),
    [
        (2, np.fliplr(FACE)),
        (3, np.rot90(FACE, 2)),
        (6, np.rot90(FACE)),
        (8, np.rot90(FACE, 3)),
        (4, FACE[::-1]),
        (5, FACE.T),
        (7, FACE[::-1, ::-1].T),
    ],
)
def test_image_reader_applies_exif_orientation(tmp_path, suffix, orientation, stored_pixels):
    exif = Image.Exif()
    exif[274] = orientation
    path = tmp_path / f"a{suffix}"
    Image.fromarray(stored_pixels).convert("RGB").save(path, exif=exif.tobytes())
    assert read_image_shape(path) == FACE.shape
    assert np.abs(to_gray(read_picture(path)).astype(int) - FACE).mean() < 5


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("16.png", FACE.astype(np.uint16) * 257),
        ("16.pgm", FACE.astype(np.uint16) * 257),
        ("12.tif", FACE.astype(np.uint16) * 16),
        ("8-in-16.png", FACE.astype(np.uint16)),
        ("unit.tif", FACE / np.float32(255)),
        ("bytes.tif", FACE.astype(np.float32)),
    ],
)
def test_high_bit_depth_image_preserves_gray_levels(tmp_path, name, values):
    Image.fromarray(values).save(tmp_path / name)
    assert read_picture(tmp_path / name).astype(int) == pytest.approx(FACE, abs=1)


@pytest.mark.parametrize(("mode", "suffix"), [("CMYK", ".tif"), ("P", ".png"), ("LA", ".png"), ("RGBA", ".png")])
def test_image_reader_converts_color_modes(tmp_path, mode, suffix):
    Image.fromarray(FACE).convert(mode).save(tmp_path / f"a{suffix}")
    assert to_gray(read_picture(tmp_path / f"a{suffix}")).astype(int) == pytest.approx(FACE, abs=1)


def test_transparent_pixels_become_uniform_background(tmp_path):
    Image.fromarray(np.dstack([FACE, np.zeros_like(FACE)])).save(tmp_path / "a.png")
    assert np.ptp(read_picture(tmp_path / "a.png")) == 0


def test_large_image_is_downscaled_unless_max_side_is_none(tmp_path):
    Image.fromarray(FACE).resize((3000, 2000)).save(tmp_path / "a.jpg")
    assert 900 < read_picture(tmp_path / "a.jpg").shape[1] <= 1280
    assert read_picture(tmp_path / "a.jpg", None).shape == (2000, 3000)


@pytest.mark.parametrize("suffix", [".png", ".tif", ".jpg"])
def test_image_is_upright_after_subsampling(tmp_path, suffix):
    exif = Image.Exif()
    exif[274] = 6
    path = tmp_path / f"a{suffix}"
    Image.fromarray(np.rot90(FACE)).resize((1120, 920)).save(path, exif=exif)
    upright = read_picture(path, 112)
    assert np.abs(resize_image(upright, FACE.shape).astype(int) - FACE).mean() < 5


def test_pixel_limit_is_checked_from_header(tmp_path):
    def encode_png_chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = encode_png_chunk(b"IHDR" + struct.pack(">IIBBBBB", 20_000, 13_000, 8, 0, 0, 0, 0))
    (tmp_path / "a.png").write_bytes(b"\x89PNG\r\n\x1a\n" + header + encode_png_chunk(b"IDAT"))
    with pytest.raises(InputError, match="250 megapixels"):
        read_picture(tmp_path / "a.png")


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".gif", ".tif", ".webp", ".bmp", ".pgm", ".avif", ".heic"])
@pytest.mark.parametrize("retained_fraction", [0, 0.02, 0.5])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_incomplete_file_is_reported_as_damaged(tmp_path, suffix, retained_fraction):
    path = tmp_path / f"a{suffix}"
    Image.fromarray(FACE).save(path)
    path.write_bytes(path.read_bytes()[: int(retained_fraction * path.stat().st_size)])
    with pytest.raises(InputError, match="damaged") as error_info:
        read_picture(path)
    assert not isinstance(error_info.value, NotAnImageError)


def test_image_reader_rejects_non_image_and_missing_files(tmp_path):
    (tmp_path / "notes.txt").write_text("hello")
    with pytest.raises(NotAnImageError):
        read_picture(tmp_path / "notes.txt")
    with pytest.raises(InputError, match="no such file"):
        read_picture(tmp_path / "gone.png")
