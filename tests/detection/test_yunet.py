"""YuNet on ONNX Runtime, compared with OpenCV's implementation."""

import sys

import numpy as np
import pytest
from networks import save_toy_network
from scenes import compose_photo, read_demo_face

from ldmr_gui import InputError, Models
from ldmr_gui.detection import yunet
from ldmr_gui.imaging.pixels import to_rgb
from ldmr_gui.utils.paths import get_cache_directory

GROUP_PHOTO = (
    to_rgb(
        compose_photo(
            (read_demo_face(5, 1), 150, 200, 240),
            (read_demo_face(6, 1), 400, 120, 60),
            (read_demo_face(12, 1), 480, 330, 130),
        )
    )
    * [1, 0.8, 0.6]
).astype(np.uint8)


@pytest.mark.parametrize(
    ("region", "face_count"), [(np.s_[:, :], 3), (np.s_[3:470, 11:301], 1), (np.s_[:1, :1], 0), (np.s_[:20, :], 0)]
)
def test_onnx_runner_matches_opencv_runner(yunet_path, region, face_count):
    onnx_rows = yunet.create_onnx_runner(yunet_path.read_bytes())(GROUP_PHOTO[region])
    opencv_rows = yunet.create_opencv_runner(yunet_path.read_bytes())(GROUP_PHOTO[region])
    assert onnx_rows.shape == opencv_rows.shape == (face_count, 15)
    np.testing.assert_allclose(onnx_rows, opencv_rows, atol=0.01)


def test_yunet_detects_faces_without_onnx_runtime(yunet_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)
    yunet._load_session.cache_clear()
    assert len(Models.load(yunet_path).detector.detect_crops(GROUP_PHOTO)) == 3


def test_corrupt_model_cache_does_not_affect_detections(yunet_path):
    def detect_with_new_session():
        yunet._load_session.cache_clear()
        return Models.load(yunet_path).detector.detect_crops(GROUP_PHOTO)

    expected_crops = detect_with_new_session()
    (cache_path,) = get_cache_directory().glob("networks/*")
    content = cache_path.read_bytes()
    cache_path.write_bytes(content[:50_000] + bytes(50_000) + content[100_000:])
    assert detect_with_new_session() == expected_crops


def test_other_onnx_model_is_rejected_as_detector(tmp_path):
    with pytest.raises(InputError, match="not a YuNet"):
        Models.load(save_toy_network(tmp_path / "toy.onnx"))
