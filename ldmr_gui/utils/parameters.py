"""Dataclass fields with a valid range and help text, from which both validation and forms are derived."""

from copy import copy
from dataclasses import dataclass, field, fields
from typing import Any

from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.validation import (
    check_number,
    describe_value,
)


@dataclass(frozen=True)
class ParameterSpec:
    """A parameter's label, help text and valid values: `choices` if there are any, otherwise [`low`, `high`]."""

    label: str
    help: str
    low: float = 0
    high: float = 1
    choices: tuple[str, ...] = ()


def parameter(
    default: Any, label: str, help: str, low: float = 0, high: float = 1, choices: tuple[str, ...] = ()
) -> Any:
    """Declare a dataclass field whose value is a number in [`low`, `high`], or one of `choices`."""
    return field(default=default, metadata={"parameter": ParameterSpec(label, help, low, high, choices)})


def get_parameter_specs(method: Any) -> dict[str, ParameterSpec]:
    """Return the specs of the `parameter` fields of `method`, a dataclass or an instance of one, by name."""
    return {
        method_field.name: method_field.metadata["parameter"]
        for method_field in fields(method)
        if "parameter" in method_field.metadata
    }


def get_parameter_values(method: Any) -> dict[str, Any]:
    """Return the values of the `parameter` fields of `method`, by name."""
    return {name: getattr(method, name) for name in get_parameter_specs(method)}


def copy_with_parameters(method: Any, /, **values: Any) -> Any:
    """Return a shallow copy of `method` with `values` assigned, without validating them."""
    method_copy = copy(method)
    vars(method_copy).update(values)
    return method_copy


def check_parameters(method: Any) -> None:
    """Raise `InputError` if a parameter of `method` is outside its range or choices."""
    types_by_name = {method_field.name: method_field.type for method_field in fields(method)}
    for name, spec in get_parameter_specs(method).items():
        value = getattr(method, name)
        if not spec.choices:
            check_number(name, value, spec.low, spec.high, is_integer=types_by_name[name] in (int, "int"))
        elif value not in spec.choices:
            raise InputError(f"{name} must be one of {', '.join(spec.choices)}, got {describe_value(value)}.")


def parse_parameter(method: Any, name: str, text: str) -> Any:
    """Convert `text` to a value for the parameter `name` of `method`. Raise `InputError` if it is invalid."""
    value_type: Any = next(type(method_field.default) for method_field in fields(method) if method_field.name == name)
    try:
        value = value_type(text.strip())
    except ValueError:
        expected = "a whole number" if value_type is int else "a number"
        raise InputError(f"{name} must be {expected}, got {text!r}.") from None
    check_parameters(copy_with_parameters(method, **{name: value}))
    return value
