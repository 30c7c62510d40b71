"""The conditions under which the LDMR paper's accuracies are comparable with a sweep's."""

import re
from dataclasses import replace

from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation import yale_subsets
from ldmr_gui.evaluation.methods import MethodConfig
from ldmr_gui.evaluation.protocol import EvaluationProtocol
from ldmr_gui.evaluation.sweeps import Sweep
from ldmr_gui.utils.parameters import get_parameter_values

YALE_PERSON_COUNT = 38
MIN_YALE_IMAGE_COUNT = 2400  # of 2,414; copies of the dataset differ in a few damaged files
LFW_PERSON_COUNT = 158
# These select a condition of Table VII or limit its solver, and do not change the model.
_PROTOCOL_PARAMETERS = ("start", "max_iterations")


def filter_published_accuracies(sweep: Sweep, protocol: EvaluationProtocol, is_lfw: bool) -> Sweep:
    """Return `sweep` with only the published accuracies that apply to it, and a warning about the others.

    They apply to the paper's own dataset (LFW-a if `is_lfw`, or else Extended Yale B), with every test face and
    with the method's default parameters.
    """
    quoted_methods = [method for method in sweep.sweep_methods if method.name in sweep.published_accuracies]
    if not quoted_methods:
        return sweep
    mismatch = _describe_lfw_mismatch(sweep) if is_lfw else _describe_yale_mismatch(protocol)
    test_face_counts = [len(condition.test_sets[0].test_faces) for condition in sweep.conditions]
    if not mismatch and protocol.max_test_faces in test_face_counts:
        mismatch = f"they are for every test face, not a sample of {protocol.max_test_faces:,}"
    excluded_methods = quoted_methods
    if not mismatch:
        excluded_methods = [method for method in quoted_methods if not _has_default_parameters(method.method)]
        if not excluded_methods:
            return sweep
        mismatch = f"they are for the default parameters of {', '.join(method.label for method in excluded_methods)}"
    accuracies = {
        method.name: sweep.published_accuracies[method.name]
        for method in quoted_methods
        if method not in excluded_methods
    }
    warning = f"The paper's figures are left out: {mismatch}."
    return replace(sweep, published_accuracies=accuracies, warnings=[*sweep.warnings, warning])


def _describe_yale_mismatch(protocol: EvaluationProtocol) -> str:
    faces = yale_subsets.select_subset_faces(protocol.gallery, 1, 2, 3, 4, 5)
    person_count = len({face.person for face in faces})
    if person_count == YALE_PERSON_COUNT and len(faces) >= MIN_YALE_IMAGE_COUNT:
        return ""
    return (
        f"they are for all 2,414 images of Extended Yale B's {YALE_PERSON_COUNT} people, "
        f"not {len(faces):,} images of {person_count:,}"
    )


def _describe_lfw_mismatch(sweep: Sweep) -> str:
    """LFW-a is recognized by its number of people with ten images, its file names, and its lack of color."""
    split = sweep.conditions[0].test_sets[0].split
    is_lfw_a = len(split.people) == LFW_PERSON_COUNT and all(
        face.chroma is None and re.fullmatch(r".+_\d{4}", face.path.stem) for face in split.gallery_faces
    )
    return "" if is_lfw_a else f"they are for the {LFW_PERSON_COUNT} people of LFW-a"


def _has_default_parameters(method: MethodConfig) -> bool:
    default_values = get_parameter_values(CLASSIFIERS.create(method.name))
    return all(
        value == default_values[name]
        for name, value in get_parameter_values(method.create_classifier()).items()
        if name not in _PROTOCOL_PARAMETERS
    )
