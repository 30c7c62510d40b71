import json

from PIL import Image
from scenes import read_demo_face

from ldmr_gui.gallery.manifest import MANIFEST_FILE_NAME
from ldmr_gui.io.image_id import compute_file_id


def test_format_2_label_and_saved_probe_survive_an_orientation_edit(
    empty_window, small_gallery, tmp_path, wait_until_idle
):
    def save_photo(orientation):
        exif = Image.Exif()
        exif[274] = orientation
        Image.fromarray(read_demo_face(1, 8)).save(path, exif=exif)

    def get_label_and_crop():
        probe = empty_window.identify_tab.current_probe.probe
        label = empty_window.identify_tab.prediction_model.get_label((probe.probe_id, 1))
        return label.person, round(probe.faces[1].crop.x, 6), round(probe.faces[1].crop.y, 6)

    path = tmp_path / "photo.jpg"
    save_photo(3)
    names = {compute_file_id(path.read_bytes()): [{"crop": [0.9, 0.2, 0.2, 0.2, 0], "person": "Ada"}]}
    document = {"version": 2, "framing": "cropped", "flat": False, "folders": [], "crops": {}, "names": names}
    (small_gallery / MANIFEST_FILE_NAME).write_text(json.dumps(document))

    empty_window.open_gallery(small_gallery, [path])
    wait_until_idle()
    assert get_label_and_crop() == ("Ada", 0.9, 0.2)
    assert names.keys().isdisjoint(json.loads((small_gallery / MANIFEST_FILE_NAME).read_bytes())["names"])

    empty_window.session_controller.save_session(tmp_path / "saved.ldmr-demo")
    wait_until_idle()
    save_photo(6)
    empty_window.session_controller.open_session(tmp_path / "saved.ldmr-demo")
    wait_until_idle()
    assert get_label_and_crop() == ("Ada", 0.2, 0.1)
