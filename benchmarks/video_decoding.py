"""Time opening, reading and seeking 1080p video: python benchmarks/video_decoding.py [VIDEO ...]

Without arguments, it encodes an SDR clip (H.264) and an HDR clip (10-bit HEVC with HLG) with a phone's bit rate.
"""

import argparse
import time
from pathlib import Path

import harness  # isort: skip
import av
import cv2
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc
from scenes import iter_moving_frames, read_demo_face

from ldmr_gui.io.video import open_video

FRAME_RATE = 30
CLIP_SECONDS = 3
BIT_RATE = 10_000_000
SEEK_COUNT = 12


def encode_clip(is_hdr):
    """Write a clip with one keyframe per second, and return its path."""
    path = harness.TEMP_DIRECTORY / ("hdr.mov" if is_hdr else "sdr.mp4")
    rng = np.random.default_rng(0)
    options = {"preset": "ultrafast", "x265-params": "log-level=none"} if is_hdr else {"preset": "veryfast"}
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx265" if is_hdr else "libx264", FRAME_RATE, options=options)
        codec = stream.cctx
        codec.width, codec.height = 1920, 1080
        codec.gop_size = FRAME_RATE
        codec.bit_rate = BIT_RATE
        if is_hdr:
            codec.pix_fmt = "yuv420p10le"
            codec.color_trc = ColorTrc.ARIB_STD_B67
            codec.color_primaries = ColorPrimaries.BT2020
        for image in iter_moving_frames([read_demo_face(2, 1)], CLIP_SECONDS * FRAME_RATE):
            noisy_image = cv2.add(image, rng.integers(0, 8, image.shape, np.uint8))
            container.mux(stream.encode(av.VideoFrame.from_ndarray(cv2.resize(noisy_image, (1920, 1080)), "rgb24")))
        container.mux(stream.encode())
    return path


def time_video(path):
    """Print the elapsed time and the CPU time of all threads, which other processes do not inflate."""
    for clock_name, read_clock in [("elapsed", time.perf_counter), ("CPU", time.process_time)]:
        start_time = read_clock()
        with open_video(path) as video:
            video.read_frame(0)
            open_seconds = read_clock() - start_time
            start_time = read_clock()
            timestamps = [frame.timestamp for frame in video.iter_frames()]
            frame_seconds = (read_clock() - start_time) / len(timestamps)
            seek_seconds = []
            for timestamp in np.random.default_rng(0).choice(timestamps, SEEK_COUNT):
                start_time = read_clock()
                video.read_frame(timestamp)
                seek_seconds.append(read_clock() - start_time)
        print(
            f"{path.name}, {clock_name}: first frame {open_seconds:.2f} s, {1000 * frame_seconds:.1f} ms per frame, "
            f"seek {np.median(seek_seconds):.2f} s (slowest {max(seek_seconds):.2f} s)"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("videos", nargs="*", type=Path)
    for path in parser.parse_args().videos or map(encode_clip, (False, True)):
        time_video(path)


if __name__ == "__main__":
    main()
