"""How failures word the regressions of Oops.java and More.java. The runs are the list's own."""

import pytest

from pytest_imgdiag import check, load_history, load_thresholds
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.workflows.recording import record
from tests.budgets.test_accepted_live import LOCKS, NAMED, draft_of, failures, report_of

SAID = {
    "static": "acme.Stats.launches was written: 0 -> 1",
    "late": "acme.Late was initialised after the fork",
    "hash3": "acme.Config.TOKEN was given an identity hash",
    "name": "java.util.TreeMap.class had its name cached",
}


@pytest.fixture(params=["apps14", "apps10"])
def apps(request):
    return request.getfixturevalue(request.param)


def first_lines(report, path, baseline=None):
    text = render("text", [report], check(report, load_thresholds(path), baseline))
    return "\n".join(text.splitlines()[:10])


def old_names_in(text, apps):
    """What a healthy run writes too. A dex cache is left out, as new code fills it further."""
    healthy = report_of(apps, "healthy0").process()
    names = {dirty.path for dirty in healthy.objects if dirty.path and not dirty.represents}
    names |= {c.field for dirty in healthy.objects if dirty.represents for c in dirty.changes}
    names |= {method.name for method in healthy.methods}
    assert "acme.Log.lines" in names
    return [name for name in names if f" {name} " in text and not name.endswith(".dexCache")]


@pytest.mark.parametrize("oops", NAMED)
def test_the_first_ten_lines_say_what_is_new_and_nothing_accepted(apps, write, oops):
    text = first_lines(report_of(apps, oops), write(draft_of(apps)))
    assert SAID.get(oops, NAMED[oops]) in text
    assert not old_names_in(text, apps)
    assert "shadow$_monitor_" not in text


@pytest.mark.parametrize("oops", LOCKS)
def test_locks_are_a_number_of_pages(apps, write, oops):
    text = failures(report_of(apps, oops), write(draft_of(apps)))
    assert "more pages were locked or rewritten" in text
    assert not old_names_in(text, apps)


def test_growth_leads_with_what_is_new_since_the_baseline(apps, write, tmp_path):
    record([report_of(apps, "healthy0")], "1", tmp_path / "history")
    baseline = load_history(tmp_path / "history").baseline("1")
    path = write("totals: {differing_bytes: {growth: 0}, dirty_objects: {growth: 0}}")
    for oops in ("static", "late", "hash3"):
        text = first_lines(report_of(apps, oops), path, baseline)
        assert SAID[oops] in text
        verdicts = check(report_of(apps, oops), load_thresholds(path), baseline)
        assert any("other writes are in the baseline" in each.details for each in verdicts)
        assert not old_names_in(text, apps)


def test_methods_that_a_baseline_only_counts_are_not_called_new(apps10, write, tmp_path):
    record([report_of(apps10, "healthy0")], "1", tmp_path / "history")
    baseline = load_history(tmp_path / "history").baseline("1")
    rule = load_thresholds(write("causes: {hotness: {dirty_methods: {growth: 0}}}"))
    (verdict,) = check(report_of(apps10, "jit"), rule, baseline, max_culprits=None)
    more = verdict.value - verdict.readings[0].baseline
    assert f"  {more} more methods were changed, among those above" in verdict.details
    assert any("toOctalString" in each.name for each in verdict.culprits)
    assert all(each.remarks.endswith("perhaps not new") for each in verdict.culprits)
