"""Tests of LDMR's trace against the paper's formulas, evaluated directly."""

from itertools import permutations

import numpy as np
import pytest

from ldmr_gui import LDMR
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.pixels import stack_images
from ldmr_gui.recognition.diagnostics import ErrorSpectrum, ErrorStructure, trace_ldmr


def test_terms_equal_equation_14_evaluated_with_numpy(demo_faces, demo_probes):
    alpha, beta, delta, shape = 2.0, 0.05, 1.0, (16, 14)
    people = np.array(demo_faces[1][:28])
    entries = [
        crop_face(image, FULL_IMAGE_CROP, person=person)
        for image, person in zip(demo_faces[0], people.tolist(), strict=False)
    ]
    face = crop_face(demo_probes[0][4], FULL_IMAGE_CROP)
    ldmr = LDMR(alpha=alpha, beta=beta, delta=delta, height=shape[0], width=shape[1]).fit_faces(entries)

    trace = trace_ldmr(ldmr, entries, face)

    d = stack_images([entry.tight for entry in entries], shape).reshape(28, -1).T.astype(float)
    y = stack_images([face.tight], shape).ravel().astype(float)
    x = ldmr.identify(face.tight).coefficients
    masks = [people == person for person in trace.people]
    ridge_x = np.linalg.solve(d.T @ d + ldmr.ridge * np.eye(28), d.T @ y)
    distances = np.array([np.linalg.norm(y - d[:, mask] @ ridge_x[mask]) for mask in masks])
    w = np.exp(distances / distances.max() / delta)
    components = [d[:, mask] @ x[mask] for mask in masks]
    expected_terms = (
        np.linalg.norm((y - d @ x).reshape(shape), "nuc"),
        alpha / 2 * sum(w[i] * components[i] @ components[i] for i in range(4)),
        beta / 2 * sum(w[i] * w[j] * components[i] @ components[j] for i, j in permutations(range(4), 2)),
    )
    residuals = [np.linalg.norm((d @ x - component).reshape(shape), "nuc") for component in components]
    assert trace.weights == pytest.approx(w, rel=1e-3)
    assert trace.term_values == pytest.approx(expected_terms, rel=1e-3)
    assert sum(trace.term_values) == pytest.approx(trace.steps[-1].objective, rel=1e-4)
    assert residuals == sorted(residuals)
    order = np.argsort(-np.abs(x))
    assert [summand.coefficient for summand in trace.summands] == pytest.approx(x[order[:6]])
    assert trace.summands[0].image.ravel() == pytest.approx(d[:, order[0]])
    assert trace.compute_remainder(3).ravel() == pytest.approx(d[:, order[3:]] @ x[order[3:]], abs=1e-4)


def test_error_spectrum_of_two_blocks_has_rank_two_unless_shuffled():
    error = np.zeros((30, 20))
    error[:9, :4] = 0.5
    error[20:24, 10:14] = -0.25
    spectrum = ErrorSpectrum(error)
    assert spectrum.singular_values[:3] == pytest.approx([3, 1, 0])
    assert spectrum.compute_energy_fraction(1) == pytest.approx(0.9)
    assert ErrorSpectrum(0 * error).compute_energy_fraction(1) == 1
    assert spectrum.compute_approximation(1) == pytest.approx(np.maximum(error, 0))
    assert np.linalg.norm(spectrum.shuffled.singular_values) == pytest.approx(np.linalg.norm(error))
    assert spectrum.shuffled.nuclear_norm > 8


@pytest.mark.parametrize("seed", range(3))
def test_only_a_block_is_classified_as_low_rank(seed):
    noise = np.random.default_rng(seed).normal(0, 0.2, (48, 42))
    block = np.zeros((48, 42))
    block[10:40, 5:30] = -0.6

    assert ErrorSpectrum(block + noise / 10).structure is ErrorStructure.LOW_RANK
    assert ErrorSpectrum(block + noise).structure is ErrorStructure.PARTIAL
    assert ErrorSpectrum(noise).structure is ErrorStructure.UNSTRUCTURED
    assert ErrorSpectrum(noise + 0.2).structure is ErrorStructure.UNSTRUCTURED
    assert ErrorSpectrum(noise / 10 + 0.5).structure is ErrorStructure.OFFSET
    assert ErrorSpectrum(0 * noise).structure is ErrorStructure.ZERO
