import numpy as np
import pytest
from scenes import compose_photo, create_portrait, save_image

from ldmr_gui.face_analysis.extraction import Preparer, read_image_id
from ldmr_gui.face_analysis.models import Models
from ldmr_gui.gallery.annotations import Annotation, Annotations
from ldmr_gui.gallery.cache import FaceCache
from ldmr_gui.gallery.indexer import open_indexer
from ldmr_gui.gallery.scanning import scan_images
from ldmr_gui.imaging.crops import FULL_IMAGE_CROP, Crop
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.utils.paths import get_cache_directory
from ldmr_gui.utils.progress import NULL_PROGRESS

CORNER_CROP = Crop(0.12, 0.2, 0.2, 0.3)


@pytest.fixture
def paths(tmp_path):
    """A portrait, a text file and a photo without a face."""
    text_path = tmp_path / "text.png"
    text_path.write_text("not an image")
    return [
        save_image(create_portrait(1, 1), tmp_path / "portrait.png"),
        text_path,
        save_image(compose_photo(), tmp_path / "background.png"),
    ]


@pytest.fixture
def decoded_paths(monkeypatch):
    """The files from which faces were extracted without the cache."""
    recorded_paths = []
    prepare_file = Preparer.prepare_file

    def record_path(extractor, path, *arguments, **keyword_arguments):
        recorded_paths.append(path)
        return prepare_file(extractor, path, *arguments, **keyword_arguments)

    monkeypatch.setattr(Preparer, "prepare_file", record_path)
    return recorded_paths


def scan_without_cache(paths, annotations=None, **options):
    return list(scan_images(paths, Preparer(Models()), annotations, **options))


def scan_with_cache(paths, annotations=None, **options):
    with open_indexer(FaceCache(paths[0].parent), NULL_PROGRESS) as cache:
        return scan_without_cache(paths, annotations, cache=cache, **options)


def test_scan_without_cache_preserves_order_and_stores_nothing(paths):
    results = scan_without_cache(paths)

    assert [result.path for result in results] == paths
    assert len(results[0].faces) == 1
    assert isinstance(results[1], SkippedFile)
    assert results[2].faces == ()
    assert not list(get_cache_directory().rglob("*.sqlite"))


def test_scan_with_cache_yields_unreadable_files_first_and_identical_faces(paths):
    expected = scan_without_cache(paths)

    results = scan_with_cache(paths)

    assert [result.path for result in results] == [paths[1], paths[0], paths[2]]
    assert results[0] == expected[1]
    assert results[1].crops == expected[0].crops
    np.testing.assert_array_equal(results[1].faces[0].pixels, expected[0].faces[0].pixels)


def test_scan_with_cache_decodes_only_modified_files(paths, decoded_paths):
    scan_with_cache(paths)
    decoded_paths.clear()
    save_image(create_portrait(2, 1), paths[2])

    scan_with_cache(paths)

    assert decoded_paths == [paths[2]]


def test_checkpoint_saves_cache_before_scan_ends(paths, decoded_paths, tmp_path):
    with open_indexer(FaceCache(tmp_path), NULL_PROGRESS, checkpoint_interval=1) as cache:
        results = scan_images([paths[0], paths[2]], Preparer(Models()), cache=cache)
        assert [next(results).path, next(results).path] == [paths[0], paths[2]]
        decoded_paths.clear()

        (result,) = scan_with_cache(paths[:1])

    assert len(result.faces) == 1
    assert decoded_paths == []


@pytest.mark.parametrize("scan", [scan_without_cache, scan_with_cache])
def test_scan_appends_annotated_faces_that_detection_misses(paths, scan):
    annotations = Annotations(
        [
            Annotation(read_image_id(paths[0]), CORNER_CROP, "Ada"),
            Annotation(read_image_id(paths[2]), FULL_IMAGE_CROP, "Ben"),
        ]
    )

    portrait_result, background_result = scan([paths[0], paths[2]], annotations)

    assert portrait_result.crops[1:] == (CORNER_CROP,)
    assert portrait_result.manual_face_count == 1
    assert background_result.crops == (FULL_IMAGE_CROP,)


@pytest.mark.parametrize("scan", [scan_without_cache, scan_with_cache])
def test_manual_crop_replaces_detection(paths, scan):
    (result,) = scan(paths[:1], manual_crops={paths[0]: CORNER_CROP})

    assert result.crops == (CORNER_CROP,)
