"""`ldmr calibrate`: calibrate a face network on the user's faces."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ldmr_gui.cli.options import add_channel_order_option, add_detection_options


def add_parser(subparsers: Any) -> ArgumentParser:
    """Add the `calibrate` subcommand to `subparsers`, and return its parser."""
    summary = "calibrate a face network on your own faces"
    parser = subparsers.add_parser(
        "calibrate", help=summary, description=summary.capitalize() + ". They need no labels."
    )
    parser.add_argument("face_network", type=Path, metavar="NETWORK", help="an ONNX face network")
    parser.add_argument("faces", type=Path, metavar="FACE_DIRECTORY", help="a directory of photos, of many people")
    add_channel_order_option(parser)
    add_detection_options(parser)
    return parser


def run(options: Namespace) -> int:
    """Calibrate the network on the main face of each image. Return 1 if an image was unreadable, otherwise 0."""
    from ldmr_gui.cli.inputs import create_preparer, process_images
    from ldmr_gui.cli.output import TerminalProgress, escape_control_characters, print_warning
    from ldmr_gui.face_analysis.extraction import NO_FACE_REASON, PreparedImage
    from ldmr_gui.face_analysis.user_calibration import MAX_FACE_COUNT, calibrate_on_faces
    from ldmr_gui.gallery.scanning import scan_images
    from ldmr_gui.io.file_listing import SkippedFile

    preparer = create_preparer(options)
    assert preparer.models.network
    if preparer.models.network.calibration.is_shipped:
        print(
            escape_control_characters(
                f"{options.face_network} is SFace. Its calibration ships with ldmr-gui, and is kept."
            )
        )
        return 0

    def scan_sample(paths: list[Path]) -> Any:
        """Scan at most `MAX_FACE_COUNT` evenly spaced `paths`, and yield None for each of the others."""
        step = -(-len(paths) // MAX_FACE_COUNT) or 1
        if step > 1:
            print_warning(f"one in {step} of the {len(paths):,} files is used; calibration needs no more")
        results = scan_images(paths[::step], preparer)
        return (None if index % step else next(results) for index in range(len(paths)))

    faces = []
    has_failure = False
    for result in process_images([options.faces], scan_sample):
        if isinstance(result, SkippedFile):
            print_warning(f"skipped {result.path}: {result.reason}")
            has_failure = True
        elif isinstance(result, PreparedImage) and result.faces:
            faces.append(result.faces[0])
        elif isinstance(result, PreparedImage):
            print_warning(f"skipped {result.path}: {NO_FACE_REASON}")
    with TerminalProgress() as progress:
        path, person_count = calibrate_on_faces(preparer.models, faces, progress)
    print(
        escape_control_characters(
            f"Calibrated on {len(faces):,} faces of about {person_count:,} people. The calibration is {path}."
        )
    )
    return int(has_failure)
