"""``budgets accept`` with a long accepted list, for one new app and for many."""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from benchmarks.timing import IMGDIAG, Result, cost, side_by_side, test_data, time_ratio
from pytest_imgdiag.art.loading.image_files import open_image
from tests.support.host_art import HostArt

ENTRIES, NEWCOMERS = 10_000, 42
TASKS = ("ordinary", "text,known", "locks", "reflect")


def results() -> Iterator[Result]:
    art = HostArt(test_data() / "host-art-14")
    tasks = (TASKS[number % len(TASKS)] for number in range(NEWCOMERS))
    with art.zygote("idle", *tasks) as zygote, tempfile.TemporaryDirectory() as folder:
        zygote.stop()
        first, changed = Path(folder, "first.yaml"), Path(folder, "changed.yaml")
        pids = [
            f"--pid=com.example.app{number}={pid}" for number, pid in enumerate(zygote.children)
        ]
        cost((*IMGDIAG, "budgets", "init", pids[0], "-o", first))
        lines = "".join(islice(entries(art), ENTRIES))
        assert lines.count("\n") == ENTRIES
        first.write_text(first.read_text().replace("accepted: []", "accepted:") + lines)
        accept = (*IMGDIAG, "budgets", "accept", changed, "--reason", "new apps")
        sides = ([("cp", first, changed), (*accept, *own)] for own in (pids, pids[:2]))
        many, one = side_by_side(*sides, runs=3)
    work = f"accept with {ENTRIES:,} entries and {NEWCOMERS} newcomers, against one newcomer"
    yield time_ratio(work, many, one, 1.5)


def entries(art: HostArt) -> Iterator[str]:
    """Yield a line for each static field and each class of the image."""
    classes = open_image(art.image).classes
    for name, address in classes.by_name.items():
        writes = [f"field: {field.name}" for field in classes.static_fields(address)]
        for write in (*writes, "cause: identity_hash", "cause: class_init"):
            yield f'  - {{object: "{name}", {write}, in: com.example.app0}}\n'
