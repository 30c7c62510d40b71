"""Selection of a dataset's training and test arrays, and of their labels, whatever their names."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from ldmr_gui.io.datasets.array_files import ArrayFile
from ldmr_gui.io.datasets.labeled_arrays import (
    LabeledSamples,
    decode_labels,
    group_by_cell,
    group_by_count,
    list_samples,
    split_label_column,
)
from ldmr_gui.io.datasets.options import DatasetOptions, OptionNames
from ldmr_gui.io.datasets.pixel_layout import has_image_structure
from ldmr_gui.utils.errors import InputError

MAX_EXPANDED_CELLS = 4  # a longer cell array holds people or images, not splits or views

_ROLE_PATTERNS = {
    "train": r"train|gallery|enrol|\b(trn?|gal|dict(ionary)?)\b|^tr|tr$",
    "test": r"test|probe|query|\b(te|ts|tt|tst)\b|^t[tse](?![mx])|^[a-z]t[tse]$",
    "validation": r"valid|\b(val|dev)\b",
}
_LABEL_PATTERN = r"gnd|truth|lab|lbl|target|class|subj|person|people|ident|\b(ids?|[yhl]|yt[a-z]+)\b|ls$"
_INDEX_PATTERN = r"idx|ind(ex|ices|s)?\b|mask|split|fold|\bis\b"
_ATTRIBUTE_PATTERN = r"gender|sex|pose|illum|light|expr|session|camera|\bage\b|file|path|size|shape|" + _INDEX_PATTERN


class ArraySelector:
    """Selects the training and the test samples of `file`. `warnings` receives each assumption that it makes."""

    def __init__(self, file: ArrayFile, options: DatasetOptions, option_names: OptionNames) -> None:
        self.warnings: list[str] = []
        self._file = file
        self._options = options
        self._option_names = option_names
        self._arrays = expand_short_cells(file)
        for option in "images", "labels", "test_images", "test_labels":
            name = getattr(options, option)
            if name is not None and name not in self._arrays:
                self._raise_error(f"{option_names[option]} must name an array of {file.path.name}, got {name!r}.")
        decoded_labels = {name: decode_labels(array) for name, array in self._arrays.items()}
        self._labels_by_name = {name: labels for name, labels in decoded_labels.items() if labels is not None}

    def select_split(self) -> tuple[LabeledSamples, LabeledSamples | None]:
        """Return the training samples, and the test samples if the file has a split."""
        options = self._options
        train_name, test_name = options.images, options.test_images
        if train_name is None:
            train_name, test_name = self._infer_image_names()
        train = self._attach_labels(train_name, options.labels, "labels")
        if test_name is None and options.images is None:
            test_name = self._select_index_name("test", len(train.labels))
        if test_name is None:
            unused_names = [name for name in self._file.arrays if _infer_role(name) == "test"]
            if unused_names and options.images is None and _infer_role(train_name) != "test":
                self.warnings.append(
                    f"No test set is read from {', '.join(unused_names)}, which do not hold images with their labels. "
                    f"{self._option_names['test_images']} and {self._option_names['test_labels']} select one."
                )
            if options.test_labels:
                self._raise_error(f"{self._option_names['test_labels']} needs {self._option_names['test_images']}.")
            return train, None
        if test_name in self._labels_by_name:
            return self._split_by_indices(train, test_name)
        return train, self._attach_labels(test_name, options.test_labels, "test_labels")

    def _raise_error(self, message: str) -> NoReturn:
        raise InputError(f"{message} {self._file.describe_contents()}")

    def _raise_ambiguity(self, description: str, names: Sequence[str], *options: str) -> NoReturn:
        option_text = " and ".join(self._option_names[option] for option in options)
        self._raise_error(
            f"{self._file.path.name} has several {description}: {', '.join(names)}. Select with {option_text}."
        )

    def _infer_image_names(self) -> tuple[str, str | None]:
        """Return the names of the training images, and of the test images or None."""
        test_name = self._options.test_images
        samples_by_name = {name: self._list_readings(name) for name in self._arrays if name != test_name}
        candidates = [readings[0] for readings in samples_by_name.values() if readings]
        ranks = [(has_image_structure(candidate.samples), bool(candidate.labels_name)) for candidate in candidates]
        candidates = [candidate for candidate, rank in zip(candidates, ranks, strict=True) if rank == max(ranks)]
        names = [candidate.images_name for candidate in _drop_copies(candidates)]
        if not names:
            self._raise_error(
                f"{self._file.path.name} has no array of images with one label for each. If the images are sorted by "
                f"person, or one axis is the person, set {self._option_names['people']} to the number of people."
            )
        if len(names) == 1 and test_name is None:
            return names[0], None
        other_names = [name for name in names if _infer_role(name) is None]
        train_names = [name for name in names if _infer_role(name) == "train"]
        test_names = [test_name] if test_name else [name for name in names if _infer_role(name) == "test"]
        if len(names) == len(other_names) == 2 and not test_names and self._have_own_labels(*names):
            self.warnings.append(
                f"The names do not tell which array is the test set, so {names[0]} is enrolled and {names[1]} is "
                f"tested. {self._option_names['images']} and {self._option_names['test_images']} select others."
            )
            return names[0], names[1]
        if not test_names and len(train_names) == 1:
            test_names = [name for name in other_names if self._have_own_labels(train_names[0], name)]
            test_names = test_names or [name for name in names if _infer_role(name) == "validation"]
        train_names = train_names or other_names
        if len(train_names) != 1:
            self._raise_ambiguity("arrays of images", names, "images")
        if len(test_names) > 1:
            self._raise_ambiguity("test sets", test_names, "test_images")
        unused_names = [name for name in names if name not in (*train_names, *test_names)]
        if unused_names:
            self.warnings.append(f"These arrays of images are not used: {', '.join(unused_names)}.")
        return train_names[0], test_names[0] if test_names else None

    def _have_own_labels(self, *names: str) -> bool:
        """Return whether the image arrays `names` have different label arrays, unlike two versions of one set."""
        label_names = [self._list_readings(name)[0].labels_name or name for name in names]
        return len(set(label_names)) == len(names) or len(self._list_readings(names[0])) == len(names)

    def _list_readings(self, name: str, labels_name: str | None = None) -> list[LabeledSamples]:
        """Return the equally plausible ways to label the array `name`, the one with the most similar name first."""
        array = self._arrays[name]
        if name in self._labels_by_name:
            return []
        if self._options.people and not labels_name:
            readings = group_by_count(name, array, self._options.people)
            return [reading for reading in readings if has_image_structure(reading.samples)] or readings
        explicit_names = {self._options.labels, self._options.test_labels}
        readings = []
        for candidate_name in [labels_name] if labels_name else self._labels_by_name:
            labels = self._labels_by_name[candidate_name]
            is_plausible = len(np.unique(labels)) > 1 and not _is_index_name(candidate_name)
            samples = list_samples(array, len(labels)) if is_plausible or candidate_name in explicit_names else None
            if samples:
                is_one_hot = self._arrays[candidate_name].ndim == 2
                readings.append(LabeledSamples(name, samples, labels, candidate_name, is_one_hot))
        if not readings and not labels_name:
            return list(filter(None, [group_by_cell(name, array) or split_label_column(name, array)]))
        best_rank = max(map(_rank_labels, readings), default=None)
        readings = [reading for reading in readings if _rank_labels(reading) == best_rank]
        return sorted(readings, key=lambda reading: -_compare_names(name, reading.labels_name or ""))

    def _attach_labels(self, name: str, labels_name: str | None, labels_option: str) -> LabeledSamples:
        """Return the samples of the array `name`, with the labels in `labels_name` or else the inferred ones."""
        option_name = self._option_names[labels_option]
        if labels_name and labels_name not in self._labels_by_name:
            self._raise_error(f"{option_name} must name integers, strings or a one-hot matrix, got {labels_name!r}.")
        readings = self._list_readings(name, labels_name)
        if not readings:
            self._raise_error(
                f"{name} in {self._file.path.name} does not hold one image for each label"
                + (f" in {labels_name}." if labels_name else f". Set {option_name} or {self._option_names['people']}.")
            )
        paired_reading = self._pair_by_order(name, readings) if readings[1:] and readings[0].labels_name else None
        if paired_reading:
            return paired_reading
        if not all(_is_same_partition(readings[0], reading) for reading in readings[1:]):
            if not readings[0].labels_name:
                self._raise_error(f"{name} can be divided into {self._options.people} people along several axes.")
            label_names = [reading.labels_name or "" for reading in readings]
            self._raise_ambiguity(f"label arrays for {name}", label_names, labels_option)
        return readings[0]

    def _pair_by_order(self, name: str, readings: Sequence[LabeledSamples]) -> LabeledSamples | None:
        """Return the reading of `name` if there are as many image arrays as label arrays, and None otherwise.

        The arrays are paired by the similarity of their names if that is one to one, and else in stored order.
        """
        label_names = {reading.labels_name for reading in readings}
        readings_by_name = {other_name: self._list_readings(other_name) for other_name in self._arrays}
        first_label_by_name = {
            other_name: other_readings[0].labels_name
            for other_name, other_readings in readings_by_name.items()
            if {reading.labels_name for reading in other_readings} == label_names
        }
        if len(first_label_by_name) != len(label_names):
            return None
        if set(first_label_by_name.values()) == label_names:
            return readings[0]
        stored_names = [label_name for label_name in self._arrays if label_name in label_names]
        labels_name = stored_names[list(first_label_by_name).index(name)]
        return next(reading for reading in readings if reading.labels_name == labels_name)

    def _select_index_name(self, role: str, sample_count: int) -> str | None:
        """Return the name of the vector that selects the samples of `role`, or None if there is none."""
        names = [
            name
            for name in self._labels_by_name
            if _infer_role(name) == role
            and self._decode_indices(name, sample_count) is not None
            and (_matches_name(_INDEX_PATTERN, name) or not _matches_name(_LABEL_PATTERN, name))
        ]
        if len(names) > 1 and role == "test":
            self._raise_ambiguity("test sets", names, "test_images")
        return names[0] if len(names) == 1 else None

    def _decode_indices(self, name: str, sample_count: int) -> NDArray[Any] | None:
        """Return the zero-based indices in a mask or an index vector. Otherwise None."""
        values = self._labels_by_name[name]
        if values.dtype.kind == "U" or self._arrays[name].ndim != 1:
            return None
        if len(values) == sample_count and set(values.tolist()) == {0, 1}:
            return np.flatnonzero(values)
        indices = values - self._infer_index_base(name, sample_count)
        is_valid = len(np.unique(indices)) == len(indices) < sample_count
        return indices if is_valid and 0 <= indices.min() <= indices.max() < sample_count else None

    def _infer_index_base(self, name: str, sample_count: int) -> int:
        """Return 0 or 1, from the range of the index vectors if it reaches an end, or else by the format."""
        names = filter(_is_index_name, self._labels_by_name) if _is_index_name(name) else [name]
        vectors = [vector for vector in map(self._labels_by_name.__getitem__, names) if len(vector) < sample_count]
        values = {value for vector in vectors for value in vector.tolist()}
        if (0 in values) == (sample_count in values):
            return int(self._file.is_matlab)
        return int(sample_count in values)

    def _split_by_indices(self, labeled: LabeledSamples, test_name: str) -> tuple[LabeledSamples, LabeledSamples]:
        sample_count = len(labeled.labels)
        test_indices = self._decode_indices(test_name, sample_count)
        if test_indices is None:
            self._raise_error(
                f"{self._option_names['test_images']} must name images, or distinct indices into the "
                f"{sample_count:,} samples of {labeled.images_name}, got {test_name!r}."
            )
        train_name = self._select_index_name("train", sample_count)
        train_indices = self._decode_indices(train_name, sample_count) if train_name else None
        if train_indices is None:
            train_indices = np.setdiff1d(np.arange(sample_count), test_indices)
        train, test = (
            labeled._replace(samples=[labeled.samples[index] for index in indices], labels=labeled.labels[indices])
            for indices in (train_indices, test_indices)
        )
        return train, test._replace(images_name=test_name, labels_name=None)


def expand_short_cells(file: ArrayFile) -> dict[str, NDArray[Any]]:
    """Return the arrays of `file`, and each cell of a short cell array as "name{1}", "name{2}" and so on."""
    arrays = dict(file.arrays)
    for name, array in file.arrays.items():
        if array.dtype == object and array.size <= MAX_EXPANDED_CELLS:
            cells = enumerate(array.ravel("F"), 1)
            arrays |= {f"{name}{{{position}}}": cell for position, cell in cells if cell.size}
    return arrays


def _matches_name(pattern: str, name: str) -> bool:
    """Search for `pattern` in the lowercase words of `name`, such as "new train dat" for "NewTrain_DAT"."""
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return bool(re.search(pattern, " ".join(words).lower()))


def _infer_role(name: str) -> str | None:
    """Return "train", "test" or "validation" if `name` implies exactly one of them."""
    roles = [role for role, pattern in _ROLE_PATTERNS.items() if _matches_name(pattern, name)]
    return roles[0] if len(roles) == 1 else None


def _is_index_name(name: str) -> bool:
    """Return whether `name`, such as "testIdx", implies a vector that selects samples."""
    return bool(_infer_role(name)) and _matches_name(_INDEX_PATTERN, name) and not _matches_name(_LABEL_PATTERN, name)


def _rank_labels(reading: LabeledSamples) -> tuple[bool, ...]:
    """Return a key that is highest for the labels that most probably are the identities of the images."""
    name = reading.labels_name or ""
    image_role, label_role = _infer_role(reading.images_name), _infer_role(name)
    return (
        label_role in (image_role, None),
        not _matches_name(_ATTRIBUTE_PATTERN, name),
        label_role == image_role,
        _matches_name(_LABEL_PATTERN, name),
        len(np.unique(reading.labels)) < len(reading.labels),
    )


def _compare_names(first: str, second: str) -> float:
    """Return a similarity for which a common last character, as in "Xa" and "ya", counts most."""
    return (first[-1:].lower() == second[-1:].lower()) + SequenceMatcher(None, first.lower(), second.lower()).ratio()


def _is_same_partition(first: LabeledSamples, second: LabeledSamples) -> bool:
    """Return whether both have the same groups of samples, as a label vector and its one-hot matrix do."""
    if len(first.labels) != len(second.labels):
        return False
    pairs = set(zip(first.labels.tolist(), second.labels.tolist(), strict=True))
    return len(pairs) == len(np.unique(first.labels)) == len(np.unique(second.labels))


def _drop_copies(candidates: Sequence[LabeledSamples]) -> list[LabeledSamples]:
    """Return `candidates` without those that hold an earlier one's pixels in another layout. A stack is preferred."""
    candidate_by_content: dict[tuple[int, bytes], LabeledSamples] = {}
    for candidate in candidates:
        end_samples = (np.sort(candidate.samples[index], axis=None).astype(np.float32) for index in (0, -1))
        key = len(candidate.samples), b"".join(sample.tobytes() for sample in end_samples)
        if key not in candidate_by_content or candidate.samples[0].ndim > candidate_by_content[key].samples[0].ndim:
            candidate_by_content[key] = candidate
    return list(candidate_by_content.values())
