"""The reason why a face is not matched."""

from ldmr_gui.classifiers.result import Verdict
from ldmr_gui.face_analysis.fitted_parameters import load_fitted_parameters
from ldmr_gui.face_analysis.quality import get_quality
from ldmr_gui.imaging.illumination import compute_uniform_mask
from ldmr_gui.recognition.explanation import Explanation
from ldmr_gui.utils.text import truncate_text

MAX_NAME_LENGTH = 20
MAX_UNIFORM_FRACTION = 0.4


def describe_rejection(explanation: Explanation, threshold: float, has_own_confidence: bool) -> str:
    """Return a short reason why the confidence of `explanation` is below `threshold`.

    `has_own_confidence` is False for a method that reports the default method's confidence in its prediction.
    """
    result = explanation.result
    if len(result.ranked_indices) > 1 and result.untied_confidence > result.confidence:
        verdict = Verdict.from_confidence(result.untied_confidence, threshold)
        if verdict is not Verdict.NO_MATCH and result.confidence < 0.9 * result.untied_confidence:
            first_name, second_name = (truncate_text(name, MAX_NAME_LENGTH) for name in result.ranking[:2])
            return f"Tie between {first_name} and {second_name}"
    quality = get_quality(explanation.face)
    is_blurred = quality.sharpness < load_fitted_parameters().quality_thresholds.min_sharpness
    # Blur raises the estimated occlusion, and a solid block lowers the sharpness.
    is_mostly_uniform = compute_uniform_mask(explanation.face.tight).mean() > MAX_UNIFORM_FRACTION
    if is_mostly_uniform or (quality.heavy_occlusion and not is_blurred):
        return "Low quality: too little of a face is visible"
    if is_blurred:
        return "Low quality: blurred"
    return "No enrolled person is similar enough" if has_own_confidence else "The default method does not confirm it"
