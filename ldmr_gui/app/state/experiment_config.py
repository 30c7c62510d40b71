"""Immutable configuration records: the setup that all experiments share, and one record for each experiment."""

from dataclasses import dataclass
from enum import StrEnum
from pathlib import Path

from ldmr_gui.evaluation.defaults import DEFAULT_OCCLUDER, DEFAULT_TEST_FACE_COUNT
from ldmr_gui.io.datasets.options import DatasetSource


class ExperimentId(StrEnum):
    """Identifies an experiment. Session files store the values, so they are fixed and are not UI labels."""

    ACCURACY_CURVES = "Accuracy curves"
    SINGLE_FACE = "One face"
    IMPOSTORS = "Strangers"
    GALLERY_SIZE = "Gallery size"
    PARAMETER_SWEEP = "Any parameter"
    PARAMETER_SEARCH = "Parameter search"
    PAPER = "The paper"


EXPERIMENT_LABELS: dict[str, str] = {
    ExperimentId.ACCURACY_CURVES: "Accuracy curves",
    ExperimentId.SINGLE_FACE: "Occlusion sensitivity",
    ExperimentId.IMPOSTORS: "Open-set ROC",
    ExperimentId.GALLERY_SIZE: "Sweep: Images per person",
    ExperimentId.PARAMETER_SWEEP: "Sweep: One parameter",
    ExperimentId.PARAMETER_SEARCH: "Sweep: α, β and δ",
    ExperimentId.PAPER: "LDMR paper",
}
"""The display name of each experiment id."""


@dataclass(frozen=True)
class ExperimentSetup:
    """The test faces, occluder and splits, which all experiments share."""

    dataset: DatasetSource | None = None
    """None runs the experiments on the open gallery."""
    test_directory: Path | None = None
    """None uses the dataset's own split, or else holds out part of the gallery."""
    occluder: str = DEFAULT_OCCLUDER
    occluder_image_path: Path | None = None
    max_test_faces: int = DEFAULT_TEST_FACE_COUNT
    seed: int = 0
    images_per_person: int = 0
    """The number of enrolled images per person; 0 enrolls all that are not test images."""
    split_count: int = 1


@dataclass(frozen=True)
class AccuracyCurvesConfig:
    """Measures the accuracy of each method over a range of occlusion percentages."""

    methods: tuple[str, ...]
    min_percent: int
    max_percent: int
    step_percent: int

    @property
    def occlusion_ratios(self) -> list[float]:
        """The tested ratios in [0, 1]. The maximum is included even if the step skips it."""
        percentages = [*range(self.min_percent, self.max_percent, self.step_percent), self.max_percent]
        return [percent / 100 for percent in percentages]


@dataclass(frozen=True)
class SingleFaceConfig:
    """Grows and slides an occlusion over the test face at `face_index`."""

    method: str
    face_index: int


@dataclass(frozen=True)
class ImpostorConfig:
    """Measures the true and false positive identification rates at each threshold."""

    method: str
    occlusion_percent: int
    other_methods: tuple[str, ...] = ()
    """Overlaid with `method`. A saved demo does not store them, because its results name them."""


@dataclass(frozen=True)
class GallerySizeConfig:
    """Varies the number of enrolled images per person. `counts_text` is the unparsed user input."""

    methods: tuple[str, ...]
    occlusion_percent: int
    counts_text: str


@dataclass(frozen=True)
class ParameterSweepConfig:
    """Varies one parameter. `values_text` is the unparsed user input."""

    method: str
    parameter: str | None
    """None if the method has no parameters."""
    values_text: str
    occlusion_percent: int


@dataclass(frozen=True)
class ParameterSearchConfig:
    """Runs a grid search over alpha, beta and delta."""

    method: str
    occlusion_percent: int


@dataclass(frozen=True)
class PaperConfig:
    """Reproduces an experiment of the LDMR paper."""

    protocol_id: str
    methods: tuple[str, ...]
    uses_all_test_faces: bool


type ExperimentConfig = (
    AccuracyCurvesConfig
    | SingleFaceConfig
    | ImpostorConfig
    | GallerySizeConfig
    | ParameterSweepConfig
    | ParameterSearchConfig
    | PaperConfig
)
