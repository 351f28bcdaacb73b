"""Whose write a page is put down to, in recordings that are made up."""

from dataclasses import replace

import pytest

from pytest_imgdiag import BadFileError, measure
from pytest_imgdiag.capture.tracing.first_writes import first_writes
from pytest_imgdiag.capture.tracing.perf_data import Fork, Recording, WriteFault
from pytest_imgdiag.snapshot.trace import TRACE_EXTRA, Frame, Trace, TracedWrite
from tests.support.bundled import bundled_snapshot

SECOND, PAGE = 10**9, 4096
STACK = (Frame("a.B.c", "base.apk", True),)


@pytest.fixture
def child():
    return bundled_snapshot().processes[0]


def summary(child, forks, *faults):
    """Each fault is a second, a pid and an offset in the image."""
    begin = child.boot_image.begins[0]
    recording = Recording(forks={pid: Fork(at * SECOND, of) for pid, (at, of) in forks.items()})
    for second, pid, offset in faults:
        fault = WriteFault(second * SECOND, pid, begin + offset, None, ())
        recording.faults.setdefault(pid, []).append(fault)
    writes = first_writes(recording, child)
    return writes and [(w.address - begin, w.by_zygote, w.seconds_since_fork) for w in writes]


def test_the_first_write_since_the_fork_counts_and_the_own_before_the_zygotes(child):
    own, zygote = child.pid, child.zygote.pid
    assert summary(
        child,
        {own: (10, zygote)},
        *[(5, own, 3 * PAGE), (5, zygote, 4 * PAGE), (11, zygote, 8), (12, zygote, PAGE)],
        *[(13, own, 16), (14, own, 24), (15, own, -4), (16, 99, 2 * PAGE)],
    ) == [(16, False, 3), (PAGE, True, 2)]


def test_a_helper_inherits_what_its_app_wrote_before_forking_it(child):
    forks = {99: (10, child.zygote.pid), child.pid: (20, 99)}
    faults = [(11, 99, 8), (21, 99, PAGE), (22, child.pid, 16), (23, child.pid, 2 * PAGE)]
    assert summary(child, forks, *faults) == [(8, False, 1), (2 * PAGE, False, 13)]


def test_without_an_unbroken_line_from_the_zygote_there_is_no_trace(child):
    assert summary(child, {}) is None
    assert summary(child, {child.pid: (20, 99)}) is None
    assert summary(child, {child.pid: (20, 99), 99: (30, child.zygote.pid)}) is None


def measured(child, stored, against=None):
    traced = replace(child, extras={TRACE_EXTRA: stored})
    return measure(replace(bundled_snapshot(), processes=[traced]), against).process()


def false_dirty_page(child):
    untraced = replace(bundled_snapshot(), processes=[replace(child, extras={})])
    return next(page for page in measure(untraced).process().pages if page.suspects)


@pytest.mark.parametrize("is_exact", [True, False])
def test_only_a_writer_that_names_its_object_replaces_the_suspects(child, is_exact):
    before = false_dirty_page(child)
    assert before.writer is None
    write = TracedWrite(before.address + PAGE // 2, False, "main", 0.5, STACK)
    process = measured(child, Trace("simpleperf", 7, is_exact, [write]).to_bytes())
    (page,) = (each for each in process.pages if each.writer.by)
    assert (page.page, page.writer.stack, process.trace.lost_samples) == (before.page, [*STACK], 7)
    assert (page.writer.class_name is not None, page.suspects) == (
        (True, []) if is_exact else (False, before.suspects)
    )
    assert any(each.suspects for each in process.pages if not each.writer.by)


def test_against_the_image_a_trace_explains_nothing(child):
    process = measured(child, Trace("perf", 0, True, []).to_bytes(), "image")
    assert (process.trace, {page.writer for page in process.pages}) == (None, {None})


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (b'"version": 1', b'"version": 2', "later format"),
        (b'"stack": [0]', b'"stack": [1]', "damaged"),
        (b'"lost_samples": 0', b'"lost_samples": -1', "damaged"),
        (b'"writes"', b'"others"', "damaged"),
        (b"]]}", b"", "damaged"),
    ],
)
def test_a_damaged_trace_is_a_bad_file(child, old, new, message):
    stored = Trace("perf", 0, True, [TracedWrite(0, False, None, 0, STACK)]).to_bytes()
    with pytest.raises(BadFileError, match=message):
        measured(child, stored.replace(old, new))
