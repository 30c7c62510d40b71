"""Tests of reading `.mat` and `.npz` datasets in the layouts that the field publishes."""

import numpy as np
import pytest
from scipy.io import savemat
from scipy.sparse import csc_array

from ldmr_gui import InputError, load_dataset
from ldmr_gui.imaging.pixels import resize_image
from ldmr_gui.io.datasets import array_files, loader

LABELS = np.repeat(np.arange(1, 7), 4)
IS_TRAIN = np.arange(24) % 4 < 2
TEST_ORDER = np.random.default_rng(0).permutation(12)


@pytest.fixture(scope="module")
def faces(demo_faces):
    """Four images of each of six people, with shape (24, 28, 23)."""
    return np.array([resize_image(image, (28, 23)) for index, image in enumerate(demo_faces[0][:42]) if index % 7 < 4])


@pytest.fixture
def save_arrays(tmp_path):
    def save_file(name, arrays):
        path = tmp_path / name
        if path.suffix == ".mat":
            savemat(path, arrays, do_compression=True)
        else:
            np.savez(path, **arrays)
        return path

    return save_file


def flatten_by_columns(images):
    return np.array([image.ravel("F") for image in images], float)


def create_cells(items, shape=-1):
    return np.fromiter(items, object).reshape(shape)


def encode_one_hot(labels):
    return np.eye(6)[labels - 1]


def assert_same_images(images, expected_images):
    """Assert equality up to each image's gain."""
    assert images.shape == expected_images.shape
    assert images.dtype == np.uint8
    for image, expected in zip(images, expected_images, strict=True):
        assert np.corrcoef(image.ravel(), expected.ravel())[0, 1] > 0.999


LAYOUTS = {
    "fea_gnd.mat": lambda faces: {"fea": flatten_by_columns(faces), "gnd": LABELS[:, None] * 1.0},
    "columns_23x28.mat": lambda faces: {"X": flatten_by_columns(faces).T / 255, "Y": LABELS},
    "row_major.mat": lambda faces: {"a": faces.reshape(24, -1), "b": LABELS, "size": [28, 23]},
    "unit_norm.mat": lambda faces: {
        "DAT": (rows := flatten_by_columns(faces)).T / np.linalg.norm(rows, axis=1),
        "H": encode_one_hot(LABELS).T,
    },
    "sparse.mat": lambda faces: {"X": csc_array(flatten_by_columns(faces)), "Y": csc_array(encode_one_hot(LABELS))},
    "stack.mat": lambda faces: {"I": np.moveaxis(faces, 0, -1), "ids": LABELS, "pose": np.arange(24) % 4},
    "cells.mat": lambda faces: {"images": create_cells(faces), "labels": create_cells(LABELS)},
    "person_cells.mat": lambda faces: {"data": create_cells(flatten_by_columns(faces).reshape(6, 4, -1).mT)},
    "person_stacks.mat": lambda faces: {"data": create_cells(np.moveaxis(faces.reshape(6, 4, 28, 23), 1, -1))},
    "nested_cells.mat": lambda faces: {"data": create_cells(map(create_cells, faces.reshape(6, 4, 28, 23)))},
    "struct.mat": lambda faces: {"db": {"X": flatten_by_columns(faces).T, "y": LABELS, "name": "ORL"}},
    "struct_array.mat": lambda faces: {
        "db": np.array(list(zip(faces, LABELS, strict=True)), [("img", object), ("id", object)])
    },
    "label_column.mat": lambda faces: {"data": np.column_stack([flatten_by_columns(faces), LABELS])},
    "with_features.mat": lambda faces: {
        "fea": flatten_by_columns(faces),
        "pca": np.random.default_rng(0).normal(size=(24, 100)),
        "gnd": LABELS,
    },
    "stack.npz": lambda faces: {"images": faces / 255, "data": faces.reshape(24, -1) / 255, "target": LABELS},
    "channel_first.npz": lambda faces: {"arr_0": faces[:, None] / 127.5 - 1, "arr_1": LABELS},
    "transposed.npz": lambda faces: {"x": faces.mT.astype(np.uint16) * 257, "y": LABELS},
    "with_pickle.npz": lambda faces: {"x": faces, "y": LABELS, "info": np.array({"source": "ORL"}), "empty": np.eye(0)},
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_layout_is_inferred(faces, save_arrays, name):
    path = save_arrays(name, LAYOUTS[name](faces))
    dataset = load_dataset(str(path))

    assert_same_images(dataset.images, faces)
    assert dataset.labels.tolist() == LABELS.tolist()
    assert dataset.test_images is None
    assert np.array_equal(load_dataset(path, **vars(dataset.options)).images, dataset.images)


@pytest.mark.parametrize("suffix", [".mat", ".npz"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("is_color", [False, True])
def test_square_images_are_upright_in_either_pixel_order(faces, save_arrays, suffix, order, is_color):
    images = np.array([resize_image(face, (24, 24)) for face in faces])
    if is_color:
        images = (images[..., None] * [1, 0.8, 0.6]).astype(np.uint8)
    names = [f"Person {label * 5}" for label in LABELS]
    rows = np.array([image.ravel(order) for image in images], float)
    dataset = load_dataset(save_arrays(f"faces{suffix}", {"X": rows, "names": names}))

    assert np.array_equal(dataset.images, images)
    assert dataset.labels.tolist() == names


@pytest.mark.parametrize(
    "names",
    [
        ("NewTrain_DAT", "trainlabels", "NewTest_DAT", "testlabels"),
        ("training_feats", "H_train", "testing_feats", "H_test"),
        ("tr_dat", "trls", "tt_dat", "ttls"),
        ("Xtr", "Ytr", "Xte", "Yte"),
        ("gallery", "gallery_ids", "probes", "probe_ids"),
        ("fea", "gnd", "fea_test", "gnd_test"),
        ("Xa", "ya", "Xb", "yb"),
        ("A", "u", "B", "v"),
    ],
    ids=lambda names: names[0],
)
def test_training_and_test_arrays_of_equal_size_are_paired(faces, save_arrays, names):
    test_faces, test_labels = faces[~IS_TRAIN][TEST_ORDER], LABELS[~IS_TRAIN][TEST_ORDER]
    values = (
        flatten_by_columns(faces[IS_TRAIN]).T,
        LABELS[IS_TRAIN] - 1,
        flatten_by_columns(test_faces).T,
        test_labels - 1,
    )
    arrays = dict(zip(names, values, strict=True))
    has_role_names = names[0] not in ("Xa", "A")
    dataset = load_dataset(save_arrays("split.mat", dict(reversed(arrays.items())) if has_role_names else arrays))

    assert np.array_equal(dataset.images, faces[IS_TRAIN])
    assert np.array_equal(dataset.test_images, test_faces)
    assert dataset.labels.tolist() == (LABELS[IS_TRAIN] - 1).tolist()
    assert dataset.test_labels.tolist() == (test_labels - 1).tolist()
    assert any("test_images=" in warning for warning in dataset.warnings) != has_role_names


@pytest.mark.parametrize(
    "create_arrays",
    [
        lambda faces: {
            "fea": flatten_by_columns(faces),
            "gnd": LABELS,
            "trainIdx": np.flatnonzero(IS_TRAIN) + 1,
            "testIdx": np.flatnonzero(~IS_TRAIN) + 1,
        },
        lambda faces: {
            "fea": flatten_by_columns(faces),
            "gnd": LABELS,
            "trainIdx": np.flatnonzero(IS_TRAIN),
            "testIdx": np.flatnonzero(~IS_TRAIN),
        },
        lambda faces: {"fea": flatten_by_columns(faces), "gnd": LABELS, "is_test": ~IS_TRAIN},
        lambda faces: {
            "Train": {"X": faces[IS_TRAIN], "y": encode_one_hot(LABELS[IS_TRAIN])},
            "Test": {"X": faces[~IS_TRAIN], "y": LABELS[~IS_TRAIN]},
        },
    ],
    ids=["indices", "zero-based indices", "mask", "structs"],
)
def test_other_split_layouts_are_honored(faces, save_arrays, create_arrays):
    path = save_arrays("split.mat", create_arrays(faces))
    for dataset in load_dataset(path), load_dataset(path, **vars(load_dataset(path).options)):
        assert np.array_equal(dataset.images, faces[IS_TRAIN])
        assert np.array_equal(dataset.test_images, faces[~IS_TRAIN])
        assert dataset.labels.tolist() == dataset.test_labels.tolist() == LABELS[IS_TRAIN].tolist()


@pytest.mark.parametrize(
    ("create_arrays", "expected_message", "options"),
    [
        (lambda faces: {"faces": flatten_by_columns(faces).T}, r"people=.*faces \(644x24\)", {"people": 6}),
        (lambda faces: {"I": faces.reshape(6, 4, 28, 23).transpose(2, 3, 1, 0)}, "people=", {"people": 6}),
        (lambda faces: {"Y": flatten_by_columns(faces).reshape(6, 4, -1).T}, "people=", {"people": 6}),
        (lambda faces: {"I": create_cells(faces, (6, 4))}, "6x4 cells", {"people": 6}),
        (lambda faces: {"X": faces, "a": LABELS, "b": np.arange(24) % 4}, "a, b. Select with labels=", {"labels": "a"}),
        (lambda faces: {"X": faces, "dark": faces // 2, "y": LABELS}, "X, dark. Select with images=", {"images": "X"}),
        (
            lambda faces: {"train": faces, "test1": faces // 2, "test2": faces // 3, "y": LABELS},
            "test1, test2. Select with test_images=",
            {"test_images": "test2"},
        ),
    ],
)
def test_ambiguity_names_option_that_settles_it(faces, save_arrays, create_arrays, expected_message, options):
    path = save_arrays("faces.mat", create_arrays(faces))
    with pytest.raises(InputError, match=expected_message):
        load_dataset(path)
    dataset = load_dataset(path, **options)
    assert np.array_equal(dataset.images, faces)
    assert dataset.labels.tolist() == LABELS.tolist()


def test_features_are_refused_unless_shape_is_given(faces, save_arrays):
    features = faces.reshape(24, -1) @ np.random.default_rng(0).normal(size=(644, 256))
    path = save_arrays("randomfaces.mat", {"featureMat": features.T, "labelMat": encode_one_hot(LABELS).T})
    with pytest.raises(InputError, match=r"256 values .* features.* shape=.* 16x16"):
        load_dataset(path)
    with pytest.raises(InputError, match=r"shape= must match the 256 values .* got 10x10"):
        load_dataset(path, shape=(10, 10))
    assert "does not look like images" in load_dataset(path, shape=(16, 16)).warnings[0]


def test_explicit_shape_and_pixel_order_are_obeyed(faces, save_arrays):
    path = save_arrays("faces.mat", LAYOUTS["fea_gnd.mat"](faces))
    sideways_dataset = load_dataset(path, shape=(23, 28))

    assert np.array_equal(load_dataset(path, shape=(28, 23)).images, faces)
    assert np.array_equal(load_dataset(path, pixel_order="rows").images, faces.mT)
    assert np.array_equal(sideways_dataset.images, faces.mT)
    assert "try 28x23" in sideways_dataset.warnings[0]


def test_invalid_and_resized_images_are_reported(faces, save_arrays):
    cells = create_cells([np.full((28, 23), np.nan), resize_image(faces[1], (40, 30)), *faces[2:]])
    dataset = load_dataset(save_arrays("faces.mat", {"images": cells, "labels": LABELS}))

    assert np.array_equal(dataset.images[1:], faces[2:])
    assert dataset.labels.tolist() == LABELS[1:].tolist()
    assert ["NaN" in dataset.warnings[0], "resized to 28x23" in dataset.warnings[1]] == [True, True]


def test_unusable_test_array_is_reported(faces, save_arrays):
    dataset = load_dataset(save_arrays("faces.npz", {"X_train": faces, "class_index": LABELS, "X_test": faces[:5]}))
    assert dataset.test_images is None
    assert "No test set is read from X_test" in dataset.warnings[0]


def test_pickled_array_is_not_loaded(faces, save_arrays, tmp_path):
    marker_path = tmp_path / "unpickled"

    class MarkerWriter:
        def __reduce__(self):
            return marker_path.touch, ()

    with pytest.raises(InputError, match=r"never read.*: labels\."):
        load_dataset(save_arrays("faces.npz", {"images": faces, "labels": np.array([MarkerWriter()] * 24)}))
    assert not marker_path.exists()


def test_unreadable_file_is_refused_with_cause(faces, save_arrays, tmp_path):
    for name, content, expected_message in [
        ("new.mat", b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM", r"7\.3 .*'-v7'"),
        ("truncated.mat", save_arrays("a.mat", {"x": faces, "y": LABELS}).read_bytes()[:999], "damaged"),
        ("empty.mat", b"", "damaged"),
        ("truncated.npz", save_arrays("a.npz", {"x": faces, "y": LABELS}).read_bytes()[:999], "damaged"),
        ("faces.csv", b"1,2", r"\.mat or \.npz"),
    ]:
        (tmp_path / name).write_bytes(content)
        with pytest.raises(InputError, match=expected_message):
            load_dataset(tmp_path / name)


def test_size_limits_apply_after_decompression(faces, save_arrays, tmp_path, monkeypatch):
    monkeypatch.setattr(array_files, "MAX_DATASET_BYTES", 100_000)
    monkeypatch.setattr(loader, "MAX_DATASET_IMAGES", 23)
    np.savez_compressed(tmp_path / "zeros.npz", x=np.zeros(20_000))
    for path in tmp_path / "zeros.npz", save_arrays("zeros.mat", {"x": np.zeros(20_000)}):
        with pytest.raises(InputError, match="GB of data, and the limit is"):
            load_dataset(path)
    with pytest.raises(InputError, match="24 images, and the limit is 23"):
        load_dataset(save_arrays("faces.npz", {"x": faces, "y": LABELS}))


@pytest.mark.parametrize(
    "options", [{"shape": "28x23"}, {"shape": (0, 3)}, {"pixel_order": "F"}, {"people": 1}, {"images": "absent"}]
)
def test_invalid_option_is_refused_by_name(faces, save_arrays, options):
    with pytest.raises(InputError, match=f"{next(iter(options))}.* got"):
        load_dataset(save_arrays("faces.npz", {"x": faces, "y": LABELS}), **options)


@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("shape", [(28, 23), (24, 24)])
def test_flattened_test_images_are_oriented_like_a_training_stack(faces, save_arrays, shape, order):
    images = np.array([resize_image(face, shape) for face in faces])
    rows = np.array([image.ravel(order) for image in images[~IS_TRAIN]])
    path = save_arrays(
        "mixed.mat",
        {"train": images[IS_TRAIN], "train_labels": LABELS[IS_TRAIN], "test": rows, "test_labels": LABELS[~IS_TRAIN]},
    )
    dataset = load_dataset(path)
    for loaded in dataset, load_dataset(path, shape=shape), load_dataset(path, **vars(dataset.options)):
        assert np.array_equal(loaded.images, images[IS_TRAIN])
        assert np.array_equal(loaded.test_images, images[~IS_TRAIN])


def test_unlabeled_samples_do_not_count_as_a_person(faces, save_arrays):
    labels = np.where(np.arange(len(LABELS)) == 5, np.nan, LABELS)
    dataset = load_dataset(save_arrays("partial.mat", {"fea": flatten_by_columns(faces), "gnd": labels}))
    assert "of 6 people" in dataset.description
