"""The memory gained or lost between two measurements, and the new false-dirty pages."""

from pytest_imgdiag.history.folder import load_history
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.metrics.findings import Writer
from pytest_imgdiag.snapshot.trace import Frame
from pytest_imgdiag.tools.compare import comparison_json, render_comparison
from pytest_imgdiag.trends.comparison import compare
from pytest_imgdiag.workflows.recording import record
from tests.reports.builders import dirty_object, process, report


def child(name, pages, **options):
    return process(name, [dirty_object("a.B.x", page) for page in pages], **options)


def run(*processes, image="108-0"):
    (only,) = runs_of(report(*processes), "release")
    only.image = image
    return [only]


def new_pages(before, after):
    return compare(before, after).processes[0].new_false_dirty_pages


def test_it_opens_with_the_sum_over_processes_also_of_one_name():
    before = run(child("app", [1]), child("app", [1]), child("mail", [1, 2]))
    after = run(child("app", [1, 2, 3]), child("app", [1, 2]), child("mail", [1]))
    text = render_comparison(compare(before, after))
    assert text.startswith("8 KiB lost over all processes: 16 KiB -> 24 KiB dirty\n")
    assert render_comparison(compare(after, before)).startswith("8 KiB gained over all")
    assert render_comparison(compare(after, after)).startswith("No memory gained or lost")


def test_new_and_gone_processes_count_apart():
    before = run(child("app", [1]), child("old", [1, 2]))
    comparison = compare(before, run(child("app", [1]), child("young", [1, 2, 3])))
    assert comparison_json(comparison)["memory"] == {
        "before_bytes": 4096,
        "after_bytes": 4096,
        "change_bytes": 0,
        "net_change_bytes": 4096,
        "new_processes_bytes": 3 * 4096,
        "gone_processes_bytes": 2 * 4096,
        "before_pages": {"processes": 1, "mean": 1, "median": 1},
        "after_pages": {"processes": 1, "mean": 1, "median": 1},
        "metric": "dirty_bytes",
        "zygotes_bytes": (None, None),
        "whole_processes_bytes": (None, None),
    }
    assert render_comparison(comparison).splitlines()[:4] == [
        "4 KiB lost over all processes: 12 KiB -> 16 KiB dirty",
        "  Processes that both sides have: 4 KiB -> 4 KiB",
        "  New processes add 12 KiB",
        "  Processes that are gone had 8 KiB",
    ]


def test_what_lies_on_fewer_pages_is_not_called_grown():
    spread = run(child("app", [1, 2, 3]))
    packed = run(process("app", [dirty_object("a.B.x", 1 + n % 2, n) for n in range(4)]))

    def row(before, after):
        lines = render_comparison(compare(before, after)).splitlines()
        return next(" ".join(line.split()) for line in lines if line.endswith("a.B.x"))

    assert row(spread, packed) == "more objects 3 -> 2 3 -> 4 a.B.x"
    assert row(packed, spread) == "fewer objects 2 -> 3 4 -> 3 a.B.x"


def test_the_mean_and_median_are_of_the_processes_that_both_sides_have():
    def phone(mail, *others):
        apps = [child("app", [1]), child("app", [1, 2])]
        return run(*apps, child("mail", range(1, mail + 1)), *others)

    before = phone(9, child("old", range(1, 40))) + phone(30) + phone(6)
    comparison = compare(before, phone(1, child("young", range(1, 50))))
    memory = comparison_json(comparison)["memory"]
    assert memory["before_pages"] == {"processes": 3, "mean": 4, "median": 2}
    assert memory["after_pages"] == {"processes": 3, "mean": 1.33, "median": 1}
    assert "mean 4.0 -> 1.3, median 2 -> 1" in render_comparison(comparison)


def test_what_was_not_measured_is_no_gain():
    blind = child("app", [1])
    blind.totals |= dict.fromkeys(["dirty_pages", "dirty_bytes", "false_dirty_pages"])
    comparison = compare(run(child("app", [1])), run(blind))
    assert (comparison.memory.change_bytes, comparison.memory.after_pages) == (None, None)
    assert comparison.processes[0].new_false_dirty_pages is None
    assert render_comparison(comparison).startswith("The memory gained or lost is unknown")


def test_a_new_false_dirty_page_is_listed_with_its_suspects_or_writer():
    clean, locked = run(child("app", [1])), child("app", [1], suspect="a.B.LOCK")
    text = render_comparison(compare(clean, run(locked)))
    assert "1 new false-dirty page\n    page 0 in Objects of boot.art: suspects a.B.LOCK" in text
    locked.pages[0].suspects = []
    locked.pages[0].writer = Writer("process", stack=[Frame("a.B.f", "", True)], path="a.B.OTHER")
    assert "boot.art: a.B.OTHER, written in a.B.f" in render_comparison(compare(clean, run(locked)))


def test_a_page_that_was_dirty_before_or_only_once_is_not_new():
    clean, locked = run(child("app", [1])), run(child("app", [1], suspect="a.B.LOCK"))
    assert new_pages(locked, locked) == new_pages(run(child("app", [0, 1])), locked) == []
    assert new_pages(clean, clean + clean + locked) == []
    assert len(new_pages(clean, clean + locked + locked)) == 1


def test_across_builds_a_page_is_known_by_what_lies_on_it():
    before, moved = run(child("app", [1], suspect="a.B.LOCK")), child("app", [], suspect="a.B.LOCK")
    moved.pages[0].page = 9
    assert new_pages(before, run(moved, image="108-1")) == []
    (page,) = new_pages(before, run(child("app", [1], suspect="a.C.LOCK"), image="108-1"))
    assert page.suspects == ["a.C.LOCK"]


def test_a_history_keeps_the_false_dirty_pages(tmp_path):
    record([report(child("app", [1]))], "1", tmp_path)
    record([report(child("app", [1], suspect="a.B.LOCK"))], "2", tmp_path)
    (page,) = new_pages(*map(load_history(tmp_path).runs_of, "12"))
    assert (page.page, page.suspects) == (0, ["a.B.LOCK"])
