"""Loading of the faces that `ldmr evaluate` enrolls and tests on, from directories or from datasets."""

from argparse import Namespace
from dataclasses import replace

from ldmr_gui.cli.dataset_options import OPTION_NAMES, create_dataset_options
from ldmr_gui.cli.inputs import open_gallery
from ldmr_gui.cli.output import TerminalProgress, print_warning
from ldmr_gui.evaluation.dataset_galleries import DatasetGalleries
from ldmr_gui.face_analysis.extraction import Preparer
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.io.datasets.array_files import ArrayFile, read_array_file
from ldmr_gui.io.datasets.loader import decode_dataset
from ldmr_gui.io.datasets.options import DatasetOptions, OptionNames, is_dataset_file
from ldmr_gui.utils.errors import InputError


def open_evaluation_galleries(
    options: Namespace, preparer: Preparer, pools_split: bool
) -> tuple[Gallery, Gallery | None]:
    """Return the gallery, and the test faces if `--tests` or the dataset's own split gives them.

    With `pools_split` or `--hold-out`, the gallery holds both parts of a dataset's split.
    """
    layout = create_dataset_options(options)
    test_file = read_array_file(options.tests.absolute()) if options.tests and is_dataset_file(options.tests) else None
    test_gallery = None
    if is_dataset_file(options.gallery):
        file = read_array_file(options.gallery.absolute())
        if test_file and all(array.ndim < 2 and array.dtype != object for array in test_file.arrays.values()):
            # It holds only the indices of a split, as Deng Cai's files of random splits do.
            galleries = _decode_galleries(replace(file, arrays=file.arrays | test_file.arrays), layout, OPTION_NAMES)
            if not galleries.test:
                raise InputError(
                    f"--tests must hold images, or indices into {file.path.name}, got {options.tests}. "
                    f"{test_file.describe_contents()} --test-images selects the indices."
                )
            return galleries.training, galleries.test
        gallery_layout = replace(layout, test_images=None, test_labels=None) if test_file else layout
        galleries = _decode_galleries(file, gallery_layout, OPTION_NAMES)
        gallery, test_gallery = galleries.training, galleries.test
        if test_gallery and (pools_split or options.hold_out):
            print_warning("the file's training and test images are pooled, since this run draws its own split")
            gallery, test_gallery = galleries.pooled, None
    else:
        given_options = [OPTION_NAMES[name] for name, value in vars(layout).items() if value is not None]
        if given_options and not test_file:
            raise InputError(f"{given_options[0]} applies only to a .mat or .npz file, got {options.gallery}.")
        gallery = open_gallery(options.gallery, preparer)
        preparer = gallery.preparer
    if test_file:
        test_layout = replace(
            layout, images=layout.test_images, labels=layout.test_labels, test_images=None, test_labels=None
        )
        option_names = OPTION_NAMES | {"images": "--test-images", "labels": "--test-labels"}
        galleries = _decode_galleries(test_file, test_layout, option_names)
        test_gallery = galleries.test or galleries.training
    elif options.tests:
        test_gallery = replace(open_gallery(options.tests, preparer), skipped=())
    return gallery, test_gallery


def _decode_galleries(file: ArrayFile, layout: DatasetOptions, option_names: OptionNames) -> DatasetGalleries:
    """Return the faces in `file`, and print its layout and its warnings to stderr."""
    with TerminalProgress() as progress:
        galleries = DatasetGalleries.from_dataset(decode_dataset(file, layout, option_names), progress)
    for message in f"{file.path.name}: {galleries.description}", *galleries.warnings:
        print_warning(message)
    return galleries
