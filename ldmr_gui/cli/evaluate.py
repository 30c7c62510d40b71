"""`ldmr evaluate`: its argument parser. `evaluation_runner` runs the experiments."""

from argparse import Action, ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.cli.dataset_options import add_dataset_options
from ldmr_gui.cli.options import add_gallery_options
from ldmr_gui.evaluation import defaults
from ldmr_gui.graphs.registry import GRAPHS

EXPERIMENT_DESCRIPTIONS = {
    "curves": "rank-1 accuracy at each occlusion ratio",
    "size": "accuracy and time for each count of --per-person",
    "sweep": "accuracy and time for each value of a parameter, given as --set NAME=A,B,C",
    "cmc": "cumulative match characteristic: accuracy at ranks 1 to 10",
    "strangers": "open-set ROC: the identification rates TPIR and FPIR",
    "search": "grid search over alpha, beta and delta",
    "face": "one face under increasing occlusion",
    "paper": "the LDMR paper's experiments; see --tables",
    "graphs": "label propagation accuracy of each graph, as in Table 1 of the SPLRR paper",
}


class _TableAction(Action):
    """Appends the path of `--table`. The name of one of the paper's experiments selects it, as `--tables` does."""

    def __call__(
        self, parser: ArgumentParser, namespace: Namespace, values: Any, option_string: str | None = None
    ) -> None:
        if values in defaults.PAPER_EXPERIMENTS:
            namespace.tables = [*(namespace.tables or ()), values]
        else:
            namespace.table = [*namespace.table, Path(values)]


def add_parser(subparsers: Any) -> ArgumentParser:
    """Add the `evaluate` subcommand to `subparsers`, and return its parser."""
    summary = "measure the methods' accuracy under occlusion on a gallery"
    parser = subparsers.add_parser("evaluate", help=summary, description=summary.capitalize() + ".")
    add_gallery_options(parser, ", or a .mat or .npz dataset")
    parser.add_argument(
        "--experiment",
        choices=EXPERIMENT_DESCRIPTIONS,
        help="; ".join(f"{name}: {description}" for name, description in EXPERIMENT_DESCRIPTIONS.items())
        + " (default: curves, or size, sweep or paper if other options imply it)",
    )
    parser.add_argument(
        "--methods",
        "--method",
        nargs="+",
        metavar="NAME",
        help=f"all, or some of {', '.join(CLASSIFIERS)} (default: {' '.join(defaults.DEFAULT_METHODS)} for curves, "
        f"cmc and size, all for paper, ldmr for sweep and search, otherwise {CLASSIFIERS.default_name}); for graphs, "
        f"some of {', '.join(GRAPHS)}, knn-8 (default: all)",
    )
    parser.add_argument(
        "--set",
        action="append",
        default=[],
        type=_parse_assignment,
        metavar="NAME=VALUE",
        help="a parameter, for every method that has it, or as METHOD.NAME=VALUE for one; may be repeated",
    )
    parser.add_argument(
        "--plugin",
        action="append",
        default=[],
        type=Path,
        metavar="FILE",
        help="run this Python file, and add its subclasses of ldmr_gui.Classifier to the methods",
    )
    parser.add_argument(
        "--tables",
        nargs="+",
        choices=defaults.PAPER_EXPERIMENTS,
        metavar="NAME",
        help="for paper: "
        + "; ".join(f"{name}: {experiment.title}" for name, experiment in defaults.PAPER_EXPERIMENTS.items())
        + f". Most need GALLERY to be the cropped Extended Yale B set "
        f"(default: {' '.join(defaults.DEFAULT_PAPER_EXPERIMENTS)})",
    )
    parser.add_argument(
        "--occluder",
        default=defaults.DEFAULT_OCCLUDER,
        metavar="NAME|FILE",
        help=f"{', '.join(name for name in defaults.OCCLUDER_DESCRIPTIONS if name not in ('picture', 'painted'))}, "
        "or an image file (default: %(default)s)",
    )
    parser.add_argument(
        "--levels",
        nargs="+",
        type=_create_int_parser(0, defaults.MAX_OCCLUSION_PERCENT),
        metavar="PERCENT",
        help=f"occlusion ratios in percent (default: 0 10 … 90; 0 for size and strangers; "
        f"{defaults.SEARCH_OCCLUSION_PERCENT} for cmc, sweep and search)",
    )
    test_source_group = parser.add_mutually_exclusive_group()
    test_source_group.add_argument(
        "--tests",
        type=Path,
        metavar="PATH",
        help="test faces: a directory with a subdirectory for each person, or a dataset",
    )
    test_source_group.add_argument(
        "--hold-out",
        type=_create_int_parser(1, 99),
        metavar="PERCENT",
        help=f"or hold out this percentage of each person's images as test faces "
        f"(default: {100 * defaults.DEFAULT_TEST_FRACTION:.0f})",
    )
    parser.add_argument(
        "--per-person",
        nargs="+",
        type=_create_int_parser(1, 10**4),
        metavar="T",
        help="enroll T random images of each person, and test on the rest or on --tests",
    )
    parser.add_argument(
        "--splits",
        type=_create_int_parser(1, defaults.MAX_SPLIT_COUNT),
        metavar="N",
        help="repeat with N seeds, and report the mean ± standard deviation "
        "(default: 1; 10 for the paper's Table I; 50 for graphs)",
    )
    parser.add_argument(
        "--faces",
        type=_create_int_parser(1, 10**6),
        metavar="COUNT",
        help="test on a random sample of this many faces (default: all)",
    )
    parser.add_argument(
        "--seed",
        type=_create_int_parser(0, 10**9),
        default=0,
        help="random seed for the split and the block positions (default: 0)",
    )
    parser.add_argument(
        "--csv", type=Path, metavar="FILE", help="also write the results, with the version, seed, parameters and models"
    )
    parser.add_argument(
        "--table",
        action=_TableAction,
        default=[],
        metavar="FILE",
        help="also write the tables as LaTeX (.tex, with booktabs) or Markdown (.md); may be repeated",
    )
    parser.add_argument("--figure", type=Path, metavar="FILE", help="also plot the results, as PDF, SVG or PNG")
    parser.add_argument(
        "--person", metavar="NAME", help="for face: the person whose test face is used (default: the first)"
    )
    parser.add_argument("--gif", type=Path, metavar="FILE", help="for face: write the animation")
    parser.add_argument(
        "--video",
        type=Path,
        metavar="FILE",
        help="for face: write the methods side by side as a 1920 x 1080 MP4 or as a GIF "
        f"(default methods: {' '.join(defaults.SIDE_BY_SIDE_METHODS)})",
    )
    parser.add_argument(
        "--heat-map", type=Path, metavar="FILE", help="for face: write a PNG of the occlusion sensitivity map"
    )
    add_dataset_options(parser, _create_int_parser(2, 50_000))
    return parser


def _create_int_parser(minimum: int, maximum: int) -> Callable[[str], int]:
    """Return an argparse `type` that accepts integers from `minimum` to `maximum`, inclusive."""

    def parse_int(text: str) -> int:
        if not (text.isdecimal() and minimum <= int(text) <= maximum):
            raise ArgumentTypeError(f"must be an integer from {minimum} to {maximum:,}, got {text!r}")
        return int(text)

    return parse_int


def _parse_assignment(text: str) -> tuple[str, str]:
    """Split a `--set` argument into its name and its unparsed value."""
    name, _, value = (part.strip() for part in text.partition("="))
    if not (name and value):
        raise ArgumentTypeError(f"must be NAME=VALUE, such as alpha=0.1, got {text!r}")
    return name, value


def run(options: Namespace) -> int:
    """Run the selected experiment, and return the exit status."""
    from ldmr_gui.cli.evaluation_runner import EvaluationRunner

    return EvaluationRunner(options).run()
