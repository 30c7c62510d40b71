"""`ldmr download-model`: download the face detector and the face network."""

from argparse import ArgumentParser, Namespace
from typing import Any


def add_parser(subparsers: Any) -> ArgumentParser:
    """Add the `download-model` subcommand to `subparsers`, and return its parser."""
    summary = "download the face models (39 MB): the YuNet face detector and the SFace face network"
    return subparsers.add_parser("download-model", help=summary, description=f"Go online to {summary}.")


def run(options: Namespace) -> int:
    """Download the missing models, print their directory, and return 0."""
    from ldmr_gui.cli.output import TerminalProgress
    from ldmr_gui.inference.download import download_models

    with TerminalProgress() as progress:
        model_directory = download_models(progress).parent
    print(f"The face models are in {model_directory}, and will be used from now on.")
    return 0
