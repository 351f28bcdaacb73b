import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from pytest_imgdiag import Heap, UsageError, load_heap
from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.heap.explorer import as_rows
from pytest_imgdiag.heap.hprof.graph import HprofGraph
from pytest_imgdiag.heap.retained import retained_by, retained_by_references
from pytest_imgdiag.tools.heap.documents import path_json
from pytest_imgdiag.tools.heap.text import render_path
from tests.heap.dumps import Dump
from tests.support.bundled import bundled_image
from tests.support.command import imgdiag, imgdiag_json


def heap_of(dump):
    return Heap(HprofGraph(dump.to_bytes(), "x.hprof"))


def resolving_back(heap, step):
    addresses = as_rows(heap).graph.addresses[as_rows(heap).links.is_reachable][::step].tolist()
    assert [heap.find(heap.path(address)).address for address in addresses] == addresses
    return len(addresses)


def test_every_object_of_an_image_has_a_path_back_to_it(image_heap):
    assert resolving_back(image_heap, 1) == len(as_rows(image_heap).graph)


def test_paths_in_a_process_and_its_dump_resolve_back(known):
    assert resolving_back(known.captured, 7) > 3000
    assert resolving_back(known.dumped, 7) > 3000
    for heap in (known.captured, known.dumped):
        hidden = "Known.root.foo2.bar2.super.foo"
        assert heap.path(hidden) == hidden
        assert heap.path("Known.root.foo2.bar2.foo") == "Known.root"


def test_the_explorer_and_the_report_spell_an_image_alike(image_heap):
    paths = ImagePaths(bundled_image())
    spelled = {
        at: path
        for at in as_rows(image_heap).graph.addresses[::5].tolist()
        if (path := paths.path(at))
    }
    assert len(spelled) > 2000
    assert {address: image_heap.path(address) for address in spelled} == spelled
    assert [paths.resolve(path) for path in spelled.values()] == list(spelled)


def test_paths_resolve_in_firmware_that_lacks_files(test_data):
    for name in ("7.1-smelt-arm", "16-nuwa-arm64"):
        assert resolving_back(load_heap(test_data / "firmware" / name), 101) > 100


def test_a_list_a_million_long():
    dump, length = Dump(), 1_000_000
    first = dump.add_ring(dump.add_class("a/Node", ["next"]), length)
    dump.add_class("a/List", statics={"head": first})
    heap = heap_of(dump)
    last = as_rows(heap).row_of(first + 16 * (length - 1))
    document = path_json(as_rows(heap), last, 4)
    assert document["path"] == "a.List.head" + ".next" * (length - 1)
    assert "... 999,997 more" in render_path(document)
    everything = np.ones(len(as_rows(heap).graph), bool)
    assert retained_by(
        as_rows(heap).links, np.array([as_rows(heap).row_of(first)]), everything
    ) == [(length, 16 * length)]


def test_a_strong_path_from_a_root_beats_a_weak_one_from_a_class():
    dump = Dump()
    reference = dump.add_class("java/lang/ref/Reference", ["referent"])
    held, lonely, garbage = (dump.add_instance(dump.object_class) for _ in range(3))
    weak = [dump.add_instance(reference, target) for target in (held, lonely)]
    dump.add_class("a/Cache", statics={"weak": dump.add_array(*weak)})
    root = dump.add_array(0, held)
    dump.add_root(0x01, root, bytes(8))
    heap = heap_of(dump)
    assert heap.path(held) == f"{root:#x}[1]"
    assert path_json(as_rows(heap), as_rows(heap).row_of(held), 9)["root"] == "jni-global"
    assert heap.path(lonely) == "a.Cache.weak[1].referent"
    assert "Only weak references" in render_path(
        path_json(as_rows(heap), as_rows(heap).row_of(lonely), 9)
    )
    assert heap.path(garbage) is None
    assert "No path leads" in render_path(
        path_json(as_rows(heap), as_rows(heap).row_of(garbage), 9)
    )


def test_of_two_classes_with_one_name_the_second_goes_by_address():
    dump = Dump()
    values = [dump.add_instance(dump.object_class) for _ in range(2)]
    classes = [dump.add_class("a/Twin", statics={"it": value}) for value in values]
    heap = heap_of(dump)
    assert [heap.path(value) for value in values] == ["a.Twin.it", f"{classes[1]:#x}.it"]


@given(st.lists(st.lists(st.integers(0, 11), max_size=3), min_size=12, max_size=12))
def test_an_object_retains_what_is_lost_without_it(successors):
    def reached(without):
        seen, stack = set(), [0]
        while stack:
            if (node := stack.pop()) not in seen and node != without:
                seen.add(node)
                stack += successors[node]
        return seen

    dump = Dump()
    ids = [dump.new_id() for _ in successors]
    for own, targets in zip(ids, successors, strict=True):
        dump.add_array(*(ids[target] for target in targets), at=own)
    dump.add_root(0xFF, ids[0])
    heap, alive = heap_of(dump), sorted(reached(None))
    everything = np.ones(len(as_rows(heap).graph), bool)
    for nodes in (alive, alive[-1:]):
        rows = np.array([as_rows(heap).row_of(ids[node]) for node in nodes])
        counts = [each.objects for each in retained_by(as_rows(heap).links, rows, everything)]
        assert counts == [len(alive) - len(reached(node)) for node in nodes]

    # All the references of one node are a group, whose loss frees what only they lead to.
    links, holder = as_rows(heap).links, alive[-1]
    if successors[holder]:
        targets = np.array([as_rows(heap).row_of(ids[node]) for node in successors[holder]])
        holders = np.full(len(targets), as_rows(heap).row_of(ids[holder]))
        (freed,) = retained_by_references(links, holders, targets, holders * 0, everything)
        assert freed.objects == len(alive) - len(reached(holder)) - 1


@pytest.mark.parametrize(
    ("path", "message"),
    [
        ("fixture.Cach", "did you mean fixture.Cache"),
        ("fixture.Cache.MAp", r"no reference \.MAp; did you mean \.MAP"),
        ("fixture.Counters.last", r"\.last of .* is null"),
        ("fixture.Counters.hits", r"no reference \.hits"),
        ("fixture.Cache.MAP.table[16]", r"no reference \[16\]"),
        ("0x70000001", "no object at 0x70000001"),
        ("", "no object at"),
    ],
)
def test_a_path_to_nothing_says_where_it_ends(image_heap, path, message):
    with pytest.raises(UsageError, match=message):
        image_heap.find(path)


def test_an_object_shows_fields_bytes_and_referrers(art14):
    found = imgdiag_json("heap", "object", "--image", art14.image, "fixture.Mutable.WRITTEN")
    fields = {field["field"].rpartition(".")[2]: field for field in found["fields"]}
    assert [fields[name]["value"] for name in ("id", "i", "l", "ref")] == [1, 10, "20", None]
    assert fields["ints"]["object"]["length"] == 8
    assert [(r["represents"], r["step"]) for r in found["referrers"]] == [
        ("fixture.Mutable", ".WRITTEN")
    ]
    assert found["retained"] == {"count": 3, "bytes": 40 + 44 + 28}
    assert len(bytes.fromhex(found["hex"])) == found["size"] == 40

    text = imgdiag("heap", "object", "--image", art14.image, fields["ints"]["value"], "--limit", 3)
    assert "Path      fixture.Mutable.WRITTEN.ints" in text.stdout
    assert "... and 5 more" in text.stdout
