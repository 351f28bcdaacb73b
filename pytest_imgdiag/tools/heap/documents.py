"""What the heap commands print as JSON. Their text is made from the same documents."""

from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from pytest_imgdiag.dex.descriptors import JAVA_LANG_STRING, java_name
from pytest_imgdiag.heap.explorer import HeapRows, Reference
from pytest_imgdiag.heap.histogram import Blocks, ClassCount
from pytest_imgdiag.heap.retained import retained_by
from pytest_imgdiag.metrics.measuring.values import address_value, java_value
from pytest_imgdiag.stored import Json

SCHEMA_VERSION = 1


def document(heap: HeapRows, **content: Any) -> Json:
    return {
        "schema": SCHEMA_VERSION,
        "source": heap.graph.name,
        **content,
        "warnings": heap.graph.warnings,
    }


def tallies_json(tallies: Mapping[str, ClassCount], top: int | None) -> Json:
    return {name: _tally(tally) for name, tally in islice(tallies.items(), top)}


def totals_json(tallies: Mapping[str, ClassCount]) -> Json:
    return _tally(ClassCount(*map(sum, zip(*tallies.values(), strict=True))))


def blocks_json(blocks: Blocks) -> Json:
    area, used = blocks.area, int((blocks.ends - blocks.begins).sum())
    gaps = np.append(blocks.begins, area.end) - np.append(area.begin, blocks.ends)
    return {
        "space": area.space,
        "name": area.name,
        "address": f"{area.begin % 2**64:#x}",
        "size": area.end - area.begin,
        "used_bytes": used,
        "free_bytes": area.end - area.begin - used,
        "free_blocks": int(np.count_nonzero(gaps)),
        "largest_free_block": int(gaps.max()),
        "used_blocks": np.stack(
            (blocks.begins - area.begin, blocks.ends - blocks.begins), axis=1
        ).tolist(),
    }


def reference_json(reference: Reference) -> Json:
    referrer, referee = (
        end
        and {
            "address": f"{end.address:#x}",
            "class": end.class_name,
            "represents": end.represents,
            "tag": end.tag,
            "class_tag": end.class_tag,
        }
        for end in (reference.referrer, reference.referee)
    )
    return {
        "kind": reference.kind.value,
        "index": reference.number,
        "name": reference.field,
        "from": referrer,
        "to": referee,
        "size": reference.referee.size,
        "length": reference.referee.length,
        "thread": reference.thread,
        "depth": reference.depth,
    }


def path_json(heap: HeapRows, row: int, limit: int) -> Json:
    """Return an object's path as JSON. Of more than ``limit`` steps, it lists the two ends."""
    route = heap.paths.route(row)
    if route is None:
        return {**_object(heap, row), "path": None, "root": None, "weak": False, "steps": []}
    start, roots = route.rows[0], heap.links.roots
    is_class = start in heap.graph.represented
    root = "class" if is_class else roots.kinds[int(np.argmax(roots.rows == start))].value
    depths = range(len(route.rows))
    if len(depths) > limit:
        listed = [*depths[: limit // 2], *depths[len(depths) - (limit + 1) // 2 :]]
    else:
        listed = list(depths)
    steps = [
        {
            "depth": at,
            "step": str(route.steps[at - 1]) if at else None,
            **_object(heap, route.rows[at]),
        }
        for at in listed
    ]
    path = heap.paths.spell(route)
    return {**_object(heap, row), "path": path, "root": root, "weak": route.is_weak, "steps": steps}


def object_json(heap: HeapRows, row: int, limit: int) -> Json:
    """Return an object as JSON, with at most ``limit`` elements, referrers and lines of bytes."""
    graph, edges, roots = heap.graph, heap.links.edges, heap.links.roots
    (retained,) = retained_by(heap.links, np.array([row]), np.ones(len(graph), bool))
    incoming = np.flatnonzero(edges.targets == row)
    as_root = np.flatnonzero(roots.rows == row).tolist()
    return {
        **_object(heap, row),
        "space": graph.space_names[graph.spaces[row]],
        "path": heap.path_to(row),
        "retained": {"count": retained.objects, "bytes": retained.bytes},
        "fields": _fields(heap, row),
        "elements": _elements(heap, row, limit),
        "roots": list(dict.fromkeys(roots.kinds[root].value for root in as_root)),
        "referrer_count": len(incoming),
        "referrers": [
            {"step": str(heap.paths.step(holder, offset)), **_object(heap, holder)}
            for holder, offset in zip(
                edges.holders[incoming[:limit]].tolist(),
                edges.offsets[incoming[:limit]].tolist(),
                strict=True,
            )
        ],
        "hex": graph.content(row, 16 * limit).hex(),
    }


def _tally(tally: ClassCount) -> Json:
    return {"count": tally.objects, "bytes": tally.bytes}


def _object(heap: HeapRows, row: int) -> Json:
    found = heap.object_in(row)
    return {
        "address": f"{found.address:#x}",
        "class": found.class_name,
        "represents": found.represents,
        "size": found.size,
        "length": found.length,
        "string": heap.graph.string(row) if found.class_name == JAVA_LANG_STRING else None,
    }


def _fields(heap: HeapRows, row: int) -> list[Json]:
    if heap.graph.lengths[row] >= 0:
        return []
    return [
        {
            "field": member.field.qualified_name,
            "static": member.field.is_static,
            "type": java_name(member.field.type),
            "index": member.jvmti_index,
            **_value(heap, row, offset, member.field.type),
        }
        for offset, member in heap.links.members.of(row).items()
    ]


def _elements(heap: HeapRows, row: int, limit: int) -> list[Json]:
    element = heap.graph.class_of(row).element_type
    if element is None:
        return []
    count = min(int(heap.graph.stored_lengths(np.array([row]))[0]), limit)
    size = heap.graph.size_of(element)
    return [{"index": at, **_value(heap, row, at * size, element)} for at in range(count)]


def _value(heap: HeapRows, row: int, offset: int, descriptor: str) -> Json:
    raw = heap.graph.value_bytes(row, offset, descriptor)
    if len(descriptor) == 1:
        return {"value": java_value(descriptor, raw), "object": None}
    address = int.from_bytes(raw, "little")
    target = heap.graph.row_at(address)
    return {
        "value": address_value(address),
        "object": _object(heap, target) if target >= 0 else None,
    }
