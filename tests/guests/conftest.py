"""Each guest boots once, for all its tests. A test leaves no process behind in it."""

import os
import shutil

import pytest

from tests.support.guests.guest import PYTHON, booted


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        for guest in {"booted_amd64", "booted_arm64"}.intersection(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group(guest))


@pytest.fixture(scope="session")
def can_boot(test_data):
    if os.geteuid() != 0:
        pytest.skip("confining adbd needs root")
    for program in ("apt-get", "qemu-system-x86_64", "qemu-system-aarch64"):
        if not shutil.which(program):
            pytest.skip(f"the guests need {program}")


@pytest.fixture(scope="session")
def firmware16(test_data):
    """The only set that is aligned to 16 KiB."""
    return test_data / "firmware/16-nuwa-arm64"


@pytest.fixture(scope="session")
def booted_amd64(can_boot, art14):
    with booted("amd64", PYTHON, [art14.root]) as guest:
        yield guest


@pytest.fixture(scope="session")
def booted_arm64(can_boot, firmware16):
    with booted("arm64", [*PYTHON, "linux-perf"], [firmware16]) as guest:
        yield guest


@pytest.fixture
def amd64(booted_amd64, monkeypatch):
    """The guest that runs ART 14, as this test's only adb device."""
    with booted_amd64.attached(monkeypatch) as guest:
        yield guest


@pytest.fixture
def arm64(booted_arm64, monkeypatch):
    """The guest with 16 KiB pages, as this test's only adb device."""
    with booted_arm64.attached(monkeypatch) as guest:
        yield guest
