"""What is found on a history's columns agrees with adding up its objects one by one."""

import random
from collections import Counter

import pytest

from pytest_imgdiag.budgets.judging.rule_values import RuleValues
from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.rules import METRICS_BY_SECTION, Rule, Subject, is_kept_in_history
from pytest_imgdiag.history.baseline import typical
from pytest_imgdiag.history.folder import History
from pytest_imgdiag.history.runs import RecordedProcess, Run
from pytest_imgdiag.metrics.findings import RecordedChange, RecordedObject
from pytest_imgdiag.metrics.names import CAUSE_METRICS
from pytest_imgdiag.trends.comparison import compare
from pytest_imgdiag.trends.series import series_of, trends
from pytest_imgdiag.trends.timeline import timeline
from pytest_imgdiag.trends.typical_process import TypicalProcess

CLASSES = ["a.A", "a.B", "b.C", "int[]", "<unnamed>.x.type1", "java.lang.Class"]
KEYS = [*CLASSES, *(f"java.lang.Class<{name}>" for name in CLASSES)]
FIELDS = [f"{name}.{field}" for name in CLASSES for field in "xy"]
NAMES = {
    "classes": ["*", "a.*", "a.A", "java.*", "*<*", "java.lang.Class<a.*>", "java.lang.Class"],
    "fields": ["*", "*.x", "a.B.y", "nothing"],
    "objects": ["*", "a.*", "a.A.x"],
}


def random_object(chooser):
    changes = [
        RecordedChange(field, page, chooser.randint(1, 4), is_owned)
        for field in sorted(chooser.sample(FIELDS, chooser.randrange(3)))
        for is_owned in [chooser.random() < 0.4]
        for page in sorted(chooser.sample(range(8), chooser.randint(1, 2)))
    ]
    path = chooser.choice([None, *FIELDS])
    return RecordedObject(chooser.choice(KEYS), chooser.randint(8, 64), path, changes)


def random_process(chooser):
    objects = [random_object(chooser) for _ in range(chooser.randrange(7))]
    objects.sort(key=lambda dirty: (dirty.path or "", dirty.key))
    totals = {"dirty_objects": len(objects), "dirty_density": chooser.choice([None, 0.5, 1.0])}
    causes = {
        cause: dict.fromkeys(CAUSE_METRICS, chooser.randrange(3))
        for cause in chooser.sample(["lock", "gc", "jit"], chooser.randrange(3))
    }
    other_bytes = Counter({chooser.randrange(8): 4})
    return RecordedProcess(
        chooser.choice("pq"), "zygote", 1, totals, {}, causes, objects, other_bytes
    )


@pytest.fixture(params=range(12))
def runs(request, tmp_path):
    chooser = random.Random(request.param)
    releases = sorted(chooser.choices("123456", k=12))
    runs = [Run(name, "d", "x86", 4096, None, f"{i:02}") for i, name in enumerate(releases)]
    for run in runs:
        run.processes = [random_process(chooser) for _ in range(chooser.randint(1, 3))]
        run.processes.sort(key=lambda process: process.name)
    History(tmp_path).add(runs)
    return runs


def test_stored_objects_come_back_whole(runs, tmp_path):
    def objects(runs):
        every = (dirty for run in runs for process in run.processes for dirty in process.objects)
        return [(dirty.key, dirty.size, dirty.path, dirty.changes) for dirty in every]

    assert objects(History(tmp_path).runs) == objects(runs)


def test_what_is_first_dirty_is_what_each_releases_profile_adds(runs, tmp_path):
    found = timeline(History(tmp_path)).series
    for key, series in series_of(runs).items():
        seen = set()
        for milestone, samples in zip(found[key], series.values(), strict=True):
            typical_process = TypicalProcess(samples)
            fresh = typical_process.items.keys() - typical_process.runtime_owned - seen
            seen |= fresh
            expected = sorted(
                (
                    -typical_process.items[item]["touched_pages"],
                    item,
                    typical_process.items[item]["dirty_objects"],
                )
                for item in fresh
            )
            first = milestone.first_dirty.items()
            assert [(-m["touched_pages"], i, m["dirty_objects"]) for i, m in first] == expected
            density = typical(samples, lambda process: process.totals["dirty_density"])
            assert repr(milestone.totals["dirty_density"]) == repr(density)


@pytest.mark.parametrize("section", NAMES)
def test_a_trend_has_the_values_that_its_rule_would_judge(runs, tmp_path, section):
    history = History(tmp_path)
    subjects = [Subject(section, n, m) for n in NAMES[section] for m in METRICS_BY_SECTION[section]]
    for subject in filter(is_kept_in_history, subjects):
        coverage = RuleValues([Rule(subject, Limit(), tmp_path, 0, tmp_path)])
        whole = trends(history, subject)
        for trend, series in zip(whole, series_of(runs).values(), strict=True):
            assert [(point.release, point.value) for point in trend.points] == [
                (release, typical(samples, lambda p, c=coverage, s=subject: c.measure(s, p).low))
                for release, samples in series.items()
            ]
        latest = trends(history, subject, is_wanted=lambda name: name == "q", latest=2)
        assert [t.points for t in latest] == [t.points[-2:] for t in whole if t.process == "q"]


def test_each_figure_of_a_process_is_what_a_plain_loop_gives(runs):
    for process in (process for run in runs for process in run.processes):
        writes, everything = {}, Counter(process.other_bytes)
        for dirty in process.objects:
            items = [("classes", dirty.represents or dirty.key)]
            items += [("objects", dirty.path)] if dirty.path and not dirty.represents else []
            for change in dirty.changes:
                everything[change.page] += change.differing_bytes
                for item in [*items, ("fields", change.field)]:
                    writes.setdefault(item, []).append((dirty, change))
        expected = {}
        for item, own in writes.items():
            by_page = Counter()
            for _, change in own:
                by_page[change.page] += change.differing_bytes
            expected[item] = {
                "touched_pages": len(by_page),
                "dirty_objects": len({id(dirty) for dirty, _ in own}),
                "sole_pages": sum(size == everything[page] for page, size in by_page.items()),
            }
        found = TypicalProcess([[process]], with_placeholders=True)
        assert {i: m for i, m in found.items.items() if i.section != "causes"} == expected
        owned = {item for item, own in writes.items() if all(c.runtime_owned for _, c in own)}
        assert found.runtime_owned == owned


def test_a_child_zygote_hides_no_rise_of_its_parent():
    def run(release, objects):
        zygotes = [
            RecordedProcess(name, "image", 1, {"dirty_objects": count}, {}, {}, [], Counter())
            for name, count in (("zygote64", objects), ("webview_zygote", 150))
        ]
        return Run(release, "d", "x86", 4096, None, release, zygotes=zygotes, figures={"x": 1})

    compared = compare([run("1", 100)], [run("2", 120)]).processes
    assert {each.name: each.totals_after["dirty_objects"] for each in compared} == {
        "zygote": 120,
        "webview_zygote": 150,
    }
