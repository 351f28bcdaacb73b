"""Real processes that map memory and fork as a test tells them to."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

from pytest_imgdiag.capture.targets.procfs import parse_stats

_PROGRAM = """
import ctypes, os, signal, sys, threading
libc = ctypes.CDLL(None)
libc.mmap.restype = ctypes.c_void_p
libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
PRIVATE, FIXED, ANONYMOUS = 0x2, 0x10, 0x20

def map_memory(address, size):
    assert libc.mmap(address, size, 3, PRIVATE | FIXED | ANONYMOUS, -1, 0) == address

def map_file(address, size, path, offset=0):
    with open(path, "rb") as file:
        flags = PRIVATE | FIXED if address else PRIVATE
        return libc.mmap(address, size, 3 if address else 1, flags, file.fileno(), offset)

def map_memfd(address, name, data):
    descriptor = os.memfd_create(name)
    os.write(descriptor, data)
    assert libc.mmap(address, len(data), 3, PRIVATE | FIXED, descriptor, 0) == address

def read(address, size):
    return ctypes.string_at(address, size)

def write(address, data):
    ctypes.memmove(address, data, len(data))

def load(address, path):
    write(address, open(path, "rb").read())

def fork(code="0"):
    ready, done = os.pipe()
    if pid := os.fork():
        os.close(done)
        assert os.read(ready, 1), "the child has died"
        os.close(ready)
        return pid
    eval(code)
    os.write(done, b"x")
    while True:
        signal.pause()

def end_main_thread_on_sigusr2():
    threading.Thread(target=threading.Event().wait).start()
    signal.signal(signal.SIGUSR2, lambda *_: libc.pthread_exit(None))

for line in sys.stdin:
    print(repr(eval(line)), flush=True)
"""
COMMAND = [sys.executable, "-I", "-S", "-c", _PROGRAM]


class Puppet:
    def __init__(self, process):
        self.process = process
        self.pid = process.pid

    def call(self, function, *arguments):
        """Call one of the program's functions, and return its result as text."""
        print(f"{function}(*{arguments!r})", file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        assert answer, "the puppet has died"
        return answer.strip()

    def fork(self, code="0"):
        """Fork a child that evaluates ``code`` and then waits, and return its pid."""
        return int(self.call("fork", code))


@contextmanager
def puppet():
    with subprocess.Popen(
        COMMAND,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            started = Puppet(process)
            started.call("int")
            yield started
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, 9)


def stat_of(pid):
    return parse_stats(Path(f"/proc/{pid}/stat").read_bytes())[pid]


def wait_until(condition):
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def kill(pid):
    """Kill a process whose parent does not reap it, and wait until it is a zombie."""
    os.kill(pid, 9)
    wait_until(lambda: stat_of(pid).state == "Z")
