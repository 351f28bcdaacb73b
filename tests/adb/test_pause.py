"""Whatever happens to the host or the link, no process is left stopped."""

import signal
import subprocess
import sys
import time

import pytest

from pytest_imgdiag.capture.targets.adb import AdbTarget, link, pause
from pytest_imgdiag.errors import MeasurementError
from tests.adb.sandbox import wait_until

KEEPER = b"resumed by"
PAUSES = """
import sys
from pytest_imgdiag.capture.targets.adb import AdbTarget
with AdbTarget(sys.argv[1]).paused([int(sys.argv[2])]):
    print("paused", flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def short_lease(monkeypatch):
    monkeypatch.setattr(pause, "LEASE_SECONDS", 2)


def test_processes_stop_for_the_block(serial, sandbox, sleeper):
    with AdbTarget(serial).paused([999999, sleeper]):
        assert sandbox.is_stopped(sleeper)
    assert not sandbox.is_stopped(sleeper)


def test_a_pause_outlasts_its_lease(sandbox, android, sleeper, short_lease):
    with AdbTarget(android).paused([sleeper]):
        time.sleep(pause.LEASE_SECONDS + 1.2)
        assert sandbox.is_stopped(sleeper)


def test_a_refused_signal_does_not_pass_for_a_pause(sandbox, sleeper):
    su = 'case $2 in *STOP*) exec sh -c "$2";; *) exec $AS_ROOT sh -c "$2";; esac'
    target = AdbTarget(sandbox.android_device(as_root=False, su=su), su="su -c")
    refusal = pytest.raises(MeasurementError, match=r"could not stop .*not permitted")
    with refusal, target.paused([sleeper]):
        pass


def test_a_process_that_was_stopped_stays_stopped(sandbox, android, sleeper):
    target = AdbTarget(android)
    target.signal([999999, sleeper], "STOP")
    wait_until(lambda: sandbox.is_stopped(sleeper))
    with target.paused([sleeper]):
        pass
    assert sandbox.is_stopped(sleeper)


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "killed"])
def test_processes_resume_when_the_host_ends(serial, sandbox, sleeper, ending):
    command = ["env", "--default-signal=INT", sys.executable, "-c", PAUSES, serial, str(sleeper)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        assert host.stdout.readline() == b"paused\n"
        assert sandbox.is_stopped(sleeper)
        host.send_signal(ending)
        assert host.wait() == -ending
    wait_until(lambda: not sandbox.is_stopped(sleeper) and not sandbox.pids_running(KEEPER))


def test_a_pause_that_ends_with_its_link_is_an_error(sandbox, sleeper):
    serial = sandbox.android_device()

    def lose_the_link():
        with AdbTarget(serial).paused([sleeper]):
            sandbox.ask_server(f"host:disconnect:{serial}")
            wait_until(lambda: not sandbox.is_stopped(sleeper))

    with pytest.raises(MeasurementError, match="may have run during the capture"):
        lose_the_link()


@pytest.mark.parametrize("serial", ["debian", "magisk"], indirect=True)
def test_processes_resume_when_the_link_goes_silent(
    serial, sandbox, relay, sleeper, short_lease, monkeypatch
):
    monkeypatch.setattr(link, "_MAX_SILENCE_SECONDS", 2)
    target = AdbTarget(serial)

    def stall():
        with target.paused([sleeper]):
            relay.fault = lambda _: relay.STALL
            target.read_process_table()

    with pytest.raises(MeasurementError, match="stalled for 2 s"):
        stall()
    assert not sandbox.is_stopped(sleeper)


def test_processes_resume_when_the_keeper_is_killed(sandbox, android, sleeper):
    def kill_the_keeper():
        with AdbTarget(android).paused([sleeper]):
            sandbox.signal("KILL", *sandbox.pids_running(KEEPER))

    with pytest.raises(MeasurementError, match="may have run"):
        kill_the_keeper()
    assert not sandbox.is_stopped(sleeper)
