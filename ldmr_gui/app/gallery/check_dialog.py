"""The dialog that confirms the enrollment of labeled images whose checks gave a warning."""

from PySide6.QtWidgets import QDialog, QWidget

from ldmr_gui.app.gallery.enrollment_check_model import EnrollmentCheckModel
from ldmr_gui.app.gallery.staging_view import StagingView
from ldmr_gui.app.state.context import AppContext
from ldmr_gui.app.widgets.factories import create_button, create_card, create_column, create_row
from ldmr_gui.utils.text import format_count


class EnrollmentCheckDialog(QDialog):
    """The view of an `EnrollmentCheckModel`. It opens when a request needs confirmation."""

    def __init__(self, context: AppContext, parent: QWidget) -> None:
        super().__init__(parent)
        self.setWindowTitle("Check before adding to the gallery")
        self.model = EnrollmentCheckModel(context, self)
        self.staging_view = StagingView(self.model.staging)
        self.save_button = create_button("Save", self.accept, is_primary=True)
        self.save_button.setDefault(True)
        buttons = create_row(None, create_button("Cancel", self.reject), self.save_button)
        self.setLayout(create_column((create_card(self.staging_view), 1), buttons, margin=12, spacing=10))
        self.resize(620, 400)
        self.model.confirmation_required.connect(self.open)
        self.model.check_cancelled.connect(self.reject)
        self.model.staging.changed.connect(self._update_save_button)
        self.staging_view.duplicate_accepted.connect(self._on_duplicate_accepted)
        self.finished.connect(lambda result: self.model.finish_request(result == QDialog.DialogCode.Accepted))

    def _on_duplicate_accepted(self, person: str, enrolled_person: str) -> None:
        is_last_duplicate = len(self.model.staging.duplicates) == 1
        self.model.merge_duplicate(person, enrolled_person)
        if is_last_duplicate:
            self.accept()

    def _update_save_button(self) -> None:
        image_count = len(self.model.staging.included_images)
        self.save_button.setText(f"Save {format_count(image_count, 'image')}" if image_count else "Save")
        self.save_button.setEnabled(image_count > 0)
