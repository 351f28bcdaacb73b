"""A zygote that writes, allocates and loads classes between its forks, as a phone's does."""

from pytest_imgdiag import attach, check, load_thresholds, measure
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from tests.support.phone import start_app, start_phone
from tests.support.planted_spaces import WRITES, named_writes


def test_its_later_work_is_not_taken_for_a_childs(art, phone_jar, plant_jar, running, tmp_path):
    zygote = running(start_phone(art, f"{phone_jar}:{plant_jar}"))
    zygote.run("zygote plant.Warm")
    for name, task in (("one", "Nothing"), ("two", "Read"), ("writer", "Write")):
        start_app(zygote, name, f"plant.{task}")
    with attach(children_of=zygote.pid, pause=True) as target:
        earlier = target.capture()
        zygote.run("zygote plant.Busy")
        start_app(zygote, "late", "plant.Nothing")
        since = measure(target.capture(), before=earlier)
    with attach(children_of=zygote.pid, pause=True) as target:
        report = target.report()

    assert named_writes(report.process("writer")) >= WRITES
    for name in ("one", "two"):
        process = report.process(name)
        changes = [
            c for o in process.runtime.objects if o.path == "plant.State.REFS" for c in o.changes
        ]
        assert [change.zygote_moved for change in changes] == [True]
        # Neither its new large object nor its first write to a page of an old one is in a child.
        paths = {dirty.path for dirty in process.runtime.objects}
        assert paths.isdisjoint({"plant.Busy.buffer", "plant.State.BIG"})
        before = measure(earlier).process(name).spaces["zygote_heap"]
        assert process.spaces["zygote_heap"].dirty_pages - before.dirty_pages <= 4
        assert not [o for o in since.process(name).runtime.objects if "plant." in (o.path or "")]
    written = report.process("writer").runtime.writes_by_field["plant.State.hits"]
    assert [change.zygote_moved for _, change in written] == [False]

    (path := tmp_path / "budgets.yaml").write_text(draft_thresholds([measure(earlier)]))
    (new,) = (v for v in check(report, load_thresholds(path)) if v.rule_id == "dirty_objects[new]")
    # Sharing tells whose a write is only on a page that the child has not written too.
    assert "plant.State.REFS" not in new.details
    assert {each.name for each in new.readings} >= {"one", "two"}
