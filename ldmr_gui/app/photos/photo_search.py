"""Finding the photos in which given people are labeled. No widgets."""

from collections.abc import Mapping, Sequence

from ldmr_gui.imaging.face import FaceId
from ldmr_gui.recognition.suggestions import FacePartition


def find_shared_photos(
    partition: FacePartition, people: Sequence[str], include_suggested: bool = False
) -> list[FaceId]:
    """Return one face of `people[0]` for each photo that has a face of each of `people`, in the order of the files.

    Only the user's labels count, unless `include_suggested`.
    """
    if not people:
        return []

    def list_face_ids(person: str) -> list[FaceId]:
        return partition.labeled.get(person, []) + (partition.suggested.get(person, []) if include_suggested else [])

    face_id_by_image_id = {face_id.image_id: face_id for face_id in list_face_ids(people[0])}
    image_ids = set(face_id_by_image_id).intersection(
        *((face_id.image_id for face_id in list_face_ids(person)) for person in people[1:])
    )
    face_ids = [face_id_by_image_id[image_id] for image_id in image_ids]
    return sorted(face_ids, key=partition.face_clusters.index_by_face_id.__getitem__)


def count_photos_by_person(partition: FacePartition) -> Mapping[str, int]:
    """Return the number of photos in which each person is labeled."""
    return {person: len({face_id.image_id for face_id in face_ids}) for person, face_ids in partition.labeled.items()}
