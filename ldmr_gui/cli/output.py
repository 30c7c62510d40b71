"""Terminal output: progress bars, warnings, and predictions as tables or JSON Lines."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from typing import Any, Self

from tqdm import tqdm

from ldmr_gui.classifiers.result import format_confidence
from ldmr_gui.gallery.labels import ResolvedLabel
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.pages import format_page_name
from ldmr_gui.io.video import format_timestamp
from ldmr_gui.utils.progress import Progress


class TerminalProgress(Progress):
    """A context manager that shows a progress bar on stderr after 0.5 s, if stderr is a terminal."""

    def __enter__(self) -> Self:
        # tqdm's remaining time is left out: it assumes that all steps of all phases take equally long.
        bar_format = "{desc} |{bar}| {n_fmt}/{total_fmt} [{elapsed}]"
        self._bar = tqdm(disable=None, leave=False, delay=0.5, bar_format=bar_format)
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.close()

    def report_step(self, completed_count: int, total_count: int, message: str = "") -> None:
        self._bar.total = total_count or None
        self._bar.desc = message
        self._bar.update(completed_count - self._bar.n)


def escape_control_characters(text: object) -> str:
    """Escape the control characters in `str(text)`, so that a file name cannot inject terminal escape sequences."""
    return "".join(
        ascii(character)[1:-1] if character < " " or "\x7f" <= character <= "\x9f" else character
        for character in str(text)
    )


def print_warning(message: str) -> None:
    """Print `message` to stderr without corrupting an active progress bar."""
    tqdm.write(f"ldmr: {escape_control_characters(message)}", sys.stderr)


def create_location_record(crop: Crop, page: int) -> dict[str, Any]:
    """Return the JSON fields that locate a face: "crop", rounded to four decimals, and "page" from page 2 on."""
    crop_record = {name: round(value, 4) for name, value in asdict(crop).items()}
    return {"crop": crop_record, "page": page} if page > 1 else {"crop": crop_record}


def create_face_record(label: ResolvedLabel, crop: Crop, page: int = 1) -> dict[str, Any]:
    """Return the JSON fields of one face."""
    return {
        "person": label.candidate,
        "match": label.is_match,
        "confidence": round(label.confidence, 4),
        "source": "user" if label.is_overridden else "guess",
        **create_location_record(crop, page),
    }


def print_predictions(records: Iterable[dict[str, Any]], as_json: bool) -> int:
    """Print `records` as JSON Lines or as a table. Return 1 if any has an "error", otherwise 0.

    Each record has "probe", and either "error" or the fields of `create_face_record`.
    """
    has_failure = False
    for index, record in enumerate(records):
        if not as_json and index == 0:
            tqdm.write(f"{'Best candidate':<24} {'Match':<5} {'Confidence':>10}  Probe")
        tqdm.write(json.dumps(record) if as_json else _format_table_row(record))
        has_failure |= "error" in record
    return int(has_failure)


def print_clusters(records: Sequence[dict[str, Any]], as_json: bool) -> int:
    """Print `records` as JSON Lines, or as a row per face sorted by cluster. Return 1 on any "error", otherwise 0."""
    if as_json:
        return print_predictions(records, as_json)
    error_records = [record for record in records if "error" in record]
    rows = []
    for record in records:
        if "error" in record:
            continue
        faces = [record, *record["other_faces"]]
        for face_number, face in enumerate(faces, 1):
            face_suffix = f" (face {face_number} of {len(faces)})" if len(faces) > 1 else ""
            rows.append((face["group"], format_page_name(record["probe"], face.get("page", 1)) + face_suffix))
    rows.sort(key=lambda row: (row[0] is None, row[0]))
    print("Group  Image")
    for cluster_index, text in [*rows, *(("-", f"{record['probe']}: {record['error']}") for record in error_records)]:
        print(escape_control_characters(f"{'alone' if cluster_index is None else cluster_index:>5}  {text}"))
    return int(bool(error_records))


def _format_table_row(record: dict[str, Any]) -> str:
    if "error" in record:
        return escape_control_characters(f"{'-':<24} {'-':<5} {'-':>10}  {record['probe']}: {record['error']}")
    other_people = ", ".join(face["person"] if face["match"] else "unknown" for face in record.get("other_faces", ()))
    confidence = "by you" if record["source"] == "user" else format_confidence(record["confidence"])
    row = f"{record['person']:<24} {'yes' if record['match'] else 'no':<5} {confidence:>10}"
    row += f"  {format_page_name(record['probe'], record.get('page', 1))}"
    if "start" in record:
        row += f" {format_timestamp(record['start'], 1)} to {format_timestamp(record['end'], 1)}"
    if other_people:
        row += f" (also: {other_people})"
    return escape_control_characters(row)
