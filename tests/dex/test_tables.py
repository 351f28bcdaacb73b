"""An excerpt of a file gives the names that the whole file does."""

import io
import random
import zipfile

import pytest

from pytest_imgdiag.dex.containers import read_dex_files
from pytest_imgdiag.dex.excerpt import BLOCK_SIZE, Excerpt
from pytest_imgdiag.dex.tables import fetch_headers, fetch_tables
from pytest_imgdiag.errors import BadFileError


def excerpt_of(data):
    """The file with only its tables, and the number of bytes that were fetched."""
    fetched = []

    def read_runs(runs):
        fetched.append(b"".join(data[at * BLOCK_SIZE :][: n * BLOCK_SIZE] for at, n in runs))
        return fetched[-1]

    excerpt = Excerpt(len(data), read_runs)
    fetch_tables(excerpt, fetch_headers(excerpt, "f"))
    copy = Excerpt(len(data), None)
    copy.restore(excerpt.to_bytes())
    return copy.buffer[:], sum(map(len, fetched))


def names_in(data):
    return [(dex.location_checksum, dex.names.to_bytes()) for dex in read_dex_files(data, "f")]


def apk_of(dex, compression):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as apk:
        for name in ("classes.dex", "classes2.dex"):
            apk.writestr(f"assets/before-{name}", random.Random(0).randbytes(1 << 20))
            apk.writestr(name, dex, compression)
    return stream.getvalue()


@pytest.fixture(scope="module")
def large_dex(test_data):
    """A real dex with its bytecode."""
    files = (path for path in (test_data / "host-art-14").rglob("*.jar") if path.is_file())
    found = (dex for path in files for dex in read_dex_files(path.read_bytes(), "f"))
    dex = max(found, key=lambda dex: dex.header.file_size)
    return dex.buffer[dex.begin : dex.end]


@pytest.mark.parametrize("suffix", ["vdex", "jar", "dex"])
def test_real_files_keep_their_names(test_data, suffix):
    by_folder = {
        path.parent: path
        for path in sorted(test_data.rglob(f"*.{suffix}"), key=lambda path: path.stat().st_size)
        if 1000 < path.stat().st_size < 3 << 20
    }
    assert by_folder
    for path in by_folder.values():
        data = path.read_bytes()
        assert names_in(excerpt_of(data)[0]) == names_in(data), path


@pytest.mark.parametrize("compression", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_an_apk_costs_less_than_half_its_dex_files(large_dex, compression):
    apk = apk_of(large_dex, compression)
    excerpt, fetched = excerpt_of(apk)
    assert names_in(excerpt) == names_in(apk)
    assert fetched < len(large_dex)


def test_a_damaged_file_is_refused_or_gives_the_same_names(test_data):
    dex = min((test_data / "samples").rglob("*.dex"), key=lambda path: path.stat().st_size)
    apk, rng = apk_of(dex.read_bytes(), zipfile.ZIP_STORED), random.Random(1)
    refused = 0
    for _ in range(60):
        damaged = bytearray(apk)
        for _ in range(3):
            damaged[-rng.randrange(1, 260 + dex.stat().st_size)] = rng.randrange(256)
        try:
            names = names_in(excerpt_of(bytes(damaged))[0])
        except BadFileError:
            refused += 1
        else:
            assert names == names_in(bytes(damaged))
    assert 0 < refused < 60
