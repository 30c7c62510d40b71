"""Partitioning the faces of unsorted photos."""

from networks import save_toy_network
from scenes import read_demo_face

from ldmr_gui import Models
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.photo_collection import PhotoCollection
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.recognition.suggestions import FaceClusters, partition_faces


def test_new_label_preserves_order_of_remaining_faces(tmp_path):
    faces = [
        crop_face(read_demo_face(person, image_number), FULL_IMAGE_CROP, image_id=f"{person}-{image_number}")
        for person in range(1, 11)
        for image_number in (1, 2)
    ]
    face_clusters = FaceClusters(
        PhotoCollection(faces), Models.load(face_network=save_toy_network(tmp_path / "toy.onnx"))
    )
    cluster_overrides = {face.id: index // 2 if index < 12 else None for index, face in enumerate(faces)}
    unlabeled_partition = partition_faces(face_clusters, [], Annotations(), cluster_overrides)
    labeled_partition = partition_faces(
        face_clusters,
        [],
        Annotations([Annotation(face.image_id, FULL_IMAGE_CROP, "Ada") for face in faces[:2]]),
        cluster_overrides,
    )
    assert (len(unlabeled_partition.clusters), len(unlabeled_partition.singletons)) == (6, 8)
    assert (labeled_partition.clusters, labeled_partition.singletons) == (
        unlabeled_partition.clusters[1:],
        unlabeled_partition.singletons,
    )
