"""Time clustering and labeling in the Photos tab: xvfb-run -a python benchmarks/clustering.py NETWORK

The embeddings are synthetic, so this measures time and memory, but not accuracy. It excludes detection and embedding,
whose results the application caches.
"""

import argparse
from pathlib import Path

import harness  # isort: skip
import numpy as np
from scenes import create_portrait, save_image

from ldmr_gui.app.main import start_application
from ldmr_gui.app.photos import model as photos_model
from ldmr_gui.app.review.confirm_dialog import ConfirmPredictionsDialog
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.face_analysis.quality import QUALITY_EXTRACTOR
from ldmr_gui.face_analysis.templates import TemplateExtractor
from ldmr_gui.gallery.operations import set_photo_directories
from ldmr_gui.gallery.photo_collection import PhotoCollection
from ldmr_gui.gallery.transaction import run_transaction
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.imaging.face import Face, crop_face
from ldmr_gui.imaging.feature_cache import FEATURE_CACHE
from ldmr_gui.numerics.linalg import l2_normalize

SINGLETON_FRACTION = 0.25  # The fraction of the faces whose person appears only once.
NOISE_SCALE = 0.9  # The norm of an embedding's noise, relative to that of its person's centroid.
SCROLL_SECONDS = 2


def create_synthetic_collection(face_count, models, directory, rng):
    """Return a `PhotoCollection` of `face_count` faces whose features are already cached.

    Face counts follow Zipf's law, as in a family album: the k-th person has 1/k as many as the first. Each face has
    its own copy of the pixels, so that memory use is realistic.
    """
    extractor = TemplateExtractor(models)
    person_count = face_count // 40
    paths = [save_image(create_portrait(person, 1), directory / f"{person}.jpg") for person in range(1, 41)]
    demo_faces = [crop_face(create_portrait(person, 1), Crop(0.5, 0.5, 0.3, 0.45)) for person in range(1, 41)]
    embedding = extractor.get_embedding(demo_faces[0])._replace(norm=models.network.similarity.reference_norm)
    embedding_size = len(embedding.vector)
    frequencies = 1 / np.arange(1, person_count + 1)
    centroids = rng.normal(size=(person_count, embedding_size))
    person_indices = rng.choice(person_count, face_count, p=frequencies / frequencies.sum()).tolist()
    collection = PhotoCollection()
    for face_index, person_index in enumerate(person_indices):
        centroid = rng.normal(size=embedding_size) if rng.random() < SINGLETON_FRACTION else centroids[person_index]
        vector = embedding.norm * l2_normalize(centroid + NOISE_SCALE * rng.normal(size=embedding_size))
        source = demo_faces[person_index % 40]
        path = paths[person_index % 40]
        face = Face(
            source.gray.copy(), source.chroma.copy(), source.crop, path=path, image_id=f"{face_index}-synthetic"
        )
        quality = source.get_features(QUALITY_EXTRACTOR)
        FEATURE_CACHE.store_features(face, QUALITY_EXTRACTOR.get_cache_key(face), quality)
        for embedder in extractor.initial_embedder, extractor.refined_embedder:
            features = embedding._replace(vector=vector).to_array()
            FEATURE_CACHE.store_features(face, embedder.get_cache_key(face), features)
        collection.faces.append(face)
        collection.paths_by_image_id[face.image_id] = [path]
    return collection


def time_action(title, action):
    print(f"{title}: {harness.run_until_idle(window, action)}")


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("network", type=Path, metavar="NETWORK", help="an ONNX face network, for its embedding size")
parser.add_argument("--faces", type=int, default=20_000)
options = parser.parse_args()

models = Models.load(face_network=options.network)
gallery_directory = harness.TEMP_DIRECTORY / "gallery"
photo_directory = harness.TEMP_DIRECTORY / "photos"
gallery_directory.mkdir()
run_transaction(gallery_directory, lambda transaction: set_photo_directories(transaction, [photo_directory]))
collection = create_synthetic_collection(options.faces, models, photo_directory, np.random.default_rng(0))
photos_model.read_photos = lambda *_: collection

window = start_application(gallery_directory)
harness.run_until_idle(window, lambda: window.context.gallery_model.set_models(models))
time_action(f"Clustering {options.faces:,} faces", window.show_photos_tab)
tab = window.show_photos_tab()
review_actions = tab.page.review_actions
clusters = tab.model.partition.clusters
print(f"{len(clusters):,} clusters, the largest with {len(clusters[0]):,} faces")

scroll_bar = tab.page.grid_view.verticalScrollBar()
scroll_timing = harness.run_until_idle(
    window,
    on_tick=lambda seconds: scroll_bar.setValue(int(seconds / SCROLL_SECONDS * scroll_bar.maximum())),
    min_seconds=SCROLL_SECONDS,
)
print(f"Scrolling to the end: stall {scroll_timing.stall_ms:.0f} ms")
time_action("Labeling the largest cluster", lambda: review_actions.label_selection("First"))
time_action("Undoing the label", window.context.undo_history.undo_action.trigger)
tab.page.grid_view.select_keys(clusters[0][:1])
time_action("Labeling one of its faces", lambda: review_actions.label_selection("First"))
suggestion_count = len(tab.model.partition.suggested_labels)
time_action(f"Previewing {suggestion_count:,} suggestions", review_actions.accept_confident_action.trigger)
time_action("Confirming the suggestions", window.findChild(ConfirmPredictionsDialog).accept)
time_action("Labeling the next cluster", lambda: review_actions.label_selection("Second"))
print(f"Peak memory: {harness.get_peak_memory_gb():.2f} GB")
window.shut_down()
