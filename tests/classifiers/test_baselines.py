"""Tests of each baseline classifier against its optimality conditions or an independent solver.

`a` is the gallery matrix A, `y` is the probe, and `x` holds the coefficients.
"""

import numpy as np
import pytest
from scipy import linalg, optimize

from ldmr_gui.classifiers.ldmr import LDMR
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.imaging.pixels import stack_images
from ldmr_gui.utils.parameters import get_parameter_specs

BASELINE_NAMES = [name for name in CLASSIFIERS if ".baselines." in type(CLASSIFIERS.create(name)).__module__]
IMAGE_SHAPE = (16, 14)
PERSON_COUNT = 6
IMAGES_PER_PERSON = 7
CLASS_INDICES = np.repeat(np.arange(PERSON_COUNT), IMAGES_PER_PERSON)
CLASS_MASKS = [person == CLASS_INDICES for person in range(PERSON_COUNT)]


@pytest.fixture(scope="module")
def gallery(demo_faces):
    return demo_faces[0][: PERSON_COUNT * IMAGES_PER_PERSON], demo_faces[1][: PERSON_COUNT * IMAGES_PER_PERSON]


@pytest.fixture
def run_classifier(gallery, demo_probes):
    """Return a function that identifies an occluded probe, and returns (a, y, x, result, classifier)."""

    def run_classifier(name, normalize=True, **parameters):
        probe = demo_probes[0][0].copy()
        probe[20:45, 10:50] = 0
        classifier = CLASSIFIERS.create(name, height=IMAGE_SHAPE[0], width=IMAGE_SHAPE[1], **parameters).fit(*gallery)
        result = classifier.identify(probe)
        a = stack_images(gallery[0], IMAGE_SHAPE).reshape(len(CLASS_INDICES), -1).T.astype(float)
        y = result.probe.ravel().astype(float)
        x = result.coefficients.astype(float)
        assert np.allclose(a @ x, result.reconstruction.ravel(), atol=1e-3)
        if normalize:
            atom_norms = np.linalg.norm(a, axis=0)
            a = a / atom_norms
            x = x * atom_norms / np.linalg.norm(y)
            y = y / np.linalg.norm(y)
        return a, y, x, result, classifier

    return run_classifier


def compute_distances(a, y):
    return np.linalg.norm(a - y[:, None], axis=0)


def compute_residuals(a, target, x):
    return np.array([np.linalg.norm(target - a[:, class_mask] @ x[class_mask]) for class_mask in CLASS_MASKS])


def compute_class_norms(x):
    return np.array([np.linalg.norm(x[class_mask]) for class_mask in CLASS_MASKS])


def solve_least_squares(a, y, *penalty_rows):
    """Solve min ‖y − Ax‖² + Σ‖Px‖² over the matrices P in `penalty_rows`."""
    rows = np.vstack([a, *penalty_rows])
    return linalg.lstsq(rows, np.r_[y, np.zeros(len(rows) - len(y))])[0]


def solve_reference_lasso(a, y, penalties):
    """Solve the weighted lasso by L-BFGS-B on the positive and negative parts of x."""
    atom_count = a.shape[1]

    def compute_objective(split_x):
        error = y - a @ (split_x[:atom_count] - split_x[atom_count:])
        gradient = -2 * a.T @ error
        value = error @ error + np.sum(penalties * (split_x[:atom_count] + split_x[atom_count:]))
        return value, np.r_[penalties + gradient, penalties - gradient]

    options = {"ftol": 1e-16, "gtol": 1e-11}
    split_x = optimize.minimize(
        compute_objective, np.zeros(2 * atom_count), jac=True, bounds=[(0, None)] * 2 * atom_count, options=options
    ).x
    return split_x[:atom_count] - split_x[atom_count:]


def test_registry_has_nineteen_baselines():
    assert len(BASELINE_NAMES) == 19


def test_crc_matches_ridge_regression(run_classifier):
    a, y, x, result, classifier = run_classifier("crc")
    assert np.allclose(x, solve_least_squares(a, y, classifier.penalty**0.5 * np.eye(len(x))), atol=1e-4)
    assert np.allclose(result.residuals, compute_residuals(a, y, x) / compute_class_norms(x), rtol=1e-3)


def test_wcrc_matches_distance_weighted_ridge_regression(run_classifier):
    a, y, x, _, classifier = run_classifier("wcrc")
    penalties = classifier.penalty * np.exp(compute_distances(a, y) / classifier.sigma)
    assert np.allclose(x, solve_least_squares(a, y, np.diag(penalties**0.5)), atol=1e-3)


def test_least_squares_matches_scipy(run_classifier):
    a, y, x, result, _ = run_classifier("least-squares")
    assert np.allclose(x, solve_least_squares(a, y), atol=2e-3)
    assert np.allclose(result.residuals, compute_residuals(a, y, x), atol=1e-4)


def test_procrc_matches_augmented_least_squares(run_classifier):
    a, y, x, result, classifier = run_classifier("procrc")
    gamma_rows = [classifier.gamma**0.5 * a * ~class_mask for class_mask in CLASS_MASKS]
    assert np.allclose(x, solve_least_squares(a, y, classifier.penalty**0.5 * np.eye(len(x)), *gamma_rows), atol=1e-3)
    assert np.allclose(result.residuals, compute_residuals(a, a @ x, x), rtol=1e-3)


def test_tptsr_refits_on_the_selected_images(run_classifier):
    a, y, x, result, classifier = run_classifier("tptsr", kept=0.25)
    initial_x = solve_least_squares(a, y, classifier.penalty**0.5 * np.eye(len(x)))
    selected_indices = np.argsort(compute_distances(a * initial_x, y))[:10]
    assert set(np.flatnonzero(x)) == set(selected_indices)
    assert np.allclose(
        x[selected_indices],
        solve_least_squares(a[:, selected_indices], y, classifier.penalty**0.5 * np.eye(10)),
        atol=1e-3,
    )
    assert np.allclose(result.residuals, compute_residuals(a, y, x), rtol=1e-3)


@pytest.mark.parametrize("name", ["src", "wsrc"])
def test_src_and_wsrc_match_reference_lasso(run_classifier, name):
    a, y, x, _, classifier = run_classifier(name, tolerance=1e-6)
    weights = np.exp(compute_distances(a, y) / classifier.sigma) if name == "wsrc" else 1
    assert np.allclose(x, solve_reference_lasso(a, y, classifier.penalty * weights), atol=2e-3)


def test_slrc_matches_lasso_over_means_and_deviations(run_classifier):
    a, y, x, result, classifier = run_classifier("slrc", tolerance=1e-6)
    means = np.column_stack([a[:, class_mask].mean(1) for class_mask in CLASS_MASKS])
    deviations = a - means[:, CLASS_INDICES]
    mean_coefficients, deviation_coefficients = np.split(
        solve_reference_lasso(np.hstack([means, deviations]), y, classifier.penalty), [PERSON_COUNT]
    )
    assert np.allclose(a @ x, means @ mean_coefficients + deviations @ deviation_coefficients, atol=1e-3)
    expected_residuals = compute_distances(means * mean_coefficients, y - deviations @ deviation_coefficients)
    assert np.allclose(result.residuals, expected_residuals, rtol=0.02, atol=0.01)


@pytest.mark.parametrize("name", ["csc", "rcrc"])
def test_l1_loss_classifiers_reach_reference_optimum(run_classifier, name):
    a, y, x, result, classifier = run_classifier(name)

    def compute_objective(x, smoothing=0.0):
        error = y - a @ x
        class_norms = np.hypot(compute_class_norms(x), smoothing + 1e-12)
        absolute_error = np.hypot(error, smoothing + 1e-12)
        penalty = class_norms.sum() if name == "csc" else x @ x
        gradient = x / class_norms[CLASS_INDICES] if name == "csc" else 2 * x
        return absolute_error.sum() + classifier.penalty * penalty, classifier.penalty * gradient - a.T @ (
            error / absolute_error
        )

    reference_x = optimize.minimize(compute_objective, np.zeros_like(x), args=(1e-4,), jac=True, method="BFGS").x
    assert result.converged
    assert compute_objective(x)[0] == pytest.approx(compute_objective(reference_x)[0], rel=5e-3)
    scores = compute_residuals(a, a @ x, x)
    assert np.allclose(result.residuals, scores if name == "csc" else scores / compute_class_norms(x), rtol=1e-3)


@pytest.mark.parametrize("name", ["rrc", "irgsc"])
def test_irls_reaches_a_fixed_point(run_classifier, name):
    a, y, x, result, classifier = run_classifier(name, normalize=False, tolerance=1e-5, max_rounds=500)
    error = y - a @ x
    relative_error = error**2 / np.quantile(error**2, classifier.trusted)
    if name == "rrc":
        weights = 1 / (1 + np.exp(np.minimum(8 * (relative_error - 1), 50)))
        gradient = x / np.hypot(x, 1e-3)
    else:
        weights = np.maximum(1 - relative_error, 0)
        distances = compute_distances(a * weights[:, None] ** 0.5, y * weights**0.5)
        distances /= distances.mean()
        gradient = distances**2 * x / np.hypot(compute_class_norms(distances * x), 1e-3)[CLASS_INDICES]
    assert np.allclose(result.covered.ravel(), 1 - weights, atol=1e-3)
    assert np.allclose(2 * a.T @ (weights * error), classifier.penalty * gradient, atol=0.05 * classifier.penalty)
    assert result.covered[4:6, 3:7].min() > 0.99


def test_nmr_reaches_reference_optimum(run_classifier):
    a, y, x, result, classifier = run_classifier("nmr", normalize=False, tolerance=1e-5)

    def compute_objective(x, smoothing=1e-12):
        u, singular_values, v = np.linalg.svd((y - a @ x).reshape(IMAGE_SHAPE), full_matrices=False)
        smoothed_values = np.hypot(singular_values, smoothing)
        return smoothed_values.sum() + classifier.penalty * x @ x / 2, classifier.penalty * x - a.T @ (
            u * singular_values / smoothed_values @ v
        ).ravel()

    reference_x = optimize.minimize(compute_objective, np.zeros_like(x), args=(1e-4,), jac=True, method="BFGS").x
    assert np.allclose(x, reference_x, atol=5e-3)
    scores = [
        np.linalg.norm((a[:, ~class_mask] @ x[~class_mask]).reshape(IMAGE_SHAPE), "nuc") for class_mask in CLASS_MASKS
    ]
    assert np.allclose(result.residuals, scores, rtol=1e-3)


@pytest.mark.parametrize(
    ("name", "ldmr_parameters"), [("ldmr-r", {"beta": 0}), ("ldmr-s", {"alpha": 0}), ("ldmr-o", {"delta": 100})]
)
def test_ablation_equals_ldmr_with_one_term_disabled(gallery, demo_probes, name, ldmr_parameters):
    classifier = CLASSIFIERS.create(name).fit(*gallery)
    ldmr_parameters = ldmr_parameters | {"beta": getattr(classifier, "beta_", classifier.beta)}
    result = classifier.identify(demo_probes[0][0])
    expected = LDMR(**ldmr_parameters).fit(*gallery).identify(demo_probes[0][0])
    assert np.allclose(result.residuals, expected.residuals, rtol=0.01)
    assert next(iter(ldmr_parameters)) not in get_parameter_specs(classifier)
    assert np.all(result.weights == 1) == (name == "ldmr-o")


def test_eigenfaces_residuals_equal_pca_distances(gallery, demo_probes):
    result = CLASSIFIERS.create("eigenfaces", components=10).fit(*gallery).identify(demo_probes[0][0])
    flat_images = 255 * stack_images(gallery[0], (48, 42)).reshape(len(CLASS_INDICES), -1)
    axes = np.linalg.svd(flat_images - flat_images.mean(0), full_matrices=False)[2][:10]
    distances = np.linalg.norm((flat_images - 255 * result.probe.ravel()) @ axes.T, axis=1)
    assert np.allclose(result.residuals, [distances[class_mask].min() for class_mask in CLASS_MASKS], rtol=1e-3)
    assert result.coefficients.argmax() == distances.argmin()


def test_fisherfaces_residuals_correlate_with_lda_distances(gallery, demo_probes):
    result = CLASSIFIERS.create("fisherfaces").fit(*gallery).identify(demo_probes[0][0])
    flat_images = 255 * stack_images(gallery[0], (48, 42)).reshape(len(CLASS_INDICES), -1).astype(float)
    axes = np.linalg.svd(flat_images - flat_images.mean(0), full_matrices=False)[2][: len(CLASS_INDICES) - PERSON_COUNT]
    points = (flat_images - flat_images.mean(0)) @ axes.T
    means = np.array([points[class_mask].mean(0) for class_mask in CLASS_MASKS])
    deviations = points - means[CLASS_INDICES]
    directions = linalg.eigh(means.T @ means, deviations.T @ deviations)[1][:, 1 - PERSON_COUNT :]
    directions /= np.linalg.norm(directions, axis=0)
    distances = np.linalg.norm((flat_images - 255 * result.probe.ravel()) @ axes.T @ directions, axis=1)
    assert np.corrcoef(result.residuals, [distances[class_mask].min() for class_mask in CLASS_MASKS])[0, 1] > 0.95


def test_lbph_is_invariant_to_brightness_offset(gallery):
    dark_images = gallery[0] // 2
    classifier = CLASSIFIERS.create("lbph").fit(dark_images, gallery[1])
    result = classifier.identify(dark_images[9] + 100)
    assert result.coefficients.argmax() == 9
    assert result.residuals.min() < 0.1 * np.sort(result.residuals)[1]


def assert_valid_result(result, image_count):
    assert 0 <= result.confidence <= 1
    assert len(result.coefficients) == image_count and np.isfinite(result.coefficients).all()
    assert result.reconstruction.shape == result.probe.shape and np.abs(result.reconstruction).max() < 3
    assert not np.isnan(result.residuals).any() and np.isfinite(result.residuals[result.best_index])
    assert result.residuals[result.best_index] == pytest.approx(result.residuals.min(), abs=1e-4)
    components = [result.component(person) for person in result.people]
    assert np.allclose(sum(components), result.reconstruction, atol=2e-3)
    assert np.allclose(
        [np.linalg.norm(component) for component in components], result.component_sizes, rtol=1e-2, atol=1e-3
    )


@pytest.mark.parametrize("name", BASELINE_NAMES)
def test_baseline_returns_valid_results_for_degenerate_galleries_and_blank_probes(demo_faces, name):
    images = demo_faces[0]
    people = np.array(demo_faces[1])
    blank_images = [np.zeros((30, 30), np.uint8), np.full((30, 30), 255, np.uint8)]
    galleries = [(images[indices], people[indices]) for indices in ([0], [0, 1, 2], [0, 7, 14], [0, 0, 0, 1, 7, 7, 8])]
    galleries.append((images[[0, 1, 0, 1, 7, 8]], list("aabbcc")))
    galleries.append(([images[0], images[1], blank_images[0], blank_images[0]], list("aabb")))
    for faces, names in galleries:
        results = CLASSIFIERS.create(name).fit(faces, names).identify_many([images[0], images[3], *blank_images])
        for result in results:
            assert_valid_result(result, len(names))
        assert not results[2].match and not results[3].match


@pytest.mark.parametrize("name", BASELINE_NAMES)
@pytest.mark.usefixtures("prediction_cache")  # every baseline's confidence comes from the same default predictions
def test_baseline_identifies_enrolled_people_and_matches_fewer_impostors(demo_faces, demo_probes, name):
    classifier = CLASSIFIERS.create(name).fit(demo_faces[0][:140], demo_faces[1][:140])
    images = demo_probes[0][::3]
    people = np.array(demo_probes[1][::3])
    results = classifier.identify_many(images)
    is_enrolled = np.isin(people, classifier.people_)
    predicted_people = np.array([result.person for result in results])
    is_match = np.array([result.match for result in results])
    assert np.mean((predicted_people == people)[is_enrolled]) >= 0.75
    assert is_match[is_enrolled].mean() > is_match[~is_enrolled].mean() + 0.1
    assert classifier.identify(images[0]).person == results[0].person
