"""Arguments that several commands share."""

from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from ldmr_gui.utils.registry import Registry


def add_gallery_options(parser: ArgumentParser, help_suffix: str = "") -> None:
    """Add the GALLERY argument and the model options."""
    parser.add_argument(
        "gallery", type=Path, metavar="GALLERY", help=f"a directory with a subdirectory for each person{help_suffix}"
    )
    add_model_options(parser)


def add_model_options(parser: ArgumentParser) -> None:
    """Add the options for the face network and for face detection."""
    parser.add_argument("--face-network", type=Path, metavar="FILE", help="an ONNX face network, such as SFace")
    add_channel_order_option(parser)
    add_detection_options(parser)


def add_channel_order_option(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--channel-order",
        choices=("rgb", "bgr"),
        help="the color order that the face network expects (default: as declared in the window, or else rgb)",
    )


def add_detection_options(parser: ArgumentParser) -> None:
    """Add `--face-model` and `--framing`."""
    parser.add_argument("--face-model", type=Path, metavar="FILE", help="a YuNet face detector, for photos")
    parser.add_argument(
        "--framing",
        choices=("auto", "cropped", "photos"),
        default="auto",
        help="whether the images are already cropped faces (default: infer it from the images)",
    )


def add_prediction_options(parser: ArgumentParser, registry: Registry[Any]) -> None:
    """Add `--method`, with the names in `registry` as choices, and the output options `--xmp` and `--json`."""
    parser.add_argument(
        "--method",
        choices=list(registry),
        default=registry.default_name,
        metavar="NAME",
        help=f"one of {', '.join(registry)} (default: {registry.default_name})",
    )
    parser.add_argument(
        "--xmp", action="store_true", help="write matched and manually assigned labels to each photo's XMP sidecar"
    )
    add_json_option(parser)


def add_json_option(parser: ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print a line of JSON for each image")
