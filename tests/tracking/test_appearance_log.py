"""The log's numbering, corrections and memory limits, on synthetic observations at four frames per second."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from ldmr_gui import Crop
from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.io.video import Frame
from ldmr_gui.recognition.prediction import FacePrediction
from ldmr_gui.tracking import appearance_log, reidentification
from ldmr_gui.tracking.appearance_log import AppearanceLog
from ldmr_gui.tracking.appearances import segment_observations
from ldmr_gui.tracking.camera_log import CameraLogRecorder
from ldmr_gui.tracking.live_recognizer import TrackedFace
from ldmr_gui.tracking.observations import FaceObservation, FaceSample
from ldmr_gui.tracking.reidentification import AppearanceClusterer
from ldmr_gui.tracking.snapshots import SNAPSHOT_CROP, FaceSnapshot, SnapshotStore, exclude_other_faces
from ldmr_gui.tracking.video_log import VideoLogBuilder

SIGNATURES = dict(zip("abstuvw", np.eye(64, dtype=np.float32), strict=False))
SIMILARITY = SimpleNamespace(threshold=0.6, has_network=True, compute_scores=np.inner)
GAP = " " * 12


def iter_frames(timelines):
    """Yield the timestamp and the observations of each frame.

    Each of `timelines` is one position, with one character per frame. a and b are enrolled people, A is a with a low
    confidence, s to w are impostors, ~ is an occlusion, and a space is no face, which ends the track.
    """
    rng = np.random.default_rng(0)
    for index, symbols in enumerate(zip(*timelines, strict=True)):
        yield (
            index / 4,
            [
                FaceObservation(
                    index / 4,
                    Crop(0.2 + 0.5 * position, 0.5, 0.2, 0.3),
                    Prediction(symbol, 0.999) if symbol in "ab" else Prediction("a", 0.3),
                    SIGNATURES.get(symbol.lower(), rng.normal(0, 1 / 16, 64).astype(np.float32)),
                    2 * timelines[position][:index].count(" ") + position,
                    float(rng.random()),
                )
                for position, symbol in enumerate(symbols)
                if symbol != " "
            ],
        )


def record_camera(*timelines):
    """Return the camera's log and its recorder, which must stay alive to own the snapshots."""
    log = AppearanceLog(is_camera=True)
    recorder = CameraLogRecorder(log, SIMILARITY)
    for seconds, observations in iter_frames(timelines):
        faces = [
            TrackedFace(item.track_id, item.crop, FacePrediction.from_result(item.prediction, item.crop))
            for item in observations
        ]
        recorder.record_frame(seconds, faces, 0.95)
        for observation in observations:
            recorder.record_snapshot(FaceSnapshot(observation, b"image", b"thumbnail"))
    recorder.end_tracks()
    return log, recorder


def create_video_scanner(log):
    """Return a function that scans timelines into `log`, each time as another scan of the same video."""
    builder = VideoLogBuilder("a.mp4")
    clusterer = AppearanceClusterer(SIMILARITY)

    def scan_timelines(*timelines):
        observations = [item for _, frame_observations in iter_frames(timelines) for item in frame_observations]
        segments = segment_observations(SimpleNamespace(observations=observations, similarity=SIMILARITY))
        log.replace_entries(builder.build_entries(segments, clusterer))

    return scan_timelines


def get_names(log):
    return " ".join(log.resolve_label(entry).name.replace("Unknown ", "?") for entry in log.list_entries())


@pytest.mark.parametrize(
    ("timelines", "expected"),
    [
        ([f"ssssss{GAP}tttttt{GAP}aaaa{GAP}ssssss{GAP}tttttt"], "?1 ?2 a ?1 ?2"),
        (["ssssss  ssssss"], "?1"),
        (["aaaa   aaaa"], "a"),
        (["aaaa~~~~aaaa"], "a"),
        (["aaaabbbbaaaa"], "a b a"),
        (["ssssssssttttttttaaaaaa"], "?1 ?2 a"),
        (["aaaassssssssssssss"], "a ?1"),
        (["aaaassss"], "a ?1"),
        (["ssssssssssss", "  ssssssss  "], "?1 ?2"),
        (["aaaaaaaa", "  s     "], "a"),
    ],
)
def test_camera_and_video_logs_list_the_same_people(timelines, expected):
    camera_log, _ = record_camera(*timelines)
    video_log = AppearanceLog()
    create_video_scanner(video_log)(*timelines)

    assert get_names(video_log) == expected
    assert get_names(camera_log) == expected
    for camera_entry, video_entry in zip(camera_log.list_entries(), video_log.list_entries(), strict=True):
        assert camera_entry.appearance.start == pytest.approx(video_entry.appearance.start, abs=0.25)
        assert camera_entry.appearance.end == pytest.approx(video_entry.appearance.end, abs=0.5)


def test_camera_entry_becomes_match_when_face_is_identified_late():
    log, _ = record_camera("AAAAAAAAaaaa")
    (entry,) = log.list_entries()
    assert (entry.appearance.match, entry.appearance.start, entry.appearance.end) == (True, 0, 2.75)
    assert entry.appearance.confidence == pytest.approx(0.999)


def test_camera_lists_match_without_samples_and_uses_samples_that_precede_their_track():
    log = AppearanceLog(is_camera=True)
    recorder = CameraLogRecorder(log, SIMILARITY)
    ((_, (first, second)),) = iter_frames(["a", "b"])
    recorder.record_snapshot(FaceSnapshot(second, b"image", b"thumbnail"))
    faces = [
        TrackedFace(item.track_id, item.crop, FacePrediction.from_result(item.prediction, item.crop))
        for item in (first, second)
    ]
    recorder.record_frame(0.1, faces, 0.95)
    assert get_names(log) == "a b"
    assert [entry.thumbnail_jpeg for entry in log.list_entries()] == [b"", b"thumbnail"]


def test_camera_without_network_splits_unknown_face_only_after_tracker_reports_change():
    for changed_seconds, expected in [(None, "?1"), (2, "?1 ?2")]:
        log = AppearanceLog(is_camera=True)
        recorder = CameraLogRecorder(log, SimpleNamespace(**vars(SIMILARITY) | {"has_network": False}))
        for seconds, (item,) in iter_frames(["sssssssstttttttt"]):
            prediction = None if seconds == changed_seconds else FacePrediction.from_result(item.prediction, item.crop)
            recorder.record_frame(seconds, [TrackedFace(item.track_id, item.crop, prediction)], 0.95)
            recorder.record_snapshot(FaceSnapshot(item, b"image", b"thumbnail"))
        assert get_names(log) == expected


def test_enrollment_snapshots_come_from_every_appearance_of_one_person():
    log, _recorder = record_camera(f"~sssssss~~ssttttttttt{GAP}ssssssss")
    first_entry, _, last_entry = log.list_entries()
    observations = [snapshot.observation for snapshot in log.select_enrollment_snapshots(first_entry)]

    assert [observation.signature.argmax() for observation in observations] == [2] * 6
    assert {observation.seconds >= last_entry.appearance.start for observation in observations} == {False, True}
    assert observations == sorted(observations, key=lambda observation: -observation.quality)


def test_corrections_and_numbers_survive_partial_scans_and_splits():
    log = AppearanceLog()
    scan_timelines = create_video_scanner(log)
    scan_timelines(f"ssss{GAP}tttt{GAP}aaaaaaaaaaaaaaaaaaaaaa")
    log.apply_corrections(log.create_corrections(log.list_entries()[2], "Ada"))

    scan_timelines("")
    assert get_names(log) == "Ada"
    scan_timelines(f"bbbb{GAP}tttt{GAP}aaaa")
    assert get_names(log) == "b ?2 Ada"
    scan_timelines(f"bbbb{GAP}tttt{GAP}aaaaa{GAP}aaaaa")
    assert get_names(log) == "b ?2 Ada Ada"


def test_cluster_correction_applies_to_later_entries_and_is_reversible():
    log = AppearanceLog()
    scan_timelines = create_video_scanner(log)
    scan_timelines(f"ssss{GAP}aaaa{GAP}ssss{GAP}aaaa")
    corrections = log.create_corrections(log.list_entries()[0], "Sam")
    inverse_corrections = log.get_inverse_corrections(corrections)
    log.apply_corrections(corrections)
    log.apply_corrections(log.create_corrections(log.list_entries()[1], ""))
    scan_timelines(f"ssss{GAP}aaaa{GAP}ssss{GAP}aaaa{GAP}ssss")

    assert [(row[1], row[2], row[3], row[7]) for row in log.iter_csv_rows()] == [
        ("name", "match", "confidence", "source"),
        ("Sam", True, "", "user"),
        ("Unknown 2", False, "", "user"),
        ("Sam", True, "", "user"),
        ("a", True, 0.996, "guess"),
        ("Sam", True, "", "similarity"),
    ]
    log.apply_corrections(inverse_corrections)
    assert get_names(log) == "?1 ?2 ?1 a ?1"


def test_camera_log_evicts_oldest_uncorrected_entries_and_clusters(monkeypatch):
    monkeypatch.setattr(appearance_log, "MAX_CAMERA_ENTRY_COUNT", 3)
    monkeypatch.setattr(reidentification, "MAX_CLUSTER_COUNT", 2)
    log, _ = record_camera(GAP.join(symbol * 6 for symbol in "stuvst"))
    assert (get_names(log), log.evicted_count) == ("?4 ?5 ?6", 3)

    entry = log.list_entries()[0]
    log.apply_corrections(log.create_corrections(entry, "Vic"))
    log.set_entry(replace(log.list_entries()[-1], entry_id=appearance_log.create_entry_id()))
    assert get_names(log) == "Vic ?6 ?6"


def test_snapshot_store_stays_within_budget_and_retains_best_snapshots():
    store = SnapshotStore(max_bytes=500_000)
    observations = [frame_observations[0] for _, frame_observations in iter_frames(["s" * 8])]
    for key in range(400):
        for observation in observations:
            store.add_snapshots(key, [FaceSnapshot(observation, bytes(744), b"")])
            assert store.byte_count <= 500_000

    qualities = sorted((observation.quality for observation in observations), reverse=True)
    assert [snapshot.observation.quality for snapshot in store.get_snapshots(399)] == qualities[:5]
    assert [snapshot.observation.quality for snapshot in store.get_snapshots(300)] == qualities[:1]
    assert store.get_snapshots(0) == []
    assert exclude_other_faces(store.get_snapshots(0), SIMILARITY) == []


def test_snapshot_has_face_at_snapshot_crop_and_omits_rest_of_frame():
    image = np.full((480, 640, 3), (0, 0, 255), np.uint8)
    image[100:380, 200:440] = 0
    image[180:300, 268:372] = (255, 0, 0)
    observation = FaceObservation(0, Crop(0.5, 0.5, 104 / 640, 120 / 480), Prediction("a", 0), SIGNATURES["a"])
    pixels = FaceSnapshot.from_sample(FaceSample(observation, None, Frame(image, 0))).decode_image()

    is_red = pixels[..., 0] > 128
    assert is_red.any(1).mean() == pytest.approx(SNAPSHOT_CROP.height, abs=0.02)
    assert is_red.any(0).mean() == pytest.approx(SNAPSHOT_CROP.width, abs=0.02)
    assert pixels[..., 2].max() < 128


def test_correction_applies_to_entry_that_was_matched_after_it_was_read():
    log, _ = record_camera("ssssssss")
    (entry,) = log.list_entries()
    log.set_entry(replace(entry, appearance=replace(entry.appearance, match=True)))

    log.apply_corrections(log.create_corrections(entry, "Sam"))

    assert get_names(log) == "Sam"
