"""The selected method, its parameters and threshold, and the recognizer fitted to the open gallery."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any

from PySide6.QtCore import QObject, Signal

from ldmr_gui.app.settings import AppSettings
from ldmr_gui.app.state.gallery_model import GalleryModel
from ldmr_gui.app.state.selection_model import RecognizerConfig
from ldmr_gui.app.workers import JobManager
from ldmr_gui.classifiers.base import BaseClassifier
from ldmr_gui.classifiers.presentation import get_method_label
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.classifiers.result import DEFAULT_THRESHOLD
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.face import Face
from ldmr_gui.recognition.recognizer import Recogniser
from ldmr_gui.utils.parameters import get_parameter_values
from ldmr_gui.utils.provenance import Provenance

THRESHOLD_RANGE = (0.5, 0.999)

type RecognizerProvider = Callable[[RecognizerConfig | None], Recogniser]
"""Returns the recognizer for a probe's configuration. It may have to fit one, so call it in a job."""


class RecognitionModel(QObject):
    """Holds the recognition settings, and refits the recognizer when the method or the gallery changes."""

    recognizer_changed = Signal()
    method_changed = Signal()
    """Emitted when the method or its parameters are set."""
    threshold_changed = Signal()
    methods_added = Signal(list)
    """The names of the methods that a plugin has just registered."""

    def __init__(self, jobs: JobManager, settings: AppSettings, gallery_model: GalleryModel, parent: QObject) -> None:
        super().__init__(parent)
        self._settings = settings
        self._gallery_model = gallery_model
        self._fit_worker = jobs.create_worker()
        self.recognizer: Recogniser | None = None
        """None while fitting, or if fitting is impossible; `not_ready_reason` then holds the reason."""
        self.recognizer_provider: RecognizerProvider | None = None
        self.not_ready_reason = gallery_model.placeholder_text
        self.parameters_by_method: dict[str, dict[str, Any]] = {}
        stored_method = settings.get_value("method", CLASSIFIERS.default_name)
        self.method = stored_method if stored_method in CLASSIFIERS else CLASSIFIERS.default_name
        threshold = settings.get_value("threshold", DEFAULT_THRESHOLD)
        self.threshold = threshold if THRESHOLD_RANGE[0] <= threshold <= THRESHOLD_RANGE[1] else DEFAULT_THRESHOLD
        gallery_model.changed.connect(self._start_fit)

    @property
    def is_preparing(self) -> bool:
        """Whether a gallery is loading or a recognizer is being fitted."""
        return self._fit_worker.is_busy or bool(self._gallery_model.loading_directory)

    @property
    def models(self) -> Models:
        return self._gallery_model.preparer.models

    @property
    def has_network(self) -> bool:
        return bool(self.models.network)

    def get_method_label(self, method: str) -> str:
        """Return the display name of `method` with the current models. `recognizer_changed` follows a change."""
        return get_method_label(method, self.models)

    def set_threshold(self, threshold: float) -> None:
        """Set and persist `threshold`, clamped to `THRESHOLD_RANGE`."""
        self.threshold = float(min(max(threshold, THRESHOLD_RANGE[0]), THRESHOLD_RANGE[1]))
        self._settings.set_value("threshold", self.threshold)
        self.threshold_changed.emit()

    def create_classifier(self, method: str) -> BaseClassifier:
        """Return an unfitted classifier for `method`, with the user's parameters."""
        return CLASSIFIERS.create(method, **self.parameters_by_method.get(method, {}))

    def create_provenance(self, methods: Iterable[str] = ()) -> Provenance:
        """Return the provenance of predictions of the current method, and of any other `methods`."""
        return Provenance(
            parameters={name: get_parameter_values(self.create_classifier(name)) for name in (self.method, *methods)},
            models=self.models.get_identifiers(),
            settings={"method": self.method, "threshold": self.threshold},
        )

    def set_method(self, method: str, parameters: dict[str, Any] | None = None) -> None:
        """Select `method` and refit. `parameters`, if given, replace the method's previous parameters."""
        self.method = method
        if parameters is not None:
            self.parameters_by_method[method] = parameters
        self._settings.set_value("method", method)
        self.method_changed.emit()
        self._start_fit()

    def add_methods(self, names: list[str]) -> None:
        """Announce the plugin methods `names`. They lose earlier parameters, since the plugin may have been edited."""
        for name in names:
            self.parameters_by_method.pop(name, None)
        self.methods_added.emit(names)
        if self.method in names:
            self.set_method(self.method)

    def restore_defaults(self) -> None:
        self.parameters_by_method.clear()
        self.set_threshold(DEFAULT_THRESHOLD)
        self.set_method(CLASSIFIERS.default_name)

    def _start_fit(self) -> None:
        self._fit_worker.cancel_jobs()
        gallery = self._gallery_model.gallery
        if not gallery:
            self._set_recognizer(None, self._gallery_model.placeholder_text)
        elif not gallery.entries:
            self._set_recognizer(None, "The gallery is empty. Add a person to begin.")
        else:
            config = RecognizerConfig(self.method, self.parameters_by_method.get(self.method, {}))
            previous_recognizer = self.recognizer
            self._fit_worker.submit_job(
                lambda _: _fit_recognizer(gallery.entries, gallery.preparer.models, config, previous_recognizer),
                self._set_recognizer,
                lambda message: self._set_recognizer(None, message),
            )
            self._set_recognizer(None, "Preparing the gallery…")

    def _set_recognizer(self, recognizer: Recogniser | None, not_ready_reason: str = "") -> None:
        self.recognizer = recognizer
        self.not_ready_reason = not_ready_reason
        self.recognizer_provider = _create_recognizer_provider(recognizer) if recognizer else None
        self.recognizer_changed.emit()


def _fit_recognizer(
    entries: Sequence[Face], models: Models, config: RecognizerConfig, previous_recognizer: Recogniser | None
) -> Recogniser:
    included_entries = [entry for entry in entries if entry.path not in config.excluded_paths]
    classifier = CLASSIFIERS.create(config.method, **config.parameters)
    return Recogniser(included_entries, classifier, models, previous_recognizer=previous_recognizer)


def _create_recognizer_provider(default_recognizer: Recogniser) -> RecognizerProvider:
    """Return a provider that maps None to `default_recognizer`, and caches its latest fit for any other config."""
    fit_for_config = lru_cache(1)(
        lambda config: _fit_recognizer(
            default_recognizer.entries, default_recognizer.models, config, default_recognizer
        )
    )
    return lambda config: fit_for_config(config) if config else default_recognizer
