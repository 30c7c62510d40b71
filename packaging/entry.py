"""The entry point of both executables, `ldmr` and `ldmr-gui`, which share one copy of every library."""

import multiprocessing
import sys
from pathlib import Path

# tqdm's lock starts multiprocessing's resource tracker, which runs this executable again with Python's arguments.
multiprocessing.freeze_support()

if Path(sys.executable).stem == "ldmr":
    from ldmr_gui.cli.main import main
else:
    from ldmr_gui.app.main import main

    if "--self-check" in sys.argv:
        from check_lazy_imports import check_lazy_imports

        check_lazy_imports()

sys.exit(main())
