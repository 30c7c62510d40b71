"""Tests of the license texts that every bundle includes."""

import re
import runpy
from pathlib import Path

SCRIPT_PATH = Path(__file__).parents[1] / "packaging" / "collect_licenses.py"


def test_collected_licenses_cover_native_libraries_and_every_file_in_the_summary(tmp_path):
    output_directory = tmp_path / "licenses"

    runpy.run_path(str(SCRIPT_PATH))["collect_licenses"](output_directory)

    summary = (output_directory / "README.txt").read_text(encoding="utf-8")
    referenced_names = set(re.findall(r"[\w.-]+\.(?:txt|md)\b", summary))
    collected_names = {path.name for path in output_directory.rglob("*") if path.is_file() and path.stat().st_size}
    assert {"GPL-2.0.txt", "GPL-3.0.txt", "LGPL-2.1.txt", "LGPL-3.0.txt", "Python.txt"} <= referenced_names
    assert referenced_names <= collected_names
    [pyav_license_path] = output_directory.glob("packages/av-*/LICENSE.txt")
    assert "Redistribution and use" in pyav_license_path.read_text(encoding="utf-8")
    [qt_metadata_path] = output_directory.glob("packages/shiboken6-*/METADATA.txt")
    assert "LGPL-3.0" in qt_metadata_path.read_text(encoding="utf-8")
