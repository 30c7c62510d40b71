"""A single-precision symmetric eigensolver that releases the GIL.

NumPy's solver converts to double precision, and `scipy.linalg.lapack` holds the GIL, so this module calls LAPACK
through the function pointers that `scipy.linalg.cython_lapack` exports. SciPy is imported on first use.
"""

import ctypes
from collections.abc import Callable
from functools import cache

import numpy as np

from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.concurrency import register_loaded_blas

SSYEVD_ARGUMENT_COUNT = 11


@cache
def _load_ssyevd() -> Callable[..., None]:
    from scipy import LowLevelCallable
    from scipy.linalg import cython_lapack

    register_loaded_blas()  # SciPy has its own BLAS, whose threads would contend on matrices this small
    function = LowLevelCallable.from_cython(cython_lapack, "ssyevd")
    get_pointer_type = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
    get_pointer = get_pointer_type(("PyCapsule_GetPointer", ctypes.pythonapi))
    address = get_pointer(function.function, function.signature.encode())
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * SSYEVD_ARGUMENT_COUNT)(address)


def compute_eigh_float32(matrices: FloatArray, with_vectors: bool = True) -> tuple[FloatArray, FloatArray]:
    """Return the eigenvalues (..., n) and eigenvectors (..., n, n) of symmetric `matrices`, as `np.linalg.eigh` does.

    Without `with_vectors`, the second result is meaningless.
    """
    ssyevd = _load_ssyevd()
    vectors = np.array(matrices, np.float32, order="C")  # LAPACK overwrites its input
    order = vectors.shape[-1]
    values = np.empty(vectors.shape[:-1], np.float32)
    # The minimum sizes of the workspaces, from LAPACK's documentation.
    work = (ctypes.c_float * (1 + 6 * order + 2 * order**2 if with_vectors else 1 + 2 * order))()
    integer_work = (ctypes.c_int * (3 + 5 * order))()
    status = ctypes.c_int()
    order_pointer = ctypes.byref(ctypes.c_int(order))
    workspace = (
        work,
        ctypes.byref(ctypes.c_int(len(work))),
        integer_work,
        ctypes.byref(ctypes.c_int(len(integer_work))),
        ctypes.byref(status),
    )
    job = b"V" if with_vectors else b"N"
    vectors_address = vectors.ctypes.data
    values_address = values.ctypes.data
    for offset in range(0, values.nbytes, order * values.itemsize):
        matrix_address = vectors_address + offset * order
        ssyevd(job, b"L", order_pointer, matrix_address, order_pointer, values_address + offset, *workspace)
        if status.value:
            raise np.linalg.LinAlgError(f"ssyevd did not converge for a matrix of order {order}: info={status.value}")
    return values, vectors.mT
