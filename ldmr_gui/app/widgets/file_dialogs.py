"""File dialogs, and the export of figures and other files."""

import mimetypes
from collections.abc import Callable, Iterable
from pathlib import Path

from PySide6.QtCore import QMimeData, Qt
from PySide6.QtWidgets import QFileDialog, QMainWindow, QWidget

from ldmr_gui.app.widgets.factories import create_action
from ldmr_gui.app.widgets.figure_export import FIGURE_SUFFIXES, render_figure
from ldmr_gui.app.widgets.message_boxes import create_message_box
from ldmr_gui.io.images import IMAGE_SUFFIXES
from ldmr_gui.io.video_formats import VIDEO_SUFFIXES
from ldmr_gui.utils.atomic_files import create_file, iter_unused_paths
from ldmr_gui.utils.errors import describe_error


def format_file_filter(description: str, suffixes: Iterable[str]) -> str:
    """Return a name filter with `suffixes` in both cases: GTK's dialog is case-sensitive, and cameras write ".JPG"."""
    return f"{description} ({' '.join(f'*{suffix} *{suffix.upper()}' for suffix in sorted(suffixes))});;All files (*)"


IMAGE_FILTER = format_file_filter("Images", IMAGE_SUFFIXES)

_last_directory = Path.home()


def _record_selected_path(selected_file: str) -> Path | None:
    """Return `selected_file` as a path, or None if it is empty. The next dialog opens in its directory."""
    global _last_directory
    if not selected_file:
        return None
    _last_directory = Path(selected_file).parent
    return Path(selected_file)


def prompt_directory(parent: QWidget, title: str) -> Path | None:
    """Prompt for an existing directory. Return None if the user cancels."""
    return _record_selected_path(QFileDialog.getExistingDirectory(parent, title, str(_last_directory)))


def prompt_new_directory(parent: QWidget, title: str, default_name: str) -> Path | None:
    """Prompt for the path of a directory to create. Return None if the user cancels."""
    default_path = str(next(iter_unused_paths(_last_directory / default_name)))
    options = QFileDialog.Option.DontConfirmOverwrite
    return _record_selected_path(
        QFileDialog.getSaveFileName(parent, title, default_path, "Folders (*/)", options=options)[0]
    )


def prompt_open_path(parent: QWidget, title: str, name_filter: str = IMAGE_FILTER) -> Path | None:
    """Prompt for an existing file. Return None if the user cancels."""
    return _record_selected_path(QFileDialog.getOpenFileName(parent, title, str(_last_directory), name_filter)[0])


def prompt_image_paths(parent: QWidget, title: str, include_videos: bool = False) -> list[Path]:
    """Prompt for image files, and for videos if `include_videos`. Return an empty list if the user cancels."""
    name_filter = (
        format_file_filter("Images and videos", {*IMAGE_SUFFIXES, *VIDEO_SUFFIXES}) if include_videos else IMAGE_FILTER
    )
    selected_files, _ = QFileDialog.getOpenFileNames(parent, title, str(_last_directory), name_filter)
    return [path for path in map(_record_selected_path, selected_files) if path]


def get_local_paths(mime_data: QMimeData) -> list[Path]:
    """Return the local file paths in `mime_data`. Remote URLs are ignored."""
    return [Path(url.toLocalFile()) for url in mime_data.urls() if url.isLocalFile()]


def prompt_save_path(parent: QWidget, default_name: str, suffixes: tuple[str, ...]) -> Path | None:
    """Prompt for an output path with one of `suffixes`. Return None if the user cancels or types another format.

    If the first suffix is an image or video format, the dialog does not confirm overwriting, so write with
    `create_file`. Otherwise, the user has agreed to replace an existing file.
    """
    suffix_by_filter = {f"{suffix[1:].upper()} (*{suffix})": suffix for suffix in suffixes}
    # Images and videos are never overwritten, so the dialog must not offer to.
    is_media = suffixes[0] in IMAGE_SUFFIXES or suffixes[0] in VIDEO_SUFFIXES
    options = QFileDialog.Option.DontConfirmOverwrite if is_media else QFileDialog.Option(0)
    default_path = str(_last_directory / (default_name + suffixes[0]))
    selected_file, selected_filter = QFileDialog.getSaveFileName(
        parent, "Save", default_path, ";;".join(suffix_by_filter), options=options
    )
    path = _record_selected_path(selected_file)
    if not path or path.suffix.lower() in suffixes:
        return path
    if path.suffix[1:].isalpha() and mimetypes.guess_type(path.name)[0]:
        message = f"This cannot be saved as {path.suffix}. Give it a name that ends in {' or '.join(suffixes)}."
        create_message_box(parent, "Not saved", message).open()
        return None
    # The dialog did not confirm overwriting the name with the suffix appended.
    return next(iter_unused_paths(path.with_name(path.name + suffix_by_filter.get(selected_filter, suffixes[0]))))


def prompt_and_save(
    parent: QWidget, default_name: str, suffixes: tuple[str, ...], write: Callable[[Path], Path | None]
) -> None:
    """Prompt for a path, call `write` with it, and report the result.

    `write` returns the actual path if it wrote to a different one, as `create_file` does.
    """
    path = prompt_save_path(parent, default_name, suffixes)
    if not path:
        return
    try:
        saved_path = write(path) or path
    except OSError as error:
        create_message_box(parent, "Not saved", f"{path} was not saved: {describe_error(error)}.").open()
    else:
        window = parent.window()
        if isinstance(window, QMainWindow):
            window.statusBar().showMessage(f"Saved {saved_path}", 8000)


def export_figure(widget: QWidget, default_name: str) -> None:
    """Prompt for a PNG, SVG or PDF path, and render `widget` to it."""
    prompt_and_save(
        widget, default_name, FIGURE_SUFFIXES, lambda path: create_file(path, render_figure(widget, path.suffix))
    )


def add_export_action(widget: QWidget, default_name: str) -> None:
    """Add an export action to the context menu of `widget`, which the keyboard's menu key also opens."""
    widget.setContextMenuPolicy(Qt.ContextMenuPolicy.ActionsContextMenu)
    create_action(widget, "Export as PNG, SVG or PDF…", lambda: export_figure(widget, default_name))
