"""Build the standalone bundle in dist/ldmr-gui:

uv run --isolated --no-dev --group bundle packaging/build_bundle.py
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

PACKAGING_DIRECTORY = Path(__file__).resolve().parent
REPOSITORY_DIRECTORY = PACKAGING_DIRECTORY.parent
BUNDLE_DIRECTORY = REPOSITORY_DIRECTORY / "dist" / "ldmr-gui"

# The bundle holds one copy of each shared library. An interpreter that ships its own, as conda's does with libexpat,
# cannot load the older system copy that Qt's dependencies would otherwise select.
library_directories = [str(Path(sys.base_prefix, "lib")), os.environ.get("LD_LIBRARY_PATH")]
os.environ["LD_LIBRARY_PATH"] = os.pathsep.join(filter(None, library_directories))

pyinstaller_arguments = ["--noconfirm", "--clean", "--log-level", "WARN", PACKAGING_DIRECTORY / "ldmr-gui.spec"]
subprocess.run([sys.executable, "-m", "PyInstaller", *pyinstaller_arguments], cwd=REPOSITORY_DIRECTORY, check=True)
# The spec adds the licenses as data, so that the macOS app has them too. This copy is beside the executables.
shutil.copytree(BUNDLE_DIRECTORY / "_internal" / "licenses", BUNDLE_DIRECTORY / "licenses")
if sys.platform == "linux":
    for path in (
        PACKAGING_DIRECTORY / "ldmr-gui.desktop",
        PACKAGING_DIRECTORY / "add-to-menu.sh",
        REPOSITORY_DIRECTORY / "resources/icons/ldmr-gui.svg",
    ):
        shutil.copy(path, BUNDLE_DIRECTORY)

size_bytes = sum(
    path.stat().st_size for path in BUNDLE_DIRECTORY.rglob("*") if path.is_file() and not path.is_symlink()
)
print(f"Built {BUNDLE_DIRECTORY} ({size_bytes / 1e6:.0f} MB). Check it with: ldmr-gui --self-check")
