"""Tests of the documentation's code examples and relative links."""

import re
import shlex
from pathlib import Path

import pytest
from portability import create_symlink_or_skip

from ldmr_gui.cli.main import main

REPOSITORY_DIRECTORY = Path(__file__).parents[1]
PAGE_PATHS = [REPOSITORY_DIRECTORY / "README.md", *sorted(REPOSITORY_DIRECTORY.glob("docs/*.md"))]


def extract_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


EXAMPLE_COMMANDS = [
    line
    for page in PAGE_PATHS
    for block in extract_code_blocks(page, "sh")
    for line in block.replace("\\\n", " ").splitlines()
    if line.startswith("ldmr ") and "resources/demo" in line
]


@pytest.fixture
def working_directory_with_resources(tmp_path, monkeypatch):
    create_symlink_or_skip(tmp_path / "resources", REPOSITORY_DIRECTORY / "resources")
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    "page", [page for page in PAGE_PATHS if extract_code_blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_pass_their_assertions(page, working_directory_with_resources):
    code = "\n".join(extract_code_blocks(page, "python"))
    assert "assert " in code
    exec(code, {"__name__": "__main__"})


@pytest.mark.parametrize("command", EXAMPLE_COMMANDS)
@pytest.mark.usefixtures("prediction_cache")
def test_example_commands_succeed_and_print_output(command, capsys, working_directory_with_resources):
    assert main(shlex.split(command, comments=True)[1:]) == 0
    assert capsys.readouterr().out


@pytest.mark.parametrize("page", PAGE_PATHS, ids=lambda page: page.name)
def test_relative_link_targets_exist(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
