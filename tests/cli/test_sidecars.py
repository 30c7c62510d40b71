import shutil

import pytest
from scenes import get_demo_path

from ldmr_gui import read_regions, write_sidecar
from ldmr_gui.face_analysis.extraction import read_image_id
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP

pytestmark = pytest.mark.parametrize("command", ["identify", "label"])


def annotate_image(gallery, path, **fields):
    run_transaction(
        gallery,
        lambda transaction: operations.set_annotations(
            transaction, [Annotation(read_image_id(path), FULL_IMAGE_CROP, **fields)]
        ),
    )


def test_xmp_writes_only_matches_and_user_labels(run_cli, small_gallery, tmp_path, command):
    directory = tmp_path / "photos"
    directory.mkdir()
    paths = [
        shutil.copy(get_demo_path(person, 8), directory / f"{index}.png") for index, person in enumerate([5, 2, 20, 21])
    ]
    _, genuine_path, impostor_path, annotated_path = paths
    original_contents = [path.read_bytes() for path in paths]
    annotate_image(small_gallery, annotated_path, person="Ada")
    assert run_cli(command, small_gallery, directory)[0] == 0
    assert not list(directory.glob("*.xmp"))

    broken_sidecar = directory / "0.png.xmp"
    broken_sidecar.write_text("<broken")
    status, records, stderr = run_cli(command, small_gallery, directory, "--xmp")
    assert (status, len(records), broken_sidecar.read_text()) == (1, 4, "<broken")
    assert "0.png.xmp was not written" in stderr
    assert [[name for _, name in read_regions(path)] for path in paths[1:]] == [["Person 02"], [], ["Ada"]]
    assert not impostor_path.with_suffix(".png.xmp").exists()
    assert [path.read_bytes() for path in paths] == original_contents

    annotate_image(small_gallery, genuine_path, rejected_people=("Person 02",))
    assert run_cli(command, small_gallery, genuine_path, "--xmp")[0] == 0
    assert read_regions(genuine_path) == []


def test_xmp_skips_bundled_demo_images(run_cli, small_gallery, command):
    directory = get_demo_path(2, 8).parent
    status, records, stderr = run_cli(command, small_gallery, directory, "--xmp")
    assert (status, records[0]["match"], stderr.count("bundled demo")) == (0, True, 1)
    assert not list(directory.glob("*.xmp"))


def test_xmp_keeps_confirmed_label_and_requires_readable_manifest(run_cli, small_gallery, tmp_path, command):
    labeled_path, unlabeled_path = (shutil.copy(get_demo_path(2, index), tmp_path / f"{index}.png") for index in (8, 9))
    sidecar = write_sidecar(labeled_path, [(FULL_IMAGE_CROP, "Ada")])
    original_content = sidecar.read_bytes()
    status, _, stderr = run_cli(command, small_gallery, labeled_path, "--xmp")
    assert (status, sidecar.read_bytes()) == (0, original_content)
    assert "Person 02 was not written" in stderr

    (small_gallery / ".ldmr-gallery.json").write_text("{")
    status, records, stderr = run_cli(command, small_gallery, unlabeled_path, "--xmp")
    assert (status, records[0]["match"], list(tmp_path.glob("*.xmp"))) == (1, True, [sidecar])
    assert "no sidecars are written" in stderr
