"""Matching the user's cluster assignments to faces, across changes of the orientation tag or the detector."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from math import hypot

from ldmr_gui.gallery.annotations import is_center_near
from ldmr_gui.imaging.face import Face, FaceId
from ldmr_gui.imaging.orientation import reorient_center

STORED_ORIENTATION = 1

type ClusterOverrides = Mapping[FaceId, Hashable]
"""The cluster that the user assigned to each face, oldest assignment first. None removes a face from all clusters.

The center in a key refers to the stored pixels, before the EXIF orientation is applied.
"""


def add_overrides(overrides: ClusterOverrides, cluster_by_face: Mapping[Face, Hashable]) -> ClusterOverrides:
    """Return a copy of `overrides` that ends with the assignments in `cluster_by_face`."""
    additions = {}
    for face, cluster in cluster_by_face.items():
        x, y = reorient_center(face.crop, face.orientation, STORED_ORIENTATION)
        additions[FaceId(face.image_id, round(x, 4), round(y, 4))] = cluster
    return {key: cluster for key, cluster in overrides.items() if key not in additions} | additions


def match_overrides(overrides: ClusterOverrides, faces: Iterable[Face]) -> dict[FaceId, Hashable]:
    """Return the assigned cluster by `Face.id`. An override applies to the nearest face, and the latest prevails."""
    if not overrides:
        return {}
    image_ids = {key.image_id for key in overrides}
    faces_by_image_id = defaultdict(list)
    for face in faces:
        if face.image_id in image_ids:
            faces_by_image_id[face.image_id].append(face)
    cluster_by_face_id = {}
    for key, cluster in overrides.items():
        distances = {}
        for face in faces_by_image_id[key.image_id]:
            x, y = reorient_center(replace(face.crop, x=key.x, y=key.y), STORED_ORIENTATION, face.orientation)
            if is_center_near(x, y, face.crop):
                distances[face.id] = hypot(x - face.crop.x, y - face.crop.y)
        if distances:
            cluster_by_face_id[min(distances, key=distances.__getitem__)] = cluster
    return cluster_by_face_id
