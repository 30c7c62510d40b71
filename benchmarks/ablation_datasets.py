"""Gallery and probe splits of the public datasets for the ablation study. Probes are occluded after cropping."""

import argparse
from pathlib import Path
from typing import NamedTuple

import harness  # noqa: F401  # isort: skip
import numpy as np

from ldmr_gui import Preparer, load_gallery
from ldmr_gui.evaluation.yale_subsets import parse_lighting_subset
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.eye_positions import estimate_eye_position
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.fills import get_builtin_fill
from ldmr_gui.imaging.occlusion import StrokeOcclusion, create_block, occlude_face
from ldmr_gui.imaging.occlusion_templates import ACCESSORY_EXTENTS, create_accessory

YALE_PROBE_COUNT = 200


class DatasetSplit(NamedTuple):
    gallery: list[Face]
    probes: list[Face]


class AblationDatasets:
    """Loads the datasets that the command line names. `splits` maps each dataset's name to its `DatasetSplit`."""

    def __init__(self, description):
        parser = argparse.ArgumentParser(description=description)
        for name in ("yale_b", "orl", "caltech", "lfw"):
            parser.add_argument(name, type=Path, help="a directory with a subdirectory for each person")
        parser.add_argument("face_model", type=Path, help="the YuNet ONNX file")
        parser.add_argument("--seed", type=int, default=0)
        options = parser.parse_args()
        self._rng = np.random.default_rng(options.seed)
        preparer = Preparer(Models.load(options.face_model))
        yale_faces = load_gallery(options.yale_b).entries

        def select_subset(subset):
            return [face for face in yale_faces if parse_lighting_subset(face.path.name) == subset]

        self.splits = {
            name: DatasetSplit(select_subset(1), self._sample_faces(select_subset(probe_subset), YALE_PROBE_COUNT))
            for name, probe_subset in [("Yale B", 3), ("Yale B 5", 5)]
        }
        for name, directory in [("ORL", options.orl), ("Caltech", options.caltech), ("LFW", options.lfw)]:
            faces = load_gallery(directory, preparer).entries
            gallery = self.sample_per_person(faces, 5)
            self.splits[name] = DatasetSplit(gallery, [face for face in faces if face not in gallery])

    def sample_per_person(self, faces, images_per_person):
        """Return `images_per_person` random `faces` of each person, or all of them if it is None."""
        samples = []
        for person in dict.fromkeys(face.person for face in faces):
            samples += self._sample_faces([face for face in faces if face.person == person], images_per_person)
        return samples

    def create_probes(self, dataset, condition):
        """Return the probes of `dataset` under `condition`.

        `condition` is "clean", "mirrored", "scribbles", an accessory's name, or a block's size and fill, such as
        "40% black". The fill "face" is another person's image.
        """
        gallery, probes = self.splits[dataset]
        eye_position = estimate_eye_position(gallery)

        def apply_condition(probe):
            if condition == "clean":
                return probe
            if condition == "mirrored":
                return probe.replace_pixels(probe.pixels[:, ::-1].copy())
            if condition in ACCESSORY_EXTENTS:
                return occlude_face(probe, [create_accessory(condition, eye_position)])
            if condition == "scribbles":
                stroke = StrokeOcclusion(tuple(self._rng.random((12, 2))), 0.025, get_builtin_fill("white"))
                return occlude_face(probe, [stroke])
            percent, fill_name = condition.split("% ")
            other_face = self._sample_faces([face for face in gallery if face.person != probe.person], 1)[0]
            fill = other_face.tight if fill_name == "face" else get_builtin_fill(fill_name)
            return occlude_face(probe, [create_block(int(percent) / 100, fill, self._rng.random(2))])

        return [apply_condition(probe) for probe in probes]

    def _sample_faces(self, faces, max_count):
        return [faces[index] for index in self._rng.permutation(len(faces))[:max_count]]
