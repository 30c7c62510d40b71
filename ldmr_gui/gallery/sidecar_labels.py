"""Converting resolved labels to sidecar updates, which distinguish the user's decisions from predictions."""

from ldmr_gui.gallery.labels import ResolvedLabel
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.io.xmp_regions import ANY_NAME, RegionUpdate


def create_region_update(crop: Crop, label: ResolvedLabel) -> RegionUpdate:
    """Return the update that stores `label` for the face at `crop`.

    A rejection removes only the rejected name, so a label that was confirmed in another gallery is kept.
    """
    annotation = label.annotation
    if annotation and annotation.label:
        return RegionUpdate(crop, annotation.label)
    if annotation and annotation.overrides_prediction(None):
        return RegionUpdate(crop, "", rejected_names=(ANY_NAME,))
    rejected_names = annotation.rejected_people if annotation else ()
    return RegionUpdate(crop, label.person or None, is_prediction=label.is_match, rejected_names=rejected_names)
