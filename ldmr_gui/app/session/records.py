"""Filters and merges the records of private sessions without decoding them, so that their files may be absent."""

import os
from collections.abc import Callable, Sequence, Set
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec import UNSET
from msgspec.structs import replace

from ldmr_gui.app.session import schema
from ldmr_gui.app.session.image_references import parse_image_reference
from ldmr_gui.utils.paths import RESOURCES_DIRECTORY, get_config_directory


@dataclass(frozen=True)
class Removal:
    """A removed person or a forgotten photo directory, whose data no private session may store."""

    gallery_directory: Path
    person: str = ""
    image_ids: Set[str] = frozenset()
    """The images in which `person` was enrolled or labeled."""
    photo_directory: Path | None = None
    photo_ids: Set[str] = frozenset()
    """The images of `photo_directory` whose cluster edits are removed."""

    def matches_probe(self, probe: schema.ProbeRecord) -> bool:
        if parse_image_reference(probe.image_id)[0] in self.image_ids:
            return True
        if not isinstance(probe.source, schema.PathRecord):
            return False
        path = resolve_stored_path(probe.source)
        return bool(self.person and self.person in (path.parent.name, path.stem)) or self._is_forgotten(path)

    def matches_experiment(self, experiment: schema.ExperimentRecord, gallery_directory: Path | None) -> bool:
        """Return whether `experiment`, which ran on `gallery_directory`, uses a removed face."""
        faces = [fields for type_name, fields in experiment.records if type_name == "Face"]
        if self.photo_directory:
            paths = (msgspec.convert(face["path"], schema.PathValue).path for face in faces)
            return any(self._is_forgotten(resolve_stored_path(path)) for path in paths)
        return gallery_directory == self.gallery_directory and any(
            face["person"] == self.person or parse_image_reference(face["content"])[0] in self.image_ids
            for face in faces
        )

    def matches_gallery_file(self, path: Path) -> bool:
        """Return whether `path` is in the directory of `person` or, in a flat gallery, starts with that name."""
        if not (self.person and path.is_relative_to(self.gallery_directory)):
            return False
        parts = path.relative_to(self.gallery_directory).parts
        return parts[0].startswith(self.person) if len(parts) == 1 else parts[:1] == (self.person,)

    def _is_forgotten(self, path: Path) -> bool:
        return bool(
            self.photo_directory
            and path.is_relative_to(self.photo_directory)
            and not path.is_relative_to(self.gallery_directory)
        )


def resolve_stored_path(record: schema.PathRecord) -> Path:
    """Return the absolute path that `record` had when its private session was written."""
    base_directory = RESOURCES_DIRECTORY if record.is_bundled else get_config_directory()
    return Path(record.absolute_path or os.path.normpath(base_directory / record.relative_path))


def select_work(session: schema.SessionRecord) -> schema.SessionRecord:
    """Return `session` without the probes that are only references to files."""
    return replace(session, probes=[probe for probe in session.probes if probe.has_work])


def apply_removals(session: schema.SessionRecord, removals: Sequence[Removal]) -> schema.SessionRecord:
    """Return `session` without the items that match `removals`. `merge_sessions` then drops their images."""
    if not removals:
        return session
    gallery_directory = resolve_stored_path(session.gallery) if session.gallery else None
    probes = [
        remove_gallery_paths(probe, removals)
        for probe in session.probes
        if not any(removal.matches_probe(probe) for removal in removals)
    ]
    experiments = {
        experiment_id: experiment
        for experiment_id, experiment in session.experiments.items()
        if not any(removal.matches_experiment(experiment, gallery_directory) for removal in removals)
    }
    photo_ids = {
        image_id
        for removal in removals
        if removal.gallery_directory == gallery_directory
        for image_id in removal.photo_ids
    }
    cluster_edits = [edit for edit in session.cluster_edits or () if edit[0] not in photo_ids]
    return replace(session, probes=probes, experiments=experiments, cluster_edits=cluster_edits or UNSET)


def remove_gallery_paths(probe: schema.ProbeRecord, removals: Sequence[Removal]) -> schema.ProbeRecord:
    """Return `probe` without the paths of removed people in its recognizer's configuration."""
    if not probe.recognizer_config:
        return probe
    excluded_paths = [
        path
        for path in probe.recognizer_config.excluded_paths
        if not any(removal.matches_gallery_file(resolve_stored_path(path)) for removal in removals)
    ]
    return replace(probe, recognizer_config=replace(probe.recognizer_config, excluded_paths=excluded_paths))


def merge_sessions(sessions: Sequence[schema.SessionRecord]) -> schema.SessionRecord:
    """Return the first of `sessions` with the work of the others. An earlier session wins a conflict.

    Duplicate probes of the later sessions, and images to which nothing refers, are dropped.
    """
    image_indices: dict[bytes, int] = {}
    probes: list[schema.ProbeRecord] = []
    probe_keys: set[str] = set()
    experiments: dict[str, schema.ExperimentRecord] = {}
    labels: dict[tuple[str, schema.StoredLabelCrop], schema.LabelRecord] = {}
    cluster_edits: dict[tuple[str, float, float], int | None] = {}
    for session in sessions:

        def remap_image(index: int, images: list[bytes] = session.images) -> int:
            return (
                image_indices.setdefault(images[index], len(image_indices)) if index < len(images) else schema.MAX_INT
            )

        for probe in session.probes:
            probe = _remap_probe(probe, remap_image)
            key = repr(msgspec.convert(msgspec.to_builtins(probe), schema.ProbeRecord))  # This normalizes sequences.
            if session is sessions[0] or key not in probe_keys:
                probes.append(probe)
                probe_keys.add(key)
        experiments = {
            experiment_id: _remap_experiment(experiment, remap_image) if session.images else experiment
            for experiment_id, experiment in session.experiments.items()
            if experiment_id not in experiments
        } | experiments
        for label in session.labels or ():
            labels.setdefault((label.image_id, label.crop), label)
        cluster_offset = 1 + max((index for index in cluster_edits.values() if index is not None), default=-1)
        for image_id, x, y, index in session.cluster_edits or ():
            cluster_edits.setdefault((image_id, x, y), None if index is None else index + cluster_offset)
    return replace(
        sessions[0],
        probes=probes,
        experiments=experiments,
        images=list(image_indices),
        labels=list(labels.values()) or UNSET,
        cluster_edits=[(*face_id, index) for face_id, index in cluster_edits.items()] or UNSET,
    )


def _remap_probe(probe: schema.ProbeRecord, remap_image: Callable[[int], int]) -> schema.ProbeRecord:
    occlusions = [
        replace(occlusion, fill=remap_image(occlusion.fill))
        if not isinstance(occlusion, schema.AccessoryRecord) and isinstance(occlusion.fill, int)
        else occlusion
        for occlusion in probe.occlusions
    ]
    source = remap_image(probe.source) if isinstance(probe.source, int) else probe.source
    return replace(probe, source=source, occlusions=occlusions)


def _remap_experiment(
    experiment: schema.ExperimentRecord, remap_image: Callable[[int], int]
) -> schema.ExperimentRecord:
    """Return `experiment` with new image indices. An invalid checksum stays invalid."""

    def remap_value(value: Any) -> Any:
        match value:
            case {"picture": int(index)}:
                return value | {"picture": remap_image(index)}
            case {"type": _, "fill": int(index)}:
                return value | {"fill": remap_image(index)}
            case {"array": _}:
                return value
            case dict():
                return {key: remap_value(item) for key, item in value.items()}
            case list() | tuple():
                return [remap_value(item) for item in value]
        return value

    if schema.compute_checksum(experiment.records) != experiment.checksum:
        return experiment
    records = [(type_name, remap_value(fields)) for type_name, fields in experiment.records]
    return schema.ExperimentRecord(records, schema.compute_checksum(records))
