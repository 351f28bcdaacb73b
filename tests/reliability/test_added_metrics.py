"""Stored files stay readable when a release, this one or a later one, adds a metric or a field."""

import json
import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pytest

import pytest_imgdiag
from pytest_imgdiag import BadFileError, check, load_snapshot, load_thresholds, measure
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.stored_metrics import NOT_STORED
from pytest_imgdiag.stored import StoredReader
from tests.support.released import FIXTURES, SNAPSHOT, holds, released_report

FORMS = ("report", "check")
# In each file, the line that the addition follows.
ADDITIONS = [
    ("metrics/names.py", "\nMETRICS = {\n", '    "new_pages": MetricType("pages", "page"),\n'),
    (
        "metrics/measuring/differences.py",
        '"swapped_pages": states.swapped,\n',
        '"new_pages": states.swapped,\n',
    ),
    ("metrics/findings.py", "    zygote_moved: bool = False\n", "    new: int = 7\n"),
    ("snapshot/model.py", "    abi: str | None = None\n", "    new: int = 7\n"),
    ("snapshot/model.py", "    collected_garbage: bool = False\n", "    new: int = 7\n"),
    ("snapshot/model.py", "    deleted: bool = False\n", "    new: int = 7\n"),
    ("history/runs.py", "    gone: int = 0\n", "    new: int = 7\n"),
]
LATER_RELEASE = """
import json, sys
from pytest_imgdiag import load_history, load_snapshot, measure, save_snapshot
from pytest_imgdiag.metrics.from_json import report_from_json

snapshot, run = load_snapshot(sys.argv[1]), load_history(sys.argv[2]).runs_of("14.1 beta")[0]
reports = [report_from_json(json.load(open(name)), name) for name in ("report.json", "check.json")]
records = [run, snapshot.target, snapshot.conditions, snapshot.processes[0].zygote.mappings[0]]
for report in reports:
    records += [report.target, report.conditions, report.process().objects[0].changes[0]]
processes = [run.processes[0], *(report.process() for report in reports)]
print(json.dumps({
    "fields": [record.new for record in records],
    "metrics": [[p.totals["new_pages"], p.unavailable["new_pages"]] for p in processes],
    "later": measure(snapshot).to_json(),
}))
save_snapshot(snapshot, "later.imgsnap")
"""


@pytest.mark.parametrize("form", FORMS)
def test_a_released_report_opens_whole(form):
    document = released_report(form)
    again = report_from_json(document, form).to_json(zygotes="zygotes" in document)
    document.pop("verdicts", None)
    assert holds(json.loads(json.dumps(again)), document)


def test_a_release_with_one_more_metric_and_field_reads_our_files_and_we_read_its(tmp_path):
    package = tmp_path / "pytest_imgdiag"
    shutil.copytree(Path(pytest_imgdiag.__file__).parent, package)
    for name, line, addition in ADDITIONS:
        text = (package / name).read_text()
        assert text.count(line) == 1, name
        (package / name).write_text(text.replace(line, line + addition))
    for form in FORMS:
        (tmp_path / f"{form}.json").write_text(json.dumps(released_report(form)))

    def later_release(*arguments):
        options = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": str(tmp_path)}}
        done = subprocess.run([sys.executable, *arguments], capture_output=True, **options)
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout

    seen = json.loads(later_release("-c", LATER_RELEASE, SNAPSHOT, FIXTURES / "history-1"))
    assert seen["fields"] == [7] * 10
    assert seen["metrics"] == [[None, NOT_STORED]] * 3
    assert later_release("-m", "pytest_imgdiag", "compare", "report.json", SNAPSHOT)

    assert report_from_json(seen["later"], "later.json").process().totals["new_pages"] == 0
    assert measure(load_snapshot(tmp_path / "later.imgsnap")).process().totals["dirty_pages"] == 19


def test_a_rule_on_a_metric_that_the_file_lacks_is_an_error(tmp_path):
    document = released_report("report")
    (process,) = document["processes"]
    component = next(iter(process["components"].values()))
    for metrics in (process["totals"], component, *component["sections"].values()):
        del metrics["dirty_methods"]
    report = report_from_json(document, "old.json")
    component = next(iter(report.process().components.values()))
    assert {m["dirty_methods"] for m in (component.totals, *component.sections.values())} == {None}
    (tmp_path / "a.yaml").write_text("totals: {dirty_methods: 999}")
    (verdict,) = check(report, load_thresholds(tmp_path / "a.yaml"))
    assert verdict.outcome == "error"
    assert NOT_STORED in verdict.message


def test_a_report_that_does_not_say_what_was_lost_is_refused():
    document = released_report("report")
    del document["gone"]
    with pytest.raises(BadFileError, match="lacks 'gone'"):
        report_from_json(document, "a.json")


class Row(NamedTuple):
    count: int
    share: float = 0.5


@dataclass
class Table:
    rows: list[Row]
    notes: dict[str, str | None] = field(default_factory=dict)


def test_rows_and_keys_take_defaults_and_pass_over_additions():
    stored = {"rows": [[1], [2, 3, "later"], {"count": 4, "later": []}], "later": 1}
    assert StoredReader(range(10)).record(Table, stored) == Table([Row(1), Row(2, 3), Row(4)])


@pytest.mark.parametrize(
    "rows", [[[True]], [[1.0]], [[10]], [[-1]], [[1, 10.5]], [[1, float("nan")]], ["1"], {}, None]
)
def test_a_wrong_type_or_range_is_refused(rows):
    with pytest.raises(ValueError, match="cannot be"):
        StoredReader(range(10)).record(Table, {"rows": rows})
