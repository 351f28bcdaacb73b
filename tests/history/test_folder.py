"""How runs are named, written and read back."""

import json
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.rules import Subject
from pytest_imgdiag.errors import BadFileError, MeasurementError, UsageError
from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.trends.series import Point, trends
from pytest_imgdiag.workflows.recording import record
from tests.budgets.reports import with_image, with_totals


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "history"


@pytest.fixture(scope="module")
def small(good):
    return replace(good, measure_zygotes=list)


@pytest.mark.parametrize(
    ("recorded", "ordered"),
    [
        (["14.10", "14.1", "14.2"], ["14.1", "14.2", "14.10"]),
        (["tiramisu", "../up", "..", "a/b", "=é\udc80"],) * 2,
    ],
)
def test_release_names_are_text(small, folder, recorded, ordered):
    for pages, release in enumerate(recorded):
        (path,) = record([with_totals(small, dirty_pages=pages)], release, folder)
        assert path.resolve().parents[3] == folder
    history = load_history(folder)
    (trend,) = trends(history, Subject("totals", "", "dirty_pages"))
    assert trend.points == [Point(name, *[recorded.index(name)] * 3, 1) for name in ordered]
    with pytest.raises(MeasurementError, match="has no release '14'"):
        history.baseline("14")
    with pytest.raises(UsageError, match="cannot name a release"):
        record([small], "", folder)


@pytest.mark.parametrize(
    ("release", "stored"),
    [("14.", "14%2E"), ("aux", "%61ux"), ("COM1.2", "%43OM1.2"), ("console", "console")],
)
def test_a_release_has_a_folder_that_windows_allows(small, folder, release, stored):
    (path,) = record([small], release, folder)
    assert path.parents[2].name == stored
    assert len(load_history(folder).runs_of(release)) == 1


def test_a_folder_that_windows_forbids_is_still_read_and_replaced(small, folder):
    (path,) = record([small], "14.", folder)
    path.parents[2].rename(folder / "14.")
    record([small], "14.", folder)
    assert len(load_history(folder).runs_of("14.")) == 2
    record([small], "14.", folder, replace=True)
    assert len(load_history(folder).runs) == 1


def test_a_release_too_long_for_a_number_is_text(small, folder):
    (path,) = record([small], "1", folder)
    path.write_text(path.read_text().replace('"release": "1"', f'"release": "{"9" * 5000}"'))
    assert load_history(folder).releases == ["9" * 5000]


def test_jobs_record_at_once_and_only_a_flag_replaces(small, folder):
    record([with_image(small, abi="arm")], "1", folder)
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: record([small], "1", folder), range(8)))
    assert len(load_history(folder).runs) == 9
    record([small], "1", folder, replace=True)
    assert [run.abi for run in load_history(folder).runs] == ["arm", "x86_64"]


def test_a_run_file_is_sorted_and_holds_no_address(small, folder):
    (path,) = record([small], "1", folder)
    data = json.loads(path.read_text())
    assert json.dumps(data) == json.dumps(data, sort_keys=True)
    assert path.stat().st_size < 16_000
    assert "0x" not in path.read_text()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ('"schema": 1', '"schema": 2'),
        ('"gone": 0', "<<<<<<<"),
        ('"size": ', '"size": -'),
        ("abi", "a"),
    ],
)
def test_a_damaged_run_is_refused_by_name(small, folder, old, new):
    (path,) = record([small], "1", folder)
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(BadFileError, match=path.name):
        load_history(folder).baseline("1")
