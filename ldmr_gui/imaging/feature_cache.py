"""The features that have been computed from each face's pixels, held in memory for the lifetime of those pixels."""

import weakref
from collections.abc import Hashable
from functools import partial
from typing import NamedTuple, Protocol

import numpy as np

from ldmr_gui.utils.array_types import GrayImage, ImageArray


class FeatureSource(Protocol):
    """Every field of a `Face` that its features may depend on. The arrays must be immutable."""

    @property
    def gray(self) -> GrayImage: ...

    @property
    def chroma(self) -> ImageArray | None: ...

    @property
    def crop(self) -> Hashable: ...

    @property
    def landmarks(self) -> Hashable: ...


class _CacheEntry(NamedTuple):
    features_by_key: dict[str, np.ndarray]
    pixel_references: list[weakref.ref[np.ndarray]]
    """Their callbacks evict this entry before the `id` of a pixel array can be reused."""


class FeatureCache:
    """Feature arrays, keyed by the identity of a face's pixel arrays and the values of its crop and landmarks.

    A lookup reads no pixels. It is thread-safe because each access is one atomic dictionary operation. A lock could
    deadlock, since the garbage collector may run an eviction callback in the thread that holds it.
    """

    def __init__(self) -> None:
        self._entries: dict[Hashable, _CacheEntry] = {}

    def get_features(self, face: FeatureSource, feature_key: str) -> np.ndarray | None:
        """Return the array that is stored for `face` under `feature_key`, or None."""
        entry = self._entries.get(_create_entry_key(face))
        return entry.features_by_key.get(feature_key) if entry else None

    def get_all_features(self, face: FeatureSource) -> dict[str, np.ndarray]:
        """Return a snapshot of the arrays that are stored for `face`, by feature key."""
        entry = self._entries.get(_create_entry_key(face))
        return entry.features_by_key.copy() if entry else {}

    def store_features(self, face: FeatureSource, feature_key: str, features: np.ndarray) -> np.ndarray:
        """Make `features` read-only and store it, unless `feature_key` has an array already. Return the stored array.

        `features` must not be a view of the face's pixels, because that reference would prevent eviction.
        """
        entry_key = _create_entry_key(face)
        entry = self._entries.get(entry_key)
        if entry is None:
            evict_entry = partial(self._entries.pop, entry_key)  # the callback's argument is the default of `pop`
            references = [weakref.ref(plane, evict_entry) for plane in (face.gray, face.chroma) if plane is not None]
            entry = self._entries.setdefault(entry_key, _CacheEntry({}, references))
        features.setflags(write=False)
        return entry.features_by_key.setdefault(feature_key, features)


def _create_entry_key(face: FeatureSource) -> Hashable:
    return id(face.gray), id(face.chroma), face.crop, face.landmarks


FEATURE_CACHE = FeatureCache()
