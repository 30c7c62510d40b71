"""Tests of `./run`, with uv and apt-get stubbed."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="./run is a shell script")

UV_STUB = """#!/bin/sh
case "$*" in
  *preflight.py) ;;
  *download-model) echo "download attempted"; eval "$DOWNLOAD_COMMAND" ;;
  *) echo "$*" ;;
esac
"""


@pytest.fixture
def start_script(tmp_path):
    """Return a function that runs the script, and returns whether it attempted the download."""
    script_path = shutil.copy(Path(__file__).parents[1] / "run", tmp_path)
    stub_directory = tmp_path / "bin"
    stub_directory.mkdir()
    for name, source in {"uv": UV_STUB, "apt-get": "#!/bin/sh\nexit 1\n"}.items():
        (stub_directory / name).write_text(source)
        (stub_directory / name).chmod(0o755)

    def run_script(*arguments, **environment):
        environment["PATH"] = f"{stub_directory}:{os.environ['PATH']}"
        result = subprocess.run(
            [script_path, *arguments], env=environment, capture_output=True, text=True, check=True, process_group=0
        )
        assert len(result.stdout.splitlines()) == 1, "stdout must hold only the final command's output"
        return "download attempted" in result.stderr

    return run_script


def backdate_markers(root, minutes):
    timestamp = time.time() - 60 * minutes
    for path in (root / ".tools").iterdir():
        os.utime(path, (timestamp, timestamp))


def test_download_is_skipped_for_tests_and_in_offline_mode(start_script):
    assert not start_script("test")
    assert not start_script(HF_HUB_OFFLINE="1")
    assert start_script("ldmr", "identify", HF_HUB_OFFLINE="0")


def test_failed_download_is_retried_after_one_hour(start_script, tmp_path):
    assert start_script(DOWNLOAD_COMMAND="exit 2")
    backdate_markers(tmp_path, minutes=50)
    assert not start_script()
    backdate_markers(tmp_path, minutes=70)
    assert start_script(DOWNLOAD_COMMAND="exit 2")
    assert not start_script()


# Like Ctrl+C, `kill -INT 0` signals the script's whole process group.
@pytest.mark.parametrize("download_command", ["exit 0", "kill -INT 0"], ids=["complete", "skipped"])
def test_complete_or_skipped_download_is_not_repeated(start_script, tmp_path, download_command):
    assert start_script(DOWNLOAD_COMMAND=download_command)
    backdate_markers(tmp_path, minutes=70)
    assert not start_script()
