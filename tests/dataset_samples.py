"""A small dataset in the layout of the sparse-coding papers, shared by the GUI and CLI tests."""

import numpy as np
from scipy.io import savemat

from ldmr_gui.imaging.pixels import resize_image


def create_split_arrays(demo_faces, person_count=4):
    """Return five training and two test images of each person, as columns of 28 x 23 column-major pixels."""
    images = demo_faces[0][: 7 * person_count]
    columns = np.array([resize_image(image, (28, 23)).ravel("F") for image in images], float).T
    person_indices, positions = np.divmod(np.arange(len(images)), 7)
    is_train = positions < 5
    return {
        "NewTrain_DAT": columns[:, is_train],
        "trainlabels": person_indices[is_train] + 1,
        "NewTest_DAT": columns[:, ~is_train],
        "testlabels": person_indices[~is_train] + 1,
    }


def save_mat(path, arrays):
    savemat(path, arrays)
    return path
