"""Tests of the methods' display names and colors."""

from types import SimpleNamespace

import pytest

from ldmr_gui import CLASSIFIERS, Models, RobustLDMR
from ldmr_gui.classifiers.fusion import FusionClassifier
from ldmr_gui.classifiers.presentation import get_method_color, get_method_label
from ldmr_gui.face_analysis.network import FaceNetwork


def create_models(is_sface):
    return Models(network=FaceNetwork(None, SimpleNamespace(is_shipped=is_sface)))


@pytest.mark.parametrize(("is_sface", "expected_label"), [(True, "LDMR + SFace"), (False, "LDMR + network")])
def test_label_names_the_network_only_for_the_method_that_fuses_it(is_sface, expected_label):
    models = create_models(is_sface)

    assert get_method_label("robust", models) == expected_label
    assert isinstance(CLASSIFIERS.create("robust").copy_with_models(models), FusionClassifier)
    assert get_method_label("robust-alone", models) == get_method_label("robust", Models()) == "Robust LDMR"
    assert isinstance(CLASSIFIERS.create("robust-alone").copy_with_models(models), RobustLDMR)


def test_builtin_methods_have_distinct_colors():
    assert len({get_method_color(name) for name in CLASSIFIERS.builtin_names}) == len(CLASSIFIERS.builtin_names)
