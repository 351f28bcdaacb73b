"""Patches words of a real image, then indexes, lists and measures it."""

import json

import numpy as np

from pytest_imgdiag.art.component import read_component
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.loading.dex_search import names_fit
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.heap.art_graph import image_graph
from pytest_imgdiag.heap.explorer import Heap, as_rows
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.snapshot.file import load_snapshot
from pytest_imgdiag.tools.inspect import inventory, render_inventory
from tests.fuzz.harness import edit_word, editing
from tests.fuzz.heaps import explore
from tests.support.imagined import imagined_snapshot
from tests.support.released import SNAPSHOT

_OTHER_IMAGES = ("host-art-10", "host-art-14/framework/lz4", "firmware/7.1-smelt-arm")


def image(scratch, test_data):
    originals = [load_snapshot(SNAPSHOT).processes[0].boot_image.image]
    originals += [open_image(test_data / name) for name in _OTHER_IMAGES if test_data]
    return editing(originals, _run)


def _run(original, edits):
    files = {part.path: bytearray(part.file) for part in original.components}
    patched = [patch_image(original, files, random) for random in edits]
    damaged = Image(read_component(path, bytes(file)) for path, file in files.items())
    damaged.dex_names = original.dex_names
    for cache in damaged.dex_caches:
        if names := original.dex_names.get(cache.location):
            names_fit(damaged, cache, names)
    render_inventory(inventory(damaged), detail=True)
    # Only what is dirty gets named, so dirty what was patched and the instances of its class.
    objects = original.objects
    holders = objects.addresses[objects.rows_holding(np.array(patched, np.int64))]
    instances = objects.addresses[np.isin(objects.classes, holders)][:10]
    dirty = np.add.outer([*patched, *instances, objects.addresses[-1]], [0, 4, 8, 40]).ravel()
    snapshot = imagined_snapshot(damaged, set(dirty[damaged.memory.holds(dirty)]), delta=16384)
    use = edits[0].choice(["zygote"] * 7 + ["image"] * 4 + ["heap"]) if edits else "zygote"
    if use == "heap":
        heap = Heap(image_graph(damaged, "image"))
        explore(
            heap, [as_rows(heap).row_of(int(address)) for address in (*holders, *instances[:2])]
        )
    else:
        json.dumps(measure(snapshot, use).to_json(detail=use == "zygote"), allow_nan=False)


def patch_image(original, files, random):
    """Edit one word of ``files``, which are by path, and return its address in the image."""
    part = random.choice(original.components)
    sections = [part.begin + section.offset for section in part.header.sections.values()]
    starts, words = random.choice(
        [
            ([part.begin], 64),
            (sections, 16),
            ([part.header.fields["image_roots"]], 8),
            (original.class_roots, 32),
            (original.class_addresses, 32),
            ([cache.address for cache in original.dex_caches], 26),
            (original.fields, 4),
            (original.methods, 8),
            (original.objects.addresses, 4),
        ]
    )
    address = _any_of(starts, random) + 4 * random.randrange(words)
    part = original.component_at(address)
    file = files[part.path]
    tables = (original.class_addresses, original.objects.addresses, original.fields)
    likely = [address & ~7, *(_any_of(table, random) for table in tables)]
    # In a compressed file, any place past the header is as good as another.
    edit_word(file, (address - part.begin) % len(file), random, likely)
    return address


def _any_of(column, random):
    return int(column[random.randrange(len(column))])
