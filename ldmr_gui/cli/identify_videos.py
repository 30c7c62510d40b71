"""The output records of `ldmr identify` for videos, and their appearance log."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from ldmr_gui.cli.output import TerminalProgress, create_face_record, print_warning
from ldmr_gui.face_analysis.extraction import NO_FACE_REASON
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.tracking_similarity import TrackingSimilarity
from ldmr_gui.gallery.labels import ResolvedLabel
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.tracking.appearance_log import AppearanceLog
from ldmr_gui.tracking.appearances import Segment, segment_observations
from ldmr_gui.tracking.frame_sampling import VideoScan
from ldmr_gui.tracking.reidentification import AppearanceClusterer
from ldmr_gui.tracking.video_log import VideoLogBuilder
from ldmr_gui.utils.atomic_files import write_csv
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.provenance import Provenance


class AppearanceLogWriter:
    """Collects the appearances of all videos in one log, so that an unknown person has one number in all of them."""

    def __init__(self, path: Path, models: Models, provenance: Provenance) -> None:
        self._path = path
        self._provenance = provenance
        self._log = AppearanceLog()
        self._clusterer = AppearanceClusterer(TrackingSimilarity(models))
        self._video_count = 0

    def add_video(self, video_path: Path, segments: Sequence[Segment]) -> None:
        """Append an entry for each of `segments`."""
        self._video_count += 1
        for entry in VideoLogBuilder(str(video_path)).build_entries(segments, self._clusterer):
            self._log.set_entry(entry)

    def write_log(self) -> None:
        """Write the entries in the order of their videos. If no video was read, warn and leave the file unchanged."""
        if self._video_count:
            rows = self._log.iter_csv_rows(self._log.entries.values())
            write_csv(self._path, self._provenance.append_csv_columns(rows))
        else:
            print_warning(f"{self._path} was not written: --log lists appearances in videos, and no video was read")


def iter_video_records(
    video_paths: Iterable[Path], recognizer: Recogniser, threshold: float, log_writer: AppearanceLogWriter | None
) -> Iterator[dict[str, Any]]:
    """Yield a JSON record per appearance in each video, and an "error" record if it is damaged or has no face.

    `log_writer` receives the appearances, and writes its file after the last video.
    """
    for path in video_paths:
        probe_record = {"probe": str(path)}
        try:
            with TerminalProgress() as progress:
                scan = VideoScan(path, recognizer).run_to_completion(progress)
        except InputError as error:
            yield probe_record | {"error": str(error)}
            continue
        if scan.damage_warning:
            yield probe_record | {"error": scan.damage_warning}
        if not scan.observations:
            yield probe_record | {"error": NO_FACE_REASON}
        segments = segment_observations(scan, threshold)
        if log_writer:
            log_writer.add_video(path, segments)
        for appearance, _ in segments:
            face_record = create_face_record(
                ResolvedLabel(appearance.person, appearance.match, appearance.confidence), appearance.crop
            )
            yield {
                **probe_record,
                "start": round(appearance.start, 3),
                "end": round(appearance.end, 3),
                **face_record,
                "other_faces": [],
            }
    if log_writer:
        log_writer.write_log()
