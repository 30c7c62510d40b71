"""The user's splits, merges and removals in the unlabeled clusters of each gallery."""

from pathlib import Path

from PySide6.QtCore import QObject, Signal

from ldmr_gui.recognition.cluster_overrides import ClusterOverrides

_NO_OVERRIDES: ClusterOverrides = {}


class ClusterEditsModel(QObject):
    """Holds the cluster overrides by gallery directory, so that they are saved without creating the Photos tab."""

    changed = Signal()

    def __init__(self, parent: QObject) -> None:
        super().__init__(parent)
        self._overrides_by_directory: dict[Path | None, ClusterOverrides] = {}

    def get_overrides(self, gallery_directory: Path | None) -> ClusterOverrides:
        """Return the overrides of `gallery_directory`, as the same object until they are replaced."""
        return self._overrides_by_directory.get(gallery_directory, _NO_OVERRIDES)

    def set_overrides(self, gallery_directory: Path | None, overrides: ClusterOverrides) -> None:
        self._overrides_by_directory[gallery_directory] = overrides
        self.changed.emit()
