"""The private session files, without a window."""

import os
import random
from pathlib import Path

import numpy as np
import pytest

from ldmr_gui.app.identify.probe import Probe, ProbeScene
from ldmr_gui.app.session import schema
from ldmr_gui.app.session.codec import SessionDecoder
from ldmr_gui.app.session.records import Removal
from ldmr_gui.app.session.snapshot import GallerySnapshot, RestoreState
from ldmr_gui.app.session.storage import SessionStorage, get_autosave_path
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import StrokeOcclusion, occlude_image
from ldmr_gui.utils.paths import get_config_directory


def create_probe(gray_level):
    """Return a pasted probe whose name, id, pixels and fill all derive from `gray_level`."""
    stroke = StrokeOcclusion(((0.5, 0.5),), 0.1, np.full((1, 1), gray_level, np.uint8))
    scene = ProbeScene(occlusions=(stroke,))
    return Probe(np.full((2, 2), gray_level, np.uint8), str(gray_level), scene, image_id=str(gray_level))


def write_probes(storage, directory, probes, restored_indices=(), removals=(), is_last_session=True):
    snapshot = GallerySnapshot(
        directory=directory,
        settings=schema.SessionRecord(method="crc", threshold=0.9),
        probes=probes,
        results={},
        demo_results={},
        cluster_overrides={},
        labels=Annotations(),
        restore_state=RestoreState(set(restored_indices)),
        is_resuming=False,
        removals=dict.fromkeys(removals, schema.MAX_INT),
    )
    sessions = snapshot.encode_sessions(storage.read_initial_session(directory))
    storage.write_gallery_session(sessions, removals, is_last_session)


def read_gray_levels(directory):
    """Return the gray level of each stored probe, after checking that it refers to its own images."""
    session = SessionStorage().read_initial_session(directory) or schema.SessionRecord(method="crc", threshold=0.9)
    decoder = SessionDecoder(session, Path())
    assert len(session.images) == 2 * len(session.probes)
    for probe in session.probes:
        assert decoder.decode_image(probe.source)[0, 0] == int(probe.name)
        assert decoder.decode_image(probe.occlusions[0].fill)[0, 0] == int(probe.name)
    return [int(probe.name) for probe in session.probes]


@pytest.mark.parametrize("seed", range(3))
def test_random_runs_lose_only_what_the_user_deleted(tmp_path, seed):
    rng = random.Random(seed)
    expected_levels = {tmp_path / name: set() for name in "abc"}
    for level in range(0, 60, 2):
        directory = rng.choice(list(expected_levels))
        storage = SessionStorage()
        storage.read_initial_session(directory)
        stored_levels = read_gray_levels(directory)
        restored_indices = [index for index in range(len(stored_levels)) if rng.random() < 0.5]
        deleted_levels = {stored_levels[index] for index in restored_indices if rng.random() < 0.2}
        live_levels = [level, *{stored_levels[index] for index in restored_indices} - deleted_levels]
        if not deleted_levels and rng.random() < 0.3:  # A second process closes first.
            write_probes(SessionStorage(), directory, [create_probe(level + 1)], is_last_session=rng.random() < 0.5)
            expected_levels[directory].add(level + 1)
        removed_levels = {stored_level for stored_level in stored_levels if rng.random() < 0.1}
        removals = [Removal(directory, "Ada", frozenset(map(str, removed_levels)))]

        for _ in range(rng.randint(1, 2)):
            probes = list(map(create_probe, live_levels))
            write_probes(storage, directory, probes, restored_indices, removals, rng.random() < 0.5)

        expected_levels[directory] = (expected_levels[directory] | {level}) - deleted_levels - removed_levels
        for gallery_directory, levels in expected_levels.items():
            assert sorted(read_gray_levels(gallery_directory)) == sorted(levels)
    assert os.name == "nt" or {path.stat().st_mode & 0o777 for path in get_config_directory().iterdir()} == {0o600}


def test_unreadable_last_session_is_renamed_and_reported(tmp_path):
    get_config_directory().mkdir(parents=True)
    get_autosave_path().write_text('{"format": "ldmr-gui demo", "version": 99}')
    storage = SessionStorage()

    write_probes(storage, tmp_path, [create_probe(1)])

    assert "99" in get_autosave_path().with_name("unreadable last session.ldmr-demo").read_text()
    assert "unreadable last session" in storage.warnings[0]


@pytest.mark.parametrize("coordinate", [0.5, 1e4])
def test_stroke_at_the_limits_of_the_format_is_drawn(coordinate):
    stroke = StrokeOcclusion(((0.5, 0.5), (coordinate, -coordinate)), 100, get_builtin_fill("white"))

    assert occlude_image(np.zeros((400, 400), np.uint8), FULL_IMAGE_CROP, [stroke]).min() == 255
