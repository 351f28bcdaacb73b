"""Does a file from ``budgets init`` pass every healthy child, and fail every regression?

    python -m benchmarks.budget_stability [--runtime host-art-14] [--keep FOLDER]

The file is written from young zygotes that run alone. The zygotes that it gates run side by side,
which keeps the CPU busy. They differ in age, collections, later siblings and their boot image.
"""

import argparse
import os
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from pytest_imgdiag import attach, check, load_snapshot, load_thresholds, measure, save_snapshot
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from tests.support.apps import Apps
from tests.support.host_art import HostArt

WORKLOADS = {
    "idle": "idle",
    "ordinary": "ordinary",
    "collected": "ordinary,gc",
    "known": "text,known",
    "mail": "Mail,More",
    "browser": "Browser",
    "bank": "Bank",
    "crowd": "Crowd",
}
# Only ART 14 has this task. It makes the JIT compile methods of the boot image.
HOT = {"hot": "Hot"}
# Values of -Doops, which the process "mail" obeys.
REGRESSIONS = (
    *("static", "late", "hash", "samepage", "put"),
    *("sync3", "sync5", "sync12", "hash2", "hash4", "name", "chm"),
)
INIT_RUNS = 3
_AT_ONCE = 8
# It sorts first, so that it moves other objects and renames some.
_ADDED_CLASS = (
    "package acme; public final class Aaa { public static final int[] T = new int[300]; }"
)


@dataclass
class Score:
    children: int = 0
    # The healthy children and zygotes that did not pass.
    false_alarms: int = 0
    broken_rules: Counter = field(default_factory=Counter)
    missed: list[str] = field(default_factory=list)


def capture_all(art, folder, *, zygotes=50, oldest=40, regressions=REGRESSIONS):
    """Save the snapshots that ``folder`` lacks."""
    apps = _built(art, folder / "first", [])
    added = folder / "Aaa.java"
    added.write_text(_ADDED_CLASS)
    rebuilt = _built(art, folder / "rebuilt", [added])
    workloads = WORKLOADS | (HOT if art.release >= 14 else {})
    for number in range(INIT_RUNS):
        _capture(apps, folder / f"init-{number}.imgsnap", workloads.items())

    def healthy(number):
        # Of three namesakes, one also collects its garbage.
        children = [(n, tasks + more) for more in ("", ",gc", "") for n, tasks in WORKLOADS.items()]
        children += [(name, workloads[name]) for name in workloads.keys() & HOT.keys()]
        _capture(
            rebuilt if number % 3 == 2 else apps,
            folder / f"healthy-{number}.imgsnap",
            children,
            age=oldest * (number / max(zygotes - 1, 1)) ** 2,
            siblings=number % 4,
        )

    def regressed(oops):
        _capture(apps, folder / f"oops-{oops}.imgsnap", workloads.items(), f"-Doops={oops}")

    with ThreadPoolExecutor(_AT_ONCE) as pool:
        runs = [pool.submit(healthy, number) for number in range(zygotes)]
        runs += [pool.submit(regressed, oops) for oops in regressions]
    for run in runs:
        run.result()


def _built(art, folder, extra_boot_classes):
    folder.mkdir(exist_ok=True)
    return Apps(art, folder, extra_boot_classes)


def _capture(apps, path, children, *options, age=0, siblings=0):
    if path.exists():
        return
    with apps.zygote(*options, "idle") as zygote:
        pids = [f"{name}={zygote.fork(tasks)}" for name, tasks in children]
        time.sleep(age / 2)
        for _ in range(siblings):
            zygote.fork("idle")
        time.sleep(age / 2)
        with attach(pids) as target:
            save_snapshot(target.capture(), path)


def judge(folder, init_runs):
    """One outcome for each list of init runs, which are given by number."""

    def reports(kind):
        for path in sorted(folder.glob(f"{kind}-*.imgsnap")):
            yield path.stem.partition("-")[2], measure(load_snapshot(path))

    first = [report for _, report in reports("init")]
    outcomes, files = [Score() for _ in init_runs], []
    for numbers in init_runs:
        path = folder / f"from-{'-'.join(map(str, numbers))}.yaml"
        path.write_text(draft_thresholds([first[number] for number in numbers]))
        files.append(load_thresholds(path))
    for _, report in reports("healthy"):
        for outcome, thresholds in zip(outcomes, files, strict=True):
            broken = [verdict for verdict in check(report, thresholds) if not verdict.ok]
            outcome.children += len(report.processes)
            outcome.false_alarms += len({pid for v in broken for pid in _blamed(v, report)})
            outcome.broken_rules.update(verdict.rule_id for verdict in broken)
    for oops, report in reports("oops"):
        for outcome, thresholds in zip(outcomes, files, strict=True):
            failed = [v for v in check(report, thresholds) if v.outcome == "failed"]
            if not any(r.name == "mail" for verdict in failed for r in _breaches(verdict)):
                outcome.missed.append(oops)
    return outcomes


def _breaches(verdict):
    return [reading for reading in verdict.readings if reading.outcome != "passed"]


def _blamed(verdict, report):
    """A rule that could not be judged counts against every child."""
    return [process.pid for process in _breaches(verdict) or report.processes]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runtime", default="host-art-14", help="a folder of the test data")
    parser.add_argument("--keep", type=Path, help="keep the snapshots here, and use them again")
    arguments = parser.parse_args()
    if "IMGDIAG_TEST_DATA" not in os.environ:
        parser.error("IMGDIAG_TEST_DATA is not set")
    init_runs = [range(INIT_RUNS), *([number] for number in range(INIT_RUNS))]
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        folder.mkdir(parents=True, exist_ok=True)
        capture_all(HostArt(Path(os.environ["IMGDIAG_TEST_DATA"], arguments.runtime)), folder)
        outcomes = judge(folder, init_runs)
    for numbers, outcome in zip(init_runs, outcomes, strict=True):
        print(
            f"init from runs {list(numbers)}: {outcome.false_alarms} false alarms in "
            f"{outcome.children} children; regressions missed: {outcome.missed or 'none'}"
        )
        for rule, zygotes in outcome.broken_rules.most_common():
            print(f"  {rule} broke under {zygotes} zygotes")
    return 1 if outcomes[0].false_alarms or outcomes[0].missed else 0


if __name__ == "__main__":
    sys.exit(main())
