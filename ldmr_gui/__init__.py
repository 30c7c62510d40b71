"""Face identification under occlusion and poor illumination, with an explanation of each prediction.

The public names are imported on first access, so importing the package is fast and never loads Qt.
"""

from importlib import import_module
from typing import Any

_EXPORT_MODULES = {
    "LDMR": "classifiers.ldmr",
    "RobustLDMR": "classifiers.robust.classifier",
    "Classifier": "classifiers.plugin_base",
    "parameter": "utils.parameters",
    "Result": "classifiers.result",
    "CLASSIFIERS": "classifiers.registry",
    "SPLRR": "graphs.splrr",
    "GRAPHS": "graphs.registry",
    "read_picture": "io.images",
    "load_dataset": "io.datasets.loader",
    "run_experiment": "cli.experiment_api",
    "Models": "face_analysis.models",
    "Preparer": "face_analysis.extraction",
    "load_gallery": "gallery.loader",
    "Recogniser": "recognition.recognizer",
    "group_faces": "recognition.clustering",
    "find_appearances": "tracking.appearances",
    "Crop": "imaging.crops",
    "read_regions": "io.xmp",
    "write_sidecar": "io.xmp",
    "InputError": "utils.errors",
}
__all__ = list(_EXPORT_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _EXPORT_MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_EXPORT_MODULES[name]}"), name)
