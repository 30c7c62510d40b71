"""A value that is computed on first use, by exactly one thread."""

from collections.abc import Callable
from dataclasses import MISSING
from threading import Lock
from typing import Any


class Lazy[Value]:
    """Calls `compute_value` once. If it raises an exception, the next read calls it again."""

    def __init__(self, compute_value: Callable[[], Value]) -> None:
        self._compute_value = compute_value
        self._lock = Lock()
        self._values: list[Value] = []

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle only `compute_value`, so that the copy computes its own value."""
        return Lazy, (self._compute_value,)

    @property
    def is_computed(self) -> bool:
        """Whether `get_value` would return immediately. Reading it never blocks."""
        return bool(self._values)

    def get_value(self) -> Value:
        """Return the value, computing it on the first call. Concurrent callers block until it is available."""
        with self._lock:
            if not self._values:
                self._values.append(self._compute_value())
            return self._values[0]


class LazyAttribute[Value]:
    """A descriptor that is assigned either a value, or a function that is wrapped in a `Lazy`.

    As a dataclass field it has the default `default`, and `dataclasses.replace` computes its value.
    """

    def __init__(self, default: Any = MISSING) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: object, owner: type | None = None) -> Value:
        if instance is None:
            return self._default
        value = vars(instance)[self._name]
        return value.get_value() if isinstance(value, Lazy) else value

    def __set__(self, instance: object, value: Value | Callable[[], Value]) -> None:
        vars(instance)[self._name] = Lazy(value) if callable(value) else value


def is_attribute_computed(instance: object, name: str) -> bool:
    """Return whether reading the attribute `name` of `instance` would compute nothing."""
    value = vars(instance)[name]
    return not isinstance(value, Lazy) or value.is_computed
