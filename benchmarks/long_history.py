"""Reads a history of 500 releases, and of ten times fewer."""

import json
import random
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.timing import IMGDIAG, Command, Result, cost, side_by_side, time_ratio
from pytest_imgdiag.stored import Json
from tests.budgets.reports import DEMO

RELEASES, GROWTH, NEW_OBJECTS = 500, 10, 3
TARGET = ("--snapshot", DEMO, "--name", "regressed")

_READ_AND_PARSE = """
import json, pathlib, sys
for path in pathlib.Path(sys.argv[1]).glob("*/*/*/*.json"):
    json.loads(path.read_bytes())
"""
_THRESHOLDS = """
totals: {dirty_pages: {max: 1000, warn: 1, growth: 100%}}
classes: {"java.*": {sole_pages: {warn: 0, growth: 100}}}
zygote:
  totals: {dirty_objects: {warn: 1, growth: 100%}}
  classes: {"java.*": {sole_pages: {warn: 0, growth: 100}}}
  fields: {"*": {touched_pages: {warn: 0, growth: 100}}}
  objects: {"java.util.*": {dirty_objects: {warn: 0, growth: 100}}}
"""


def results() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        long, short = (write_history(folder / str(n), n) for n in (RELEASES, RELEASES // GROWTH))
        parse = [(sys.executable, "-c", _READ_AND_PARSE, long)]
        for work, command in commands(folder).items():
            sides = ([(*IMGDIAG, *command, "--history", history)] for history in (long, short))
            large, small, parsing = side_by_side(*sides, parse, runs=3)
            work = f"{work}, {RELEASES} releases"
            yield time_ratio(f"{work}, against parsing their JSON", large, parsing, 3)
            yield time_ratio(f"{work}, against a tenth of them", large, small, GROWTH)


def commands(folder: Path) -> dict[str, Command]:
    thresholds = folder / "growth.yaml"
    thresholds.write_text(_THRESHOLDS)
    check = ("check", *TARGET, "--thresholds", thresholds, "--baseline", "1.0")
    return {
        "history": ("history",),
        "history as JSON": ("history", "--format", "json"),
        "history of names": ("history", "--class", "*", "--field", "java.*", "--object", "*.table"),
        "growth rules": check,
        "growth rules as HTML": (*check, "--format", "html"),
    }


def write_history(history: Path, releases: int) -> Path:
    """The demo's run, with other pages, new objects and a changed path in each release."""
    cost((*IMGDIAG, "record", *TARGET, "--release", "1.0", "--history", history))
    (first,) = history.glob("*/*/*/*.json")
    chooser = random.Random(0)
    for number in range(1, releases):
        run = json.loads(first.read_text()) | {"release": f"1.{number}"}
        for process in (*run["processes"], *run["zygotes"]):
            _vary(process, number, chooser)
        run["former_paths"] = {f"acme.Added{number - 1}.cache0": f"acme.Added{number}.cache0"}
        path = history.joinpath(run["release"], *first.parts[-3:])
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(run))
    return history


def _vary(process: Json, number: int, chooser: random.Random) -> None:
    objects = process["objects"] = [each for each in process["objects"] if chooser.random() < 0.95]
    for dirty in objects:
        for field, pages in dirty["fields"].items():
            dirty["fields"][field] = {str(int(page) + number): n for page, n in pages.items()}
    for index in range(NEW_OBJECTS):
        name, path = f"acme.Cache{number}x{index}", f"acme.Added{number}.cache{index}"
        fields = {f"{name}.size": {str(index): 4}}
        objects.append({"class": name, "path": path, "size": 16, "fields": fields})
