"""A draft accepts a hash also where one of the runtime's own locks may have hidden it."""

from types import SimpleNamespace

from pytest_imgdiag.budgets.accepted import OBJECT, Written
from pytest_imgdiag.budgets.authoring.listing import Sample, first_entries
from pytest_imgdiag.budgets.authoring.spelling import entry_text
from pytest_imgdiag.metrics.names import Cause

THREAD = "java.lang.Thread"
REPORT = SimpleNamespace(target=SimpleNamespace(page_size=4096))


def sample(name, cause=None):
    change = SimpleNamespace(cause=cause, runtime_owned=cause == Cause.LOCK, differing_offsets=[4])
    dirty = SimpleNamespace(path=THREAD, changes=[change])
    process = SimpleNamespace(name=name, objects=[dirty], totals={"dirty_pages": None})
    hashed = {Written(OBJECT, THREAD, cause=cause): [(dirty, change)]}
    return Sample(REPORT, process, hashed if cause == Cause.IDENTITY_HASH else {})


def test_a_hash_that_one_process_shows_is_accepted_where_a_monitor_may_hide_it():
    others = [sample("locked", Cause.LOCK), sample("idle"), sample("quiet")]
    (entry,) = first_entries([sample("hashed", "identity_hash"), *others])
    assert entry_text(entry) == f'{{object: {THREAD}, cause: identity_hash, in: "hashed, locked"}}'
    assert first_entries(others) == []
