"""Loading of user-defined classifiers from a Python file. A file is executed only if the user specifies it."""

import inspect
import runpy
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from ldmr_gui.classifiers.base import BaseClassifier
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.utils.errors import InputError

_PLUGIN_MODULE_NAME = "ldmr_plugin"


def load_plugin(path: Path) -> list[str]:
    """Execute the file at `path`, and register each classifier that it defines under its lowercase class name.

    Return the registered names.
    """
    if path.suffix.lower() != ".py" or not path.is_file():
        raise InputError(f"{path} is not a Python file: expected an existing file with the suffix .py.")
    with wrap_plugin_errors(str(path)):
        module_values = runpy.run_path(str(path), run_name=_PLUGIN_MODULE_NAME).values()
    classes = [value for value in module_values if inspect.isclass(value) and value.__module__ == _PLUGIN_MODULE_NAME]
    classifier_classes = [cls for cls in classes if issubclass(cls, BaseClassifier) and not inspect.isabstract(cls)]
    if not classifier_classes:
        raise InputError(f"{path} defines no subclass of ldmr_gui.Classifier with both `learn` and `distances`.")
    for classifier_class in classifier_classes:
        name = classifier_class.__name__
        with wrap_plugin_errors(name):
            if "__dataclass_fields__" not in vars(classifier_class):  # without the decorator, parameters are not fields
                dataclass(kw_only=True, eq=False)(classifier_class)
            classifier_class()
        summary_line = (classifier_class.__doc__ or "").strip().partition("\n")[0]
        # The generated docstring of a dataclass is its signature.
        description = "" if summary_line.startswith(f"{name}(") else summary_line
        CLASSIFIERS.register_method(name.lower(), name, classifier_class, description)
    return [classifier_class.__name__.lower() for classifier_class in classifier_classes]


@contextmanager
def wrap_plugin_errors(plugin_name: str) -> Iterator[None]:
    """Convert an exception in plugin code to an `InputError` with its line number, so that other methods still run."""
    try:
        yield
    except (Exception, SystemExit) as error:
        frames = traceback.walk_tb(error.__traceback__)
        line_numbers = [
            line_number for frame, line_number in frames if frame.f_globals.get("__name__") == _PLUGIN_MODULE_NAME
        ]
        location = f" in line {line_numbers[-1]}" if line_numbers else ""
        raise InputError(f"{plugin_name} failed{location} ({type(error).__name__}: {error}).") from error
