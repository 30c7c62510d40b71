"""Open-set identification scenarios: a gallery, and genuine and impostor probes, under one condition."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from ldmr_gui.fitting.corpus import Corpus, create_rng
from ldmr_gui.fitting.datasets import Datasets, DatasetSplit
from ldmr_gui.imaging.degradations import Degradation
from ldmr_gui.imaging.face import Face

PROBE_DEGRADATIONS = {
    "lfw": ("none", "mask", "sunglasses", "block", "large block", "painted block", "blur", "low resolution"),
    "orl": ("none", "mask", "sunglasses", "block", "large block", "painted block", "low resolution"),
    "yale": ("none", "block", "large block"),
    "webcam": ("none", "mask", "painted block"),
}
MUTUAL_DEGRADATIONS = {
    "lfw": ("blur", "low resolution", "poor exposure"),
    "orl": ("blur", "low resolution"),
    "yale": ("low resolution",),
    "webcam": ("blur",),
}
"""These degrade the gallery as well as the probes."""
SHARED_ACCESSORIES = {
    "lfw": ("headwear", "headwear", "sunglasses", "mask"),
    "orl": ("headwear", "sunglasses", "mask"),
    "webcam": ("headwear", "sunglasses"),
}
"""Every probe wears the same one, and so do some of the enrolled people."""
DISTRACTOR_COUNTS = 130, 600
MAX_GALLERY_COUNT = 10  # for each condition and gallery size
GENUINE_PROBE_COUNT = 40
IMPOSTOR_PROBE_COUNT = 90
DEMOGRAPHIC_GALLERY_SIZE = 20


@dataclass(frozen=True)
class Scenario:
    """A gallery and its genuine and impostor probes."""

    condition: str
    """Scenarios with the same condition share a false positive identification rate."""
    gallery: Sequence[Face]
    probes: Sequence[Face]

    @property
    def person_count(self) -> int:
        return len({face.person for face in self.gallery})


def generate_scenarios(corpus: Corpus, datasets: Datasets) -> Iterator[Scenario]:
    """Yield every scenario of the fit, in a reproducible order."""
    for name, split in datasets.splits.items():
        yield from _generate_split_scenarios(corpus, name, split)
    yield from _generate_large_scenarios(corpus, datasets)
    yield from _generate_demographic_scenarios(corpus, datasets)
    non_faces = corpus.get_faces(datasets.non_faces)
    for name in "orl", "yale", "lfw":
        gallery = corpus.get_faces(datasets.splits[name].gallery)
        yield Scenario("non-faces", gallery, non_faces)
        yield Scenario("non-faces", gallery[:8], non_faces[::2])
        yield Scenario("enrolled non-faces", gallery[:30] + non_faces[:15], non_faces[15::2])


def _generate_split_scenarios(corpus: Corpus, name: str, split: DatasetSplit) -> Iterator[Scenario]:
    gallery = corpus.get_faces(split.gallery)
    for degradation in map(Degradation, PROBE_DEGRADATIONS[name]):
        probes = corpus.get_faces(split.probes, degradation, step=1 if degradation is Degradation.NONE else 2)
        yield from _sample_scenarios(f"{name}, {degradation}", gallery, probes)
    for degradation in map(Degradation, MUTUAL_DEGRADATIONS[name]):
        probes = corpus.get_faces(split.probes, degradation, step=2)
        yield from _sample_scenarios(
            f"{name}, mutual {degradation}", corpus.get_faces(split.gallery, degradation), probes
        )
    for index, degradation in enumerate(map(Degradation, SHARED_ACCESSORIES.get(name, ()))):
        seed = int(create_rng(name, index).integers(1 << 30))
        accessory_gallery = corpus.get_faces(split.gallery, degradation, seed, step=2)
        probes = corpus.get_faces(split.probes, degradation, seed, step=2)
        yield from _sample_scenarios(f"{name}, shared {degradation}", gallery, probes, accessory_gallery)


def _sample_scenarios(
    condition: str, gallery: Sequence[Face], probes: Sequence[Face], accessory_gallery: Sequence[Face] = ()
) -> Iterator[Scenario]:
    """Yield galleries of one person, three and half of them. A quarter are enrolled from `accessory_gallery`."""
    rng = create_rng(condition, len(probes))
    people = sorted({face.person for face in gallery})
    for size in sorted({1, 3, len(people) // 2}):
        groups = rng.permutation(people)[: len(people) // size * size].reshape(-1, size)[:MAX_GALLERY_COUNT].tolist()
        for group in groups:
            faces = [face for face in accessory_gallery if face.person in group[::4]]
            wearers = {face.person for face in faces}
            faces += [face for face in gallery if face.person in group and face.person not in wearers]
            if rng.random() < 0.2:  # one image of each person
                faces = list({face.person: face for face in faces}.values())
            yield Scenario(condition, faces, _sample_probes(probes, set(group), 1 / len(groups), rng))


def _generate_large_scenarios(corpus: Corpus, datasets: Datasets) -> Iterator[Scenario]:
    split = datasets.splits["lfw"]
    for degradation in map(Degradation, ("none", "mask", "sunglasses", "block", "painted block", "blur")):
        probes = corpus.get_faces(split.probes, degradation, step=2) + corpus.get_faces(datasets.impostors, degradation)
        for distractor_count, image_step in zip(DISTRACTOR_COUNTS, (1, 4), strict=True):
            gallery = (
                corpus.get_faces(split.gallery, step=image_step)
                + corpus.get_faces(datasets.distractors)[:distractor_count]
            )
            yield Scenario(f"large gallery, {degradation}", gallery, probes)


def _generate_demographic_scenarios(corpus: Corpus, datasets: Datasets) -> Iterator[Scenario]:
    """Yield scenarios whose gallery and impostors belong to the same demographic group.

    Each person has one image, so a genuine probe is a degraded copy. Genuine probes keep the fit from rejecting the
    whole group.
    """
    for image_set in datasets.demographics:
        rng = create_rng(image_set.name)
        faces = corpus.get_faces(image_set)
        probes = corpus.get_faces(image_set, Degradation.POOR_EXPOSURE, step=5)
        for size in 2, DEMOGRAPHIC_GALLERY_SIZE, DEMOGRAPHIC_GALLERY_SIZE:
            shuffled = [faces[index] for index in rng.permutation(len(faces)).tolist()]
            people = {face.person for face in shuffled[:size]}
            yield Scenario(
                image_set.name, shuffled[:size], shuffled[size:] + [face for face in probes if face.person in people]
            )


def _sample_probes(probes: Sequence[Face], people: set[str], fraction: float, rng: np.random.Generator) -> list[Face]:
    """Sample `fraction` of `GENUINE_PROBE_COUNT` probes of `people`, and of `IMPOSTOR_PROBE_COUNT` of others."""
    shuffled = [probes[index] for index in rng.permutation(len(probes)).tolist()]
    genuine_probes = [face for face in shuffled if face.person in people][: round(fraction * GENUINE_PROBE_COUNT)]
    return (
        genuine_probes
        + [face for face in shuffled if face.person not in people][: round(fraction * IMPOSTOR_PROBE_COUNT)]
    )
