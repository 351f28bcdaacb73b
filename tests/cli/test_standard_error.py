"""A message that cannot be written changes no exit status."""

import pytest

from pytest_imgdiag.tools.demo import SNAPSHOT
from tests.support.command import imgdiag


@pytest.mark.parametrize("redirection", ["2>/dev/full", "2>&-"])
@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        (["capture", "--snapshot", SNAPSHOT, "-o", "/dev/null"], 0),
        (["report", "--bogus"], 2),
        (["report", "--snapshot", SNAPSHOT, "--name", "absent"], 3),
    ],
)
def test_the_status_is_the_same(redirection, arguments, status):
    done = imgdiag(*arguments, prefix=["sh", "-c", f'exec "$@" {redirection}', "sh"])
    assert (done.returncode, done.stdout) == (status, "")
