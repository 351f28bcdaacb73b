"""The flags of a target and of the gate, described once for every shell.

pytest imports this module in every run, so it imports next to nothing.

PYTEST_DONT_REWRITE
"""

import math
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

DEFAULT_THRESHOLDS = "thresholds"
# The variable in which GitHub Actions names the file of a job's summary.
STEP_SUMMARY = "GITHUB_STEP_SUMMARY"
# Linux's PID_MAX_LIMIT.
_HIGHEST_PID = 1 << 22
_MOST_SECONDS = 86_400


class Flag(NamedTuple):
    name: str
    # The attribute of ``TargetOptions`` that it sets.
    field: str
    help: str
    # Raises ValueError with what was expected. A flag without one is a switch.
    parse: Callable[[str], object] | None = None
    metavar: str | None = None
    repeatable: bool = False


def _pid(text: str) -> int:
    if not (text.isascii() and text.isdigit() and len(text) < 10 and 0 < int(text) <= _HIGHEST_PID):
        raise ValueError("a process id")
    return int(text)


def _named_pid(text: str) -> tuple[int, str | None]:
    name, _, pid = text.rpartition("=")
    return _pid(pid.strip()), name.strip() or None


def parse_seconds(text: str) -> float:
    try:
        seconds = float(text.removesuffix("s"))
    except ValueError:
        seconds = math.nan
    if not 0 <= seconds <= _MOST_SECONDS:
        raise ValueError(f"a number of seconds up to {_MOST_SECONDS}")
    return seconds


def _deadline(text: str) -> float:
    if not (seconds := parse_seconds(text)):
        raise ValueError("more than 0 seconds")
    return seconds


def _reference(text: str) -> str:
    if text not in ("zygote", "image"):
        raise ValueError("zygote or image")
    return text


SOURCE_FLAGS = (
    Flag("adb", "adb", "Measure the device in ANDROID_SERIAL, or the only one attached."),
    Flag("serial", "serials", "Measure this adb device.", str, "SERIAL", True),
    Flag(
        "snapshot", "snapshots", "Read this snapshot instead of live processes.", Path, "FILE", True
    ),
)
SELECTION_FLAGS = (
    Flag("pid", "pids", "Select this process, and give it NAME.", _named_pid, "[NAME=]PID", True),
    Flag("name", "names", "Select processes by name; * is a wildcard.", str, "PATTERN", True),
    Flag("children-of", "children_of", "Select this zygote's children.", _pid, "PID", True),
    Flag("all", "all_processes", "Select every zygote's children, or all of a snapshot."),
    Flag(
        "zygote-pid", "zygote_pid", "Use this zygote instead of the one that is found.", _pid, "PID"
    ),
)
TUNING_FLAGS = (
    Flag(
        "against",
        "against",
        "What to compare each process with. The default is its zygote.",
        _reference,
        "zygote|image",
    ),
    Flag("image", "image", "Use this boot image file if imgdiag cannot find it.", Path, "PATH"),
    Flag("sysroot", "sysroot", "Also look for images and jars in this folder.", Path, "DIR"),
    Flag("pause", "pause", "Stop the processes while they are read."),
    Flag("min-age", "min_age", "Wait until each process is this old.", parse_seconds, "SECONDS"),
    Flag("settle", "settle", "Wait until the dirty page counts stop changing."),
    Flag("gc", "gc", "Make each process collect garbage first."),
    Flag("no-app-images", "no_app_images", "Do not measure app images, which saves time."),
    Flag(
        "timeout",
        "timeout",
        "Give up on a capture over adb after this time. The default is 600.",
        _deadline,
        "SECONDS",
    ),
    Flag("su", "su", "How to get root over adb: 'su 0', 'su -c' or 'none'.", str, "COMMAND"),
    Flag(
        "simpleperf",
        "simpleperf",
        "Trace with the simpleperf at this path on the target.",
        str,
        "PATH",
    ),
)
TARGET_FLAGS = (*SOURCE_FLAGS, *SELECTION_FLAGS, *TUNING_FLAGS)

THRESHOLDS = Flag(
    "thresholds",
    "thresholds",
    "Read this threshold file, or all in this folder. The default is thresholds/.",
    Path,
    "PATH",
    True,
)
BASELINE = Flag(
    "baseline", "baseline", "Compare growth rules with this recorded release.", str, "RELEASE"
)
HISTORY = Flag("history", "history", "The folder of recorded releases.", Path, "DIR")
