"""An inline offer to download the missing face models."""

from PySide6.QtWidgets import QFrame, QWidget

from ldmr_gui.app.model_actions import ModelActions
from ldmr_gui.app.widgets.factories import create_button, create_column, create_row
from ldmr_gui.app.widgets.labels import PlainLabel

DOWNLOAD_TOOLTIP = "Download the face detector and the face network from Hugging Face. No image leaves this computer"


class ModelOffer(QFrame):
    """States what the missing models change, with a download button. It is hidden if no model is missing."""

    def __init__(self, model_actions: ModelActions, parent: QWidget, is_compact: bool = False) -> None:
        """Create the offer. If `is_compact`, it fits the gallery panel, and leaves errors to the notifications."""
        super().__init__(parent)
        self._model_actions = model_actions
        self._is_compact = is_compact
        self.text_label = PlainLabel(role="small" if is_compact else "muted", word_wrap=True)
        self.download_button = create_button(
            "Download (39 MB)", model_actions.download_action.trigger, "download-outline", DOWNLOAD_TOOLTIP
        )
        self.download_button.setAccessibleName("Download the face models")
        if is_compact:
            self.setLayout(create_column(self.text_label, self.download_button))
        else:
            self.setLayout(create_row((self.text_label, 1), self.download_button, spacing=10))
        model_actions.offer_changed.connect(self._update_controls)
        self._update_controls()

    def _update_controls(self) -> None:
        model_actions = self._model_actions
        error = "" if self._is_compact or model_actions.is_loading else model_actions.download_error
        self.text_label.setText(error or model_actions.offer_text)
        self.download_button.setEnabled(not model_actions.is_loading)
        self.setVisible(bool(model_actions.offer_text))
