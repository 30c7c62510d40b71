"""The user's work on one gallery at one time, and its conversion to a private session. No Qt."""

from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

from msgspec import UNSET
from msgspec.structs import replace

from ldmr_gui.app.identify.probe import Probe
from ldmr_gui.app.session.codec import SessionEncoder, encode_cluster_overrides, encode_labels
from ldmr_gui.app.session.records import Removal, apply_removals, remove_gallery_paths
from ldmr_gui.app.session.schema import SessionRecord
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.app.state.experiment_results import ExperimentResult
from ldmr_gui.gallery.annotations import Annotations
from ldmr_gui.recognition.cluster_overrides import ClusterOverrides
from ldmr_gui.utils.paths import get_config_directory


@dataclass(frozen=True)
class RestoreState:
    """The parts of a gallery's stored session that the window has restored, or that the user has discarded.

    Every other part is written back unchanged.
    """

    probe_indices: Set[int] = frozenset()
    experiment_ids: Set[str] = frozenset()
    has_edits: bool = False
    """Whether the cluster edits and the labels are restored."""

    def list_pending_probes(self, stored: SessionRecord, includes_unedited: bool) -> list[int]:
        """Return the indices of the unrestored probes with work or, with `includes_unedited`, of all unrestored."""
        return [
            index
            for index, probe in enumerate(stored.probes)
            if index not in self.probe_indices and (includes_unedited or probe.has_work)
        ]

    def list_pending_experiments(self, stored: SessionRecord) -> list[str]:
        return [experiment_id for experiment_id in stored.experiments if experiment_id not in self.experiment_ids]


@dataclass(frozen=True, kw_only=True)
class GallerySnapshot:
    """An immutable copy of the window's state for one gallery, which a background job encodes."""

    directory: Path
    settings: SessionRecord
    probes: Sequence[Probe]
    results: Mapping[ExperimentId, ExperimentResult]
    demo_results: Mapping[ExperimentId, ExperimentResult]
    """Results from a saved demo, which never replace a stored result."""
    cluster_overrides: ClusterOverrides
    labels: Annotations
    restore_state: RestoreState
    is_resuming: bool
    removals: Mapping[Removal, int]
    """Maps each removal to the first probe id that it does not apply to, because the user added that probe later."""

    def encode_sessions(self, stored: SessionRecord | None) -> list[SessionRecord]:
        """Return the sessions to merge: this snapshot, the unrestored parts of `stored`, and `demo_results`."""
        removals = list(self.removals)
        encoder = SessionEncoder(get_config_directory(), is_private=True)
        base = replace(self.settings, gallery=encoder.encode_path(self.directory), images=encoder.images)
        session = replace(base, experiments=encoder.encode_experiments(self.results))
        session.cluster_edits = encode_cluster_overrides(self.cluster_overrides)
        session = apply_removals(session, removals)
        session.labels = encode_labels(self.labels)
        session.probes = []
        session.current_probe_index = 0
        for index, probe in enumerate(self.probes):
            record = encoder.encode_probe(probe)
            if not any(
                probe.probe_id < end_id and removal.matches_probe(record) for removal, end_id in self.removals.items()
            ):
                if index == self.settings.current_probe_index:
                    session.current_probe_index = len(session.probes)
                session.probes.append(remove_gallery_paths(record, removals))
        other_sessions = [replace(base, experiments=encoder.encode_experiments(self.demo_results))]
        if stored:
            other_sessions.insert(0, self._select_pending_parts(stored))
        return [session, *(apply_removals(other_session, removals) for other_session in other_sessions)]

    def _select_pending_parts(self, stored: SessionRecord) -> SessionRecord:
        state = self.restore_state
        return replace(
            stored,
            probes=[stored.probes[index] for index in state.list_pending_probes(stored, self.is_resuming)],
            experiments={key: stored.experiments[key] for key in state.list_pending_experiments(stored)},
            labels=UNSET if state.has_edits else stored.labels,
            cluster_edits=UNSET if state.has_edits else stored.cluster_edits,
        )
