"""A lease that this host renews, and that the device itself ends when the renewals stop.

adbd answers a closed connection with SIGHUP and the end of input. A link that has merely gone
silent gives neither, hence the timeout.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from threading import Event, Thread

from pytest_imgdiag.capture.targets.adb.device import Device
from pytest_imgdiag.capture.targets.adb.link import Deadline, ShellStream
from pytest_imgdiag.errors import MeasurementError

_RENEWAL_SECONDS = 0.5
_RENEW, _RELEASE = "+", "x"

# Android's shell is mksh; that of adbd on Linux may have no `read -t`.
_WAIT = """if [ "$KSH_VERSION" ]; then next() {{ read -t {seconds} c; }}
else next() {{ c=$(timeout -s KILL {seconds} sh -c 'read c; echo "$c"'); }}
fi
while c=; next; [ "$c" = {renew} ]; do :; done"""


def wait_for_end(seconds: int) -> str:
    """A keeper's commands that last as long as the lease. They need the stream's own input."""
    return _WAIT.format(seconds=seconds, renew=_RENEW)


def renew(keeper: ShellStream) -> None:
    keeper.write(f"{_RENEW}\n".encode())


@contextmanager
def renewing(keeper: ShellStream) -> Iterator[None]:
    ended = Event()

    def keep_renewing() -> None:
        # A broken link shows when the lease is released.
        with suppress(OSError):
            while not ended.wait(_RENEWAL_SECONDS):
                renew(keeper)

    thread = Thread(target=keep_renewing, name="imgdiag-lease", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


def release(device: Device, keeper: ShellStream, seconds: float) -> bool:
    """Whether the lease held until now, which the keeper confirms with ``echo "... by $c"``."""
    deadline = Deadline(seconds)
    with suppress(MeasurementError), device.link_errors(deadline):
        keeper.write(f"{_RELEASE}\n".encode())
        return keeper.read_until(f" by {_RELEASE}\n".encode(), deadline) is not None
    return False
