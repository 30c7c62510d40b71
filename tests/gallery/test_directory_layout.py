import pytest

from ldmr_gui.gallery.directory_layout import get_unsorted_reason, map_files_to_people


def create_empty_files(directory, paths):
    for path in paths:
        (directory / path).parent.mkdir(exist_ok=True)
        (directory / path).touch()
    return directory


@pytest.mark.parametrize(
    ("names", "is_unsorted"),
    [
        (["2019", "2020", "misc"], True),
        (["2019-05 Rome", "20200131", "Ada"], True),
        (["100CANON", "101_FUJI"], True),
        (["Holiday 2020", "Camera Roll", "Screenshots"], True),
        (["Italy 2019", "New York (2021)", "Ada"], True),
        (["Person 01", "s2001", "Ada 1815"], False),
        (["Ada", "Ben", "misc"], False),
        (["Billie Holiday", "Tripp", "Misca"], False),
        (["001", "002", "1001", "20191", "s01"], False),
    ],
)
def test_album_directory_names_produce_warning(tmp_path, names, is_unsorted):
    person_by_path, skipped = map_files_to_people(create_empty_files(tmp_path, [f"{name}/1.jpg" for name in names]))
    assert sorted(person_by_path.values()) == sorted(names)
    assert len(skipped) == (1 if is_unsorted else 0)
    assert all("do not look like people" in file.reason for file in skipped)
    assert bool(get_unsorted_reason(tmp_path)) == is_unsorted


@pytest.mark.parametrize(("top_level_count", "is_unsorted"), [(3, False), (30, True)])
def test_directory_is_unsorted_only_with_many_top_level_images(tmp_path, top_level_count, is_unsorted):
    create_empty_files(tmp_path, ["Ada/1.jpg", *(f"IMG_{index}.jpg" for index in range(top_level_count))])
    assert bool(get_unsorted_reason(tmp_path)) == is_unsorted
