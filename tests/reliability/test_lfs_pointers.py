"""A clone made without Git LFS has a short text in place of each large file."""

import shutil

import pytest
from click.testing import CliRunner

from pytest_imgdiag import BadFileError, load_heap
from pytest_imgdiag.art.loading.image_files import open_image
from pytest_imgdiag.cli.main import main
from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.dex.builders import jar, tiny_dex

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'5e' * 32}\nsize 12345\n"


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
@pytest.mark.parametrize(
    "line",
    [
        "inspect pointer",
        "inspect tree",
        "heap histogram --hprof pointer",
        "heap histogram --image pointer",
        "report --snapshot pointer",
        "compare pointer a.imgsnap",
        "dex sections pointer",
        "dex layout a.dex --profile pointer",
        "dex sections classes.dex.zip",
        "dex sections base.apk.zip",
        "dex layout a.dex --profile baseline-prof.txt.zip",
        "advise --snapshot a.imgsnap --denylist pointer",
        "dirty-list --snapshot a.imgsnap --base-image pointer",
        "check --snapshot a.imgsnap --thresholds pointer",
    ],
)
def test_every_command_names_a_pointer(tmp_path, monkeypatch, line, line_end):
    monkeypatch.chdir(tmp_path)
    shutil.copy(SNAPSHOT, "a.imgsnap")
    (tmp_path / "a.dex").write_bytes(tiny_dex())
    (tmp_path / "tree/arm64").mkdir(parents=True)
    for name in ("pointer", "tree/arm64/boot.art"):
        (tmp_path / name).write_text(POINTER, newline=line_end)
    for name in ("classes.dex", "base.apk", "baseline-prof.txt"):
        (tmp_path / f"{name}.zip").write_bytes(jar({name: (tmp_path / "pointer").read_bytes()}))
    done = CliRunner().invoke(main, line.split())
    assert done.exit_code == 2
    assert "is a Git LFS pointer" in done.stderr


def test_the_library_names_a_pointer(tmp_path):
    (tmp_path / "a.hprof").write_text(POINTER)
    with pytest.raises(BadFileError, match=r"a\.hprof is a Git LFS pointer"):
        load_heap(tmp_path / "a.hprof")


def test_a_jar_that_is_a_pointer_is_named_unless_the_sysroot_has_it(art14, tmp_path):
    ignored = shutil.ignore_patterns("lz4", "app", "*.oat")
    tree = shutil.copytree(art14.root / "framework", tmp_path / "framework", ignore=ignored)
    (tree / "fixture.jar").write_text(POINTER)
    with pytest.raises(BadFileError, match=r"fixture\.jar is a Git LFS pointer"):
        open_image(tree)
    assert open_image(tree, art14.root / "framework").missing_dex_files == ()
