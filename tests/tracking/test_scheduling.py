"""The two rates of tracking, and the work that each of them avoids."""

from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from scenes import compose_photo, create_portrait, read_demo_face, save_video
from video_scenes import compose_room, create_background

from ldmr_gui import Models
from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.detection.backends import Detection
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io.video import Frame
from ldmr_gui.tracking.frame_sampling import VideoScan
from ldmr_gui.tracking.observations import FaceObservation
from ldmr_gui.tracking.scene_changes import create_thumbnail, is_cut
from ldmr_gui.tracking.track_history import TrackHistory
from ldmr_gui.tracking.tracker import Tracker


def test_detection_from_crop_inverts_to_crop():
    detection = Detection(120 + 80j, 30 + 9j, 0.0)
    restored = Detection.from_crop(detection.to_crop((480, 640)), (480, 640))
    assert (restored.eye_midpoint, restored.eye_vector) == pytest.approx((120 + 80j, 30 + 9j))


def test_cut_detection_ignores_camera_movement_and_exposure():
    gray = create_background((480, 720), seed=0)[..., 0]
    thumbnail = create_thumbnail(gray[:, :640])
    black_thumbnail = np.zeros_like(thumbnail)
    assert not is_cut(thumbnail, create_thumbnail(gray[:, 60:700]))
    assert not is_cut(thumbnail, thumbnail // 2)
    assert not is_cut(black_thumbnail, black_thumbnail)
    assert is_cut(thumbnail, create_thumbnail(create_background((480, 640), seed=1)[..., 0]))
    assert is_cut(thumbnail, black_thumbnail)
    assert is_cut(black_thumbnail, thumbnail)


def test_small_faces_are_detected_at_tile_borders_in_1080p(yunet_path):
    centers = [(x, y) for x in (40, 480, 700, 960, 1440, 1880) for y in (40, 360, 720, 1040)]
    placements = [(read_demo_face(index + 1, 1), x, y, 42) for index, (x, y) in enumerate(centers)]
    image = compose_room(create_background((1080, 1920)), *placements)
    tracks = Tracker(FaceDetector(yunet_path)).update_tracks(Frame(image, 0)).tracks
    assert len(tracks) == len(centers)
    assert np.median([1080 * track.crop.height for track in tracks]) == pytest.approx(32, abs=3)


def test_tile_search_covers_only_the_changed_region(monkeypatch):
    detector = FaceDetector()
    tracker = Tracker(detector)
    background = create_background((480, 960))
    tracker.update_tracks(Frame(background, 0))
    searched_shapes = []
    detect_candidates = detector.detect_candidates

    def record_search(image, side):
        if image.shape != background.shape:
            searched_shapes.append(image.shape[:2])
        return detect_candidates(image, side)

    monkeypatch.setattr(detector, "detect_candidates", record_search)
    tracker.update_tracks(Frame(background, 1))
    assert not searched_shapes
    state = tracker.update_tracks(Frame(compose_room(background, (read_demo_face(5, 1), 700, 200, 48)), 2))
    (track,) = state.tracks
    assert (960 * track.crop.x, 480 * track.crop.y) == pytest.approx((700, 200), abs=12)
    assert sum(rows * columns for rows, columns in searched_shapes) < 0.05 * 480 * 960


def test_late_detection_is_moved_to_the_latest_frame_and_discarded_after_a_cut():
    def create_frame(frame_index):
        return Frame(compose_photo((read_demo_face(5, 1), 300 + 11 * frame_index, 240, 240)), frame_index / 30)

    tracker = Tracker(FaceDetector())
    states = [tracker.follow_faces(create_frame(frame_index)) for frame_index in range(4)]
    (detected_track,) = tracker.detect_faces(states[0]).tracks
    state = tracker.follow_faces(create_frame(4))
    (track,) = state.visible_tracks
    assert 640 * (track.crop.x - detected_track.crop.x) == pytest.approx(44, abs=1.5)

    state_after_cut = tracker.follow_faces(Frame(create_background((480, 640)), 5 / 30))
    assert (state_after_cut.shot_index, state_after_cut.tracks) == (1, ())
    assert tracker.detect_faces(state).tracks
    assert not tracker.latest_state.tracks


def test_display_crop_follows_roll_and_size(yunet_path):
    tracker = Tracker(FaceDetector(yunet_path))
    portrait = create_portrait(5, 1)
    crops = []
    for frame_index in range(30):
        fraction = min(frame_index / 20, 1)
        image = cv2.warpAffine(
            portrait, cv2.getRotationMatrix2D((320, 240), -20 * fraction, 1 + 0.2 * fraction), (640, 480)
        )
        (track,) = tracker.update_tracks(Frame(image, frame_index / 30)).tracks
        crops.append(track.display_crop)
    assert crops[-1].angle - crops[0].angle == pytest.approx(20, abs=6)
    assert crops[-1].width / crops[0].width == pytest.approx(1.2, abs=0.1)
    assert np.abs(np.diff([crop.angle for crop in crops])).max() < 3


def test_votes_come_from_the_best_frames():
    track = SimpleNamespace(revision=0, outline=np.ones(1))
    history = None
    for index, (confidence, quality) in enumerate([(0.999, 1.0)] * 4 + [(0.6, 0.2)] * 8):
        observation = FaceObservation(
            index, Crop(0.5, 0.5, 0.2, 0.2), Prediction("Ada", confidence), np.ones(1), 0, quality
        )
        history = TrackHistory.from_observation(observation, track, history, TrackingSimilarity(Models()), True)
    assert history.get_label(track) == ("Ada", 0.999)


def test_video_scan_repeats_the_observations_of_an_unchanged_face(tmp_path):
    recognizer = SimpleNamespace(models=Models(), guess=lambda face: Prediction("Ada", 0.999))
    samples = []
    path = save_video([create_portrait(5, 1)] * 12, tmp_path / "still.avi", 4)
    scan = VideoScan(path, recognizer, samples.append).run_to_completion()
    assert [observation.seconds for observation in scan.observations] == pytest.approx(np.arange(12) / 4)
    assert {observation.track_id for observation in scan.observations} == {0}
    assert [sample.observation.seconds for sample in samples] == pytest.approx([0, 0.25, 0.5, 1.5, 2.5])
