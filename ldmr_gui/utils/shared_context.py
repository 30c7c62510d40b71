"""A context manager for a process-wide setting, which several threads may hold at once."""

import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack


class SharedContext:
    """Enters `create_context()` when the first holder enters, and exits it when the last holder exits."""

    def __init__(self, create_context: Callable[[], AbstractContextManager[object]]) -> None:
        self._create_context = create_context
        self._lock = threading.Lock()
        self._holder_count = 0
        self._exit_stack = ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._holder_count:
                self._exit_stack.enter_context(self._create_context())
            self._holder_count += 1

    def enter_again(self) -> None:
        """If the context is held, enter another `create_context()`, which also exits with the last holder."""
        with self._lock:
            if self._holder_count:
                self._exit_stack.enter_context(self._create_context())

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._holder_count -= 1
            if not self._holder_count:
                self._exit_stack.close()
