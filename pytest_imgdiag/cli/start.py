"""The console script: it tunes its own interpreter for one short command, then runs it."""

import gc
import os


def run() -> None:
    # Nothing here multiplies matrices, and numpy would start a thread per core on import.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and reports make many objects and hardly any cycles.
    gc.set_threshold(1_000_000)
    from pytest_imgdiag.cli.main import main

    try:
        main(prog_name="imgdiag")
    finally:
        # Spares the interpreter a last search of them all for cycles.
        gc.freeze()
