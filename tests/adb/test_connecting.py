"""Finding the server, the device and root. A scripted server plays the states of a USB device."""

import os
import time

import pytest

from pytest_imgdiag.capture.targets.adb import AdbTarget
from pytest_imgdiag.capture.targets.adb.address import server_address
from pytest_imgdiag.errors import UsageError
from tests.adb.relay import serving
from tests.support.command import imgdiag

WIRELESS = "adb-X (2)._adb-tls-connect._tcp"


def scripted(devices, features="cmd,stat_v2"):
    def handle(connection):
        request = connection.recv(1024)
        reply = features if request.endswith(b":features") else devices
        connection.sendall(f"OKAY{len(reply):04x}{reply}".encode())

    return handle


@pytest.fixture
def refusal(tmp_path):
    """The message of a capture that must fail without leaving a file."""

    def capture(*flags, **variables):
        environment = {**os.environ, **{name: str(value) for name, value in variables.items()}}
        output = tmp_path / "out" / "f.imgsnap"
        done = imgdiag("capture", "--all", *flags, "-o", output, env=environment, timeout=60)
        assert (done.returncode, done.stdout) == (3, "")
        assert not list(tmp_path.glob("out/*"))
        return done.stderr

    return capture


@pytest.mark.parametrize(
    ("variables", "expected"),
    [
        ({}, "127.0.0.1:5037"),
        ({"ANDROID_ADB_SERVER_PORT": "7"}, "127.0.0.1:7"),
        ({"ANDROID_ADB_SERVER_HOST": "lab"}, "lab:5037"),
        ({"ANDROID_ADB_SERVER_ADDRESS": "lab", "ANDROID_ADB_SERVER_HOST": "other"}, "lab:5037"),
        ({"ADB_SERVER_SOCKET": "tcp:8", "ANDROID_ADB_SERVER_PORT": "7"}, "127.0.0.1:8"),
        ({"ADB_SERVER_SOCKET": "tcp:lab:8"}, "lab:8"),
    ],
)
def test_the_address_follows_adbs_variables(monkeypatch, variables, expected):
    monkeypatch.setattr(os, "environ", variables)
    assert str(server_address()) == expected


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("ANDROID_ADB_SERVER_PORT", "five"),
        ("ANDROID_ADB_SERVER_PORT", "70000"),
        ("ANDROID_ADB_SERVER_PORT", ""),
        ("ADB_SERVER_SOCKET", "localfilesystem:socket"),
        ("ADB_SERVER_SOCKET", "tcp:lab"),
    ],
)
def test_a_bad_address_is_refused_by_name(monkeypatch, name, value):
    monkeypatch.setattr(os, "environ", {name: value})
    with pytest.raises(UsageError, match=name):
        server_address()


def test_a_port_that_adbutils_cannot_import_is_a_usage_error():
    done = imgdiag("report", "--adb", "--all", env={**os.environ, "ANDROID_ADB_SERVER_PORT": "x"})
    assert done.returncode == 2


def test_without_a_server_none_is_started(refusal, tmp_path):
    stub = tmp_path / "adb"
    stub.write_text('#!/bin/sh\ntouch "$0.ran"\n')
    stub.chmod(0o755)
    message = refusal("--adb", ADBUTILS_ADB_PATH=stub)
    assert f"no adb server answers at 127.0.0.1:{os.environ['ANDROID_ADB_SERVER_PORT']}" in message
    assert "adb start-server" in message
    assert not (tmp_path / "adb.ran").exists()


@pytest.mark.parametrize(
    ("handle", "expected"),
    [
        (scripted(""), ["no device is attached"]),
        (scripted("A\tunauthorized\n"), ["A: unauthorized; accept the USB debugging prompt"]),
        (scripted("A\toffline\n"), ["A: offline; run `adb reconnect offline`"]),
        (
            scripted("A\tno permissions (user in plugdev group); see [x]\nB\trecovery\n"),
            ["A: no permissions (user in plugdev group)", "udev", "B: recovery; boot it"],
        ),
        (scripted(f"A\tunauthorized\n{WIRELESS}\tdevice\n"), [f"{WIRELESS} lacks adb's shell"]),
        (lambda connection: time.sleep(5), ["timed out waiting for the adb server at 127.0.0.1:"]),
        (lambda connection: connection.sendall(b"HTTP/1.1 400"), ["the adb server at 127.0.0.1:"]),
    ],
    ids=["none", "unauthorized", "offline", "no-permissions", "no-v2", "silent", "not-adb"],
)
def test_an_unusable_server_or_device_is_explained(refusal, handle, expected):
    with serving(handle) as port:
        message = refusal("--adb", "--timeout=1", ANDROID_ADB_SERVER_PORT=port)
    assert [part for part in expected if part not in message] == [], message


def test_a_named_device_is_never_replaced_by_another(refusal):
    with serving(scripted("A\tdevice\nB\toffline\n")) as port:
        server = {"ANDROID_ADB_SERVER_PORT": port}
        assert "device C is not found" in refusal("--adb", ANDROID_SERIAL="C", **server)
        assert "device B is not usable" in refusal("--serial=B", ANDROID_SERIAL="A", **server)


def test_two_devices_need_a_serial(sandbox, debian, android, refusal):
    message = refusal("--adb")
    assert "more than one device is attached; choose one with --serial" in message
    assert f"{debian}: ready" in message
    assert f"{android}: ready" in message


def test_each_route_to_root_is_found(sandbox, android, magisk):
    su = '[ "$1" = 0 ] || { echo "su: invalid uid/gid \'$1\'" >&2; exit 1; }; shift; $AS_ROOT "$@"'
    aosp = sandbox.android_device(as_root=False, su=su)
    routes = [AdbTarget(serial).root_route for serial in (android, aosp, magisk)]
    assert routes == ["none", "su 0 sh -c", "su -c"]


def test_su_can_be_named(sandbox, refusal):
    serial = sandbox.android_device(as_root=False, sudo='$AS_ROOT "$@"')
    assert AdbTarget(serial, su="sudo").root_route == "sudo sh -c"
    assert AdbTarget(serial, su="sudo sh -c").root_route == "sudo sh -c"
    assert "su -c" not in refusal("--serial", serial, "--su=none")


@pytest.mark.parametrize(
    ("scripts", "expected"),
    [
        ({}, "adb shell: runs as uid 2000, not as root"),
        ({"su": 'read password || { echo "Permission denied" >&2; exit 1; }'}, "Permission denied"),
        ({"su": '$AS_ROOT sh -c "$2" >/dev/null'}, "su -c: no output"),
        ({"su": '$AS_ROOT sh -c "$2" | $BUSYBOX sed "s/$/\\r/"'}, "rewrites line ends"),
    ],
    ids=["no-su", "refused", "loses-output", "crlf"],
)
def test_without_sound_root_nothing_is_captured(sandbox, refusal, scripts, expected):
    message = refusal("--serial", sandbox.android_device(as_root=False, **scripts))
    assert "adb root" in message
    assert expected in message
