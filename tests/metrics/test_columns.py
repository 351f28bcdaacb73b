"""The sums and causes that columns give, against plain loops over the described objects."""

import json
import random
from collections import Counter
from dataclasses import FrozenInstanceError

import numpy as np
import pytest

from pytest_imgdiag.advice.worth import advise, best_actions
from pytest_imgdiag.art.objects import LOCK_WORD
from pytest_imgdiag.budgets.judging.rule_values import RuleValues
from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.grouping import grouped
from pytest_imgdiag.metrics import change_table
from pytest_imgdiag.metrics.device_wide import costs, holder_costs
from pytest_imgdiag.metrics.findings import holder_of
from pytest_imgdiag.metrics.holders import costliest_holders
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.metrics.process_report import writes_in
from pytest_imgdiag.patterns import matches
from pytest_imgdiag.reports.formats import render
from pytest_imgdiag.workflows.checking import check
from tests.reports.builders import varied
from tests.support.bundled import bundled_image
from tests.support.imagined import imagined_snapshot
from tests.support.planted_writes import int_fields

DELTA = 1 << 16
LIMITS = "{dirty_objects: 0, differing_bytes: 0, touched_pages: 0, sole_pages: 0}"
RULES = f"""
classes:
  "java.*": {LIMITS}
  java.lang.Class: {{dirty_object_bytes: 0}}
  java.lang.String: {LIMITS}
fields:
  "*": {LIMITS}
  "java.lang.*": {LIMITS}
objects:
  "java.*": {LIMITS}
"""


@pytest.fixture(scope="module", params=range(3))
def snapshot(request):
    """Siblings that draw from the same short runs of bytes, and one that wrote nothing."""
    chooser, image = random.Random(request.param), bundled_image()
    part = image.components[0]
    starts = [chooser.randrange(part.begin, part.end - 16) for _ in range(100)]
    # Neighbours, so that pages and objects are shared.
    starts += [at + chooser.randrange(-40, 0) for at in starts if at > part.begin + 40]
    runs = [range(at, at + chooser.choice((1, 4, 13))) for at in starts]
    children = [{at for run in chooser.sample(runs, 120) for at in run} for _ in range(3)]
    return imagined_snapshot(image, children[0], [], *children[1:], delta=DELTA)


def test_each_change_has_the_field_and_the_bytes_that_the_process_has(snapshot):
    image = bundled_image()
    for captured, process in zip(snapshot.processes, measure(snapshot).processes, strict=True):
        for dirty, change in writes_in(process.objects):
            address = dirty.address - DELTA
            field = image.classes.field_at(address, change.differing_offsets[0])
            assert (change.field, change.offset) == (field.qualified_name, field.offset)
            assert change.differing_offsets[-1] < field.offset + field.size
            if field.type == "I" and field.offset != LOCK_WORD:
                slot = np.array([address + field.offset])
                sides = (captured.zygote.boot_image, captured.boot_image)
                values = [side.words(slot).astype(np.int32).item() for side in sides]
                assert [change.before, change.after] == values


def test_totals_equal_counts_over_every_object_and_method(snapshot):
    image = bundled_image()
    for process in measure(snapshot).processes:
        pages = [(page.address - DELTA) // 4096 for page in process.pages]
        for noun, dirty, addresses, sizes in (
            ("object", process.objects, image.objects.addresses, image.objects.sizes),
            ("method", process.methods, image.methods, image.method_layout.size),
        ):
            firsts, lasts = addresses // 4096, (addresses + sizes - 1) // 4096
            is_false = np.zeros(len(addresses), bool)
            for page in pages:
                is_false |= (firsts <= page) & (page <= lasts)
            is_false &= ~np.isin(addresses + DELTA, [each.address for each in dirty])
            assert process.totals[f"dirty_{noun}s"] == len(dirty)
            assert process.totals[f"dirty_{noun}_bytes"] == sum(each.size for each in dirty)
            assert process.totals[f"false_dirty_{noun}s"] == is_false.sum()
            if noun == "object":
                assert process.totals["false_dirty_object_bytes"] == sizes[is_false].sum()


def plain_sums(process, writes, tables=()):
    def by_page(changes):
        return sum((Counter({c.page: c.differing_bytes}) for c in changes), Counter())

    every = [change for _, change in writes_in([*process.objects, *process.methods])]
    own, whole = by_page([*(c for _, c in writes), *tables]), by_page([*every, *process.tables])
    return {
        "dirty_objects": len({owner for owner, _ in writes} & set(process.objects)),
        "differing_bytes": own.total(),
        "touched_pages": len(own),
        "sole_pages": sum(own[page] == whole[page] for page in own),
    }


def test_sums_by_name_equal_plain_sums(snapshot):
    report, described = measure(snapshot), measure(snapshot)
    holders, fields = Counter(), Counter()
    for process, plain in zip(report.processes, described.processes, strict=True):
        assert process.fields == {
            name: plain_sums(plain, writes) for name, writes in plain.writes_by_field.items()
        }
        by_class = grouped((write[0].class_name, write) for write in writes_in(plain.objects))
        assert process.classes.keys() == by_class.keys()
        for name, writes in by_class.items():
            assert process.classes[name].items() >= plain_sums(plain, writes).items()
        for dirty, sums in zip(plain.objects, process.changes.sums_of_objects(()), strict=True):
            assert sums.items() >= plain_sums(plain, writes_in([dirty])).items()
        by_cause = grouped((w[1].cause, w) for w in writes_in([*plain.objects, *plain.methods]))
        assert process.causes.keys() == {*by_cause, *(t.cause for t in plain.tables)}
        for name, metrics in process.causes.items():
            tables = [table for table in plain.tables if table.cause == name]
            expected = plain_sums(plain, by_cause.get(name, []), tables)
            assert metrics.items() >= expected.items()
        every = writes_in([*plain.objects, *plain.methods])
        for holder, writes in grouped((holder_of(*write), write) for write in every).items():
            holders[holder] += plain_sums(plain, writes)["sole_pages"]
        fields.update({name: own["touched_pages"] for name, own in process.fields.items()})
    assert {h: c.sole_pages for h, c in holder_costs(report.processes).items()} == dict(holders)
    assert {n: c["touched_pages"] for n, c in costs(report, "fields").items()} == dict(fields)


def plain_value(subject, process):
    def names(dirty, change):
        by_section = {"fields": [change.field], "objects": [dirty.path]}
        return filter(None, by_section.get(subject.section, [dirty.class_name, dirty.represents]))

    writes = [
        write
        for write in writes_in(process.objects)
        if any(matches(subject.name, name) for name in names(*write))
    ]
    sizes = {"dirty_object_bytes": sum(dirty.size for dirty in {dirty for dirty, _ in writes})}
    return (plain_sums(process, writes) | sizes)[subject.metric]


def test_rules_get_the_sums_of_the_writes_that_they_cover(snapshot, tmp_path, monkeypatch):
    monkeypatch.setattr(change_table, "_BATCH_ROWS", 50)
    (tmp_path / "rules.yaml").write_text(RULES)
    rules, report = load_thresholds(tmp_path / "rules.yaml").rules, measure(snapshot)
    coverage, values = RuleValues(rules), []
    for process in report.processes:
        measured = [coverage.measure(rule.subject, process).low for rule in rules]
        assert measured == [plain_value(rule.subject, process) for rule in rules]
        values.append(sum(measured))
    assert [value > 0 for value in values] == [True, False, True, True]


@pytest.mark.parametrize("output_format", ["json", "text"])
def test_columns_print_as_lists_of_objects_do(snapshot, output_format):
    listed = measure(snapshot)
    listed.processes = [varied(process, pages=process.pages) for process in listed.processes]
    text = render(output_format, [measure(snapshot)])
    assert text == render(output_format, [listed])
    if output_format == "json":
        assert text == json.dumps(listed.to_json()) + "\n"


@pytest.mark.parametrize("alter", [list.clear, lambda objects: objects[0].changes.clear()])
@pytest.mark.parametrize("reads_sums_first", [False, True])
def test_rules_judge_what_was_measured_whatever_a_caller_does(tmp_path, alter, reads_sums_first):
    (tmp_path / "rules.yaml").write_text("new: {dirty_objects: 0}\naccepted: []")
    fields = list(int_fields(bundled_image(), 1, 1))
    report = measure(imagined_snapshot(bundled_image(), fields, fields))
    if reads_sums_first:
        assert report.processes[0].fields
    alter(report.processes[0].objects)
    (verdict,) = check(report, load_thresholds(tmp_path / "rules.yaml"))
    assert [reading.value for reading in verdict.readings] == [1, 1]


def test_a_report_is_read_only(snapshot):
    process = measure(snapshot).processes[0]
    with pytest.raises(FrozenInstanceError):
        process.objects[0].changes[0].runtime_owned = True
    with pytest.raises(AttributeError):
        process.objects = []


@pytest.mark.parametrize("count", [1, 3, 1000])
def test_the_rows_that_are_shown_begin_the_whole_rankings(snapshot, count):
    report = measure(snapshot)
    whole = holder_costs(report.processes)
    some, left_out = costliest_holders([each.changes for each in report.processes], count)
    assert list(some.items())[:count] == list(whole.items())[:count]
    assert len(some) + left_out == len(whole)
    actions = [action for action in advise([report]).actions if action.saved_bytes]
    assert actions
    assert list(map(repr, best_actions(report, count))) == list(map(repr, actions[:count]))


def test_twins_share_their_json():
    lock = int(bundled_image().objects.addresses[100]) + LOCK_WORD
    report = measure(imagined_snapshot(bundled_image(), [lock], [lock], [lock + 1]))
    first, twin, other = (process.findings.figures_key for process in report.processes)
    assert first == twin != other
    assert render("json", [report]) == json.dumps(report.to_json()) + "\n"
