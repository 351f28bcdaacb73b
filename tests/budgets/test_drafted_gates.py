"""A file from budgets init must miss neither an absent process nor a page that was only copied."""

import os

import pytest

from pytest_imgdiag import attach, check, load_snapshot, load_thresholds, measure, save_snapshot
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.budgets.rules import Presence
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.workflows.budgeting import tighten
from tests.budgets.reports import DEMO, with_names, with_totals
from tests.support.command import imgdiag

WITHOUT_FRAMES = ["setpriv", "--bounding-set=-sys_admin"] if os.geteuid() == 0 else []


def problems(report, path):
    return {v.rule_id: v.message for v in check(report, load_thresholds(path)) if not v.ok}


def required(path):
    rules = load_thresholds(path).rules
    return {rule.process for rule in rules if rule.presence is Presence.REQUIRED}


@pytest.mark.parametrize(
    ("selection", "names"),
    [
        ({}, set()),
        ({"name": "go*"}, set()),
        ({"pid": "{good}"}, set()),
        ({"name": "good"}, {"good"}),
        ({"pid": "mail={good}"}, {"mail"}),
        ({"name": ["good", "*"]}, {"good"}),
        ({"name": "good", "pid": "{good}"}, {"good"}),
        ({"name": ["good", "regressed"]}, {"good", "regressed"}),
    ],
)
def test_a_process_that_was_selected_by_name_is_required(both, write, selection, names):
    if "pid" in selection:
        selection = selection | {"pid": selection["pid"].format(good=both.process("good").pid)}
    report = attach(snapshot=DEMO, **selection).report()
    path = write(draft_thresholds([report]))
    assert required(path) == names
    assert not problems(report, path)


def test_the_only_process_is_missed_and_its_entry_replaces_no_rule(write):
    report = attach(snapshot=DEMO, name="good").report()
    path = write(draft_thresholds([report]))
    assert {verdict.outcome for verdict in check(report, load_thresholds(path))} == {"passed"}
    message = problems(with_names(report, "other"), path)["dirty_pages[totals@good]"]
    assert "no process matches good" in message


def test_a_process_that_one_of_the_runs_lacks_stays_optional(write):
    reports = [attach(snapshot=DEMO, name=name).report() for name in ("good", "regressed")]
    path = write(draft_thresholds(reports))
    assert [problems(report, path) for report in reports] == [{}, {}]
    assert required(path) == set()


def test_a_snapshot_remembers_which_processes_were_named(art14, running, write, tmp_path):
    zygote = running(art14.zygote("idle", "idle"))
    with attach(f"mail={zygote.children[0]}", children_of=zygote.pid) as target:
        save_snapshot(target.capture(), tmp_path / "run.imgsnap")
    path = write(draft_thresholds([measure(load_snapshot(tmp_path / "run.imgsnap"))]))
    assert required(path) == {"mail"}
    survivor = imgdiag("check", "--pid", zygote.children[1], "--thresholds", path)
    assert survivor.returncode == 3
    assert "no process matches mail" in survivor.stdout + survivor.stderr


def test_a_snapshot_remembers_that_its_only_process_came_from_a_sweep(art14, running, tmp_path):
    zygote = running(art14.zygote("idle"))
    snapshot, path = tmp_path / "run.imgsnap", tmp_path / "budgets.yaml"
    for selection, count in (("--pid", 0), ("--children-of", 1)):
        pid = zygote.pid if count else zygote.children[0]
        assert imgdiag("capture", selection, pid, "-o", snapshot).returncode == 0
        imgdiag("budgets", "init", "--snapshot", snapshot, "--force", "-o", path)
        assert len(load_thresholds(path).files[0].known_processes.patterns) == count


def rewrite_pages(pid, count):
    """Write to clean pages of the boot image what they hold already."""
    with attach(pid) as target:
        report = target.report()
    process, size = report.process(), report.target.page_size
    first = report.images[process.image].components[0]
    clean = sorted(set(range(first.page_count)) - {page.page for page in process.pages})
    assert len(clean) >= count
    with open(f"/proc/{pid}/mem", "r+b", buffering=0) as memory:
        for page in clean[:count]:
            address = process.image_begin + page * size
            os.pwrite(memory.fileno(), os.pread(memory.fileno(), 1, address), address)


def test_without_frame_numbers_rewritten_pages_fail(art, running, tmp_path):
    zygote = running(art.zygote("text,known"))
    path = tmp_path / "budgets.yaml"

    def run(*command):
        return imgdiag(*command, "--pid", zygote.children[-1], prefix=WITHOUT_FRAMES)

    assert run("budgets", "init", "-o", path).returncode == 0
    zygote.fork("text,known")
    assert run("check", "--thresholds", path).returncode == 0
    rewrite_pages(zygote.children[-1], 100)
    done = run("check", "--thresholds", path)
    assert done.returncode == 1
    assert "private_dirty_pages[totals]" in done.stdout


@pytest.fixture
def blind(good):
    return with_totals(good, dirty_pages=None, private_dirty_pages=20, differing_pages=10)


def test_a_file_from_runs_without_frame_numbers_also_fits_a_run_with_them(good, blind, write):
    with pytest.raises(UsageError, match="dirty_pages"):
        draft_thresholds([good, blind])
    path = write(draft_thresholds([blind]))
    assert not problems(good, path)
    copied = with_totals(blind, private_dirty_pages=120)
    assert list(problems(copied, path)) == ["private_dirty_pages[totals]"]


@pytest.mark.parametrize(
    ("rule", "tight"), [("private_dirty_pages", "36"), ("private_dirty_bytes", "144 KiB")]
)
def test_swapped_pages_get_room_since_they_may_be_private(blind, write, rule, tight):
    swapped = with_totals(blind, swapped_pages=10, private_dirty_bytes=20 * 4096)
    assert not problems(swapped, write(draft_thresholds([swapped])))
    path = write(f"totals: {{{rule}: 9999999}}")
    tighten(load_thresholds(path), [swapped])
    assert path.read_text() == f"totals: {{{rule}: {tight}}}"
    assert not problems(swapped, path)


@pytest.mark.parametrize("limit", [16, 99])
def test_tighten_says_what_a_file_of_differing_pages_misses(blind, write, limit):
    path = write(f"totals: {{differing_pages: {limit}}}")
    (note,) = tighten(load_thresholds(path), [blind]).notes
    assert "also limit private_dirty_pages" in note
    assert path.read_text() == "totals: {differing_pages: 16}"
    drafted = write(draft_thresholds([blind]))
    assert not list(tighten(load_thresholds(drafted), [blind]).lines())
