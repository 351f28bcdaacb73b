"""Stores and line tables, against dexdump's disassembly."""

import re
import shutil
import subprocess
import zipfile
from collections import defaultdict

import pytest

from pytest_imgdiag.dex.class_data import read_members
from pytest_imgdiag.dex.containers import read_dex_files
from pytest_imgdiag.dex.debug_info import LineTable
from pytest_imgdiag.dex.descriptors import java_name
from pytest_imgdiag.dex.field_accesses import find_accesses
from tests.dex import builders

METHOD = re.compile(r"\|\[([0-9a-f]+)\] (\S+):\(")
STORE = re.compile(r"\|([0-9a-f]+): (?:[is]put\S*|sget-object) .*?(L\S+;)\.([^:]+):")
POSITION = re.compile(r" +0x([0-9a-f]+) line=(\d+)")
SOURCE_FILE = re.compile(r"  source_file_idx +: (-?\d+) \((.*)\)")


def disassemble(path):
    """By code offset its positions, and by field as the code spells it its accesses."""
    if not shutil.which("dexdump"):
        pytest.skip("needs dexdump")
    text = subprocess.run(["dexdump", "-d", path], capture_output=True, check=True).stdout
    positions, stores, pending = {}, defaultdict(set), []
    for line in text.decode(errors="replace").split("\n"):
        if found := METHOD.search(line):
            method, own = found[2], positions.setdefault(int(found[1], 16), [])
            own.clear()
        elif found := STORE.search(line):
            pending.append((f"{java_name(found[2])}.{found[3]}", method, int(found[1], 16), own))
        elif found := POSITION.fullmatch(line):
            own.append((int(found[1], 16), int(found[2])))
        elif found := SOURCE_FILE.fullmatch(line):
            for field, name, address, table in pending:
                lines = [number for start, number in table if start <= address]
                file = None if found[1] == "-1" else found[2]
                stores[field].add((name, file, lines[-1] if lines else None))
            pending.clear()
    return positions, stores


def stores_of(dex_files, fields):
    found = find_accesses(dex_files, fields, lambda *_: None)
    return {field: {store[:3] for store in stores} for field, stores in found.items()}


def assert_as_dexdump(path):
    positions, stores = disassemble(path)
    (dex,) = read_dex_files(path.read_bytes(), path.name)
    members = read_members(dex)
    methods = zip(members.method_ids.tolist(), members.code_offsets.tolist(), strict=True)
    assert {at: LineTable(dex, method, at).positions for method, at in methods if at} == positions
    assert stores_of([dex], stores) == stores
    return stores


@pytest.mark.parametrize("name", ["core-libart.jar", "fixture.jar", "workload.jar"])
def test_every_store_and_line_of_the_runtime_jars(art14, name):
    assert assert_as_dexdump(art14.root / "framework" / name)


@pytest.mark.parametrize("name", ["all.dex", "bytecodes.dex", "invoke-custom.dex"])
def test_every_store_and_line_of_the_samples(test_data, name):
    assert assert_as_dexdump(test_data / "samples/dex/art-dexdump" / name)


def test_compact_dex_files_have_the_stores_of_their_jar(art10, tmp_path):
    entries = {
        entry: zipfile.Path(art10.root / "framework" / name, "classes.dex").read_bytes()
        for entry, name in (("classes.dex", "fixture.jar"), ("classes2.dex", "workload.jar"))
    }
    jar = tmp_path / "a.jar"
    jar.write_bytes(builders.jar(entries))
    options = ["--compiler-filter=extract", "--compact-dex-level=fast"]
    art10.run("dex2oat", f"--dex-file={jar}", f"--oat-file={tmp_path}/a.odex", *options)
    compact = read_dex_files((tmp_path / "a.vdex").read_bytes(), "a.vdex")
    assert all(dex.is_compact for dex in compact)
    _, stores = disassemble(jar)
    assert len(stores) > 50
    assert stores_of(compact, stores) == stores


def test_a_field_is_found_through_a_subclass_unless_that_hides_it(art14, tmp_path):
    (tmp_path / "Base.java").write_text(
        """class Base { int n; }
        class Heir extends Base { void set() { n = 1; } }
        class Hider extends Base { int n; void set() { n = 2; } }
        class HidersHeir extends Hider { void set() { n = 3; } }
        class Other { int n; void set(Base base) { n = base.n; } }
        class Listed extends java.util.ArrayList<String> { void set() { modCount = 4; } }"""
    )
    art14.run("make-dex", tmp_path / "a.jar", tmp_path / "Base.java")
    dex_files = read_dex_files((tmp_path / "a.jar").read_bytes(), "a.jar")
    declarers = {("java.util.ArrayList", "modCount"): "java.util.AbstractList"}
    fields = ["Base.n", "java.util.AbstractList.modCount"]
    assert find_accesses(dex_files, fields, lambda *field: declarers.get(field)) == {
        fields[0]: [("Heir.set", "Base.java", 2, "a.jar!classes.dex", False)],
        fields[1]: [("Listed.set", "Base.java", 6, "a.jar!classes.dex", False)],
    }


def test_data_that_reads_as_a_store_is_none():
    """``const/16 v0, 0x59`` and ``nop`` hold the code units of ``iput`` to field 0."""
    start = builders.CODE_AT + 16
    dex = builders.tiny_dex()
    for code, expected in (("1300 5900 0000", []), ("5900 0000 0e00", ["Greeter.cöunt"])):
        patched = dex[:start] + bytes.fromhex(code) + dex[start + 6 :]
        found = stores_of(read_dex_files(patched, "a.dex"), ["Greeter.cöunt"])
        assert found == {field: {("Greeter.greet", None, None)} for field in expected}
