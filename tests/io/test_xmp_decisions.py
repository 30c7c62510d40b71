import io
import json
import random
import shutil
import struct
import subprocess

import pytest
from PIL import Image
from pillow_heif import register_heif_opener

from ldmr_gui import InputError
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.gallery.labels import ResolvedLabel
from ldmr_gui.gallery.sidecar_labels import create_region_update
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io.images import read_header
from ldmr_gui.io.xmp import read_regions, update_sidecar, withdraw_regions, write_sidecar
from ldmr_gui.io.xmp_regions import RegionUpdate, find_region_name

register_heif_opener()

BOXES = [Crop(0.25, 0.5, 0.2, 0.2), Crop(0.75, 0.5, 0.2, 0.2)]
NAMES = ["Ada", "Ben", "Cleo"]
MICROSOFT_REGION = """<MP:RegionInfo rdf:parseType="Resource" xmlns:MP="http://ns.microsoft.com/photo/1.2/">
<Regions xmlns="http://ns.microsoft.com/photo/1.2/t/RegionInfo#"><rdf:Bag>
<rdf:li xmlns:r="http://ns.microsoft.com/photo/1.2/t/Region#" r:PersonDisplayName="Max" r:Rectangle=".65,.4,.2,.2"/>
</rdf:Bag></Regions></MP:RegionInfo>"""


def create_mwg_region(name, description="", x=0.25):
    return f"""<m:Regions rdf:parseType="Resource" xmlns:m="http://www.metadataworkinggroup.com/schemas/regions/">
<m:RegionList><rdf:Bag><rdf:li rdf:parseType="Resource"><m:Name>{name}</m:Name>
<m:Description>{description}</m:Description>
<m:Area xmlns:a="http://ns.adobe.com/xmp/sType/Area#" a:x="{x}" a:y=".5" a:w=".2" a:h=".2"/>
</rdf:li></rdf:Bag></m:RegionList></m:Regions>"""


def create_packet(*fields):
    return f"""<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
<rdf:Description rdf:about="">{"".join(fields)}</rdf:Description></rdf:RDF></x:xmpmeta>""".encode()


def save_photo(path, **options):
    Image.new("L", (40, 20)).save(path, **options)
    return path


def read_names(photo):
    return [name for _, name in read_regions(photo)]


def write_prediction(photo, name, box=BOXES[0]):
    return update_sidecar(photo, [RegionUpdate(box, name, is_prediction=True)])


@pytest.mark.parametrize("seed", range(9))
def test_prediction_never_outranks_decision_in_random_sequences(tmp_path, seed):
    rng = random.Random(seed)
    external_packet = create_packet(create_mwg_region("Eve"))
    photo = save_photo(tmp_path / "a.jpg", xmp=external_packet if seed % 3 == 1 else b"")
    (tmp_path / rng.choice(["a.xmp", "a.jpg.xmp"])).write_bytes(external_packet if seed % 3 == 2 else create_packet())
    external_names = {BOXES[0]: "Eve"} if seed % 3 else {}
    labels = {}
    predictions = {}
    rejected_names = {box: set() for box in BOXES}
    for _ in range(20):
        box = rng.choice(BOXES)
        name = rng.choice(NAMES)
        operation = rng.choice(["predict", "predict", "predict", "label", "reject", "withdraw"])
        if operation == "predict":
            write_prediction(photo, name, box)
            is_overruled = box in labels or box in external_names or name in rejected_names[box]
            predictions[box] = None if is_overruled else name
        elif operation == "label":
            write_sidecar(photo, [(box, name)])
            labels[box] = name
            predictions[box] = None
            rejected_names[box].discard(name)
        else:
            if operation == "reject":
                label = ResolvedLabel(name).apply_annotation(Annotation("id", box, rejected_people=(name,)))
                update_sidecar(photo, [create_region_update(box, label)])
                rejected_names[box].add(name)
            else:
                withdraw_regions(photo, name.__eq__)
            for affected_box in [box] if operation == "reject" else BOXES:
                for names_by_box in (labels, predictions):
                    if names_by_box.get(affected_box) == name:
                        del names_by_box[affected_box]
        regions = read_regions(photo)
        assert [find_region_name(box, regions) for box in BOXES] == [
            labels.get(box) or external_names.get(box) or predictions.get(box) for box in BOXES
        ]
    assert len(list(tmp_path.iterdir())) == 2


def test_region_from_release_0_2_0_is_a_decision(tmp_path):
    photo = save_photo(tmp_path / "a.jpg")
    (tmp_path / "a.jpg.xmp").write_bytes(create_packet(create_mwg_region("Ada", "ldmr-gui: Ada")))
    assert write_prediction(photo, "Ben").overruled_names == ["Ben"]
    assert write_prediction(photo, "Ada").overruled_names == []
    assert withdraw_regions(photo, "Ada".__eq__, is_dry_run=True) == 1
    assert read_names(photo) == ["Ada"]
    write_sidecar(photo, [(BOXES[0], "Ben")])
    assert read_names(photo) == ["Ben"]


def test_later_external_name_outranks_stored_prediction(tmp_path):
    photo = save_photo(tmp_path / "a.jpg")
    sidecar = write_prediction(photo, "Ben").path
    save_photo(photo, xmp=create_packet(create_mwg_region("Eve")))
    assert read_names(photo) == ["Eve"]
    write_prediction(photo, "Ben")
    assert b"Ben" not in sidecar.read_bytes()


def test_ignored_face_gets_no_prediction(tmp_path):
    photo = save_photo(tmp_path / "a.jpg")
    update = create_region_update(BOXES[0], ResolvedLabel(annotation=Annotation("id", BOXES[0], is_ignored=True)))
    assert update_sidecar(photo, [update]).path is None
    write_prediction(photo, "Ada")
    update_sidecar(photo, [update])
    assert write_prediction(photo, "Ben").overruled_names == ["Ben"]
    assert read_names(photo) == []


def test_invalid_embedded_regions_block_only_predictions(tmp_path):
    photo = save_photo(tmp_path / "a.jpg", xmp=create_packet(create_mwg_region("Eve", x="nan")))
    with pytest.raises(InputError, match="No prediction was written"):
        write_prediction(photo, "Ben")
    assert list(tmp_path.iterdir()) == [photo]
    write_sidecar(photo, [(BOXES[0], "Ada")])
    error_messages = []
    assert [name for _, name in read_regions(photo, error_messages.append)] == ["Ada"]
    assert len(error_messages) == 1


def test_write_sidecar_creates_file_for_label_that_photo_already_has(tmp_path):
    photo = save_photo(tmp_path / "a.jpg", xmp=create_packet(create_mwg_region("Eve")))
    assert write_sidecar(photo, [(BOXES[0], "Eve")]).read_bytes().count(b"Eve") == 1


def test_sidecar_shared_by_different_photos_is_not_modified(tmp_path):
    photo = save_photo(tmp_path / "a.jpg")
    other_photo = save_photo(tmp_path / "a.png")
    (tmp_path / "a.xmp").write_bytes(create_packet())
    assert write_sidecar(photo, [(BOXES[0], "Ada")]).name == "a.jpg.xmp"
    assert read_names(other_photo) == read_names(save_photo(tmp_path / "a.jpg.png")) == []


def test_only_external_mwg_regions_supersede_microsoft_regions(tmp_path):
    photo = save_photo(tmp_path / "a.jpg", xmp=create_packet(MICROSOFT_REGION))
    sidecar = write_sidecar(photo, [(BOXES[0], "Ada")])
    assert read_names(photo) == ["Ada", "Max"]
    sidecar.write_bytes(create_packet(create_mwg_region("Eve"), MICROSOFT_REGION))
    assert read_names(photo) == ["Eve"]


@pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
def test_new_sidecar_has_metadata_of_photo(tmp_path):
    photo = save_photo(tmp_path / "a.jpg", xmp=create_packet(create_mwg_region("Eve")))
    tag_arguments = ["-XMP:Rating=4", "-XMP:Title=New", "-IPTC:ObjectName=Old", "-IPTC:Keywords=Zoë"]
    tag_arguments += ["-IPTC:Keywords=<b>", "-EXIF:ImageDescription=李", "-EXIF:DateTimeOriginal=2001:02:03 04:05:06"]
    subprocess.run(["exiftool", "-q", *tag_arguments, photo], check=True)
    sidecar = update_sidecar(photo, [RegionUpdate(BOXES[1], "Ben", True, rejected_names=("Cleo",))]).path
    (tags,) = json.loads(subprocess.check_output(["exiftool", "-json", "-XMP:all", "-validate", sidecar]))
    expected_tags = {
        "Rating": 4,
        "Title": "New",
        "Subject": ["Zoë", "<b>"],
        "Description": "李",
        "DateTimeOriginal": "2001:02:03 04:05:06",
        "RegionName": ["Eve", "Ben"],
        "Validate": "OK",
    }
    assert {key: tags.get(key) for key in expected_tags} == expected_tags
    assert b"Cleo" not in sidecar.read_bytes()


def test_sidecar_with_too_many_elements_is_rejected(tmp_path):
    photo = save_photo(tmp_path / "a.jpg")
    (tmp_path / "a.xmp").write_bytes(create_packet("<a/>" * 100_000))
    with pytest.raises(InputError, match="100,000 elements"):
        read_regions(photo)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_heic_orientation_ignores_conflicting_exif_tag(tmp_path, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    content = save_photo(io.BytesIO(), format="HEIF", exif=exif.tobytes()).getvalue()
    original_entry, conflicting_entry = (
        struct.pack(">HHIH", 274, 3, 1, value) for value in (orientation, orientation % 8 + 1)
    )
    assert content.count(original_entry) == 1
    photo = tmp_path / "a.heic"
    photo.write_bytes(content.replace(original_entry, conflicting_entry))
    assert read_header(photo).orientation == orientation
