"""Runs the command line as users do."""

import json
import subprocess
import sys

# A shell starts a background job with Ctrl-C ignored, and its children inherit that.
INTERRUPTIBLE = ("env", "--default-signal=INT", sys.executable)


def imgdiag(*arguments, prefix=(), **options):
    """Run ``imgdiag`` in its own process. It must never end in a traceback."""
    done = subprocess.run(
        [*prefix, sys.executable, "-m", "pytest_imgdiag", *map(str, arguments)],
        capture_output=True,
        text=True,
        **options,
    )
    assert "Traceback" not in done.stderr, done.stderr
    return done


def imgdiag_json(*arguments, **options):
    done = imgdiag(*arguments, "--format", "json", **options)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)
