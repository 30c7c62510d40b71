"""Regenerate the screenshots and the animation in docs/images, from the demo faces and the two ONNX models.

xvfb-run -a uv run docs/take_screenshots.py YUNET SFACE
"""

import io
import shutil
import sys
from pathlib import Path

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import harness  # isort: skip
import numpy as np
from PIL import Image
from scenes import compose_photo, iter_moving_frames, read_demo_face, save_image, save_video
from ui_actions import click_button, click_widget, type_name

from ldmr_gui.app.identify.diagnostics_model import OBJECTIVE_PAGE
from ldmr_gui.app.identify.tutorial import TUTORIAL_IMAGE_PATH
from ldmr_gui.app.main import start_application
from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.app.widgets.figure_export import render_figure
from ldmr_gui.app.widgets.image_view import from_qimage
from ldmr_gui.face_analysis.models import save_model_selection

IMAGE_DIRECTORY = Path(__file__).parent / "images"


def save_screenshot(widget, file_name):
    Image.fromarray(from_qimage(widget.grab().toImage())).save(IMAGE_DIRECTORY / file_name, optimize=True)


def save_idle_screenshot(window, file_name):
    """Wait until `window` is idle, and save its screenshot."""
    harness.run_until_idle(window)
    save_screenshot(window, file_name)


def capture_identify_tab(window):
    tab = window.identify_tab
    click_button(tab, "Mask")
    click_button(tab, "Brush")
    save_idle_screenshot(window, "identify.png")
    click_button(tab, "Clear occlusions")

    probes = tab.probe_list.probes_by_id.values()
    tutorial_probe_id = next(probe.probe_id for probe in probes if probe.source == TUTORIAL_IMAGE_PATH)
    harness.run_until_idle(window, lambda: tab.probe_list.activation_requested.emit(tutorial_probe_id))
    harness.run_until_idle(window, tab.compare_action.trigger)
    click_button(tab, "Block preset")
    save_idle_screenshot(window, "compare.png")
    animation_path = harness.TEMP_DIRECTORY / "demo.gif"
    harness.run_until_idle(window, lambda: tab.details_panel.comparison_panel.model.export_video(animation_path))
    shutil.copyfile(animation_path, IMAGE_DIRECTORY / "demo.gif")
    window.notification_banner.dismiss_unless_ongoing()

    tab.details_panel.show_diagnostics_page(OBJECTIVE_PAGE)
    save_idle_screenshot(window, "ldmr.png")
    tab.details_panel.tab_widget.setCurrentIndex(0)


def capture_graph_tab(window):
    tab = window.show_tab("Graph")
    click_button(tab, "Build graph")
    harness.run_until_idle(window)
    tab.model.select_face(43)
    save_idle_screenshot(window, "graph.png")


def capture_robustness_tab(window):
    page = window.show_tab("Robustness").show_page(ExperimentId.ACCURACY_CURVES)
    page.start_experiment()
    save_idle_screenshot(window, "robustness.png")
    page.plot.select_point(None)
    page.error_panel.hide()
    harness.run_until_idle(window)
    figure = Image.open(io.BytesIO(render_figure(page.plot, ".png")))
    figure.reduce(2).save(IMAGE_DIRECTORY / "accuracy-curves.png", optimize=True)


def capture_live_view(window):
    tab = window.show_tab("Identify")
    left_face = read_demo_face(5, 8)
    right_face = read_demo_face(10, 8)
    frames = (
        compose_photo((left_face, 180 + offset, 240, 260), (right_face, 460 - offset, 240, 240))
        for offset in 15 * np.sin(np.arange(240) / 15)
    )
    tab.add_files([save_video(frames, harness.TEMP_DIRECTORY / "two-people.avi")])
    for button_name in ("Capture", "Sunglasses"):
        harness.run_event_loop(2)
        click_button(tab, button_name)
    harness.run_event_loop(2)
    window.notification_banner.dismiss_unless_ongoing()
    save_screenshot(window, "live.png")
    tab.live_controller.stream.stop_capture()


def capture_enrollment(window):
    """Enroll one person, which creates and opens the default gallery."""
    harness.run_until_idle(window, window.gallery_actions.add_person)
    dialog = window.gallery_actions.enrollment_dialog
    type_name(dialog.name_field, "Person 10")
    faces = [read_demo_face(10, image_number) for image_number in range(1, 8)]
    dialog.add_files([save_video(iter_moving_frames(faces, 30), harness.TEMP_DIRECTORY / "one-person.avi")])
    harness.run_until_idle(window, min_seconds=8)
    save_screenshot(dialog, "enroll.png")
    harness.run_until_idle(window, lambda: click_widget(dialog.save_button))


def capture_photos_tab(window):
    """Add a directory of two-person photos to the open gallery, which must be writable."""
    directory = harness.TEMP_DIRECTORY / "Album"
    for photo_index in range(24):
        image_number = photo_index // 3 + 1
        left_face = read_demo_face((4, 5, 7)[photo_index % 3], image_number)
        right_face = read_demo_face((10, 13, 19)[(photo_index + image_number) % 3], image_number)
        photo = compose_photo((left_face, 180, 240, 260), (right_face, 460, 240, 240))
        save_image(photo, directory / f"IMG_{photo_index + 1:04}.jpg")
    tab = window.show_photos_tab()
    harness.run_until_idle(window, lambda: tab.directory_controller.add_directory(directory), min_seconds=2)
    window.notification_banner.dismiss_unless_ongoing()
    save_idle_screenshot(window, "photos.png")


def main():
    detector_path, network_path = map(Path, sys.argv[1:])
    save_model_selection(face_model=detector_path, face_network=network_path)
    window = start_application()
    window.resize(1280, 720)
    harness.run_until_idle(window)
    capture_identify_tab(window)
    capture_graph_tab(window)
    capture_robustness_tab(window)
    capture_live_view(window)
    capture_enrollment(window)
    capture_photos_tab(window)
    window.shut_down()


if __name__ == "__main__":
    main()
