"""Occluded test faces. They are deterministic, so every method is evaluated on the same images."""

from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from ldmr_gui.evaluation.defaults import OCCLUDER_DESCRIPTIONS
from ldmr_gui.evaluation.occluders import Occluder, OcclusionScaler
from ldmr_gui.evaluation.splits import GallerySplit
from ldmr_gui.imaging.crops import FACE_SHAPE
from ldmr_gui.imaging.eye_positions import estimate_eye_position
from ldmr_gui.imaging.face import Face
from ldmr_gui.imaging.fills import BUILTIN_FILLS, get_builtin_fill
from ldmr_gui.imaging.occlusion import Occlusion, create_block, occlude_face
from ldmr_gui.imaging.occlusion_templates import ACCESSORY_EXTENTS, create_accessory
from ldmr_gui.imaging.pixels import resize_image
from ldmr_gui.utils.array_types import ImageArray
from ldmr_gui.utils.errors import InputError

MAX_CACHED_FACES = 3000  # about 100 MB


class OccludedTestSet:
    """The test faces of one split, which it can occlude at any occlusion ratio in [0, 1].

    Each face has one random block position, derived from `seed`, for all ratios.
    """

    def __init__(self, split: GallerySplit, occluder: Occluder, seed: int) -> None:
        self.split = split
        self.occluder = occluder
        self.seed = seed
        self.test_faces = split.test_faces
        rng = np.random.default_rng([seed, 1])
        self._block_positions = rng.random((len(self.test_faces), 2))
        self._scaler: OcclusionScaler | None = None
        self._fills = [get_builtin_fill("black")] * len(self.test_faces)
        if occluder.name in ACCESSORY_EXTENTS:
            self._scaler = OcclusionScaler(
                [create_accessory(occluder.name, estimate_eye_position(split.gallery_faces))]
            )
        elif occluder.name == "painted":
            self._scaler = OcclusionScaler(occluder.occlusions) if occluder.occlusions else None
            if not self.unscaled_occlusion_ratio:
                raise InputError("Nothing is painted on the face. Paint in the Identify tab, then run this again.")
        else:
            self._fills = list(self._create_block_fills(rng))

    @property
    def occluder_description(self) -> str:
        return OCCLUDER_DESCRIPTIONS[self.occluder.name]

    @property
    def unscaled_occlusion_ratio(self) -> float | None:
        """The occlusion ratio of an accessory or a painted occlusion at its original size. None for a block."""
        return self._scaler.unscaled_occlusion_ratio if self._scaler else None

    def format_occlusion(self, occlusion_ratio: float) -> str:
        """Return a phrase for titles, such as "30% occluded by a black block"."""
        return f"{occlusion_ratio:.0%} occluded by {self.occluder_description}" if occlusion_ratio else "unoccluded"

    def filter_reachable_ratios(self, occlusion_ratios: Iterable[float]) -> list[float]:
        """Return the `occlusion_ratios` that the occluder can be scaled to. A block reaches all of them."""
        return [
            ratio
            for ratio in occlusion_ratios
            if not ratio or not self._scaler or self._scaler.scale_to_ratio(ratio) is not None
        ]

    def get_occlusions(self, index: int, occlusion_ratio: float) -> Sequence[Occlusion]:
        """Return the occlusions of the test face at `index`. Raises `InputError` if the ratio is unreachable."""
        if not occlusion_ratio:
            return ()
        if not self._scaler:
            x, y = self._block_positions[index]
            return (create_block(occlusion_ratio, self.get_block_fill(index), (x, y)),)
        occlusions = self._scaler.scale_to_ratio(occlusion_ratio)
        if occlusions is None:
            raise InputError(
                f"No size of {self.occluder_description} occludes {occlusion_ratio:.0%} of the face. "
                "Choose a lower occlusion ratio."
            )
        return occlusions

    def get_block_fill(self, index: int) -> ImageArray:
        """Return the fill image of the block on the test face at `index`. It is black for a non-block occluder."""
        return self._fills[index]

    def create_occluded_face(self, index: int, occlusion_ratio: float) -> Face:
        """Return the test face at `index`, occluded at `occlusion_ratio`."""
        return occlude_face(self.test_faces[index], self.get_occlusions(index, occlusion_ratio))

    def iter_occluded_faces(self, occlusion_ratio: float) -> Iterator[Face]:
        """Return a lazy iterator over all test faces, occluded at `occlusion_ratio`."""
        return (self.create_occluded_face(index, occlusion_ratio) for index in range(len(self.test_faces)))

    def _create_block_fills(self, rng: np.random.Generator) -> Iterable[ImageArray]:
        """Return a fill image per test face. The "face" occluder uses a random gallery face of another person."""
        name = self.occluder.name
        image = self.occluder.image
        if name == "face":
            gallery_faces = self.split.gallery_faces
            gallery_people = np.array([face.person for face in gallery_faces])
            return (
                gallery_faces[rng.choice(np.flatnonzero(gallery_people != test_face.person))].tight
                for test_face in self.test_faces
            )
        if name in BUILTIN_FILLS:
            return [get_builtin_fill(name)] * len(self.test_faces)
        if image is None:
            raise InputError("Choose an image to occlude the faces with.")
        return [resize_image(image, (2 * FACE_SHAPE[0], 2 * FACE_SHAPE[0]))] * len(self.test_faces)


class OccludedFaceCache:
    """Gives every method the same `Face` objects, so that they share embeddings. It holds `MAX_CACHED_FACES`."""

    def __init__(self) -> None:
        self._faces: dict[tuple[OccludedTestSet, float, int], Face] = {}

    def iter_faces(self, test_set: OccludedTestSet, occlusion_ratio: float) -> Iterator[Face]:
        """Yield the faces of `test_set.iter_occluded_faces`."""
        for index in range(len(test_set.test_faces)):
            key = test_set, occlusion_ratio, index
            face = self._faces.get(key) or test_set.create_occluded_face(index, occlusion_ratio)
            if len(self._faces) < MAX_CACHED_FACES:
                self._faces[key] = face
            yield face


def summarize_test_sets(test_sets: Sequence[OccludedTestSet]) -> str:
    """Return a summary such as "80 probes, 200 in the gallery, seed 0"."""

    def format_range(counts: Sequence[int]) -> str:
        low = min(counts)
        high = max(counts)
        return f"{low:,}" if low == high else f"{low:,} to {high:,}"

    test_count_text = format_range([len(test_set.test_faces) for test_set in test_sets])
    gallery_count_text = format_range([len(test_set.split.gallery_faces) for test_set in test_sets])
    seeds = sorted({test_set.seed for test_set in test_sets})
    seed_text = f"seed {seeds[0]}" if len(seeds) == 1 else f"{len(seeds)} splits from seed {seeds[0]}"
    return f"{test_count_text} probes, {gallery_count_text} in the gallery, {seed_text}"
