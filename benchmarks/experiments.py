"""Time datasets, experiments, Compare and the appearance log through each interface, with 10 and with 100 people.

xvfb-run -a python benchmarks/experiments.py --face-model YUNET --face-network NETWORK

Each run generates new synthetic faces. A command's time includes starting Python and loading its input.
"""

import argparse
from functools import partial
from pathlib import Path

import harness  # isort: skip
import numpy as np
from scenes import iter_moving_frames, save_video
from scipy.io import savemat

from ldmr_gui import find_appearances, load_dataset, read_picture, run_experiment
from ldmr_gui.app.graph.comparison_model import GraphComparisonModel
from ldmr_gui.app.main import start_application
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.face_analysis.models import save_model_selection
from ldmr_gui.io.datasets.options import DatasetSource

IMAGES_PER_PERSON = 7
METHODS = ["ldmr", "crc"]
GRAPH_SPLIT_COUNT = 5
VIDEO_SECONDS_PER_PERSON = 3
VIDEO_FRAME_RATE = 10

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--face-model", type=Path, required=True)
parser.add_argument("--face-network", type=Path, required=True)
save_model_selection(**vars(parser.parse_args()))
window = start_application()
identify_tab = window.identify_tab
harness.run_until_idle(window, min_seconds=2)
time_feature = partial(harness.time_feature, window)


def time_comparison(gallery_directory, probe_path):
    panel = identify_tab.details_panel.comparison_panel
    video_path = gallery_directory.with_name("sweep.mp4")
    command_video_path = video_path.with_stem("command")
    identify_tab.probe_list.clear_probes()
    harness.run_until_idle(window, partial(identify_tab.add_files, [probe_path]))
    time_feature(
        "Compare, with its margin curves",
        gui_action=partial(identify_tab.details_panel.tab_widget.setCurrentWidget, panel),
    )
    time_feature(
        "Export the sweep as MP4",
        command=("evaluate", gallery_directory, "--experiment", "face", "--video", command_video_path),
        gui_action=partial(panel.model.export_video, video_path),
    )
    identify_tab.details_panel.tab_widget.setCurrentIndex(0)


def time_appearance_log(gallery_directory, crop_paths):
    frames = iter_moving_frames([*map(read_picture, crop_paths)], VIDEO_FRAME_RATE * VIDEO_SECONDS_PER_PERSON)
    video_path = save_video(frames, gallery_directory.with_name("clip.avi"), VIDEO_FRAME_RATE)
    stream = identify_tab.live_controller.stream

    def open_paused():
        stream.open_video(video_path)
        stream.set_paused(True)

    time_feature(
        f"Log the appearances in {VIDEO_SECONDS_PER_PERSON * len(crop_paths)} s of video",
        lambda: find_appearances(video_path, window.context.recognition_model.recognizer),
        ("identify", gallery_directory, video_path, "--log", video_path.with_suffix(".csv")),
        open_paused,
    )
    stream.stop_capture()


def time_dataset(path):
    tab = window.show_tab("Robustness")
    page = tab.show_page(ExperimentId.IMPOSTORS)
    page.method_picker.set_selected_methods(METHODS)
    harness.run_until_idle(window)
    dialog = tab.setup_bar.dataset_dialog
    time_feature(
        "Open a .mat file", partial(load_dataset, path), gui_action=partial(dialog.open_source, DatasetSource(path))
    )
    harness.run_until_idle(window, dialog.use_button.click)
    table_path = path.with_suffix(".tex")
    time_feature(
        "Open-set ROC of two methods",
        lambda: run_experiment(path, "strangers", methods=METHODS).to_latex(),
        ("evaluate", path, "--experiment", "strangers", "--methods", *METHODS, "--table", table_path),
        page.start_experiment,
    )


def time_graphs(path):
    graph_model = window.show_tab("Graph").model
    time_feature("Build the graph", gui_action=graph_model.start_build)
    comparison = GraphComparisonModel(graph_model, window)
    time_feature(
        "Compare two graphs",
        lambda: run_experiment(path, "graphs", methods=["splrr", "knn"], splits=GRAPH_SPLIT_COUNT),
        ("evaluate", path, "--experiment", "graphs", "--methods", "splrr", "knn", "--splits", GRAPH_SPLIT_COUNT),
        partial(comparison.start_comparison, ["splrr", "knn"], "pixels", GRAPH_SPLIT_COUNT),
    )


def time_all_features(person_count):
    gallery_directory, probe_directory = harness.create_synthetic_gallery(
        person_count, IMAGES_PER_PERSON, person_count, np.random.default_rng()
    )
    image_paths = sorted(gallery_directory.glob("*/*"))
    dataset_path = gallery_directory.with_name("faces_112x92.mat")
    labels = np.unique([path.parent.name for path in image_paths], return_inverse=True)[1] + 1
    savemat(dataset_path, {"fea": [read_picture(path).ravel("F") for path in image_paths], "gnd": labels})
    window.show_tab("Identify")
    time_feature(
        f"Load {len(image_paths):,} images",
        gui_action=partial(window.context.gallery_model.open_gallery, gallery_directory),
    )
    time_comparison(gallery_directory, image_paths[0])
    time_appearance_log(gallery_directory, sorted(probe_directory.iterdir())[: person_count // 10])
    time_dataset(dataset_path)
    time_graphs(dataset_path)


print("| Feature | API | Command | GUI |\n|---|---|---|---|")
time_all_features(10)
time_all_features(100)
print(f"\nPeak memory of this process: {harness.get_peak_memory_gb():.2f} GB")
window.shut_down()
