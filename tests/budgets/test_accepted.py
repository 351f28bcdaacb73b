"""The accepted list: its format, budgets accept, and what tighten drops."""

import json
from dataclasses import replace
from importlib.resources import files

import jsonschema
import pytest
import yaml

from pytest_imgdiag import ThresholdError, check, load_thresholds
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.linting.lint import lint
from pytest_imgdiag.errors import BadFileError, MeasurementError, UsageError
from pytest_imgdiag.snapshot.model import GoneProcess
from pytest_imgdiag.workflows.budgeting import accept, tighten
from tests.budgets.reports import DEMO, with_image, with_names, with_process, with_totals
from tests.support.command import imgdiag, imgdiag_json

NEW = "new: {dirty_objects: 0}\n"
HITS = "{object: fixture.Counters, field: hits}"
STALE = "{object: fixture.Counters, field: regressed}"
ADDED = "{object: fixture.Mutable.WRITTEN, field: i, in: good, reason: why}"


def only(report, *fields, name="good"):
    """The process, as if it had changed nothing but these fields."""
    objects = [
        replace(dirty, changes=changes)
        for dirty in report.process().objects
        if (changes := [change for change in dirty.changes if change.field in fields])
    ]
    return with_process(report, objects=objects, methods=[], name=name)


@pytest.fixture(scope="module")
def hits(good):
    return only(good, "fixture.Counters.hits")


@pytest.fixture(scope="module")
def two(good):
    return only(good, "fixture.Counters.hits", "fixture.Mutable.i")


def stopped(report, path):
    return {v.rule_id: v.value for v in check(report, load_thresholds(path)) if not v.ok}


def together(*reports):
    return replace(reports[0], processes=[p for report in reports for p in report.processes])


@pytest.mark.parametrize(
    ("more", "new"),
    [("", 0), (", in: g*", 0), (", in: [a, good]", 0), (", in: a", 1), (', not_in: "a, good"', 1)],
)
def test_an_entry_is_for_the_processes_that_it_names(hits, write, more, new):
    path = write(f"{NEW}accepted: [{HITS[:-1]}{more}}}]")
    assert stopped(hits, path) == ({"dirty_objects[new]": 1} if new else {})


def test_a_write_cannot_take_the_place_of_an_accepted_one(good, write):
    path = write(f"{NEW}accepted: [{HITS}]")
    assert stopped(only(good, "fixture.Counters.total"), path) == {"dirty_objects[new]": 1}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (NEW, "new needs a list"),
        (f"{NEW}accepted:", "must be a list"),
        (f"totals: {{dirty_pages: 1}}\naccepted: [{HITS}]", "no rule uses its accepted list"),
        (f"{NEW}accepted: [{{object: a.B}}]", "either a field or a cause"),
        (f"{NEW}accepted: [{{object: a.*, field: c}}]", r"takes no \*"),
        (f"{NEW}accepted: [{{object: a.B, cause: jit}}]", "cannot have the cause jit"),
        (f"{NEW}accepted: [{{object: a.B, feild: c}}]", "did you mean field"),
        (f"{NEW}accepted: [{{method: m, in: a, not_in: b}}]", "both in and not_in"),
        (f"{NEW}accepted: [{{object: a.B, field: c, pages: 1}}]", "goes only with field"),
        (f"{NEW}accepted: [{{object: a.B, field: '[]', pages: 0}}]", "must be 1 or more"),
        (f"{NEW}accepted: [{{unexplained_pages: -1}}]", "a whole number"),
        ("new: {dirty_objects: {growth: 1}}\naccepted: []", "use max"),
    ],
)
def test_a_faulty_list_is_refused(write, text, message):
    with pytest.raises(ThresholdError, match=message):
        load_thresholds(write(text))


def test_the_schema_takes_what_init_and_accept_write(good, regressed, write):
    schema = json.loads((files("pytest_imgdiag") / "schemas/thresholds.schema.json").read_text())
    path = write(draft_thresholds([good]))
    accept(load_thresholds(path), [regressed], "yes")
    jsonschema.validate(yaml.safe_load(path.read_text()), schema)


def test_init_lists_what_any_run_wrote_and_gives_no_room_for_more(good, hits, two, write):
    path = write(draft_thresholds([hits, two]))
    assert "{object: fixture.Mutable.WRITTEN, field: i, sometimes: true}" in path.read_text()
    assert f"{HITS}\n" in path.read_text()
    assert not stopped(two, path)
    other = only(good, "fixture.Counters.hits", "java.util.Locale.languageTag")
    assert stopped(other, path)["dirty_objects[new]"] == 1


def test_without_frame_numbers_a_small_process_gets_its_own_totals(good, write):
    def blind(name, pages):
        return with_names(with_totals(good, dirty_pages=None, private_dirty_pages=pages), name)

    path = write(draft_thresholds([together(blind("small", 20), blind("large", 200))]))
    assert not stopped(together(blind("small", 35), blind("large", 200)), path)
    grown = together(blind("small", 36), blind("large", 200))
    assert stopped(grown, path) == {"private_dirty_pages[totals@small]": 36}


def test_an_entry_is_for_just_those_of_200_processes_that_need_it(good, regressed, write):
    one = write(draft_thresholds([with_names(regressed, "app")]), "one.yaml")
    names = list(map("com.example.app{}".format, range(200)))
    sweep = together(with_names(good, *names[::2]), with_names(regressed, *names[1::2]))
    path = write(draft_thresholds([sweep]))
    entries = [line for line in path.read_text().splitlines() if line.startswith("  - ")]
    assert len(entries) <= len(load_thresholds(one).files[0].accepted) + 5
    assert max(map(len, path.read_text().splitlines())) < 120
    assert not stopped(sweep, path)
    (verdict, *_) = check(with_names(regressed, *names), load_thresholds(path))
    assert {each.name for each in verdict.readings if each.outcome == "failed"} == set(names[::2])


LAYOUTS = {
    "lines": (
        f"{NEW}accepted:  # é\n  # ours\n  - {HITS}  # since 14\n# end\n",
        f"{NEW}accepted:  # é\n  # ours\n  - {HITS}  # since 14\n  - {ADDED}\n# end\n",
    ),
    "no indent or last line end": (
        f"{NEW}accepted:\n- {HITS}",
        f"{NEW}accepted:\n- {HITS}\n- {ADDED}",
    ),
    "blocks": (
        f"accepted:\n  - object: fixture.Counters\n    field: hits\n    reason: >\n      a\n{NEW}",
        "accepted:\n  - object: fixture.Counters\n    field: hits\n    reason: >\n      a\n"
        f"  - {ADDED}\n{NEW}",
    ),
    "one line": (f"{NEW}accepted: [{HITS}] # x\n", f"{NEW}accepted: [{ADDED}, {HITS}] # x\n"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_accept_and_tighten_change_only_their_entry(hits, two, write, layout, encoding, newline):
    before, after = (text.replace("\n", newline).encode(encoding) for text in LAYOUTS[layout])
    path = write(before)
    accept(load_thresholds(path), [two], "why")
    assert path.read_bytes() == after
    tighten(load_thresholds(path), [hits])
    assert path.read_bytes().decode(encoding).split() == before.decode(encoding).split()


def test_an_empty_list_fills_and_empties(good, hits, write):
    path = write(text := f"accepted: [] # none\n{NEW}")
    accept(load_thresholds(path), [hits], "why")
    assert path.read_text() == f"accepted: # none\n  - {HITS[:-1]}, in: good, reason: why}}\n{NEW}"
    tighten(load_thresholds(path), [only(good)])
    assert path.read_text() == text


def test_accept_leaves_a_base_alone(two, write):
    base = write(text := f"{NEW}accepted: [{HITS}]", "base.yaml")
    path = write("extend: base.yaml")
    accept(load_thresholds(path), [two], "why")
    assert path.read_text() == f"extend: base.yaml\naccepted:\n  - {ADDED}"
    assert base.read_text() == text


@pytest.mark.parametrize("reason", ['a: "b" # {c}', "no", "*x", "é😀\\", "1,5"])
def test_any_reason_stays_text(two, write, reason):
    path = write(f"{NEW}accepted:\n  - {HITS}\n")
    accept(load_thresholds(path), [two], reason)
    assert load_thresholds(path).files[0].accepted[1].reason == reason


def test_accept_changes_nothing_when_it_cannot_do_all(two, write):
    path = write(text := f"{NEW}totals: {{dirty_pages: 99}}\naccepted: [{HITS}]")
    with pytest.raises(UsageError, match="--reason is empty"):
        accept(load_thresholds(path), [two], " ")
    with pytest.raises(MeasurementError, match="nothing was accepted"):
        accept(load_thresholds(path), [with_totals(two, dirty_pages=None)], "why")
    assert path.read_text() == text
    path = write(text := f"{NEW}<<: {{accepted: [{HITS}]}}\n")
    with pytest.raises(BadFileError, match="left as it is"):
        accept(load_thresholds(path), [two], "why")
    assert path.read_text() == text


def test_accept_serves_a_file_without_a_list(two, write):
    rule = "  fixture.Counters.hits: {dirty_objects: 0}  # hot\n"
    path = write(text := f"fields:\n{rule}unlisted: {{fields: {{dirty_objects: 0}}}}\n")
    accept(load_thresholds(path), [two], "why")
    assert path.read_text().startswith(text)
    assert yaml.safe_load(path.read_text())["processes"]["good"] == {
        "optional": True,
        "fields": {
            "fixture.Counters.hits": {"dirty_objects": {"max": 1, "reason": "why"}},
            "fixture.Mutable.i": {"dirty_objects": 1, "optional": True, "reason": "why"},
        },
    }
    assert not stopped(two, path)
    assert len(stopped(with_names(two, "other"), path)) == 2


def test_the_command_prints_the_change(good, write):
    path = write(draft_thresholds([good]))
    command = ("budgets", "accept", path, "--snapshot", DEMO, "--reason", "wanted")
    done = imgdiag(*command)
    assert done.returncode == 0
    assert f"{path}: + {STALE[:-1]}, in: regressed, reason: wanted}}\n" in done.stdout
    assert "dirty_pages[totals] " in done.stdout
    again = imgdiag_json(*command)
    assert again == {
        "schema": 1,
        "entries": [],
        "rules": [],
        "adjustments": [],
        "names": [],
        "notes": [],
        "failing": [],
    }


def test_the_command_fails_if_a_rule_still_does(write):
    path = write("all_processes: {dirty_pages: &few 1, differing_pages: *few}")
    done = imgdiag("budgets", "accept", path, "--snapshot", DEMO, "--reason", "wanted")
    assert done.returncode == 1
    assert f"{path}:1: still fails: dirty_pages[all_processes]" in done.stdout


def test_tighten_keeps_what_an_unmeasured_process_may_need(hits, write):
    lines = [HITS, STALE, '{object: fixture.Counters, field: b, in: "good, mail"}']
    path = write(f"{NEW}accepted:\n" + "".join(f"  - {line}\n" for line in lines))
    tighten(load_thresholds(path), [hits])
    assert path.read_text().endswith(
        f"{STALE}\n  - {{object: fixture.Counters, field: b, in: mail}}\n"
    )
    both = together(hits, with_names(hits, "mail"))
    lost = replace(both, gone=[GoneProcess(7, "ui", "has exited", has_ended=True)])
    for report in (lost, with_image(both, missing=["a.jar"])):
        path.write_text(f"{NEW}processes: {{good: {{{NEW[:-1]}}}}}\naccepted: [{HITS}, {STALE}]")
        tighten(load_thresholds(path), [report])
        assert STALE in path.read_text()
    tighten(load_thresholds(path), [both])
    assert STALE not in path.read_text()


def test_tighten_says_whose_absence_keeps_an_entry(hits, write):
    path = write(text := f"{NEW}known_processes: [good, ui]\naccepted: [{HITS}, {STALE}]")
    (note,) = tighten(load_thresholds(path), [hits]).notes
    assert note == f"{path}: kept 1 entry that did not occur; to drop, measure ui"
    assert path.read_text() == text


def test_tighten_keeps_an_entry_whose_write_was_only_undone(good, regressed, write):
    path = write(draft_thresholds([regressed]))
    objects = [d for d in regressed.process().objects if "Slots" not in (d.path or "")]
    undone = with_process(regressed, objects=objects)
    tighten(load_thresholds(path), [undone])
    assert not stopped(undone, path)
    assert "fixture.Slots" in path.read_text()
    tighten(load_thresholds(path), [good])
    assert "fixture.Slots" not in path.read_text()


def test_tighten_lowers_a_count_and_leaves_the_room(good, write):
    text = 'new: {dirty_objects: 3}\naccepted:\n  - {object: %s, field: "[]", count: 9}\n'
    path = write(text := text % "fixture.Mutable.WRITTEN.ints")
    tighten(load_thresholds(path), [only(good, "int[].[]")])
    assert path.read_text() == text.replace("9", "2")


def with_elements(report, *indices):
    """The process, as if it had written only these elements of a large int[]."""
    (big,) = (dirty for dirty in report.process().objects if dirty.path == "fixture.Table.BIG")

    def change(index):
        at = 12 + 4 * index
        page = (big.image_offset + at) // 4096
        return replace(big.changes[0], index=index, offset=at, differing_offsets=[at], page=page)

    objects = [replace(big, changes=list(map(change, indices)))]
    return with_process(report, objects=objects, methods=[])


def test_a_holder_accepts_any_elements_on_about_as_many_pages(regressed, write):
    close, spread = (
        with_elements(regressed, 0, 1, 2),
        with_elements(regressed, *range(0, 16384, 1024)),
    )
    path = write(f"{NEW}accepted: []\n")
    accept(load_thresholds(path), [close], "close")
    before = path.read_text()
    assert "{holder: fixture.Table.BIG, pages: 3" in before
    assert "{holder: fixture.Table.BIG, pages: 3" in draft_thresholds([close])
    assert not stopped(with_elements(regressed, *range(5000, 6500)), path)
    assert stopped(spread, path) == {"dirty_objects[new]": 1}
    assert not stopped(spread, write(before.replace(" pages: 3,", ""), "any.yaml"))
    accept(load_thresholds(path), [spread], "spread")
    tighten(load_thresholds(path), [close, spread])
    assert not stopped(spread, path)
    tighten(load_thresholds(path), [close])
    assert path.read_text() == before


def test_counted_elements_may_move_but_not_apart(regressed, write):
    path = write(f'{NEW}accepted: [{{object: fixture.Table.BIG, field: "[]", count: 3, pages: 1}}]')
    # These straddle the edge of a page, as any may after a rebuild.
    assert not stopped(with_elements(regressed, 5000, 5500, 6023), path)
    assert stopped(with_elements(regressed, 0, 1023, 1024), path) == {"dirty_objects[new]": 1}
    assert stopped(with_elements(regressed, 0, 1, 2, 3), path) == {"dirty_objects[new]": 1}


@pytest.mark.parametrize("command", ["init", "accept"])
def test_a_process_does_not_get_the_pages_of_a_sibling(regressed, write, command):
    close, apart = with_elements(regressed, 0, 1, 2), with_elements(regressed, 0, 2000, 4000, 6000)
    run = together(with_names(close, "close"), with_names(apart, "apart"))
    path = write(draft_thresholds([run]) if command == "init" else f"{NEW}accepted: []\n")
    accept(load_thresholds(path), [run], "why")
    assert not stopped(run, path)
    assert "dirty_objects[new]" in stopped(with_names(apart, "close"), path)


@pytest.mark.parametrize(("pages", "runs", "lowered"), [(5, 1, 5), (5, 3, 3), (6, 1, 3)])
def test_tighten_lowers_a_holders_pages_on_enough_evidence(regressed, write, pages, runs, lowered):
    text = f"{NEW}accepted:\n  - {{holder: fixture.Table.BIG, pages: %d}}\n"
    path = write(text % pages)
    tighten(load_thresholds(path), [with_elements(regressed, run) for run in range(runs)])
    assert path.read_text() == text % lowered


def test_tighten_keeps_the_pages_for_a_process_that_was_not_measured(regressed, write):
    entry = '{holder: fixture.Table.BIG, pages: 30, in: "a, b"}'
    path = write(f"{NEW}accepted:\n  - {entry}\n")
    tighten(load_thresholds(path), [with_names(with_elements(regressed, 0, 1, 2), "a")])
    assert entry in path.read_text()


def test_lint_warns_of_a_misspelt_process_that_an_entry_should_leave_out(write):
    entry = '{object: a.B, field: c, not_in: "bnak, mail, com.a.b, ma*, usap64"}'
    text = f"{NEW}accepted:\n  - {entry}\n"
    assert not lint(load_thresholds(write(text)))
    (problem,) = lint(load_thresholds(write(f"{text}known_processes: [bank, mail, com.a.*]")))
    assert problem.location.endswith(":3")
    assert problem.message.startswith("not_in has bnak, which is not in known_processes")


def test_lint_warns_of_a_path_that_leads_nowhere(good, write):
    path = write(f"{NEW}accepted:\n  - {HITS}\n  - {{object: fixture.Gone, field: a}}\n")
    (problem,) = lint(load_thresholds(path), list(good.images.values()))
    assert str(problem).startswith(f"{path}:4: warning: the image has nothing at fixture.Gone")


@pytest.mark.parametrize(
    "other",
    [
        "fixture.Slots$S016.n: *none",
        "fixture.Slots$S016.n: {dirty_objects: *zero}",
        "fixture.Slots$S016.n: {<<: *none, sole_pages: 0}",
    ],
)
def test_a_limit_is_not_raised_for_the_rules_that_share_its_number(good, write, other):
    text = f"fields:\n  fixture.Counters.hits: &none {{dirty_objects: &zero 0}}\n  {other}\n"
    path = write(text)
    accept(load_thresholds(path), [good], "why")
    limits = {rule.id: rule.limit.max for rule in load_thresholds(path).rules}
    assert {rule_id for rule_id, most in limits.items() if most} == {
        "dirty_objects[fields:fixture.Counters.hits@good]"
    }
    assert not stopped(good, path)


@pytest.mark.parametrize("key", ["growth", "noise"])
def test_a_limit_is_not_raised_with_the_growth_that_shares_its_number(good, write, key):
    text = "processes: {good: {fields: {fixture.Counters.hits: {dirty_objects: &zero 0}}}}\n"
    path = write(text := text + f"totals: {{dirty_pages: {{{key}: *zero}}}}\n")
    accept(load_thresholds(path), [good], "why")
    assert path.read_text() == text


def test_nothing_is_added_to_a_mapping_that_another_process_shares(two, write):
    text = "processes: {good: &same {unlisted: {fields: {dirty_objects: 0}}}, 'u*': *same}"
    path = write(text.replace("&same {", "&same {optional: true, "))
    with pytest.raises(BadFileError, match="would also change"):
        accept(load_thresholds(path), [two], "why")


@pytest.mark.parametrize(
    "entries",
    [
        "\n  - object: fixture.Counters  # one\n    # two\n    field: hits\n"
        "    reason: 'bug #7'\n    count: 5  # three\n",
        " [{object: fixture.Counters,  # one\n    # two\n    field: hits, reason: 'bug #7',\n"
        "    count: 5}]  # three\n",
    ],
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_an_entry_that_is_narrowed_keeps_the_comments_inside_it(hits, write, entries, newline):
    path = write(f"{NEW}accepted:{entries}".replace("\n", newline))
    tighten(load_thresholds(path), [hits])
    text = path.read_bytes().decode()
    assert '{object: fixture.Counters, field: hits, reason: "bug #7"}' in text
    assert [text.count(f"# {word}{newline}") for word in ("one", "two", "three")] == [1, 1, 1]
    assert text.count("#7") == 1


def test_a_fields_room_for_the_runtime_lets_no_write_of_the_process_in(good, write):
    field = "java.lang.Object.shadow$_monitor_"
    hashed = [
        dirty for dirty in only(good, field).process().objects if not dirty.changes[0].runtime_owned
    ]
    path = write("unlisted: {fields: {dirty_objects: 0}}")
    accept(load_thresholds(path), [accepted := with_process(good, objects=hashed[:1])], "why")
    assert not stopped(accepted, path)
    assert stopped(with_process(good, objects=hashed[:2]), path) == {
        f"own_changes[fields:{field}@good]": 2
    }
