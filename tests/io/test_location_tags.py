"""Location tags are removed without changing the image or its other metadata."""

import io
import random
import struct
import zlib
from contextlib import suppress

import numpy as np
import pillow_heif
import pytest
from PIL import Image, IptcImagePlugin, PngImagePlugin

from ldmr_gui.gallery.export import copy_images_by_person
from ldmr_gui.gallery.operations import EnrollmentImage, add_images
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.io.image_id import compute_image_id
from ldmr_gui.io.images import read_header, read_picture
from ldmr_gui.io.location_tags import strip_location_tags
from ldmr_gui.utils.errors import InputError

GPS_IFD_TAG = 34853
LOCATION = b"Tromsoe"
PIXELS = np.random.default_rng(0).integers(0, 256, (16, 24, 3), np.uint8)
XMP = b"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description xmlns:e="http://ns.adobe.com/exif/1.0/" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/"
 xmlns:iptc="http://iptc.org/std/Iptc4xmpExt/2008-02-29/" e:GPSLatitude='Tromsoe' photoshop:City="Tromsoe">
<iptc:LocationShown><rdf:Bag><rdf:li iptc:Identifier="Tromsoe"/></rdf:Bag></iptc:LocationShown>
<photoshop:State/><photoshop:Credit>Photographer</photoshop:Credit>
</rdf:Description></rdf:RDF></x:xmpmeta>"""
IPTC = b"\x1c\x02\x5a\0\x07Tromsoe\x1c\x02\x50\0\x06Author\x1c\x02\x65\0\x07Tromsoe"
PHOTOSHOP_RESOURCE = b"8BIM\x04\x04\0\0" + len(IPTC).to_bytes(4) + IPTC + b"\0"


def create_exif(byte_order="<"):
    exif = Image.Exif()
    exif.endian = byte_order
    exif.update({274: 6, 315: "Artist", GPS_IFD_TAG: {1: "N", 2: (69.0, 38.0, 57.0), 18: LOCATION.decode()}})
    return exif


def encode_photo(image_format, **options):
    content = io.BytesIO()
    Image.fromarray(PIXELS).save(content, image_format, **options)
    return content.getvalue()


def create_segment(marker, body):
    return bytes([0xFF, marker]) + (len(body) + 2).to_bytes(2) + body


def encode_jpeg(*segments, **options):
    content = encode_photo("JPEG", **options)
    return content[:2] + b"".join(segments) + content[2:]


def encode_tiff(**options):
    exif = create_exif()
    exif.update({700: XMP, 33723: IPTC})
    return encode_photo("TIFF", exif=exif.tobytes(), **options)


def encode_png(texts=(), **options):
    info = PngImagePlugin.PngInfo()
    info.add_itxt("XML:com.adobe.xmp", XMP.decode(), zip=bool(texts))
    for keyword, text in texts:
        info.add_text(keyword, text, zip=True)
    return encode_photo("PNG", pnginfo=info, **options)


def encode_heic():
    content = io.BytesIO()
    pillow_heif.from_pillow(Image.fromarray(PIXELS)).save(content, exif=create_exif().tobytes(), xmp=XMP)
    return content.getvalue()


PHOTO_FACTORIES = {
    "jpg": lambda: encode_jpeg(
        create_segment(0xED, b"Photoshop 3.0\0" + PHOTOSHOP_RESOURCE), exif=create_exif(">"), xmp=XMP
    ),
    "png": lambda: encode_png(exif=create_exif()),
    "tif": encode_tiff,
    "big.tif": lambda: encode_tiff(big_tiff=True),
    "webp": lambda: encode_photo("WEBP", exif=create_exif(), xmp=XMP),
    "avif": lambda: encode_photo("AVIF", exif=create_exif(), xmp=XMP, speed=10),
    "heic": encode_heic,
    "gif": lambda: encode_photo("GIF")[:-1] + b"!\xff\x0bXMP DataXMP" + XMP + b"\1" + bytes(range(256))[::-1] + b"\0;",
}


@pytest.mark.parametrize("suffix", PHOTO_FACTORIES)
def test_gallery_copy_has_no_location_and_keeps_pixels_orientation_and_id(tmp_path, suffix):
    original = PHOTO_FACTORIES[suffix]()
    source = tmp_path / f"photo.{suffix}"
    source.write_bytes(original)
    gallery = tmp_path / "gallery"
    gallery.mkdir()

    for _ in range(2):
        run_transaction(gallery, lambda transaction: add_images(transaction, [EnrollmentImage(source, "Ada")]))
        assert not copy_images_by_person(gallery, [EnrollmentImage(source, "Ben")])

    assert source.read_bytes() == original
    assert original.count(LOCATION) >= 3
    copies = sorted(gallery.glob("[AB]*/*"))
    assert [path.parent.name for path in copies] == ["Ada", "Ben"]
    for path in copies:
        content = path.read_bytes()
        assert LOCATION not in content
        assert b"<photoshop:Credit>Photographer<" in content
        assert compute_image_id(content) == compute_image_id(original)
        assert read_header(path).orientation == read_header(source).orientation
        assert np.array_equal(read_picture(path), read_picture(source))


def test_jpeg_keeps_other_exif_and_iptc_tags():
    content = strip_location_tags(PHOTO_FACTORIES["jpg"]())
    image = Image.open(io.BytesIO(content))

    assert dict(image.getexif()) == {274: 6, 315: "Artist"}
    assert IptcImagePlugin.getiptcinfo(image) == {(2, 80): b"Author"}
    assert struct.pack(">II", 69, 1) not in content


def test_blocks_split_across_jpeg_segments_are_stripped():
    def encode_split_jpeg(xmp, resource):
        xmp_header = b"http://ns.adobe.com/xmp/extension/\0" + bytes(40)
        split_offset = XMP.index(b"<rdf:Bag>")
        return encode_jpeg(
            *(create_segment(0xE1, xmp_header + part) for part in (xmp[:split_offset], xmp[split_offset:])),
            *(create_segment(0xED, b"Photoshop 3.0\0" + part) for part in (resource[:20], resource[20:])),
        )

    content = strip_location_tags(encode_split_jpeg(XMP, PHOTOSHOP_RESOURCE))

    assert content == encode_split_jpeg(strip_location_tags(XMP), strip_location_tags(PHOTOSHOP_RESOURCE))
    assert LOCATION not in content


def test_embedded_previews_videos_and_cr3_blocks_are_stripped():
    video_atom = (19).to_bytes(4) + b"\xa9xyz\0\x07\x15\xc7" + LOCATION
    cr3_block = b"CMT4II*\0" + struct.pack("<IHHHIII", 8, 1, 18, 2, 7, 26, 0) + LOCATION
    content = encode_jpeg() + PHOTO_FACTORIES["jpg"]() + video_atom + cr3_block

    stripped_content = strip_location_tags(content)

    assert LOCATION not in stripped_content
    assert len(stripped_content) == len(content)


def test_compressed_png_text_is_stripped():
    profiles = {"exif": create_exif().tobytes(), "iptc": IPTC, "8bim": PHOTOSHOP_RESOURCE}
    texts = [(f"Raw profile type {name}", f"\n{name}\n{len(data)}\n{data.hex()}\n") for name, data in profiles.items()]

    image = Image.open(io.BytesIO(strip_location_tags(encode_png([*texts, ("exif:GPSLatitude", "69/1")]))))

    assert list(image.text) == ["XML:com.adobe.xmp", *dict(texts)]
    assert image.getexif()[274] == 6
    for text in image.text.values():
        assert LOCATION.decode() not in text
        assert LOCATION.hex() not in text.replace("\n", "")


def test_pixels_that_resemble_signatures_are_unchanged():
    content = b"P5 64 64 255\n" + (b"II*\0\x08\0\0\0MM\0*8BIM\x04\x04:RDF \xa9xyz\1\2\3\4\5" * 128)
    assert strip_location_tags(content) == content


def test_png_with_undecodable_text_keeps_its_pixels():
    chunk = b"zTXtComment\0\0not zlib"
    content = encode_photo("PNG")
    damaged_content = content[:33] + (len(chunk) - 4).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4) + content[33:]
    assert strip_location_tags(damaged_content) == content


@pytest.mark.parametrize("suffix", ["jpg", "tif", "big.tif", "webp"])
def test_random_damage_is_rejected_or_keeps_the_length(suffix):
    generator = random.Random(suffix)
    original = PHOTO_FACTORIES[suffix]()
    for _ in range(100):
        content = bytearray(original[: generator.randint(1, 2 * len(original))])
        for _ in range(20):
            content[generator.randrange(len(content))] = generator.randrange(256)
        with suppress(InputError):
            assert len(strip_location_tags(bytes(content))) == len(content)


def test_gps_value_that_overlaps_the_pixels_is_rejected():
    content = bytearray(encode_tiff())
    entry_offset = content.index(struct.pack("<HHI", 2, 5, 3))
    struct.pack_into("<I", content, entry_offset + 8, content.index(PIXELS.tobytes()))

    with pytest.raises(InputError, match="without changing its image data"):
        strip_location_tags(bytes(content))
