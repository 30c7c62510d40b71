"""Demuxing, decoding and seeking with FFmpeg. Decoding continues past damage, and records its intervals."""

from collections.abc import Iterator
from itertools import chain
from math import inf
from typing import Any, BinaryIO

import av
from av.format import Flags as FormatFlags
from av.stream import Disposition

from ldmr_gui.utils.errors import InputError

MAX_FRAME_PIXELS = 8192 * 4352  # 8K
DEFAULT_FRAME_RATE = 30.0  # for files with no plausible frame rate
READ_BUFFER_BYTES = 256 * 1024  # each read acquires the GIL
MAX_FORWARD_DECODE_SECONDS = 0.5  # decoding up to a closer target is faster than seeking
MAX_CONSECUTIVE_DEMUX_ERRORS = 1000
MAX_DURATION_EXCESS_SECONDS = 10.0  # a timestamp further past the declared duration is corrupt
TRUNCATION_TOLERANCE_SECONDS = 1.0
DAMAGE_MERGE_SECONDS = 0.5
# These demuxers skip damage without an error. The values bound the distance between two intact packets.
MAX_PACKET_GAP_BYTES = {"matroska,webm": 256, "flv": 256, "nut": 1024, "asf": 32 * 1024}
CONTAINER_OPTIONS = {
    "protocol_whitelist": "none",  # otherwise a playlist with a video's suffix could open other files and URLs
    "fflags": "+sortdts",  # reads AVI by its index, so that the frames after damage keep their timestamps
}


class VideoDecoder:
    """A cursor over the frames of the main video stream of `file`. All times are seconds from the stream's start.

    Raises `InputError`, with a message that starts with `name`, if there is no decodable stream.
    """

    def __init__(self, file: BinaryIO, name: str) -> None:
        self._file = file
        self._name = name
        self.damaged_intervals: list[tuple[float, float]] = []
        """The sorted, disjoint (start, end) of the damage that decoding has reached."""
        self.frame: av.VideoFrame | None = None
        """The current frame. None before the first frame and after the last."""
        self.timestamp = 0.0
        """The presentation time of `frame`. It increases strictly between seeks."""
        self._target_seconds = 0.0
        """The target of the last seek. Frames before it are decoded only if later frames depend on them."""
        self._open_container()
        stream = self._stream
        self._has_timestamps = not self._container.format.flags & FormatFlags.no_timestamps.value
        container_rate = (stream.average_rate or stream.guessed_rate) if self._has_timestamps else None
        declared_rate = float(container_rate or stream.cctx.framerate or 0)
        self.frame_rate = declared_rate if 1 <= declared_rate <= 240 else DEFAULT_FRAME_RATE
        self.pixel_aspect_ratio = float(stream.sample_aspect_ratio or 1)
        self._time_base = float(stream.time_base)
        self._origin_seconds = (stream.start_time or 0) * self._time_base
        self.duration = self._get_declared_duration()
        self._start_decoding(self._iter_packets())

    def close(self) -> None:
        self._container.close()

    def decode_next_frame(self) -> None:
        """Advance `frame` and `timestamp`. At the end of the stream, `frame` is None."""
        self.frame = next(self._frames, None)

    def seek_keyframe(self, seconds: float) -> None:
        """Move to a frame at or before `seconds`, or to the first frame. Frames before `seconds` may be omitted."""
        max_distance_seconds = MAX_FORWARD_DECODE_SECONDS if self._has_timestamps else inf
        # The frames before an earlier seek's target may already have been skipped.
        if self.frame and seconds >= self._target_seconds and 0 <= seconds - self.timestamp < max_distance_seconds:
            self._target_seconds = seconds if self._has_timestamps else 0.0
            return
        # A container without an index seeks to an arbitrary packet, so retry earlier until a keyframe follows it.
        margin_seconds = 0.0
        while not (self._has_timestamps and self._try_seek(max(seconds - margin_seconds, 0), seconds)):
            if margin_seconds >= seconds or not self._has_timestamps:
                self._container.close()
                self._open_container()
                self._start_decoding(self._iter_packets())
                break
            margin_seconds = 2 * margin_seconds or 1.0
        self.decode_next_frame()

    def record_damage(self, start_seconds: float, end_seconds: float) -> None:
        """Add an interval to `damaged_intervals`, merged with those near it."""
        start = max(0.0, min(start_seconds, end_seconds))
        end = max(start + 1 / self.frame_rate, start_seconds, end_seconds)
        distant_intervals = []
        for other_start, other_end in self.damaged_intervals:
            if other_start - DAMAGE_MERGE_SECONDS <= end and start <= other_end + DAMAGE_MERGE_SECONDS:
                start, end = min(start, other_start), max(end, other_end)
            else:
                distant_intervals.append((other_start, other_end))
        self.damaged_intervals = sorted([*distant_intervals, (start, end)])

    def _open_container(self) -> None:
        self._file.seek(0)
        try:
            container = av.open(self._file, "r", container_options=CONTAINER_OPTIONS, buffer_size=READ_BUFFER_BYTES)
        except (av.FFmpegError, OSError) as error:
            raise InputError(f"{self._name} is not a video that can be played.") from error
        streams = [stream for stream in container.streams.video if not stream.disposition & Disposition.attached_pic]
        stream = max(
            (stream for stream in streams if stream.cctx is not None),
            key=lambda stream: (bool(stream.disposition & Disposition.default), stream.cctx.width),
            default=None,
        )
        if not stream:
            container.close()
            reason = "uses a codec that this platform's FFmpeg lacks" if streams else "has no video stream"
            raise InputError(f"{self._name} is not a video that can be played: it {reason}.")
        width, height = stream.cctx.width, stream.cctx.height
        if width * height > MAX_FRAME_PIXELS:
            container.close()
            raise InputError(
                f"{self._name} has frames of {width:,} × {height:,} pixels, which is above the limit of "
                f"{MAX_FRAME_PIXELS // 10**6} megapixels (8K)."
            )
        stream.cctx.options["max_pixels"] = str(MAX_FRAME_PIXELS)  # the size can change within a stream
        stream.cctx.thread_type = "AUTO"
        self._container = container
        self._stream = stream

    def _get_declared_duration(self) -> float | None:
        container, stream = self._container, self._stream
        if container.format.name == "avi" and stream.frames:  # FFmpeg shortens the duration of a truncated AVI file
            return stream.frames * self._time_base
        if container.duration_estimation_method == "bitrate":
            return None
        container_seconds = (container.duration or 0) / av.time_base
        if container.format.name == "matroska,webm":  # it declares the end time
            container_seconds -= self._origin_seconds
        seconds = (stream.duration or 0) * self._time_base or container_seconds
        return seconds if seconds > 0 else None

    def _to_seconds(self, ticks: int | None) -> float | None:
        """Convert a timestamp of the video stream, or return None if it is missing or corrupt."""
        if ticks is None or not self._has_timestamps:
            return None
        seconds = ticks * self._time_base - self._origin_seconds
        return seconds if abs(seconds) < (self.duration or inf) + MAX_DURATION_EXCESS_SECONDS else None

    def _get_packet_seconds(self, packet: av.Packet[Any]) -> float | None:
        return self._to_seconds(packet.dts if packet.pts is None else packet.pts)

    def _try_seek(self, seek_seconds: float, target_seconds: float) -> bool:
        """Seek to `seek_seconds`, and start decoding if a keyframe follows that is not after `target_seconds`."""
        try:
            self._container.seek(round((seek_seconds + self._origin_seconds) / self._time_base), stream=self._stream)
        except av.FFmpegError:
            return False
        self._start_decoding(iter(()), target_seconds)
        packets = self._iter_packets()
        for packet in packets:
            seconds = self._get_packet_seconds(packet)
            if seconds is not None and seconds > target_seconds + self._time_base / 2:
                break
            if seconds is not None and packet.is_keyframe:
                self._start_decoding(chain([packet], packets), target_seconds)
                self.timestamp = seconds - 1 / self.frame_rate
                return True
        return False

    def _start_decoding(self, packets: Iterator[av.Packet[Any]], target_seconds: float = 0.0) -> None:
        self.frame = None
        self.timestamp = -1 / self.frame_rate
        self._target_seconds = target_seconds
        self._has_keyframe = False
        self._error_seconds = -inf
        self._frames = self._iter_frames(packets)

    def _record_error(self, start_seconds: float, end_seconds: float) -> None:
        """Record damage, unless a seek or a recording that starts between keyframes explains the error."""
        if self._has_keyframe and max(start_seconds, end_seconds) >= self._target_seconds:
            self._error_seconds = max(start_seconds, end_seconds)
            self.record_damage(start_seconds, end_seconds)

    def _iter_packets(self) -> Iterator[av.Packet[Any]]:
        """Yield the video packets from the current position. Record the data that is lost or missing at the end."""
        max_gap_bytes = MAX_PACKET_GAP_BYTES.get(self._container.format.name, inf)
        video_seconds: float | None = None
        end_seconds = 0.0  # of all streams, because the declared duration may be that of the audio
        start_offset: int | None = None
        end_offset = inf
        has_skipped_data = False
        for packet in self._iter_demuxed_packets():
            if packet is None:
                self._record_error(self.timestamp, video_seconds or self.timestamp)
                continue
            if packet.pos is not None and packet.pos != start_offset:  # the packets of a laced block share one
                has_skipped_data |= packet.pos - end_offset > max_gap_bytes
                start_offset = packet.pos
                end_offset = packet.pos
            end_offset += packet.size + sum(side_data.data_size for side_data in packet.iter_sidedata())
            ticks = packet.dts if packet.pts is None else packet.pts
            end_seconds = max(end_seconds, ((ticks or 0) + (packet.duration or 0)) * float(packet.time_base))
            if packet.stream_index != self._stream.index:
                continue
            seconds = self._get_packet_seconds(packet)
            if seconds is not None:
                if has_skipped_data and seconds - (video_seconds or 0) > 1.5 / self.frame_rate:
                    self.record_damage(video_seconds or 0, seconds)
                    self._error_seconds = seconds
                video_seconds = max(seconds, video_seconds or 0)
            has_skipped_data = False
            yield packet
        if self.duration and end_seconds < self.duration - TRUNCATION_TOLERANCE_SECONDS:
            self._record_error(video_seconds or self.timestamp, self.duration)

    def _iter_demuxed_packets(self) -> Iterator[av.Packet[Any] | None]:
        """Yield the non-empty packets of all streams, and None for each error."""
        error_count = 0
        while error_count < MAX_CONSECUTIVE_DEMUX_ERRORS:
            try:
                for packet in self._container.demux():
                    if packet.size:
                        error_count = 0
                        yield packet
                return
            except av.FFmpegError, OSError:
                error_count += 1
                yield None

    def _iter_frames(self, packets: Iterator[av.Packet[Any]]) -> Iterator[av.VideoFrame]:
        """Decode `packets`, and set `timestamp` before yielding each frame."""
        codec_context = self._stream.cctx
        seconds = self.timestamp
        for packet in chain(packets, [None]):  # None drains the decoder
            if packet is not None:
                self._has_keyframe |= packet.is_keyframe
                packet_seconds = self._get_packet_seconds(packet)
                seconds = self.timestamp if packet_seconds is None else packet_seconds
                is_unneeded = packet.pts is not None and (
                    max(seconds, self.timestamp) < self._target_seconds - 2 / self.frame_rate
                )
                codec_context.skip_frame = "NONREF" if is_unneeded else "DEFAULT"
                if packet.is_corrupt:
                    self._record_error(seconds, seconds)
            try:
                frames = codec_context.decode(packet)
            except av.FFmpegError:
                self._record_error(self.timestamp, seconds)
                continue
            for frame in frames:
                self._advance_timestamp(frame)
                yield frame

    def _advance_timestamp(self, frame: av.VideoFrame) -> None:
        previous_seconds = self.timestamp
        seconds = self._to_seconds(frame.best_effort_timestamp)
        if seconds is None or seconds <= previous_seconds:  # the timestamps of concatenated recordings restart
            seconds = previous_seconds + 1 / self.frame_rate
        self.timestamp = max(seconds, 0.0)
        if frame.is_corrupt or frame.decode_error_flags:
            self._record_error(previous_seconds, seconds)
        elif (
            seconds - previous_seconds > 1.5 / self.frame_rate
            and abs(previous_seconds - self._error_seconds) <= DAMAGE_MERGE_SECONDS
        ):  # after an error, a decoder may drop frames until the next keyframe without reporting them
            self.record_damage(previous_seconds, seconds)
