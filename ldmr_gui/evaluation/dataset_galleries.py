"""The galleries of a `.mat` or `.npz` dataset, on which the experiments run as they do on directories."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from numpy.typing import NDArray

from ldmr_gui.detection.framing import Framing
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.pixels import is_blank
from ldmr_gui.io.datasets.array_files import read_array_file
from ldmr_gui.io.datasets.loader import Dataset, decode_dataset
from ldmr_gui.io.datasets.options import KEYWORD_NAMES, DatasetSource, OptionNames
from ldmr_gui.io.image_id import compute_file_id
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.labels import is_unlabeled
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.text import format_count


@dataclass(frozen=True, eq=False)
class DatasetGalleries:
    """The faces of a dataset. A face's path, such as "ORL.mat/fea 17", names its array and position, and no file."""

    training: Gallery
    test: Gallery | None
    """None unless the file has a split."""
    description: str
    warnings: tuple[str, ...]

    @classmethod
    def from_dataset(cls, dataset: Dataset, progress: Progress = NULL_PROGRESS) -> Self:
        """Convert each labeled image that is not blank to a face."""
        warnings = list(dataset.warnings)

        def create_gallery(name: str, images: ImageArray, labels: NDArray[Any], directory: Path) -> Gallery:
            faces = []
            for index, label in enumerate(labels.tolist()):
                image = images[index]
                if not index % 50:
                    progress.report_step(index, len(images), "Reading the dataset")
                if not (is_unlabeled(label) or is_blank(image)):
                    path = dataset.path / f"{name.replace('/', ' ')} {index + 1}"
                    # Without the size prefix, it is not taken for the id of a file.
                    image_id = compute_file_id(image.tobytes()).partition("-")[2]
                    faces.append(crop_face(image, FULL_IMAGE_CROP, path=path, image_id=image_id, person=str(label)))
            if len(faces) < len(images):
                warnings.append(
                    f"{format_count(len(images) - len(faces), 'image')} in {name} left out: blank or unlabeled."
                )
            return Gallery(directory, tuple(faces), framing=Framing.CROPPED)

        training = create_gallery(dataset.options.images or "", dataset.images, dataset.labels, dataset.path)
        test = None
        if dataset.test_images is not None and dataset.test_labels is not None:
            test_name = dataset.options.test_images or ""
            test = create_gallery(test_name, dataset.test_images, dataset.test_labels, dataset.path / test_name)
        return cls(training, test, dataset.description, tuple(warnings))

    @cached_property
    def pooled(self) -> Gallery:
        """The training and the test faces together, for a protocol that draws its own split."""
        return replace(self.training, entries=self.training.entries + (self.test.entries if self.test else ()))


def load_dataset_galleries(
    source: DatasetSource, option_names: OptionNames = KEYWORD_NAMES, progress: Progress = NULL_PROGRESS
) -> DatasetGalleries:
    """Return the faces of `source`. Messages spell its options as in `option_names`."""
    progress.report_step(0, 0, "Reading the dataset")
    dataset = decode_dataset(read_array_file(source.path.absolute()), source.options, option_names)
    return DatasetGalleries.from_dataset(dataset, progress)
