"""The optional step after removing a person or a photo directory: withdrawing this app's sidecar regions."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from ldmr_gui.app.state.context import AppContext
from ldmr_gui.gallery.sidecar_withdrawal import withdraw_directory_regions
from ldmr_gui.io.file_listing import SkippedFile
from ldmr_gui.utils.text import format_count


def create_withdrawal_callback(
    context: AppContext, directories: Sequence[Path], person: str | None = None
) -> Callable[[str], None]:
    """Return a `GalleryEdit.on_finished` callback that runs `withdraw_directory_regions` if the edit succeeded."""

    def post_result(result: tuple[int, list[SkippedFile]]) -> None:
        region_count, failures = result
        text = (
            f"Deleted {format_count(region_count, 'label')} from XMP sidecars. Undo does not change the sidecars."
            if region_count
            else "No label was deleted from XMP sidecars."
        )
        if region_count or failures:  # Otherwise, the edit's own message stays visible.
            context.notifications.post_summary(text, failures)
        context.gallery_model.sidecars_changed.emit()

    def submit_withdrawal(error_message: str) -> None:
        if not error_message:
            context.gallery_editor.write_worker.submit_job(
                partial(withdraw_directory_regions, directories, person), post_result
            )

    return submit_withdrawal
