"""Loading a dataset as upright uint8 images with their labels."""

import math
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ldmr_gui.imaging.pixels import resize_image, to_rgb
from ldmr_gui.imaging.sample_arrays import PixelRange
from ldmr_gui.io.datasets import pixel_layout
from ldmr_gui.io.datasets.array_files import ArrayFile, read_array_file
from ldmr_gui.io.datasets.array_roles import ArraySelector
from ldmr_gui.io.datasets.labeled_arrays import LabeledSamples, SampleList
from ldmr_gui.io.datasets.options import KEYWORD_NAMES, PIXEL_ORDERS, DatasetOptions, OptionNames, format_shape
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.concurrency import iter_throttled
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.labels import is_unlabeled
from ldmr_gui.utils.text import format_count
from ldmr_gui.utils.validation import PathLike, check_number, check_type, describe_value, to_path

MAX_DATASET_IMAGES = 50_000
# In units of `measure_uprightness`.
MIN_CLEAR_UPRIGHTNESS = 0.15
PORTRAIT_PRIOR = 0.2
FORMAT_PRIOR = 0.1  # MATLAB flattens by columns, and NumPy by rows
STACK_PRIOR = 0.25  # a stack is rarely transposed


@dataclass(frozen=True, eq=False)
class Dataset:
    """The faces of a `.mat` or `.npz` file. Images are upright uint8, with shape (image_count, height, width[, 3])."""

    path: Path
    images: ImageArray = field(repr=False)
    labels: NDArray[Any] = field(repr=False)
    """Shape (image_count,): integers or strings."""
    test_images: ImageArray | None = field(repr=False)
    """None unless the file has a split. `images` are then its training set."""
    test_labels: NDArray[Any] | None = field(repr=False)
    options: DatasetOptions
    """The given options, completed with the inferred ones."""
    description: str
    warnings: tuple[str, ...]
    """Each uncertain inference with the option that resolves it, and anything that was left out or resized."""


def load_dataset(
    path: PathLike,
    *,
    shape: tuple[int, int] | None = None,
    pixel_order: str | None = None,
    images: str | None = None,
    labels: str | None = None,
    test_images: str | None = None,
    test_labels: str | None = None,
    people: int | None = None,
) -> Dataset:
    """Read the faces in a `.mat` or `.npz` file. The options are those of `DatasetOptions`, and inferred if None.

    If the layout is ambiguous, the `InputError` lists the arrays and names the option that resolves it.
    """
    if shape is not None:
        if not isinstance(shape, tuple | list) or len(shape) != 2:
            raise InputError(f"shape must be (rows, columns), got {describe_value(shape)}.")
        for side in shape:
            check_number("Each side of shape", side, 1, math.inf, is_integer=True)
        shape = int(shape[0]), int(shape[1])
    if pixel_order not in (None, *PIXEL_ORDERS):
        raise InputError(f"pixel_order must be 'rows' or 'columns', got {describe_value(pixel_order)}.")
    if people is not None:
        check_number("people", people, 2, MAX_DATASET_IMAGES, is_integer=True)
    array_names = {"images": images, "labels": labels, "test_images": test_images, "test_labels": test_labels}
    for option, name in array_names.items():
        check_type(option, name, str | None, "the name of an array")
    options = DatasetOptions(
        shape=shape,
        pixel_order=pixel_order,
        images=images,
        labels=labels,
        test_images=test_images,
        test_labels=test_labels,
        people=people,
    )
    return decode_dataset(read_array_file(to_path("path", path)), options)


def decode_dataset(file: ArrayFile, options: DatasetOptions, option_names: OptionNames = KEYWORD_NAMES) -> Dataset:
    """Return the dataset in the arrays of `file`. Messages spell the options as in `option_names`."""
    selector = ArraySelector(file, options, option_names)
    train, test = selector.select_split()
    image_count = len(train.samples) + (len(test.samples) if test else 0)
    if image_count > MAX_DATASET_IMAGES:
        raise InputError(f"{file.path.name} holds {image_count:,} images, and the limit is {MAX_DATASET_IMAGES:,}.")
    decoder = _ImageDecoder(file, options, option_names, selector.warnings)
    images, labels = decoder.decode_images(train, _convert_labels(train, test, file.is_matlab))
    test_images = test_labels = None
    height, width = images.shape[1:3]
    person_count = sum(not is_unlabeled(label) for label in np.unique(labels).tolist())
    description = f"{len(images):,} images of {person_count:,} people in {train.images_name}"
    description += f", labeled by {train.labels_name}" if train.labels_name else ""
    if test:
        test_images, test_labels = decoder.decode_images(test, _convert_labels(test, train, file.is_matlab))
        description += f", and {len(test_images):,} test images in {test.images_name}"
        description += f", labeled by {test.labels_name}" if test.labels_name else ""
    description += f"; {height} rows by {width} columns{' in color' if images.ndim == 4 else ''}"
    if decoder.row_shape or decoder.pixel_order == "columns":
        description += f", stored by {decoder.pixel_order}"
    resolved_options = DatasetOptions(
        shape=decoder.row_shape,
        pixel_order=decoder.pixel_order,
        images=train.images_name,
        labels=train.labels_name,
        test_images=test.images_name if test else None,
        test_labels=test.labels_name if test else None,
        people=options.people,
    )
    warnings = tuple(dict.fromkeys(selector.warnings))
    return Dataset(file.path, images, labels, test_images, test_labels, resolved_options, f"{description}.", warnings)


def _convert_labels(labeled: LabeledSamples, other: LabeledSamples | None, is_matlab: bool) -> NDArray[Any]:
    """Return the labels of `labeled`. Class indices become the `other` set's labels, or count as the format does."""
    if not labeled.has_class_indices:
        return labeled.labels
    if other and not other.has_class_indices:
        other_classes = np.unique(other.labels)
        if len(other_classes) == labeled.labels.max() + 1:
            return other_classes[labeled.labels]
        if other_classes.dtype.kind == "i" and other_classes[0] == 0:
            return labeled.labels
    return labeled.labels + is_matlab


class _ImageDecoder:
    """Converts samples to upright uint8 images. The layout is inferred from the first samples that it receives."""

    def __init__(
        self, file: ArrayFile, options: DatasetOptions, option_names: OptionNames, warnings: list[str]
    ) -> None:
        self._file = file
        self._options = options
        self._option_names = option_names
        self._warnings = warnings
        self._signed_range: PixelRange | None = None
        self._training_images: ImageArray | None = None
        self.row_shape: tuple[int, int] | None = None
        """The shape of the upright images, if they are stored flattened."""
        self.pixel_order = options.pixel_order

    def decode_images(self, labeled: LabeledSamples, labels: NDArray[Any]) -> tuple[ImageArray, NDArray[Any]]:
        """Return the images of `labeled` as one array, and their `labels`, without the samples that are not finite."""
        name = labeled.images_name
        is_finite = np.array([np.isfinite(sample).all() for sample in iter_throttled(labeled.samples)])
        if not is_finite.any():
            raise InputError(f"Every image in {name} holds NaN or infinity.")
        if not is_finite.all():
            self._warnings.append(
                f"{format_count(int((~is_finite).sum()), 'image')} in {name} left out: NaN or infinite pixels."
            )
        samples = [labeled.samples[index] for index in np.flatnonzero(is_finite).tolist()]
        if any(sample.ndim == 1 for sample in samples):
            arrays = self._unflatten_rows(name, samples)
        else:
            arrays = self._orient_stack(name, samples)
        pixel_range = self._signed_range or PixelRange.from_images(arrays)
        if pixel_range.black and not self._signed_range:
            self._signed_range = pixel_range
            self._warnings.append(
                f"{name} has negative values, so {pixel_range.black:.3g} is black and {pixel_range.white:.3g} is white."
            )
        images = [pixel_range.convert_image(array) for array in iter_throttled(arrays)]
        stack = self._stack_images(name, images)
        if self._training_images is None:
            self._training_images = stack
        return stack, labels[is_finite]

    def _unflatten_rows(self, name: str, samples: SampleList) -> SampleList:
        if len({sample.shape for sample in samples}) > 1:
            raise InputError(f"The flattened images in {name} must have one length, but their lengths differ.")
        rows = np.array(pixel_layout.select_samples(samples))
        value_count = rows.shape[1]
        stack = None if self.row_shape else self._training_images  # set if only the test images are flattened
        stack_shape = None if stack is None else (stack.shape[1], stack.shape[2])
        if stack_shape and value_count not in (math.prod(stack_shape), 3 * math.prod(stack_shape)):
            stack_shape = None
        sides = stack_shape or self.row_shape or self._options.shape
        if sides and value_count not in (math.prod(sides), 3 * math.prod(sides)):
            raise InputError(
                f"{self._option_names['shape']} must match the {value_count:,} values of each image in {name}, "
                f"got {format_shape(sides)}.{_suggest_shapes(value_count)}"
            )
        sides = sides or pixel_layout.find_size_in_name(self._file.path.name, value_count)
        is_interleaved = pixel_layout.is_interleaved(rows)
        is_color = value_count > math.prod(sides) if sides else is_interleaved or pixel_layout.is_planar(rows)

        def split_channels(row: NDArray[Any]) -> NDArray[Any]:
            return row.reshape(-1, 3) if is_color and is_interleaved else row.reshape(3 if is_color else 1, -1).T

        gray_rows = np.array([split_channels(row).mean(1) for row in rows])
        if stack is not None and stack_shape:  # `pixel_order` then refers to the stack
            sides = stack_shape
            is_column_major = pixel_layout.is_column_major(gray_rows, list(stack))
        else:
            sides = self.row_shape = self.row_shape or self._infer_row_shape(name, gray_rows, sides)
            is_column_major = self.pixel_order == "columns"
        shape = (*sides, 3) if is_color else sides
        if is_column_major:
            return [split_channels(row).reshape(shape, order="F") for row in samples]
        return [split_channels(row).reshape(shape) for row in samples]

    def _infer_row_shape(self, name: str, rows: NDArray[Any], sides: tuple[int, int] | None) -> tuple[int, int]:
        """Set `pixel_order`, and return the upright shape of the gray `rows`. `sides` may be in either order."""
        pixel_count = rows.shape[1]
        expected_shape = self._options.shape
        if expected_shape and self.pixel_order:
            return expected_shape
        line_length = pixel_layout.find_line_length(rows)
        if sides and line_length not in sides and (expected_shape or not line_length):
            shape = expected_shape or (max(sides), min(sides))
            measured_shape = line_length and format_shape((pixel_count // line_length, line_length))
            self._warnings.append(
                f"{name} does not look like images of {format_shape(shape)} pixels"
                + (f", but like {measured_shape} or its transpose." if measured_shape else ".")
            )
            self.pixel_order = self.pixel_order or ("columns" if self._file.is_matlab else "rows")
            return shape
        if not line_length:
            raise InputError(
                f"The {pixel_count:,} values of each sample in {name} do not look like pixels. They may "
                "be features, such as random projections, which cannot be occluded or classified as images. If they "
                f"are pixels, set {self._option_names['shape']}.{_suggest_shapes(pixel_count)}"
            )
        lines = rows.reshape(len(rows), -1, line_length)
        line_count = lines.shape[1]
        if expected_shape and line_count != line_length:
            self.pixel_order = "rows" if expected_shape[1] == line_length else "columns"
            uprightness = pixel_layout.measure_uprightness(list(lines if self.pixel_order == "rows" else lines.mT))
            if uprightness < -MIN_CLEAR_UPRIGHTNESS:
                self._warnings.append(
                    f"The faces appear to lie on their side. {self._option_names['shape']} is rows by columns: try "
                    f"{format_shape(expected_shape[::-1])}."
                )
        self.pixel_order = self.pixel_order or self._infer_pixel_order(
            list(lines), -FORMAT_PRIOR if self._file.is_matlab else FORMAT_PRIOR
        )
        return (line_count, line_length) if self.pixel_order == "rows" else (line_length, line_count)

    def _infer_pixel_order(self, images: SampleList, prior: float) -> str:
        """Return "rows" if `images` are upright, and "columns" if they are transposed. `prior` favors upright."""
        uprightness = pixel_layout.measure_uprightness(images)
        score = uprightness + prior + PORTRAIT_PRIOR * np.sign(images[0].shape[0] - images[0].shape[1])
        pixel_order, other_order = PIXEL_ORDERS if score >= 0 else PIXEL_ORDERS[::-1]
        if abs(score) < MIN_CLEAR_UPRIGHTNESS or uprightness * np.sign(score) < -MIN_CLEAR_UPRIGHTNESS:
            self._warnings.append(
                f"The faces' orientation is uncertain, so the pixels are read by {pixel_order}. If the faces lie on "
                f"their side, set {self._option_names['pixel_order']} to {other_order}."
            )
        return pixel_order

    def _orient_stack(self, name: str, samples: SampleList) -> SampleList:
        images = [np.moveaxis(sample, 0, -1) if sample.shape[2:] not in ((), (3,)) else sample for sample in samples]
        stored_shape = images[0].shape[:2]
        expected_shape = self._options.shape
        if self.row_shape:  # only the training images are flattened
            is_transposed = stored_shape != self.row_shape == stored_shape[::-1]
            return [image.swapaxes(0, 1) for image in images] if is_transposed else images
        if expected_shape and expected_shape not in (stored_shape, stored_shape[::-1]):
            raise InputError(
                f"{self._option_names['shape']} must match the {format_shape(stored_shape)} images in {name}, "
                f"got {format_shape(expected_shape)}."
            )
        if expected_shape and expected_shape[0] != expected_shape[1] and not self.pixel_order:
            self.pixel_order = "rows" if expected_shape == stored_shape else "columns"
        self.pixel_order = self.pixel_order or self._infer_pixel_order(pixel_layout.select_samples(images), STACK_PRIOR)
        return [image.swapaxes(0, 1) for image in images] if self.pixel_order == "columns" else images

    def _stack_images(self, name: str, images: list[ImageArray]) -> ImageArray:
        """Return `images` as one array, in their most common size, and in color if any of them is."""
        shape_counts = Counter((image.shape[0], image.shape[1]) for image in images)
        shape = shape_counts.most_common(1)[0][0]
        if len(shape_counts) > 1:
            self._warnings.append(f"The images in {name} differ in size, and are resized to {format_shape(shape)}.")
        is_color = any(image.ndim == 3 for image in images)
        return np.array([resize_image(to_rgb(image) if is_color else image, shape) for image in images])


def _suggest_shapes(pixel_count: int) -> str:
    shapes = pixel_layout.list_image_shapes(pixel_count)[:4]
    return f" Possible sizes: {', '.join(map(format_shape, shapes))}." if shapes else ""
