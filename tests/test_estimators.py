"""Tests of the scikit-learn interface of every classifier and graph."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.utils.estimator_checks import estimator_checks_generator

from ldmr_gui import CLASSIFIERS, GRAPHS, LDMR, SPLRR, Classifier, InputError, RobustLDMR
from ldmr_gui.imaging.pixels import resize_image

INAPPLICABLE_CHECKS = {
    "check_classifiers_classes": "it uses -1 as a class, and -1 marks an unlabeled sample",
    "check_dtype_object": "it expects NumPy's TypeError for a dict in X, and invalid input raises InputError",
    "check_supervised_y_2d": "a column of labels, as in a .mat file, is accepted without a warning",
}
INAPPLICABLE_GRAPH_CHECKS = INAPPLICABLE_CHECKS | {
    "check_methods_subset_invariance": "a graph is transductive, so a prediction depends on the other samples",
    "check_fit2d_1feature": "an image of one pixel is blank, and a graph needs two that are not",
}
SMALL_SIZE = {"height": 12, "width": 12}


@pytest.fixture(scope="module")
def dataset(demo_faces):
    """Six images of each of three people, with shape (18, 24, 24), and integer labels that are not in sorted order."""
    images = demo_faces[0][:21].reshape(3, 7, *demo_faces[0].shape[1:])[:, :6]
    return np.array([resize_image(image, (24, 24)) for person in images for image in person]), np.repeat([10, 0, 2], 6)


@pytest.mark.filterwarnings("ignore:.*does not inherit from")
@pytest.mark.parametrize(
    ("estimator", "inapplicable_checks"),
    [
        (LDMR(image_shape=(-1, 1), height=4, width=4, beta=0, max_iterations=2), INAPPLICABLE_CHECKS),
        (SPLRR(image_shape=(-1, 1), features="pixels", max_iterations=2), INAPPLICABLE_GRAPH_CHECKS),
    ],
    ids=["classifier", "graph"],
)
def test_estimator_passes_applicable_sklearn_checks(estimator, inapplicable_checks, subtests):
    for instance, check in estimator_checks_generator(estimator):
        check_name = check.func.__name__
        if check_name not in inapplicable_checks:
            with subtests.test(check_name):
                check(instance)


@pytest.mark.parametrize(
    ("registry", "name"),
    [
        pytest.param(registry, name, id=name)
        for registry in (CLASSIFIERS, GRAPHS)
        for name in registry.builtin_names
        if name != "network"
    ],
)
def test_every_method_can_be_cloned_fitted_and_pickled(dataset, registry, name):
    images, labels = dataset
    rows = images.reshape(18, -1) / 255
    original = registry.create(name)
    estimator = clone(original).fit(rows[::2], labels[::2])
    predictions = estimator.predict(rows[1::6])

    assert is_classifier(estimator)
    assert estimator.get_params() == original.get_params()
    assert estimator.classes_.tolist() == [0, 2, 10]
    assert predictions.dtype == labels.dtype
    assert (predictions == labels[1::6]).sum() >= 2
    assert pickle.loads(pickle.dumps(estimator)).predict(rows[1::6]).tolist() == predictions.tolist()


def test_grid_search_tunes_pipeline(dataset):
    pipeline = make_pipeline(Normalizer(), LDMR(**SMALL_SIZE))
    search = GridSearchCV(pipeline, {"ldmr__alpha": np.array([0.1, 1])}, cv=2, error_score="raise")
    assert search.fit(dataset[0].reshape(18, -1), dataset[1]).best_score_ > 0.8


def test_standardized_rows_are_classified(dataset):
    pipeline = make_pipeline(StandardScaler(), LDMR(**SMALL_SIZE))
    assert cross_val_score(pipeline, dataset[0].reshape(18, -1), dataset[1], cv=2, error_score="raise").mean() > 0.8


@pytest.mark.parametrize("fit_scale", [1.0, 1 / 255])
@pytest.mark.parametrize("probe_scale", [1.0, 1 / 255])
def test_float_images_give_same_result_as_uint8(dataset, fit_scale, probe_scale):
    images, labels = dataset
    expected = LDMR(**SMALL_SIZE).fit(images[1:], labels[1:]).identify(images[0])
    result = LDMR(**SMALL_SIZE).fit(images[1:] * fit_scale, labels[1:]).identify(images[0] * probe_scale)
    assert result.residuals.tolist() == expected.residuals.tolist()


def test_rows_are_reshaped_to_image_shape(dataset):
    images = dataset[0][:, :, :20]
    classifier = LDMR(image_shape=(24, 20), height=24, width=20).fit(images.reshape(18, -1), dataset[1])
    np.testing.assert_allclose(classifier.identify(images[0].ravel()).probe, images[0] / 255, atol=1e-6)


@pytest.mark.parametrize("classifier_class", [LDMR, RobustLDMR])
@pytest.mark.parametrize("classes", [[10, 0, 2], ["b", "c", "a"], [3.0, 1.0, 2.0]])
def test_result_keeps_label_type(dataset, classifier_class, classes):
    result = classifier_class().fit(dataset[0][::2], np.repeat(classes, 3)[:, None]).identify(dataset[0][6])
    assert result.person == classes[1]
    assert type(result.person) is type(classes[1])
    assert result.confidence > 0.5


@pytest.mark.parametrize(
    ("classes", "marker"),
    [([10, 0, 2], -1), (["b", "c", "a"], None), (["b", "c", "a"], "-1"), ([1.0, 2.0, 3.0], np.nan)],
)
def test_graph_transduction_labels_unlabeled_samples(dataset, classes, marker):
    labels = np.repeat(classes, 6).tolist()
    partial_labels = [label if index % 6 < 2 else marker for index, label in enumerate(labels)]
    graph = SPLRR().fit([*dataset[0], np.zeros((24, 24), np.uint8)], [*partial_labels, marker])

    assert graph.classes_.tolist() == sorted(classes)
    assert graph.transduction_.tolist() == [*labels, -1]
    assert graph.predict(dataset[0]).tolist() == labels
    assert graph.score(dataset[0], partial_labels) == 1
    assert not hasattr(graph.fit(dataset[0]), "transduction_")


def test_graph_prediction_equals_transduction_on_all_samples(dataset):
    images, labels = dataset
    embeddings = np.random.default_rng(0).normal(size=(18, 8))
    expected = SPLRR().fit([*images[::2], *images[1::2]], [*labels[::2], *[-1] * 9], embeddings=embeddings)
    graph = SPLRR().fit(images[::2], labels[::2], embeddings=embeddings[:9])
    assert graph.predict(images[1::2], embeddings=embeddings[9:]).tolist() == expected.transduction_[9:].tolist()


def test_plugin_with_own_constructor_is_cloned():
    class Constant(Classifier):
        def __init__(self, offset=0):
            self.offset = offset

        def learn(self, images, owners):
            self.class_count = owners.max() + 1

        def distances(self, image):
            return np.arange(self.class_count) + self.offset

    parameters = clone(Constant(3).set_params(height=8)).get_params()
    assert (parameters["offset"], parameters["height"]) == (3, 8)


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        *[
            (lambda images, label=label: LDMR().fit(images, ["a", "b", label]), r"y\[2\] .* unlabeled")
            for label in (-1, "", None, np.nan)
        ],
        (lambda images: LDMR().fit(images, "Ada"), "y must be a sequence .* got 'Ada'"),
        (lambda images: LDMR().fit(images, [1, "a", 2]), "one sortable type, got int and str"),
        (lambda images: LDMR().fit(images, np.eye(3)), r"y\[0\] must be one label"),
        (lambda images: LDMR().fit(["a.png"], [1]), r"X\[0\] must be an array of numbers, got 'a.png'"),
        (lambda images: LDMR().fit(images[:, 0], [1, 2, 3]), "24 values, .* image_shape"),
        (lambda images: LDMR(image_shape=(5, 5)).fit(images[:, 0], [1, 2, 3]), r"image_shape .* got \(5, 5\)"),
        (lambda images: LDMR(image_shape=24).fit(images, [1, 2, 3]), "image_shape .* got 24"),
        (lambda images: LDMR(alpha="1").fit(images, [1, 2, 3]), "alpha must be a number, got '1'"),
        (lambda images: LDMR(height=8.5).fit(images, [1, 2, 3]), "height must be an integer, got 8.5"),
        (lambda images: CLASSIFIERS.create("crc", alpha=1), "no parameter 'alpha'"),
        (lambda images: LDMR().fit(images, [1, 2, 3]).identify_many(np.dstack(images)), r"pass \[image\]"),
        (lambda images: LDMR().fit(images, [1, 2, 3]).identify_many(images[0, :16, :16]), r"Pass \[image\]"),
        (lambda images: LDMR().fit(images, [1, 2, 3]).identify(images), r"image must .* got \(3, 24, 24\)"),
        (lambda images: LDMR().fit(images, [1, 2, 3]).identify(images[0]).component("1"), "person .* got '1'"),
        (lambda images: SPLRR().fit(images, [-1, -1, -1]), "at least one label"),
        (lambda images: SPLRR().fit(images).predict(images), r"Call fit\(X, y\)"),
        (lambda images: SPLRR().fit(images).spread("Ada"), "names .* got 'Ada'"),
        (lambda images: SPLRR().fit(images, embeddings=np.eye(2)), r"embeddings .* got \(2, 2\)"),
    ],
)
def test_invalid_argument_is_refused_by_name_and_value(dataset, invalid_call, expected_message):
    with pytest.raises(InputError, match=expected_message):
        invalid_call(dataset[0][:3])


def test_estimators_are_fitted_in_another_process_without_importing_sklearn(dataset):
    code = (
        "import pickle, sys; estimators, X, y = pickle.load(sys.stdin.buffer);"
        "pickle.dump([estimator.fit(X, y) for estimator in estimators], sys.stdout.buffer);"
        "assert 'sklearn' not in sys.modules"
    )
    task = pickle.dumps(([LDMR(**SMALL_SIZE), SPLRR()], *dataset))
    process = subprocess.run([sys.executable, "-c", code], input=task, stdout=subprocess.PIPE, check=True)
    assert [estimator.score(*dataset) for estimator in pickle.loads(process.stdout)] == [1, 1]
