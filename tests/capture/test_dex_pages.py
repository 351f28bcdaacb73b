import json
import subprocess
import sys
import zipfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_imgdiag.capture.dex_pages import DexPageReader
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.errors import BadFileError
from pytest_imgdiag.snapshot.dex_pages import dex_pages_of
from tests.dex.builders import jar, tiny_dex
from tests.support.command import imgdiag, imgdiag_json
from tests.support.residency import without_eviction

# Maps each FILE:LENGTH, makes its second page alone resident, and waits.
MAPPER = """
import mmap, sys
kept = []
for argument in sys.argv[1:]:
    path, length = argument.rsplit(":", 1)
    with open(path, "rb") as file:
        kept.append(mmap.mmap(file.fileno(), int(length), access=mmap.ACCESS_READ))
    kept[-1][:]
    kept[-1].madvise(mmap.MADV_DONTNEED, 0, 4096)
print(flush=True)
sys.stdin.read()
"""


def test_only_mapped_and_stored_dex_files_are_reported(tmp_path):
    target = LocalTarget()
    if target.info.page_size != 4096:
        pytest.skip("the dex is laid out for pages of 4 KiB")
    stored = jar({"classes.dex": tiny_dex()}, zipfile.ZIP_STORED)
    files = {
        "whole.jar": (stored, 0),
        "resources.apk": (stored, 100),
        "deflated.jar": (jar({"classes.dex": tiny_dex()}), 0),
        "damaged.dex": (tiny_dex()[:-9], 0),
    }
    for name, (content, _) in files.items():
        (tmp_path / name).write_bytes(content)
    arguments = [f"{tmp_path / name}:{length}" for name, (_, length) in files.items()]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", MAPPER, *arguments], **pipes) as mapper:
        mapper.stdout.readline()
        process = SimpleNamespace(pid=mapper.pid, extras={})
        DexPageReader(target).add_to(process)

    (dex,), (warning,) = dex_pages_of(process)
    assert Path(dex.file).name == "whole.jar"
    assert (dex.resident_page_count, dex.page_count) == (1, 2)
    residency = {section.name: section.residency for section in dex.sections}
    assert (residency["ClassDef"], residency["StringData"], residency["CodeItem"]) == (
        "0",
        "01",
        "1",
    )
    assert "damaged.dex is truncated" in warning
    assert b"top secret" not in process.extras["dex_pages"]


def test_a_live_process_agrees_with_smaps_and_with_its_snapshot(art, running, tmp_path):
    zygote = running(art.zygote("ordinary"))
    zygote.stop()
    (child,) = zygote.children
    snapshot = tmp_path / "a.imgsnap"

    def capture_and_read():
        assert imgdiag("capture", "--pid", child, "--dex-pages", "-o", snapshot).returncode == 0
        return imgdiag_json("dex", "resident", "--pid", child)

    live, smaps = without_eviction(Path(f"/proc/{child}"), capture_and_read)
    (process,) = live["processes"]
    core = max(process["dex_files"], key=lambda dex: dex["pages"])
    assert Path(core["file"]).name == {10: "boot.vdex", 14: "core-oj.jar"}[art.release]
    assert 0 < core["resident_pages"] < core["pages"]
    # A vdex also holds quickening data and verifier results, after its dex.
    outside = -(-Path(core["file"]).stat().st_size // 4096) - core["pages"]
    in_smaps = smaps[core["file"]]
    assert in_smaps - (outside if art.release == 10 else 0) <= core["resident_pages"] <= in_smaps

    assert imgdiag_json("dex", "resident", "--snapshot", snapshot) == live
    text = imgdiag("dex", "resident", "--snapshot", snapshot).stdout
    assert f"{core['resident_pages']:,} of {core['pages']:,} pages resident" in text


def test_a_snapshot_without_dex_pages_says_how_to_get_them(art14, running, tmp_path):
    workload, snapshot = running(art14.workload("idle")), tmp_path / "a.imgsnap"
    imgdiag("capture", "--pid", workload.pid, "-o", snapshot)
    done = imgdiag("dex", "resident", "--snapshot", snapshot)
    assert done.returncode == 3
    assert "--dex-pages" in done.stderr


@pytest.mark.parametrize(
    ("stored", "message"),
    [
        ([], "damaged"),
        ({"version": 2}, "upgrade"),
        (
            {"version": 1, "dex_files": [["f", "n", [["Header", "0", "1"]]]], "warnings": []},
            "damaged",
        ),
        ({"version": 1, "dex_files": [["f", "n", [["Header", 0, ""]]]], "warnings": []}, "damaged"),
    ],
)
def test_bad_dex_pages_in_a_snapshot(stored, message):
    with pytest.raises(BadFileError, match=message):
        dex_pages_of(SimpleNamespace(pid=1, extras={"dex_pages": json.dumps(stored).encode()}))
