"""Files from budgets init, against the regressions of Oops.java and More.java on real runtimes."""

import difflib
import time
from functools import cache

import pytest
import yaml

from pytest_imgdiag import attach, check, load_history, load_thresholds, measure, save_snapshot
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.verdict import exit_status
from pytest_imgdiag.workflows.budgeting import accept, tighten
from pytest_imgdiag.workflows.recording import record
from tests.support.apps import Apps
from tests.support.command import imgdiag_json
from tests.support.tracing import trace_children

# What the first lines of each failure must name.
NAMED = {
    "static": "acme.Stats.launches",
    "late": "acme.Late",
    "hash": "acme.Config.TOKEN",
    "samepage": "acme.Log.lastMessage",
    "put": "acme.Config.PROPS",
    "hash2": "java.util.concurrent.TimeUnit.SECONDS",
    "hash3": "acme.Config.TOKEN",
    "hash4": "java.math.RoundingMode.UP",
    "name": "java.util.TreeMap",
    "chm": "sun.util.locale.BaseLocale.CACHE",
}
LOCKS = ("sync3", "sync5", "sync12")
# Accepting one of these also accepts the others' writes.
COVERS = {"hash": {"hash3"}, "hash3": {"hash"}, "sync5": {"sync3"}, "sync12": {"sync3", "sync5"}}
# Without a trace locks are only counted, and on ART 14 these two dirty equally many pages.
COVERS["sync3"] = {"sync5"}


@cache
def snapshot_of(apps, oops):
    # One zygote in a hundred lays out its heap so that locks share pages with writes, and so cost
    # no page of their own. The median run has the usual layout.
    runs = [captured(apps, oops) for _ in range(3 if oops in LOCKS else 1)]
    return sorted(runs, key=false_dirty_pages)[len(runs) // 2]


def false_dirty_pages(snapshot):
    return sum(page.state == "false_dirty" for page in measure(snapshot).process().runtime.pages)


def captured(apps, oops):
    with (
        apps.zygote(f"-Doops={oops}", "Mail,More") as zygote,
        attach(f"mail={zygote.children[0]}") as target,
    ):
        return target.capture()


@cache
def report_of(apps, oops):
    return measure(snapshot_of(apps, oops))


@cache
def draft_of(apps):
    return draft_thresholds([report_of(apps, f"healthy{run}") for run in range(3)])


@pytest.fixture(params=["apps14", "apps10"])
def apps(request):
    return request.getfixturevalue(request.param)


def failures(report, path, **options):
    verdicts = check(report, load_thresholds(path), **options)
    assert exit_status(verdicts) != 3, [verdict.headline for verdict in verdicts]
    return "\n".join(verdict.message for verdict in verdicts if not verdict.ok)


def changed_lines(before, after):
    return [x for x in difflib.ndiff(before.splitlines(), after.splitlines()) if x[0] in "+-"]


def test_a_healthy_run_passes(apps, write):
    assert not failures(report_of(apps, "healthy3"), write(draft_of(apps)))


@pytest.mark.parametrize("oops", NAMED)
def test_a_regression_fails_and_names_nothing_accepted(apps, write, oops):
    path = write(draft_of(apps))
    head = "\n".join(failures(report_of(apps, oops), path).splitlines()[:10])
    assert NAMED[oops] in head
    for accepted in ("acme.Log.lines", "acme.Log.lastTag", "java.util.logging", "Charset"):
        assert accepted.split(".")[-1] in path.read_text()
        assert accepted not in head


@pytest.mark.parametrize("oops", LOCKS)
def test_locks_on_clean_pages_fail(apps, write, oops):
    assert "unexplained_pages[new]" in failures(report_of(apps, oops), write(draft_of(apps)))


@pytest.mark.parametrize("oops", [*NAMED, *LOCKS])
def test_accept_lets_only_that_regression_pass(apps, write, oops):
    path = write(draft_of(apps))
    accept(load_thresholds(path), [report_of(apps, oops)], "wanted")
    changed = changed_lines(draft_of(apps), path.read_text())
    entries = [line for line in changed if "dirty_pages: " not in line]
    assert entries
    assert all(line.startswith("+   - {") and "reason: wanted}" in line for line in entries)
    assert oops == "sync12" or entries == changed
    # The zygotes are the same throughout, and judging them is most of the work.
    thresholds = load_thresholds(path)
    (file,) = thresholds.files
    file.rules = [rule for rule in file.rules if not rule.subject.of_zygote]
    passing = {
        other
        for other in (*NAMED, *LOCKS)
        if exit_status(check(report_of(apps, other), thresholds)) == 0
    }
    assert passing == {oops, *COVERS.get(oops, ())}


def test_what_the_jit_compiles_is_limited_only_in_pages(apps, write):
    compiled = report_of(apps, "jit")
    assert any("toOctalString" in method.name for method in compiled.process().methods)
    assert "method" not in draft_thresholds([compiled])
    assert not failures(compiled, write(draft_of(apps)))
    pages = report_of(apps, "healthy0").process().totals["dirty_pages"]
    assert "dirty_pages" in failures(compiled, write(f"totals: {{dirty_pages: {pages}}}"))


def test_a_rule_on_new_methods_still_has_them_named(apps, write):
    path = write("new: {dirty_methods: 0}\naccepted: []")
    accept(load_thresholds(path), [report_of(apps, f"healthy{run}") for run in range(3)], "known")
    assert "toOctalString" in failures(report_of(apps, "jit"), path)


@pytest.mark.parametrize(("runs", "stays"), [(1, True), (3, False)])
def test_tighten_drops_a_method_only_after_several_runs(apps14, write, runs, stays):
    entry = '{method: "int java.lang.Integer.reverse(int)"}'
    path = write(f"new: {{dirty_methods: 9}}\naccepted: [{entry}]")
    tighten(load_thresholds(path), [report_of(apps14, f"healthy{run}") for run in range(runs)])
    assert (entry in path.read_text()) == stays


def test_later_siblings_are_not_the_childs_writes(apps10, write):
    with apps10.zygote("idle", "idle") as zygote, attach(zygote.children[-1]) as target:
        path = write(draft_thresholds([target.report()]))
        zygote.fork("idle")
        later = target.report()
    assert "Os.pipe" in " ".join(method.name for method in later.process().methods)
    assert not failures(later, path)


@cache
def crowd_report(apps, contend_after):
    with apps.zygote(f"-Dcontend={contend_after}", "Crowd") as zygote:
        time.sleep(2)
        with attach(f"app={zygote.children[0]}") as target:
            return target.report()


def test_a_known_lock_is_not_new_once_threads_meet_at_it(apps, write):
    calm, contended = crowd_report(apps, 9999), crowd_report(apps, 0)
    locks = {"acme.Log.LOCK", "fixture.Table.BIG"}
    assert locks.isdisjoint(dirty.path for dirty in calm.process().objects)
    assert locks <= {dirty.path for dirty in contended.process().objects}
    assert not failures(contended, write(draft_thresholds([calm])))
    assert not failures(calm, write(draft_thresholds([contended])))


def test_tighten_keeps_a_hash_that_a_monitor_hides(apps14, write):
    hashed = "{object: acme.Log.LOCK, cause: identity_hash}"
    path = write(f"new: {{dirty_objects: 0}}\naccepted: [{hashed}]")
    for contend_after, stays in ((0, True), (9999, False)):
        tighten(load_thresholds(path), [crowd_report(apps14, contend_after)])
        assert (hashed in path.read_text()) == stays


def test_a_lock_counts_as_its_page_whether_or_not_threads_meet_at_it(apps, write):
    thresholds = load_thresholds(write("new: {unexplained_pages: 0}\naccepted: []"))
    calm, contended = (check(crowd_report(apps, after), thresholds)[0].value for after in (9999, 0))
    assert calm == contended >= 1


def test_init_accepts_a_hash_that_a_monitor_hides_in_every_run(apps14):
    hashed = "{object: acme.Log.LOCK, cause: identity_hash, sometimes: true}"
    calm, contended = crowd_report(apps14, 9999), crowd_report(apps14, 0)
    assert hashed in draft_thresholds([contended])
    assert hashed not in draft_thresholds([calm, contended])


def test_with_a_trace_a_contended_lock_is_new_whatever_the_count_of_pages(apps14, write):
    with (
        apps14.zygote("-Dcontend=0", "idle") as zygote,
        attach(children_of=zygote.pid) as target,
        target.trace() as traced,
    ):
        zygote.fork("Crowd")
        time.sleep(2)
    assert "fixture.Table.BIG" in {dirty.path for dirty in traced.report.process().objects}
    for mark, is_new in (("true", True), ("false", False)):
        path = write(
            f"new: {{dirty_objects: 0}}\naccepted: [{{unexplained_pages: 99, traced: {mark}}}]"
        )
        new = failures(traced.report, path, max_culprits=None).partition("other write")[0]
        assert ("fixture.Table.BIG" in new) == is_new


def test_tighten_drops_what_was_accepted_once_it_is_gone(apps, write):
    path = write(draft_of(apps))
    for oops in ("late", "sync12"):
        accept(load_thresholds(path), [report_of(apps, oops)], "for now")
    healthy = [report_of(apps, f"healthy{run}") for run in range(3)]
    tighten(load_thresholds(path), healthy)
    assert "acme.Late" not in path.read_text()
    assert not any(failures(report, path) for report in healthy)
    assert all(failures(report_of(apps, oops), path) for oops in ("late", "sync12"))


def test_with_a_trace_a_new_lock_fails_by_name(apps, write):
    def traced(oops):
        with apps.zygote(f"-Doops={oops}", "idle") as zygote:
            return trace_children(zygote, "Mail,More,known").report

    healthy, locking = traced("healthy"), traced("sync5")
    path = write(draft_thresholds([healthy]))
    assert "{object: java.net.URL.handlers, cause: lock}" in path.read_text()
    assert '{object: fixture.Table.RESTORED, field: "[]", count: 0}' in path.read_text()
    assert not failures(healthy, path)
    text = failures(locking, path, max_culprits=None).partition("other write")[0]
    assert "java.util.zip.CRC32" in text
    assert "java.net.URL.handlers" not in text
    accept(load_thresholds(path), [locking], "wanted")
    assert "{object: java.util.zip.CRC32, cause: lock, in: " in path.read_text()
    assert not failures(locking, path)
    assert "acme.Config.TABLE2" in failures(traced("sync3"), path)
    tighten(load_thresholds(path), [healthy])
    assert "CRC32" not in path.read_text()
    assert "java.net.URL.handlers" in path.read_text()
    accept(load_thresholds(path), [traced("sync3")], "wanted")
    assert "dirty_objects[new]" in failures(locking, path)


def test_accept_raises_the_totals_of_a_zygote(art14, running, write):
    def report_with(*flags):
        return running(attach(running(art14.zygote(*flags, "idle")).children[0])).report()

    path = write(draft_thresholds([report_with()]))
    regressed = report_with("--warm=preload,collections,regress")
    accept(load_thresholds(path), [regressed], "preloaded")
    (own,) = yaml.safe_load(path.read_text())["zygote"]["processes"].values()
    assert {limit["reason"] for limit in own["totals"].values()} == {"preloaded"}
    assert not failures(regressed, path)


OLD_PATH, NEW_PATH = "acme.Config.class.dexCache", "acme.Aaa.class.dexCache"


@pytest.fixture(scope="module")
def rebuilt(art14, tmp_path_factory):
    folder = tmp_path_factory.mktemp("rebuilt")
    (folder / "Aaa.java").write_text("package acme; public final class Aaa { static int n; }")
    return Apps(art14, folder, [folder / "Aaa.java"])


def test_a_list_survives_a_rebuild_that_gives_a_jar_another_first_class(apps14, rebuilt, write):
    path, report = write(draft_of(apps14)), report_of(rebuilt, "healthy")
    assert "dexCache" not in path.read_text()
    assert NEW_PATH in {dirty.path for dirty in report.process().objects}
    assert not failures(report, path)
    assert "acme.Stats.launches" in failures(report_of(rebuilt, "static"), path)
    assert not tighten(load_thresholds(path), [report]).entries


def test_history_and_compare_follow_an_object_through_a_rebuild(apps14, rebuilt, write, tmp_path):
    history, builds = tmp_path / "history", [(apps14, "healthy0"), (rebuilt, "healthy")]
    for release, build in enumerate([*builds, (rebuilt, "put")], 1):
        record([report_of(*build)], str(release), history)
    files = [tmp_path / "old.imgsnap", tmp_path / "new.imgsnap"]
    for build, file in zip(builds, files, strict=True):
        save_snapshot(snapshot_of(*build), file)
    for sides in (files, files[::-1], ("1", "3"), ("3", "1")):
        mail, _ = imgdiag_json("compare", *sides, "--history", history)["processes"]
        names = {difference["name"] for difference in mail["differences"]}
        assert not names & {OLD_PATH, NEW_PATH}
        assert ("acme.Config.PROPS" in names) == ("3" in sides)
    told = imgdiag_json("history", "--history", history, "--process", "mail", "--object", OLD_PATH)
    first_dirty = told["series"][0]["first_dirty"]["objects"]
    assert (first_dirty[NEW_PATH], first_dirty["acme.Config.PROPS"]) == ("1", "3")
    assert [point["value"] for point in told["watched"][0]["points"]] == [1, 1, 1]
    rule = write(f"objects: {{{NEW_PATH}: {{dirty_objects: {{growth: 0}}}}}}")
    baseline = load_history(history).baseline("1")
    (verdict,) = check(report_of(rebuilt, "healthy"), load_thresholds(rule), baseline)
    assert (verdict.outcome, verdict.readings[0].baseline) == ("passed", 1)
