"""Fixtures shared by all test packages."""

import gc
import os
import shutil
import time
from contextlib import closing
from pathlib import Path
from weakref import WeakKeyDictionary

os.environ.setdefault("QT_QPA_PLATFORM", "offscreen")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

import numpy as np
import pytest
from hub import MockHubServer
from result_cache import ResultCache, compute_key

from ldmr_gui import Models
from ldmr_gui.classifiers.robust.classifier import RobustLDMR
from ldmr_gui.classifiers.robust.descriptors import DESCRIPTOR_EXTRACTOR
from ldmr_gui.detection.backends import HaarBackend, YuNetBackend
from ldmr_gui.embedding.onnx_network import OnnxNetwork
from ldmr_gui.face_analysis import calibration_fit, quality, templates
from ldmr_gui.inference import graph_rewrite
from ldmr_gui.io.images import read_picture
from ldmr_gui.utils.paths import DEMO_GALLERY_DIRECTORY, DEMO_PROBES_DIRECTORY

UNCACHED_PACKAGES = {"detection", "embedding", "fitting", "inference"}


def pytest_collection_finish():
    gc.freeze()  # garbage collections skip the imported modules and the collected tests


def _redirect_home(home, monkeypatch):
    for kind in ("cache", "config", "data"):
        monkeypatch.setenv(f"XDG_{kind.upper()}_HOME", str(home / kind))
        monkeypatch.setattr(f"platformdirs.user_{kind}_path", lambda app, kind=kind, **_: home / kind / app)
    return home


@pytest.fixture(scope="session", autouse=True)
def session_home_directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as monkeypatch:
        yield _redirect_home(tmp_path_factory.mktemp("home"), monkeypatch)


@pytest.fixture(autouse=True)
def home_directory(tmp_path_factory, monkeypatch):
    """Isolate each test from the user's settings, caches and trash."""
    return _redirect_home(tmp_path_factory.mktemp("home"), monkeypatch)


@pytest.fixture(scope="session", autouse=True)
def result_cache(tmp_path_factory):
    """Run each model once per input in the whole test run, although every test starts with an empty disk cache."""
    directory = tmp_path_factory.getbasetemp()
    cache = ResultCache((directory.parent if "PYTEST_XDIST_WORKER" in os.environ else directory) / "results.sqlite")
    initialize_backend = YuNetBackend.__init__

    def initialize_with_key(backend, weights):
        initialize_backend(backend, weights)
        backend.key = compute_key(np.frombuffer(weights, np.uint8))

    def list_embedding_inputs(network, face, alignment, is_mirrored=False):
        return [network.key, face.gray, face.chroma, alignment, is_mirrored]

    with closing(cache), pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setattr(YuNetBackend, "__init__", initialize_with_key)
        for owner, name, list_inputs in [
            (HaarBackend, "detect_candidates", lambda _, image: [image]),
            (YuNetBackend, "detect_candidates", lambda backend, image: [backend.key, image]),
            (templates, "compute_embedding", list_embedding_inputs),
            (quality, "measure_quality", lambda image: [image]),
            (type(DESCRIPTOR_EXTRACTOR), "extract_features", lambda _, face: [face.tight]),
            (graph_rewrite, "rewrite_model", lambda model, directory: [np.frombuffer(model, np.uint8), directory]),
            (calibration_fit, "calibrate_on_demo_faces", lambda network, _: [network.key]),
        ]:
            monkeypatch.setattr(owner, name, cache.memoize_function(getattr(owner, name), list_inputs))
        yield cache


@pytest.fixture(autouse=True)
def result_cache_bypass(request, result_cache):
    """Run the real models in the packages that test them."""
    result_cache.is_enabled = request.path.parent.name not in UNCACHED_PACKAGES
    yield
    result_cache.is_enabled = True


@pytest.fixture
def prediction_cache(result_cache, monkeypatch):
    """Predict each face once per gallery and parameter set with robust LDMR. Full results are always computed."""

    key_by_index = WeakKeyDictionary()

    def get_gallery_key(gallery):
        if gallery.index not in key_by_index:
            face_values = (value for face in gallery.faces for value in (face.gray, face.crop, face.landmarks))
            key_by_index[gallery.index] = compute_key(gallery.people, gallery.index.class_indices, *face_values)
        return key_by_index[gallery.index]

    def memoize_method(method):
        def predict_cached(classifier, faces):
            classifier._require_fit()
            fit_key = compute_key(method.__name__, classifier.get_params(), get_gallery_key(classifier._gallery))
            keys = [compute_key(fit_key, face.gray, face.crop, face.landmarks) for face in faces]
            return result_cache.get_results(
                keys, lambda indices: method(classifier, [faces[index] for index in indices])
            )

        return predict_cached

    for name in ("predict_faces", "predict_people"):
        monkeypatch.setattr(RobustLDMR, name, memoize_method(getattr(RobustLDMR, name)))


@pytest.fixture(scope="session")
def shared_data_directory():
    directory = Path(os.environ.get("LDMR_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not directory.is_dir():
        pytest.skip("needs the public datasets and models; set LDMR_TEST_DATA to their directory")
    return directory


def _read_labeled_images(directory):
    paths = sorted(directory.glob("*/*.png"))
    return np.array([read_picture(path) for path in paths]), [path.parent.name for path in paths]


@pytest.fixture(scope="session")
def demo_faces():
    """Return the demo gallery's (images, people): 7 images of each of 40 people, sorted by person."""
    return _read_labeled_images(DEMO_GALLERY_DIRECTORY)


@pytest.fixture(scope="session")
def demo_probes():
    """Return the demo probes' (images, people): up to 3 images of each person."""
    return _read_labeled_images(DEMO_PROBES_DIRECTORY)


@pytest.fixture
def count_embeddings(monkeypatch, result_cache):
    """`count_embeddings(function)` returns how many times a network runs during the call."""
    call_count = 0
    original_run = OnnxNetwork.run

    def run_and_count(*arguments, **keyword_arguments):
        nonlocal call_count
        call_count += 1
        return original_run(*arguments, **keyword_arguments)

    def count_network_runs(function):
        nonlocal call_count
        call_count = 0
        with monkeypatch.context() as cache_patch:
            cache_patch.setattr(result_cache, "is_enabled", False)
            function()
        return call_count

    monkeypatch.setattr(OnnxNetwork, "run", run_and_count)
    return count_network_runs


@pytest.fixture
def small_gallery(tmp_path):
    """Return a writable gallery directory with the first five demo people."""
    for person_directory in sorted(DEMO_GALLERY_DIRECTORY.iterdir())[:5]:
        shutil.copytree(person_directory, tmp_path / "gallery" / person_directory.name)
    return tmp_path / "gallery"


class FakeVideoCapture:
    """A `cv2.VideoCapture` that returns `frames` in order, and then repeats the last.

    A frame of None is a failed read. If `frames` itself is None, the device fails to open.
    """

    def __init__(self, frames):
        self.frames = frames
        self.reads = 0
        self.released = False

    def isOpened(self):
        return self.frames is not None

    def set(self, *_):
        return True

    def read(self):
        time.sleep(0.01)
        image = self.frames[min(self.reads, len(self.frames) - 1)]
        self.reads += 1
        return image is not None, image

    def release(self):
        self.released = True


@pytest.fixture
def install_fake_camera(monkeypatch):
    """`install_fake_camera(frames)` patches `cv2.VideoCapture`, and returns the `FakeVideoCapture` that it opens."""

    def install_camera(frames):
        capture = FakeVideoCapture(frames)
        monkeypatch.setattr("cv2.VideoCapture", lambda *_: capture)
        return capture

    return install_camera


@pytest.fixture
def model_hub(monkeypatch):
    hub = MockHubServer(monkeypatch)
    yield hub
    hub.close()


@pytest.fixture(scope="session")
def yunet_path(shared_data_directory):
    return shared_data_directory / "face_detection_yunet_2023mar.onnx"


@pytest.fixture(scope="session")
def real_models(shared_data_directory, yunet_path):
    return Models.load(yunet_path, shared_data_directory / "sface.onnx")
