import json
import struct
from xml.etree import ElementTree

import pytest
from click.testing import CliRunner
from matplotlib.image import imread

from pytest_imgdiag.cli.main import main
from tests.dex.builders import CODE_AT, dex_container, jar, patched, tiny_dex, vdex_027
from tests.support.command import imgdiag, imgdiag_json

DEX = tiny_dex()


@pytest.fixture
def dex(tmp_path, monkeypatch):
    """Runs ``imgdiag dex`` in a folder that holds a.dex and the multidex two.jar."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.dex").write_bytes(DEX)
    (tmp_path / "two.jar").write_bytes(jar({"classes.dex": DEX, "classes2.dex": DEX}))
    return lambda *arguments: CliRunner().invoke(main, ["dex", *arguments], catch_exceptions=False)


def by_name(dex_file):
    return {section["name"]: section for section in dex_file["sections"]}


def with_stated_size(archive, size):
    return patched(archive, archive.index(b"PK\1\2") + 24, size)


def test_sections_as_json(dex):
    (found,) = imgdiag_json("dex", "sections", "a.dex", "--page-size", 1024)["dex_files"]
    assert (found["name"], found["size"]) == ("classes.dex", len(DEX))
    assert by_name(found)["StringData"] == {
        "name": "StringData",
        "offset": 228,
        "items": 8,
        "bytes": CODE_AT - 228,
        "pages": 4,
        "share": round((CODE_AT - 228) / len(DEX), 4),
    }


def test_sections_as_text(dex):
    rows = [line.split() for line in dex("sections", "a.dex").stdout.splitlines()]
    assert ["CodeItem", "4,096", "1", "24", "1", "0.6%"] in rows


def test_members_of_a_dex_container_count_offsets_from_its_start(dex, tmp_path):
    (tmp_path / "c.dex").write_bytes(dex_container())
    first, second = json.loads(dex("layout", "c.dex", "--format=json").stdout)["dex_files"]
    assert first["size"] == second["size"] == len(dex_container()) // 2
    assert by_name(second)["CodeItem"]["offset"] == first["size"] + CODE_AT
    assert first["needed_bytes"] == second["needed_bytes"]


def test_the_layout_as_json(dex, tmp_path):
    assert "1 class and 1 method touch 2 pages" in dex("layout", "a.dex", "-o", "out.json").stdout
    (found,) = json.loads((tmp_path / "out.json").read_text())["dex_files"]
    assert (found["touched_pages"], found["fewest_pages"]) == (2, 1)
    assert by_name(found)["CodeItem"]["needed_bytes"] == 22
    (greeter,) = found["classes"]
    assert greeter["name"] == "Greeter"
    assert {"page": 1, "pages": 1, "section": "CodeItem"} in greeter["marks"]


def test_a_larger_page_holds_everything(dex):
    assert "touch 1 page of 16 KiB" in dex("layout", "a.dex", "--page-size", "16384").stdout


def test_a_png_for_each_dex_shows_the_code_on_its_page(dex, tmp_path):
    assert dex("layout", "two.jar", "-o", "out.PNG").exit_code == 0
    assert sorted(path.name for path in tmp_path.glob("out*")) == ["out.PNG", "out2.PNG"]
    pixels = (imread(tmp_path / "out2.PNG")[500, :, :3] * 255).round().tolist()
    assert len(pixels) == 1920
    assert pixels.index([0xD5, 0x5E, 0]) == pytest.approx(90 + 1600 / 2, abs=2)


def test_an_svg_has_its_title_ticks_and_legend_as_text(dex, tmp_path):
    (tmp_path / "a.dex").rename("<$a_$>.dex")
    dex("layout", "<$a_$>.dex", "-o", "out.svg")
    texts = {element.text for element in ElementTree.parse("out.svg").iterfind(".//{*}text")}
    assert {"<$a_$>.dex", "CodeItem", "CodeItem  1 / 1"} <= texts


def test_a_file_name_cannot_become_a_gnuplot_command(dex, tmp_path):
    dex("layout", "a.dex", "-o", '`id`".gnuplot')
    assert 'set output "_id__.png"' in (tmp_path / '`id`".gnuplot').read_text().splitlines()


def test_pictures_ask_for_matplotlib(dex, monkeypatch):
    monkeypatch.setattr("pytest_imgdiag.tools.dex.layout_file.find_spec", lambda name: None)
    result = dex("layout", "a.dex", "-o", "out.png")
    assert result.exit_code == 2
    assert "pytest-imgdiag[plot]" in result.stderr


def test_a_dex_that_fails_its_checksum_is_laid_out_with_a_warning(dex, tmp_path):
    (tmp_path / "a.dex").write_bytes(patched(DEX, 8, 0))
    result = dex("layout", "a.dex")
    assert result.exit_code == 0
    assert "a.dex fails its checksum" in result.stderr


def test_a_profile_for_another_dex_is_refused(art10, test_data, tmp_path):
    profile = test_data / "recordings-14/profiles/core-015.prof"
    jar_path = art10.root / "framework/core-oj.jar"
    done = imgdiag("dex", "layout", jar_path, "--profile", profile, "-o", tmp_path / "out.json")
    assert done.returncode == 2
    assert "has checksum 1fdef338, and the profile has 0bc72ad9 (core-oj.jar)" in done.stderr
    assert not (tmp_path / "out.json").exists()


@pytest.mark.parametrize("subcommand", ["sections", "layout"])
@pytest.mark.parametrize(
    ("data", "message"),
    [
        (DEX[:-100], "is truncated"),
        (patched(DEX, 52, 1 << 31), "map list lies outside the file"),
        (patched(DEX, 60, 1 << 31), "string_ids lie outside the file"),
        (patched(DEX, 112, 1 << 31), "string_data_off values points outside the file"),
        (patched(DEX, 212, 1 << 31), "class_data_off values points outside the file"),
        (patched(DEX, len(DEX) - 16, 1 << 31), "ClassData section lies outside the file"),
        (with_stated_size(jar({"classes.dex": DEX}), 1 << 31), "past the limit of 128 MiB"),
        (with_stated_size(jar({"classes.dex": bytes(1 << 20)}), 200), "the stated 200 bytes"),
        (jar({"README": "no code"}), "holds no dex file: it has no classes.dex"),
        (vdex_027(b"", 1), "holds no dex file: give the jar"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files(dex, tmp_path, subcommand, data, message):
    (tmp_path / "bad").write_bytes(data)
    result = dex(subcommand, "bad")
    assert (result.exit_code, result.stdout) == (2, "")
    assert result.stderr.startswith("imgdiag: error: bad")
    assert message in result.stderr


def test_code_that_runs_past_the_end(dex, tmp_path):
    assert struct.unpack_from("<I", DEX, CODE_AT + 12) == (3,)
    (tmp_path / "bad").write_bytes(patched(DEX, CODE_AT + 12, 1 << 30))
    assert "the code of a method runs outside the file" in dex("layout", "bad").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["layout", "a.dex", "-o", "out.pdf"], "end its name in .png, .svg, .json or .gnuplot"),
        (["sections", "a.dex", "--page-size", "0"], "must be a power of two"),
        (["sections", "missing.dex"], "cannot read missing.dex"),
    ],
)
def test_bad_usage(dex, arguments, message):
    result = dex(*arguments)
    assert result.exit_code == 2
    assert message in result.stderr
