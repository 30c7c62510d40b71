"""The background job that builds and lays out a graph of a gallery's faces and unlabeled images."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ldmr_gui.app.state.selection_model import GraphRequest
from ldmr_gui.face_analysis.extraction import NO_FACE_REASON
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.gallery.directory_layout import count_images
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.gallery.scanning import scan_images
from ldmr_gui.graphs.base import Graph, check_graph_size
from ldmr_gui.graphs.layout import compute_layout, select_strongest_edges
from ldmr_gui.imaging.face import Face, FaceId
from ldmr_gui.io.file_listing import SkippedFile, list_files
from ldmr_gui.recognition.propagation import LabelVerifier, fit_graph
from ldmr_gui.utils.array_types import FloatArray, IndexArray
from ldmr_gui.utils.progress import Progress

DRAWN_EDGES_PER_NODE = 8
MATRIX_EDGES_PER_NODE = 100


@dataclass(frozen=True, eq=False)
class GraphBuildResult:
    """A fitted graph with its inputs and layout."""

    gallery: Gallery
    directories: tuple[Path, ...]
    faces: Sequence[Face]
    """One for each node, starting with the gallery's faces."""
    skipped_files: Sequence[SkippedFile]
    graph: Graph
    node_positions: FloatArray
    """Of shape (face_count, 2)."""
    drawn_edges: tuple[IndexArray, FloatArray]
    """The node-link view's node pairs, of shape (edge_count, 2), and their weights in ascending order."""
    matrix_edges: tuple[IndexArray, FloatArray]
    """The weight matrix view's edges, in the format of `drawn_edges`."""
    explicit_crop_face_ids: frozenset[FaceId]
    """Faces whose crop a new detection might not reproduce. Images with several faces are handled separately."""
    verifier: LabelVerifier
    request: GraphRequest | None


def filter_gallery(gallery: Gallery, request: GraphRequest | None) -> Gallery:
    """Return `gallery` restricted to `request.people`, or unchanged if there is no such restriction."""
    if not request or request.people is None:
        return gallery
    return replace(gallery, entries=tuple(face for face in gallery.entries if face.person in request.people))


def refit_graph(build_result: GraphBuildResult, graph: Graph, progress: Progress) -> GraphBuildResult:
    """Return `build_result` with `graph` fitted to its faces. The layout is kept unless the features change."""
    weights = fit_graph(graph, build_result.faces, build_result.gallery.preparer.models, progress).weights_
    has_same_features = graph.features_ == build_result.graph.features_
    return replace(
        build_result,
        graph=graph,
        node_positions=build_result.node_positions if has_same_features else compute_layout(weights, progress),
        drawn_edges=select_strongest_edges(weights, DRAWN_EDGES_PER_NODE),
        matrix_edges=select_strongest_edges(weights, MATRIX_EDGES_PER_NODE),
    )


def build_graph(
    gallery: Gallery,
    directories: tuple[Path, ...],
    request: GraphRequest | None,
    annotations: Annotations,
    graph: Graph,
    progress: Progress,
) -> GraphBuildResult:
    """Fit `graph` to the faces of `gallery`, `request` and the images in `directories`, and compute its layout."""
    gallery = filter_gallery(gallery, request)
    faces = list(gallery.entries)
    skipped_files: list[SkippedFile] = []
    enrolled_ids = {face.id for face in faces}
    if request:
        faces += [face for face in request.faces if face.id not in enrolled_ids]
    known_paths = {face.path for face in faces}
    listed_entries = [entry for entry in list_files(directories, progress) if entry not in known_paths]
    file_paths = [entry for entry in listed_entries if isinstance(entry, Path)]
    check_graph_size(len(faces) + count_images(file_paths))
    skipped_files += [entry for entry in listed_entries if isinstance(entry, SkippedFile)]
    manual_faces: list[Face] = []
    for index, scan_result in enumerate(scan_images(file_paths, gallery.preparer, annotations)):
        progress.report_step(index, len(file_paths), "Reading the unlabeled photos")
        if isinstance(scan_result, SkippedFile):
            skipped_files.append(scan_result)
        elif scan_result.faces:
            faces += scan_result.faces
            manual_faces += scan_result.faces[len(scan_result.faces) - scan_result.manual_face_count :]
        else:
            skipped_files.append(SkippedFile(scan_result.path, NO_FACE_REASON))
    weights = fit_graph(graph, faces, gallery.preparer.models, progress).weights_
    drawn_edges = select_strongest_edges(weights, DRAWN_EDGES_PER_NODE)
    matrix_edges = select_strongest_edges(weights, MATRIX_EDGES_PER_NODE)
    node_positions = compute_layout(weights, progress)
    explicit_crop_face_ids = frozenset(face.id for face in manual_faces).union(
        request.explicit_crop_face_ids if request else ()
    )
    verifier = LabelVerifier(gallery.preparer.models)
    return GraphBuildResult(
        gallery,
        directories,
        faces,
        skipped_files,
        graph,
        node_positions,
        drawn_edges,
        matrix_edges,
        explicit_crop_face_ids,
        verifier,
        request,
    )
