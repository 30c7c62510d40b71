"""The state of the dataset preview. No widgets."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.state.context import AppContext
from ldmr_gui.io.datasets.array_files import ArrayFile, read_array_file
from ldmr_gui.io.datasets.array_roles import expand_short_cells
from ldmr_gui.io.datasets.loader import Dataset, decode_dataset
from ldmr_gui.io.datasets.options import DatasetOptions, DatasetSource
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.lazy import Lazy
from ldmr_gui.utils.progress import Progress

PREVIEW_COLUMN_COUNT = 8
OPTION_LABELS = {
    "images": "Images",
    "labels": "Labels",
    "test_images": "Test images",
    "test_labels": "Test labels",
    "shape": "Image size",
    "pixel_order": "Pixel order",
    "people": "People",
}
QUOTED_OPTION_LABELS = {name: f"“{label}”" for name, label in OPTION_LABELS.items()}


@dataclass(frozen=True, eq=False)
class DatasetPreview:
    """A dataset's resolved layout, with two rows of images in which each column shows one person."""

    source: DatasetSource
    description: str
    warnings: tuple[str, ...]
    labels: list[str]
    upper_images: list[ImageArray]
    lower_images: list[ImageArray | None]
    """A test image if the file has a split, and otherwise the person's last image. None if there is no such image."""


class DatasetPreviewModel(QObject):
    """Decodes one file with the current options, in the background."""

    changed = Signal()

    def __init__(self, context: AppContext, parent: QObject) -> None:
        super().__init__(parent)
        self._worker = context.jobs.create_worker()
        self._file: Lazy[ArrayFile] | None = None
        self.array_shapes: dict[str, tuple[int, ...]] = {}
        self.preview: DatasetPreview | None = None
        self.error_message = ""
        self.is_loading = False

    def open_file(self, path: Path, options: DatasetOptions) -> None:
        """Read `path`, and preview it with `options`."""
        self._file = Lazy(lambda: read_array_file(path))
        self.array_shapes = {}
        self.preview = None
        self.set_options(options)

    def set_options(self, options: DatasetOptions) -> None:
        """Preview the open file with `options`, without reading it again."""
        file = self._file
        if not file:
            return

        def create_preview(progress: Progress) -> DatasetPreview:
            arrays = expand_short_cells(file.get_value())
            progress.report_partial_result({name: array.shape for name, array in arrays.items() if array.ndim})
            return _create_preview(decode_dataset(file.get_value(), options, QUOTED_OPTION_LABELS))

        self.is_loading = True
        self.changed.emit()
        self._worker.submit_job(create_preview, self._set_preview, self.set_error, self._set_array_shapes)

    def set_error(self, message: str) -> None:
        """Replace the preview by `message`."""
        self._worker.cancel_jobs()
        self._set_preview(None, message)

    def close_file(self) -> None:
        """Stop reading, and free the file's arrays."""
        self._worker.cancel_jobs()
        self._file = None

    def _set_array_shapes(self, array_shapes: dict[str, tuple[int, ...]]) -> None:
        self.array_shapes = array_shapes
        self.changed.emit()

    def _set_preview(self, preview: DatasetPreview | None, error_message: str = "") -> None:
        self.preview = preview
        self.error_message = error_message
        self.is_loading = False
        self.changed.emit()


def _create_preview(dataset: Dataset) -> DatasetPreview:
    classes = np.unique(dataset.labels)
    labels = classes[np.unique(np.linspace(0, len(classes) - 1, PREVIEW_COLUMN_COUNT).round().astype(int))]
    upper_images = []
    lower_images: list[ImageArray | None] = []
    for label in labels:
        first_index, *other_indices = np.flatnonzero(dataset.labels == label)
        upper_images.append(dataset.images[first_index].copy())
        if dataset.test_images is None or dataset.test_labels is None:
            candidates = dataset.images[other_indices[-1:]]
        else:
            candidates = dataset.test_images[np.flatnonzero(dataset.test_labels.astype(str) == str(label))[:1]]
        lower_images.append(candidates[0] if len(candidates) else None)
    source = DatasetSource(dataset.path, dataset.options)
    return DatasetPreview(
        source, dataset.description, dataset.warnings, list(map(str, labels)), upper_images, lower_images
    )
