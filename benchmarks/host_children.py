"""Reports on live children of host ART 14."""

from collections.abc import Iterator

from benchmarks.timing import (
    IMGDIAG,
    IMPORT_NUMPY,
    Command,
    Result,
    side_by_side,
    test_data,
    time_ratio,
)
from tests.support.host_art import ArtProcess, HostArt

CHILDREN = 200
TASKS = ("ordinary", "text,known", "idle")


def results() -> Iterator[Result]:
    art = HostArt(test_data() / "host-art-14")
    with art.zygote(*(TASKS[index % len(TASKS)] for index in range(CHILDREN))) as zygote:
        zygote.stop()
        report = (*IMGDIAG, "report", "--format", "json")
        upstream = upstream_on_each_child(art, zygote)
        costs = side_by_side([(*report, "--children-of", zygote.pid)], upstream, runs=3)
        yield time_ratio(f"{CHILDREN} children, against upstream's imgdiag on each", *costs, 1 / 8)
        costs = side_by_side([(*report, "--pid", zygote.children[0])], [IMPORT_NUMPY], runs=21)
        yield time_ratio("one child, against importing numpy", *costs, 2.5)


def upstream_on_each_child(art: HostArt, zygote: ArtProcess) -> list[Command]:
    return [
        (art.root / "bin/imgdiag", f"--image-diff-pid={pid}", f"--zygote-diff-pid={zygote.pid}")
        for pid in zygote.children
    ]
