"""The commands apply the user's annotations."""

import json

import pytest
from scenes import compose_photo, get_demo_path, save_image

from ldmr_gui.cli.main import main
from ldmr_gui.face_analysis.extraction import read_image_id
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.annotations import Annotation
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop


@pytest.mark.parametrize("command", ["identify", "label"])
def test_annotations_override_predictions_and_set_source_to_user(small_gallery, tmp_path, capsys, command):
    faceless_path = save_image(compose_photo(), tmp_path / "wall.png")
    manual_crop_path = save_image(compose_photo()[::-1, 1:], tmp_path / "boxed.png")
    cases = [
        (get_demo_path(2, 8), FULL_IMAGE_CROP, {"person": "Ada"}, ("Ada", True, "user")),
        (get_demo_path(3, 8), FULL_IMAGE_CROP, {"person": ""}, ("Person 03", False, "user")),
        (get_demo_path(4, 8), FULL_IMAGE_CROP, {"rejected_people": ("Person 04",)}, ("Person 04", False, "user")),
        (get_demo_path(5, 8), FULL_IMAGE_CROP, {"rejected_people": ("Person 04",)}, ("Person 05", True, "guess")),
        (faceless_path, FULL_IMAGE_CROP, {"person": "Ben"}, ("Ben", True, "user")),
        (manual_crop_path, Crop(0.2, 0.3, 0.2, 0.3), {"person": "Cleo"}, ("Cleo", True, "user")),
    ]
    annotations = [Annotation(read_image_id(path), crop, **fields) for path, crop, fields, _ in cases]
    run_transaction(small_gallery, lambda transaction: operations.set_annotations(transaction, annotations))
    arguments = [command, str(small_gallery), *(str(path) for path, *_ in cases)]
    assert main([*arguments, "--json"]) == 0
    records = [*map(json.loads, capsys.readouterr().out.splitlines())]
    assert [(record["person"], record["match"], record["source"]) for record in records] == [case[-1] for case in cases]
    assert records[-1]["crop"]["x"] == 0.2
    main(arguments)
    assert capsys.readouterr().out.count("by you") == 5
