"""Time the demo's accuracy curves on threads, as the package computes them, and on worker processes.

python benchmarks/curves.py [--face-model YUNET --face-network NETWORK] [--faces 80]

The processes are a lower bound for that design: they load the gallery themselves, and report no progress. No design
can take less than the CPU time divided by the number of cores.
"""

import argparse
import multiprocessing
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # Not `harness`, which would give each worker an empty cache.

from ldmr_gui import Models, Preparer, load_gallery
from ldmr_gui.evaluation.defaults import DEFAULT_METHODS, DEFAULT_TEST_FACE_COUNT
from ldmr_gui.evaluation.methods import MethodConfig, filter_available_methods, predict_people
from ldmr_gui.evaluation.occlusion_curves import create_accuracy_point, evaluate_occlusion_curves
from ldmr_gui.evaluation.protocol import EvaluationProtocol
from ldmr_gui.utils import concurrency
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY

OCCLUSION_RATIOS = [percent / 100 for percent in range(0, 91, 10)]


@cache
def load_experiment(face_model, face_network, face_count):
    """Return the test set and the default methods."""
    models = Models.load(face_model, face_network) if face_network else Models()
    galleries = (load_gallery(path, Preparer(models)) for path in (DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY))
    (test_set,) = EvaluationProtocol(*galleries, max_test_faces=face_count).create_test_sets()
    return test_set, [MethodConfig(name, models=models) for name in filter_available_methods(DEFAULT_METHODS, models)]


@cache
def fit_method(test_set, method):
    return method.fit_identifier(test_set.split.gallery_faces)


def evaluate_ratio(arguments, ratio):
    """Return the accuracy of each method at `ratio`, computed on one thread of a worker process."""
    concurrency.WORKER_COUNT = 1
    test_set, methods = load_experiment(*arguments)
    faces = list(test_set.iter_occluded_faces(ratio))
    predictions = (predict_people(fit_method(test_set, method), faces) for method in methods)
    return [create_accuracy_point(test_set, method, ratio, next(predictions)).accuracy for method in methods]


def evaluate_on_threads(arguments):
    test_set, methods = load_experiment(*arguments)
    accuracies = []
    start_seconds = time.process_time()
    for point in evaluate_occlusion_curves([test_set], methods, OCCLUSION_RATIOS):
        accuracies.append(point.accuracy)
        if point.occlusion_ratio == OCCLUSION_RATIOS[-1]:
            print(f"  {point.method.name}: {time.process_time() - start_seconds:.1f} CPU s")
            start_seconds = time.process_time()
    return accuracies


def evaluate_on_processes(arguments):
    with ProcessPoolExecutor(concurrency.WORKER_COUNT, multiprocessing.get_context("spawn")) as executor:
        rows = executor.map(partial(evaluate_ratio, arguments), OCCLUSION_RATIOS[::-1])
        return [accuracy for row in rows for accuracy in row]


def time_design(name, evaluate, arguments):
    start_times = os.times()
    accuracies = evaluate(arguments)
    *cpu_seconds, elapsed_seconds = (end - start for start, end in zip(start_times, os.times(), strict=True))
    mean_accuracy = sum(accuracies) / len(accuracies)
    print(f"{name}: {elapsed_seconds:.1f} s, {sum(cpu_seconds):.1f} CPU s, mean accuracy {mean_accuracy:.2%}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--face-model")
    parser.add_argument("--face-network")
    parser.add_argument("--faces", type=int, default=DEFAULT_TEST_FACE_COUNT)
    options = parser.parse_args()
    sys.setswitchinterval(0.0005)  # as in the commands
    experiment_arguments = options.face_model, options.face_network, options.faces
    load_experiment(*experiment_arguments)
    time_design("Threads", evaluate_on_threads, experiment_arguments)
    time_design("Processes", evaluate_on_processes, experiment_arguments)
