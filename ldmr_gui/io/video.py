"""Reading video files as upright RGB frames with presentation timestamps."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError, describe_error
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

if TYPE_CHECKING:
    from av import VideoFrame

    from ldmr_gui.io.video_conversion import FrameConverter
    from ldmr_gui.io.video_decoder import VideoDecoder

TIME_TOLERANCE_SECONDS = 1e-4  # much shorter than a frame, and much longer than a rounding error
POLL_INTERVAL_SECONDS = 0.05  # the maximum delay before a waiting stream notices cancellation
MAX_GAP_WAIT_SECONDS = 0.5  # playback skips a longer gap that damage caused
MAX_LISTED_INTERVALS = 5


@dataclass(frozen=True, eq=False)
class Frame:
    """A video or camera frame, with its `timestamp` in seconds."""

    image: ImageArray
    """RGB with square pixels, with shape (height, width, 3). It is upright, and never mirrored."""
    timestamp: float
    video_duration: float | None = None
    """In seconds. None for a camera, or for a file that declares no duration."""


def format_timestamp(seconds: float, decimals: int = 0) -> str:
    """Format `seconds` as in 2:05 or 1:02:05.3, truncated to `decimals` digits."""
    whole_seconds, fraction_digits = divmod(int(seconds * 10**decimals + TIME_TOLERANCE_SECONDS), 10**decimals)
    hours, minutes = divmod(whole_seconds // 60, 60)
    text = f"{hours}:{minutes:02}:{whole_seconds % 60:02}" if hours else f"{minutes}:{whole_seconds % 60:02}"
    return f"{text}.{fraction_digits:0{decimals}}" if decimals else text


@contextmanager
def open_video(path: Path) -> Generator[VideoReader]:
    """Open `path` and yield its reader, which is not thread-safe. Raise `InputError` if it cannot be decoded."""
    from ldmr_gui.io.video_conversion import FrameConverter
    from ldmr_gui.io.video_decoder import VideoDecoder

    if not path.is_file():
        raise InputError(f"The video {path} does not exist.")
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(f"The video {path} cannot be read: {describe_error(error).lower()}.") from error
    with file, closing(VideoDecoder(file, path.name)) as decoder:
        decoder.decode_next_frame()
        if not decoder.frame:
            raise InputError(f"{path.name} is not a video that can be played.")
        yield VideoReader(decoder, FrameConverter(decoder.frame, decoder.pixel_aspect_ratio))


class VideoReader:
    """A seekable frame reader that continues past damage. Create one with `open_video`."""

    def __init__(self, decoder: VideoDecoder, converter: FrameConverter) -> None:
        self._decoder = decoder
        self._converter = converter
        self.frame_rate = decoder.frame_rate
        """The average number of frames per second."""
        self.duration = decoder.duration
        """The declared duration in seconds. Browser recordings have none, and a truncated file overstates it."""
        self.has_orientation_tag = converter.has_orientation_tag
        """Whether the file's display matrix rotates or mirrors its frames."""

    @property
    def damaged_intervals(self) -> list[tuple[float, float]]:
        """The (start, end), in seconds, of each interval read so far whose frames are missing or corrupt."""
        return self._decoder.damaged_intervals

    def describe_damage(self) -> str:
        """Return a clause that lists `damaged_intervals`, or "" if there is none."""
        intervals = self.damaged_intervals
        texts = [
            f"from {format_timestamp(start, 1)} to {format_timestamp(end + 0.099, 1)}"  # rounds the end up
            for start, end in intervals[:MAX_LISTED_INTERVALS]
        ]
        if len(intervals) > MAX_LISTED_INTERVALS:
            texts.append(f"and {len(intervals) - MAX_LISTED_INTERVALS:,} more")
        return f"frames are damaged or missing {', '.join(texts)}" if texts else ""

    def rotate_clockwise(self, quarter_turn_count: int) -> None:
        """Rotate all frames that are read from now on by `quarter_turn_count` times 90°."""
        self._converter.rotate_clockwise(quarter_turn_count)

    def iter_frames(
        self, start_seconds: float = 0.0, interval_seconds: float = 0.0, progress: Progress = NULL_PROGRESS
    ) -> Iterator[Frame]:
        """Yield frames from the first at or after `start_seconds`: one per `interval_seconds`, or all if 0.

        Skipped frames are decoded, because later frames depend on them, but not converted. Call again to seek.
        """
        next_timestamp = start_seconds
        for decoded_frame, timestamp in self._iter_decoded_frames(start_seconds, progress):
            lateness_seconds = timestamp - next_timestamp + TIME_TOLERANCE_SECONDS
            if lateness_seconds >= 0 and (frame := self._convert_frame(decoded_frame, timestamp)):
                yield frame
                if interval_seconds:
                    next_timestamp += interval_seconds * (1 + lateness_seconds // interval_seconds)

    def read_frame(self, timestamp: float, progress: Progress = NULL_PROGRESS) -> Frame:
        """Return the first frame at or after `timestamp`, or the last frame if there is none."""
        frame = next(self.iter_frames(timestamp, progress=progress), None)
        start_seconds = min(timestamp, self._decoder.timestamp)
        lookback_seconds = 0.25
        while not frame:
            for decoded_frame, seconds in deque(self._iter_decoded_frames(start_seconds, progress), maxlen=1):
                frame = self._convert_frame(decoded_frame, seconds)
            if not frame and start_seconds <= 0:
                raise InputError("No frame of the video can be read.")
            start_seconds = max(start_seconds - lookback_seconds, 0)
            lookback_seconds *= 2
        return frame

    def read_keyframe(self, timestamp: float) -> Frame | None:
        """Return a frame at or before `timestamp` that is fast to decode, or None if it is damaged."""
        return next((self._convert_frame(*item) for item in self._iter_decoded_frames(timestamp, NULL_PROGRESS)), None)

    def _iter_decoded_frames(self, start_seconds: float, progress: Progress) -> Iterator[tuple[VideoFrame, float]]:
        """Yield (frame, timestamp) from a frame at or before `start_seconds` to the end."""
        decoder = self._decoder
        decoder.seek_keyframe(max(start_seconds, 0))
        while decoder.frame:
            progress.report_step(int(decoder.timestamp), int(self.duration or 0))
            yield decoder.frame, decoder.timestamp
            decoder.decode_next_frame()

    def _convert_frame(self, decoded_frame: VideoFrame, timestamp: float) -> Frame | None:
        """Return the converted frame. If the conversion fails, record the frame as damaged and return None."""
        image = self._converter.convert_frame(decoded_frame)
        if image is None:
            self._decoder.record_damage(timestamp, timestamp)
            return None
        return Frame(image, timestamp, self.duration)


def play_video(video: VideoReader, progress: Progress, start_seconds: float = 0.0) -> Generator[Frame]:
    """Yield each frame of `video` at its timestamp. After a stall or a gap, playback resumes at normal speed."""
    playback_origin = float("-inf")
    previous_timestamp = start_seconds
    for frame in video.iter_frames(start_seconds, progress=progress):
        if frame.timestamp - previous_timestamp > MAX_GAP_WAIT_SECONDS and any(
            start < frame.timestamp and previous_timestamp < end for start, end in video.damaged_intervals
        ):
            playback_origin = float("-inf")
        previous_timestamp = frame.timestamp
        playback_origin = max(playback_origin, time.monotonic() - frame.timestamp - 1 / video.frame_rate)
        due_time = playback_origin + frame.timestamp
        while (remaining_seconds := due_time - time.monotonic()) > 0:
            time.sleep(min(remaining_seconds, POLL_INTERVAL_SECONDS))
            progress.report_step(int(frame.timestamp), int(video.duration or 0))
        yield frame
