"""Images with malformed metadata that Pillow alone rejects, and formats that it misidentifies."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from PIL import Image
from pillow_heif import register_heif_opener
from scenes import read_demo_face
from tiff_files import create_strip_tags, encode_dng, encode_exif

from ldmr_gui import InputError, read_picture
from ldmr_gui.imaging.pixels import to_gray
from ldmr_gui.io.images import NotAnImageError, read_image_shape

register_heif_opener()
FACE = read_demo_face(2, 8)
ROTATION_TAG = (274, 3, 1, 6)  # tag, field type, count, value


def encode_pixels(image_format, image=FACE, **options):
    content = io.BytesIO()
    Image.fromarray(image).save(content, image_format, **options)
    return content.getvalue()


def encode_jpeg(marker, body, image=FACE):
    """Return a JPEG of `image` with an extra segment after the start-of-image marker."""
    return (
        b"\xff\xd8\xff" + bytes([marker]) + struct.pack(">H", len(body) + 2) + body + encode_pixels("JPEG", image)[2:]
    )


def encode_rotated_jpeg(*tags):
    return encode_jpeg(0xE1, b"Exif\0\0" + encode_exif(ROTATION_TAG, *tags), np.rot90(FACE))


def encode_png(chunk_type, body, image=FACE, offset=33, checksum=None):
    """Return a PNG of `image` with an extra chunk at `offset`, by default after the header chunk."""
    chunk = (
        struct.pack(">I", len(body)) + chunk_type + body + struct.pack(">I", checksum or zlib.crc32(chunk_type + body))
    )
    return encode_pixels("PNG", image)[:offset] + chunk + encode_pixels("PNG", image)[offset:]


def encode_rotated_tiff(*tags):
    return (
        encode_exif(ROTATION_TAG, *create_strip_tags(np.rot90(FACE), 512), *tags).ljust(512, b"\0")
        + np.rot90(FACE).tobytes()
    )


def encode_with_corrupt_exif(image_format):
    content = encode_pixels(image_format, exif=b"Exif\0\0" + encode_exif((271, 2, 2, 65)))
    start = content.rindex(b"MM\0*" if b"MM\0*" in content else b"II*\0")
    return content[: start + 4] + b"\xff" * 6 + content[start + 10 :]


MALFORMED_FILE_FACTORIES = {
    "resolution as text": lambda: encode_rotated_jpeg((282, 2, 3, 0x3237)),
    "resolution as a byte": lambda: encode_rotated_jpeg((282, 1, 1, 72), (296, 3, 1, 2)),
    "empty resolution": lambda: encode_rotated_jpeg((282, 2, 1, 0), (296, 3, 1, 2)),
    "tag past the end": lambda: encode_rotated_jpeg((271, 2, 50, 9999)),
    "lost directory": lambda: encode_rotated_jpeg((34665, 4, 1, 9999), (34853, 2, 2, 65)),
    "orientation 0": lambda: encode_jpeg(0xE1, b"Exif\0\0" + encode_exif((274, 3, 1, 0))),
    "noise for EXIF": lambda: encode_jpeg(0xE1, b"Exif\0\0noise"),
    "short JFIF": lambda: encode_jpeg(0xE0, b"JFIF"),
    "short profile": lambda: encode_jpeg(0xE2, b"ICC_PROFILE\0"),
    "short Adobe": lambda: encode_jpeg(0xEE, b"Adobe"),
    "short Photoshop": lambda: encode_jpeg(0xED, b"Photoshop 3.0\x008BIM\x04\x04"),
    "bad MPF": lambda: encode_jpeg(0xE2, b"MPF\0" + encode_exif((45057, 4, 1, 2))),
    "PNG checksum": lambda: encode_png(b"tEXt", b"a\0b", checksum=1),
    "PNG long text": lambda: encode_png(b"zTXt", b"a\0\0" + zlib.compress(bytes(3_000_000))),
    "PNG late long text": lambda: encode_png(b"zTXt", b"a\0\0" + zlib.compress(bytes(3_000_000)), offset=-12),
    "PNG profile": lambda: encode_png(b"iCCP", b"a\0\x07"),
    "PNG short resolution": lambda: encode_png(b"pHYs", b"\0"),
    "PNG noise for EXIF": lambda: encode_png(b"eXIf", b"noise"),
    "PNG late EXIF": lambda: encode_png(b"eXIf", encode_exif(ROTATION_TAG), np.rot90(FACE), offset=-12),
    "PNG EXIF checksum": lambda: encode_png(b"eXIf", encode_exif(ROTATION_TAG), np.rot90(FACE), checksum=1),
    "TIFF resolution as text": lambda: encode_rotated_tiff((282, 2, 3, 0x3237), (283, 2, 3, 0x3237), (296, 3, 1, 3)),
    "TIFF tag past the end": lambda: encode_rotated_tiff((271, 2, 50, 999_999)),
    "TIFF number for XMP": lambda: encode_rotated_tiff((700, 4, 1, 5), (34665, 2, 2, 65)),
    "WebP": lambda: encode_pixels("WEBP", exif=b"noise"),
    "AVIF": lambda: encode_with_corrupt_exif("AVIF"),
    "HEIF": lambda: encode_with_corrupt_exif("HEIF"),
}


@pytest.mark.parametrize("name", MALFORMED_FILE_FACTORIES)
def test_image_reader_tolerates_malformed_metadata(tmp_path, name):
    path = tmp_path / "a"
    path.write_bytes(MALFORMED_FILE_FACTORIES[name]())
    assert np.abs(to_gray(read_picture(path)).astype(int) - FACE).mean() < 5
    assert read_image_shape(path) == FACE.shape


@pytest.mark.parametrize(("name", "orientation"), [("a.DNG", 1), ("a.tif", 1), ("a.dng", 6)])
def test_raw_file_decodes_sensor_data_instead_of_thumbnail(tmp_path, name, orientation):
    pytest.importorskip("rawpy")
    path = tmp_path / name
    path.write_bytes(encode_dng(FACE, orientation))
    assert read_picture(path).shape[:2] == read_image_shape(path) == (448, 368)
    downscaled = to_gray(read_picture(path, 112))
    assert np.corrcoef(downscaled.ravel(), FACE.ravel())[0, 1] > 0.95


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("cut.dng", encode_dng(FACE, 1)[:5000], "RAW"),
        ("new.nef", encode_rotated_tiff((254, 4, 1, 1)), "RAW"),
        ("new.cr3", b"\0\0\0\x18ftypcrx " + bytes(500), "RAW"),
        ("a.jxl", b"\xff\x0a" + bytes(50), "JPEG XL"),
        ("a.jpg", b"\0\0\0\x0cJXL \r\n\x87\n" + bytes(50), "JPEG XL"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unreadable_format_is_named_in_error(tmp_path, name, content, expected_message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=expected_message) as error_info:
        read_picture(tmp_path / name)
    assert not isinstance(error_info.value, NotAnImageError)


def test_raw_file_is_rejected_without_rawpy(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "rawpy", None)
    (tmp_path / "a.dng").write_bytes(encode_dng(FACE, 1))
    with pytest.raises(InputError, match="RAW"):
        read_picture(tmp_path / "a.dng")


def test_image_reader_skips_tiff_thumbnail_page(tmp_path):
    page = Image.fromarray(FACE)
    page.encoderinfo = {"tiffinfo": {254: 0}}
    page.resize((23, 28)).save(tmp_path / "a.tif", tiffinfo={254: 1}, save_all=True, append_images=[page])
    assert (read_picture(tmp_path / "a.tif") == FACE).all()


@pytest.mark.parametrize("image_format", ["JPEG", "PNG", "TIFF"])
def test_image_reader_ignores_pillow_pixel_limit(tmp_path, monkeypatch, image_format):
    (tmp_path / "a").write_bytes(encode_pixels(image_format))
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert read_picture(tmp_path / "a").shape == FACE.shape


def test_image_reader_preserves_pillow_limit_and_imports_no_unused_decoder(tmp_path):
    (tmp_path / "a.png").write_bytes(encode_pixels("PNG"))
    code = """
import sys, PIL.Image
limit = PIL.Image.MAX_IMAGE_PIXELS
from ldmr_gui.inference import download
from ldmr_gui.io import images
images.read_picture(sys.argv[1])
assert PIL.Image.MAX_IMAGE_PIXELS == limit
assert not {"rawpy", "pillow_heif", "PIL.AvifImagePlugin", "huggingface_hub"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", code, tmp_path / "a.png"], check=True)
