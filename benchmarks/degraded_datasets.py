"""Gallery and probe splits of the public datasets, degraded or occluded before face detection."""

import argparse
import zlib
from dataclasses import replace
from functools import cache
from pathlib import Path

import harness  # noqa: F401  # isort: skip
import cv2
import numpy as np

from ldmr_gui import Models, Preparer, read_picture
from ldmr_gui.detection.framing import Framing
from ldmr_gui.evaluation.yale_subsets import parse_lighting_subset
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import ShapeOcclusion, create_block, occlude_image
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.imaging.pixels import to_rgb
from ldmr_gui.utils.concurrency import parallel_map

MAX_PROBE_COUNT = 150
FRAMES_PER_CLIP = 8
# The datasets whose images are already cropped, and the eye position in each.
CROPPED_DATASETS = {
    "Yale B": EyePosition(0.27, 0.57),
    "Yale B 5": EyePosition(0.27, 0.57),
    "ORL": EyePosition(0.47, 0.37),
}
# The datasets that are split at random: (directory, gallery images per person).
RANDOM_SPLITS = {"ORL": ("orl", 5), "Caltech": ("caltech", 5), "LFW": ("lfw", 4), "Crowd": ("crowd/known", 3)}


def parse_arguments(description):
    """Parse the command line, and limit OpenCV to one thread. Return (options, the loaded models)."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, help="the directory of datasets; see docs/results.md")
    parser.add_argument("--face-model", type=Path, required=True)
    parser.add_argument("--face-network", type=Path, required=True)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    cv2.setNumThreads(1)
    return options, Models.load(options.face_model, options.face_network)


class DegradedDatasets:
    """Reads the datasets in `data_directory`: yale_b, orl, caltech, lfw, crowd, mfr2 and webcam."""

    def __init__(self, data_directory, models, seed):
        self._data_directory = data_directory
        self._models = models
        self._seed = seed
        self._read_split = cache(self._read_split)
        self.extract_faces = cache(self.extract_faces)

    def create_rng(self, *keys):
        """Return a generator that depends only on the seed and `keys`, so that one case does not affect another."""
        return np.random.default_rng([self._seed, zlib.crc32(repr(keys).encode())])

    def iter_images(self, dataset, *, is_probe, degradation=""):
        """Yield (person, image) for the probes or the gallery of `dataset`. See `_degrade_image` for `degradation`.

        A photo in which no face is detected is not degraded.
        """
        rng = self.create_rng(dataset, is_probe, degradation)
        gallery, probes = self._read_split(dataset)
        eye_position = CROPPED_DATASETS.get(dataset, EyePosition())
        for person, image in probes if is_probe else gallery:
            if degradation:
                crops = [FULL_IMAGE_CROP] if dataset in CROPPED_DATASETS else self._models.detector.detect_crops(image)
                if crops:
                    image = _degrade_image(image, crops[0], degradation, eye_position, rng)
            yield person, image

    def extract_faces(self, dataset, *, is_probe, degradation=""):
        """Return (person, first face) for each item of `iter_images`. The face is None if none is detected."""
        preparer = Preparer(self._models, Framing.CROPPED if dataset in CROPPED_DATASETS else Framing.PHOTOS)

        def extract_first_face(labeled_image):
            person, image = labeled_image
            faces = preparer.extract_faces(image)
            return person, replace(faces[0], person=person) if faces else None

        labeled_images = self.iter_images(dataset, is_probe=is_probe, degradation=degradation)
        return list(parallel_map(extract_first_face, labeled_images))

    def extract_detected_faces(self, dataset, *, is_probe, degradation=""):
        """Return the faces of `extract_faces`, omitting the images with no detection."""
        return [face for _, face in self.extract_faces(dataset, is_probe=is_probe, degradation=degradation) if face]

    def _read_split(self, dataset):
        """Return (gallery, probes), each a list of (person, image)."""
        root = self._data_directory
        rng = self.create_rng(dataset)

        def sample_probe_paths(paths):
            return [paths[index] for index in rng.permutation(len(paths))[:MAX_PROBE_COUNT]]

        if dataset == "Webcam":
            clips_by_person = [sorted(directory.iterdir()) for directory in sorted(root.glob("webcam/*"))]
            gallery_clips = [clips[0] for clips in clips_by_person]
            probe_clips = [clip for clips in clips_by_person for clip in clips[1:]]
            return _sample_frames(gallery_clips), _sample_frames(probe_clips)
        if dataset.startswith("Yale"):
            paths = sorted(root.glob("yale_b/*/*.pgm"))
            subset = 5 if dataset == "Yale B 5" else 3
            gallery_paths = [path for path in paths if parse_lighting_subset(path.name) == 1]
            probe_paths = sample_probe_paths([path for path in paths if parse_lighting_subset(path.name) == subset])
        elif dataset == "MFR2":
            gallery_paths = sorted(root.glob("mfr2/bare/*/*"))
            probe_paths = sorted(root.glob("mfr2/masked/*/*"))
        else:
            directory_name, images_per_person = RANDOM_SPLITS[dataset]
            person_directories = [path for path in sorted((root / directory_name).iterdir()) if path.is_dir()]
            paths_by_person = [rng.permutation(sorted(directory.iterdir())) for directory in person_directories]
            gallery_paths = [path for paths in paths_by_person for path in paths[:images_per_person]]
            probe_paths = sample_probe_paths([path for paths in paths_by_person for path in paths[images_per_person:]])
            if dataset == "Crowd":
                probe_paths += sorted(root.glob("crowd/strangers/*/*"))
        return _read_labeled_images(gallery_paths), _read_labeled_images(probe_paths)


def _read_labeled_images(paths):
    return [(path.parent.name, read_picture(path)) for path in paths]


def _sample_frames(clip_paths):
    """Return (person, RGB image) for `FRAMES_PER_CLIP` evenly spaced frames of each clip."""
    labeled_frames = []
    for path in clip_paths:
        capture = cv2.VideoCapture(str(path))
        frames = []
        while (frame := capture.read()[1]) is not None:
            frames.append(frame)
        indices = np.linspace(3, len(frames) - 1, FRAMES_PER_CLIP).astype(int)
        labeled_frames += [(path.parent.name, frames[index][..., ::-1].copy()) for index in indices]
    return labeled_frames


def _degrade_image(image, crop, degradation, eye_position, rng):
    """Return `image` with `degradation`, scaled to the face at `crop`.

    `degradation` is "soft" (Gaussian blur), "small" or "tiny" (a face at most 44 or 28 pixels high), "dark",
    "compressed", or an occlusion's name for `_create_occlusion`.
    """
    face_height_px = crop.height * image.shape[0]
    match degradation:
        case "soft":
            return cv2.GaussianBlur(image, (0, 0), face_height_px * rng.uniform(0.012, 0.03))
        case "small" | "tiny":
            scale = min(1, (44 if degradation == "small" else 28) / face_height_px)
            return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        case "dark":
            return np.clip(image / 7 + rng.normal(0, 1.5, image.shape), 0, 255).astype(np.uint8)
        case "compressed":
            _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, 10])
            return cv2.imdecode(jpeg, cv2.IMREAD_UNCHANGED)
        case _:
            return occlude_image(to_rgb(image), crop, [_create_occlusion(degradation, eye_position, rng)])


def _create_occlusion(name, eye_position, rng):
    """Return "sunglasses", a "mask" of random color, or a randomly positioned block such as "40% black".

    A block's fill is a built-in one, or "fur" for high-frequency texture.
    """
    if name == "sunglasses":
        return create_accessory(name, eye_position)
    if name == "mask":
        shading = cv2.resize(rng.normal(1, 0.12, (7, 7)), (64, 64), interpolation=cv2.INTER_CUBIC)[..., None]
        fill = np.clip(rng.integers(30, 230, 3) * shading + rng.normal(0, 5, (64, 64, 1)), 0, 255).astype(np.uint8)
        return ShapeOcclusion(create_accessory(name, eye_position).box, fill, is_elliptical=True)
    percent, fill_name = name.split("% ")
    noise = cv2.GaussianBlur(rng.normal(size=(256, 256, 1)), (0, 0), 1.5)[..., None]
    if fill_name == "fur":
        fill = np.clip(get_builtin_fill("texture") + 60 * noise, 0, 255).astype(np.uint8)
    else:
        fill = get_builtin_fill(fill_name)
    return create_block(int(percent) / 100, fill, rng.random(2))
