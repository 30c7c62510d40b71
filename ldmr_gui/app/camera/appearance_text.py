"""The text of an appearance, which the timeline and the appearance log share."""

from datetime import datetime

from ldmr_gui.classifiers.result import format_confidence
from ldmr_gui.io.video import format_timestamp
from ldmr_gui.tracking.appearance_log import EntryLabel, NameSource
from ldmr_gui.tracking.appearances import Appearance


def format_interval(appearance: Appearance, is_camera: bool = False) -> str:
    """Return the start and end of `appearance`: local times for a camera, and positions for a video."""
    start, end = (
        f"{datetime.fromtimestamp(seconds):%H:%M:%S}" if is_camera else format_timestamp(seconds, 1)
        for seconds in (appearance.start, appearance.end)
    )
    return f"{start} to {end}"


def format_status(appearance: Appearance, label: EntryLabel) -> str:
    """Return the confidence of a predicted `label`, or else what determined it."""
    if label.source is NameSource.USER:
        return "✓ by you"
    if label.source is NameSource.SIMILARITY:
        return "similar face"
    confidence = format_confidence(appearance.confidence)
    return confidence if label.is_match else f"no match ({confidence})"


def format_entry(appearance: Appearance, label: EntryLabel, is_camera: bool = False) -> str:
    """Return a description of `appearance` in three lines, for tooltips and screen readers."""
    confidence = format_confidence(appearance.confidence)
    candidate_text = f"The best candidate is {appearance.person}, with {confidence} confidence."
    explanation = {
        NameSource.PREDICTION: f"{confidence} confidence" if label.is_match else f"No match. {candidate_text}",
        NameSource.USER: f"Labeled by you. {candidate_text}",
        NameSource.SIMILARITY: "Similar to an unknown person whom you labeled.",
    }[label.source]
    return f"{label.name}\n{format_interval(appearance, is_camera)}\n{explanation}"
