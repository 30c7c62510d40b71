"""Which parts of a gallery's private session are restored, and which results are the user's own. No Qt."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ldmr_gui.app.session.snapshot import RestoreState
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.app.state.experiment_results import ExperimentResult

type ResultsById = dict[ExperimentId, ExperimentResult]


@dataclass
class GalleryState:
    """The mutable session state of a gallery that the window has opened."""

    restore_state: RestoreState = field(default_factory=RestoreState)
    demo_results: ResultsById = field(default_factory=dict)
    """The results of the saved demo that was opened last."""
    replaced_results: ResultsById = field(default_factory=dict)
    """The user's own results, which that demo replaced in the window."""

    def select_own_results(self, results: ResultsById) -> ResultsById:
        """Return `replaced_results`, updated with those of `results` that are not from the demo."""
        own_results = {key: result for key, result in results.items() if result is not self.demo_results.get(key)}
        return self.replaced_results | own_results

    def mark_restored(self, probe_indices: Iterable[int] = (), experiment_ids: Iterable[str] = ()) -> None:
        state = self.restore_state
        self.restore_state = replace(
            state,
            probe_indices={*state.probe_indices, *probe_indices},
            experiment_ids={*state.experiment_ids, *experiment_ids},
        )
