"""`ldmr identify`: identify the faces in images and videos."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections import deque
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.cli.options import add_gallery_options, add_prediction_options


def add_parser(subparsers: Any) -> ArgumentParser:
    """Add the `identify` subcommand to `subparsers`, and return its parser."""
    summary = "identify the faces in each image or video"
    parser = subparsers.add_parser("identify", help=summary, description=summary.capitalize() + ".")
    add_gallery_options(parser)
    parser.add_argument(
        "probes", type=Path, nargs="+", metavar="PROBE", help="an image, a video, or a directory of them"
    )
    add_prediction_options(parser, CLASSIFIERS)
    parser.add_argument(
        "--threshold", type=_parse_threshold, metavar="SHARE", help="the minimum confidence of a match (default: 0.95)"
    )
    parser.add_argument(
        "--log", type=_parse_log_path, metavar="FILE.csv", help="also write the videos' appearances to this file"
    )
    return parser


def _parse_log_path(text: str) -> Path:
    path = Path(text)
    if path.suffix.lower() != ".csv" or path.is_dir():
        raise ArgumentTypeError(f"must be a file that ends in .csv, got {text}")
    if not path.parent.is_dir():
        raise ArgumentTypeError(f"the directory {path.parent} does not exist")
    return path


def _parse_threshold(text: str) -> float:
    threshold = float(text)
    if not 0 < threshold < 1:
        raise ArgumentTypeError(f"must be in (0, 1), such as 0.99, got {text}")
    return threshold


def run(options: Namespace) -> int:
    """Print the predictions for the images, then for the videos. Return 1 if a file failed, otherwise 0."""
    from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
    from ldmr_gui.cli.identify_videos import AppearanceLogWriter, iter_video_records
    from ldmr_gui.cli.inputs import create_preparer, open_gallery, process_images
    from ldmr_gui.cli.output import create_face_record, print_predictions
    from ldmr_gui.cli.sidecars import SidecarWriter
    from ldmr_gui.gallery.annotation_store import load_annotations, upgrade_image_ids
    from ldmr_gui.gallery.directory_layout import count_images
    from ldmr_gui.gallery.labels import resolve_label
    from ldmr_gui.gallery.scanning import scan_image
    from ldmr_gui.imaging.pages import get_page
    from ldmr_gui.io.file_listing import SkippedFile
    from ldmr_gui.recognition.prediction import ImagePredictions, predict_images
    from ldmr_gui.recognition.recognizer import Recogniser
    from ldmr_gui.utils.parameters import get_parameter_values
    from ldmr_gui.utils.provenance import Provenance

    threshold = options.threshold or DEFAULT_THRESHOLD
    video_paths: list[Path] = []

    def create_image_record(result: ImagePredictions | SkippedFile) -> dict[str, Any]:
        """Return the JSON record of one image, with the user's annotations applied, and write its sidecar."""
        if isinstance(result, SkippedFile):
            return {"probe": str(result.path), "error": result.reason}
        labels = []
        for image_id, orientation, face_prediction in zip(
            result.image_ids, result.orientations, result.predictions, strict=True
        ):
            annotation = annotations.find_annotation(image_id, face_prediction.crop, orientation)
            label = resolve_label(face_prediction.prediction, annotation, threshold)
            labels.append((face_prediction.crop, get_page(image_id), label))
        sidecar_writer.write_labels(result.path, labels)
        main_face, *other_faces = (create_face_record(label, crop, page) for crop, page, label in labels)
        return {"probe": str(result.path), **main_face, "other_faces": other_faces}

    preparer = create_preparer(options)
    classifier = CLASSIFIERS.create(options.method)
    if options.method != CLASSIFIERS.default_name:  # fail before the gallery is loaded
        classifier.check_gallery_size(count_images([options.gallery]))
    gallery = open_gallery(options.gallery, preparer)
    recognizer = Recogniser(gallery.entries, classifier, preparer.models)
    upgrade_image_ids(gallery.directory, options.probes)
    sidecar_writer = SidecarWriter(gallery.directory, options.xmp)
    annotations = load_annotations(gallery.directory)
    scan_probe = partial(scan_image, extractor=gallery.preparer, annotations=annotations)
    results = process_images(options.probes, partial(predict_images, recognizer, scan_probe), video_paths)
    image_records = map(create_image_record, results)
    provenance = Provenance(
        parameters={options.method: get_parameter_values(classifier)},
        models=recognizer.models.get_identifiers(),
        settings={"method": options.method, "threshold": threshold},
    )
    log_writer = AppearanceLogWriter(options.log, recognizer.models, provenance) if options.log else None
    records = chain(image_records, iter_video_records(video_paths, recognizer, threshold, log_writer))
    try:
        return print_predictions(records, options.json) | sidecar_writer.has_failure
    except BrokenPipeError:
        if log_writer:
            deque(records, maxlen=0)  # the log must be complete even if nothing reads the remaining output
        raise
