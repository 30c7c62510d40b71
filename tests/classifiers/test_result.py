"""A result computes its lazy attributes once, and can be printed and pickled."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from threading import Event
from unittest.mock import Mock

import numpy as np
import pytest
from networks import save_toy_network

from ldmr_gui import CLASSIFIERS, LDMR, Models, Recogniser, Result, RobustLDMR
from ldmr_gui.classifiers.plugins import load_plugin
from ldmr_gui.classifiers.result import Prediction
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.utils.lazy import is_attribute_computed

LAZY_ATTRIBUTES = ["confidence", "reconstruction", "covered", "closed_set_confidence", "residuals", "component_sizes"]
OTHER_ATTRIBUTES = [
    "person",
    "match",
    "ranking",
    "people",
    "contributions",
    "decided_by",
    "decision_scores",
    "weights",
    "coefficients",
    "probe",
    "error",
    "history",
    "converged",
]
PLUGIN_SOURCE = """
import numpy as np
from ldmr_gui import Classifier

class NearestMean(Classifier):
    def learn(self, images, owners):
        self.means = np.array([images[owners == owner].mean(0) for owner in np.unique(owners)])

    def distances(self, image):
        return np.linalg.norm(self.means - image, axis=(1, 2))
"""


class ResultOnlyUnpickler(pickle.Unpickler):
    """Fails on any class of the package or of a plugin, other than those of the `result` module."""

    def find_class(self, module, name):
        assert module == "ldmr_gui.classifiers.result" or not module.startswith("ldmr_")
        return super().find_class(module, name)


@pytest.fixture(scope="module")
def faces(demo_faces):
    """Seven faces each of three people. The first is the probe."""
    images, people = demo_faces
    return [
        crop_face(image, FULL_IMAGE_CROP, person=person) for image, person in zip(images[:21], people[:21], strict=True)
    ]


@pytest.fixture(scope="module")
def network_models(tmp_path_factory):
    return Models.load(face_network=save_toy_network(tmp_path_factory.mktemp("network") / "toy.onnx"))


def create_result(**overrides):
    image = np.ones((96, 84), np.float32)
    arguments = {
        "people": ("Ada", "Ben"),
        "best_index": 0,
        "confidence": 0.5,
        "probe": image,
        "reconstruction": image,
        "coefficients": np.zeros(0),
        "compute_residuals": lambda: np.arange(2.0),
        "compute_component": lambda person_index: image * (person_index == 0),
        "compute_component_sizes": lambda: np.ones(2),
    }
    return Result(**arguments | overrides)


def assert_pickle_round_trip(result):
    restored = ResultOnlyUnpickler(BytesIO(pickle.dumps(result))).load()
    restored = pickle.loads(pickle.dumps(restored))
    for name in LAZY_ATTRIBUTES + OTHER_ATTRIBUTES:
        np.testing.assert_array_equal(getattr(restored, name), getattr(result, name), name, strict=True)
    for person in result.people:
        np.testing.assert_array_equal(restored.component(person), result.component(person), strict=True)


@pytest.mark.parametrize("name", CLASSIFIERS.builtin_names)
def test_result_of_registered_classifier_is_picklable(name, faces, request):
    models = request.getfixturevalue("network_models") if name == "network" else Models()
    assert_pickle_round_trip(Recogniser(faces[1:], CLASSIFIERS.create(name), models).identify(faces[0]))


def test_result_of_fusion_is_picklable(faces, network_models):
    result = Recogniser(faces[1:], models=network_models).identify(faces[0])

    assert result.contributions is not None
    assert_pickle_round_trip(result)


def test_result_of_plugin_is_picklable(faces, tmp_path, monkeypatch):
    monkeypatch.setattr(CLASSIFIERS, "_entries", CLASSIFIERS._entries.copy())
    plugin_path = tmp_path / "plugin.py"
    plugin_path.write_text(PLUGIN_SOURCE)
    (name,) = load_plugin(plugin_path)

    assert_pickle_round_trip(Recogniser(faces[1:], CLASSIFIERS.create(name), Models()).identify(faces[0]))


def test_pickle_omits_zero_components():
    result = create_result(people=tuple(map(str, range(1000))))

    assert len(pickle.dumps(result)) < 5 * result.probe.nbytes


def test_repr_does_not_fit_default_classifier(faces, monkeypatch):
    result = Recogniser(faces[1:], LDMR(), Models()).identify(faces[0])

    with monkeypatch.context() as patch:
        patch.setattr(RobustLDMR, "fit_faces", Mock(side_effect=AssertionError))
        assert repr(result) == "Result(person='Person 01', confidence=<not computed>)"

    confidence = result.confidence
    assert repr(result) == f"Result(person='Person 01', confidence={confidence:.4f})"


def test_default_classifier_computes_no_lazy_attribute_for_person(faces):
    result = Recogniser(faces[1:], models=Models()).identify(faces[0])

    assert result.person == "Person 01"
    assert [name for name in LAZY_ATTRIBUTES if is_attribute_computed(result, name)] == []


@pytest.mark.parametrize("name", LAZY_ATTRIBUTES)
def test_lazy_attribute_is_computed_once_on_first_read(name):
    compute_value = Mock()
    parameter_name = f"compute_{name}" if name in {"residuals", "component_sizes"} else name
    result = create_result(**{parameter_name: compute_value})
    compute_value.assert_not_called()

    assert getattr(result, name) is getattr(result, name) is compute_value.return_value
    compute_value.assert_called_once_with()


def test_repr_does_not_wait_for_computation_in_another_thread():
    has_started = Event()
    may_finish = Event()

    def compute_confidence():
        has_started.set()
        assert may_finish.wait(timeout=60)
        return 0.25

    result = create_result(confidence=compute_confidence)
    with ThreadPoolExecutor(1) as executor:
        prediction = executor.submit(lambda: result.guess)
        assert has_started.wait(timeout=60)
        text = repr(result)
        may_finish.set()

    assert text == "Result(person='Ada', confidence=<not computed>)"
    assert prediction.result() == Prediction("Ada", 0.25)
