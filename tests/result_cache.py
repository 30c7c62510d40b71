"""A cache of pure functions' results, shared by all tests and pytest-xdist workers of one run.

Every test starts with an empty face cache, so many of them run the same models on the same pixels. A key is a hash of
the function's whole input, so a test whose input differs in any way computes its own result.
"""

import hashlib
import os
import pickle
import sqlite3
import threading
from functools import wraps

import numpy as np
from filelock import FileLock


def compute_key(*values):
    """Return a hash of `values`: arrays, and objects whose `repr` identifies them."""
    digest = hashlib.sha256()
    for value in values:
        if isinstance(value, np.ndarray):
            digest.update(f"{value.dtype} {value.shape}".encode())
            digest.update(value.tobytes())
        else:
            digest.update(repr(value).encode())
    return digest.digest()


class ResultCache:
    """Pickled results in the SQLite file `path`, which several threads and processes may use at once."""

    def __init__(self, path):
        self.is_enabled = True
        self._process_id = os.getpid()
        self._lock = threading.Lock()
        self._database = sqlite3.connect(path, timeout=60, autocommit=True, check_same_thread=False)
        with FileLock(f"{path}.lock"):  # a change of the journal mode does not wait for other connections
            self._database.execute("PRAGMA journal_mode = WAL")
            self._database.execute("CREATE TABLE IF NOT EXISTS results (key PRIMARY KEY, value)")
        self._database.execute("PRAGMA synchronous = OFF")

    def memoize_function(self, function, list_inputs):
        """Return a cached `function`. `list_inputs` maps its arguments to all the values that its result depends on."""

        @wraps(function)
        def call_cached(*arguments, **keyword_arguments):
            key = compute_key(function.__qualname__, *list_inputs(*arguments, **keyword_arguments))
            return self.get_results([key], lambda _: [function(*arguments, **keyword_arguments)])[0]

        return call_cached

    def get_results(self, keys, compute_results):
        """Return a result for each of `keys`. `compute_results` maps the indices of the uncached keys to theirs."""
        if not self.is_enabled or os.getpid() != self._process_id:  # a connection is invalid after a fork
            return compute_results(range(len(keys)))
        with self._lock:
            rows = [
                self._database.execute("SELECT value FROM results WHERE key = ?", (key,)).fetchall() for key in keys
            ]
        results = [pickle.loads(row[0][0]) if row else None for row in rows]
        if uncached_indices := [index for index, row in enumerate(rows) if not row]:
            for index, result in zip(uncached_indices, compute_results(uncached_indices), strict=True):
                results[index] = result
                with self._lock:
                    self._database.execute(
                        "INSERT OR IGNORE INTO results VALUES (?, ?)", (keys[index], pickle.dumps(result))
                    )
        return results

    def close(self):
        self.is_enabled = False
        self._database.close()
