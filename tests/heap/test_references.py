"""FollowReferences on the graph of java/Known.java. The field indexes are worked out by hand.

ART's Object has two fields, and each class numbers its static fields first, then the rest by name.
A: foo 2, foo2 3. B: first 4, bar 5, bar2 6. C's interfaces have two fields, so in C: A.foo 4,
foo2 5, first 6, bar 7, bar2 8, array 9, baz 10, C.foo 11. I2 counts I1's field: SHARED 1.
"""

import re

import pytest

from pytest_imgdiag import UsageError, Visit, load_heap
from pytest_imgdiag.heap.explorer import as_rows
from tests.heap.dumps import Dump
from tests.support.command import imgdiag, imgdiag_json

TAGS = {
    "Known.root": 1,
    "Known.root.foo": 2,
    "Known.root.foo2": 3,
    "Known.root.foo2.bar": 4,
    "Known.root.foo2.bar2": 5,
    "Known.root.foo2.bar2.baz": 6,
    "Known.root.foo2.bar2.super.foo": 7,
    "Known.root.foo2.bar2.array": 500,
    "Known$I2.SHARED": 600,
    "Known$A": 1000,
    "Known$B": 1001,
    "Known$C": 1002,
    "Known$I1": 2000,
    "Known$I2": 2001,
}
EDGES = [
    "1 class 1000",
    "1 field@2 2",
    "1 field@3 3",
    "2 class 1000",
    "3 class 1001",
    "3 field@5 4",
    "3 field@6 5",
    "1001 superclass 1000",
    "1001 static-field@4 4",
    "4 class 1000",
    "5 class 1002",
    "5 field@4 7",
    "5 field@9 500",
    "5 field@10 6",
    "5 field@11 1",
    "1002 superclass 1001",
    "1002 interface 2001",
    "7 class 1000",
    "500 array-element@1 2",
    "6 class 1000",
    "2001 interface 2000",
    "2001 static-field@1 600",
]


@pytest.fixture(params=["snapshot", "dump"])
def heap(request, known):
    heap = getattr(known, {"snapshot": "captured", "dump": "dumped"}[request.param])
    for path, tag in TAGS.items():
        heap.set_tag(path, tag)
    yield heap
    for path in TAGS:
        heap.set_tag(path, 0)


def edges(heap, answer=lambda reference: None, **filters):
    """The references between tagged objects."""
    found = []

    def visitor(reference):
        if not reference.referee.tag:
            return Visit.PRUNE
        index = "" if reference.number is None else f"@{reference.number}"
        found.append(f"{reference.referrer.tag} {reference.kind}{index} {reference.referee.tag}")
        return answer(reference)

    heap.follow_references(visitor, start="Known.root", **filters)
    return found


def test_every_edge_comes_once_breadth_first(heap):
    assert edges(heap) == EDGES


def test_pruning_leaves_out_what_lies_behind(heap):
    pruned = edges(heap, lambda reference: Visit.PRUNE if reference.referee.tag == 5 else None)
    assert pruned == EDGES[:10]
    assert edges(heap, prune="Known$C") == pruned


def test_a_pruned_object_is_still_entered_another_way(heap):
    found = edges(heap, lambda reference: Visit.PRUNE if reference.field == "bar" else None)
    assert sorted(found) == sorted(EDGES)


def test_a_visitor_aborts(heap):
    assert edges(heap, lambda r: Visit.ABORT if r.referee.tag == 5 else None) == EDGES[:7]


def test_a_limit_counts_the_references_shown(heap):
    assert edges(heap, tagged=True, limit=3) == EDGES[:3]


def test_a_filter_hides_references_but_follows_them(heap):
    found = edges(heap, class_name="Known$A", prune=["java.lang.Class"])
    assert found == [edge for edge in EDGES if re.search(r"^\d+ (field|array).* [12467]$", edge)]


def test_objects_filter_by_the_tag_of_their_class(heap):
    found = edges(heap, class_tagged=True, prune=["java.lang.Class"])
    assert {int(edge.split()[-1]) for edge in found} == {1, 2, 3, 4, 5, 6, 7}
    others = edges(heap, class_tagged=False, prune=["java.lang.Class"])
    assert {int(edge.split()[-1]) for edge in others} == {500, 1000, 1001, 1002}


def test_a_class_points_to_its_loader(heap):
    found = []
    heap.follow_references(found.append, start="Known$A", limit=2)
    assert [(reference.kind, reference.referee.class_name) for reference in found] == [
        ("superclass", "java.lang.Class"),
        ("classloader", "dalvik.system.PathClassLoader"),
    ]


def test_text_is_that_of_arts_own_test(known, test_data):
    tags = [f"--tag={path}={tag}" for path, tag in TAGS.items()]
    arguments = ("--hprof", known.dump, "--from", "Known.root", "--tagged", "--class", "Known$*")
    lines = imgdiag("heap", "refs", *arguments, *tags, "--abort-at", "Known$B").stdout.splitlines()
    sample = test_data / "samples/art-913-heaps/main-2025-03/expected-stdout.txt"
    assert lines == [
        "1@1000 --(field@2)--> 2@1000 [size=16, length=-1]",
        "1@1000 --(field@3)--> 3@1001 [size=24, length=-1]",
    ]
    assert set(lines) <= set(sample.read_text().splitlines())


def test_an_android_dump_has_its_roots(test_data):
    heap, kinds = load_heap(test_data / "samples/hprof/ahat-test-dump.hprof"), set()
    heap.follow_references(lambda reference: kinds.add(reference.kind) or Visit.PRUNE)
    assert kinds >= {"jni-global", "jni-local", "stack-local", "thread", "system-class", "other"}


def test_the_roots_of_an_image_reach_all_but_the_innards_of_classes(image_heap):
    left = set(as_rows(image_heap).graph.addresses.tolist())
    image_heap.follow_references(lambda reference: left.discard(reference.referee.address))
    assert 0 < len(left) < len(as_rows(image_heap).graph) / 5
    assert all(".class." in image_heap.path(address) for address in left)


@pytest.fixture
def signed_dump(tmp_path):
    dump = Dump()
    loader, signers, domain = (dump.add_instance(dump.object_class) for _ in range(3))
    klass = dump.add_class('a/"B"\\\x1b', ["next"], header=(loader, signers, domain))
    node = dump.new_id()
    dump.add_instance(klass, node, at=node)
    dump.add_root(0x03, node, bytes([0, 0, 0, 7, 0, 0, 0, 2]))
    dump.add_root(0x07, node)
    (tmp_path / "signed.hprof").write_bytes(dump.to_bytes())
    return tmp_path / "signed.hprof"


def test_roots_signers_protection_domains_and_cycles(signed_dump):
    text = imgdiag("heap", "refs", "--hprof", signed_dump, "--limit", 8).stdout
    assert re.findall(r"--\((.*)\)-->", text) == [
        *("stack-local[id=7,depth=2]", "monitor", "class", "field@0", "superclass"),
        *("classloader", "signers", "protection-domain"),
    ]
    assert text.startswith("root@root ")
    assert "\x1b" not in text


def test_json_and_graphviz_name_the_field(signed_dump):
    field = imgdiag_json("heap", "refs", "--hprof", signed_dump)["references"][3]
    assert (field["name"], field["index"], field["size"], field["length"]) == ("next", 0, 16, -1)
    assert field["from"] == field["to"]
    dot = imgdiag("heap", "refs", "--hprof", signed_dump, "--format", "dot").stdout
    node = field["to"]["address"]
    assert f'"{node}" -> "{node}" [label="next\\nfield@0"];' in dot
    assert r'[label="a.\"B\"\\\\x1b\n' in dot


def test_a_filter_that_cannot_match_is_an_error(signed_dump):
    heap = load_heap(signed_dump)
    with pytest.raises(UsageError, match=r"did you mean java\.lang\.Object"):
        heap.follow_references(print, class_name="java.lang.Objekt")
    with pytest.raises(UsageError, match="only a process has dirty objects"):
        heap.follow_references(print, dirty=True)


def test_a_heap_shows_only_its_documented_members(image_heap):
    shown = {name for name in dir(image_heap) if not name.startswith("_")}
    assert shown == {"find", "follow_references", "path", "set_tag", "warnings"}
