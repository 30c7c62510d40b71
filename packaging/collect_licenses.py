"""Collect the license texts of everything in the bundle. The procedure is the same on every platform."""

import re
import shutil
import sys
import sysconfig
from importlib.metadata import distributions
from pathlib import Path

REPOSITORY_DIRECTORY = Path(__file__).resolve().parents[1]
PROJECT_LICENSE_PATHS = {
    "ldmr-gui.txt": "LICENSE",
    "demo-faces.md": "resources/demo/CREDITS.md",
    "model-card.md": "docs/model-card.md",
}
LICENSE_PATH_PATTERN = re.compile(
    r"\.dist-info/licenses/|(^|/)(\w+_)?(LICEN[CS]E|COPYING|NOTICE|ThirdPartyNotices)[^/]*$"
)


def collect_licenses(output_directory: Path) -> None:
    """Create `output_directory` with the license files of the project, Python and every installed package."""
    shutil.copytree(REPOSITORY_DIRECTORY / "packaging" / "licenses", output_directory)
    for name, relative_path in PROJECT_LICENSE_PATHS.items():
        shutil.copyfile(REPOSITORY_DIRECTORY / relative_path, output_directory / name)
    python_directory = sys.base_prefix if sys.platform == "win32" else sysconfig.get_path("stdlib")
    shutil.copyfile(Path(python_directory, "LICENSE.txt"), output_directory / "Python.txt")

    for distribution in distributions():
        package_directory = output_directory / "packages" / f"{distribution.name}-{distribution.version}"
        package_directory.mkdir(parents=True, exist_ok=True)
        # The metadata names the license and the authors, also of a package that has no license file.
        metadata_lines = [
            f"{key}: {value}\n"
            for key, value in distribution.metadata.items()
            if key.startswith(("License", "Author", "Home-page", "Project-URL"))
        ]
        (package_directory / "METADATA.txt").write_text("".join(metadata_lines), encoding="utf-8")
        for path in distribution.files:
            if LICENSE_PATH_PATTERN.search(path.as_posix()):
                output_path = package_directory / re.sub(r"^[^/]+\.dist-info/(licenses/)?", "", path.as_posix())
                output_path.parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path.locate(), output_path)
