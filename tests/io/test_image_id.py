import io
import random
import shutil
import struct
import subprocess

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from ldmr_gui.io.image_id import compute_file_id, compute_image_id, is_file_id

FORMATS = {
    "baseline.jpg": ("JPEG", {}),
    "progressive.jpg": ("JPEG", {"progressive": True}),
    "still.png": ("PNG", {}),
    "still.gif": ("GIF", {}),
    "raw.tif": ("TIFF", {}),
    "lzw.tif": ("TIFF", {"compression": "tiff_lzw"}),
    "lossy.webp": ("WEBP", {}),
    "lossless.webp": ("WEBP", {"lossless": True}),
    "still.avif": ("AVIF", {"speed": 10}),
    "still.heic": ("HEIF", {}),
}


def create_image(seed):
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (16, 24, 3), np.uint8))


def encode_file(file_name, seed=0, **options):
    image_format, format_options = FORMATS[file_name]
    content = io.BytesIO()
    if image_format == "HEIF":
        pillow_heif.from_pillow(create_image(seed)).save(content, **options)
    else:
        create_image(seed).save(content, image_format, **format_options, **options)
    return content.getvalue()


@pytest.mark.parametrize("file_name", FORMATS)
def test_image_id_depends_on_pixels_and_not_on_metadata(file_name):
    exif = Image.Exif()
    exif[270] = "A description"
    content = encode_file(file_name)
    edited_content = encode_file(file_name, exif=exif.tobytes(), comment=b"A comment")

    assert edited_content != content
    assert compute_image_id(edited_content) == compute_image_id(content)
    assert compute_image_id(content + b"appended trailer") == compute_image_id(content)
    assert compute_image_id(encode_file(file_name, seed=1)) != compute_image_id(content)


@pytest.mark.skipif(not shutil.which("exiftool"), reason="exiftool is not installed")
def test_image_id_survives_exiftool_edits(tmp_path):
    contents = {tmp_path / file_name: encode_file(file_name) for file_name in FORMATS}
    for path, content in contents.items():
        path.write_bytes(content)
    edits = ["-Rating=5", "-Keywords+=holiday", "-AllDates=2001:02:03 04:05:06", "-Orientation#=6", "-GPSLatitude=5"]

    subprocess.run(["exiftool", "-overwrite_original", *edits, *contents], check=True, capture_output=True)

    for path, content in contents.items():
        assert path.read_bytes() != content, path.name
        assert compute_image_id(path.read_bytes()) == compute_image_id(content), path.name


@pytest.mark.parametrize(
    ("image_format", "options"),
    [("PNG", {}), ("GIF", {}), ("WEBP", {}), ("AVIF", {"speed": 10}), ("TIFF", {}), ("TIFF", {"big_tiff": True})],
)
def test_image_id_covers_later_frames(image_format, options):
    image_ids = set()
    for seed in 1, 2:
        content = io.BytesIO()
        create_image(0).save(content, image_format, save_all=True, append_images=[create_image(seed)], **options)
        image_ids.add(compute_image_id(content.getvalue()))

    assert len(image_ids) == 2
    assert not any(map(is_file_id, image_ids))


def test_raw_image_id_covers_sub_ifd_and_not_thumbnail():
    def encode_ifd(tags):
        entries = b"".join(struct.pack("<HHII", tag, 4, 1, value) for tag, value in tags.items())
        return struct.pack("<H", len(tags)) + entries + bytes(4)

    def compute_raw_id(thumbnail, sensor_data):
        sub_ifd = encode_ifd({254: 0, 273: 12, 279: 4})
        first_ifd = encode_ifd({254: 1, 273: 8, 279: 4, 330: 16})
        header = b"II*\0" + struct.pack("<I", 16 + len(sub_ifd))
        return compute_image_id(header + thumbnail + sensor_data + sub_ifd + first_ifd)

    assert compute_raw_id(b"aaaa", b"1111") == compute_raw_id(b"bbbb", b"1111") != compute_raw_id(b"aaaa", b"2222")


def test_jpeg_without_end_marker_keeps_its_id():
    content = encode_file("baseline.jpg")

    assert compute_image_id(content[:-2]) == compute_image_id(content)


@pytest.mark.parametrize("file_name", FORMATS)
def test_malformed_container_has_stable_id(file_name):
    rng = random.Random(0)
    content = encode_file(file_name)
    for _ in range(100):
        damaged_content = bytearray(content[: rng.choice([len(content), rng.randrange(1, len(content))])])
        for _ in range(3):
            damaged_content[rng.randrange(min(400, len(damaged_content)))] = rng.choice([0, 1, 255])
        assert compute_image_id(bytes(damaged_content)) == compute_image_id(bytes(damaged_content))
    assert compute_image_id(content[:18]) == compute_file_id(content[:18])


def encode_cr3(metadata, sensor_data):
    boxes = [(b"ftyp", b"crx "), (b"uuid", metadata), (b"mdat", sensor_data), (b"mdat", b"")]
    return b"".join(struct.pack(">I4s", 8 + len(body), box_type) + body for box_type, body in boxes)


def encode_raf(metadata, sensor_data):
    ranges = struct.pack(">6I", 108, len(metadata), 0, 0, 108 + len(metadata), len(sensor_data))
    return b"FUJIFILMCCD-RAW ".ljust(84, b"\0") + ranges + metadata + sensor_data


def encode_rw2(metadata, sensor_data):
    return b"IIU\0" + struct.pack("<IHHHIII", 8, 1, 280, 4, 1, 26 + len(metadata), 0) + metadata + sensor_data


def encode_tiff_raw(metadata, sensor_data):
    entries = struct.pack("<HHIIHHII", 273, 4, 1, 38 + len(metadata), 279, 4, 1, len(sensor_data))
    return b"II*\0" + struct.pack("<IH", 8, 2) + entries + bytes(4) + metadata + sensor_data


@pytest.mark.parametrize("encode_raw", [encode_cr3, encode_raf, encode_rw2, encode_tiff_raw])
def test_raw_image_id_depends_on_sensor_data_and_not_on_metadata(encode_raw):
    image_id = compute_image_id(encode_raw(b"rating 1", b"1111"))

    assert compute_image_id(encode_raw(b"rating 5, keyword", b"1111")) == image_id
    assert compute_image_id(encode_raw(b"rating 1", b"1112")) != image_id


@pytest.mark.parametrize("encode_raw", [encode_cr3, encode_raf, encode_rw2, encode_tiff_raw])
@pytest.mark.parametrize(
    ("private_data_size", "placeholder"), [(10, b""), (1 << 21, bytes(160 * 120))], ids=["empty", "black thumbnail"]
)
def test_raw_files_with_sensor_data_in_private_structure_have_distinct_ids(encode_raw, private_data_size, placeholder):
    first_id, second_id = (compute_image_id(encode_raw(byte * private_data_size, placeholder)) for byte in (b"1", b"2"))

    assert first_id != second_id


def test_heif_image_id_depends_on_primary_image():
    heif_file = pillow_heif.from_pillow(create_image(0))
    heif_file.add_from_pillow(create_image(1))
    contents = io.BytesIO(), io.BytesIO()
    for primary_index, content in enumerate(contents):
        heif_file.save(content, primary_index=primary_index)
    image_ids = {compute_image_id(content.getvalue()) for content in contents}

    assert len(image_ids) == 2
    assert not any(map(is_file_id, image_ids))
