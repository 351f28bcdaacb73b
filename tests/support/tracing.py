"""Traced snapshots: live with Linux's perf, or with Java stacks that a real simpleperf recorded."""

import json
import lzma
import sys
from contextlib import contextmanager
from pathlib import Path

from pytest_imgdiag import attach
from pytest_imgdiag.art.paths import ImagePaths

FIXTURES = Path(__file__).parents[1] / "tracing/fixtures"
# What each recorded zygote was given, and the tasks of the children that it then forked.
RECORDED_FLAGS = ("-Xnorelocate", "-Doops=sync12", "idle")
RECORDED_TASKS = ("text,known", "More")
SYNC12 = (
    *("java.lang.Math", "java.lang.Boolean.FALSE", "java.lang.Integer$IntegerCache.cache[228]"),
    *("java.util.zip.CRC32", "java.util.Collections.EMPTY_LIST", "acme.Config.TABLE"),
    *("acme.Config.TABLE2", "fixture.Table.BIG", "java.io.File", "java.util.TreeMap"),
    *("java.net.Socket", "java.nio.ByteBuffer"),
)
LOCK_WORD = 4

# Stands in for simpleperf: it runs the command, and writes a recording with the pids of today.
_REPLAY = """#!{python} -I
import lzma, re, subprocess, sys
words = sys.argv[1:]
if words[0] == "help":
    print("--tp-filter")
    sys.exit()
zygote, output = words[words.index("-p") + 1], words.index("-o") + 1
subprocess.run(words[output + 1 :])
children = open(f"/proc/{{zygote}}/task/{{zygote}}/children").read().split()
old, new = {pids}, [zygote, *children[1:]]
pids = {{a.to_bytes(4, "little"): int(b).to_bytes(4, "little") for a, b in zip(old, new)}}
pattern = b"|".join(map(re.escape, pids))
data = re.sub(pattern, lambda found: pids[found[0]], lzma.open({path!r}).read())
open(words[output], "wb").write(data)
"""


def recorded_output(name):
    return lzma.decompress((FIXTURES / f"{name}.data.xz").read_bytes())


def recorded_pids(name):
    """The zygote's, and then those of its children for ``RECORDED_TASKS``."""
    return json.loads((FIXTURES / "pids.json").read_text())[name]


def trace_children(zygote, *tasks, **options):
    """Fork a child for each list of tasks under a trace, and return the ``TracedBlock``."""
    with attach(children_of=zygote.pid, **options) as target:
        with target.trace() as traced:
            for each in tasks:
                zygote.fork(each)
        return traced


def replaying_simpleperf(folder, name="simpleperf-15"):
    """A program to give as ``simpleperf`` for a ``recorded_zygote`` that forks RECORDED_TASKS."""
    program = folder / "simpleperf"
    path = str(FIXTURES / f"{name}.data.xz")
    program.write_text(_REPLAY.format(python=sys.executable, pids=recorded_pids(name), path=path))
    program.chmod(0o755)
    return program


@contextmanager
def recorded_zygote(apps14):
    """One like those of the recordings: ART 14's own image, at the address in its files."""
    with apps14.art.zygote(*RECORDED_FLAGS, classpath=apps14.jar) as zygote:
        yield zygote


def snapshot_with_stacks(apps14, folder):
    """The children ``RECORDED_TASKS``, as a real simpleperf traced them."""
    with recorded_zygote(apps14) as zygote:
        program = replaying_simpleperf(folder)
        return trace_children(zygote, *RECORDED_TASKS, simpleperf=program).snapshot


def writers(process):
    """Of a process in a JSON report."""
    return [page["writer"] for page in process["pages"]]


def assert_explains_known_and_sync12(report):
    """``report`` is the JSON of the children ``RECORDED_TASKS`` on ART 14, with any recorder."""
    known, more = report["processes"]
    for process in (known, more):
        assert process["trace"]["lost_samples"] == 0
        assert {writer["by"] for writer in writers(process)} == {"process"}
        assert len(writers(process)) == process["totals"]["dirty_pages"]
        assert not any(page["suspects"] for page in process["pages"])
    restored = writer_at(known, "fixture.Table.RESTORED")
    assert (restored["field"], restored["index"]) == ("long[].[]", 1024)
    assert restored["effect"] == "unchanged"
    hits = writer_at(known, "fixture.Counters")
    assert (hits["field"], hits["effect"]) == ("fixture.Counters.hits", "changed")
    for path in ("java.lang.Math", "java.lang.Boolean.FALSE", "fixture.Table.BIG"):
        assert writer_at(more, path)["effect"] == "locked"


def assert_names_each_lock(traced):
    """``traced`` has the children ``idle`` and ``More`` of ``apps14``, with ``-Doops=sync12``."""
    idle, more = traced.report.processes
    image = traced.snapshot.processes[0].boot_image.image
    paths, expected = ImagePaths(image), {}
    for path in SYNC12:
        offset = paths.resolve(path) - image.begin
        expected.setdefault((more.image_begin + offset + LOCK_WORD) >> 12, offset)
    # Resolving acme.Config comes before the lock of its first table, on the same page.
    (dex_cache,) = (page for page in more.pages if page.writer.path == "acme.Config.class.dexCache")
    for page in [*idle.pages, dex_cache]:
        expected.pop(page.address >> 12, None)
    locked = {
        page.address >> 12: page.writer.image_offset
        for page in more.pages
        if page.writer.effect == "locked" and page.page not in {each.page for each in idle.pages}
    }
    assert len(expected) == 11
    assert locked == expected


def assert_explains_art_10(report):
    """``report`` is the JSON of the children ``idle`` and ``text,known``."""
    for process in report["processes"]:
        assert {writer["by"] for writer in writers(process)} == {"process", "zygote"}
    assert writer_at(report["processes"][1], "fixture.Table.RESTORED")["by"] == "process"
    methods = [writer for writer in writers(report["processes"][0]) if writer["method"]]
    assert {writer["field"] for writer in methods} == {"art::ArtMethod.hotness_count_"}


def writer_at(process, path):
    (writer,) = (each for each in writers(process) if each["path"] == path)
    return writer


def java_names(writer):
    return [frame["name"] for frame in writer["stack"] if frame["is_java"]]
