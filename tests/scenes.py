"""Synthetic photos and videos, composed from the demo faces."""

import cv2
import numpy as np
from PIL import Image

from ldmr_gui.imaging.crops import FULL_IMAGE_CROP
from ldmr_gui.imaging.eye_positions import EyePosition
from ldmr_gui.imaging.occlusion import occlude_image
from ldmr_gui.imaging.occlusion_templates import create_accessory
from ldmr_gui.io.images import encode_image, read_picture
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY

FRAME_SHAPE = (480, 640)
DEMO_EYES = EyePosition(0.46, 0.38)


def get_demo_path(person_number, image_number):
    """Return the path of a demo image. Both numbers start at 1; images 1-7 are enrolled, and the rest are probes."""
    directory = DEMO_GALLERY_DIRECTORY if image_number <= 7 else DEMO_PROBES_DIRECTORY
    return directory / f"Person {person_number:02}" / f"{image_number}.png"


def read_demo_face(person_number, image_number, occluder=None):
    """Return a demo image, with the accessory named `occluder` if any."""
    image = read_picture(get_demo_path(person_number, image_number))
    return occlude_image(image, FULL_IMAGE_CROP, [create_accessory(occluder, DEMO_EYES)] if occluder else [])


def compose_photo(*placements):
    """Return a (480, 640, 3) photo. Each placement is (gray image, center x, center y, height), in pixels."""
    photo = np.tile(np.linspace(40, 70, FRAME_SHAPE[1]), (FRAME_SHAPE[0], 1))
    for image, x, y, height in placements:
        scale = height / image.shape[0]
        matrix = np.array([[scale, 0, x - scale * image.shape[1] / 2], [0, scale, y - height / 2]])
        feathered_mask = cv2.GaussianBlur(np.pad(np.ones(np.subtract(image.shape, 4)), 2), (0, 0), 1, borderType=0)
        alpha = cv2.warpAffine(feathered_mask, matrix, FRAME_SHAPE[::-1])
        pixels = cv2.warpAffine(image, matrix, FRAME_SHAPE[::-1])
        photo = photo * (1 - alpha) + pixels * alpha
    return np.dstack([photo.astype(np.uint8)] * 3)


def create_portrait(person_number, image_number, occluder=None):
    """Return a (480, 640, 3) photo with one demo face at its center."""
    return compose_photo((read_demo_face(person_number, image_number, occluder), 320, 240, 240))


def iter_moving_frames(faces, frames_per_face):
    """Yield `frames_per_face` frames of each of `faces` in turn, moving smoothly around the center."""
    for frame_index in range(len(faces) * frames_per_face):
        x = 320 + 30 * np.sin(frame_index / 15)
        y = 240 + 10 * np.cos(frame_index / 11)
        yield compose_photo((faces[frame_index // frames_per_face], x, y, 240))


def save_image(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(encode_image(image, path.suffix))
    return path


def save_video(frames, path, frame_rate=30):
    """Write the RGB `frames`, of `FRAME_SHAPE`, to `path` as Motion JPEG, and return `path`."""
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), frame_rate, FRAME_SHAPE[::-1])
    for frame in frames:
        writer.write(frame[..., ::-1])
    writer.release()
    return path


def save_pages(images, path):
    """Write `images` to `path` as the pages of one file, or as the frames of an animation, and return `path`."""
    first_page, *other_pages = map(Image.fromarray, images)
    path.parent.mkdir(parents=True, exist_ok=True)
    first_page.save(path, save_all=True, append_images=other_pages)
    return path
