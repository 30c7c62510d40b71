"""Time galleries, identification, labeling and clustering through each interface, with 40 and with 400 people.

xvfb-run -a python benchmarks/end_to_end.py --face-model YUNET --face-network NETWORK

Each run generates new synthetic faces. A command's time includes starting Python and loading the gallery.
"""

import argparse
from functools import partial
from pathlib import Path

import harness  # isort: skip
import numpy as np
from scenes import compose_photo, save_image

from ldmr_gui import (
    CLASSIFIERS,
    SPLRR,
    Models,
    Preparer,
    Recogniser,
    group_faces,
    load_gallery,
    read_picture,
    write_sidecar,
)
from ldmr_gui.app.main import start_application
from ldmr_gui.app.review.confirm_dialog import ConfirmPredictionsDialog
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.app.state.gallery_editor import GalleryEdit
from ldmr_gui.face_analysis.models import save_model_selection
from ldmr_gui.gallery import operations
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.recognition.prediction import predict_images

IMAGES_PER_PERSON = 7

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("--face-model", type=Path, required=True)
parser.add_argument("--face-network", type=Path, required=True)
save_model_selection(**vars(parser.parse_args()))
rng = np.random.default_rng()
models = Models.load()
window = start_application()
context = window.context
identify_tab = window.identify_tab
harness.run_until_idle(window, min_seconds=2)
time_feature = partial(harness.time_feature, window)


def load_recognizer(gallery_directory):
    return Recogniser(load_gallery(gallery_directory, Preparer(models)).entries, models=models)


def stage_enrollment(image_path, transaction):
    return operations.add_images(transaction, [operations.EnrollmentImage(image_path, "New")])


def time_gallery(gallery_directory, image_count, new_image_paths):
    """Time loading and editing a gallery. The API enrolls the first of two `new_image_paths`, and the GUI the other."""

    def load_and_clear_cache():
        load_recognizer(gallery_directory)
        for cache_path in harness.TEMP_DIRECTORY.glob("CACHE/*/faces/*"):
            cache_path.unlink()

    def enroll_and_reload():
        run_transaction(gallery_directory, partial(stage_enrollment, new_image_paths[0]))
        load_recognizer(gallery_directory)

    time_feature(
        f"Load {image_count:,} images",
        load_and_clear_cache,
        gui_action=lambda: context.gallery_model.open_gallery(gallery_directory),
    )
    time_feature(
        "Reload from the cache",
        lambda: load_recognizer(gallery_directory),
        ("identify", gallery_directory, new_image_paths[0]),
        context.gallery_model.reload_gallery,
    )
    apply_edit = partial(context.gallery_editor.apply_edit, gallery_directory)
    add_edit = GalleryEdit("adding", partial(stage_enrollment, new_image_paths[1]))
    time_feature("Enroll an image", enroll_and_reload, gui_action=lambda: apply_edit(add_edit))
    person = context.gallery_model.gallery.people[0]
    rename_edit = GalleryEdit(
        "renaming",
        lambda transaction: operations.rename_person(transaction, person, "Renamed"),
        renamed_people=[person],
    )
    time_feature("Rename a person", gui_action=lambda: apply_edit(rename_edit))
    time_feature("Undo the rename", gui_action=context.undo_history.undo_action.trigger)


def time_identification(gallery_directory, crop_paths, photo_paths):
    gallery = context.gallery_model.gallery

    def predict_files(recognizer, paths):
        return list(predict_images(recognizer, gallery.preparer.prepare_file, paths))

    for method, paths, description in [
        ("ldmr", crop_paths, "crops, `ldmr`"),
        ("robust", crop_paths, "crops"),
        ("robust", photo_paths, "photos"),
    ]:
        identify_tab.probe_list.clear_probes()
        harness.run_until_idle(window, partial(context.recognition_model.set_method, method))
        recognizer = Recogniser(gallery.entries, CLASSIFIERS.create(method), models)
        time_feature(
            f"Identify {len(paths):,} {description}",
            partial(predict_files, recognizer, paths),
            ("identify", gallery_directory, paths[0].parent, "--method", method),
            partial(identify_tab.add_files, paths),
        )
    time_feature("Show the probe grid", gui_action=identify_tab.toggle_grid_action.trigger)
    identify_tab.toggle_grid_action.trigger()
    panel = identify_tab.details_panel
    time_feature("Show the diagnostics", gui_action=lambda: panel.tab_widget.setCurrentWidget(panel.diagnostics_panel))
    panel.tab_widget.setCurrentIndex(0)
    session_path = gallery_directory.with_name("saved.ldmr-demo")
    time_feature("Save the session", gui_action=lambda: window.session_controller.save_session(session_path))
    time_feature("Open the session", gui_action=lambda: window.session_controller.open_session(session_path))
    identify_tab.probe_list.clear_probes()


def time_evaluation(gallery_directory):
    robustness_tab = window.show_tab("Robustness")
    harness.run_until_idle(window)
    time_feature(
        "Six accuracy curves, of 80 faces",
        command=("evaluate", gallery_directory, "--faces", 80),
        gui_action=robustness_tab.show_page(ExperimentId.ACCURACY_CURVES).start_experiment,
    )


def time_label_propagation(gallery_directory, crop_paths):
    gallery_faces = context.gallery_model.gallery.entries
    graph_tab = window.show_tab("Graph")
    harness.run_until_idle(window)
    images = [face.tight for face in gallery_faces] + [*map(read_picture, crop_paths)]
    labels = [face.person for face in gallery_faces] + [None] * len(crop_paths)
    time_feature(
        f"Label {len(crop_paths):,} crops",
        lambda: SPLRR().fit(images).spread(labels),
        ("label", gallery_directory, crop_paths[0].parent),
        lambda: graph_tab.model.set_directories([crop_paths[0].parent]),
    )


def time_clustering(gallery_directory, photo_paths):
    faces = []
    photos_tab = window.show_photos_tab()
    photo_directory = photo_paths[0].parent
    review_actions = photos_tab.page.review_actions

    def cluster_photos():
        faces.extend(face for image in Preparer(models).prepare(photo_paths) for face in image.faces)
        group_faces(faces, models)

    time_feature(
        f"Cluster {len(photo_paths):,} photos",
        cluster_photos,
        ("group", photo_directory),
        lambda: photos_tab.directory_controller.add_directory(photo_directory),
    )
    harness.run_until_idle(window, review_actions.accept_confident_action.trigger)
    time_feature("Confirm the suggested labels", gui_action=window.findChildren(ConfirmPredictionsDialog)[-1].accept)
    time_feature(
        "Write the labels as XMP (the command also identifies)",
        lambda: [write_sidecar(face.path, [(face.crop, "Nobody")]) for face in faces],
        ("identify", gallery_directory, photo_directory, "--xmp"),
        review_actions.export_action.trigger,
    )


def time_all_features(person_count, probe_count):
    gallery_directory, probe_directory = harness.create_synthetic_gallery(
        person_count, IMAGES_PER_PERSON, probe_count, rng
    )
    crop_paths = sorted(probe_directory.iterdir())
    photo_directory = probe_directory.with_name("photos")
    photo_paths = [
        save_image(compose_photo((read_picture(path), 320, 240, 240)), photo_directory / f"{path.stem}.jpg")
        for path in crop_paths
    ]
    window.show_tab("Identify")
    identify_tab.probe_list.clear_probes()
    time_gallery(gallery_directory, IMAGES_PER_PERSON * person_count, crop_paths[:2])
    time_identification(gallery_directory, crop_paths, photo_paths)
    time_evaluation(gallery_directory)
    time_label_propagation(gallery_directory, crop_paths)
    time_clustering(gallery_directory, photo_paths)


print("| Feature | API | Command | GUI |\n|---|---|---|---|")
time_all_features(person_count=40, probe_count=100)
time_all_features(person_count=400, probe_count=1000)
print(f"\nPeak memory of this process: {harness.get_peak_memory_gb():.2f} GB")
window.shut_down()
