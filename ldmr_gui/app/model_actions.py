"""The actions that load the face detector and the face network, and the notifications about their results."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from PySide6.QtCore import QObject, Signal
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.state.model_loader import ModelLoadRequest, load_models
from ldmr_gui.app.state.notifications import Notification
from ldmr_gui.app.widgets.factories import create_action
from ldmr_gui.app.widgets.file_dialogs import prompt_open_path
from ldmr_gui.embedding.onnx_network import ChannelOrder
from ldmr_gui.face_analysis.models import Models, save_model_selection
from ldmr_gui.inference.download import download_models
from ldmr_gui.utils.progress import Progress

DIALOG_TITLES = {"face_model": "Choose a YuNet face detector", "face_network": "Choose a face network"}
CALIBRATING_TEXT = "The face network is being calibrated, which is needed only once. You can work without it meanwhile."
OFFER_TEXTS = {  # keyed by (has a detector, has a network)
    (False, False): "Without the face models, masked faces are often missed, and unposed photos often misidentified.",
    (False, True): "Without the face detector model, masked faces are often missed.",
    (True, False): "Without the face network, unposed photos are often misidentified.",
}

type LoadFunction = Callable[[Progress], Models]
type NotificationAction = tuple[str, Callable[[], object]]


class ModelActions(QObject):
    """Provides the menu actions that download, select and configure the face models."""

    offer_changed = Signal()
    """`offer_text`, `download_error` or `is_loading` may have changed."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent)
        self._notifications = context.notifications
        self._gallery_model = context.gallery_model
        self._parent_widget = parent
        self._settings = context.settings
        self._model_loader = context.gallery_model.model_loader
        self.download_error = ""
        """Why the last download failed."""
        self._has_offered_download = False
        self._retry_notification: Notification | None = None
        """Explains why no network is loaded, and offers a retry. It takes precedence over the download offer."""
        self.download_action = create_action(parent, "&Download the face models", self._start_download)
        self.select_detector_action = create_action(
            parent, "Use a face detector fi&le…", partial(self._select_model_file, "face_model")
        )
        self.select_network_action = create_action(
            parent, "Use a face net&work file…", partial(self._select_model_file, "face_network")
        )
        tooltip = "For a network that was trained on blue-green-red input. Most expect RGB"
        self.bgr_input_action = create_action(
            parent, "The face network expects &BGR", self._on_bgr_triggered, tooltip=tooltip
        )
        self.bgr_input_action.setCheckable(True)
        self._notifications.face_models_recommended.connect(self._offer_download_once)
        self._gallery_model.download_requested.connect(self.download_action.trigger)
        self._gallery_model.network_file_requested.connect(self.select_network_action.trigger)
        self._model_loader.state_changed.connect(self._update_bgr_action)
        self._model_loader.state_changed.connect(self.offer_changed)
        self._gallery_model.models_changed.connect(self.offer_changed)
        self._update_bgr_action()

    @property
    def is_loading(self) -> bool:
        return self._model_loader.is_loading

    @property
    def offer_text(self) -> str:
        """What the missing models change, or their loading status. It is "" if there is no download to offer."""
        models = self._gallery_model.preparer.models
        loader = self._model_loader
        text = OFFER_TEXTS.get((bool(models.detector.model_path), bool(models.network)), "")
        if not text or loader.is_starting or loader.is_calibrating or self._retry_notification:
            return ""
        return "The face models are being installed. You can continue meanwhile." if loader.is_loading else text

    def mark_download_offered(self) -> None:
        """Suppress the automatic notification about missing models, because a view has offered them."""
        self._has_offered_download |= bool(self.offer_text)

    def load_at_startup(self) -> None:
        """Load the persisted model selection in the background. Success posts no notification."""
        legacy_detector_path = self._settings.get_value("face_model", "")  # the settings key of release 0.1.0

        def migrate_and_load(progress: Progress) -> Models:
            if legacy_detector_path:
                save_model_selection(face_model=Path(legacy_detector_path))
            return load_models(progress)

        self._settings.set_value("face_model", "")
        self._submit_load_request(migrate_and_load, self._gallery_model.set_models, is_startup=True)

    def offer_download(self, message_prefix: str = "") -> None:
        """Post a notification that names the missing models and offers to download them, or reports their status."""
        if self._model_loader.is_loading:
            self._notifications.post_info(
                CALIBRATING_TEXT if self._model_loader.is_calibrating else "The face models are being loaded."
            )
        elif self._retry_notification:
            self._notifications.posted.emit(self._retry_notification)
        elif missing_models_text := self._get_missing_models_text():
            self._has_offered_download = True
            limitation = _to_sentence(missing_models_text)
            text = f"{message_prefix}{limitation} The face models are a 39 MB download from Hugging Face."

            def is_current() -> bool:
                return self._get_missing_models_text() == missing_models_text and not self._model_loader.is_loading

            self._notifications.posted.emit(
                Notification(text, self._create_source_actions("Download"), should_restore=is_current)
            )

    def _offer_download_once(self) -> None:
        if not (self._has_offered_download or self._model_loader.is_loading or self._retry_notification):
            self.offer_download()

    def _get_missing_models_text(self) -> str:
        return self._gallery_model.preparer.models.limitations_message

    def _create_source_actions(self, download_label: str) -> list[NotificationAction]:
        """Return the notification buttons that download the models or select a local model file."""
        has_detector = self._gallery_model.preparer.detector.model_path
        model_kind = "network" if has_detector else "detector"
        select_action = self.select_network_action if has_detector else self.select_detector_action
        return [(download_label, self.download_action.trigger), (f"Use a {model_kind} file…", select_action.trigger)]

    def _update_bgr_action(self) -> None:
        network = self._gallery_model.preparer.models.network
        self.bgr_input_action.setEnabled(bool(network) and not self._model_loader.is_loading)
        self.bgr_input_action.setChecked(bool(network and network.model.channel_order is ChannelOrder.BGR))

    def _on_bgr_triggered(self) -> None:
        network = self._gallery_model.preparer.models.network
        if network:
            channel_order = ChannelOrder.BGR if self.bgr_input_action.isChecked() else ChannelOrder.RGB
            self._submit_load_request(partial(_load_with_channel_order, network.path, channel_order), self._on_loaded)

    def _select_model_file(self, kind: str) -> None:
        path = prompt_open_path(self._parent_widget, DIALOG_TITLES[kind], "ONNX models (*.onnx *.ONNX)")
        if path:
            self._submit_load_request(partial(_load_model_file, kind, path), self._on_loaded)

    def _start_download(self) -> None:
        self.download_error = ""
        self._submit_load_request(_download_and_load_models, self._on_loaded)

    def _submit_load_request(
        self, load_function: LoadFunction, on_loaded: Callable[[Models], object], is_startup: bool = False
    ) -> None:
        retry = partial(self._submit_load_request, load_function, self._on_loaded)

        def on_failed(reason: str) -> None:
            if load_function is _download_and_load_models:
                self.download_error = reason
                self._load_partial_download()
                self._notifications.posted.emit(
                    Notification(reason, self._create_source_actions("Try the download"), is_warning=True)
                )
            else:
                actions: list[NotificationAction] = [("Try again", retry), *self._create_source_actions("Download")]
                notification = Notification(f"{reason} {self._format_fallback_message()}", actions, is_warning=True)
                self._retry_notification = notification if is_startup else None
                self.offer_changed.emit()
                self._notifications.posted.emit(notification)

        def on_cancelled() -> None:
            text = f"Loading the face models was canceled. {self._format_fallback_message()}"
            notification = Notification(text, [("Resume", retry)])
            self._retry_notification = None if self._gallery_model.preparer.models.network else notification
            self.offer_changed.emit()
            self._notifications.posted.emit(notification)

        self._notifications.withdrawn.emit(self._retry_notification)
        self._retry_notification = None
        self._model_loader.submit_request(
            ModelLoadRequest(load_function, on_loaded, on_failed, on_cancelled), is_startup
        )

    def _format_fallback_message(self) -> str:
        network = self._gallery_model.preparer.models.network
        if network:
            return f"The network {network.path.name} stays in use, with {network.model.channel_order.upper()} input."
        return _to_sentence(f"for now, {self._get_missing_models_text()}")

    def _load_partial_download(self) -> None:
        """Reload the models after a failed download, which may have completed one of the two files."""

        def on_loaded(models: Models) -> None:
            if models.limitations_message != self._get_missing_models_text():
                self._gallery_model.set_models(models)

        self._model_loader.submit_request(ModelLoadRequest(load_models, on_loaded, lambda _: None, lambda: None))

    def _on_loaded(self, models: Models) -> None:
        self._gallery_model.set_models(models)
        message = "Faces are now detected with YuNet. " if models.detector.model_path else ""
        network = models.network
        if network:
            suffix = ", with BGR input" if network.model.channel_order is ChannelOrder.BGR else ""
            message += f"The network {network.path.name} works beside LDMR{suffix}. "
        if models.limitations_message:
            self.offer_download(message)
        else:
            self._notifications.post_info(message.strip())


def _to_sentence(clause: str) -> str:
    return f"{clause[:1].upper()}{clause[1:]}."


def _download_and_load_models(progress: Progress) -> Models:
    download_models(progress)
    save_model_selection(face_model=None, face_network=None)
    return load_models(progress)


def _load_model_file(kind: str, path: Path, progress: Progress) -> Models:
    """Load `path` as the model named by `kind`, and persist the choice only if that succeeds."""
    models = (
        load_models(progress, face_model=path) if kind == "face_model" else load_models(progress, face_network=path)
    )
    save_model_selection(**{kind: path})
    return models


def _load_with_channel_order(path: Path, channel_order: ChannelOrder, progress: Progress) -> Models:
    """Load the network in `path` with `channel_order`, and persist the order only if that succeeds."""
    models = load_models(progress, face_network=path, channel_order=channel_order)
    save_model_selection(bgr_face_network=path if channel_order is ChannelOrder.BGR else None)
    return models
