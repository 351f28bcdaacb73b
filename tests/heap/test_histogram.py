import re
import subprocess
from collections import Counter

import pytest

from pytest_imgdiag import load_heap
from pytest_imgdiag.dex.descriptors import java_name
from pytest_imgdiag.heap.explorer import as_rows
from pytest_imgdiag.tools.heap.histogram import HistogramOptions, histogram_document
from tests.heap.conftest import JAVA
from tests.heap.dumps import Dump
from tests.support.command import imgdiag, imgdiag_json

# The table that ends oatdump's listing of each component, in ART 10 and in ART 14.
OATDUMP_10 = re.compile(r"^ *(?P<type>\S+) +(?P<bytes>\d+) bytes +(?P<count>\d+) instances", re.M)
OATDUMP_14 = re.compile(r"^  (?P<type>[\[L]\S+)[ \\\n]+(?P<count>\d+) +(?P<bytes>\d+\.\d+)KB", re.M)


def histogram(heap, baseline=None, **options):
    return histogram_document(
        as_rows(heap), HistogramOptions(**options), baseline and as_rows(baseline)
    )


def oatdump_table(test_data, release, pattern):
    table = {}
    listing = (test_data / f"recordings-{release}/oatdump/default.txt").read_text(errors="replace")
    for row in pattern.finditer(listing):
        tally = table.setdefault(java_name(row["type"]), Counter())
        tally.update(count=int(row["count"]), bytes=int(row["bytes"].replace(".", "")))
    return table


def test_the_image_equals_oatdump_10(art10, test_data):
    classes = imgdiag_json("heap", "histogram", "--image", art10.image)["classes"]
    assert classes == oatdump_table(test_data, 10, OATDUMP_10)


def test_the_image_equals_oatdump_14(image_heap, test_data):
    assert histogram(image_heap)["classes"] == oatdump_table(test_data, 14, OATDUMP_14)


def test_the_image_in_a_dump_equals_the_files(known, image_heap):
    assert histogram(known.dumped, spaces=("image",))["classes"] == histogram(image_heap)["classes"]


@pytest.fixture(scope="module")
def jvm(jdk, tmp_path_factory):
    """The output of jmap -histo, and a dump. With this collector nothing changes between them."""
    folder = tmp_path_factory.mktemp("jvm")
    subprocess.run(["javac", "-d", folder, JAVA / "Known.java", JAVA / "OnJdk.java"], check=True)
    command = ["java", "-Xshare:off", "-XX:+UseSerialGC", "-XX:MarkSweepDeadRatio=0", "-cp", folder]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*command, "OnJdk"], **pipes) as process:
        process.stdout.readline()

        def jmap(action):
            return subprocess.check_output(["jmap", action, str(process.pid)], text=True)

        # The first collection frees what cleaners then let go of.
        jmap("-histo:live")
        jmap(f"-dump:live,format=b,file={folder / 'jdk.hprof'}")
        return jmap("-histo:live"), load_heap(folder / "jdk.hprof")


def test_a_jdk_dump_agrees_with_jmap(jvm):
    listing, heap = jvm
    rows = re.findall(r"^ *\d+: +(\d+) +(\d+) +(\S+)", listing, re.M)
    expected = {java_name(n) if n[0] == "[" else n: (int(c), int(b)) for c, b, n in rows}
    found = {name: (t["count"], t["bytes"]) for name, t in histogram(heap)["classes"].items()}
    assert len(expected) > 100
    assert {name: c for name, (c, _) in found.items()} == {n: c for n, (c, _) in expected.items()}
    for name in ("Known$C", "long[]", "byte[]", "java.lang.String", "java.util.HashMap$Node[]"):
        assert found[name] == expected[name]


def test_a_jdk_dump_has_strings_and_fields_in_declared_order(jvm):
    _, heap = jvm
    strings = histogram(heap, strings=True)["strings"]
    assert (strings["key 499"]["count"], strings["wide \u20ac"]["count"]) == (1, 2)
    found = []
    heap.follow_references(found.append, start="Known.root.foo2", limit=3)
    assert [(r.field, r.number) for r in found] == [(None, None), ("bar", 3), ("bar2", 4)]


def write_dump(path, *sizes):
    dump = Dump()
    for size in sizes:
        dump.add_root(0xFF, dump.add_bytes(bytes(size)))
    dump.add_instance(dump.add_class("a/Garbage"))
    path.write_bytes(dump.to_bytes())
    return path


def test_sorting_lengths_and_reachability(tmp_path):
    heap = load_heap(write_dump(tmp_path / "a.hprof", 0, 0, 0, 0, 0, 0, 48))
    names = {
        sort: [n for n in histogram(heap, sort=sort, by_length=True)["classes"] if n[0] == "b"]
        for sort in ("total", "size", "count", "name")
    }
    small_first = ["byte[0]", "byte[48]"]
    assert names == dict.fromkeys(names, small_first) | {"size": small_first[::-1]}
    assert histogram(heap, top=1)["classes"] == {"byte[]": {"count": 7, "bytes": 160}}
    assert "a.Garbage" in histogram(heap)["classes"]
    assert "a.Garbage" not in histogram(heap, reachable=True)["classes"]


def test_the_difference_of_two(tmp_path):
    before, after = write_dump(tmp_path / "a", 8, 8, 8), write_dump(tmp_path / "b", 800)
    arguments = ("heap", "histogram", "--hprof", after, "--baseline", before)
    assert imgdiag_json(*arguments)["difference"]["classes"] == {
        "byte[]": {"count": -2, "bytes": 744}
    }
    assert re.search(r"-2 +\+744 +byte\[\]", imgdiag(*arguments).stdout)


def test_the_map_has_used_and_free_blocks(tmp_path):
    dump = Dump()
    for address in (0x900000, 0x900010, 0x900100):
        dump.add_instance(dump.object_class, at=address)
    (tmp_path / "a.hprof").write_bytes(dump.to_bytes())
    arguments = ("heap", "histogram", "--hprof", tmp_path / "a.hprof", "--map")
    area = imgdiag_json(*arguments)["spaces"][-1]
    assert area["used_blocks"] == [[0, 32], [256, 16]]
    assert (area["used_bytes"], area["free_bytes"], area["free_blocks"]) == (48, 224, 1)
    assert imgdiag(*arguments).stdout.endswith(f"  {'#' * 7}+{'.' * 52}+###\n")


def test_a_captured_heap_maps_each_space(known):
    areas = histogram(known.captured, with_map=True)["spaces"]
    assert {area["space"] for area in areas} == {"image", "main", "non-moving", "large-object"}
    assert all(area["free_bytes"] == 0 for area in areas if area["space"] == "image")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "nothing to look at"),
        (("--hprof", "a.hprof", "--pid", "1"), "cannot be combined"),
        (("--hprof", "missing.hprof"), "cannot read missing.hprof"),
        (("--hprof", "a.hprof", "--space", "zygote"), "has no space zygote, only heap"),
    ],
)
def test_bad_usage(tmp_path, arguments, message):
    write_dump(tmp_path / "a.hprof")
    done = imgdiag("heap", "histogram", *arguments, cwd=tmp_path)
    assert done.returncode == 2
    assert message in done.stderr
