"""Time every method's prediction on Yale B, or the Robustness tab's experiments on the demo gallery.

python benchmarks/methods.py probes YALE_B
python benchmarks/methods.py tab
"""

import argparse
from pathlib import Path
from statistics import median

import harness

PROBE_COUNT = 40


def time_call_ms(function, *arguments) -> float:
    return 1000 * harness.time_call(function, *arguments)[0]


def time_methods(yale_directory: Path) -> None:
    """Print each method's prediction time, with subset 1 as the gallery and subset 3 under a 40% black block."""
    from ldmr_gui.classifiers.registry import CLASSIFIERS
    from ldmr_gui.detection.framing import Framing
    from ldmr_gui.evaluation.methods import filter_available_methods
    from ldmr_gui.evaluation.paper_protocols import create_paper_sweep
    from ldmr_gui.evaluation.protocol import EvaluationProtocol
    from ldmr_gui.face_analysis.extraction import Preparer
    from ldmr_gui.gallery.loader import load_gallery
    from ldmr_gui.recognition.recognizer import Recogniser

    gallery = load_gallery(yale_directory, Preparer(framing=Framing.CROPPED))
    sweep = create_paper_sweep("black", EvaluationProtocol(gallery, max_test_faces=PROBE_COUNT), [])
    test_set = sweep.conditions[0].test_sets[0]
    probes = list(test_set.iter_occluded_faces(0.4))
    print("| Method | Median ms | Maximum ms | ms per probe in a batch |\n|---|---|---|---|")
    for method in filter_available_methods(CLASSIFIERS, gallery.preparer.models):
        recognizer = Recogniser(test_set.split.gallery_faces, CLASSIFIERS.create(method))
        recognizer.identify(probes[0])  # Warm-up.
        latencies_ms = [time_call_ms(recognizer.identify, probe) for probe in probes]
        batch_ms = time_call_ms(recognizer.identify_many, probes) / len(probes)
        print(f"| `{method}` | {median(latencies_ms):.1f} | {max(latencies_ms):.1f} | {batch_ms:.1f} |", flush=True)


def time_experiment(window, tab, experiment_id) -> None:
    """Open the page of `experiment_id`, run it with its defaults, and print its duration and stalls."""
    from ldmr_gui.app.state.experiment_config import ExperimentId

    open_timing = harness.run_until_idle(window, lambda: tab.show_page(experiment_id))
    page = tab.show_page(experiment_id)
    run = page.run
    seconds_by_result_count = {}
    run_timing = harness.run_until_idle(
        window, page.start_experiment, lambda seconds: seconds_by_result_count.setdefault(len(run.results), seconds)
    )
    messages = [message for message in (run.error_message, *run.warnings) if message]
    if messages:
        print(f"{experiment_id}: {' '.join(messages)}")
        return
    print(f"{experiment_id}: {run_timing}; opening the page: stall {open_timing.stall_ms:.0f} ms")
    if experiment_id is ExperimentId.ACCURACY_CURVES:
        points_per_curve = len({point.occlusion_ratio for point in run.results})
        first_curve_seconds = min(
            seconds for result_count, seconds in seconds_by_result_count.items() if result_count >= points_per_curve
        )
        print(f"  first complete curve after {first_curve_seconds:.1f} s")


def time_robustness_tab() -> None:
    from ldmr_gui.app.main import start_application

    window = start_application()
    from ldmr_gui.app.state.experiment_config import ExperimentId

    harness.run_until_idle(window)
    timing = harness.run_until_idle(window, lambda: window.show_tab("Robustness"))
    print(f"Opening the tab: stall {timing.stall_ms:.0f} ms")
    tab = window.show_tab("Robustness")
    for experiment_id in ExperimentId:
        window.context.recognition_model.set_method(
            "ldmr" if experiment_id is ExperimentId.PARAMETER_SEARCH else "robust"
        )
        time_experiment(window, tab, experiment_id)
    window.close()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    subparsers = parser.add_subparsers(dest="part", required=True)
    subparsers.add_parser("probes").add_argument("yale_b", type=Path)
    subparsers.add_parser("tab")
    options = parser.parse_args()
    if options.part == "probes":
        time_methods(options.yale_b)
    else:
        time_robustness_tab()
