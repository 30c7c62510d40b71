import os
import subprocess
import sys

import numpy as np
import pytest

from ldmr_gui.numerics.symmetric_eigen import compute_eigh_float32


@pytest.mark.parametrize("shape", [(1, 1), (5, 5), (3, 42, 42), (2, 3, 64, 64), (0, 4, 4)])
def test_eigenpairs_match_double_precision_and_input_is_unchanged(shape):
    factors = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    matrices = factors + factors.mT
    expected_values = np.linalg.eigvalsh(matrices.astype(float))

    values, vectors = compute_eigh_float32(matrices)

    assert values == pytest.approx(expected_values, abs=1e-4)
    assert compute_eigh_float32(matrices, with_vectors=False)[0] == pytest.approx(expected_values, abs=1e-4)
    assert (vectors * values[..., None, :]) @ vectors.mT == pytest.approx(matrices, abs=1e-4)
    assert np.array_equal(matrices, factors + factors.mT)


def test_first_use_keeps_every_blas_library_single_threaded_and_restores_it():
    script = """
import numpy as np
from threadpoolctl import threadpool_info
from ldmr_gui.numerics.symmetric_eigen import compute_eigh_float32
from ldmr_gui.utils.concurrency import single_threaded_blas

def get_thread_counts():
    return {library["num_threads"] for library in threadpool_info()}

initial_counts = get_thread_counts()
with single_threaded_blas:
    compute_eigh_float32(np.eye(2))
    assert get_thread_counts() <= {1}
assert get_thread_counts() == initial_counts
"""
    process = subprocess.run([sys.executable, "-c", script], env=os.environ | {"OPENBLAS_NUM_THREADS": "2"})
    assert process.returncode == 0
