"""Checks that run before Qt starts. Without a display or a system library, Qt aborts with a misleading message."""

import ctypes
import os
import sys

# Maps each shared library to the Debian or Ubuntu package that provides it.
QT_LIBRARIES = {
    "libGL.so.1": "libgl1",
    "libEGL.so.1": "libegl1",
    "libglib-2.0.so.0": "libglib2.0-0",
    "libdbus-1.so.3": "libdbus-1-3",
    "libfontconfig.so.1": "libfontconfig1",
    "libxkbcommon.so.0": "libxkbcommon0",
}
X11_LIBRARIES = {
    "libxcb-cursor.so.0": "libxcb-cursor0",
    "libxcb-icccm.so.4": "libxcb-icccm4",
    "libxcb-keysyms.so.1": "libxcb-keysyms1",
    "libxcb-shape.so.0": "libxcb-shape0",
    "libxkbcommon-x11.so.0": "libxkbcommon-x11-0",
}


def find_missing_packages(libraries: dict[str, str]) -> list[str]:
    """Return the package of each shared library in `libraries` that fails to load."""

    def is_loadable(library: str) -> bool:
        try:
            ctypes.CDLL(library)
        except OSError:
            return False
        return True

    return [package for library, package in libraries.items() if not is_loadable(library)]


def find_startup_error() -> str | None:
    """Return a message that says why the window cannot open and how to fix that, or None if it can open."""
    if sys.platform != "linux":
        return None
    platform = os.environ.get("QT_QPA_PLATFORM") or ("wayland" if os.environ.get("WAYLAND_DISPLAY") else "xcb")
    missing_packages = find_missing_packages(QT_LIBRARIES | (X11_LIBRARIES if platform == "xcb" else {}))
    if missing_packages:
        install_command = f"sudo apt install {' '.join(missing_packages)}"
        return f"Qt needs system libraries that are missing. On Debian or Ubuntu:\n  {install_command}"
    if platform == "xcb" and not _is_x_server_reachable():
        return (
            "There is no display to open the window on. Run it from a desktop or through `ssh -X`, "
            "or use the `ldmr` command, which needs none."
        )
    return None


def _is_x_server_reachable() -> bool:
    xcb = ctypes.CDLL("libxcb.so.1")
    xcb.xcb_connect.restype = ctypes.c_void_p
    connection = ctypes.c_void_p(xcb.xcb_connect(None, None))
    has_error = xcb.xcb_connection_has_error(connection)
    if has_error:
        xcb.xcb_disconnect(connection)
    # A successful connection stays open, because an X server resets when its last client disconnects.
    return not has_error


if __name__ == "__main__":  # The `run` script installs the printed packages.
    print(*find_missing_packages(QT_LIBRARIES | X11_LIBRARIES))
