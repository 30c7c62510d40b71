"""The card that offers the ways to start while the demo gallery is open."""

from collections.abc import Callable

from PySide6.QtWidgets import QFrame

from ldmr_gui.app.gallery.actions import GalleryActions
from ldmr_gui.app.gallery.model_offer import ModelOffer
from ldmr_gui.app.model_actions import ModelActions
from ldmr_gui.app.widgets.factories import create_button, create_column
from ldmr_gui.app.widgets.labels import PlainLabel, set_style_role
from ldmr_gui.gallery.default_gallery import DEFAULT_GALLERY_NAME, has_default_gallery


class WelcomeCard(QFrame):
    """Buttons for the tour, Compare, enrollment and the camera, above an offer of the missing face models."""

    def __init__(
        self,
        gallery_actions: GalleryActions,
        model_actions: ModelActions,
        start_tour: Callable[[], object],
        show_comparison: Callable[[], object],
        start_camera: Callable[[], object],
    ) -> None:
        super().__init__()
        open_action = gallery_actions.open_default_action
        self.open_default_button = create_button(
            f"Open {DEFAULT_GALLERY_NAME}", open_action.trigger, "folder-account-outline", open_action.toolTip()
        )
        self.model_offer = ModelOffer(model_actions, self, is_compact=True)
        self.model_offer.setContentsMargins(0, 4, 0, 0)
        tour_button = create_button(
            "Take the tour", start_tour, "school-outline", "See the methods step by step, on the demo gallery"
        )
        comparison_button = create_button(
            "Compare methods", show_comparison, "compare", "See several methods identify the same face, side by side"
        )
        enrollment_button = create_button(
            "Add my own people",
            gallery_actions.add_person,
            "account-plus-outline",
            f"Enroll people in {DEFAULT_GALLERY_NAME}, from photos or the camera",
            is_primary=True,
        )
        camera_button = create_button(
            "Use the camera", start_camera, "webcam", "Identify faces live, after enrolling yourself if necessary"
        )
        self.setLayout(
            create_column(
                PlainLabel("Start here", "heading"),
                tour_button,
                comparison_button,
                enrollment_button,
                camera_button,
                self.open_default_button,
                self.model_offer,
                margin=6,
            )
        )
        set_style_role(self, "info_banner")

    def update_buttons(self) -> None:
        """Offer to open the default gallery if it exists."""
        self.open_default_button.setVisible(has_default_gallery())
