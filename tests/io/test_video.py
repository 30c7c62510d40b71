import shutil
import socket
from fractions import Fraction
from itertools import product
from pathlib import Path
from types import SimpleNamespace

import av
import numpy as np
import pytest
from portability import get_supported_path_or_skip
from video_encoding import damage_file, encode_video

from ldmr_gui import InputError
from ldmr_gui.io.video import open_video, play_video
from ldmr_gui.io.video_conversion import FrameConverter
from ldmr_gui.io.video_formats import is_video
from ldmr_gui.utils.progress import NULL_PROGRESS

# H.264, with a keyframe every 10 frames. Frame n has the gray level 5 * n.
VARIABLE_RATE_PATH = Path(__file__).parent / "samples" / "variable-rate.mp4"
EXPECTED_TIMESTAMPS = np.r_[0:600:20, 600:2600:200, 2600:2800:20] / 1000


def decode_frame_index(frame):
    return round(frame.image.mean() / 5)


def test_iter_frames_yields_presentation_timestamps():
    with open_video(VARIABLE_RATE_PATH) as video:
        assert video.duration == pytest.approx(2.8)
        assert [frame.timestamp for frame in video.iter_frames()] == pytest.approx(EXPECTED_TIMESTAMPS)
        assert [decode_frame_index(frame) for frame in video.iter_frames()] == list(range(50))


def test_random_seeks_return_expected_frames():
    with open_video(VARIABLE_RATE_PATH) as video:
        for start_seconds in [0, 0, 2.78, *np.random.default_rng(0).uniform(0, 2.78, 40)]:
            frame = next(video.iter_frames(start_seconds))
            expected_index = np.searchsorted(EXPECTED_TIMESTAMPS, start_seconds)
            assert (decode_frame_index(frame), frame.timestamp) == (
                expected_index,
                pytest.approx(EXPECTED_TIMESTAMPS[expected_index]),
            )
        assert list(video.iter_frames(100)) == []


def test_interrupted_seek_skips_no_frame_of_next_read(tmp_path):
    images = [np.full((48, 64, 3), 5 * index, np.uint8) for index in range(30)]
    with open_video(encode_video(images, tmp_path / "a.mp4", "mpeg4", options={"bf": "2"})) as video:
        start_seconds = video.read_keyframe(19 / 30).timestamp
        indices = [round(30 * frame.timestamp) for frame in video.iter_frames(start_seconds)]
    assert indices == list(range(indices[0], 30))


def test_iter_frames_samples_by_time_interval():
    with open_video(VARIABLE_RATE_PATH) as video:
        assert [frame.timestamp for frame in video.iter_frames(interval_seconds=0.5)] == pytest.approx(
            [0, 0.5, 1, 1.6, 2, 2.6]
        )


def create_noise_images(frame_count):
    return np.random.default_rng(0).integers(0, 256, (frame_count, 48, 64, 3), np.uint8)


def read_first_image(path):
    with open_video(path) as video:
        return video.read_frame(0).image


def test_variable_rate_video_plays_at_frame_timestamps(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    clock.sleep = lambda seconds: setattr(clock, "now", clock.now + seconds + 1e-9)
    monkeypatch.setattr("ldmr_gui.io.video.time", clock)
    with open_video(VARIABLE_RATE_PATH) as video:
        display_times = [clock.now for _ in play_video(video, NULL_PROGRESS)]
        assert video.damaged_intervals == []
    assert display_times == pytest.approx(EXPECTED_TIMESTAMPS, abs=0.06)


def test_open_video_rejects_invalid_and_missing_files(tmp_path):
    (tmp_path / "a.mp4").write_text("no")
    for name, expected_message in [("a.mp4", "not a video"), ("gone.mp4", "does not exist")]:
        with pytest.raises(InputError, match=expected_message):
            read_first_image(tmp_path / name)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".m2ts", ".flv", ".avi", ".mpg", ".h264"])
def test_container_is_recognized_and_seeks_exactly(tmp_path, suffix):
    codec = "mpeg2video" if suffix in (".avi", ".mpg") else "libx264"
    path = encode_video(create_noise_images(40), tmp_path / f"a{suffix}", codec)
    assert is_video(path)
    assert is_video(shutil.copy(path, tmp_path / "no suffix")) == (suffix != ".h264")
    with open_video(path) as video:
        frames = list(video.iter_frames())
        assert np.diff([frame.timestamp for frame in frames]) == pytest.approx([1 / 30] * 39, abs=0.002)
        for index in [39, 0, 25, 9, 10, 38]:
            assert np.array_equal(video.read_frame(frames[index].timestamp).image, frames[index].image)
        assert np.array_equal(video.read_frame(100).image, frames[-1].image)
        assert video.damaged_intervals == []


def test_other_files_are_not_videos(tmp_path):
    contents = {"a.ts": b"export {};", "a.heic": b"\0\0\0\x18ftypheic", "a.m4a": b"\0\0\0\x18ftypmp42", "a": b"G" * 999}
    for name, content in contents.items():
        (tmp_path / name).write_bytes(content)
    assert not any(map(is_video, [tmp_path, *tmp_path.iterdir()]))


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".flv", ".avi"])
def test_reading_continues_past_damage_and_reports_it(tmp_path, suffix):
    path = encode_video(create_noise_images(40), tmp_path / f"a{suffix}", frame_rate=10)
    with open_video(damage_file(path, 0.4, 0.55)) as video:
        timestamps = [frame.timestamp for frame in video.iter_frames()]
        ((start, end),) = video.damaged_intervals
    assert timestamps[-1] >= 3.85
    assert 0.8 < start < 1.9 < end < 3.2


def test_failed_conversion_is_reported(monkeypatch):
    convert_frame = FrameConverter.convert_frame
    monkeypatch.setattr(
        FrameConverter, "convert_frame", lambda self, frame: None if frame.time == 1 else convert_frame(self, frame)
    )
    with open_video(VARIABLE_RATE_PATH) as video:
        assert len(list(video.iter_frames())) == 49
        assert video.describe_damage() == "frames are damaged or missing from 0:01.0 to 0:01.1"


@pytest.mark.parametrize(("degrees", "is_mirrored"), list(product([0, 90, 180, 270], [False, True])))
def test_display_matrix_is_applied(tmp_path, degrees, is_mirrored):
    image = np.zeros((48, 64, 3), np.uint8)
    image[:16, :32] = (200, 100, 50)
    path = encode_video(
        [image], tmp_path / "a.mp4", configure=lambda stream: stream.set_display_rotation(degrees, hflip=is_mirrored)
    )
    expected_image = np.rot90(image, degrees // 90)[:, :: -1 if is_mirrored else 1]
    assert np.abs(read_first_image(path) - expected_image.astype(float)).mean() < 3


@pytest.mark.parametrize(("ratio", "expected_shape"), [(Fraction(3, 2), (96, 48)), (Fraction(3, 4), (64, 64))])
def test_pixel_aspect_is_applied_before_rotation(tmp_path, ratio, expected_shape):
    def configure(stream):
        stream.cctx.sample_aspect_ratio = ratio
        stream.set_display_rotation(90)

    path = encode_video(create_noise_images(1), tmp_path / "a.mov", configure=configure)
    assert read_first_image(path).shape[:2] == expected_shape


@pytest.mark.parametrize(("transfer", "gray_signal", "white_signal"), [(16, 0.38, 0.58), (18, 0.38, 0.75)])
def test_hdr_reference_levels_are_tone_mapped(transfer, gray_signal, white_signal):
    # ITU-R BT.2408 gives the PQ and HLG signals of an 18% gray card (26 nits) and of reference white (203 nits).
    levels = np.round(255 * np.array([0, gray_signal, white_signal, 1])).astype(np.uint8)
    frame = av.VideoFrame.from_ndarray(np.tile(np.repeat(levels, 16)[:, None], (16, 1, 3)), format="rgb24")
    frame = frame.reformat(format="yuv420p10le")
    frame.color_trc = transfer
    frame.color_primaries = 9
    black, gray, white, peak = FrameConverter(frame, 1).convert_frame(frame)[8, 8::16].mean(axis=1)
    assert (black, gray) == pytest.approx((0, 255 * (26 / 203) ** (1 / 2.4)), abs=4)
    assert 215 < white < peak


@pytest.mark.parametrize("name", [b"caf\xe9.mp4", "Zoë 顔.MP4", "100%d.mp4", "http:a.mp4"])
def test_open_video_accepts_unusual_file_names(tmp_path, name):
    with open_video(shutil.copy(VARIABLE_RATE_PATH, get_supported_path_or_skip(tmp_path, name))) as video:
        assert len(list(video.iter_frames())) == 50


def test_playlist_opens_no_network_connection(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        address = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        (tmp_path / "a.mp4").write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{address}\n#EXT-X-ENDLIST\n")
        with pytest.raises(InputError, match="not a video"), open_video(tmp_path / "a.mp4"):
            pass
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_open_video_rejects_frames_above_pixel_limit(monkeypatch):
    monkeypatch.setattr("ldmr_gui.io.video_decoder.MAX_FRAME_PIXELS", 100)
    with pytest.raises(InputError, match="above the limit"), open_video(VARIABLE_RATE_PATH):
        pass
