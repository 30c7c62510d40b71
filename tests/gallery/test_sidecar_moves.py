import itertools
import random

import pytest
from PIL import Image

from ldmr_gui.gallery import operations
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.io.sidecar_paths import find_sidecars


def list_images(gallery):
    return sorted(path for path in gallery.glob("[!.]*/*") if path.suffix in (".png", ".bmp"))


def read_sidecars_by_image(gallery):
    return {
        path.read_bytes(): [sidecar.read_text() for sidecar in find_sidecars(path)] for path in list_images(gallery)
    }


def read_files(gallery):
    return {path: path.read_bytes() for path in gallery.glob("[!.]*/*")}


def save_image(path, gray_level):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.new("L", (8, 8), gray_level).save(path)
    return path


@pytest.mark.parametrize("seed", range(6))
def test_random_edits_keep_each_sidecar_with_its_image(tmp_path, seed):
    rng = random.Random(seed)
    gallery = tmp_path / "gallery"
    people = ["Ada", "Ben", "Cleo"]
    gray_levels = itertools.count()
    for person, name in itertools.product(people, ["a.png", "a.bmp", "b.png"]):
        path = gallery / person / name
        if name == "b.png" or rng.random() < 0.7:  # the remaining sidecars are orphans
            save_image(path, next(gray_levels))
        for sidecar in (path.with_name(f"{name}.xmp"), path.with_suffix(".xmp")):
            if rng.random() < 0.5:
                sidecar.parent.mkdir(parents=True, exist_ok=True)
                sidecar.write_text(str(sidecar))
    expected_sidecars = read_sidecars_by_image(gallery)
    history = []

    def apply_random_operation(transaction):
        images = list_images(gallery)
        paths = rng.sample(images, min(len(images), rng.randint(1, 3)))
        person = rng.choice(people)
        operation = rng.choice(["move", "move", "merge", "remove", "add"]) if paths else "add"
        if operation == "move":
            operations.move_images(transaction, paths, person)
        elif operation == "merge" and paths[0].parent.name != person:
            operations.rename_person(transaction, paths[0].parent.name, person)
        elif operation == "remove":
            for path in paths:
                del expected_sidecars[path.read_bytes()]
            operations.remove_images(transaction, paths)
        else:
            source = save_image(tmp_path / "a.png", next(gray_levels))
            expected_sidecars[source.read_bytes()] = []
            operations.add_images(transaction, [operations.EnrollmentImage(source, person)])

    for _ in range(8):
        history.append((read_files(gallery), run_transaction(gallery, apply_random_operation)))
        assert read_sidecars_by_image(gallery) == expected_sidecars
    for expected_files, transaction in reversed(history):
        transaction.undo()
        assert read_files(gallery) == expected_files


def test_removing_images_leaves_no_sidecar_behind(tmp_path):
    paths = [save_image(tmp_path / "Ada" / name, 0) for name in ("a.png", "a.bmp", "b.png")]
    for name in ("a.png.xmp", "a.XMP", "a.AAE"):
        (tmp_path / "Ada" / name).touch()
    run_transaction(tmp_path, lambda transaction: operations.remove_images(transaction, paths[:2]))
    assert list((tmp_path / "Ada").iterdir()) == paths[2:]
