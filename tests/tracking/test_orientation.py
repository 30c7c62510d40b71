import numpy as np
import pytest
from scenes import compose_photo, create_portrait
from video_encoding import encode_video

from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.io.video import open_video
from ldmr_gui.tracking.orientation import correct_orientation


def read_corrected_image(images, path, detector, configure=None):
    with open_video(encode_video(images, path, "mpeg4", configure=configure)) as video:
        correct_orientation(video, detector)
        return video.read_frame(100).image.astype(float)


@pytest.mark.parametrize("detector_name", ["built-in", "yunet"])
def test_untagged_video_is_rotated_upright(tmp_path, request, detector_name):
    detector = FaceDetector(request.getfixturevalue("yunet_path") if detector_name == "yunet" else None)
    portrait = create_portrait(2, 1)[::2, ::2]
    for quarter_turn_count in range(4):
        images = [np.rot90(image, quarter_turn_count) for image in [compose_photo()[::2, ::2], *[portrait] * 3]]
        assert np.abs(read_corrected_image(images, tmp_path / "a.mp4", detector) - portrait).mean() < 4


def test_orientation_tag_overrides_faces(tmp_path):
    portrait = create_portrait(2, 1)[::2, ::2]
    image = read_corrected_image(
        [portrait] * 3, tmp_path / "a.mp4", FaceDetector(), lambda stream: stream.set_display_rotation(90)
    )
    assert np.abs(image - np.rot90(portrait)).mean() < 4
