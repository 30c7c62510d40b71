"""The public sets that the parameters are fitted on. docs/calibration.md lists their directories."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np

from ldmr_gui.evaluation.yale_subsets import parse_lighting_subset
from ldmr_gui.face_analysis.calibration import DEMO_EYES
from ldmr_gui.imaging.degradations import generate_cloth, generate_texture
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.io.images import read_picture
from ldmr_gui.io.video import open_video
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError

YALE_EYES = EyePosition(0.28, 0.56)
FRAMES_PER_CLIP = 8
YALE_PROBE_COUNT = 240
NON_FACE_COUNT = 150
IMPOSTOR_COUNT = 150  # of the LFW people who have one photo; the others fill large galleries

type LabeledImage = tuple[str, ImageArray]


@dataclass(frozen=True, eq=False)
class ImageSet:
    """A named list of images, each with its person's name."""

    name: str
    images: Sequence[LabeledImage] = field(repr=False)
    cropped_eyes: EyePosition | None = None
    """Where the eyes are, if the images are already cropped faces."""


@dataclass(frozen=True)
class DatasetSplit:
    gallery: ImageSet
    probes: ImageSet


@dataclass(frozen=True)
class Datasets:
    """All image sets that the fit uses."""

    splits: dict[str, DatasetSplit]
    """The sets that have several images of each person."""
    distractors: ImageSet
    impostors: ImageSet
    demographics: list[ImageSet]
    non_faces: ImageSet
    animals: ImageSet


def load_datasets(directory: Path) -> Datasets:
    """Read the image sets in `directory`. Raises `InputError` if one is missing."""
    rng = np.random.default_rng(0)

    def list_paths(pattern: str) -> list[Path]:
        paths = sorted(directory.glob(pattern))
        if not paths:
            raise InputError(f"No file in {directory} matches {pattern}.")
        return paths

    yale_paths = list_paths("yale_b/*/*E[+-]??.pgm")
    yale_probe_paths = [path for path in yale_paths if parse_lighting_subset(path.name) != 1]
    yale_gallery = _read_images(path for path in yale_paths if parse_lighting_subset(path.name) == 1)
    yale_probes = _read_images(
        yale_probe_paths[index] for index in rng.permutation(len(yale_probe_paths))[:YALE_PROBE_COUNT]
    )
    clips = [sorted(person.iterdir()) for person in list_paths("webcam/*")]
    image_lists = {
        "lfw": _split_images(_read_images(list_paths("lfw/*/*")), 4),
        "orl": _split_images(_read_images(list_paths("orl/*/*.pgm")), 5),
        "yale": (yale_gallery, yale_probes),
        "webcam": (
            [*_read_frames(person_clips[0] for person_clips in clips)],
            [*_read_frames(clip for person_clips in clips for clip in person_clips[1:])],
        ),
    }
    eyes = {"orl": DEMO_EYES, "yale": YALE_EYES}
    single_images = _read_images(list_paths("town/others/*/*"))
    return Datasets(
        splits={
            name: DatasetSplit(
                ImageSet(f"{name} gallery", gallery, eyes.get(name)), ImageSet(f"{name} probes", probes, eyes.get(name))
            )
            for name, (gallery, probes) in image_lists.items()
        },
        distractors=ImageSet("distractors", single_images[IMPOSTOR_COUNT:]),
        impostors=ImageSet("impostors", single_images[:IMPOSTOR_COUNT]),
        demographics=[
            ImageSet(group.name, [(path.name, _pad_image(read_picture(path), rng)) for path in sorted(group.iterdir())])
            for group in list_paths("kinds/fit/*")
        ],
        non_faces=ImageSet(
            "non-faces", [(f"non-face {index}", _generate_non_face(rng)) for index in range(NON_FACE_COUNT)], DEMO_EYES
        ),
        animals=ImageSet("animals", _read_images(list_paths("pets/*")[::2])),
    )


def _read_images(paths: Iterable[Path]) -> list[LabeledImage]:
    return [(path.parent.name, read_picture(path)) for path in paths]


def _split_images(images: Sequence[LabeledImage], gallery_count: int) -> tuple[list[LabeledImage], list[LabeledImage]]:
    """Return the first `gallery_count` images of each person, and the rest."""
    gallery: list[LabeledImage] = []
    probes: list[LabeledImage] = []
    for person, image in images:
        is_full = sum(name == person for name, _ in gallery) >= gallery_count
        (probes if is_full else gallery).append((person, image))
    return gallery, probes


def _read_frames(clips: Iterable[Path]) -> Iterator[LabeledImage]:
    """Yield `FRAMES_PER_CLIP` evenly spaced frames of each clip, labeled with the clip's directory name."""
    for clip in clips:
        with open_video(clip) as video:
            frames = [frame.image for frame in video.iter_frames()]
        for index in np.linspace(3, len(frames) - 1, FRAMES_PER_CLIP).astype(int):
            yield clip.parent.name, frames[index]


def _pad_image(image: ImageArray, rng: np.random.Generator) -> ImageArray:
    """Give a tightly cropped face the margin that a detector needs."""
    border = cv2.BORDER_REPLICATE if rng.random() < 0.4 else cv2.BORDER_CONSTANT
    return cv2.copyMakeBorder(image, *[len(image) // 4] * 4, border, value=[int(rng.integers(60, 200))] * 3)


def _generate_non_face(rng: np.random.Generator) -> ImageArray:
    """Return a gray texture, a cloth, or noise with cells of 1 to 20 pixels."""
    choice = rng.random()
    if choice < 0.5:
        return (generate_texture if choice < 0.4 else generate_cloth)(rng)[..., 0].copy()
    side = round(100 / 20 ** rng.random())
    return cv2.resize(rng.integers(0, 256, (side, side), np.uint8), (100, 100), interpolation=cv2.INTER_CUBIC)
