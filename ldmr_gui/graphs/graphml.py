"""GraphML export, for tools such as Gephi and Cytoscape."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path

import networkx as nx
import numpy as np

from ldmr_gui.utils.array_types import FloatArray
from ldmr_gui.utils.progress import NULL_PROGRESS, Progress
from ldmr_gui.utils.provenance import Provenance
from ldmr_gui.utils.text import sanitize_xml_text


def to_graphml(
    weights: FloatArray,
    node_attributes: Sequence[Mapping[str, str | float | bool]],
    provenance: Provenance,
    progress: Progress = NULL_PROGRESS,
) -> bytes:
    """Serialize the graph with symmetric `weights`, of shape (node_count, node_count), omitting self-loops.

    `node_attributes` has one mapping per node. The added "label" attribute, which Gephi displays, is the node's
    "person" if its "match" is true, and otherwise the base name of its "file".
    """
    graph = nx.Graph(provenance=provenance.to_json())
    for node, attributes in enumerate(node_attributes):
        label = attributes["person"] if attributes.get("match") else Path(str(attributes.get("file", ""))).name
        graph.add_node(
            node, **{name: _sanitize_attribute(value) for name, value in {"label": label, **attributes}.items()}
        )
    for source, row in enumerate(weights):
        progress.report_step(source, len(weights), "Writing the graph")
        graph.add_weighted_edges_from(
            (source, int(target), float(row[target])) for target in np.flatnonzero(row[:source])
        )
    buffer = io.BytesIO()
    nx.write_graphml_xml(graph, buffer)
    return buffer.getvalue()


def _sanitize_attribute(value: str | float | bool) -> str | float | bool:
    return sanitize_xml_text(value) if isinstance(value, str) else value
