"""Builds the same classes into the boot image and out of it, on each runtime and collector."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

from benchmarks.phone_like import CHILDREN, make_dirty
from benchmarks.timing import Result, test_data
from pytest_imgdiag import Report, attach, check, load_thresholds, save_snapshot
from pytest_imgdiag.budgets.authoring.drafting import draft_thresholds
from tests.support.host_art import HostArt
from tests.support.planted_spaces import (
    WARM,
    WRITES,
    build_plant,
    flush,
    named_writes,
    without_spaces,
)
from tests.support.smaps import read_smaps

RUNTIMES = (("host-art-14", ()), ("host-art-14", ("-Xgc:CMC",)), ("host-art-10", ()))
TASKS = ("Nothing", "Write", "Spread")
# ART dirties a page or two by chance, so each figure is the lowest of several zygotes.
ZYGOTES = 5


def results() -> Iterator[Result]:
    for name, flags in RUNTIMES:
        art, title = HostArt(test_data() / name), " ".join((name, *flags))
        with tempfile.TemporaryDirectory() as temporary:
            folder = Path(temporary)
            jar = build_plant(art, folder)
            images = [_build(art, flags, jar, folder / place) for place in ("in", "out")]
            by_image = [[_run(art, flags, image) for _ in range(ZYGOTES)] for image in images]
            runs = [run for own in by_image for run in own]
            missed = sum(_missed(reports, folder) for reports, _ in runs)
        yield Result(f"{title}, planted writes that are not named or pass", missed, 0, "writes")
        yield Result("the same, differences from smaps", sum(n for _, n in runs), 0, "pages")
        for task in TASKS:
            inside, outside = (
                min(reports[task].process().totals["runtime_dirty_pages"] for reports, _ in own)
                for own in by_image
            )
            work = f"the same, {task} with the classes out of the image"
            yield Result(work, abs(outside - inside), 3, "pages", f"{inside} -> {outside}")
    yield _snapshot_size()


def _build(art: HostArt, flags: tuple[str, ...], jar: Path, image: Path) -> Path:
    # The runtime's own script puts every class of the jar into the image's profile.
    lines = (art.root / "bin/make-boot-image").read_text().split("\n")
    keep = "cat" if image.name == "in" else "grep -v '^Lplant/'"
    lines = [f"ROOT={art.root}" if line.startswith("ROOT=") else line for line in lines]
    script = "\n".join(lines).replace("\n} > ", f"\n}} | {keep} > ")
    arguments = [image, f"--jar={jar}", *(word for f in flags for word in ("--runtime-arg", f))]
    subprocess.run(["bash", "-c", script, "bash", *arguments], check=True, capture_output=True)
    flush(image)
    return image


def _run(art: HostArt, flags: tuple[str, ...], image: Path) -> tuple[dict, int]:
    """Return the report of each task, and by how many pages their spaces miss smaps."""
    reports, off = {}, 0
    with art.zygote(*flags, WARM, *(f"plant.{t}" for t in TASKS), "idle", image=image) as zygote:
        zygote.stop()
        for task, pid in zip(TASKS, zygote.children, strict=False):
            with attach(f"app={pid}") as target:
                reports[task] = target.report()
            pages = sum(
                each.private_dirty_pages for each in reports[task].process().spaces.values()
            )
            smaps = read_smaps(Path(f"/proc/{pid}"))
            off += abs(pages - sum(entry.private_dirty_bytes for entry in smaps) // 4096)
    return reports, off


def _missed(reports: dict[str, Report], folder: Path) -> int:
    (path := folder / "budgets.yaml").write_text(draft_thresholds([reports["Nothing"]]))
    verdicts = check(reports["Write"], load_thresholds(path), max_culprits=None)
    text = "".join(verdict.details for verdict in verdicts if verdict.outcome == "failed")
    named = named_writes(reports["Write"].process())
    # A monitor, like any lock, fails only by its page. A map is named as a whole.
    return sum(
        write not in named or (write[2] != "lock" and write[0].partition(".table[")[0] not in text)
        for write in WRITES
    )


def _snapshot_size() -> Result:
    art = HostArt(test_data() / "host-art-14")
    with art.zygote(*["idle"] * CHILDREN) as zygote, tempfile.TemporaryDirectory() as folder:
        zygote.stop()
        make_dirty(zygote)
        with attach(children_of=zygote.pid) as target:
            snapshot = target.capture()
        sizes = []
        for each in (snapshot, without_spaces(snapshot)):
            save_snapshot(each, path := Path(folder, "children.imgsnap"))
            sizes.append(path.stat().st_size)
    work = f"a snapshot of {CHILDREN} phone-like children, against one of the boot image alone"
    return Result(work, sizes[0] / sizes[1], 2, "times", f"{sizes[0]:,} bytes")
