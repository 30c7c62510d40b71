"""Tests of `.mat` datasets in the Robustness tab."""

from dataset_samples import create_split_arrays, save_mat
from PySide6.QtCore import Qt
from ui_actions import click_button, select_combo_item

from ldmr_gui.app.state.experiment_config import ExperimentId
from ldmr_gui.evaluation.occlusion_curves import AccuracyPoint


def test_dataset_is_previewed_corrected_evaluated_and_restored(
    qtbot, small_gallery_window, wait_until_idle, stub_file_dialogs, demo_faces, tmp_path
):
    window = small_gallery_window
    arrays = create_split_arrays(demo_faces)
    stub_file_dialogs(save_mat(tmp_path / "AR.mat", arrays | {"NewTest_DAT_dark": arrays["NewTest_DAT"] / 2}))
    tab = window.show_tab("Robustness")
    page = tab.show_page(ExperimentId.ACCURACY_CURVES)
    dialog = tab.setup_bar.dataset_dialog

    select_combo_item(tab.setup_bar.data_combo, "a .mat or .npz file…")
    wait_until_idle()
    assert "Select with “Test images”" in dialog.message_label.text()
    assert not dialog.use_button.isEnabled()

    select_combo_item(dialog.array_combos["test_images"], "NewTest_DAT (644x8)")
    wait_until_idle()
    assert "8 test images in NewTest_DAT" in dialog.description_label.text()
    assert dialog.image_views[1][3].image.size().toTuple() == (23, 28)

    qtbot.keyClicks(dialog.shape_edit, "23x28")
    qtbot.keyClick(dialog.shape_edit, Qt.Key.Key_Return)
    wait_until_idle()
    assert dialog.image_views[1][3].image.size().toTuple() == (28, 23)
    dialog.shape_edit.clear()
    qtbot.keyClick(dialog.shape_edit, Qt.Key.Key_Return)
    wait_until_idle()
    click_button(dialog, "Use this dataset")
    assert tab.setup_bar.source_combo.currentText() == "the file's test set"

    page.method_picker.set_selected_methods(["crc"])
    page.occlusion_step_spinbox.setValue(90)
    qtbot.mouseClick(page.run_button, Qt.MouseButton.LeftButton)
    wait_until_idle()
    assert page.run.summary.startswith("8 probes, 20 in the gallery")
    accuracies = [point.accuracy for point in page.run.get_results(AccuracyPoint)]
    assert accuracies[0] > 0.7

    window.session_controller.save_session(tmp_path / "talk.ldmr-demo")
    wait_until_idle()
    select_combo_item(tab.setup_bar.data_combo, "the open gallery")
    assert tab.model.setup.dataset is None
    page.run.clear_results()
    window.session_controller.open_session(tmp_path / "talk.ldmr-demo")
    wait_until_idle()
    assert tab.setup_bar.data_combo.currentText() == "AR.mat"
    assert [point.accuracy for point in page.run.get_results(AccuracyPoint)] == accuracies
