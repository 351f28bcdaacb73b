from dataclasses import replace

import pytest

from pytest_imgdiag import attach
from pytest_imgdiag.advice.actions import ActionKind
from pytest_imgdiag.advice.remedies import profile_line
from pytest_imgdiag.advice.worth import advise, best_actions
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.metrics.findings import DirtyMethod, Holder, Writer
from pytest_imgdiag.snapshot.trace import Frame
from pytest_imgdiag.tools.advise import add_packing, advice_for, advice_json, advice_text
from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.budgets.reports import with_totals
from tests.reports.builders import PAGE, dirty_object, process, report
from tests.support.command import imgdiag, imgdiag_json


def written(holder, page, slot=0, **options):
    dirty = dirty_object("java.util.HashMap.size", page, slot, **options)
    return replace(dirty, holder=Holder(holder, holder.rpartition(".")[0], "a.jar"))


def initialized(name, page, slot=0, status="Initialized"):
    dirty = dirty_object("java.lang.Class.status", page, slot)
    change = replace(dirty.changes[0], cause="class_init", after_note=status)
    holder = Holder(name, name, "a.jar")
    return replace(dirty, represents=name, status=status, holder=holder, changes=[change])


def worth(*processes):
    """By holder, the pages that come back in all and alone."""
    actions = advise([report(*processes)]).actions
    return {a.holder.name: (a.saved_bytes / PAGE, a.sole_bytes / PAGE) for a in actions}


def test_actions_are_ranked_by_their_pages_over_all_processes():
    rare = process("rare", [written("a.B.big", 1), written("a.B.big", 2)])
    common = [process("app", [initialized("a.Late", 3)], pid) for pid in (1, 2, 3)]
    assert list(worth(rare, *common).items()) == [("a.Late", (3, 3)), ("a.B.big", (2, 2))]


def test_a_page_comes_back_only_if_nothing_else_writes_to_it():
    two_classes = [initialized("a.One", 1), initialized("a.Two", 1, 1)]
    with_code = [initialized("a.Three", 2), written("a.B.x", 2, 1)]
    with_runtime = [written("a.B.y", 3), written("a.Daemon.z", 3, 1, runtime_owned=True)]
    assert worth(process("app", [*two_classes, *with_code, *with_runtime])) == {
        "a.One": (0.5, 0),
        "a.Two": (0.5, 0),
        "a.Three": (0, 0),
        "a.B.x": (1, 0),
        "a.B.y": (0, 0),
    }


def test_the_name_and_the_lock_of_a_class_are_its_initialisers():
    late = initialized("a.Late", 1)
    (status,) = late.changes
    late.changes.append(replace(status, field="java.lang.Class.name", cause="instance_write"))
    late.changes.append(replace(status, field="java.lang.Object.shadow$_monitor_", cause="lock"))
    assert worth(process("app", [late])) == {"a.Late": (1, 1)}


def test_a_class_that_is_not_preloaded_is_named_although_its_page_stays_dirty():
    objects = [initialized("a.Late", 1), written("a.Daemon.z", 1, 1, runtime_owned=True)]
    advice = advise([report(process("app", objects))])
    assert (advice.saved_bytes(ActionKind.PRELOAD), advice.initialized_bytes) == (0, PAGE)
    assert "4 KiB of dirty pages:\n  a.Late" in advice_text(advice, detail=False)


def test_a_field_that_is_not_final_may_be_written_after_the_initialiser():
    late = initialized("a.Late", 1)
    late.changes.append(replace(late.changes[0], field="a.Late.count", static=True, offset=200))
    assert worth(process("app", [late])) == {"a.Late.count": (1, 0), "a.Late": (0, 0)}


@pytest.mark.parametrize(
    ("name", "status"),
    [
        ("a.B$NoPreloadHolder", "Initialized"),
        ("android.os.FileObserver", "Initialized"),
        ("android.icu.text.SpoofChecker", "Initialized"),
        ("<unnamed>.framework.type7", "Initialized"),
        ("a.Throws", "ErrorResolved"),
    ],
)
def test_a_class_that_opts_out_or_fails_is_never_preloaded(name, status):
    advice = advise([report(process("app", [initialized(name, 1, status=status)]))])
    assert (advice.actions, list(advice.not_preloaded)) == ([], [name])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_denylist_is_read_as_people_save_it(tmp_path, encoding):
    reports = [report(process("app", [initialized("a.One", 1), initialized("a.Two", 2)]))]
    (tmp_path / "list").write_text("a.One \r\n\r\n# a.Two\r\n", encoding)
    assert advice_for(reports, tmp_path / "list").lines(ActionKind.PRELOAD) == ["a.Two"]
    (tmp_path / "list").write_text("a.One\nLa/Two;\n", encoding)
    with pytest.raises(BadFileError, match="list:2: give one class a line"):
        advice_for(reports, tmp_path / "list")


def test_nothing_is_preloaded_for_a_process_without_a_zygote():
    alone = process("app", [initialized("a.Late", 1)])
    alone.against = "image"
    advice = advise([report(alone)])
    assert advice.actions == []
    assert "measure a zygote's children" in advice.warnings[0]


def test_a_page_that_relocation_copied_never_comes_back():
    alone = process("app", [written("a.B.x", 1)])
    alone.against = "image"
    assert worth(alone) == {"a.B.x": (1, 1)}
    alone.image_begin += PAGE
    assert worth(alone) == {"a.B.x": (0, 0)}


@pytest.mark.parametrize(
    ("file", "holder"), [("/system/framework/a.jar", "a.Late"), ("/data/app/base.apk", "a.B.map")]
)
def test_what_a_boot_class_writes_in_its_initialiser_is_saved_by_preloading(file, holder):
    child = process("app", [written("a.B.map", 1)])
    stack = [Frame("java.util.HashMap.put", "", True), Frame("a.Late.<clinit>", file, True)]
    child.pages[0].writer = Writer("process", stack=stack, effect="changed", image_offset=PAGE)
    assert worth(child) == {holder: (1, 1)}


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("void a.B$C.<init>()", "HSPLa/B$C;-><init>()V"),
        ("a.B$C[] a.B$C.f(long, byte[][], a.B$C)", "HSPLa/B$C;->f(J[[BLa/B$C;)[La/B$C;"),
    ],
)
def test_a_method_is_spelled_as_profman_reads_it(name, line):
    assert profile_line(DirtyMethod(name, "a.B$C", 0, "boot.art", 32, [])) == line


def test_advice_stands_where_packing_cannot_be_judged():
    reports = [report(process("app", [initialized("a.Late", 1)]))]
    advice = advice_for(reports, None)
    add_packing(advice, reports, None, None)
    assert [action.kind for action in advice.actions] == [ActionKind.PRELOAD]
    assert advice.warnings[0].startswith("packing is not judged")
    assert advice_json(advice)["saved_bytes"]["pack"] is None
    assert "not judged by packing" in advice_text(advice, detail=False)


def test_the_command_ranks_packing_by_the_lists_own_prediction():
    advice, listed = (imgdiag_json(c, "--snapshot", SNAPSHOT) for c in ("advise", "dirty-list"))
    sizes = [action["saved_bytes"] for action in advice["actions"]]
    assert sizes == sorted(sizes, reverse=True)
    expected = sum(each["expected_dirty_pages"] for each in listed["processes"])
    assert advice["saved_bytes"]["pack"] == (listed["dirty_pages"] - expected) * PAGE > 0
    text = imgdiag("advise", "--snapshot", SNAPSHOT).stdout
    assert text.startswith("Of 268 KiB dirty in 2 processes, this can come back:")
    assert "Do not preload:\n  fixture.Lazy$NoPreloadHolder opts out by its name" in text


def test_without_page_counts_the_total_is_only_a_lower_bound():
    good = attach(snapshot=SNAPSHOT, name="good").report()
    assert not advise([good]).is_lower_bound
    assert advise([with_totals(good, dirty_pages=None)]).is_lower_bound


def preloaded_despite(tmp_path, line):
    names = ["com.acme.Seed$Holder", "com.acme.Tables"]
    reports = [report(process("app", [initialized(n, page) for page, n in enumerate(names)]))]
    (tmp_path / "list").write_text(f"{line}\n")
    return advice_for(reports, tmp_path / "list").lines(ActionKind.PRELOAD)


@pytest.mark.parametrize(
    "line",
    [
        "COM.ACME.SEED$holder",
        "com.acme.Seed.Holder",
        "com.acme.Seed$Holder.class",
        "com.acme.Sede$Holder",
        "Seed$Holder",
    ],
)
def test_a_mistyped_line_of_a_denylist_still_holds_its_class_back(tmp_path, line):
    assert preloaded_despite(tmp_path, line) == ["com.acme.Tables"]


def test_a_denylist_may_name_classes_of_other_builds(tmp_path):
    assert len(preloaded_despite(tmp_path, "com.acme.Sound$Mixer")) == 2


@pytest.mark.parametrize(
    "line", ['"a.B"', "'a.B'", "\u201ca.B\u201d", "`a.B`", "-a.B", "a.B:", "a.B."]
)
def test_a_denylist_line_with_other_marks_is_refused(tmp_path, line):
    with pytest.raises(BadFileError, match="list:1"):
        preloaded_despite(tmp_path, line)


def test_what_a_write_keeps_alive_outranks_more_pages():
    objects = [written("a.B.leak", 1), written("a.B.wide", 2), written("a.B.wide", 3)]
    app = replace(process("app", objects), retained_bytes={objects[0].holder: 6 << 20})
    advice = advise([report(app, app)])
    assert [(a.holder.name, a.saved_bytes, a.retained_bytes) for a in advice.actions] == [
        ("a.B.leak", 2 * PAGE, 12 << 20),
        ("a.B.wide", 4 * PAGE, 0),
    ]
    assert best_actions(report(app), 1)[0].holder.name == "a.B.leak"
    assert advice_text(advice, detail=False).count("12 MiB") == 2
