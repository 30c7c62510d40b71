"""The entry point of the `ldmr-gui` command."""

import argparse
import ctypes
import gc
import os
import platform
import signal
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ldmr_gui.app.preflight import find_startup_error

if TYPE_CHECKING:
    from ldmr_gui.app.main_window import MainWindow

M_ARENA_MAX = -8  # from malloc.h
# Whenever painting releases the GIL to a running job, it waits one interval to reacquire it. The default is 5 ms.
GIL_SWITCH_INTERVAL_SECONDS = 0.0005


def start_application(
    gallery_path: Path | None = None, probe_paths: Sequence[Path] = (), persist_session: bool = False
) -> MainWindow:
    """Configure the process, then show and return the main window. The caller runs the event loop.

    `gallery_path` is a gallery directory or a session file. With `persist_session`, the session is saved on exit, and
    the last one is resumed unless `gallery_path` is given.
    """
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # The application parallelizes with its own threads.
    sys.setswitchinterval(GIL_SWITCH_INTERVAL_SECONDS)
    if platform.libc_ver()[0] == "glibc":  # By default, glibc retains freed memory in per-thread arenas.
        ctypes.CDLL(None).mallopt(M_ARENA_MAX, 2)
    gc.disable()  # This speeds up the imports. `GarbageCollectionTimer` then takes over.
    from PySide6.QtWidgets import QApplication

    from ldmr_gui.app.main_window import MainWindow
    from ldmr_gui.app.session.schema import SESSION_SUFFIX
    from ldmr_gui.utils.paths import APP_NAME

    if not QApplication.instance():
        QApplication([APP_NAME])
    QApplication.setStyle("Fusion")
    QApplication.setDesktopFileName(APP_NAME)
    window = MainWindow()
    window.autosave.is_enabled = persist_session
    if gallery_path and gallery_path.suffix.lower() == SESSION_SUFFIX and not gallery_path.is_dir():
        window.session_controller.open_session(gallery_path, probe_paths)
    elif persist_session and not gallery_path:
        window.autosave.resume_last_session()
    else:
        window.open_gallery(gallery_path, probe_paths)
    window.show()
    gc.freeze()  # Startup objects are long-lived, and excluding them keeps each collection short.
    return window


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the application with the command-line `arguments`, and return the exit status."""
    parser = argparse.ArgumentParser(prog="ldmr-gui", description="Identify faces in a window, and see why.")
    parser.add_argument(
        "gallery",
        type=Path,
        nargs="?",
        metavar="GALLERY",
        help="a directory with one subdirectory per person, or a saved demo",
    )
    parser.add_argument("probes", type=Path, nargs="*", metavar="PROBE", help="an image, or a directory of images")
    parser.add_argument(
        "--self-check", action="store_true", help="test every tab on the demo gallery, print the results, and exit"
    )
    options = parser.parse_args(arguments)
    message = find_startup_error()
    if message:
        print(f"ldmr-gui: {message}", file=sys.stderr)
        return 2

    window = start_application(options.gallery, options.probes, persist_session=not options.self_check)

    def report_uncaught_exception(*exception_info: Any) -> None:
        sys.__excepthook__(*exception_info)
        window.report_crash("".join(traceback.format_exception(*exception_info)))

    sys.excepthook = report_uncaught_exception
    from PySide6.QtWidgets import QApplication

    from ldmr_gui.app.self_check import run_self_check

    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: QApplication.exit())
    exit_status = run_self_check(window) if options.self_check else QApplication.exec()
    window.shut_down()
    return exit_status
