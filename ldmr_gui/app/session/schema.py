"""The records of a `.ldmr-demo` file, which is JSON that holds only data.

A field's stored name is its `field(name=...)`, or else its Python name. Changing one requires a new `FORMAT_VERSION`.
"""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import UNSET, Meta, Struct, UnsetType, field

from ldmr_gui.gallery.directory_layout import MAX_IMAGES
from ldmr_gui.utils.atomic_files import escape_file_name, replace_file
from ldmr_gui.utils.errors import InputError, describe_error

FORMAT_NAME = "ldmr-gui demo"
FORMAT_VERSION = 1
SESSION_SUFFIX = ".ldmr-demo"
MAX_FILE_BYTES = 64 * 10**6
_SIZE_LIMIT_MESSAGE = f"A saved demo can be at most {MAX_FILE_BYTES // 10**6} MB"

MAX_INT = 2**31 - 1
"""The largest integer that Qt's widgets accept."""

NonNegativeInt = Annotated[int, Meta(ge=0, le=MAX_INT)]
BoundedInt = Annotated[int, Meta(ge=-MAX_INT, le=MAX_INT)]
Percent = Annotated[int, Meta(ge=0, le=100)]
Number = BoundedInt | float
"""Preserves integers, which a `float` field would convert."""
Coordinate = Annotated[float, Meta(ge=-1e4, le=1e4)]
Extent = Annotated[float, Meta(gt=0, le=100)]
PixelCount = Annotated[int, Meta(ge=1, le=100_000)]
StoredBox = tuple[Coordinate, Coordinate, Coordinate, Coordinate]
StoredCrop = tuple[Coordinate, Coordinate, Extent, Extent, Coordinate]
"""Center x, center y, width, height and angle."""
StoredFill = Literal["black", "white", "noise", "texture"] | NonNegativeInt
"""The id of a built-in fill, or an index into `SessionRecord.images`."""
StoredParameters = dict[str, str | int | float]
StoredLabelCrop = tuple[Coordinate, Coordinate, Coordinate, Coordinate, Coordinate]
StoredClusterEdit = tuple[str, float, float, NonNegativeInt | None]
"""A face's image id, its center in the stored pixels, and the index of its cluster or None for no cluster."""


class PathRecord(Struct, omit_defaults=True):
    """A path relative to the session file's directory or, if `is_bundled`, to the application's resources."""

    relative_path: str = field(name="path")
    absolute_path: str = field(name="was", default="")
    """The fallback for a session file that was moved without its images. A demo for sharing omits it."""
    is_bundled: bool = field(name="bundled", default=False)


class StrokeRecord(Struct, tag="stroke"):
    """A brush stroke, or an eraser stroke if `fill` is None."""

    points: Annotated[list[tuple[Coordinate, Coordinate]], Meta(min_length=1)]
    radius: Extent
    fill: StoredFill | None


class ShapeRecord(Struct, tag="shape"):
    box: StoredBox
    fill: StoredFill
    kind: Literal["rectangle", "ellipse", "block"]


class AccessoryRecord(Struct, tag="sticker"):
    box: StoredBox
    name: Literal["sunglasses", "mask", "scarf"]


OcclusionRecord = StrokeRecord | ShapeRecord | AccessoryRecord


class RecognizerConfigRecord(Struct):
    """The method and gallery subset with which an experiment identified a probe."""

    method: str
    parameters: StoredParameters
    excluded_paths: list[PathRecord] = field(name="left_out")


class ProbeRecord(Struct, omit_defaults=True):
    """A probe, whose `source` is a file or an index into `SessionRecord.images`."""

    source: PathRecord | NonNegativeInt
    name: str
    image_id: str = field(name="content", default="")
    crops: list[StoredCrop] = []
    selected_index: NonNegativeInt = field(name="chosen", default=0)
    occlusions: list[OcclusionRecord] = field(name="marks", default_factory=list)
    shape: tuple[PixelCount, PixelCount] = (1, 1)
    has_manual_crop: bool = field(name="by_hand", default=False)
    recognizer_config: RecognizerConfigRecord | None = field(name="trial", default=None)

    @property
    def has_work(self) -> bool:
        """Whether opening the probe's file again would not reproduce it. It corresponds to `Probe.has_work`."""
        return isinstance(self.source, int) or bool(self.occlusions) or self.has_manual_crop


class LabelRecord(Struct, omit_defaults=True):
    """An annotation of the demo gallery, which has no manifest."""

    image_id: str
    crop: StoredLabelCrop
    person: str | None = None
    rejected_people: tuple[str, ...] = ()
    is_ignored: bool = False
    orientation: Annotated[int, Meta(ge=1, le=8)] | None = None


class ExperimentRecord(Struct):
    """A completed experiment, as (type name, fields) pairs of the types in `RECORD_TYPES`.

    Each record refers only to earlier ones, and the last is the `ResultRecord`.
    """

    records: list[tuple[str, dict[str, Any]]]
    checksum: str


class SessionRecord(Struct, kw_only=True):
    """The root of a session file."""

    format: str = FORMAT_NAME
    version: int = FORMAT_VERSION
    gallery: PathRecord | None = None
    gallery_image_paths: list[str] = field(name="gallery_pictures", default_factory=list)
    method: str
    parameters: dict[str, StoredParameters] = {}
    threshold: Annotated[float, Meta(ge=0.5, le=1)]
    has_network: bool = field(name="network", default=False)
    tab_id: str = field(name="tab", default="")
    details_page_id: NonNegativeInt = field(name="details", default=0)
    current_probe_index: NonNegativeInt = field(name="shown", default=0)
    probes: Annotated[list[ProbeRecord], Meta(max_length=MAX_IMAGES)] = []
    experiments: dict[str, ExperimentRecord] = {}
    """Keyed by experiment id, the most recent last."""
    images: list[bytes] = field(name="pictures", default_factory=list)
    """PNG data: captured and pasted probes, fills, and the experiments' illustrations."""
    # Only private sessions have the remaining fields.
    labels: list[LabelRecord] | UnsetType = UNSET
    cluster_edits: list[StoredClusterEdit] | UnsetType = UNSET

    @property
    def has_work(self) -> bool:
        """Whether the session holds anything that the user made."""
        return bool(self.experiments or self.labels or self.cluster_edits) or any(
            probe.has_work for probe in self.probes
        )


# In an experiment's records, each value other than a scalar or a list is wrapped in an object with a single key.


class RecordReference(Struct):
    """An index into `ExperimentRecord.records`."""

    index: NonNegativeInt = field(name="record")


class ImageReference(Struct):
    """An index into `SessionRecord.images`."""

    index: NonNegativeInt = field(name="picture")


class ArrayValue(Struct):
    elements: list[Number | list[Number]] = field(name="array")


class LandmarkValue(Struct):
    coordinates: tuple[float, float] = field(name="point")


class PathValue(Struct):
    path: PathRecord = field(name="place")


class OcclusionValue(Struct):
    occlusion: OcclusionRecord = field(name="mark")


class MappingValue[Content](Struct):
    content: Content = field(name="map")


ParametersValue = MappingValue[dict[str, str | bool | Number | None]]


class CropRecord(Struct):
    x: Number
    y: Number
    width: Number
    height: Number
    angle: Number


class FaceRecord(Struct):
    """Locates a face in an image file. The pixels are not stored."""

    path: PathValue
    image_id: str = field(name="content")
    crop: RecordReference
    person: str
    landmarks: list[LandmarkValue]


class SplitRecord(Struct):
    enrolled_faces: list[RecordReference] = field(name="enrolled")
    test_faces: list[RecordReference] = field(name="tests")
    source: str
    warnings: list[str] = field(name="notes")


class OccluderRecord(Struct):
    name: str
    image: ImageReference | None = field(name="picture")
    occlusions: list[OcclusionValue] = field(name="marks")
    source: str


class TestSetRecord(Struct):
    split: RecordReference
    occluder: RecordReference
    seed: BoundedInt


class ProvenanceRecord(Struct):
    """The release and the `Models.get_identifiers` that computed a result."""

    version: str
    models: dict[str, str]


class MethodRecord(Struct):
    name: str
    parameters: ParametersValue
    provenance: ProvenanceRecord | UnsetType = UNSET


class AccuracyPointRecord(Struct):
    method: RecordReference
    occlusion_ratio: Number = field(name="level")
    true_indices: ArrayValue = field(name="truth")
    predicted_indices: ArrayValue = field(name="named")
    repeat_accuracies: list[Number] = field(name="repeats")


class PredictionRecord(Struct):
    person: str
    confidence: Number
    crop: RecordReference


class SnapshotRecord(Struct):
    occlusion_ratio: Number = field(name="level")
    face_image: ImageReference = field(name="face")
    prediction: RecordReference = field(name="answer")
    candidate_image: ImageReference = field(name="portrait")
    is_correct: bool = field(name="right")


class OcclusionSequenceRecord(Struct):
    method: RecordReference
    test_face: RecordReference = field(name="test")
    snapshots: list[RecordReference]


class SensitivityMapRecord(Struct):
    face_image: ImageReference = field(name="face")
    margin_loss: ArrayValue = field(name="loss")


class OpenSetResultRecord(Struct, omit_defaults=True):
    method: RecordReference
    occlusion_ratio: Number = field(name="level")
    genuine_confidences: ArrayValue = field(name="enrolled")
    impostor_confidences: ArrayValue = field(name="strangers")
    margins: ArrayValue | None = None
    """Those of the genuine probes, followed by those of the impostors."""


class GridParametersRecord(Struct):
    alpha: Number
    beta: Number
    delta: Number


class GridSearchResultRecord(Struct):
    stage: BoundedInt
    method: RecordReference
    occlusion_ratio: Number = field(name="level")
    parameters: RecordReference = field(name="values")
    accuracy: Number | None


class ConditionRecord(Struct):
    """A column of a sweep's table."""

    name: str
    test_sets: list[RecordReference] = field(name="samples")
    occlusion_ratio: Number = field(name="level")
    parameters: ParametersValue
    axis_position: Number | None = field(name="place")


class SweepMethodRecord(Struct):
    """A row of a sweep's table."""

    name: str
    label: str
    method: RecordReference


class SweepRecord(Struct):
    title: str
    axis_label: str = field(name="across")
    conditions: list[RecordReference] = field(name="cases")
    methods: list[RecordReference] = field(name="entrants")
    metric_ids: list[str] = field(name="measures")
    published_accuracies: MappingValue[dict[str, tuple[Number, ...]]] = field(name="published")
    warnings: list[str] = field(name="notes")


class StatisticRecord(Struct):
    mean: Number
    standard_deviation: Number | None = field(name="deviation")
    published: Number | None


class MeasurementRecord(Struct):
    """A cell of a sweep's table. `statistics` is keyed by metric id."""

    sweep: RecordReference = field(name="study")
    method: RecordReference = field(name="entrant")
    condition: RecordReference = field(name="case")
    point: RecordReference
    statistics: MappingValue[dict[str, RecordReference]] = field(name="values")


class DatasetRecord(Struct):
    """Locates a `.mat` or `.npz` dataset, with its layout. The pixels are not stored."""

    path: PathValue
    shape: tuple[Annotated[int, Meta(ge=1)], Annotated[int, Meta(ge=1)]] | None
    pixel_order: str | None
    images: str | None
    labels: str | None
    test_images: str | None
    test_labels: str | None
    people: NonNegativeInt | None


class SetupRecord(Struct):
    test_directory: PathValue | None = field(name="test_folder")
    occluder: str
    occluder_image_path: PathValue | None = field(name="picture")
    max_test_faces: NonNegativeInt = field(name="most_faces")
    seed: NonNegativeInt
    images_per_person: NonNegativeInt = field(name="per_person")
    split_count: NonNegativeInt = field(name="splits")
    dataset: DatasetRecord | UnsetType = UNSET


class AccuracyCurvesConfigRecord(Struct):
    methods: tuple[str, ...] = field(name="picker")
    min_percent: Percent = field(name="lowest")
    max_percent: Percent = field(name="highest")
    step_percent: Annotated[int, Meta(ge=1, le=100)] = field(name="step")


class SingleFaceConfigRecord(Struct):
    method: str
    face_index: NonNegativeInt = field(name="face")


class MethodConfigRecord(Struct):
    """The configuration of the impostor experiment or of the parameter search."""

    method: str
    occlusion_percent: Percent = field(name="level")


class SweepConfigRecord(Struct, kw_only=True):
    metric_index: int = field(name="measure", default=-1)
    """Part of format 1, and ignored on reading: a sweep always opens on its first metric."""


class GallerySizeConfigRecord(SweepConfigRecord):
    methods: tuple[str, ...] = field(name="picker")
    occlusion_percent: Percent = field(name="level")
    counts_text: str = field(name="counts")


class ParameterSweepConfigRecord(SweepConfigRecord):
    method: str
    parameter: str | None
    values_text: str = field(name="values")
    occlusion_percent: Percent = field(name="level")


class PaperConfigRecord(SweepConfigRecord):
    protocol_id: str = field(name="which")
    methods: tuple[str, ...] = field(name="picker")
    uses_all_test_faces: bool = field(name="whole")


class ResultRecord(Struct):
    """The root of an experiment. The experiment id determines which configuration record `config` holds."""

    setup: MappingValue[SetupRecord]
    config: MappingValue[Any] = field(name="controls")
    test_sets: list[RecordReference] = field(name="samples")
    sweep: RecordReference | None = field(name="study")
    results: list[RecordReference] = field(name="outcomes")
    warnings: list[str] = field(name="notes")


RECORD_TYPES: dict[str, type[Struct]] = {
    "Crop": CropRecord,
    "Face": FaceRecord,
    "Split": SplitRecord,
    "Occluder": OccluderRecord,
    "Sample": TestSetRecord,
    "Method": MethodRecord,
    "Point": AccuracyPointRecord,
    "Answer": PredictionRecord,
    "Snapshot": SnapshotRecord,
    "Growth": OcclusionSequenceRecord,
    "Harm": SensitivityMapRecord,
    "Tradeoff": OpenSetResultRecord,
    "Values": GridParametersRecord,
    "Cell": GridSearchResultRecord,
    "Case": ConditionRecord,
    "Entrant": SweepMethodRecord,
    "Study": SweepRecord,
    "Value": StatisticRecord,
    "Reading": MeasurementRecord,
    "Finished": ResultRecord,
}
"""Maps each stored type name to its record."""

ACCURACY_METRIC_ID = "Named rightly (%)"
TIME_METRIC_ID = "Time for a face (ms)"
ITERATIONS_METRIC_ID = "Iterations"


def compute_checksum(records: list[tuple[str, dict[str, Any]]]) -> str:
    """Return the `checksum` of an experiment with `records`."""
    return hashlib.sha256(json.dumps(records, sort_keys=True).encode()).hexdigest()


def write_session(path: Path, session: SessionRecord) -> None:
    """Write `session` to `path` with owner-only permissions, because it can contain face images."""
    content = json.dumps(msgspec.to_builtins(session), separators=(",", ":")).encode()
    if len(content) > MAX_FILE_BYTES:
        raise InputError(
            f"{_SIZE_LIMIT_MESSAGE}, and this one is {len(content) / 1e6:.0f} MB. "
            "Remove some captured or pasted probes."
        )
    replace_file(path, content, 0o600)


def read_session(path: Path) -> SessionRecord:
    """Read and validate the session file at `path`. Raise `InputError` if it is unusable."""
    file_name = escape_file_name(path.name)
    if not path.is_file():
        raise InputError(f"There is no file {file_name}.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{_SIZE_LIMIT_MESSAGE}, and {file_name} is larger.")
    try:
        document = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise InputError(f"{file_name} is not a saved demo, or is damaged ({describe_error(error)}).") from None
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise InputError(f"{file_name} is not a saved demo.")
    if document.get("version") != FORMAT_VERSION:
        raise InputError(
            f"{file_name} has format version {document.get('version')!r}, "
            f"and this release reads version {FORMAT_VERSION}. Update the app."
        )
    try:
        return msgspec.convert(document, SessionRecord)
    except msgspec.ValidationError as error:
        raise InputError(f"{file_name} is damaged: {error}.") from None
