"""The adb server. This is the only module that imports adbutils."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from adbutils import AdbClient, AdbConnection
from adbutils.errors import AdbConnectionError, AdbError, AdbTimeout

from pytest_imgdiag.capture.targets.adb.address import ServerAddress
from pytest_imgdiag.capture.targets.adb.link import Deadline, LinkDroppedError, ShellStream
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import printable

# A request's length is four hex digits, and adbutils does not check it.
_MAX_REQUEST_SIZE = 0xFFFF


class _Connection(AdbConnection):  # type: ignore[misc]
    def _safe_connect(self) -> object:
        # adbutils would start a server on this host, whichever address it failed to reach.
        return self._create_socket()


class Server(AdbClient):  # type: ignore[misc]
    """A running adb server. Call it inside ``link_errors``."""

    def __init__(self, address: ServerAddress) -> None:
        super().__init__(*address)
        self.address = address
        self._version: int | None = None

    def make_connection(self, timeout: float | None = None) -> AdbConnection:
        connection = _Connection(*self.address)
        connection.conn.settimeout(timeout)
        return connection

    def ask(self, request: str, deadline: Deadline) -> str:
        with self.make_connection(deadline.next_wait()) as connection:
            _request(connection, request)
            return str(connection.read_string_block())

    def open_shell(self, serial: str, command: str, deadline: Deadline) -> ShellStream:
        self._version = self._version or int(self.ask("host:version", deadline), 16)
        connection = self.device(serial).open_transport(timeout=deadline.next_wait())
        try:
            _request(connection, f"shell,v2:{command}")
        except BaseException:
            connection.close()
            raise
        return ShellStream(connection.conn)

    def server_version(self) -> int | None:
        # adbutils would ask before every command, which doubles the round trips.
        return self._version

    @contextmanager
    def link_errors(self, peer: str, deadline: Deadline) -> Iterator[None]:
        """Turn whatever goes wrong in talking to ``peer`` into the package's own errors."""
        try:
            yield
        except AdbConnectionError as error:
            raise LinkDroppedError(
                f"no adb server answers at {self.address} ({error.__context__}); "
                "run `adb start-server`, or correct the ANDROID_ADB_SERVER_* variables"
            ) from error
        except (TimeoutError, AdbTimeout) as error:
            raise MeasurementError(
                f"timed out waiting for {peer}: {deadline.timeout_cause}"
            ) from error
        except (AdbError, OSError, ValueError) as error:
            raise LinkDroppedError(
                f"lost the connection to {peer}: {printable(str(error))}; "
                "check the cable and `adb devices`"
            ) from error


def _request(connection: AdbConnection, request: str) -> None:
    data = os.fsencode(request)
    if len(data) > _MAX_REQUEST_SIZE:
        raise MeasurementError(f"a request of {len(data):,} bytes is too long for adb")
    connection.conn.sendall(b"%04x%s" % (len(data), data))
    connection.check_okay()
