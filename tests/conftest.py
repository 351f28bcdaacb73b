import compileall
import os
import socket
from contextlib import ExitStack
from pathlib import Path

import pytest
from hypothesis import settings

import pytest_imgdiag
from tests.support.apps import Apps
from tests.support.data_folder import data_folder_or_skip
from tests.support.host_art import HostArt
from tests.support.phone import build_phone

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def no_outside_adb(tmp_path_factory):
    """No test starts an adb server, reaches this machine's, or fills the user's cache."""
    with socket.socket() as refusing, pytest.MonkeyPatch.context() as patch:
        # Bound and never listening, so that nobody else can take the port.
        refusing.bind(("127.0.0.1", 0))
        for name in list(os.environ):
            if name.startswith(("ANDROID_ADB_SERVER_", "ADB_SERVER_SOCKET", "ANDROID_SERIAL")):
                patch.delenv(name)
        patch.setenv("ANDROID_ADB_SERVER_PORT", str(refusing.getsockname()[1]))
        patch.setenv("ADBUTILS_ADB_PATH", "false")
        patch.setenv("IMGDIAG_CACHE_DIR", str(tmp_path_factory.mktemp("imgdiag-cache")))
        yield


@pytest.fixture(scope="session", autouse=True)
def compiled_package():
    """Under PYTHONDONTWRITEBYTECODE, each of the hundreds of commands would compile it again."""
    compileall.compile_dir(Path(pytest_imgdiag.__file__).parent, quiet=2)


@pytest.fixture(scope="session")
def test_data():
    """The folder of real runtimes, recordings, firmware and samples."""
    return data_folder_or_skip()


@pytest.fixture(scope="session")
def art14(test_data):
    return HostArt(test_data / "host-art-14")


@pytest.fixture(scope="session")
def art10(test_data):
    return HostArt(test_data / "host-art-10")


@pytest.fixture(scope="session", params=["art14", "art10"])
def art(request):
    """Each host runtime in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="session")
def apps14(art14, tmp_path_factory):
    return Apps(art14, tmp_path_factory.mktemp("apps14"))


@pytest.fixture(scope="session")
def apps10(art10, tmp_path_factory):
    return Apps(art10, tmp_path_factory.mktemp("apps10"))


@pytest.fixture(scope="session")
def phone_jar(art14, tmp_path_factory):
    return build_phone(art14, tmp_path_factory.mktemp("phone"))


@pytest.fixture
def running():
    """``running(art.zygote(...))`` keeps a process alive until the test ends."""
    with ExitStack() as stack:
        yield stack.enter_context


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything that the tests need, so there a skip would hide a test that never ran."""
    report = yield
    if report.skipped and os.environ.get("IMGDIAG_FORBID_SKIPS"):
        report.outcome, report.longrepr = "failed", f"must not skip here: {report.longrepr}"
    return report
