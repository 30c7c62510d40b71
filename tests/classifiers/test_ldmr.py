"""Tests of `LDMR` against the reference implementation, and on degenerate and invalid input."""

import subprocess
import sys

import numpy as np
import pytest
from reference_ldmr import ReferenceLDMR

from ldmr_gui import LDMR, InputError
from ldmr_gui.imaging.pixels import stack_images

STRICT_TOLERANCES = {"tolerance": 1e-6, "constraint_tolerance": 1e-6, "max_iterations": 1500}
SMALL_IMAGE_SIZE = {"height": 16, "width": 14}


def assert_valid_result(result):
    for values in (result.residuals, result.coefficients, result.reconstruction, result.weights, result.history):
        assert np.isfinite(values).all()
    assert 0 <= result.confidence <= 1


@pytest.mark.parametrize(
    "parameters",
    [{}, {"uses_eq12": True}, {"alpha": 2, "beta": 0.05, "rho": 3}, {"delta": 0.5}, {"beta": 0, "ridge": 1}],
    ids=str,
)
def test_ldmr_reaches_reference_optimum(demo_faces, demo_probes, parameters):
    images = demo_faces[0][:35]
    people = demo_faces[1][:35]
    probe = demo_probes[0][4].copy()
    probe[60:, 20:70] = 0
    reference = ReferenceLDMR(stack_images(images, (16, 14)), np.repeat(range(5), 7), **parameters)
    shared_parameters = {name: value for name, value in parameters.items() if name != "uses_eq12"}
    weighting = "eq12" if "uses_eq12" in parameters else "authors"
    result = (
        LDMR(**shared_parameters, weighting=weighting, **STRICT_TOLERANCES, **SMALL_IMAGE_SIZE)
        .fit(images, people)
        .identify(probe)
    )

    x = reference.solve_coefficients(result.probe, 1e-9, 2000)
    assert result.weights == pytest.approx(reference.compute_class_weights(result.probe), rel=1e-3)
    assert reference.compute_objective(result.probe, result.coefficients) == pytest.approx(
        reference.compute_objective(result.probe, x), rel=1e-4
    )
    assert result.coefficients == pytest.approx(x, abs=2e-3)
    assert result.residuals == pytest.approx(reference.compute_residuals(x), rel=1e-3)


def test_solution_is_a_local_minimum(demo_faces, demo_probes):
    images = demo_faces[0][:21]
    people = demo_faces[1][:21]
    result = LDMR(**STRICT_TOLERANCES, **SMALL_IMAGE_SIZE).fit(images, people).identify(demo_probes[0][0])
    reference = ReferenceLDMR(stack_images(images, (16, 14)), np.repeat(range(3), 7))
    min_objective = reference.compute_objective(result.probe, result.coefficients)
    for perturbation in np.random.default_rng(0).normal(0, 0.003, (50, 21)):
        assert reference.compute_objective(result.probe, result.coefficients + perturbation) > min_objective - 1e-4


@pytest.mark.parametrize("start", ["fitted", "ridge", "zero"])
def test_steps_run_from_initial_solution_to_optimum(demo_faces, demo_probes, start):
    images = demo_faces[0][:35]
    people = demo_faces[1][:35]
    probe = demo_probes[0][4]
    classifier = LDMR(start=start, **STRICT_TOLERANCES, **SMALL_IMAGE_SIZE).fit(images, people)
    resized_images = stack_images(images, (16, 14))
    reference = ReferenceLDMR(resized_images, np.repeat(range(5), 7))
    steps = classifier.steps(probe)
    result = classifier.identify(probe)
    flat_images = resized_images.reshape(35, -1).astype(float)
    ridge_x = np.linalg.solve(flat_images @ flat_images.T + 0.01 * np.eye(35), flat_images @ result.probe.ravel())
    initial_x = {"ridge": ridge_x, "zero": np.zeros(35)}.get(start)
    if initial_x is not None:
        assert steps[0].reconstruction.ravel() == pytest.approx(initial_x @ flat_images, abs=1e-3)
        assert steps[0].objective == pytest.approx(reference.compute_objective(result.probe, initial_x), rel=1e-3)
    last_step = steps[-1]
    optimal_x = reference.solve_coefficients(result.probe, 1e-9, 2000)
    assert len(steps) == len(result.history) + 1 and last_step.leader == result.best_index
    assert np.array_equal(last_step.reconstruction, result.reconstruction)
    assert last_step.error == pytest.approx(result.error, abs=1e-4)
    assert last_step.objective == pytest.approx(reference.compute_objective(result.probe, optimal_x), rel=1e-4)


@pytest.mark.parametrize("every_residual", [True, False])
def test_residuals_equal_nuclear_norms(demo_faces, demo_probes, every_residual):
    result = LDMR(every_residual=every_residual).fit(*demo_faces).identify(demo_probes[0][0])
    nuclear_norms = [
        np.linalg.norm(result.reconstruction - result.component(person), "nuc") for person in result.people
    ]
    assert result.residuals == pytest.approx(nuclear_norms, rel=2e-4 if every_residual else 1e-5)
    assert result.best_index == np.argmin(nuclear_norms)


def test_result_attributes_are_mutually_consistent(demo_faces, demo_probes):
    order = np.random.default_rng(0).permutation(280)
    images = demo_faces[0][order]
    people = np.array(demo_faces[1])[order]
    classifier = LDMR().fit(images, people)
    results = classifier.identify_many(demo_probes[0][:45])
    assert (
        np.mean([result.person == true_person for result, true_person in zip(results, demo_probes[1], strict=False)])
        > 0.85
    )
    for probe, result in zip(demo_probes[0][:45:4], results[::4], strict=True):
        assert result.best_index == result.residuals.argmin()
        assert result.ranking[0] == result.person == classifier.identify(probe).person
        components = np.array([result.component(person) for person in result.people])
        assert components.sum(0) == pytest.approx(result.reconstruction, abs=1e-4)
        assert np.linalg.norm(components, axis=(1, 2)) == pytest.approx(result.component_sizes, abs=1e-3)
        reconstruction = np.tensordot(result.coefficients, stack_images(images, (48, 42)), 1)
        assert reconstruction + result.error == pytest.approx(result.probe, abs=1e-3)


@pytest.mark.parametrize(
    ("indices", "parameters"),
    [([0, 1, 2], {}), ([0], {}), ([0, 7, 14], {}), ([0, 0, 0, 7, 7], {}), (range(70), {"height": 4, "width": 4})],
    ids=["one person", "one image", "one image each", "duplicates", "more images than pixels"],
)
def test_degenerate_gallery_gives_valid_results(demo_faces, indices, parameters):
    images, people = demo_faces
    classifier = LDMR(**parameters).fit(images[list(indices)], [people[index] for index in indices])
    result = classifier.identify(images[0])
    assert_valid_result(result)
    assert parameters or result.person == people[0]
    for gray_level in (0, 255):
        blank_result = classifier.identify(np.full((30, 20), gray_level, np.uint8))
        assert_valid_result(blank_result)
        assert not blank_result.match


def test_blank_gallery_image_does_not_change_prediction(demo_faces):
    images = [demo_faces[0][0], np.zeros((9, 9), np.uint8), demo_faces[0][7]]
    result = LDMR().fit(images, ["a", "b", "c"]).identify(images[2])
    assert_valid_result(result)
    assert result.person == "c"


def test_single_person_gallery_rejects_noise(demo_faces):
    classifier = LDMR().fit(demo_faces[0][:7], demo_faces[1][:7])
    assert classifier.identify(demo_faces[0][0]).match
    assert not classifier.identify(np.random.default_rng(0).integers(0, 256, (48, 42), np.uint8)).match


def test_indefinite_objective_raises_input_error(demo_faces):
    with pytest.raises(InputError, match="indefinite"):
        LDMR(alpha=0.01, beta=1).fit(*demo_faces).identify(demo_faces[0][0])


@pytest.mark.parametrize("seed", range(25))
def test_random_parameters_give_valid_result_or_input_error(demo_faces, seed):
    rng = np.random.default_rng(seed)
    alpha, beta, delta, rho = 10 ** rng.uniform([-3, -4, -1, -2], [2, 1, 2, 2])
    classifier = LDMR(alpha=alpha if seed % 5 else 0.0, beta=beta, delta=delta, rho=rho, **SMALL_IMAGE_SIZE)
    try:
        assert_valid_result(classifier.fit(demo_faces[0][:28], demo_faces[1][:28]).identify(demo_faces[0][30]))
    except InputError as error:
        assert "indefinite" in str(error)


def test_ldmr_reports_nonconvergence_at_iteration_limit(demo_faces):
    assert not LDMR(max_iterations=1).fit(*demo_faces).identify(demo_faces[0][0]).converged


@pytest.mark.parametrize(
    ("invalid_call", "expected_message"),
    [
        (lambda face: LDMR(alpha=-1).fit([face], ["a"]), "alpha must lie"),
        (lambda face: LDMR().fit([face], []), "same nonzero length, got 1 and 0"),
        (lambda face: LDMR().fit([face * 1j], ["a"]), "real numbers"),
        (lambda face: LDMR().identify(face), "Call fit"),
        (lambda face: LDMR().fit([face] * 4001, ["a"] * 4001), "at most 4,000"),
    ],
)
def test_invalid_input_raises_descriptive_error(demo_faces, invalid_call, expected_message):
    with pytest.raises(InputError, match=expected_message):
        invalid_call(demo_faces[0][0])


def test_public_api_does_not_import_qt():
    code = "import sys, ldmr_gui; [getattr(ldmr_gui, n) for n in ldmr_gui.__all__]; sys.exit('PySide6' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
