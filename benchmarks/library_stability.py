"""Is a file from ``budgets init`` green on healthy builds of real libraries, and red on the others?

    python -m benchmarks.library_stability [--runs 300] [--keep FOLDER]

Each run starts a fresh zygote. The healthy runs take turns between the first image, one with added
classes and one with a newer Gson, and every fourth does eight times the work, which makes the JIT
compile boot methods. Twelve run at once, so the machine is loaded.
"""

import argparse
import os
import sys
import tempfile
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from pytest_imgdiag import check, load_snapshot, load_thresholds, measure, save_snapshot
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from tests.adb.debian_packages import Apt
from tests.support.host_art import HostArt
from tests.support.libraries import APPS, REGRESSIONS, Libraries

INIT_RUNS = 3
_AT_ONCE = 12


def capture_all(art, folder, runs):
    """Save the snapshots that ``folder`` lacks."""
    libraries = Libraries(art, folder)
    if not (gson := folder / "newer/usr/share/java/gson.jar").exists():
        Apt(folder / "apt", ["trixie"], "amd64").unpack(["libgoogle-gson-java"], folder / "newer")
    base, oops = libraries.image("base"), libraries.image("oops", with_oops=True)
    images = [base, oops, libraries.image("upgraded", newer_jar=gson)]
    for number in range(INIT_RUNS):
        _capture(libraries, folder / f"init-{number}.imgsnap", base)
    jobs = [
        (f"healthy-{number}", images[number % 3], f"-Dwork={8 if number % 4 == 3 else 1}")
        for number in range(runs)
    ]
    jobs += [(f"oops-{name}", oops, f"-Doops={name}") for name in REGRESSIONS]
    with ProcessPoolExecutor(_AT_ONCE) as pool:
        started = [pool.submit(_capture, libraries, folder / f"{n}.imgsnap", *a) for n, *a in jobs]
    for job in started:
        job.result()


def _capture(libraries, path, image, *options):
    if not path.exists():
        save_snapshot(libraries.capture(image, *options), path)


def _judge(snapshot, files):
    """For each file, the broken rules, and the processes that failed one."""
    report = measure(load_snapshot(snapshot))
    each = [[v for v in check(report, load_thresholds(file)) if not v.ok] for file in files]
    return [
        (
            [verdict.rule_id for verdict in broken],
            {r.name for verdict in broken for r in verdict.readings if r.outcome == "failed"},
        )
        for broken in each
    ]


def judge(folder):
    """Print the figures, and return whether the file from all the first runs was always right."""
    first = [measure(load_snapshot(path)) for path in sorted(folder.glob("init-*.imgsnap"))]
    drafts = {"three runs": first} | {f"run {n}": [report] for n, report in enumerate(first)}
    files = [folder / f"from {name}.yaml" for name in drafts]
    for file, reports in zip(files, drafts.values(), strict=True):
        file.write_text(draft_thresholds(reports, of_sweep=True))
    healthy = sorted(folder.glob("healthy-*.imgsnap"))
    snapshots = [*healthy, *(folder / f"oops-{name}.imgsnap" for name in REGRESSIONS)]
    with ProcessPoolExecutor() as pool:
        results = list(pool.map(_judge, snapshots, [files] * len(snapshots)))
    faults = []
    for name, file, own in zip(drafts, files, zip(*results, strict=True), strict=True):
        alarms = [rules for rules, _ in own[: len(healthy)] if rules]
        regressed = zip(REGRESSIONS, own[len(healthy) :], strict=True)
        missed = [oops for oops, (_, failed) in regressed if not failed >= set(APPS.values())]
        print(
            f"init from {name}, {len(file.read_text().splitlines())} lines: {len(alarms)} false "
            f"alarms in {len(healthy)} runs; regressions missed in some app: {missed or 'none'}"
        )
        for rule, count in Counter(rule for rules in alarms for rule in rules).most_common():
            print(f"  {rule} broke in {count} runs")
        faults.append(alarms or missed)
    return not faults[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--runs", type=int, default=300, help="how many healthy runs to judge")
    parser.add_argument("--keep", type=Path, help="keep the snapshots here, and use them again")
    arguments = parser.parse_args()
    if "IMGDIAG_TEST_DATA" not in os.environ:
        parser.error("IMGDIAG_TEST_DATA is not set")
    with tempfile.TemporaryDirectory() as temporary:
        folder = (arguments.keep or Path(temporary)).resolve()
        capture_all(
            HostArt(Path(os.environ["IMGDIAG_TEST_DATA"], "host-art-14")), folder, arguments.runs
        )
        return 0 if judge(folder) else 1


if __name__ == "__main__":
    sys.exit(main())
