"""The view of staged images and their warnings, shared by the enrollment dialogs."""

from PySide6.QtCore import Signal
from PySide6.QtWidgets import QWidget

from ldmr_gui.app.gallery.staged_grid import StagedImageGrid
from ldmr_gui.app.state.staging import PROGRESS_TEXT, EnrollmentStaging, StagedImage
from ldmr_gui.app.widgets.factories import create_button, create_column, create_panel, create_row
from ldmr_gui.app.widgets.labels import ElidedLabel, escape_menu_text, set_style_role
from ldmr_gui.utils.text import format_count, truncate_text

MAX_NAME_LENGTH = 24


class StagingView(QWidget):
    """Shows the images of an `EnrollmentStaging`, the status of its checks and the first duplicate identity."""

    duplicate_accepted = Signal(str, str)
    """Emitted with the staged label and the enrolled label that replaces it."""

    def __init__(self, staging: EnrollmentStaging) -> None:
        super().__init__()
        self._staging = staging
        self.image_grid = StagedImageGrid(staging)
        self.summary_label = ElidedLabel()
        self.toggle_flagged_button = create_button(
            "Keep all", self._toggle_flagged_images, tooltip="Applies to every image with a problem"
        )
        self.duplicate_label = ElidedLabel()
        self.add_to_duplicate_button = create_button("Add to the enrolled person", self._accept_duplicate)
        self.keep_name_button = create_button("Keep the name", self._confirm_name)
        duplicate_buttons = create_row(None, self.add_to_duplicate_button, self.keep_name_button)
        self.duplicate_panel = create_panel(
            create_column(self.duplicate_label, duplicate_buttons, margin=8), "warning_banner"
        )
        for widget in (self.toggle_flagged_button, self.duplicate_panel):  # so that the grid keeps its geometry
            size_policy = widget.sizePolicy()
            size_policy.setRetainSizeWhenHidden(True)
            widget.setSizePolicy(size_policy)
        self.setLayout(
            create_column(
                create_row((self.summary_label, 1), self.toggle_flagged_button),
                (self.image_grid, 1),
                self.duplicate_panel,
            )
        )
        staging.changed.connect(self._update_controls)
        self._update_controls()

    def _list_flagged_images(self) -> list[StagedImage]:
        return [image for image in self._staging.images if image.problem and image.is_readable]

    def _toggle_flagged_images(self) -> None:
        flagged_images = self._list_flagged_images()
        self._staging.set_included(flagged_images, not all(image.is_included for image in flagged_images))

    def _accept_duplicate(self) -> None:
        duplicate = next(iter(self._staging.duplicates.items()), None)
        if duplicate:
            self.duplicate_accepted.emit(*duplicate)

    def _confirm_name(self) -> None:
        """Keep the staged label of the first duplicate, which dismisses its warning."""
        self._staging.confirm_name(next(iter(self._staging.duplicates), ""))

    def _describe_checks(self) -> str:
        """Return the status line: the checks' error, progress or problem count."""
        images = self._staging.images
        if self._staging.error:
            return f"The check failed. {self._staging.error}"
        checked_count = sum(bool(image.inspection) for image in images)
        if checked_count < len(images):
            return f"{PROGRESS_TEXT}… {checked_count:,} of {len(images):,}"
        if self._staging.is_checking:
            return "Comparing with the gallery…"
        problem_count = sum(bool(image.problem) for image in images)
        if problem_count:
            subject = format_count(problem_count, "image has", "images have")
            return f"{subject} a problem. Only checked images are saved."
        return "Click an image to exclude it."

    def _update_controls(self) -> None:
        flagged_images = self._list_flagged_images()
        duplicates = self._staging.duplicates
        self.summary_label.setText(self._describe_checks())
        has_problems = self._staging.error or any(image.problem for image in self._staging.images)
        set_style_role(self.summary_label, "warning" if has_problems else "muted")
        self.toggle_flagged_button.setVisible(bool(flagged_images))
        self.toggle_flagged_button.setText(
            "Exclude all" if all(image.is_included for image in flagged_images) else "Keep all"
        )
        self.toggle_flagged_button.setAccessibleName(self.toggle_flagged_button.text())
        self.duplicate_panel.setVisible(bool(duplicates))
        if duplicates:
            person, enrolled_person = (truncate_text(name, MAX_NAME_LENGTH) for name in next(iter(duplicates.items())))
            self.duplicate_label.setText(
                f"{person or 'This person'} seems to be enrolled already, as {enrolled_person}. "
                "With two names, neither may match."
            )
            self.add_to_duplicate_button.setText(escape_menu_text(f"Add to {enrolled_person}"))
            self.add_to_duplicate_button.setEnabled(bool(self._staging.included_images))
            self.keep_name_button.setText(
                escape_menu_text(f"Keep the name {person}") if person else "It is somebody else"
            )
