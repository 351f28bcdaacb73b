"""The check that stands before every adbd and adb server of these tests. Here it runs echo."""

import subprocess
import sys

from tests.adb import confined


def test_nothing_starts_outside_the_namespaces(idle_sandbox):
    outer = " ".join(confined.namespaces())
    command = [sys.executable, confined.__file__, outer, "echo", "started"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.stdout == ""
    assert done.stderr.startswith("not confined: shares net:")


def test_a_missing_filter_is_noticed(sandbox):
    assert confined.breaches([]) == ["vsock is open"]
