import os
import shutil

import pytest

from tests.adb.debian_packages import unpacked_packages
from tests.adb.relay import Relay, serving
from tests.adb.sandbox import SERVER_PORT, TAKES_READER, Sandbox, wait_until


@pytest.fixture(scope="session")
def idle_sandbox(test_data):
    if os.geteuid() != 0:
        pytest.skip("confining adbd needs root")
    if not shutil.which("apt-get"):
        pytest.skip("adb and adbd are fetched from Debian")
    with Sandbox(unpacked_packages()) as sandbox:
        sandbox.start()
        yield sandbox


@pytest.fixture
def sandbox(idle_sandbox, monkeypatch):
    """For this test, adb clients are on the sandbox's loopback and use its server."""
    with idle_sandbox.network():
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(SERVER_PORT))
        yield idle_sandbox


@pytest.fixture
def relay(sandbox, monkeypatch):
    relay = Relay(SERVER_PORT)
    with serving(relay.handle) as port:
        monkeypatch.setenv("ANDROID_ADB_SERVER_PORT", str(port))
        yield relay
        relay.closed.set()


@pytest.fixture(scope="session")
def debian(idle_sandbox):
    return idle_sandbox.debian_device()


@pytest.fixture(scope="session")
def android(idle_sandbox):
    return idle_sandbox.android_device()


@pytest.fixture(scope="session")
def magisk(idle_sandbox):
    """Like some builds of Magisk, its su passes no input on."""
    usage = '[ "$1" = -c ] || { echo "su: bad usage" >&2; exit 1; }'
    su = f'{usage}; exec $AS_ROOT sh -c "$2" </dev/null'
    return idle_sandbox.android_device(as_root=False, su=su, **TAKES_READER)


@pytest.fixture(params=["debian", "android", "magisk"])
def serial(request, sandbox):
    """Each kind of working device in turn."""
    return request.getfixturevalue(request.param)


@pytest.fixture(scope="module")
def still_zygote(idle_sandbox, art14):
    """A zygote and three children, stopped so that every capture of them is the same."""
    with idle_sandbox.zygote(art14, "idle", "ordinary", "text,known") as zygote:
        pids = [zygote.pid, *zygote.children]
        idle_sandbox.signal("STOP", *pids)
        wait_until(lambda: all(map(idle_sandbox.is_stopped, pids)))
        yield zygote


@pytest.fixture
def sleeper(sandbox):
    """The pid of a process that does nothing."""
    with sandbox.process("sleep", "600") as (pid, _):
        wait_until(lambda: (sandbox.proc(pid) / "comm").read_text() == "sleep\n")
        yield pid
