import cv2
import pytest
from scenes import DEMO_EYES, compose_photo, create_portrait, iter_moving_frames, read_demo_face
from video_scenes import (
    FRAME_RATE,
    create_background,
    create_crossing_frames,
    create_demo_recognizer,
    create_stationary_frames,
    create_toy_models,
    create_webcam_gallery,
    read_webcam_clip,
)

from ldmr_gui import Models, Recogniser
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD, Prediction
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.io.video import Frame
from ldmr_gui.tracking.frame_selection import FrameSelector
from ldmr_gui.tracking.live_recognizer import LiveRecognizer
from ldmr_gui.tracking.tracker import Tracker
from ldmr_gui.tracking.voting import aggregate_votes


def test_tracker_follows_undetected_face_by_template():
    detector = FaceDetector()
    occluded_image = read_demo_face(5, 1).copy()
    occluded_image[:, :48] = 170
    tracker = Tracker(detector)
    (initial_track,) = tracker.update_tracks(
        Frame(compose_photo((read_demo_face(5, 1), 300, 240, 240)), 0)
    ).visible_tracks
    initial_track_id = initial_track.track_id
    initial_x = initial_track.crop.x
    for frame_index in range(1, 11):
        image = compose_photo((occluded_image, 300 + 8 * frame_index, 240, 240))
        assert not detector.detect_crops(image)
        (track,) = tracker.update_tracks(Frame(image, frame_index / 30)).visible_tracks
    assert track.track_id == initial_track_id
    assert (track.crop.x - initial_x) * 640 == pytest.approx(80, abs=12)
    assert not tracker.update_tracks(Frame(compose_photo(), 0.4)).visible_tracks


def test_track_ids_are_stable_for_two_faces():
    tracker = Tracker(FaceDetector())
    track_id_orders = set()
    for frame_index in range(5):
        placements = (
            (read_demo_face(5, 1), 150 + 5 * frame_index, 240, 200 + 10 * frame_index),
            (read_demo_face(6, 1), 480, 240, 240 - 10 * frame_index),
        )
        tracks = sorted(
            tracker.update_tracks(Frame(compose_photo(*placements), frame_index / 30)).visible_tracks,
            key=lambda track: track.crop.x,
        )
        track_id_orders.add(tuple(track.track_id for track in tracks))
    assert track_id_orders in ({(0, 1)}, {(1, 0)})


@pytest.fixture(scope="module", params=["without network", "with network"])
def recognizer(request, tmp_path_factory):
    return create_demo_recognizer(
        Models() if request.param == "without network" else create_toy_models(tmp_path_factory)
    )


def process_images(recognizer, images):
    live_recognizer = LiveRecognizer(recognizer.models.detector, recognizer)
    return [live_recognizer.process_frame(Frame(image, index / FRAME_RATE)) for index, image in enumerate(images)]


def get_matched_people(observation):
    return {prediction.person for prediction in observation.predictions if prediction.confidence >= DEFAULT_THRESHOLD}


@pytest.mark.parametrize("transition", ["cut", "slide"])
def test_label_does_not_transfer_to_impostor_in_same_track(recognizer, transition):
    enrolled_image = read_demo_face(2, 2)
    impostor_image = read_demo_face(30, 1)
    transition_frames = create_crossing_frames(enrolled_image, impostor_image, 10) if transition == "slide" else []
    observations = process_images(
        recognizer,
        [
            *create_stationary_frames(enrolled_image, 10),
            *transition_frames,
            *create_stationary_frames(impostor_image, 6),
        ],
    )
    assert get_matched_people(observations[9]) == {"Person 02"}
    assert transition == "slide" or observations[9].track_ids == observations[-1].track_ids, (
        "a cut must not start a new track"
    )
    assert all(observation.predictions and not get_matched_people(observation) for observation in observations[-6:])


def test_label_of_unselected_track_does_not_transfer_to_impostor(recognizer):
    def compose_three_faces(third_person):
        return compose_photo(
            (read_demo_face(5, 1), 320, 240, 250),
            (read_demo_face(4, 1), 105, 240, 200),
            (read_demo_face(third_person, 1), 535, 240, 200),
        )

    for frame_count in (5, 6):
        *_, before, after = process_images(
            recognizer, [compose_three_faces(2)] * frame_count + [compose_three_faces(30)]
        )
        assert get_matched_people(before) == {"Person 02", "Person 04", "Person 05"}
        assert get_matched_people(after) == {"Person 04", "Person 05"}


def get_labels(tracked_frame):
    return [face.prediction and face.prediction.person for face in tracked_frame.faces]


def run_both_rates(live_recognizer, images, first_index=0, occlusions=()):
    """Track and analyze each of `images` at 30 frames per second. Return the tracked frames and the analyses."""
    tracked_frames = []
    analyses = []
    for frame_index, image in enumerate(images, first_index):
        tracked_frames.append(live_recognizer.track_frame(Frame(image, frame_index / 30)))
        analyses.append(live_recognizer.analyze_latest_frame(occlusions=occlusions))
    return tracked_frames, analyses


def test_label_is_removed_without_analysis_in_the_first_frame_of_another_face(recognizer):
    live_recognizer = LiveRecognizer(recognizer.models.detector, recognizer)
    tracked_frames, analyses = run_both_rates(live_recognizer, [create_portrait(2, 2)] * 10)
    assert [*map(get_labels, tracked_frames)] == [[], [None], [None], *[["Person 02"]] * 7]
    assert [len(analysis.samples) for analysis in analyses] == [1] * 4 + [0] * 6, "three votes, one explanation"
    assert not any(get_labels(live_recognizer.track_frame(Frame(create_portrait(30, 1), 10 / 30))))
    tracked_frame = live_recognizer.track_frame(Frame(create_background((480, 640)), 11 / 30))
    assert (tracked_frame.shot_index, tracked_frame.faces) == (1, ())


def test_occluded_face_is_identified_again_and_gives_no_samples(recognizer):
    live_recognizer = LiveRecognizer(recognizer.models.detector, recognizer)
    images = [create_portrait(2, 2)] * 4
    run_both_rates(live_recognizer, images)
    tracked_frames, analyses = run_both_rates(live_recognizer, images, 4, [create_accessory("mask", DEMO_EYES)])
    assert [bool(analysis.explanation) for analysis in analyses] == [True, True, True, False]
    assert not any(analysis.samples for analysis in analyses)
    occluded_confidences = [analysis.explanation.prediction.confidence for analysis in analyses[:3]]
    assert tracked_frames[-1].faces[0].prediction.confidence <= max(occluded_confidences)


def test_match_requires_three_frames_unless_frame_is_still(recognizer):
    observations = process_images(recognizer, create_stationary_frames(read_demo_face(2, 1), 3))
    assert [*map(get_matched_people, observations)] == [set(), set(), {"Person 02"}]
    live_recognizer = LiveRecognizer(recognizer.models.detector, recognizer)
    assert get_matched_people(live_recognizer.process_frame(Frame(create_portrait(2, 1), 0), is_still=True)) == {
        "Person 02"
    }


def test_aggregate_votes_ignores_outlier_predictions():
    predictions = [Prediction("Ada", 0.99)] * 3 + [Prediction("Ben", 0.99), Prediction("Ada", 0.1)]
    assert aggregate_votes(predictions) == ("Ada", 0.99)
    assert aggregate_votes([Prediction("Ada", 0.3)] * 2 + [Prediction("Ada", 0.99)] * 2) == ("Ada", 0.3)


def test_strict_voting_rejects_consistently_borderline_confidence():
    borderline_predictions = [Prediction("Ada", 0.96)] * 9
    assert aggregate_votes(borderline_predictions, strict=True).confidence == pytest.approx(0.96**5)
    assert aggregate_votes([*borderline_predictions, Prediction("Ada", 0.999)], strict=True).confidence == 0.96


def test_live_recognizer_labels_webcam_clips_correctly_across_cuts(shared_data_directory, real_models):
    recognizer = Recogniser(create_webcam_gallery(shared_data_directory, real_models, "bc"), models=real_models)
    clips = [read_webcam_clip(shared_data_directory, person, 1)[:8] for person in "baceb"]
    observations = process_images(recognizer, [frame.image for clip in clips for frame in clip])
    matches_by_clip = [
        set().union(*map(get_matched_people, observations[start_index : start_index + 8]))
        for start_index in range(0, 40, 8)
    ]
    assert matches_by_clip == [{"b"}, set(), {"c"}, set(), {"b"}]
    assert all(observation.explanation.face.landmarks for observation in observations)


def select_frames(images):
    selector = FrameSelector(FaceDetector())
    return [selector.process_frame(Frame(image, index / 2)) for index, image in enumerate(images)][-1]


def test_frame_selector_rejects_blurred_and_duplicate_frames():
    sharp_images = list(iter_moving_frames([read_demo_face(5, index) for index in range(1, 6)], 2))
    mixed_images = [
        cv2.GaussianBlur(image, (0, 0), 5) if index % 2 else image for index, image in enumerate(sharp_images)
    ]
    state = select_frames(mixed_images)
    assert len(state.selected_frames) >= 3
    assert all(selected_frame.frame.timestamp % 1 == 0 for selected_frame in state.selected_frames)
    assert len(select_frames([create_portrait(5, 1)] * 8).selected_frames) == 1


def test_frame_selector_rejects_frames_with_two_faces():
    state = select_frames(
        [compose_photo((read_demo_face(5, 1), 160, 240, 230), (read_demo_face(6, 1), 480, 240, 230))] * 4
    )
    assert (state.selected_frames, state.prompt) == ((), "One person at a time, please")


def test_frame_selector_selects_only_first_person_from_short_clip(shared_data_directory, real_models):
    subject_frames = read_webcam_clip(shared_data_directory, "a", 0)
    impostor_frames = read_webcam_clip(shared_data_directory, "c", 0)
    selector = FrameSelector(real_models.detector, real_models.network)
    mixed_frames = [*subject_frames[:15], *impostor_frames[15:22], *subject_frames[22:]]
    states = [selector.process_frame(frame) for frame in mixed_frames]
    assert "same person" in states[16].prompt
    assert len(states[-1].selected_frames) >= 5
    assert {selected_frame.frame for selected_frame in states[-1].selected_frames} <= set(subject_frames)


def test_frame_selector_rejects_haar_false_positives_on_clothing(shared_data_directory):
    selector = FrameSelector(FaceDetector())
    *_, state = map(selector.process_frame, read_webcam_clip(shared_data_directory, "a", 1))
    assert len(state.selected_frames) >= 5
    assert max(selected_frame.crop.height for selected_frame in state.selected_frames) < 0.25
