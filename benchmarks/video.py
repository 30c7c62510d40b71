"""Count true and false matches in video: python benchmarks/video.py DATA [--face-model FILE] [--face-network FILE]

DATA holds webcam/PERSON/CLIP. Every three consecutive people are enrolled in turn, from their first clips.
"""

import argparse
from collections import defaultdict
from pathlib import Path

import harness  # noqa: F401  # isort: skip
from video_scenes import create_webcam_gallery, read_webcam_clip

from ldmr_gui import Models, Recogniser, find_appearances
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.io.video import Frame
from ldmr_gui.tracking.live_recognizer import LiveRecognizer

LEAD_IN_FRAME_COUNT = 8  # Frames of an enrolled person before the cut to an impostor.
FRAME_RATE = 15


def identify_live_frames(recognizer, frames):
    """Return the set of people that a new `LiveRecognizer` displays as matches in each of `frames`."""
    live_recognizer = LiveRecognizer(models.detector, recognizer)
    matches = []
    for frame_index, frame in enumerate(frames):
        tracked_frame = live_recognizer.track_frame(Frame(frame.image, frame_index / FRAME_RATE))
        live_recognizer.analyze_latest_frame()
        predictions = filter(None, (face.prediction for face in tracked_frame.faces))
        matches.append({prediction.person for prediction in predictions if prediction.confidence >= DEFAULT_THRESHOLD})
    return matches


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--face-model", type=Path)
parser.add_argument("--face-network", type=Path)
options = parser.parse_args()
models = Models.load(options.face_model, options.face_network)
people = sorted(directory.name for directory in (options.data / "webcam").iterdir())
trials = defaultdict(list)  # Maps a condition's description to whether it held in each trial.

for first_index in range(len(people)):
    enrolled_people = (2 * people)[first_index : first_index + 3]
    first_person = enrolled_people[0]
    recognizer = Recogniser(create_webcam_gallery(options.data, models, enrolled_people), models=models)
    lead_in_frames = read_webcam_clip(options.data, first_person, 0)[-LEAD_IN_FRAME_COUNT:]
    for person in people:
        clip_paths = sorted((options.data / "webcam" / person).iterdir())
        for clip_index, path in enumerate(clip_paths[1:], start=1):
            matches = [appearance.person for appearance in find_appearances(path, recognizer) if appearance.match]
            if person in enrolled_people:
                trials["Clips of enrolled people with exactly one match, the correct one"].append(matches == [person])
                continue
            trials["Clips of impostors with a match"].append(bool(matches))
            frames = lead_in_frames + read_webcam_clip(options.data, person, clip_index)
            for frame_matches in identify_live_frames(recognizer, frames)[LEAD_IN_FRAME_COUNT:]:
                trials["Live frames of impostors with a match, after a cut from an enrolled person"].append(
                    bool(frame_matches)
                )
    for frame_matches in identify_live_frames(recognizer, read_webcam_clip(options.data, first_person, 1)):
        trials["Live frames of enrolled people with the correct match"].append(frame_matches == {first_person})
for description, results in sorted(trials.items()):
    print(f"{description}: {sum(results)} of {len(results)}")
