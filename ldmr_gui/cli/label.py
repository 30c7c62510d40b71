"""`ldmr label`: propagate the gallery's labels to unlabeled images through a graph."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from ldmr_gui.cli.options import add_gallery_options, add_prediction_options
from ldmr_gui.graphs.registry import GRAPHS


def add_parser(subparsers: Any) -> ArgumentParser:
    """Add the `label` subcommand to `subparsers`, and return its parser."""
    summary = "propagate the gallery's labels to unlabeled images"
    parser = subparsers.add_parser("label", help=summary, description=summary.capitalize() + ", through a graph.")
    add_gallery_options(parser)
    parser.add_argument(
        "unlabelled", type=Path, nargs="+", metavar="UNLABELLED", help="an image, or a directory of images"
    )
    add_prediction_options(parser, GRAPHS)
    return parser


def run(options: Namespace) -> int:
    """Print the propagated label of every unlabeled face. Return 1 if a file failed, otherwise 0."""
    from ldmr_gui.cli.inputs import create_preparer, open_gallery, process_images
    from ldmr_gui.cli.output import TerminalProgress, create_face_record, print_predictions, print_warning
    from ldmr_gui.cli.sidecars import SidecarWriter
    from ldmr_gui.face_analysis.extraction import BLANK_IMAGE_REASON, NO_FACE_REASON
    from ldmr_gui.gallery.annotation_store import load_annotations, upgrade_image_ids
    from ldmr_gui.gallery.directory_layout import count_images
    from ldmr_gui.gallery.labels import ResolvedLabel
    from ldmr_gui.gallery.scanning import scan_images
    from ldmr_gui.graphs.base import check_graph_size
    from ldmr_gui.imaging.crops import Crop
    from ldmr_gui.io.file_listing import SkippedFile
    from ldmr_gui.recognition.propagation import LabelVerifier, fit_graph, propagate_labels, resolve_graph_label

    check_graph_size(count_images([options.gallery, *options.unlabelled]))
    gallery = open_gallery(options.gallery, create_preparer(options))
    labeled_faces = list(gallery.entries)
    upgrade_image_ids(gallery.directory, options.unlabelled)
    sidecar_writer = SidecarWriter(gallery.directory, options.xmp)
    annotations = load_annotations(gallery.directory)
    preparer = gallery.preparer
    results = list(process_images(options.unlabelled, lambda paths: scan_images(paths, preparer, annotations)))
    unlabeled_faces = [face for result in results if not isinstance(result, SkippedFile) for face in result.faces]

    def iter_face_labels() -> Iterator[tuple[Crop, int, ResolvedLabel]]:
        """Fit the graph on first use, and yield the crop and label of each of `unlabeled_faces`."""
        with TerminalProgress() as progress:
            faces = labeled_faces + unlabeled_faces
            graph = fit_graph(GRAPHS.create(options.method), faces, preparer.models, progress)
            seed_labels = [face.person or None for face in faces]
            verifier = LabelVerifier(preparer.models)
            labeling, annotations_by_index = propagate_labels(
                graph, faces, seed_labels, annotations, verifier, progress
            )
        if not graph.convergence_.converged:
            print_warning("the solver stopped before it reached its tolerance")
        for index, face in enumerate(unlabeled_faces, len(labeled_faces)):
            yield face.crop, face.page, resolve_graph_label(labeling, index, annotations_by_index.get(index))

    def iter_image_records(face_labels: Iterator[tuple[Crop, int, ResolvedLabel]]) -> Iterator[dict[str, Any]]:
        """Group `face_labels` by image, write the sidecars, and yield a JSON record for each of `results`."""
        for result in results:
            probe_record = {"probe": str(result.path)}
            if isinstance(result, SkippedFile):
                yield probe_record | {"error": result.reason}
                continue
            labels = list(islice(face_labels, len(result.faces)))
            sidecar_writer.write_labels(result.path, labels)
            labeled_records = [create_face_record(label, crop, page) for crop, page, label in labels if label.candidate]
            if labeled_records:
                yield probe_record | labeled_records[0] | {"other_faces": labeled_records[1:]}
            else:
                yield probe_record | {"error": BLANK_IMAGE_REASON if result.faces else NO_FACE_REASON}

    records = iter_image_records(iter_face_labels())
    return print_predictions(records, options.json) | sidecar_writer.has_failure
