"""Swap as no kernel gives it on demand, played on a recording. tests/guests has real swap."""

import numpy as np
import pytest

from pytest_imgdiag import check, load_snapshot, load_thresholds, measure, save_snapshot
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from pytest_imgdiag.capture import page_reader
from pytest_imgdiag.capture.targets.base import ReadBlocks
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.snapshot import pagemap
from tests.capture.helpers import capture
from tests.support.recordings import PAGE, RecordedTarget, recorded_snapshot

SCENARIO = "recordings-14/b-zygote"


class SwappingTarget(RecordedTarget):
    """The children have every copied page in swap, until they have read it ``reads`` times."""

    def __init__(self, test_data, reads=1):
        super().__init__(test_data, SCENARIO)
        self.pages_read = 0
        self._swapped = {}
        for pid in (pid for role, pid in self.pids.items() if role != "zygote"):
            for offset, content in self.blocks[f"/proc/{pid}/pagemap"].items():
                entries = np.frombuffer(content, np.uint64)
                for row in np.flatnonzero(pagemap.is_copied(entries)).tolist():
                    place = f"/proc/{pid}/mem", offset // 8 + row
                    self._swapped[place] = [reads, entries[row : row + 1], entries[row]]
                    entries[row] = entries[row] & pagemap.LOCATION | pagemap.SWAPPED

    def serve(self, request):
        if isinstance(request, ReadBlocks) and request.block_size == PAGE:
            for page in (n for first, count in request.runs for n in range(first, first + count)):
                if swapped := self._swapped.get((request.path, page)):
                    self.pages_read += 1
                    swapped[0] -= 1
                    if not swapped[0]:
                        swapped[1][:] = swapped[2]
        return super().serve(request)


def page_figures(report):
    metrics = ("dirty_pages", "false_dirty_pages", "uncertain_pages", "private_dirty_pages")
    return [[process.totals[metric] for metric in metrics] for process in report.processes]


def swapped_snapshot(target):
    return capture(target.selection, target)


@pytest.fixture
def unswapped(test_data):
    return measure(recorded_snapshot(test_data, SCENARIO))


@pytest.mark.parametrize("reads", [1, page_reader.MAX_READS_OF_A_PAGE])
def test_a_page_that_is_swapped_out_again_is_read_again(test_data, unswapped, reads):
    snapshot = swapped_snapshot(SwappingTarget(test_data, reads))
    assert page_figures(measure(snapshot)) == page_figures(unswapped)
    assert [len(process.boot_image.pages) for process in snapshot.processes] == [
        process.totals["dirty_pages"] for process in unswapped.processes
    ]


def test_shared_pages_are_read_of_the_first_child_only(test_data, unswapped, monkeypatch):
    monkeypatch.setattr(page_reader, "BATCH_BYTES", 1)
    target = SwappingTarget(test_data)
    report = measure(swapped_snapshot(target))
    assert page_figures(report) == page_figures(unswapped)
    dirty = sum(process.totals["dirty_pages"] for process in report.processes)
    assert 500 < target.pages_read <= report.processes[0].totals["swapped_pages"] + dirty


@pytest.fixture(params=["never stays in", "stored without the check"])
def hidden(request, test_data, tmp_path):
    """A report in which swap hides the false-dirty pages."""
    if request.param == "never stays in":
        return measure(swapped_snapshot(SwappingTarget(test_data, reads=99)))
    snapshot = swapped_snapshot(SwappingTarget(test_data))
    for process in snapshot.processes:
        process.boot_image.sharing[:] = 0
    save_snapshot(snapshot, tmp_path / "released.imgsnap")
    return measure(load_snapshot(tmp_path / "released.imgsnap"))


@pytest.mark.parametrize("section", ["totals", "all_processes"])
@pytest.mark.parametrize(
    "metric",
    [
        *("dirty_pages", "dirty_bytes", "false_dirty_pages", "false_dirty_objects"),
        *("private_dirty_pages", "private_dirty_bytes"),
    ],
)
def test_what_swap_hides_never_turns_a_failure_into_a_pass(
    hidden, unswapped, tmp_path, section, metric
):
    values = [process.totals[metric] for process in unswapped.processes]
    limit = (max if section == "totals" else sum)(values) - 1
    path = tmp_path / "limits.yaml"
    path.write_text(f"version: 1\nagainst: zygote\n{section}: {{{metric}: {limit}}}")
    (failed,), (doubted,) = (check(each, load_thresholds(path)) for each in (unswapped, hidden))
    assert (failed.outcome.value, doubted.outcome.value) == ("failed", "error")
    assert "swap" in doubted.headline


def test_a_report_says_that_swap_hides_pages_only_if_it_does(test_data, hidden):
    for process in hidden.processes:
        (warning,) = process.warnings
        assert "may be too low" in warning
    seen = measure(swapped_snapshot(SwappingTarget(test_data)))
    assert not any(process.warnings for process in seen.processes)


def test_no_budget_is_drafted_from_uncertain_pages(hidden):
    with pytest.raises(MeasurementError, match=r"no limit can be set for dirty_pages .* swap"):
        draft_thresholds([hidden])


@pytest.mark.parametrize("when", ["before the child's page map", "during the read"])
def test_a_copy_in_a_frame_that_the_zygote_has_left_is_dirty(test_data, unswapped, when):
    """The kernel moves the zygote's pages once they are read, and the child's into their frames."""
    target = RecordedTarget(test_data, SCENARIO)
    child, zygote = (target.pids[role] for role in ("child2", "zygote"))
    own, theirs = (target.blocks[f"/proc/{pid}/pagemap"] for pid in (child, zygote))
    moves = []
    for offset in own:
        entries, others = (np.frombuffer(each[offset], np.uint64) for each in (own, theirs))
        rows = pagemap.is_private(entries) & pagemap.is_copied(entries & others)
        moves.append((entries, others, rows))
    assert any(rows.any() for *_, rows in moves)

    def take_the_zygotes_frames():
        for entries, others, rows in moves:
            entries[rows] = entries[rows] & ~pagemap.LOCATION | others[rows] & pagemap.LOCATION

    def serve(request, serve=target.serve):
        if moves and request.path == f"/proc/{child}/mem" and request.block_size == PAGE:
            take_the_zygotes_frames()
            for _, others, rows in moves:
                others[rows] += np.uint64(1 << 40)
            moves.clear()
        return serve(request)

    if when != "during the read":
        take_the_zygotes_frames()
    target.serve = serve
    report = measure(capture(target.selection, target))
    for metric in ("dirty_pages", "false_dirty_pages", "dirty_objects"):
        found, true = (each.process("child2").totals[metric] for each in (report, unswapped))
        assert found == true, metric
