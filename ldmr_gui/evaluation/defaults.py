"""Options and defaults of the experiments. It imports only the standard library, to keep CLI start-up fast."""

from typing import NamedTuple

OCCLUDER_DESCRIPTIONS = {
    "texture": "a textured block",
    "black": "a black block",
    "white": "a white block",
    "noise": "a block of noise",
    "face": "another face",
    "picture": "your image",
    "sunglasses": "sunglasses",
    "mask": "a mask",
    "scarf": "a scarf",
    "painted": "what you painted",
}
DEFAULT_OCCLUDER = "black"
NETWORK_METHOD = "network"
STANDALONE_METHOD = "robust-alone"
DEFAULT_METHODS = ("robust", NETWORK_METHOD, "ldmr", "least-squares", "nmr", "src", "eigenfaces")
SIDE_BY_SIDE_METHODS = ("least-squares", "ldmr", NETWORK_METHOD, "robust")
TABLE_SUFFIXES = (".tex", ".md")
FIGURE_SUFFIXES = (".pdf", ".svg", ".png")
VIDEO_EXPORT_SUFFIXES = (".mp4", ".gif")
DEFAULT_TEST_FACE_COUNT = 80
DEFAULT_TEST_FRACTION = 0.3
MAX_OCCLUSION_PERCENT = 90
SEARCH_OCCLUSION_PERCENT = 30
MAX_SPLIT_COUNT = 100
GALLERY_SIZES = (1, 3, 5, 8)


class PaperExperiment(NamedTuple):
    """Metadata and defaults of one of the LDMR paper's experiments."""

    title: str
    description: str
    requires_yale: bool = True
    default_methods: tuple[str, ...] = ()
    """The methods that `ldmr evaluate` runs without `--methods`. Empty means all."""
    split_count: int = 1


PAPER_EXPERIMENTS = {
    "lighting": PaperExperiment(
        "Lighting (Fig. 5, Table VI)", "Enrolls subset 1, and tests on the dark subsets 4 and 5."
    ),
    "baboon": PaperExperiment("Baboon block (Fig. 7a)", "Occludes subset 3 with the selected image."),
    "face": PaperExperiment("Face block (Fig. 7b)", "Occludes subset 3 with another person's face."),
    "black": PaperExperiment("Black block (Table II)", "Occludes subset 3 with a black square."),
    "white": PaperExperiment("White block (Table III)", "Occludes subset 3 with a white square."),
    "mask": PaperExperiment("Mask (Table IV)", "Occludes half of each face of subset 3 with a mask."),
    "start": PaperExperiment(
        "Start and image size (Table VII)",
        "Starts LDMR from zero and from ridge regression, on subset 4.",
        default_methods=("ldmr",),
    ),
    "time": PaperExperiment(
        "Time against gallery size (Fig. 13)", "Enrolls 5 to 30 images per person, and times subset 4."
    ),
    "networks": PaperExperiment(
        "LDMR against a network (Fig. 11)",
        "On Yale B, poor illumination and masks. On any other gallery, five images per person and a 30% black block.",
        requires_yale=False,
        default_methods=("robust", NETWORK_METHOD, "ldmr"),
    ),
    "pictures": PaperExperiment(
        "Images per person (Table I)",
        "Enrolls 1, 3, 5 and 8 images per person, and tests on the rest.",
        requires_yale=False,
        split_count=10,
    ),
    "lfw": PaperExperiment(
        "LFW protocol (Table V)",
        "Takes ten photos per person, enrolls five, and works at 32 × 32 pixels.",
        requires_yale=False,
    ),
}
DEFAULT_PAPER_EXPERIMENTS = ("lighting", "baboon", "face", "black", "white", "mask")
