"""Do budgets that ``budgets init`` writes from five runs hold, and do they catch a regression?

    python -m benchmarks.budget_stability [--runtime host-art-14]

Each run is a fresh zygote with one child. Runs differ in age, in the number of later siblings and
in CPU load. They overlap, because most of their time is spent waiting.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, nullcontext
from pathlib import Path
from typing import NamedTuple

from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.judging.check import check
from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.workflows.attachment import attach
from tests.support.host_art import HostArt

HEALTHY, REGRESSED = "text,known", "text,known,regress"
REGRESSED_NAMES = (
    *("fixture.Counters.regressed", "fixture.Mutable.i", "fixture.Mutable.l", "fixture.Table.BIG"),
    *(f"fixture.Slots$S{slot:03}.n" for slot in range(0, 256, 16)),
)
_AT_ONCE = 12
# One run starts at a time, so that only those meant to be are under load.
_starting = threading.Lock()


class Outcome(NamedTuple):
    passed: int
    caught: int
    # The verdicts of healthy runs that did not pass, and the names that a failure did not give.
    surprises: list[str]


def stability(art, folder, *, healthy=50, regressed=20, oldest=40):
    """Write budgets from five young runs, and gate further runs with them."""
    path = Path(folder, "budgets.yaml")
    path.write_text(draft_thresholds([_run(art, HEALTHY, 0, 0, False) for _ in range(5)]))
    thresholds = load_thresholds(path)

    def gate(tasks, number, count):
        age = oldest * (number / max(count - 1, 1)) ** 2
        verdicts = check(_run(art, tasks, age, number % 4, number % 3 == 1), thresholds)
        if tasks == HEALTHY:
            return [verdict.message for verdict in verdicts if not verdict.ok]
        text = "\n".join(verdict.message for verdict in verdicts if verdict.outcome == "failed")
        return [f"not named: {name}" for name in REGRESSED_NAMES if name not in text]

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        good = [pool.submit(gate, HEALTHY, number, healthy) for number in range(healthy)]
        bad = [pool.submit(gate, REGRESSED, number, regressed) for number in range(regressed)]
    passed, caught = (sum(not run.result() for run in runs) for runs in (good, bad))
    return Outcome(passed, caught, [line for run in good + bad for line in run.result()])


def _run(art, tasks, age, siblings, loaded):
    with ExitStack() as stack:
        with _starting, _cpu_load() if loaded else nullcontext():
            zygote = stack.enter_context(art.zygote(tasks))
            forked = time.monotonic()
            for _ in range(siblings):
                zygote.fork("idle")
        time.sleep(max(forked + age - time.monotonic(), 0))
        with attach(zygote.children[0]) as target:
            return target.report()


@contextmanager
def _cpu_load():
    """Keep every core busy."""
    command = ["setpriv", "--pdeathsig", "KILL", "sh", "-c", "while :; do :; done"]
    spinners = [subprocess.Popen(command) for _ in range(os.cpu_count())]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runtime", default="host-art-14", help="a folder of the test data")
    runtime = parser.parse_args().runtime
    if "IMGDIAG_TEST_DATA" not in os.environ:
        parser.error("IMGDIAG_TEST_DATA is not set")
    with tempfile.TemporaryDirectory() as folder:
        outcome = stability(HostArt(Path(os.environ["IMGDIAG_TEST_DATA"], runtime)), folder)
    for surprise in outcome.surprises:
        print(surprise)
    print(f"{runtime}: {outcome.passed} of 50 healthy runs pass; {outcome.caught} of 20 are caught")
    return 1 if outcome.surprises else 0


if __name__ == "__main__":
    sys.exit(main())
