"""Sections and marks against upstream's dexlayout."""

import subprocess
import zipfile

import pytest

from pytest_imgdiag.dex.layout.analysis import analyze_layout, analyze_sections
from pytest_imgdiag.tools.dex.documents import analysis_document
from pytest_imgdiag.tools.dex.layout_file import write_layout
from tests.dex import builders

SAMPLES = [
    f"samples/dex/art-dexdump/{name}"
    for name in (
        "all-dex-files.jar",
        "all.dex",
        "bytecodes.dex",
        "const-method-handle.dex",
        "invoke-custom.dex",
        "staticfields.dex",
        "values.dex",
    )
]
JARS = ["core-oj.jar", "core-libart.jar", "fixture.jar", "workload.jar"]


def comparable(line):
    """The one accepted difference: the colour of string id 0.

    dexlayout colours it as whichever of the header and the absent sections, all at offset 0, its
    unstable sort puts first. We always say the header.
    """
    page, class_index, length, _, color = line.split()
    if (page, length) == ("0", "0") and color in ("0", "8", "9", "10", "14", "15", "16"):
        # On page 0 these colours can be real ones too, so they are merged on both sides.
        color = "1"
    return page, class_index, length, color


def plots(folder):
    found = {}
    for path in folder.glob("*.gnuplot"):
        lines = path.read_text().splitlines()
        found[path.name] = (lines[:7], {comparable(line) for line in set(lines[7:])})
    return found


def assert_same_plots(art10, path, folder, profile=None):
    options = ["-p", profile] if profile else []
    subprocess.run([art10.root / "bin/dexlayout", "-s", *options, path], cwd=folder, check=True)
    write_layout(analyze_layout(path, profile), folder / "ours/layout.gnuplot")
    upstream = plots(folder)
    assert upstream["layout.gnuplot"][1]
    assert plots(folder / "ours") == upstream
    return upstream


def assert_same_sections(art, path):
    upstream = []
    for table in art.run("dexlayout", "-t", path).strip().split("\n\n"):
        title, _, *rows = map(str.split, table.splitlines())
        sections = {name: list(map(int, numbers)) for name, *numbers, _ in rows}
        upstream.append((title[0], int(title[1].lstrip("(")), sections))
    keys = ("offset", "items", "bytes", "pages")
    assert upstream == [
        (dex["name"], dex["size"], {row["name"]: [row[k] for k in keys] for row in dex["sections"]})
        for dex in analysis_document(analyze_sections(path))["dex_files"]
    ]


@pytest.mark.parametrize("name", JARS)
def test_sections_of_the_runtime_jars(art, name):
    assert_same_sections(art, art.root / "framework" / name)


@pytest.mark.parametrize("sample", SAMPLES)
def test_sections_of_the_samples(art14, test_data, sample):
    assert_same_sections(art14, test_data / sample)


@pytest.mark.parametrize("name", [*SAMPLES, *(f"host-art-10/framework/{jar}" for jar in JARS)])
def test_marks(art10, test_data, tmp_path, name):
    assert_same_plots(art10, test_data / name, tmp_path)


def test_marks_with_a_profile_in_binary_and_as_text(art10, tmp_path):
    jar, text = art10.root / "framework/core-oj.jar", art10.root / "etc/boot-image-profile.txt"
    binary = tmp_path / "boot.prof"
    art10.run(
        "profman",
        f"--create-profile-from={text}",
        f"--apk={jar}",
        "--dex-location=core-oj.jar",
        f"--reference-profile-file={binary}",
    )
    upstream = assert_same_plots(art10, jar, tmp_path, binary)
    write_layout(analyze_layout(jar, text), tmp_path / "text/layout.gnuplot")
    assert plots(tmp_path / "text") == upstream


def test_compact_dex_files_need_what_the_jar_that_they_were_made_from_does(art10, tmp_path):
    """dexlayout cannot read a vdex. The second dex here keeps many strings in the first's data."""
    core, workload = (
        zipfile.Path(art10.root / "framework" / name, "classes.dex").read_bytes()
        for name in ("core-libart.jar", "workload.jar")
    )
    jar = tmp_path / "a.jar"
    jar.write_bytes(builders.jar({"classes.dex": core, "classes2.dex": workload}))
    options = ["--compiler-filter=extract", "--compact-dex-level=fast"]
    art10.run("dex2oat", f"--dex-file={jar}", f"--oat-file={tmp_path}/a.odex", *options)
    both = (analyze_layout(tmp_path / "a.vdex").dex_files, analyze_layout(jar).dex_files)
    for compact, standard in zip(*both, strict=True):
        assert compact.dex.is_compact
        assert len(compact.pages.layout.needs.offsets) == len(standard.pages.layout.needs.offsets)
        for name in ("StringId", "TypeId", "FieldId", "MethodId", "ClassDef", "StringData"):
            needed = standard.pages.by_section[name].needed_bytes
            assert compact.pages.by_section[name].needed_bytes == needed
        (code,) = (section for section in compact.sections if section.name == "CodeItem")
        assert 0.99 < compact.pages.by_section["CodeItem"].needed_bytes / code.bytes <= 1
