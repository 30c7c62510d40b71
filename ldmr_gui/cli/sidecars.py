"""`--xmp`: writing predicted labels to XMP sidecar files."""

from collections.abc import Iterable
from pathlib import Path

from ldmr_gui.cli.output import print_warning
from ldmr_gui.gallery.labels import ResolvedLabel
from ldmr_gui.gallery.loader import is_bundled
from ldmr_gui.gallery.manifest import read_manifest
from ldmr_gui.imaging.crops import Crop
from ldmr_gui.utils.errors import InputError


class SidecarWriter:
    """Writes the labels from the gallery in `gallery_directory` to sidecars, provided that `is_enabled` is True.

    `has_failure` is True once any write has failed. If the manifest is unreadable, the user's annotations are unknown,
    so nothing is written.
    """

    def __init__(self, gallery_directory: Path, is_enabled: bool) -> None:
        self.has_failure = False
        self._has_warned_about_demo = False
        self._is_enabled = is_enabled
        if is_enabled:
            try:
                read_manifest(gallery_directory)
            except InputError as error:
                print_warning(f"no sidecars are written, because {error}")
                self.has_failure = True
                self._is_enabled = False

    def write_labels(self, path: Path, labels: Iterable[tuple[Crop, int, ResolvedLabel]]) -> None:
        """Write `labels`, each (crop, page, label), to the sidecar of the image at `path`.

        A prediction below the threshold changes nothing. Regions refer to page 1, so other pages are omitted.
        """
        if not self._is_enabled:
            return
        from ldmr_gui.gallery.sidecar_labels import create_region_update
        from ldmr_gui.io.xmp import update_sidecar

        updates = [
            create_region_update(crop, label)
            for crop, page, label in labels
            if page == 1 and (label.is_match or label.annotation)
        ]
        if not updates:
            return
        if is_bundled(path.parent):
            if not self._has_warned_about_demo:
                print_warning("no sidecars are written beside the bundled demo images")
            self._has_warned_about_demo = True
            return
        try:
            for name in update_sidecar(path, updates).overruled_names:
                print_warning(f"{path}: the prediction {name} was not written, because a decision in XMP overrides it")
        except InputError as error:
            print_warning(f"{path}: {error}")
            self.has_failure = True
