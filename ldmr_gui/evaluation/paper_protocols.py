"""The LDMR paper's experiments as sweeps. `defaults.PAPER_EXPERIMENTS` lists their names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from ldmr_gui.classifiers.base import BaseClassifier
from ldmr_gui.classifiers.result import Result
from ldmr_gui.evaluation import published_results, yale_subsets
from ldmr_gui.evaluation.defaults import GALLERY_SIZES, NETWORK_METHOD, PAPER_EXPERIMENTS
from ldmr_gui.evaluation.methods import FaceIdentifier, MethodConfig
from ldmr_gui.evaluation.occluders import Occluder
from ldmr_gui.evaluation.protocol import EvaluationProtocol
from ldmr_gui.evaluation.published_comparison import filter_published_accuracies
from ldmr_gui.evaluation.splits import create_per_person_split, create_split
from ldmr_gui.evaluation.sweeps import (
    Sweep,
    SweepCondition,
    SweepMethod,
    create_gallery_size_sweep,
    create_sweep_methods,
)
from ldmr_gui.evaluation.tables import ACCURACY_METRIC, ITERATIONS_METRIC, TIME_METRIC
from ldmr_gui.evaluation.test_set import OccludedTestSet
from ldmr_gui.imaging.crops import crop_image
from ldmr_gui.imaging.face import Face
from ldmr_gui.io.images import read_picture
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress

BLOCK_OCCLUSION_RATIOS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6)
MASK_OCCLUSION_RATIO = 0.5  # the paper's masks cover "about 50%"
LFW_OCCLUSION_RATIO = 0.3
LFW_ENROLLED_COUNT = 5
LFW_IMAGES_PER_PERSON = 10
LFW_IMAGE_SIDE = 32
TIMING_GALLERY_SIZES = (5, 10, 15, 20, 25, 30)
IMAGE_SHAPES = ((48, 42), (96, 84), (192, 168))


type _SweepFactory = Callable[[str, EvaluationProtocol, Sequence[MethodConfig]], Sweep]


def create_paper_sweep(
    name: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig], progress: Progress = NULL_PROGRESS
) -> Sweep:
    """Return the sweep for `name`, a key of `PAPER_EXPERIMENTS`.

    Of `protocol`, it uses `gallery`, `split_count`, `max_test_faces` and `seed`. "baboon" also uses the occluder, if
    that is an image.
    """
    image_occluder = protocol.occluder if protocol.occluder.name == "picture" and name == "baboon" else None
    protocol = replace(
        protocol, test_gallery=None, images_per_person=None, occluder=image_occluder or Occluder("black")
    )
    if name == "start":
        sweep = _create_initialization_sweep(protocol, methods, progress)
    else:
        sweep = _SWEEP_FACTORIES[name](PAPER_EXPERIMENTS[name].title, protocol, methods)
    return filter_published_accuracies(sweep, protocol, is_lfw=name == "lfw")


def _create_yale_test_sets(
    protocol: EvaluationProtocol, subset_number: int, occluder_name: str = ""
) -> list[OccludedTestSet]:
    """Return a test set per seed that enrolls subset 1 and tests on `subset_number`.

    The test sets differ only in the sampled faces and the block positions. An empty `occluder_name` keeps the
    protocol's occluder.
    """
    split = create_split(
        yale_subsets.select_subset_faces(protocol.gallery, 1),
        yale_subsets.select_subset_faces(protocol.gallery, subset_number),
        f"subset {subset_number}",
    )
    protocol = replace(protocol, occluder=Occluder(occluder_name)) if occluder_name else protocol
    return [protocol.create_test_set(split, seed) for seed in protocol.seeds]


def _create_lighting_sweep(title: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig]) -> Sweep:
    conditions = [
        SweepCondition(f"Subset {subset_number}", _create_yale_test_sets(protocol, subset_number))
        for subset_number in (4, 5)
    ]
    return Sweep(
        title,
        "Lighting",
        conditions,
        create_sweep_methods(methods),
        published_accuracies=published_results.LIGHTING_ACCURACIES,
    )


def _create_block_sweep_factory(
    occluder_name: str, published_accuracies: Mapping[str, Sequence[float]]
) -> _SweepFactory:
    """Return a factory of sweeps over `BLOCK_OCCLUSION_RATIOS` on Yale B subset 3."""

    def create_block_sweep(title: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig]) -> Sweep:
        test_sets = _create_yale_test_sets(protocol, 3, occluder_name)
        conditions = [
            SweepCondition(f"{ratio:.0%}", test_sets, ratio, x_position=100 * ratio) for ratio in BLOCK_OCCLUSION_RATIOS
        ]
        return Sweep(
            title,
            "Occlusion ratio",
            conditions,
            create_sweep_methods(methods),
            published_accuracies=published_accuracies,
        )

    return create_block_sweep


def _create_baboon_sweep(title: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig]) -> Sweep:
    """Return the block sweep with the user's image as the occluder, or else with a texture and a warning."""
    if protocol.occluder.name == "picture":
        return _create_block_sweep_factory("", {})(title, protocol, methods)
    warning = (
        "The paper's baboon image is not bundled, so a textured block stands in. Choose your copy as the occluder."
    )
    return replace(
        _create_block_sweep_factory("texture", {})("Textured block for the baboon (Fig. 7a)", protocol, methods),
        warnings=[warning],
    )


def _create_mask_condition(protocol: EvaluationProtocol) -> SweepCondition:
    return SweepCondition("Mask", _create_yale_test_sets(protocol, 3, "mask"), MASK_OCCLUSION_RATIO)


def _create_mask_sweep(title: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig]) -> Sweep:
    """Return the sweep under the synthetic mask. It quotes no figures, because the paper used photos of masks."""
    return Sweep(title, "Disguise", [_create_mask_condition(protocol)], create_sweep_methods(methods))


def _create_lfw_test_sets(protocol: EvaluationProtocol) -> list[OccludedTestSet]:
    """Return a test set per seed as for LFW-a: of everyone with ten images or more, sample ten and enroll five."""
    test_sets = []
    for seed in protocol.seeds:
        rng = np.random.default_rng([seed, 3])
        face_groups = protocol.gallery.faces_by_person.values()
        selected_faces = [
            person_faces[index]
            for person_faces in face_groups
            if len(person_faces) >= LFW_IMAGES_PER_PERSON
            for index in rng.permutation(len(person_faces))[:LFW_IMAGES_PER_PERSON]
        ]
        if len(selected_faces) < 2 * LFW_IMAGES_PER_PERSON:
            raise InputError(
                f"The LFW protocol needs at least two people with {LFW_IMAGES_PER_PERSON} images each, "
                f"but the gallery has {len(selected_faces) // LFW_IMAGES_PER_PERSON}."
            )
        split = create_per_person_split(
            replace(protocol.gallery, entries=tuple(selected_faces)), LFW_ENROLLED_COUNT, seed
        )
        excluded_count = len(face_groups) - len(split.people)
        if excluded_count:
            warning = (
                f"{excluded_count:,} of {len(face_groups):,} people left out: "
                f"fewer than {LFW_IMAGES_PER_PERSON} images."
            )
            split = replace(split, warnings=(warning, *split.warnings))
        test_sets.append(protocol.create_test_set(split, seed))
    return test_sets


def _create_lfw_sweep(title: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig]) -> Sweep:
    condition = SweepCondition(
        "Five enrolled", _create_lfw_test_sets(protocol), parameters={"height": LFW_IMAGE_SIDE, "width": LFW_IMAGE_SIDE}
    )
    return Sweep(
        title,
        "Photos",
        [condition],
        create_sweep_methods(methods),
        published_accuracies=published_results.LFW_ACCURACIES,
    )


def _create_network_sweep(title: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig]) -> Sweep:
    """Return the sweep over poor lighting and a mask on Yale B, or over a black block on any other gallery."""
    if yale_subsets.is_yale_gallery(protocol.gallery):
        conditions = [SweepCondition("Subset 4", _create_yale_test_sets(protocol, 4)), _create_mask_condition(protocol)]
    else:
        test_sets = replace(protocol, images_per_person=LFW_ENROLLED_COUNT).create_test_sets()
        conditions = [
            SweepCondition("Unoccluded", test_sets),
            SweepCondition(f"{LFW_OCCLUSION_RATIO:.0%} black block", test_sets, LFW_OCCLUSION_RATIO),
        ]
    warnings = (
        [] if NETWORK_METHOD in (method.name for method in methods) else ["No face network is among the methods."]
    )
    return Sweep(title, "Test faces", conditions, create_sweep_methods(methods), warnings=warnings)


def _create_image_count_sweep(title: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig]) -> Sweep:
    return replace(
        create_gallery_size_sweep(protocol, methods, GALLERY_SIZES, 0), title=title, metrics=[ACCURACY_METRIC]
    )


def _create_timing_sweep(title: str, protocol: EvaluationProtocol, methods: Sequence[MethodConfig]) -> Sweep:
    """Return the sweep of time against gallery size, tested on subset 4.

    Subset 1 has too few images, so the gallery is sampled from all subsets except 4.
    """
    gallery_faces = tuple(yale_subsets.select_subset_faces(protocol.gallery, 1, 2, 3, 5))
    test_faces = tuple(yale_subsets.select_subset_faces(protocol.gallery, 4))
    gallery = replace(protocol.gallery, entries=gallery_faces, skipped=())
    test_gallery = replace(protocol.gallery, entries=test_faces, skipped=())
    sweep = create_gallery_size_sweep(
        replace(protocol, gallery=gallery, test_gallery=test_gallery), methods, TIMING_GALLERY_SIZES, 0
    )
    return replace(sweep, title=title, metrics=[TIME_METRIC])


@dataclass(frozen=True, eq=False)
class _FullResolutionMethodConfig(MethodConfig):
    """A method that classifies `images[face]`, since a face's own pixels are fewer than `IMAGE_SHAPES[-1]` needs."""

    images: Mapping[Face, ImageArray] = field(default_factory=dict, repr=False)

    def fit_identifier(self, entries: Sequence[Face]) -> FaceIdentifier:
        classifier = self.replace_parameters(every_residual=False).create_classifier()
        classifier.fit([self.images[face] for face in entries], [face.person for face in entries])
        return _FullResolutionIdentifier(classifier, self.images)


@dataclass(frozen=True)
class _FullResolutionIdentifier:
    classifier: BaseClassifier
    images: Mapping[Face, ImageArray]

    def identify_many(self, faces: Sequence[Face]) -> list[Result]:
        return self.classifier.identify_many([self.images[face] for face in faces])


def _create_initialization_sweep(
    protocol: EvaluationProtocol, methods: Sequence[MethodConfig], progress: Progress
) -> Sweep:
    """Return the sweep over LDMR's `start` parameter and `IMAGE_SHAPES`. It rereads the images at full size."""
    ldmr_method = next((method for method in methods if method.name == "ldmr"), None)
    if not ldmr_method:
        method_names = ", ".join(method.name for method in methods)
        raise InputError(f"The experiment on the start needs the method ldmr, but the methods are: {method_names}.")
    test_sets = _create_yale_test_sets(protocol, 4)
    faces = {face for test_set in test_sets for face in (*test_set.split.gallery_faces, *test_set.test_faces)}
    images: dict[Face, ImageArray] = {}
    for face in faces:
        progress.report_step(len(images), len(faces), "Reading the images at full size")
        image = read_picture(face.path, page=face.page)
        images[face] = crop_image(image, face.crop, IMAGE_SHAPES[-1]) if face.is_from_photo else image
    method = _FullResolutionMethodConfig(
        ldmr_method.name, {"max_iterations": 1000, **ldmr_method.parameters}, ldmr_method.models, images
    )
    sweep_methods = [
        SweepMethod(start, f"{start.capitalize()} start", method.replace_parameters(start=start))
        for start in ("zero", "ridge", "fitted")
    ]
    conditions = [
        SweepCondition(f"{height} × {width}", test_sets, parameters={"height": height, "width": width})
        for height, width in IMAGE_SHAPES
    ]
    return Sweep(
        PAPER_EXPERIMENTS["start"].title,
        "Image size",
        conditions,
        sweep_methods,
        (ITERATIONS_METRIC, TIME_METRIC, ACCURACY_METRIC),
        published_results.INITIALIZATION_ACCURACIES,
    )


_SWEEP_FACTORIES: dict[str, _SweepFactory] = {
    "lighting": _create_lighting_sweep,
    "baboon": _create_baboon_sweep,
    "face": _create_block_sweep_factory("face", {}),
    "black": _create_block_sweep_factory("black", published_results.BLACK_BLOCK_ACCURACIES),
    "white": _create_block_sweep_factory("white", published_results.WHITE_BLOCK_ACCURACIES),
    "mask": _create_mask_sweep,
    "time": _create_timing_sweep,
    "networks": _create_network_sweep,
    "pictures": _create_image_count_sweep,
    "lfw": _create_lfw_sweep,
}
