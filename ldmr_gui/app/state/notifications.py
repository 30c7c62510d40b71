"""Notifications for the user, which any component can post."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from PySide6.QtCore import QObject, Signal

from ldmr_gui.io.file_listing import SkippedFile

MAX_LISTED_FILES = 4


@dataclass(frozen=True)
class Notification:
    """A message for the window's banner, with one button for each (label, callback) in `actions`."""

    text: str
    actions: Sequence[tuple[str, Callable[[], object]]] = ()
    is_warning: bool = False
    should_restore: Callable[[], bool] | None = None
    """Returns whether the cause still holds. While it does, the notification outlasts tab changes, and reappears
    when the one that replaced it is dismissed. Once it does not, the notification is dismissed."""

    @property
    def is_ongoing(self) -> bool:
        return bool(self.should_restore and self.should_restore())


class NotificationCenter(QObject):
    """Relays notifications to the window's banner."""

    posted = Signal(object)
    withdrawn = Signal(object)
    face_models_recommended = Signal()

    def post_info(self, text: str) -> None:
        self.posted.emit(Notification(text))

    def post_warning(self, text: str) -> None:
        self.posted.emit(Notification(text, is_warning=True))

    def post_summary(self, success_text: str, skipped_files: Sequence[SkippedFile]) -> None:
        """Post `success_text`. If there are `skipped_files`, post it as a warning that lists the first few."""
        file_list = "; ".join(f"{file.path.name} ({file.reason})" for file in skipped_files[:MAX_LISTED_FILES])
        remainder = (
            f"; and {len(skipped_files) - MAX_LISTED_FILES:,} more" if len(skipped_files) > MAX_LISTED_FILES else ""
        )
        text = f"{success_text} Skipped: {file_list}{remainder}." if skipped_files else success_text
        self.posted.emit(Notification(text.strip(), is_warning=bool(skipped_files)))
