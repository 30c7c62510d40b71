"""The pipeline of OpenCV's tutorial: YuNet, five-point alignment, `cv2.dnn`, and nearest neighbor by cosine."""

import cv2
import numpy as np

from ldmr_gui.embedding.alignment import TEMPLATE
from ldmr_gui.imaging.pixels import to_rgb


class BaselinePipeline:
    """Enrolls the (person, image) pairs in `gallery`, with the files and calibrated input scaling of `models`."""

    def __init__(self, models, gallery):
        self._detector = cv2.FaceDetectorYN.create(str(models.detector.model_path), "", (1, 1), 0.5)
        self._network = cv2.dnn.readNetFromONNX(str(models.network.path))
        self._scaling = np.array(models.network.calibration.scaling, np.float32)
        self._people = []
        embeddings = []
        for person, image in gallery:
            self._people.append(person)
            embeddings.append(self._compute_embedding(image))
        zeros = np.zeros(max(len(embedding) for embedding in embeddings if embedding is not None))
        self._embeddings = np.array([zeros if embedding is None else embedding for embedding in embeddings])

    def predict_person(self, image):
        """Return the person of the most similar gallery image, or None if no face is detected in `image`."""
        embedding = self._compute_embedding(image)
        return None if embedding is None else self._people[(self._embeddings @ embedding).argmax()]

    def _compute_embedding(self, image):
        """Return the L2-normalized embedding of the most central large face, or None if no face is detected."""
        image = to_rgb(image)
        image_size = image.shape[1::-1]
        self._detector.setInputSize(image_size)
        _, detections = self._detector.detect(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
        if detections is None:
            return None
        centers = detections[:, :2] + detections[:, 2:4] / 2
        center_distances = np.linalg.norm(centers - np.divide(image_size, 2), axis=1)
        detection = detections[(center_distances - 0.3 * detections[:, 2]).argmin()]
        # With points as complex numbers, a similarity transform is gain * point + shift.
        landmarks = detection[4:14].reshape(5, 2) @ [1, 1j]
        gain, shift = np.linalg.lstsq(np.column_stack([landmarks, np.ones(5)]), TEMPLATE)[0]
        matrix = np.array([[gain.real, -gain.imag, shift.real], [gain.imag, gain.real, shift.imag]])
        aligned_crop = (cv2.warpAffine(image, matrix, (112, 112)) - self._scaling[0]) / self._scaling[1]
        self._network.setInput(cv2.dnn.blobFromImage(aligned_crop))
        embedding = self._network.forward().ravel()
        return embedding / np.linalg.norm(embedding)
