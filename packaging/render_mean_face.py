"""Average the demo faces, aligned by YuNet, into resources/mean-face.png: python packaging/render_mean_face.py YUNET"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image

from ldmr_gui import Preparer
from ldmr_gui.detection.face_detector import FaceDetector
from ldmr_gui.detection.framing import Framing
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, RESOURCES_DIRECTORY

preparer = Preparer(Models(FaceDetector(Path(sys.argv[1]))), Framing.PHOTOS)
images = preparer.prepare(sorted(DEMO_GALLERY_DIRECTORY.glob("*/*.png")))
faces = [image.faces[0].gray for image in images if image.faces]
mean_face = np.mean(faces, 0)
symmetric_face = (mean_face + mean_face[:, ::-1]) / 2
Image.fromarray(np.uint8(symmetric_face)).save(RESOURCES_DIRECTORY / "mean-face.png")
