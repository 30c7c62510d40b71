"""`run_experiment`: the experiments of `ldmr evaluate` as a function, with the same options and checks."""

from argparse import ArgumentParser
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NoReturn

from ldmr_gui.cli import evaluate
from ldmr_gui.cli.evaluation_runner import EvaluationRunner
from ldmr_gui.evaluation.report import Report
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.validation import check_type, to_path

_REPEATED_OPTIONS = ("plugin", "table")


class _RaisingParser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}.")


def run_experiment(
    data: Path | str, experiment: str | None = None, *, parameters: Mapping[str, Any] | None = None, **options: Any
) -> Report:
    """Run an experiment of `ldmr evaluate` on `data`, a gallery directory or a .mat or .npz file.

    Each keyword is an option of the command, such as `per_person=5` or `methods=["ldmr", "src"]`, and None selects its
    default. `parameters` takes the place of `--set`. Warnings, and the errors of single methods, go to stderr.
    """
    check_type("parameters", parameters, Mapping | None, "a dict, such as {'alpha': 0.1}, or None")
    parser = evaluate.add_parser(_RaisingParser().add_subparsers())
    arguments = [str(to_path("data", data).absolute())]
    valid_names = vars(parser.parse_args(arguments)).keys() - {"gallery", "set"}
    for name, value in {"experiment": experiment, **options}.items():
        if name not in valid_names:
            raise InputError(f"{name} is not an option of run_experiment, which has {', '.join(sorted(valid_names))}.")
        if value is not None:
            arguments += _iter_arguments(name, _format_values(value))
    arguments += [f"--set={name}={','.join(_format_values(value))}" for name, value in (parameters or {}).items()]
    runner = EvaluationRunner(parser.parse_args(arguments), prints_tables=False)
    runner.run()
    if not (report := runner.report):
        raise InputError("The experiment has no result. The reason is printed on stderr.")
    return report


def _format_values(value: object) -> list[str]:
    return list(map(str, value)) if isinstance(value, Iterable) and not isinstance(value, str) else [str(value)]


def _iter_arguments(name: str, values: list[str]) -> Iterator[str]:
    option = "--" + name.replace("_", "-")
    if name == "shape":
        yield f"{option}={'x'.join(values)}"
    elif name in _REPEATED_OPTIONS or len(values) == 1:
        yield from (f"{option}={value}" for value in values)
    else:
        yield from (option, *values)
