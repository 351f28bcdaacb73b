"""Warnings about valid rules that guard nothing."""

from dataclasses import replace

import pytest

from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.linting.ineffective_rules import always_zero
from pytest_imgdiag.budgets.linting.lint import lint
from pytest_imgdiag.budgets.linting.rule_bounds import RuleBounds
from pytest_imgdiag.budgets.reading.load import load_thresholds, thresholds_from_mapping
from pytest_imgdiag.errors import ThresholdError
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.snapshot.file import load_snapshot
from pytest_imgdiag.workflows.checking import check
from tests.budgets.reports import DEMO, SHIPPED
from tests.dex.builders import tiny_dex
from tests.support.bundled import write_bundled_image
from tests.support.command import imgdiag
from tests.support.project import REGRESSED, Project
from tests.support.recordings import recorded_snapshot

BIG = "fields: {fixture.Table.BIG: {dirty_objects: 0}}"


def warnings_of(report, path):
    """Those of the gate, which must be those of lint."""
    thresholds = load_thresholds(path)
    gated = [warning for verdict in check(report, thresholds) for warning in verdict.warnings]
    linted = lint(thresholds, list(report.images.values()))
    assert [f"{p.location}: {p.message}" for p in linted if p.severity == "warning"] == gated
    return gated


def override(base, **by_key):
    entries = (f"  '{key}': {{totals: {{dirty_pages: {limit}}}}}" for key, limit in by_key.items())
    return "\n".join([f"totals: {{dirty_pages: {base}}}", "processes:", *entries])


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        (BIG, "write `objects: fixture.Table.BIG`"),
        ("fields: {fixture.Table.BIG: {touched_pages: 2}}", "write `objects: fixture.Table.BIG`"),
        ("fields: {fixture.Table.*: {own_changes: 0}}", "cannot catch an ordinary write"),
        ("fields: {java.lang.Integer.MAX_VALUE: {dirty_objects: 0}}", "it; remove the rule"),
        ("fields: {java.lang.Integer.value: {dirty_objects: 0}}", "is final"),
        ("fields: {java.util.Formatter.lastException: {dirty_objects: 0}}", "no instance of"),
        ("classes: {java.util.Map: {dirty_objects: 0}}", "java.util.HashMap"),
        ("classes: {java.util.AbstractMap: {dirty_objects: 0}}", "is abstract"),
        ("classes: {fixture.Table: {dirty_objects: 0}}", "write `objects: fixture.Table.BIG`"),
        ("classes: {java.util.Navigable*: {dirty_objects: 0}}", "is an interface"),
        ("objects: {fixture.Table: {dirty_objects: 0}}", "write `objects: fixture.Table.BIG`"),
        ("objects: {libcore.util.EmptyArray.INT: {dirty_objects: 0}}", "an empty array"),
        ("objects: {fixture.Table.BIG: {dirty_objects: 1}}", "at most 1 in this image"),
        ("objects: {fixture.Table.BIG: {touched_pages: 17}}", "a limit below 17"),
        ("objects: {java.lang.ref.FinalizerReference.queue: {own_changes: 0}}", "runtime owns"),
        ("fields: {fixture.Counters.hits: {dirty_objects: 1}}", "write 0"),
        ("classes: {fixture.Mutable: {dirty_objects: 9}}", "a limit below 9"),
        ("totals: {dirty_pages: 810}", "a limit below 810"),
        ("totals: {dirty_bytes: 160 MiB}", "cannot fail"),
        ("causes: {jit: {dirty_objects: 0}}", "jit changes no object"),
        ("causes: {lock: {dirty_methods: 0}}", "write touched_pages"),
        ("causes: {load: {touched_pages: 0}}", "under `zygote:`"),
        ("zygote: {totals: {uncertain_pages: 0}}", "always 0"),
    ],
)
def test_a_rule_that_guards_nothing_passes_with_advice(regressed, write, text, advice):
    path = write(text)
    (warning,) = warnings_of(regressed, path)
    assert warning.startswith(f"{path}:1: ")
    assert advice in warning
    assert [verdict.outcome for verdict in check(regressed, load_thresholds(path))] == ["passed"]


@pytest.mark.parametrize(
    "text",
    [
        "objects: {fixture.Table.BIG: {touched_pages: 16}}",
        "objects: {fixture.Table.*: {touched_pages: 16}}",
        "objects: {fixture.Cache.MAP: {dirty_objects: 0}}",
        "objects: {java.lang.ref.FinalizerReference.LIST_LOCK: {dirty_objects: 0}}",
        "fields: {fixture.Counters.untouched: {dirty_objects: 0}}",
        "fields: {java.lang.System.out: {dirty_objects: 0}}",
        "fields: {java.util.AbstractMap.keySet: {dirty_objects: 0}}",
        "fields: {fixture.Mutable.*: {dirty_objects: 8}}",
        "classes: {fixture.Slots$S001: {dirty_objects: 0}}",
        "classes: {java.lang.Class<java.util.Map>: {dirty_objects: 0}}",
        "classes: {'int[]': {dirty_objects: 9}, fixture.Mutable: {dirty_objects: 8}}",
        "fields: {fixture.Counters.hits: {dirty_objects: 1}}\nunlisted: {fields: {own_changes: 9}}",
        "totals: {dirty_pages: 809}",
        "causes: {jit: {dirty_methods: 0}, class_init: {dirty_objects: 99, dirty_methods: 9}}",
        "zygote: {causes: {load: {touched_pages: 800}}}",
        override(40, regressed=60),
        override(40, regressed=9999),
        override("{warn: 40}", regressed="{warn: 60}"),
        override("{max: 40, warn: 30}", regressed=60),
    ],
)
def test_a_rule_that_can_work_gets_no_warning(regressed, write, text):
    assert warnings_of(regressed, write(text)) == []


@pytest.mark.parametrize(
    ("text", "limit"),
    [
        (override(40, good="{warn: 30}"), Limit(max=40, warn=30)),
        (override(40, good="{growth: 5%}"), Limit(max=40, growth=5, is_percent=True)),
        (override("{growth: 1, noise: 2}", good="{warn: 30}"), Limit(None, 30, 1, noise=2)),
        (override("{max: 40, growth: 2}", good=50), Limit(max=50, growth=2)),
        (override("{warn: 9}", **{"g*": 40, "good": "{warn: 30}"}), Limit(max=40, warn=30)),
        (override(40, good="{max: none, warn: 30}"), Limit(warn=30)),
        (override("{max: 40, growth: 2}", good="{growth: none}"), Limit(max=40)),
    ],
)
def test_an_override_keeps_each_limit_that_it_does_not_set(write, text, limit):
    assert load_thresholds(write(text)).rules[-1].limit == limit


def test_a_file_that_extends_keeps_each_limit_that_it_does_not_set(good, write):
    write("totals: {dirty_pages: 1}", "base.yaml")
    path = write("extend: base.yaml\ntotals: {dirty_pages: {warn: 30}}")
    assert [verdict.outcome for verdict in check(good, load_thresholds(path))] == ["failed"]


def test_shipped_and_drafted_files_get_no_warning(both, good, write):
    assert warnings_of(good, SHIPPED) == []
    assert warnings_of(good, DEMO.with_name("budgets.yaml")) == []
    against_image = measure(load_snapshot(DEMO), against="image")
    for report in (both, good, against_image):
        assert warnings_of(report, write(draft_thresholds([report]))) == []


def assert_no_real_write_is_called_impossible(report):
    (image,) = report.images.values()
    reaches = RuleBounds(image.catalog)
    for process in (*report.processes, *report.zygotes):
        for name, metrics in process.fields.items():
            reach = reaches.of("fields", name)
            assert not reach.blind
            assert all(value <= reach.most.get(m, value) for m, value in metrics.items()), name
        causes = {name: {m: 0 for m in ms if ms[m]} for name, ms in process.causes.items()}
        for rule in thresholds_from_mapping({"causes": causes}, "seen").rules:
            assert always_zero(rule, process.against) == []


def test_the_demo_writes_nothing_that_is_called_impossible(both):
    assert_no_real_write_is_called_impossible(both)


@pytest.mark.parametrize(
    "scenario", ["recordings-14/b-zygote", "recordings-14/g-jit-zygote", "recordings-10/b-zygote"]
)
def test_recordings_write_nothing_that_is_called_impossible(test_data, write, scenario):
    report = measure(recorded_snapshot(test_data, scenario))
    assert_no_real_write_is_called_impossible(report)
    assert warnings_of(report, write(draft_thresholds([report]))) == []
    assert warnings_of(report, SHIPPED) == []


def test_a_pattern_gets_no_warning_while_names_are_missing(good, write):
    images = {key: replace(image, missing=["a.jar"]) for key, image in good.images.items()}
    path = write("fields: {fixture.Table.*: {dirty_objects: 0}}")
    assert warnings_of(replace(good, images=images), path) == []


@pytest.mark.parametrize("output_format", ["text", "json", "markdown", "html", "csv", "metrics"])
def test_check_prints_the_warning_and_still_passes(write, tmp_path, output_format):
    junit = tmp_path / "junit.xml"
    options = ("--thresholds", write(BIG), "--format", output_format, "--junit", junit)
    done = imgdiag("check", "--snapshot", DEMO, *options)
    assert done.returncode == 0
    assert "objects: fixture.Table.BIG" in done.stdout + done.stderr
    assert "objects: fixture.Table.BIG" in junit.read_text()


@pytest.mark.parametrize("name", ["7.1-smelt-arm", "9-hoki-arm"])
def test_lint_knows_the_classes_of_shipped_devices(test_data, write, name):
    path = write("classes: {java.lang.Comparable: {dirty_objects: 0}}")
    done = imgdiag("budgets", "lint", path, "--image", test_data / "firmware" / name)
    assert done.returncode == 0
    assert "is an interface" in done.stdout
    assert "such as java.lang.String" in done.stdout


def test_pytest_shows_the_warning_of_a_rule_that_passes(pytester):
    project = Project(pytester)
    project.write("thresholds/app.yaml", BIG)
    result = project.run(*REGRESSED)
    result.assert_outcomes(passed=1)
    assert "write `objects: fixture.Table.BIG`" in result.text


@pytest.mark.parametrize("section", ["dex", "image"])
def test_an_inherited_rule_may_not_measure_another_file(write, tmp_path, section):
    (tmp_path / "next").mkdir()
    for folder in (tmp_path, tmp_path / "next"):
        if section == "dex":
            (folder / "out").write_bytes(tiny_dex())
        else:
            write_bundled_image(folder / "out")
    write(f"{section}: {{it: {{file: out, totals: {{bytes: 1 GiB}}}}}}", "base.yaml")
    part = "CodeItem" if section == "dex" else "Objects"

    def load(file):
        entry = f"{{file: {file}, sections: {{{part}: {{bytes: 1 GiB}}}}}}"
        return load_thresholds(write(f"extend: base.yaml\n{section}: {{it: {entry}}}"))

    with pytest.raises(ThresholdError, match="repeat that rule here"):
        load("next/out")
    assert [verdict.outcome for verdict in check(None, load("next/../out"))] == ["passed"] * 2
