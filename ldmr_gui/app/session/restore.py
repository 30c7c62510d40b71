"""Decodes the probes and experiments of a session in a background job, and describes those that are unavailable."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from ldmr_gui.app.identify.probe import Probe, generate_probe_id
from ldmr_gui.app.session.codec import SessionDecoder, validate_parameters
from ldmr_gui.app.session.schema import SessionRecord
from ldmr_gui.app.state.experiment_config import EXPERIMENT_LABELS, ExperimentId
from ldmr_gui.app.state.experiment_results import ExperimentResult
from ldmr_gui.app.state.notifications import MAX_LISTED_FILES
from ldmr_gui.app.state.recognition_model import RecognitionModel
from ldmr_gui.classifiers.registry import CLASSIFIERS
from ldmr_gui.face_analysis.extraction import Preparer
from ldmr_gui.gallery.loader import Gallery
from ldmr_gui.utils.concurrency import iter_batches, parallel_map
from ldmr_gui.utils.errors import InputError
from ldmr_gui.utils.progress import Progress

PROBE_BATCH_SIZE = 24


@dataclass(frozen=True)
class LoadedSession:
    """A session's record, with the decoder of its paths and images."""

    record: SessionRecord
    decoder: SessionDecoder
    missing_items: list[str] = field(default_factory=list)
    """Describes each item that could not be restored. Every restore stage appends to it."""

    def decode_probes(self, probe_ids: Mapping[int, int], preparer: Preparer, progress: Progress) -> None:
        """Send batches of probes to `progress`, as dicts by record index. `probe_ids` is from `generate_probe_ids`."""

        def decode_probe(index: int) -> tuple[int, Probe | InputError]:
            try:
                return index, self.decoder.decode_probe(self.record.probes[index], probe_ids[index], preparer)
            except InputError as error:
                return index, error

        results = parallel_map(decode_probe, list(probe_ids))
        for batch in iter_batches(results, PROBE_BATCH_SIZE, progress, len(probe_ids), "Reading probes"):
            self.missing_items.extend(str(result) for _, result in batch if isinstance(result, InputError))
            progress.report_partial_result({index: result for index, result in batch if isinstance(result, Probe)})

    def decode_experiments(
        self, experiment_ids: Sequence[str], gallery: Gallery | None, progress: Progress
    ) -> dict[ExperimentId, ExperimentResult]:
        """Return the results of those of `experiment_ids` that can be restored."""
        results = {}
        for experiment_id in experiment_ids:
            from ldmr_gui.app.session.experiment_codec import decode_experiment  # Too slow to import at startup.

            try:
                if not gallery:
                    raise InputError("it needs the gallery")
                experiment = self.record.experiments[experiment_id]
                result = decode_experiment(experiment_id, experiment, self.decoder, gallery, progress)
            except InputError as error:
                label = EXPERIMENT_LABELS.get(experiment_id, experiment_id)
                self.missing_items.append(f"the experiment {label} ({error})")
            else:
                results[ExperimentId(experiment_id)] = result
        return results


def generate_probe_ids(record_indices: Sequence[int], current_index: int) -> dict[int, int]:
    """Map `record_indices` to new, ascending probe ids. `current_index` comes first, so that it is decoded first."""
    probe_ids = {index: generate_probe_id() for index in record_indices}
    return dict(sorted(probe_ids.items(), key=lambda item: item[0] != current_index))


def apply_recognition_settings(record: SessionRecord, recognition_model: RecognitionModel) -> list[str]:
    """Apply the method, parameters and threshold of `record`. Return a description of each invalid one."""
    missing_items = []
    parameters_by_method = {}
    for method, parameters in (record.parameters | {record.method: record.parameters.get(record.method, {})}).items():
        try:
            if valid_parameters := validate_parameters(method, parameters):
                parameters_by_method[method] = valid_parameters
        except InputError as error:
            missing_items.append(str(error))
    recognition_model.parameters_by_method = parameters_by_method
    recognition_model.set_threshold(record.threshold)
    recognition_model.set_method(record.method if record.method in CLASSIFIERS else CLASSIFIERS.default_name)
    return missing_items


def format_missing_items(missing_items: Sequence[str]) -> str:
    """Return a sentence that lists the first few of `missing_items`."""
    remainder = f"; and {len(missing_items) - MAX_LISTED_FILES:,} more" if len(missing_items) > MAX_LISTED_FILES else ""
    return f"Opened, but without {'; '.join(missing_items[:MAX_LISTED_FILES])}{remainder}."
