"""Measure the graphs' speed and accuracy: python benchmarks/graph.py ORL YALE_B [PART ...]

The `window` part needs a display; on a server, run it under `xvfb-run`.
"""

import argparse
import shutil
import time
from pathlib import Path

import harness  # isort: skip
import numpy as np
import reference_splrr

from ldmr_gui import GRAPHS, SPLRR, Preparer, load_gallery, read_picture
from ldmr_gui.evaluation.graph_comparison import TABLE_1_CONFIGS, GraphConfig, GraphProtocol
from ldmr_gui.evaluation.label_propagation import evaluate_label_propagation, sample_labels
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.imaging.pixels import resize_image

SPLIT_COUNT = 50
TABLE_ROWS = [
    *TABLE_1_CONFIGS.values(),
    GraphConfig("splrr-paper, kernel width 1", "splrr-paper", {"kernel_width": 1.0}),
    GraphConfig("splrr, no structure terms", "splrr", {"alpha": 0.0, "beta": 0.0}),
    GraphConfig("splrr on pixels", "splrr", {"features": "pixels"}),
    GraphConfig("knn on gradients", "knn", {"features": "gradients"}),
]


def list_orl_paths(options):
    return sorted(options.orl.glob("*/*.pgm"))


def list_yale_paths(options, person_count=20, images_per_person=50):
    """Return the first images of Yale B's first people. The defaults are the paper's, and None selects all."""
    directories = sorted(path for path in options.yale_b.iterdir() if path.is_dir())[:person_count]
    return [path for directory in directories for path in sorted(directory.glob("*E[+-]??.pgm"))[:images_per_person]]


def read_dataset(paths):
    """Return (images, people). The images have shape (len(paths), 32, 32), as in the paper."""
    images = np.array([resize_image(read_picture(path), (32, 32)) for path in paths])
    return images, [path.parent.name for path in paths]


def iter_datasets(options):
    """Yield (title, images, people) for ORL and Yale B."""
    yield "ORL", *read_dataset(list_orl_paths(options))
    yield "Yale B", *read_dataset(list_yale_paths(options))


def measure_scaling(options):
    """Print the build time and peak memory on Yale B. This part runs first, so that the peak is its own."""
    for paths, target in (list_yale_paths(options), "4 s"), (list_yale_paths(options, None, None), "40 s and 1.5 GB"):
        seconds, _ = harness.time_call(SPLRR().fit, [read_picture(path) for path in paths])
        peak_gb = harness.get_peak_memory_gb()
        print(f"{len(paths):,} faces: built in {seconds:.1f} s, peak memory {peak_gb:.2f} GB (target {target})")


def measure_speedup(options):
    """Compare the build time and accuracy on ORL with the reference implementation's."""
    images, people = read_dataset(list_orl_paths(options))
    reference_seconds, weights = harness.time_call(reference_splrr.build_weight_matrix, images)
    accuracies = []
    for split_index in range(SPLIT_COUNT):
        labels = sample_labels(people, 0.1, (0, split_index))
        is_correct = np.equal(reference_splrr.propagate_labels(weights, labels), people)
        accuracies.append(100 * is_correct[np.equal(labels, None)].mean())
    print(
        f"ORL, reference implementation: {reference_seconds:.1f} s, "
        f"accuracy {np.mean(accuracies):.1f}% with 10% labeled"
    )
    for method, target_speedup in ("splrr-paper", 10), ("splrr", 35):
        seconds, graph = harness.time_call(GRAPHS.create(method).fit, images)
        accuracy = evaluate_label_propagation(graph, people, (0.1,)).means[0]
        print(
            f"ORL, {method}: {seconds:.2f} s, speedup {reference_seconds / seconds:.0f} (target {target_speedup}), "
            f"accuracy {accuracy:.1f}%"
        )


def print_accuracy_tables(options):
    """Print the accuracy of each of `TABLE_ROWS` at each labeled fraction, as mean ± standard deviation."""
    for title, images, people in iter_datasets(options):
        protocol = GraphProtocol(list(images), people, SPLIT_COUNT)
        table = protocol.create_table(list(protocol.evaluate_graphs(TABLE_ROWS)))
        print(f"\n{table.caption}\n| {title} |", *(f"{column} |" for column in table.columns))
        for row in table.rows:
            print(f"| {row.name} |", *(f"{cell} |" for cell in table.format_cells(row)), flush=True)


def measure_open_set(options):
    """Print the match rates when half of the people have 30% of their faces labeled, and the rest are impostors."""
    for title, images, people in iter_datasets(options):
        graph = SPLRR().fit(images)
        rates = []
        for seed in range(SPLIT_COUNT):
            is_enrolled = np.isin(people, np.random.default_rng(seed).permutation(sorted(set(people)))[::2])
            labeling = graph.spread(sample_labels(np.where(is_enrolled, people, None).tolist(), 0.3, seed))
            is_match = labeling.is_match
            is_correct = labeling.is_right(people)
            is_held_out = is_enrolled & ~labeling.is_seed
            rates.append(
                [
                    (is_match & is_correct)[is_held_out].mean(),
                    (is_match & ~is_correct)[is_held_out].mean(),
                    is_match[~is_enrolled].mean(),
                ]
            )
        tpir, misidentification_rate, fpir = np.mean(rates, axis=0)
        print(f"{title}: TPIR {tpir:.1%}, misidentified {misidentification_rate:.1%}, FPIR {fpir:.1%}")


def measure_photo_accuracy(options):
    for directory in options.photos:
        faces = load_gallery(directory, Preparer(Models.load(options.face_model))).entries
        graph = SPLRR().fit([face.tight for face in faces])
        means = evaluate_label_propagation(graph, [face.person for face in faces], (0.1, 0.3)).means
        print(
            f"{directory.name}, {len(faces)} photos: accuracy {means[0]:.1f}% with 10% labeled, "
            f"{means[1]:.1f}% with 30%"
        )


def measure_pan_frame_rate(plot):
    """Drag `plot` with the mouse for 2 s, and return its repaints per second."""
    from PySide6.QtCore import QPoint, Qt
    from PySide6.QtTest import QTest
    from PySide6.QtWidgets import QApplication

    viewport = plot.viewport()
    original_paint = plot.graph_item.paint
    frame_count = 0

    def paint_and_count(*arguments):
        nonlocal frame_count
        original_paint(*arguments)
        frame_count += 1

    plot.graph_item.paint = paint_and_count
    QTest.mousePress(viewport, Qt.MouseButton.LeftButton, pos=viewport.rect().center())
    start_time = time.perf_counter()
    while (elapsed_seconds := time.perf_counter() - start_time) < 2:
        offset = QPoint(round(80 * np.sin(6 * elapsed_seconds)), round(40 * np.cos(6 * elapsed_seconds)))
        QTest.mouseMove(viewport, viewport.rect().center() + offset)
        QApplication.processEvents()
    QTest.mouseRelease(viewport, Qt.MouseButton.LeftButton)
    plot.graph_item.paint = original_paint
    return frame_count / elapsed_seconds


def measure_graph_tab(options):
    """Print the Graph tab's stalls and frame rates with 1,000 faces."""
    from ldmr_gui.app.main import start_application

    gallery_directory = harness.TEMP_DIRECTORY / "gallery"
    for path in list_yale_paths(options):
        person_directory = gallery_directory / path.parent.name
        person_directory.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, person_directory)
    window = start_application(gallery_directory)

    def print_stall(title, action):
        print(f"{title}: stall {harness.run_until_idle(window, action).stall_ms:.0f} ms (target 50)")

    harness.run_until_idle(window)
    print_stall("Opening the tab", lambda: window.show_tab("Graph"))
    tab = window.show_tab("Graph")
    print_stall("Building the graph", tab.build_button.click)
    print_stall("Changing the labeled fraction", lambda: tab.results_panel.labeled_fraction_slider.setValue(10))
    print_stall("Selecting a face", lambda: tab.model.select_face(0))
    tab.model.select_face(None)
    plot = tab.results_panel.node_link_page.plot
    face_count = len(tab.model.propagation_result.labels)
    print(f"Panning {face_count:,} faces as dots: {measure_pan_frame_rate(plot):.0f} fps (target 30)")
    while plot.graph_item.node_size < 24:
        harness.run_until_idle(window, lambda: plot.scale_view(1.1))
    print(f"Panning {face_count:,} faces as thumbnails: {measure_pan_frame_rate(plot):.0f} fps (target 30)")
    window.close()


PARTS = {
    "scale": measure_scaling,
    "speed": measure_speedup,
    "window": measure_graph_tab,
    "strangers": measure_open_set,
    "photos": measure_photo_accuracy,
    "table": print_accuracy_tables,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("orl", type=Path, help="the ORL dataset, with a subdirectory for each person")
    parser.add_argument("yale_b", type=Path, help="cropped Extended Yale B, with a subdirectory for each person")
    parser.add_argument(
        "parts", nargs="*", choices=PARTS, metavar="PART", help=f"any of {', '.join(PARTS)}; all by default"
    )
    parser.add_argument("--photos", type=Path, nargs="+", default=[], help="galleries of uncropped photos")
    parser.add_argument("--face-model", type=Path, help="the YuNet ONNX file, for --photos")
    arguments = parser.parse_args()
    for name, run_part in PARTS.items():
        if name in (arguments.parts or PARTS):
            run_part(arguments)
