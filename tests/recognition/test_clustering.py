"""Clustering, and label propagation over embeddings."""

from dataclasses import replace

import numpy as np
import pytest
from networks import create_synthetic_models, save_toy_network
from scipy.cluster.hierarchy import fclusterdata

from ldmr_gui import SPLRR, InputError, Models, Preparer, group_faces, load_gallery
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face
from ldmr_gui.numerics.linalg import l2_normalize
from ldmr_gui.recognition.clustering import (
    MAX_SIZE_BONUS,
    compute_linkage_factors,
    extract_signatures,
    select_enrollment_faces,
)
from ldmr_gui.recognition.label_audit import find_mislabeled_faces
from ldmr_gui.recognition.propagation import LabelVerifier, fit_graph, propagate_labels
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY


@pytest.fixture
def create_faces(monkeypatch):
    """Return a factory of (faces, embeddings, models), with one face per item of `people`.

    Each embedding is its person's random center plus noise, and the models return it for that face.
    """

    def create_synthetic_faces(people, image_ids=None, seed=0):
        rng = np.random.default_rng(seed)
        directions = l2_normalize(
            rng.normal(size=(max(people) + 1, 256))[people] + 0.6 * rng.normal(size=(len(people), 256))
        )
        faces = [
            Face(None, crop=Crop(index / 1000, 0.5, 0.1, 0.1), image_id=str(image_id))
            for index, image_id in enumerate(image_ids or range(len(people)))
        ]
        return faces, directions, create_synthetic_models(monkeypatch, dict(zip(faces, directions, strict=True)))

    return create_synthetic_faces


@pytest.mark.parametrize("seed", range(3))
def test_group_faces_matches_scipy_and_sorts_clusters_by_size(create_faces, seed):
    people = np.random.default_rng(seed).zipf(1.4, 600) % 150
    faces, directions, models = create_faces(people, seed=seed)
    cluster_indices = np.array(
        [
            -1 - index if cluster_index is None else cluster_index
            for index, cluster_index in enumerate(group_faces(faces, models))
        ]
    )
    expected = fclusterdata(directions, 0.55, "distance", "cosine", method="average")
    assert ((cluster_indices[:, None] == cluster_indices) == (expected[:, None] == expected)).all()
    sizes = np.bincount(cluster_indices[cluster_indices >= 0])
    assert (np.diff(sizes) <= 0).all()
    assert sizes.min() >= 2


def test_linkage_is_the_mean_pair_score_plus_the_size_bonus(create_faces):
    faces, _, models = create_faces([0, 0, 1, 1, 2])
    similarity = models.network.similarity
    signatures = extract_signatures(faces, models)
    left_factors, right_factors = compute_linkage_factors(
        similarity, np.array([signatures[:2].sum(0), signatures[2:].sum(0)]), np.array([2, 3])
    )
    expected = similarity.compute_scores(signatures[:2], signatures[2:]).mean() + MAX_SIZE_BONUS * (1 - 1 / 6)
    assert left_factors[0] @ right_factors[1] == pytest.approx(expected, abs=1e-4)


def test_two_faces_of_one_photo_never_share_a_cluster(create_faces):
    faces, _, models = create_faces([0] * 12, image_ids=[0, 0, 1, 1, 1, *range(2, 9)])
    cluster_indices = group_faces(faces, models)
    members = [
        (cluster_index, face.image_id)
        for cluster_index, face in zip(cluster_indices, faces, strict=True)
        if cluster_index is not None
    ]
    assert len(set(members)) == len(members) >= 9


def test_group_faces_requires_network():
    assert group_faces([]) == []
    with pytest.raises(InputError, match="needs a face network"):
        group_faces(load_gallery(DEMO_GALLERY_DIRECTORY).entries[:3])


def test_select_enrollment_faces_excludes_duplicates_and_outliers(tmp_path):
    models = Models.load(face_network=save_toy_network(tmp_path / "toy.onnx"))
    entries = load_gallery(DEMO_GALLERY_DIRECTORY).entries
    selected_faces = select_enrollment_faces([*entries[7:14], entries[7], entries[100]], models, 4)
    assert len({face.image_id for face in selected_faces}) == 4
    assert {face.person for face in selected_faces} == {"Person 02"}


def test_propagate_labels_rejects_impostors_and_noise():
    entries = load_gallery(DEMO_GALLERY_DIRECTORY).entries
    noise_face = Face(np.random.default_rng(0).integers(0, 256, (96, 84), np.uint8))
    faces = [*entries[7:12], *(replace(face, person="") for face in (entries[12], *entries[70:140:7], noise_face))]
    graph = fit_graph(SPLRR(), faces, Models())
    labeling, _ = propagate_labels(
        graph, faces, [face.person or None for face in faces], Annotations(), LabelVerifier(Models())
    )
    assert labeling.names[5:] == ["Person 02"] + [None] * 11


@pytest.mark.slow
def test_propagation_and_label_audit_are_accurate_on_lfw(shared_data_directory, yunet_path, tmp_path):
    models = Models.load(yunet_path, shared_data_directory / "sface.onnx")
    person_directories = sorted((shared_data_directory / "lfw").iterdir())[:12]
    results = Preparer(models).prepare(
        [path for directory in person_directories for path in sorted(directory.iterdir())]
    )
    faces = [replace(result.faces[0], person=result.path.parent.name) for result in results]
    graph = fit_graph(SPLRR(), faces, models)
    true_labels = [face.person for face in faces]
    assert graph.features_ == "network"
    seed_labels = [label if index % 10 == 0 else None for index, label in enumerate(true_labels)]
    assert graph.spread(seed_labels).is_right(true_labels).mean() > 0.97
    mislabeled_indices = range(5, 105, 10)
    faces = [
        replace(face, person=true_labels[index + 10]) if index in mislabeled_indices else face
        for index, face in enumerate(faces)
    ]
    flagged_indices = {faces.index(face) for face, _ in find_mislabeled_faces(faces, models=models)}
    assert len(flagged_indices & set(mislabeled_indices)) >= 9
    assert len(flagged_indices - set(mislabeled_indices)) <= 2
