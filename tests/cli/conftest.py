import json

import pytest

from ldmr_gui.cli.main import main


@pytest.fixture
def run_cli(capsys, prediction_cache):
    """A function that runs `ldmr` with --json, and returns the exit status, the records and stderr."""

    def run_command(*arguments):
        status = main([*map(str, arguments), "--json"])
        output = capsys.readouterr()
        return status, [json.loads(line) for line in output.out.splitlines()], output.err

    return run_command
