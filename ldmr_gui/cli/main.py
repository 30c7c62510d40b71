"""The entry point of `ldmr`: subcommand dispatch and exit statuses.

Each module in `COMMANDS` defines `add_parser` and `run`. It defers slow imports to `run`, so that `--help` is fast.
"""

import argparse
import io
import os
import sys
from collections.abc import Sequence

from ldmr_gui.cli import calibrate, download_model, evaluate, group, identify, label
from ldmr_gui.utils.errors import InputError

COMMANDS = (identify, label, group, evaluate, calibrate, download_model)


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the subcommand in `arguments`, by default `sys.argv[1:]`, and return the exit status.

    The status is 0 on success, 1 if some inputs failed, 2 if the command could not run, and 130 after Ctrl+C.
    """
    parser = argparse.ArgumentParser(prog="ldmr", description="Identify faces through masks, sunglasses and bad light.")
    subparsers = parser.add_subparsers(title="commands", required=True, metavar="COMMAND")
    for command in COMMANDS:
        command.add_parser(subparsers).set_defaults(run=command.run)
    options = parser.parse_args(arguments)

    # The commands use their own thread pools, so library threads would oversubscribe the cores.
    for variable_name in ("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
        os.environ.setdefault(variable_name, "1")
    sys.setswitchinterval(0.0005)  # with the default 5 ms, reacquiring the GIL after each short NumPy call is slow
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return options.run(options)
    except BrokenPipeError:  # the reader, such as `head`, closed the pipe
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 0
    except (InputError, OSError) as error:
        print(f"ldmr: {error}", file=sys.stderr)
    except MemoryError:
        print("ldmr: there is not enough memory for this job.", file=sys.stderr)
    except KeyboardInterrupt:
        return 130
    return 2
