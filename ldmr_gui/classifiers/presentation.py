"""The display name, description and color of each method, shared by the window, the commands and the exports."""

from enum import Enum
from typing import TYPE_CHECKING
from zlib import crc32

from ldmr_gui.classifiers.registry import CLASSIFIERS

if TYPE_CHECKING:
    from ldmr_gui.face_analysis.models import Models

# Legible on light and dark backgrounds. The first eight are based on the Okabe-Ito palette. None is the accent color,
# which marks a match.
_METHOD_COLORS = {
    "robust": "#009e73",
    "robust-alone": "#8c6bb1",
    "ldmr": "#e69f00",
    "network": "#cc79a7",
    "least-squares": "#d55e00",
    "nmr": "#56b4e9",
    "src": "#b5a80f",
    "eigenfaces": "#7f7f7f",
    "crc": "#a6614a",
    "csc": "#17becf",
    "rrc": "#e7298a",
    "slrc": "#66a61e",
    "tptsr": "#b39ddb",
    "rcrc": "#2f8f9d",
    "wsrc": "#f28e82",
    "wcrc": "#8a9a5b",
    "procrc": "#c04fd6",
    "irgsc": "#e03c3c",
    "fisherfaces": "#7d93b2",
    "lbph": "#bf9b7a",
    "ldmr-o": "#a87400",
    "ldmr-s": "#5fc9a0",
    "ldmr-r": "#a8577e",
}
_PLUGIN_COLORS = ("#ff6f91", "#7ac70c", "#9d7bff", "#00b3a4", "#ff8c42", "#c2569b")


class ReconstructionKind(Enum):
    """What a method's `Result.reconstruction` is. The value is its caption."""

    FIT = "Reconstruction"
    """The linear combination of gallery images that the solver fitted to the probe's pixels."""
    BLEND = "Gallery blend"
    """A rendering from the coefficients of a fit to features."""
    NEAREST_IMAGE = "Nearest image"
    NONE = "No reconstruction"

    @property
    def has_residuals(self) -> bool:
        """Whether `Result.residuals` holds the residuals of a fit. Otherwise it holds distances."""
        return self in (ReconstructionKind.FIT, ReconstructionKind.BLEND)

    @property
    def component_caption(self) -> str:
        """The caption of `Result.component`."""
        return "Part of the blend" if self is ReconstructionKind.BLEND else "Component"


def get_method_label(name: str, models: Models) -> str:
    """Return the display name of the method `name` as it runs with `models`, which may add a network to it."""
    return format_method_label(name, models.network.label if models.network else "")


def format_method_label(name: str, network_label: str) -> str:
    """Return the display name of the method `name`. `network_label` is `FaceNetwork.label`, or "" without a network."""
    if name == CLASSIFIERS.default_name and network_label:
        return f"LDMR + {network_label}"
    if name == "network" and network_label not in ("", "network"):
        return f"{network_label} alone"
    return CLASSIFIERS.get_label(name)


def get_method_description(name: str, models: Models) -> str:
    """Return the short description of the method `name` as it runs with `models`."""
    if name == CLASSIFIERS.default_name and models.network:
        return "Robust LDMR, fused with the face network's similarity"
    return CLASSIFIERS.get_description(name)


def get_method_color(name: str) -> str:
    """Return the hexadecimal RGB color of the method `name`. It does not depend on the theme or on other methods."""
    return _METHOD_COLORS.get(name) or _PLUGIN_COLORS[crc32(name.encode()) % len(_PLUGIN_COLORS)]


def get_reconstruction_kind(name: str) -> ReconstructionKind:
    """Return what `Result.reconstruction` is for the method `name`."""
    if name in ("robust", "robust-alone"):
        return ReconstructionKind.BLEND
    if name in ("network", "eigenfaces", "fisherfaces", "lbph"):
        return ReconstructionKind.NEAREST_IMAGE
    return ReconstructionKind.FIT if name in CLASSIFIERS.builtin_names else ReconstructionKind.NONE


def get_image_captions(name: str) -> tuple[str, str]:
    """Return the captions of `Result.reconstruction` and `Result.error` for the method `name`."""
    kind = get_reconstruction_kind(name)
    return kind.value, "Error" if kind is ReconstructionKind.FIT else "Difference"
