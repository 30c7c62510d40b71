"""Frames and galleries for the video tests, from the demo faces and the public webcam clips."""

from dataclasses import replace

import cv2
import numpy as np
from networks import save_toy_network
from scenes import compose_photo, create_portrait

from ldmr_gui import Models, Recogniser
from ldmr_gui.io.video import open_video

FRAME_RATE = 10


def create_stationary_frames(image, frame_count):
    """Return frames with the face `image` at the center, jittered by up to 3 pixels."""
    return [compose_photo((image, 320 + 3 * np.sin(index), 240, 240)) for index in range(frame_count)]


def create_crossing_frames(background_face, foreground_face, frame_count):
    """Return frames in which `foreground_face` moves in from the right until it occludes `background_face`."""
    return [
        compose_photo((background_face, 320, 240, 240), (foreground_face, x, 240, 240))
        for x in np.linspace(520, 320, frame_count, False)
    ]


def create_background(shape, seed=0):
    """Return an RGB image of `shape` (height, width) with a smooth random pattern."""
    pattern = np.random.default_rng(seed).integers(20, 160, (9, 16, 3), np.uint8)
    return cv2.resize(pattern, shape[::-1], interpolation=cv2.INTER_CUBIC)


def compose_room(background, *placements):
    """Return a copy of `background` with faces. Each placement is (gray image, center x, center y, height)."""
    room = background.copy()
    for image, x, y, height in placements:
        width = round(height * image.shape[1] / image.shape[0])
        top = round(y - height / 2)
        left = round(x - width / 2)
        resized_image = cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
        room[top : top + height, left : left + width] = resized_image[..., None]
    return room


def create_toy_models(tmp_path_factory):
    return Models.load(face_network=save_toy_network(tmp_path_factory.mktemp("network") / "toy.onnx"))


def create_demo_recognizer(models):
    """Return a recognizer with four portraits of each of the first five demo people."""
    labeled_images = [
        (f"Person {person_number:02}", create_portrait(person_number, image_number))
        for person_number in range(1, 6)
        for image_number in range(1, 5)
    ]
    return Recogniser(_create_gallery_faces(labeled_images, models), models=models)


def read_webcam_clip(data_directory, person, clip_index):
    """Return the frames of one of `person`'s clips, at 15 frames per second."""
    with open_video(sorted((data_directory / "webcam" / person).iterdir())[clip_index]) as video:
        return list(video.iter_frames(interval_seconds=1 / 15))


def create_webcam_gallery(data_directory, models, people):
    """Return the faces in every fourth frame of the first clip of each of `people`."""
    labeled_images = [
        (person, frame.image) for person in people for frame in read_webcam_clip(data_directory, person, 0)[::4]
    ]
    return _create_gallery_faces(labeled_images, models)


def _create_gallery_faces(labeled_images, models):
    """Return the first detected face, if any, of each (person, image) pair."""
    detector = models.detector
    return [
        replace(detector.extract_face(image, detection), person=person)
        for person, image in labeled_images
        for detection in detector.detect_single_scale(image)[:1]
    ]
