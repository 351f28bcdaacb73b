"""A file's first bytes tell its kind, whatever its name and size."""

import shutil
import tracemalloc

import pytest
from click.testing import CliRunner

from pytest_imgdiag import ImgdiagError, load_heap
from pytest_imgdiag.cli.main import main
from pytest_imgdiag.dex import profiles
from pytest_imgdiag.files import read_file
from pytest_imgdiag.tools.demo import SNAPSHOT

LITTLE = 100 << 20


@pytest.fixture
def peak(tmp_path, monkeypatch):
    """The most memory that was in use, beside a sparse file that is within every limit."""
    monkeypatch.chdir(tmp_path)
    with open("large", "wb") as stream:
        stream.truncate(1000 << 20)
    (tmp_path / "empty").touch()
    tracemalloc.start()
    yield lambda: tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("heap histogram --hprof large", "not an HPROF"),
        ("heap histogram --hprof /dev/zero", "not an HPROF"),
        ("heap histogram --image large", "not an ART image"),
        ("report --snapshot large", "not a snapshot"),
        ("report --snapshot empty", "not a snapshot"),
        ("compare large large", "neither a snapshot nor"),
        ("inspect large", "not an ART image"),
        ("dex sections large", "not a dex"),
    ],
)
def test_a_file_of_another_kind_is_not_read_whole(peak, line, message):
    done = CliRunner().invoke(main, line.split())
    assert done.exit_code == 2
    assert message in done.stderr
    assert peak() < LITTLE


def test_a_large_file_is_no_profile(peak):
    with pytest.raises(ImgdiagError, match="past the limit"):
        profiles.select("large", [], [])
    assert peak() < LITTLE


def test_a_file_without_a_size_reserves_no_memory(peak):
    assert read_file("empty", limit=1 << 30) == b""
    assert peak() < LITTLE


def test_content_beats_the_name(tmp_path):
    snapshot = shutil.copy(SNAPSHOT, tmp_path / "x.hprof.imgsnap")
    with pytest.raises(ImgdiagError, match="2 are selected"):
        load_heap(snapshot)
    report = str(tmp_path / "report.imgsnap")
    CliRunner().invoke(main, ["report", f"--snapshot={snapshot}", "--format=json", "-o", report])
    assert CliRunner().invoke(main, ["compare", report, str(snapshot)]).exit_code == 0
