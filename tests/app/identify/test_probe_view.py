"""Zoom, pan, the face list and the probe list of the Identify tab, driven through the main window."""

import cv2
import numpy as np
import pytest
from PySide6.QtCore import QPoint, QPointF, QRectF, Qt
from PySide6.QtGui import QNativeGestureEvent, QPointingDevice, QWheelEvent
from PySide6.QtTest import QTest
from PySide6.QtWidgets import QApplication
from scenes import compose_photo, read_demo_face, save_image
from ui_actions import NO_MODIFIER, click_button, click_review_item, click_widget, drag_mouse, drag_on_face

from ldmr_gui.app.identify.canvas import CanvasTool
from ldmr_gui.app.identify.probe_rendering import ImageRegion, resample_region
from ldmr_gui.app.widgets.image_view import from_qimage
from ldmr_gui.imaging.face import crop_face
from ldmr_gui.imaging.occlusion import occlude_image
from ldmr_gui.imaging.pixels import to_gray


@pytest.fixture
def tab(small_gallery_window):
    return small_gallery_window.identify_tab


def turn_wheel(canvas, position, notch_count):
    event = QWheelEvent(
        QPointF(position),
        QPointF(canvas.mapToGlobal(position)),
        QPoint(),
        QPoint(0, 120 * notch_count),
        Qt.MouseButton.NoButton,
        NO_MODIFIER,
        Qt.ScrollPhase.NoScrollPhase,
        False,
    )
    QApplication.sendEvent(canvas, event)


def map_to_normalized(canvas, position):
    rect = canvas.compute_image_rect()
    return np.array([(position.x() - rect.x()) / rect.width(), (position.y() - rect.y()) / rect.height()])


@pytest.mark.parametrize("size", [(30, 20), (300, 200)])
def test_resample_region_samples_a_ramp_at_pixel_centers(size):
    ramp = np.tile(np.arange(250, dtype=np.uint8), (250, 1))
    pixels = resample_region(ramp, ImageRegion(0.203, 0.1, 0.6, 0.4), size)
    expected_row = 250 * (0.203 + 0.6 * (np.arange(size[0]) + 0.5) / size[0]) - 0.5
    assert np.abs(pixels - expected_row)[:, 1:-1].max() < 1


def test_wheel_pinch_drag_and_keys_zoom_and_pan(tab):
    canvas = tab.canvas
    controller = canvas.zoom_controller
    fitted_rect = canvas.compute_image_rect()
    position = canvas.rect().center() + QPoint(30, -40)
    image_point = map_to_normalized(canvas, position)

    turn_wheel(canvas, position, 2)
    device = QPointingDevice.primaryPointingDevice()
    points = [QPointF(position)] * 3
    pinch_event = QNativeGestureEvent(Qt.NativeGestureType.ZoomNativeGesture, device, 2, *points, 0.5, QPointF())
    QApplication.sendEvent(canvas, pinch_event)
    assert controller.zoom == pytest.approx(3)
    assert map_to_normalized(canvas, position) == pytest.approx(image_point)

    click_button(tab, "Move")
    drag_mouse(canvas, position, position + QPoint(20, 10))
    assert map_to_normalized(canvas, position + QPoint(20, 10)) == pytest.approx(image_point)
    for _ in range(20):
        QTest.keyClick(canvas, Qt.Key.Key_Right)
    assert canvas.compute_image_rect().right() == pytest.approx(controller.viewport_rect.right())
    QTest.keyClick(canvas, Qt.Key.Key_Minus)
    assert controller.zoom == pytest.approx(3 / 2**0.5)
    click_button(tab, "Zoom to fit")
    assert (canvas.compute_image_rect(), canvas.brush.tool) == (fitted_rect, CanvasTool.BRUSH)
    assert not tab.current_probe.scene.occlusions


def test_face_list_selects_faces_and_zoomed_painting_matches_the_exported_pixels(tab, wait_until_idle, tmp_path):
    photo = compose_photo((read_demo_face(5, 8), 400, 240, 280), (read_demo_face(2, 8), 130, 240, 220))
    assert not tab.face_list_view.isVisible()
    tab.add_files([save_image(photo, tmp_path / "two.png")])
    wait_until_idle()
    canvas = tab.canvas
    probe_id = tab.current_probe.probe.probe_id
    assert tab.face_list_view.grid_model.rows == [[(probe_id, 1), (probe_id, 0)]]
    tab.probe_panel.zoom_controls.face_action.trigger()
    click_review_item(tab.face_list_view, (probe_id, 1))
    wait_until_idle()
    assert tab.prediction_panel.headline_label.text() == "Person 02"
    assert QRectF(canvas.rect()).contains(canvas.compute_outline(canvas.crops[1]).boundingRect())

    drag_on_face(canvas, (0.2, 0.2), (0.6, 0.3))
    click_button(tab, "Mask")
    click_button(tab, "Rectangle")  # hides the sticker's handles
    wait_until_idle()
    scene = tab.current_probe.scene
    exported_image = to_gray(occlude_image(photo, canvas.crops[1], scene.occlusions))
    screenshot = to_gray(from_qimage(canvas.grab().toImage()))
    image_rect = canvas.compute_image_rect()
    scale = image_rect.width() / photo.shape[1]
    matrix = np.array([[scale, 0, image_rect.x() + (scale - 1) / 2], [0, scale, image_rect.y() + (scale - 1) / 2]])
    expected_pixels = cv2.warpAffine(exported_image, matrix, screenshot.shape[::-1])
    face_rect = canvas.compute_outline(canvas.crops[1]).boundingRect().toRect().adjusted(25, 25, -25, -25)
    is_different = cv2.absdiff(screenshot, expected_pixels) > 60
    assert is_different[face_rect.top() : face_rect.bottom(), face_rect.left() : face_rect.right()].mean() < 0.01


def test_large_image_without_a_face_is_shown_and_cropped_at_full_resolution(tab, wait_until_idle, tmp_path):
    image = np.tile(np.linspace(60, 200, 3200).astype(np.uint8), (1600, 1))
    image[700:900, 1500:1700] = np.random.default_rng(0).integers(0, 256, (200, 200))
    tab.add_files([save_image(image, tmp_path / "large.png")])
    wait_until_idle()
    canvas = tab.canvas
    assert canvas.brush.tool is CanvasTool.CROP
    item = tab.prediction_model.get_item(tab.current_probe.key)
    item.get_thumbnail()
    wait_until_idle()
    assert item.get_thumbnail().size().toTuple() == (160, 80)

    center = canvas.rect().center()
    turn_wheel(canvas, center, 8)
    corners = center - QPoint(70, 80), center + QPoint(70, 80)
    drag_mouse(canvas, *corners)  # before the full resolution is loaded
    wait_until_idle()
    (face,) = tab.current_probe.probe.faces
    expected_corners = [map_to_normalized(canvas, corner) * (3200, 1600) for corner in corners]
    crop_corners = np.array([[0, 0, 1], [1, 1, 1]]) @ face.crop.compute_transform(image.shape).T
    assert crop_corners == pytest.approx(np.array(expected_corners), abs=0.1)
    assert np.array_equal(face.gray, crop_face(image, face.crop).gray)


def test_reopened_file_and_its_directory_keep_the_occluded_probe(tab, wait_until_idle, tmp_path):
    paths = [save_image(read_demo_face(2, 8), tmp_path / "probes" / name) for name in ("a.png", "copy.png")]
    tab.probe_list.clear_probes()
    tab.add_files(paths[:1])
    wait_until_idle()
    click_widget(tab.canvas)
    tab.add_files([paths[0].parent])
    tab.add_files(paths[1:])
    wait_until_idle()
    probes = list(tab.probe_list.probes_by_id.values())
    assert [(probe.source, len(probe.scene.occlusions)) for probe in probes] == [(paths[0], 1), (paths[1], 0)]
    assert tab.current_probe.probe is probes[1]
