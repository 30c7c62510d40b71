"""The registry of classifiers that the window, the commands and the experiments select from."""

from typing import TYPE_CHECKING

from ldmr_gui.utils.registry import Registry

if TYPE_CHECKING:
    from ldmr_gui.classifiers.base import BaseClassifier

CLASSIFIERS: Registry[BaseClassifier] = Registry(
    "ldmr_gui.classifiers",
    {
        "robust": (
            "Robust LDMR",
            "robust.classifier:RobustLDMR",
            "LDMR on an aligned shortlist, with occlusions down-weighted",
        ),
        "robust-alone": (
            "Robust LDMR",
            "robust.classifier:StandaloneRobustLDMR",
            "LDMR on an aligned shortlist, without the face network",
        ),
        "ldmr": ("LDMR, as published", "ldmr:LDMR", "Locality-constrained discriminative matrix regression"),
        "network": (
            "Face network alone",
            "nearest_embedding:NearestEmbedding",
            "Nearest image by the cosine of a face network",
        ),
        "least-squares": (
            "Least squares",
            "baselines.collaborative:LeastSquares",
            "Linear regression on raw pixels, with the l2 norm of the error",
        ),
        "nmr": ("NMR", "baselines.nmr:NMR", "Nuclear-norm matrix regression"),
        "src": ("SRC", "baselines.sparse:SRC", "Sparse representation classification"),
        "crc": ("CRC", "baselines.collaborative:CRC", "Collaborative representation classification"),
        "csc": ("CSC", "baselines.l1:CSC", "Class-wise sparse classification"),
        "rrc": ("RRC", "baselines.reweighted:RRC", "Regularized robust coding"),
        "slrc": ("SLRC", "baselines.sparse:SLRC", "Superposed linear representation classification"),
        "tptsr": ("TPTSR", "baselines.collaborative:TPTSR", "Two-phase test sample representation"),
        "rcrc": ("RCRC", "baselines.l1:RCRC", "Robust collaborative representation classification"),
        "wsrc": ("WSRC", "baselines.sparse:WSRC", "Weighted sparse representation classification"),
        "wcrc": ("WCRC", "baselines.collaborative:WCRC", "Weighted collaborative representation classification"),
        "procrc": (
            "ProCRC",
            "baselines.collaborative:ProCRC",
            "Probabilistic collaborative representation classification",
        ),
        "irgsc": ("IRGSC", "baselines.reweighted:IRGSC", "Iterative re-constrained group sparse classification"),
        "eigenfaces": ("Eigenfaces", "baselines.opencv:Eigenfaces", "Nearest image by principal components"),
        "fisherfaces": ("Fisherfaces", "baselines.opencv:Fisherfaces", "Nearest image by linear discriminants"),
        "lbph": ("LBPH", "baselines.opencv:LBPH", "Local binary pattern histograms"),
        "ldmr-o": ("LDMR-o (no class weights)", "baselines.ablations:LDMRo", "LDMR with equal class weights"),
        "ldmr-s": ("LDMR-s (no alpha term)", "baselines.ablations:LDMRs", "LDMR with no penalty on the components"),
        "ldmr-r": ("LDMR-r (no beta term)", "baselines.ablations:LDMRr", "LDMR with no competition between people"),
    },
)
