"""`ldmr group`: cluster unlabeled faces by person."""

from argparse import ArgumentParser, Namespace
from pathlib import Path
from typing import Any

from ldmr_gui.cli.options import add_json_option, add_model_options
from ldmr_gui.utils.errors import InputError


def add_parser(subparsers: Any) -> ArgumentParser:
    """Add the `group` subcommand to `subparsers`, and return its parser."""
    summary = "cluster unlabeled faces by person"
    parser = subparsers.add_parser(
        "group", help=summary, description=summary.capitalize() + ". It needs a face network."
    )
    parser.add_argument("pictures", type=Path, nargs="+", metavar="PICTURE", help="an image, or a directory of images")
    add_model_options(parser)
    add_json_option(parser)
    return parser


def run(options: Namespace) -> int:
    """Print the cluster of every face in the images. Return 1 if an image failed, otherwise 0."""
    from ldmr_gui.cli.inputs import create_preparer, process_images
    from ldmr_gui.cli.output import TerminalProgress, create_location_record, print_clusters, print_warning
    from ldmr_gui.face_analysis.extraction import NO_FACE_REASON, PreparedImage
    from ldmr_gui.gallery.directory_layout import count_images
    from ldmr_gui.gallery.scanning import scan_images
    from ldmr_gui.imaging.face import Face
    from ldmr_gui.io.file_listing import SkippedFile
    from ldmr_gui.recognition.clustering import MAX_FACES, group_faces

    preparer = create_preparer(options)
    if not preparer.models.network:
        raise InputError("Clustering needs a face network. Run `ldmr download-model`, or pass one with --face-network.")
    image_count = count_images(options.pictures)
    if image_count > MAX_FACES:
        raise InputError(f"At most {MAX_FACES:,} faces can be clustered at once, got {image_count:,} images.")

    results: list[PreparedImage | SkippedFile] = []
    faces: list[Face] = []
    for result in process_images(options.pictures, lambda paths: scan_images(paths, preparer)):
        results.append(result)
        if isinstance(result, PreparedImage):
            faces += result.faces
        if len(faces) > MAX_FACES:
            raise InputError(f"At most {MAX_FACES:,} faces can be clustered at once, but the images contain more.")
    limitations = preparer.models.limitations_message
    if limitations and any(face.is_from_photo for face in faces):
        print_warning(f"{limitations}; `ldmr download-model` fetches what is missing")
    with TerminalProgress() as progress:
        cluster_indices = iter(group_faces(faces, preparer.models, progress))

    def create_image_record(result: PreparedImage | SkippedFile) -> dict[str, Any]:
        """Return the JSON record of one image. It consumes one of `cluster_indices` per face."""
        if isinstance(result, SkippedFile) or not result.faces:
            return {
                "probe": str(result.path),
                "error": result.reason if isinstance(result, SkippedFile) else NO_FACE_REASON,
            }
        main_face, *other_faces = (
            {"group": next(cluster_indices), **create_location_record(face.crop, face.page)} for face in result.faces
        )
        return {"probe": str(result.path), **main_face, "other_faces": other_faces}

    return print_clusters([create_image_record(result) for result in results], options.json)
