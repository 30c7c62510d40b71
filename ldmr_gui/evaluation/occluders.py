"""The occluders of an experiment, and their scaling to a target occlusion ratio."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from ldmr_gui.imaging.occlusion import Occlusion, OcclusionRatioCalculator
from ldmr_gui.utils.array_types import ImageArray

CANDIDATE_SCALES = np.geomspace(1, 16, 17).tolist()
BISECTION_STEP_COUNT = 9


@dataclass(frozen=True, eq=False)
class Occluder:
    """The kind of occlusion that is applied to the test faces."""

    name: str
    """A key of `defaults.OCCLUDER_DESCRIPTIONS`."""
    image: ImageArray | None = field(default=None, repr=False)
    """The block's fill, if `name` is "picture"."""
    occlusions: Sequence[Occlusion] = ()
    """The user's occlusions, if `name` is "painted"."""
    source_path: str = ""
    """The path of `image`, for reports."""


class OcclusionScaler:
    """Scales fixed-position occlusions, such as a mask, about their center to reach a target occlusion ratio."""

    def __init__(self, occlusions: Sequence[Occlusion]) -> None:
        self._occlusions = tuple(occlusions)
        self.unscaled_occlusion_ratio = round(OcclusionRatioCalculator().compute_ratio(occlusions), 2)
        corners = np.clip([occlusion.get_bounds() for occlusion in occlusions], 0, 1).reshape(-1, 2)
        self._center = (corners.min(0) + corners.max(0)) / 2
        self._ratios_by_scale: dict[float, float] = {}
        self._occlusions_by_ratio: dict[float, tuple[Occlusion, ...] | None] = {
            self.unscaled_occlusion_ratio: self._occlusions
        }

    def scale_to_ratio(self, occlusion_ratio: float) -> tuple[Occlusion, ...] | None:
        """Return the occlusions scaled to `occlusion_ratio`, or None if no scale reaches it.

        Sunglasses, for example, cannot reach a high ratio, because their lenses move apart as they grow.
        """
        if occlusion_ratio not in self._occlusions_by_ratio:
            self._occlusions_by_ratio[occlusion_ratio] = self._bisect_scale(occlusion_ratio)
        return self._occlusions_by_ratio[occlusion_ratio]

    def _bisect_scale(self, target_ratio: float) -> tuple[Occlusion, ...] | None:
        """Return the occlusions at the smallest scale that reaches `target_ratio`, or None if there is none."""
        high = next((scale for scale in CANDIDATE_SCALES if self._compute_occlusion_ratio(scale) >= target_ratio), None)
        if high is None:
            return None
        low = 0.0
        for _ in range(BISECTION_STEP_COUNT):
            middle = (low + high) / 2
            if self._compute_occlusion_ratio(middle) < target_ratio:
                low = middle
            else:
                high = middle
        return self._scale_occlusions(high)

    def _compute_occlusion_ratio(self, scale: float) -> float:
        if scale not in self._ratios_by_scale:
            self._ratios_by_scale[scale] = OcclusionRatioCalculator().compute_ratio(self._scale_occlusions(scale))
        return self._ratios_by_scale[scale]

    def _scale_occlusions(self, scale: float) -> tuple[Occlusion, ...]:
        return tuple(
            occlusion.apply_transform(np.full(2, scale), (1 - scale) * self._center) for occlusion in self._occlusions
        )
