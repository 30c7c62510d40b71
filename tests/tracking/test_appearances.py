from types import SimpleNamespace

import numpy as np
import pytest
from scenes import compose_photo, read_demo_face, save_video
from video_scenes import (
    FRAME_RATE,
    create_crossing_frames,
    create_demo_recognizer,
    create_stationary_frames,
    create_toy_models,
    create_webcam_gallery,
    read_webcam_clip,
)

from ldmr_gui import Crop, Models, Recogniser, find_appearances
from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.tracking.appearances import segment_appearances
from ldmr_gui.tracking.frame_sampling import FaceObservation

SIGNATURES = dict(zip("abs", np.eye(64), strict=False))
SIMILARITY = SimpleNamespace(threshold=0.6, has_network=True, compute_scores=np.inner)


def segment_timelines(*timelines):
    """Segment synthetic observations, and format each appearance as `<person or ?><first frame>-<last frame>`.

    Each of `timelines` is one position in the image, with one character per frame at 4 frames per second. a and b are
    enrolled people, and A is a low-confidence observation of a. s is an impostor, and S is that impostor misidentified
    as a with high confidence. ~ is an occlusion, and a space is no face.
    """
    rng = np.random.default_rng(0)
    observations = []
    predictions = {
        "a": ("a", 0.999),
        "A": ("a", 0.7),
        "b": ("b", 0.999),
        "s": ("a", 0.6),
        "S": ("a", 0.999),
        "~": ("b", 0.1),
    }
    for frame_index, symbols in enumerate(zip(*timelines, strict=True)):
        for position, symbol in enumerate(symbols):
            if symbol != " ":
                signature = SIGNATURES.get(symbol.lower(), rng.normal(0, 1 / 8, 64))
                crop = Crop(0.2 + 0.5 * position, 0.5, 0.2, 0.3)
                observations.append(FaceObservation(frame_index / 4, crop, Prediction(*predictions[symbol]), signature))
    appearances = segment_appearances(SimpleNamespace(observations=observations, similarity=SIMILARITY))
    assert all(appearance.match == (appearance.confidence >= 0.95) for appearance in appearances)
    return " ".join(
        f"{appearance.person if appearance.match else '?'}{4 * appearance.start:.0f}-{4 * appearance.end:.0f}"
        for appearance in appearances
    )


@pytest.mark.parametrize(
    ("timelines", "expected"),
    [
        (["AaaaAaaA"], "a0-7"),
        (["aaaa~~~~aaaa"], "a0-11"),
        (["aaa    aaa"], "a0-9"),
        (["aaa         aaa"], "a0-2 a12-14"),
        (["aaaabbbaaaa"], "a0-3 b4-6 a7-10"),
        (["aaaaaasssaaaaaa"], "a0-5 ?6-8 a9-14"),
        (["aaaaaaaaaaSsss"], "a0-9 ?10-13"),
        (["ssssSSSSssss"], "?0-11"),
        (["SS"], "?0-1"),
        (["aaaaaaaa", "  ssss  "], "a0-7 ?2-5"),
        (["aaaassss", "ssssaaaa"], "a0-7 ?0-7"),
        (["aaaaaaaa", "  s     "], "a0-7"),
        (["a" * 900 + "s" * 10], "a0-899 ?900-909"),
    ],
)
def test_segment_appearances_gives_expected_intervals(timelines, expected):
    assert segment_timelines(*timelines) == expected


@pytest.mark.parametrize("with_network", [False, True])
def test_appearance_ends_at_cut_and_when_impostor_replaces_face(with_network, tmp_path, tmp_path_factory):
    recognizer = create_demo_recognizer(create_toy_models(tmp_path_factory) if with_network else Models())
    first_enrolled_image = read_demo_face(2, 1)
    second_enrolled_image = read_demo_face(5, 1)
    impostor_image = read_demo_face(30, 1)
    images = [
        *create_stationary_frames(first_enrolled_image, 15),
        *create_stationary_frames(impostor_image, 15),
        *create_stationary_frames(second_enrolled_image, 20),
        *create_crossing_frames(second_enrolled_image, impostor_image, 10),
    ]
    video = save_video(
        [*images, *create_stationary_frames(impostor_image, 15), *[compose_photo()] * 5], tmp_path / "a.avi", FRAME_RATE
    )
    appearances = find_appearances(video, recognizer)
    first_match, second_match = (appearance for appearance in appearances if appearance.match)
    assert (first_match.person, first_match.start, second_match.person, second_match.start) == (
        "Person 02",
        0,
        "Person 05",
        pytest.approx(3),
    )
    assert 1.2 < first_match.end < 1.5
    assert 4.7 < second_match.end < 6
    assert all(
        any(appearance.start <= seconds <= appearance.end for appearance in appearances if not appearance.match)
        for seconds in (2, 7)
    )


def test_find_appearances_separates_consecutive_people_in_webcam_video(shared_data_directory, real_models, tmp_path):
    recognizer = Recogniser(create_webcam_gallery(shared_data_directory, real_models, "bc"), models=real_models)
    images = [frame.image for person in "babcd" for frame in read_webcam_clip(shared_data_directory, person, 1)[:15]]
    appearances = find_appearances(save_video(images, tmp_path / "a.avi", 15), recognizer)
    assert [
        (appearance.match and appearance.person, round(appearance.start, 1), int(appearance.end))
        for appearance in appearances
    ] == [(name, start_seconds, start_seconds) for start_seconds, name in enumerate(["b", False, "b", "c", False])]
