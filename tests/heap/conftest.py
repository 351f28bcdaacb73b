import shutil
from pathlib import Path
from typing import NamedTuple

import pytest

from pytest_imgdiag import Heap, load_heap
from pytest_imgdiag.heap.art_graph import image_graph
from tests.support.bundled import bundled_image
from tests.support.command import imgdiag

JAVA = Path(__file__).parent / "java"
SETUPS = ("art14", "art10", "art14-cmc", "art14-lz4-app-image")


class Known(NamedTuple):
    """One stopped child of a zygote that holds java/Known.java's graph, captured and dumped."""

    snapshot: Path
    dump: Path
    captured: Heap
    dumped: Heap


@pytest.fixture(scope="session")
def jdk():
    if not all(map(shutil.which, ("javac", "jmap"))):
        pytest.skip("needs a JDK")


@pytest.fixture(scope="session")
def known_jar(jdk, art14, tmp_path_factory):
    jar = tmp_path_factory.mktemp("known") / "known.jar"
    art14.run("make-dex", jar, JAVA / "Known.java", JAVA / "OnArt.java")
    return jar


@pytest.fixture(scope="session")
def start_known(request, known_jar, tmp_path_factory):
    """Runs each set-up at most once."""
    made = {}

    def start(setup):
        if setup not in made:
            art = request.getfixturevalue(setup.partition("-")[0])
            made[setup] = _capture(art, setup, known_jar, tmp_path_factory.mktemp(setup))
        return made[setup]

    return start


@pytest.fixture(params=SETUPS)
def each_known(request, start_known):
    return start_known(request.param)


@pytest.fixture
def known(start_known):
    return start_known("art14")


@pytest.fixture(scope="session")
def image_heap():
    return Heap(image_graph(bundled_image(), "boot.art"))


def _capture(art, setup, jar, folder):
    snapshot, dump = folder / "known.imgsnap", folder / "known.hprof"
    # The JIT's thread starts at its own pace, and could allocate its Thread after the dump.
    flags, image = [f"-Ddump={dump}", "-Xusejit:false"], ""
    if setup.endswith("cmc"):
        image = folder / "image"
        art.run("make-boot-image", image, "--runtime-arg", "-Xgc:CMC")
        flags.append("-Xgc:CMC")
    if setup.endswith("app-image"):
        image, jar = "lz4", shutil.copy(jar, folder)
        art.run("make-app-image", jar, image=image)
    with art.zygote(*flags, "OnArt", image=image, classpath=jar) as zygote:
        zygote.stop()
        done = imgdiag("capture", "--pid", zygote.children[0], "--heap", "-o", snapshot)
    assert done.returncode == 0, done.stderr
    return Known(snapshot, dump, load_heap(snapshot), load_heap(dump))
