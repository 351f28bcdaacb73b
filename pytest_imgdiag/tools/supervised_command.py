"""Runs a user's command so that nothing of it outlives a job that is cancelled or killed."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import IO

# Reads the id of a process group, and then stops that group unless a second line comes. The end
# of its input is the one message that a killed process still sends.
_WATCHDOG = """read -r group || exit
read -r _ && exit
kill -s TERM -- "-$group"
for _ in 1 2 3 4 5 6 7 8 9 10; do kill -s 0 -- "-$group" || exit; sleep 0.2; done
kill -s KILL -- "-$group"
"""


@contextmanager
def supervised_command(words: Sequence[str], stdout: IO[str] | None) -> Iterator[int]:
    """Run a command to its end, and give its exit status to a block.

    The command and whatever it has started are stopped if this process is interrupted or killed
    before the block has ended, or if the block raises. Otherwise what it started runs on.
    """
    if os.name != "posix":
        yield subprocess.run(words, stdout=stdout, check=False).returncode
        return
    # Each has a session of its own: the watchdog must survive a signal to this process's group,
    # and a command that only had a group of its own would be stopped when it reads the terminal.
    with (
        subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        ) as watchdog,
        subprocess.Popen(
            words, stdout=stdout, start_new_session=True, preexec_fn=partial(_announce, watchdog)
        ) as command,
    ):
        assert watchdog.stdin
        try:
            status = command.wait()
            if _has_members(command.pid):
                yield status
                watchdog.stdin.write(b"\n")
            else:
                # Another group may get the id from now on.
                watchdog.stdin.write(b"\n")
                yield status
        finally:
            watchdog.stdin.close()
            command.wait()
            watchdog.wait()


def _announce(watchdog: "subprocess.Popen[bytes]") -> None:
    """Give the watchdog the id of this group.

    The command's process does that itself, since its parent may be killed before it could.
    """
    assert watchdog.stdin
    watchdog.stdin.write(b"%d\n" % os.getpid())


def _has_members(group: int) -> bool:
    try:
        os.killpg(group, 0)
    except OSError:
        return False
    return True
