import gc
import json
import os
import shutil
import subprocess
from dataclasses import astuple

import numpy as np
import pytest
from PIL import Image
from portability import create_symlink_or_skip

from ldmr_gui import InputError, read_picture
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io.xmp import read_regions, write_sidecar
from ldmr_gui.io.xmp_regions import find_region_name

ADA_BOX = Crop(0.25, 0.4, 0.2, 0.3)
BEN_BOX = Crop(0.75, 0.6, 0.1, 0.2)
NAMESPACES = """xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:dc="http://purl.org/dc/elements/1.1/"
xmlns:m="http://www.metadataworkinggroup.com/schemas/regions/" xmlns:a="http://ns.adobe.com/xmp/sType/Area#"
xmlns:d="http://ns.adobe.com/xap/1.0/sType/Dimensions#" xmlns:photoshop="http://ns.adobe.com/photoshop/1.0/" """


def create_packet(name="Ada", area='a:x="0.25" a:y="0.4" a:w="0.2" a:h="0.3"', size=(400, 200), extra_attributes=""):
    """Return an Adobe-style XMP packet, with attributes and nested descriptions, and nonstandard prefixes."""
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><r:RDF {NAMESPACES}><!-- mine -->
<r:Description r:about="uuid:1" photoshop:Headline="two&#xA;lines &amp; more" {extra_attributes}>
<dc:subject><r:Bag><r:li>Zoë &lt;3</r:li></r:Bag></dc:subject>
<m:Regions r:parseType="Resource"><m:AppliedToDimensions d:w="{size[0]}" d:h="{size[1]}" d:unit="pixel"/>
<m:RegionList><r:Bag>
<r:li><r:Description m:Name="{name}" m:Type="Face"><m:Area {area}/></r:Description></r:li>
<r:li><r:Description m:Name="Rex" m:Type="Pet"><m:Area a:x=".5" a:y=".9" a:w=".1" a:h=".1"/></r:Description></r:li>
</r:Bag></m:RegionList></m:Regions></r:Description></r:RDF></x:xmpmeta>"""


def save_photo(path, orientation=1, **options):
    """Save an image whose stored pixels are 400 wide and 200 high, with a white box at `ADA_BOX`."""
    pixels = np.zeros((200, 400), np.uint8)
    pixels[50:110, 60:140] = 255
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(pixels).save(path, exif=exif, **options)
    return path


def find_white_box(path):
    image = read_picture(path)
    rows, columns = np.nonzero(image > 128)
    top, bottom = np.array([rows.min(), rows.max() + 1]) / image.shape[0]
    left, right = np.array([columns.min(), columns.max() + 1]) / image.shape[1]
    return Crop((left + right) / 2, (top + bottom) / 2, right - left, bottom - top)


def approximate_regions(*regions):
    return [(pytest.approx(astuple(crop), abs=1e-5), name) for crop, name in regions]


def read_region_tuples(photo):
    return [(astuple(crop), name) for crop, name in read_regions(photo)]


@pytest.fixture
def photo(tmp_path):
    return save_photo(tmp_path / "a.jpg")


@pytest.fixture
def sidecar(tmp_path):
    return tmp_path / "a.jpg.xmp"


@pytest.fixture
def exiftool():
    if not shutil.which("exiftool"):
        pytest.skip("needs exiftool")
    return lambda *arguments: subprocess.run(["exiftool", *arguments], check=True, capture_output=True).stdout


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", [".jpg", ".tif"])
def test_write_sidecar_uses_stored_pixel_coordinates(tmp_path, orientation, suffix):
    photo = save_photo(tmp_path / f"a{suffix}", orientation)
    before = photo.read_bytes()
    box = find_white_box(photo)
    sidecar_text = write_sidecar(photo, [(box, "Ada")]).read_text(encoding="utf-8")
    assert 'stArea:x="0.250000" stArea:y="0.400000" stArea:w="0.200000" stArea:h="0.300000"' in sidecar_text
    assert 'stDim:w="400" stDim:h="200"' in sidecar_text
    assert read_region_tuples(photo) == approximate_regions((box, "Ada"))
    assert photo.read_bytes() == before


def test_exiftool_validates_written_sidecar(tmp_path, exiftool):
    photo = save_photo(tmp_path / "a.jpg", 6)
    name = 'Zoë "李" <b>&amp;'
    path = write_sidecar(photo, [(find_white_box(photo), name)])
    (tags,) = json.loads(exiftool("-json", "-struct", "-RegionInfo", "-validate", path))
    (region,) = tags["RegionInfo"]["RegionList"]
    assert (region["Name"], region["Type"], tags["Validate"]) == (name, "Face", "OK")
    assert region["Area"] == {"X": 0.25, "Y": 0.4, "W": 0.2, "H": 0.3, "Unit": "normalized"}


@pytest.mark.parametrize("origin", ["adobe", "exiftool"])
def test_write_sidecar_preserves_existing_tags(photo, sidecar, exiftool, origin):
    def read_tags():
        return json.loads(exiftool("-json", "-struct", "-XMP:all", "-warning", sidecar))[0]

    if origin == "adobe":
        sidecar.write_text(create_packet(), encoding="utf-8")
    else:
        exiftool("-Rating=4", "-Description=a\nb", "-Subject=é", sidecar)
    original_tags = read_tags()
    write_sidecar(photo, [(BEN_BOX, "Ben")])
    updated_tags = read_tags()
    assert updated_tags["RegionInfo"]["RegionList"].pop()["Name"] == "Ben"
    if origin == "exiftool":
        del updated_tags["RegionInfo"]
    assert updated_tags == original_tags


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif", ".webp"])
@pytest.mark.parametrize(
    "tag",
    [
        "-RegionInfo={RegionList=[{Name=Zoë,Type=Face,Area={X=0.25,Y=0.4,W=0.2,H=0.3,Unit=normalized}}]}",
        "-RegionInfoMP={Regions=[{PersonDisplayName=Zoë,Rectangle=0.15|, 0.25|, 0.2|, 0.3},{PersonDisplayName=Ben}]}",
    ],
    ids=["MWG", "Microsoft"],
)
def test_read_regions_parses_xmp_embedded_by_exiftool(tmp_path, exiftool, suffix, tag):
    photo = save_photo(tmp_path / f"a{suffix}", 8, lossless=True)
    exiftool("-overwrite_original", tag, photo)
    assert read_region_tuples(photo) == approximate_regions((Crop(0.4, 0.75, 0.3, 0.2), "Zoë"))


def test_write_sidecar_is_idempotent_and_replaces_only_own_regions(photo, sidecar):
    sidecar.write_text(create_packet(), encoding="utf-8")
    write_sidecar(photo, [(ADA_BOX, "Ada"), (BEN_BOX, "Ben")])
    initial_content = sidecar.read_bytes()
    assert (
        initial_content.count(b"Ada") == 1
        and b"<!-- mine -->" in initial_content
        and b"two&#10;lines" in initial_content
    )
    for regions in ([(ADA_BOX, "Ada"), (Crop(0.76, 0.6, 0.12, 0.2), "Ben")], [], [(ADA_BOX, "")]):
        write_sidecar(photo, regions)
        assert sidecar.read_bytes() == initial_content
    write_sidecar(photo, [(ADA_BOX, "Amy"), (BEN_BOX, "Bob")])
    assert read_region_tuples(photo) == approximate_regions((ADA_BOX, "Amy"), (BEN_BOX, "Bob"))
    assert b"Ada" in sidecar.read_bytes() and b"Ben" not in sidecar.read_bytes()
    sidecar.write_bytes(sidecar.read_bytes().replace(b">Bob<", b">Robert<"))
    write_sidecar(photo, [(ADA_BOX, ""), (BEN_BOX, "")])
    assert read_region_tuples(photo) == approximate_regions((ADA_BOX, "Ada"), (BEN_BOX, "Robert"))


def test_write_sidecar_creates_no_file_without_regions(photo, sidecar):
    assert write_sidecar(photo, []) is None
    assert not sidecar.exists() and read_regions(photo) == []


def test_write_sidecar_aligns_and_clips_boxes_and_sanitizes_names(photo):
    write_sidecar(photo, [(Crop(0.5, 0.5, 0.1, 0.3, -85), "e\u0301\x01\udce9"), (Crop(0, 0.5, 0.2, 0.2), "Ben")])
    assert read_region_tuples(photo) == approximate_regions(
        (Crop(0.5, 0.5, 0.15, 0.2), "é\ufffd\ufffd"), (Crop(0.05, 0.5, 0.1, 0.2), "Ben")
    )


def test_read_regions_prefers_sidecars_and_skips_invalid_ones(tmp_path, sidecar):
    photo = save_photo(tmp_path / "a.jpg", xmp=create_packet("Inside").encode())
    (tmp_path / "a.XMP").write_text(
        create_packet("Other", extra_attributes='photoshop:SidecarForExtension="NEF"'), encoding="utf-8"
    )
    assert read_region_tuples(photo) == approximate_regions((ADA_BOX, "Inside"))
    pixel_area = 'a:x="200" a:y="160" a:w="160" a:h="120" a:unit="pixel"'
    (tmp_path / "a.XMP").write_text(create_packet("Short", pixel_area, (800, 400)), encoding="utf-16")
    assert read_region_tuples(photo) == approximate_regions((ADA_BOX, "Short"))
    sidecar.write_text(create_packet("Long"), encoding="utf-8")
    assert read_region_tuples(photo) == approximate_regions((ADA_BOX, "Long"))
    sidecar.write_text("<")
    error_messages = []
    regions = read_regions(photo, error_messages.append)
    assert find_region_name(Crop(0.27, 0.42, 0.3, 0.4), regions) == "Short"
    assert find_region_name(BEN_BOX, regions) is None
    assert len(error_messages) == 1


INVALID_PACKETS = {
    "well-formed": create_packet()[:400],
    "unknown encoding": '<?xml version="1.0" encoding="nonsense"?>' + create_packet(),
    "entities": '<!DOCTYPE x [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]>' + create_packet("&b;"),
    "document type": '<!DOCTYPE x [<!ENTITY a SYSTEM "a.jpg">]>' + create_packet("&a;"),
    "not XMP": "<html/>",
    "nested": "<a>" * 5000 + "</a>" * 5000,
    "4 MB": create_packet() + " " * 4_000_000,
    "1,000 regions": create_packet().replace("<r:Bag>\n", "<r:Bag>" + "<r:li/>" * 1000),
    "number": create_packet(area='a:x="nan" a:y="0.4" a:w="0.2" a:h="0.3"'),
    "outside": create_packet(area='a:x="100" a:y="80" a:w="80" a:h="60"'),
    "proportions": create_packet(size=(300, 200)),
}


@pytest.mark.parametrize("expected_message", INVALID_PACKETS)
def test_invalid_sidecar_raises_error_and_is_unchanged(photo, sidecar, expected_message):
    sidecar.write_bytes(INVALID_PACKETS[expected_message].encode())
    for operation in (read_regions, lambda photo: write_sidecar(photo, [(BEN_BOX, "Ben")])):
        with pytest.raises(InputError, match=rf"a\.jpg\.xmp.*{expected_message}"):
            operation(photo)
    assert sidecar.read_bytes() == INVALID_PACKETS[expected_message].encode()


def test_write_failure_leaves_sidecar_unchanged(photo, sidecar, monkeypatch):
    def raise_disk_full(_):
        raise OSError(28, "No space left on device")

    sidecar.write_bytes(create_packet().encode())
    monkeypatch.setattr(os, "fsync", raise_disk_full)
    with pytest.raises(InputError, match="no space"):
        write_sidecar(photo, [(BEN_BOX, "Ben")])
    assert (sidecar.read_bytes(), set(photo.parent.iterdir())) == (create_packet().encode(), {photo, sidecar})


def test_write_sidecar_copies_permissions_and_rejects_read_only_files_and_links(photo, sidecar):
    photo.chmod(0o600)
    assert write_sidecar(photo, [(ADA_BOX, "Ada")]).stat().st_mode == photo.stat().st_mode
    sidecar.chmod(0o400)
    with pytest.raises(InputError, match="read-only"):
        write_sidecar(photo, [(BEN_BOX, "Ben")])
    create_symlink_or_skip(sidecar, sidecar.rename(sidecar.with_name("elsewhere.xmp")))
    with pytest.raises(InputError, match="link"):
        write_sidecar(photo, [(BEN_BOX, "Ben")])
    assert read_region_tuples(photo) == approximate_regions((ADA_BOX, "Ada"))


def test_sidecar_access_leaves_no_reference_cycles(tmp_path):
    photo = save_photo(tmp_path / "a.jpg")
    write_sidecar(photo, [(BEN_BOX, "Ben")])
    gc.collect()
    gc.disable()
    try:
        write_sidecar(photo, [(ADA_BOX, "Ada"), (BEN_BOX, "Bea")])
        assert [name for _, name in read_regions(photo)] == ["Ada", "Bea"]
        assert gc.collect() < 20
    finally:
        gc.enable()
