"""References as the lines of ART's test 913-heaps, and as a Graphviz graph."""

from collections.abc import Iterable
from functools import lru_cache

from pytest_imgdiag.dex.descriptors import class_object_key
from pytest_imgdiag.heap.explorer import HeapObject, Reference
from pytest_imgdiag.text import printable


def reference_line(reference: Reference, with_name: bool) -> str:
    """``1@1000 --(field@2)--> 2@1000 [size=16, length=-1]``, if objects and classes have tags."""
    referrer, referee = reference.referrer, reference.referee
    name = f" {reference.field}" if with_name and reference.field else ""
    return printable(
        f"{_end(referrer) if referrer else 'root@root'} --({_kind(reference)})--> {_end(referee)} "
        f"[size={referee.size}, length={referee.length}]{name}"
    )


def render_dot(references: Iterable[Reference]) -> str:
    nodes: dict[str, str] = {}
    edges = []
    for reference in references:
        ends = [_node(end) for end in (reference.referrer, reference.referee)]
        nodes.update(ends)
        label = _dot_text([reference.field or "", _kind(reference)])
        edges.append(f'  "{ends[0][0]}" -> "{ends[1][0]}" [label={label}];')
    declared = [f'  "{name}" [label={label}];' for name, label in nodes.items()]
    return "\n".join(["digraph references {", "  node [shape=box];", *declared, *edges, "}"])


def _label(end: HeapObject) -> str:
    return class_object_key(end.represents) if end.represents else end.class_name


@lru_cache(maxsize=1024)
def _end(end: HeapObject) -> str:
    return f"{end.tag or hex(end.address)}@{end.class_tag or _label(end)}"


def _kind(reference: Reference) -> str:
    kind = reference.kind.value
    if reference.number is not None:
        return f"{kind}@{reference.number}"
    if reference.thread is None:
        return kind
    depth = "" if reference.depth is None else f",depth={reference.depth}"
    return f"{kind}[id={reference.thread}{depth}]"


def _node(end: HeapObject | None) -> tuple[str, str]:
    if end is None:
        return "root", '"root"'
    length = f"length {end.length}" if end.length >= 0 else ""
    tag = f"tag {end.tag}" if end.tag else ""
    return hex(end.address), _dot_text(
        [_label(end), f"{end.address:#x}, {end.size} B", length, tag]
    )


def _dot_text(lines: list[str]) -> str:
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "\\n".join(printable(line).translate(escapes) for line in lines if line) + '"'
