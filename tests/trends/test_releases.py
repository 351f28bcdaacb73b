"""What changed between two releases, and in which release it began."""

import pytest

from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.trends.comparison import compare
from pytest_imgdiag.workflows.recording import record
from tests.budgets.reports import DEMO, with_image
from tests.support.command import imgdiag, imgdiag_json


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "history"


def test_a_comparison_is_ranked_by_pages(good, regressed):
    (child, zygote) = compare(runs_of(good, "a"), runs_of(regressed, "b")).processes
    fields = {d.name: d.status for d in child.differences if d.section == "fields"}
    assert next(iter(fields)) == "int[].[]"
    assert (fields["fixture.Counters.regressed"], fields["fixture.Mutable.i"]) == ("new", "grown")
    assert "fixture.Counters.hits" not in fields
    assert not zygote.differences
    (child, _) = compare(runs_of(regressed, "b"), runs_of(good, "a")).processes
    fields = {d.name: d.status for d in child.differences if d.section == "fields"}
    assert (fields["fixture.Counters.regressed"], fields["fixture.Mutable.i"]) == ("gone", "shrunk")
    with pytest.raises(MeasurementError, match="ABI"):
        compare(runs_of(good, "a"), runs_of(with_image(good, abi="arm"), "b"))


def test_compare_takes_releases_reports_and_snapshots(good, folder, tmp_path):
    record([good], "1.0", folder)
    report = tmp_path / "report.json"
    imgdiag("report", "--snapshot", DEMO, "--name", "regressed", "--format", "json", "-o", report)
    assert "fixture.Table.BIG" in imgdiag("compare", "1.0", report, "--history", folder).stdout
    snapshot = tmp_path / "without-suffix"
    snapshot.write_bytes(DEMO.read_bytes())
    document = imgdiag_json("compare", report, snapshot)
    assert (document["new_processes"], document["processes"][0]["differences"]) == (["good"], [])
    missing = imgdiag("compare", "1.0", report)
    assert (missing.returncode, "--history" in missing.stderr) == (2, True)


def test_three_releases_with_a_rebuilt_image_find_the_regression(art14, tmp_path, folder, write):
    rebuilt, dirty_list = (
        tmp_path / "image",
        write("Lfixture/Counters;\nLfixture/Mutable;\n", "list"),
    )
    art14.run("make-boot-image", rebuilt, f"--dirty-image-objects={dirty_list}")
    gate = write("fields: {'*': {dirty_objects: {growth: 0, noise: 8}}}")
    addresses, statuses = [], []
    for release, image, tasks in (
        ("14.1", "", "text,known"),
        ("14.2", rebuilt, "text,known"),
        ("14.10", rebuilt, "text,known,regress"),
    ):
        with art14.zygote("-Xnorelocate", tasks, image=image) as zygote:
            target = ("--pid", f"app={zygote.children[0]}")
            objects = imgdiag_json("report", *target)["processes"][0]["objects"]
            addresses.append({dirty["path"]: dirty["address"] for dirty in objects})
            target += ("--history", folder)
            assert imgdiag("record", *target, "--release", release).returncode == 0
            checked = imgdiag("check", *target, "--thresholds", gate, "--baseline", "14.1")
            statuses.append(checked.returncode)
    assert any(addresses[1].get(path, address) != address for path, address in addresses[0].items())
    assert statuses == [0, 0, 1]
    first = imgdiag_json("history", "--history", folder)["series"][0]["first_dirty"]
    assert first["fields"]["fixture.Counters.regressed"] == "14.10"
    assert first["objects"]["fixture.Table.BIG"] == "14.10"
    assert "14.2" not in first["fields"].values()
    text = imgdiag("history", "--history", folder, "--class", "fixture.Slots*").stdout
    assert "fixture.Slots* is first dirty in 14.10, in app" in text
