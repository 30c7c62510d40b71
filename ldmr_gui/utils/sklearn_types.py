"""The parts of the estimator API that need scikit-learn's own types. Only a process that uses it imports this."""

from sklearn import exceptions
from sklearn.utils import ClassifierTags, InputTags, Tags, TargetTags

from ldmr_gui.utils.errors import InputError


class NotFittedError(InputError, exceptions.NotFittedError):
    """An estimator was used before `fit`."""


def create_classifier_tags(requires_labels: bool) -> Tags:
    """Return the tags of a classifier of images."""
    return Tags(
        estimator_type="classifier",
        target_tags=TargetTags(required=requires_labels),
        classifier_tags=ClassifierTags(poor_score=True),  # on scikit-learn's test data, which are not images
        input_tags=InputTags(three_d_array=True),
    )
