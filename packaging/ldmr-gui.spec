"""The PyInstaller spec: one directory with both executables. Run it through packaging/build_bundle.py."""

import runpy
import shutil
import sys
from importlib.metadata import version
from pathlib import Path

from PyInstaller.utils.hooks import collect_data_files, collect_submodules, copy_metadata

packaging_directory = Path(SPECPATH)
resources_directory = packaging_directory.parent / "resources"
icon = None if sys.platform == "linux" else str(resources_directory / "icons" / "ldmr-gui.png")

licenses_directory = Path(workpath, "licenses")
shutil.rmtree(licenses_directory, ignore_errors=True)
runpy.run_path(str(packaging_directory / "collect_licenses.py"))["collect_licenses"](licenses_directory)

analysis = Analysis(
    [str(packaging_directory / "entry.py")],
    pathex=[str(packaging_directory.parent)],
    hiddenimports=[
        # The registries and the tabs import their modules dynamically.
        *collect_submodules("ldmr_gui", lambda name: ".fitting" not in name),
        *collect_submodules("huggingface_hub.utils"),  # Also imported dynamically.
        "huggingface_hub.file_download",
        *collect_submodules("av"),  # Imported by its extension modules.
        *collect_submodules("msgspec"),  # Imported by its extension module.
    ],
    datas=[
        (str(resources_directory), "ldmr_gui/resources"),  # The whole directory.
        (str(licenses_directory), "licenses"),
        *collect_data_files("cv2", includes=["data/haarcascade_frontalface*"]),
        *collect_data_files("onnxruntime", includes=["datasets/sigmoid.onnx"]),  # For --self-check.
        *copy_metadata("ldmr-gui"),
    ],
    hooksconfig={"matplotlib": {"backends": ["Agg", "PDF", "SVG"]}},
    excludes=[
        "tkinter",
        "hf_xet",
        "sklearn",
        "PySide6.QtQml",
        "PySide6.QtQuick",
        "PySide6.QtTest",
        "pyqtgraph.examples",
    ],
)
modules = PYZ(analysis.pure)
executables = [
    EXE(modules, analysis.scripts, exclude_binaries=True, name=name, console=name == "ldmr", icon=icon)
    for name in ("ldmr-gui", "ldmr")
]
collection = COLLECT(*executables, analysis.binaries, analysis.datas, name="ldmr-gui")

if sys.platform == "darwin":
    BUNDLE(
        collection,
        name="ldmr-gui.app",
        icon=icon,
        bundle_identifier="ldmr-gui",
        version=version("ldmr-gui"),
        info_plist={
            "LSBackgroundOnly": False,
            "NSCameraUsageDescription": "The camera is used to enroll and identify faces. Images stay on this Mac.",
        },
    )
