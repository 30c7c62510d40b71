"""Batch prediction for image files, with compact results that hold no pixels."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from ldmr_gui.classifiers.result import Prediction, Result, Verdict
from ldmr_gui.face_analysis.extraction import NO_FACE_REASON, PreparedImage
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.concurrency import iter_batches, parallel_map

PREDICTION_BATCH_SIZE = 40


@dataclass(frozen=True)
class FacePrediction:
    """The best candidate, its confidence in [0, 1], and the crop of one face."""

    person: str
    confidence: float
    crop: Crop

    @classmethod
    def from_result(cls, result: Result | Prediction, crop: Crop) -> FacePrediction:
        return cls(result.person, result.confidence, crop)

    @property
    def prediction(self) -> Prediction:
        return Prediction(self.person, self.confidence)

    def format_headline(self, threshold: float) -> str:
        """Return the text that states the verdict at `threshold`: a match, a probable match or no match."""
        return {
            Verdict.MATCH: self.person,
            Verdict.PROBABLE: f"Probably {self.person}",
            Verdict.NO_MATCH: "Unknown",
        }[Verdict.from_confidence(self.confidence, threshold)]


@dataclass(frozen=True)
class ImagePredictions:
    """The predictions for the faces in one image file."""

    path: Path
    image_ids: Sequence[str]
    """For each face, the image id of its page."""
    predictions: Sequence[FacePrediction]
    """One item per face, with the main face first."""
    orientations: Sequence[int]
    """For each face, the EXIF orientation to which its crop refers."""


def predict_images(
    recognizer: Recogniser, prepare_file: Callable[[Path], PreparedImage | SkippedFile], paths: Iterable[Path]
) -> Iterator[ImagePredictions | SkippedFile]:
    """Extract faces with `prepare_file` and identify them. Yield one result per item of `paths`, in order."""

    def predict_batch(batch: list[PreparedImage | SkippedFile]) -> list[ImagePredictions | SkippedFile]:
        faces = [face for result in batch if isinstance(result, PreparedImage) for face in result.faces]
        predictions = iter(recognizer.guess_many(faces))
        return [_collect_image_predictions(result, predictions) for result in batch]

    batch_size = recognizer.classifier.face_batch_size
    if batch_size == 1:  # extract and predict in one task per image, so that no worker waits for a batch
        return chain.from_iterable(parallel_map(lambda path: predict_batch([prepare_file(path)]), paths))
    return chain.from_iterable(map(predict_batch, iter_batches(parallel_map(prepare_file, paths), batch_size)))


def _collect_image_predictions(
    result: PreparedImage | SkippedFile, predictions: Iterator[Prediction]
) -> ImagePredictions | SkippedFile:
    """Consume one item of `predictions` per face of `result`. An image without faces becomes a `SkippedFile`."""
    if isinstance(result, SkippedFile):
        return result
    face_predictions = [FacePrediction.from_result(next(predictions), crop) for crop in result.crops]
    if not face_predictions:
        return SkippedFile(result.path, NO_FACE_REASON)
    image_ids = [face.image_id for face in result.faces]
    return ImagePredictions(result.path, image_ids, face_predictions, [face.orientation for face in result.faces])
