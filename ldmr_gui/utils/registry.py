"""A registry of methods by name. A method's module is imported on first use."""

from collections.abc import Callable, Iterator, Mapping
from pkgutil import resolve_name
from typing import Any, NamedTuple

from ldmr_gui.utils.errors import InputError


class _RegistryEntry(NamedTuple):
    label: str
    factory: str | Callable[..., Any]
    description: str = ""


class Registry[Method]:
    """Method factories by name.

    `entries` maps a name to a label, a "module:Class" path relative to `package`, and an optional description.
    The first entry is the default.
    """

    def __init__(self, package: str, entries: Mapping[str, tuple[str, str] | tuple[str, str, str]]) -> None:
        self._package = package
        self._entries = {name: _RegistryEntry(*entry) for name, entry in entries.items()}
        self.builtin_names = tuple(entries)
        self.default_name = self.builtin_names[0]

    def __iter__(self) -> Iterator[str]:
        return iter(tuple(self._entries))

    def get_label(self, name: str) -> str:
        """Return the display name of the method `name`."""
        return self._entries[name].label

    def get_description(self, name: str) -> str:
        """Return the short text next to the label: an acronym's expansion, or what distinguishes the method."""
        return self._entries[name].description

    def register_method(self, name: str, label: str, factory: Callable[..., Method], description: str = "") -> None:
        """Register a plugin method, replacing any plugin called `name`. Raise `InputError` if `name` is built in."""
        if name in self.builtin_names:
            raise InputError(f"{name} is the name of a built-in method. Choose a different name.")
        self._entries[name] = _RegistryEntry(label, factory, description)

    def create(self, name: str, /, **parameters: Any) -> Method:
        """Instantiate the method `name` with `parameters`. Raise `InputError` for an unknown name."""
        if not isinstance(name, str) or name not in self._entries:
            raise InputError(f"There is no method {name!r}. Choose from {', '.join(self)}.")
        factory = self._entries[name].factory
        return (resolve_name(f"{self._package}.{factory}") if isinstance(factory, str) else factory)().set_params(
            **parameters
        )
