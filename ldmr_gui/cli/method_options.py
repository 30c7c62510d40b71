"""Parsing of `--methods`, `--set` and `--plugin` into method configurations."""

from argparse import Namespace
from collections.abc import Iterable, Sequence
from typing import Any

from ldmr_gui.classifiers.plugins import load_plugin
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.evaluation.methods import MethodConfig, filter_available_methods
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.parameters import get_parameter_specs, parse_parameter


class MethodOptions:
    """The methods and parameter assignments in the options of `ldmr evaluate`. Creating it runs the plugins."""

    def __init__(self, options: Namespace, models: Models) -> None:
        self._method_names = options.methods
        self._models = models
        self._plugin_method_names = [name for path in options.plugin for name in load_plugin(path)]
        # METHOD.NAME assignments are applied last, so they override NAME assignments.
        self._assignments = sorted(
            ((key, text) for key, text in options.set if "," not in text), key=lambda assignment: "." in assignment[0]
        )
        self.sweep_assignments: list[tuple[str, str]] = [(key, text) for key, text in options.set if "," in text]
        if len(self.sweep_assignments) > 1:
            keys = ", ".join(key for key, _ in self.sweep_assignments)
            raise InputError(f"Only one --set may have a list of values, got lists for {keys}.")

    def create_methods(self, default_names: Iterable[str]) -> list[MethodConfig]:
        """Return the selected methods with their `--set` parameters.

        Without `--methods`, they are `default_names` and the plugins' methods.
        """
        names = self._method_names or filter_available_methods(
            [*default_names, *self._plugin_method_names], self._models
        )
        names = filter_available_methods(CLASSIFIERS, self._models) if "all" in names else names
        methods = {name.lower(): MethodConfig(name.lower(), {}, self._models) for name in names}
        for method in methods.values():
            method.create_classifier()  # reject an unknown name before the gallery is loaded
        for key, text in self._assignments:
            name, target_methods = _resolve_parameter_key(key, list(methods.values()))
            methods |= {
                method.name: method.replace_parameters(
                    **{name: parse_parameter(method.create_classifier(), name, text)}
                )
                for method in target_methods
            }
        return list(methods.values())

    def resolve_sweep(self, methods: Sequence[MethodConfig]) -> tuple[list[MethodConfig], str, list[Any]]:
        """Return the `methods` that the swept parameter applies to, the parameter's name, and its parsed values."""
        ((key, value_list),) = self.sweep_assignments
        name, target_methods = _resolve_parameter_key(key, methods)
        if self._method_names and "all" not in self._method_names and len(target_methods) < len(methods):
            other_names = ", ".join(method.name for method in methods if method not in target_methods)
            raise InputError(f"--set {key} does not apply to {other_names}, which must be removed from --methods.")
        values = [
            [parse_parameter(method.create_classifier(), name, text) for text in value_list.split(",")]
            for method in target_methods
        ]
        return target_methods, name, values[0]


def _resolve_parameter_key(key: str, methods: Sequence[MethodConfig]) -> tuple[str, list[MethodConfig]]:
    """Return the parameter name in `key`, which is NAME or METHOD.NAME, and the `methods` that it applies to."""
    method_name, _, name = key.rpartition(".")
    selected_methods = [method for method in methods if method_name.lower() in ("", method.name)]
    if not selected_methods:
        raise InputError(f"--set {key} is for a method that is not being run. Add it to --methods.")
    target_methods = [method for method in selected_methods if method.has_parameter(name)]
    if not target_methods:
        valid_parameters = "; ".join(
            f"{method.name} has {', '.join(get_parameter_specs(method.create_classifier())) or 'none'}"
            for method in selected_methods
        )
        raise InputError(f"--set {key} is not a parameter of any selected method: {valid_parameters}.")
    return name, target_methods
