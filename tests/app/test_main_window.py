import os
import subprocess
import sys

import pytest
from networks import save_toy_network
from portability import get_supported_path_or_skip
from PySide6.QtCore import Qt
from PySide6.QtTest import QTest
from PySide6.QtWidgets import (
    QApplication,
    QLabel,
    QTextBrowser,
)
from scenes import get_demo_path, read_demo_face, save_image
from ui_actions import click_button, drag_on_face, drop_files

from ldmr_gui.app import preflight
from ldmr_gui.app.main_window import MainWindow
from ldmr_gui.app.theme import theme
from ldmr_gui.utils.paths import get_config_directory

CTRL = Qt.KeyboardModifier.ControlModifier


def test_lecture_mode_enlarges_fonts_and_reset_restores_demo(small_gallery_window, wait_until_idle, qtbot):
    headline = small_gallery_window.identify_tab.prediction_panel.headline_label
    initial_font_size = headline.font().pixelSize()
    QTest.keyClick(small_gallery_window, Qt.Key.Key_F11)
    assert small_gallery_window.isFullScreen()
    assert headline.font().pixelSize() > 1.3 * initial_font_size
    assert small_gallery_window.minimumSizeHint().width() <= 1280
    assert small_gallery_window.minimumSizeHint().height() <= 720
    drag_on_face(small_gallery_window.identify_tab.canvas, (0.2, 0.2), (0.8, 0.8))
    small_gallery_window.context.recognition_model.set_method("ldmr")
    small_gallery_window.reset_demo_action.trigger()
    QTest.keyClick(small_gallery_window, Qt.Key.Key_Escape)
    wait_until_idle()
    assert not small_gallery_window.isFullScreen()
    assert small_gallery_window.context.gallery_model.gallery.is_demo
    assert small_gallery_window.context.recognition_model.method == "robust"
    assert small_gallery_window.identify_tab.current_probe.explanation
    assert not small_gallery_window.identify_tab.current_probe.scene.occlusions


def test_theme_change_restyles_hidden_tabs(small_gallery_window, qtbot):
    hidden_panel = small_gallery_window.identify_tab.prediction_panel
    small_gallery_window.show_tab("Graph")
    for _ in range(2):
        QTest.keyClick(small_gallery_window, Qt.Key.Key_D, CTRL)
        qtbot.waitUntil(lambda: hidden_panel.grab().toImage().pixelColor(5, 40).name() == theme.colors.card)


def test_settings_persist_across_windows(small_gallery_window, small_gallery):
    QTest.keyClick(small_gallery_window, Qt.Key.Key_D, CTRL)
    small_gallery_window.context.recognition_model.set_threshold(0.99)
    small_gallery_window.close()
    second_window = MainWindow()
    second_window.close()
    assert theme.is_dark
    assert second_window.context.recognition_model.threshold == 0.99
    assert second_window.context.gallery_model.recent_directories == [small_gallery]
    second_window.deleteLater()


@pytest.mark.parametrize(
    "content",
    [
        bytes(range(256)),
        b'[General]\nmethod="\\"gone\\""\nthreshold=NaN\nrecent=[1]\ngeometry="\\"AAAA\\""\ndark=3\ncompared=[[]]\n'
        b'face_model="\\"/nowhere\\""\n',
    ],
    ids=["binary data", "invalid values"],
)
def test_corrupt_settings_fall_back_to_defaults(request, content):
    get_config_directory().mkdir(parents=True)
    (get_config_directory() / "settings.ini").write_bytes(content)
    context = request.getfixturevalue("small_gallery_window").context
    assert context.recognition_model.method == "robust"
    assert context.recognition_model.threshold == 0.95
    assert context.selection.predicted_person == "Person 02"


@pytest.mark.parametrize("name", ["<b>x<b>&amp;", "x" * 200, "שרה כהן"])
def test_person_name_is_plain_text_and_does_not_widen_window(
    empty_window, small_gallery, wait_until_idle, qtbot, tmp_path, name
):
    (small_gallery / "Person 02").rename(get_supported_path_or_skip(small_gallery, name))
    empty_window.open_gallery(small_gallery, [save_image(read_demo_face(2, 8), tmp_path / f"{name}.png")])
    wait_until_idle()
    empty_window.context.selection.select_person(name)
    qtbot.waitUntil(lambda: bool(empty_window.identify_tab.details_panel.residual_plot.visible_person_indices))
    assert empty_window.identify_tab.prediction_panel.headline_label.text() == name
    assert empty_window.width() == 1280
    for label in empty_window.findChildren(QLabel):
        assert name not in label.text() or label.textFormat() == Qt.TextFormat.PlainText
    assert "<b>" not in empty_window.identify_tab.prediction_panel.portrait_view.toolTip()


def test_crash_notification_copies_traceback_to_clipboard(empty_window, qtbot):
    empty_window.report_crash("Traceback\nZeroDivisionError: division by zero\n")
    qtbot.waitUntil(empty_window.notification_banner.isVisible)
    click_button(empty_window.notification_banner, "Copy details")
    assert QApplication.clipboard().text().startswith("Traceback")
    QApplication.clipboard().clear()


def test_f1_opens_plot_guide(empty_window):
    QTest.keyClick(empty_window, Qt.Key.Key_F1)
    assert "Residual per person" in empty_window.findChild(QTextBrowser).toPlainText()


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_startup_reports_missing_library_or_display(monkeypatch):
    headless_environment = {
        name: value for name, value in os.environ.items() if "DISPLAY" not in name and name != "QT_QPA_PLATFORM"
    }
    code = "import sys; from ldmr_gui.app.main import main; sys.exit(main([]))"
    process = subprocess.run(
        [sys.executable, "-c", code], env=headless_environment, capture_output=True, text=True, check=False
    )
    assert process.returncode == 2
    assert "no display" in process.stderr or "apt install" in process.stderr
    monkeypatch.setitem(preflight.QT_LIBRARIES, "libabsent.so.1", "libabsent1")
    assert preflight.find_startup_error().endswith("apt install libabsent1")


def test_model_modules_do_not_import_qt_widgets():
    module_names = ["state.context", "identify.live_controller", "graph.model", "robustness.model"]
    module_names += ["identify.comparison_model", "identify.diagnostics_model", "identify.image_exporter"]
    module_names += ["gallery.enrollment_model", "gallery.enrollment_check_model", "gallery.image_list_model"]
    module_names += ["identify.comparison_measurements", "identify.true_identity_model"]
    module_names += ["graph.comparison_model", "graph.exporter", "state.maintenance"]
    imports = ", ".join(f"ldmr_gui.app.{module_name}" for module_name in module_names)
    code = f"import sys, {imports}; assert 'PySide6.QtWidgets' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_models_button_reports_missing_models(small_gallery_window, wait_until_idle, stub_file_dialogs, tmp_path):
    window = small_gallery_window
    click_button(window.gallery_panel, "No face models")
    assert "no face network" in window.notification_banner.text_label.text()
    stub_file_dialogs(save_toy_network(tmp_path / "toy.onnx"))
    window.model_actions.select_network_action.trigger()
    wait_until_idle()
    assert window.gallery_panel.models_button.text() == "No face detector"
    assert "built-in face detector misses" in window.notification_banner.text_label.text()
    click_button(window.notification_banner, "Dismiss")
    assert not window.notification_banner.isVisible()


def test_drop_clears_status_bar_hint(small_gallery_window):
    drop_files(small_gallery_window, small_gallery_window.identify_tab, get_demo_path(2, 8))
    assert not small_gallery_window.statusBar().currentMessage()


def test_impostor_probe_clears_predicted_person(small_gallery_window, wait_until_idle):
    selection = small_gallery_window.context.selection
    assert selection.predicted_person == "Person 02"
    small_gallery_window.identify_tab.add_files([get_demo_path(30, 8)])
    wait_until_idle()
    assert small_gallery_window.identify_tab.prediction_panel.headline_label.text() == "Unknown"
    assert selection.predicted_person is None


def test_two_person_gallery_hides_unused_runner_up_views(empty_window, wait_until_idle, tmp_path):
    for person in (1, 2):
        save_image(read_demo_face(person, 1), tmp_path / "two" / f"Person {person}" / "1.png")
    empty_window.open_gallery(tmp_path / "two", [get_demo_path(2, 8)])
    wait_until_idle()
    assert [view.isVisible() for view in empty_window.identify_tab.prediction_panel.runner_up_views] == [
        True,
        False,
        False,
        False,
    ]


def test_lecture_mode_restyles_hidden_tabs_asynchronously(small_gallery_window, qtbot):
    headline = small_gallery_window.identify_tab.prediction_panel.headline_label
    plot = small_gallery_window.identify_tab.details_panel.residual_plot
    small_gallery_window.show_tab("Graph")

    def get_font_sizes():
        return headline.font().pixelSize(), plot.getAxis("left").style["tickFont"].pixelSize()

    initial_sizes = get_font_sizes()
    small_gallery_window.set_lecture_mode(True)
    assert get_font_sizes() == initial_sizes
    qtbot.waitUntil(
        lambda: all(
            size > 1.3 * initial_size for size, initial_size in zip(get_font_sizes(), initial_sizes, strict=True)
        )
    )
    small_gallery_window.set_lecture_mode(False)
    qtbot.waitUntil(lambda: get_font_sizes() == initial_sizes)
