"""Retries of file operations that fail on Windows while a virus scanner or an indexer has the file open."""

import time
from collections.abc import Callable

RETRY_DELAYS_SECONDS = (0.01, 0.04, 0.15, 0.3, 0.5, 1.0)
# ERROR_ACCESS_DENIED, ERROR_SHARING_VIOLATION and ERROR_LOCK_VIOLATION. An open file can cause any of them.
_FILE_IN_USE_ERRORS = frozenset({5, 32, 33})


def retry_while_in_use[Result](operation: Callable[..., Result], *arguments: object) -> Result:
    """Return `operation(*arguments)`, retrying after each of `RETRY_DELAYS_SECONDS` while the file is in use."""
    for delay_seconds in RETRY_DELAYS_SECONDS:
        try:
            return operation(*arguments)
        except OSError as error:
            if getattr(error, "winerror", None) not in _FILE_IN_USE_ERRORS:
                raise
        time.sleep(delay_seconds)
    return operation(*arguments)
