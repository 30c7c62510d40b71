"""The registry of graphs that the commands and the window select from."""

from typing import TYPE_CHECKING

from ldmr_gui.utils.registry import Registry

if TYPE_CHECKING:
    from ldmr_gui.graphs.base import Graph

GRAPHS: Registry[Graph] = Registry(
    "ldmr_gui.graphs",
    {
        "splrr": ("SPLRR", "splrr:SPLRR", "Structure preserving low-rank representation"),
        "splrr-paper": ("SPLRR as printed", "splrr_paper:PaperSPLRR", "SPLRR by the paper's own algorithms"),
        "lrr": ("LRR", "splrr_paper:LRR", "Low-rank representation"),
        "knn": ("kNN", "knn:KNN", "k nearest neighbors"),
        "lnp": ("LNP", "sparse:LNP", "Linear neighborhood propagation"),
        "l1": ("ℓ1 graph", "sparse:L1Graph", "Sparse coding over the other faces"),
        "spg": ("SPG", "sparse:SPG", "Sparse probability graph"),
    },
)
