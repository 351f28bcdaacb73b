"""Traces of the zygote's heap and LinearAlloc, by Linux's perf."""

import pytest

from tests.support.phone import start_phone
from tests.support.tracing import trace_children


@pytest.mark.parametrize("has_forked", [True, False])
def test_every_dirty_page_has_its_writer(art14, phone_jar, plant_jar, running, has_forked):
    zygote = running(start_phone(art14, f"{phone_jar}:{plant_jar}"))
    zygote.run("zygote plant.Warm")
    if has_forked:
        zygote.fork("0 idle")
    process = trace_children(zygote, "0 plant.Write").report.process().runtime
    assert {page.component for page in process.pages} >= {"zygote_heap", "linear_alloc"}
    assert None not in {page.writer.by for page in process.pages}
    written = {(page.writer.path, page.writer.index) for page in process.pages}
    assert {("plant.State.BIG", 5000), ("plant.State.REFS", 3000)} <= written
    # It has no sibling here, so only the trace can tell which changes are the zygote's.
    zygotes = {page.page for page in process.pages if page.writer.by == "zygote"}
    changes = [c for o in process.objects if o.component == "zygote_heap" for c in o.changes]
    assert [change.zygote_moved for change in changes] == [c.page in zygotes for c in changes]
    assert any(change.zygote_moved for change in changes)
