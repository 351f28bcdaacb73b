"""Runs ``imgdiag`` without the names and modules that Python lacks on Windows."""

import os
import signal
import sys

# They choose by platform as they load, and have builds for Windows.
import adbutils  # noqa: F401
import click  # noqa: F401
import numpy  # noqa: F401

_OF_OS = "pread preadv pwrite uname fork getuid geteuid getpgid killpg setsid sysconf mkfifo fchmod"
_OF_SIGNAL = "SIGSTOP SIGCONT SIGKILL SIGUSR1 SIGHUP SIGPIPE SIGALRM alarm pthread_sigmask"

if __name__ == "__main__":
    for module, names in ((os, f"{_OF_OS} O_CLOEXEC O_NONBLOCK O_NOFOLLOW"), (signal, _OF_SIGNAL)):
        for name in names.split():
            delattr(module, name)
    sys.modules |= dict.fromkeys(["fcntl", "grp", "pwd", "resource", "termios"])

    from pytest_imgdiag.cli.start import run  # Local, so that it loads without them.

    run()
