"""The options of `ldmr evaluate` that describe the layout of a `.mat` or `.npz` dataset."""

from argparse import ArgumentParser, Namespace
from collections.abc import Callable

from ldmr_gui.io.datasets.options import KEYWORD_NAMES, PIXEL_ORDERS, DatasetOptions, parse_shape

OPTION_NAMES = {name: f"--{name.replace('_', '-')}" for name in KEYWORD_NAMES}


def add_dataset_options(parser: ArgumentParser, parse_person_count: Callable[[str], int]) -> None:
    """Add an option for each field of `DatasetOptions`."""
    group = parser.add_argument_group("layout of a .mat or .npz file", "Each is inferred unless it is given.")
    group.add_argument("--shape", metavar="ROWSxCOLUMNS", help="the size of each upright image, such as 32x32")
    group.add_argument("--pixel-order", choices=PIXEL_ORDERS, help="whether the pixels are stored by rows or columns")
    group.add_argument("--images", metavar="ARRAY", help="the images to enroll; without --test-images, the only ones")
    group.add_argument("--labels", metavar="ARRAY", help="their labels, as a vector or a one-hot matrix")
    group.add_argument("--test-images", metavar="ARRAY", help="the test images, or their indices in --images")
    group.add_argument("--test-labels", metavar="ARRAY", help="their labels")
    group.add_argument(
        "--people",
        type=parse_person_count,
        metavar="COUNT",
        help="if there are no labels: the length of the person axis, or the number of equal, consecutive groups",
    )


def create_dataset_options(options: Namespace) -> DatasetOptions:
    """Return the layout that the parsed `options` specify."""
    values = {name: getattr(options, name) for name in OPTION_NAMES}
    if options.shape is not None:
        values["shape"] = parse_shape("--shape", options.shape)
    return DatasetOptions(**values)
