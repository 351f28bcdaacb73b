import pytest

from pytest_imgdiag.tools.demo import BUDGETS, SNAPSHOT


def test_an_unknown_xdist_is_refused_by_name(project, pytester):
    pytester.makeconftest("import xdist\nxdist.__version__ = '4.0.0'\n")
    flags = (f"--imgdiag-snapshot={SNAPSHOT}", f"--imgdiag-thresholds={BUDGETS}")
    result = pytester.runpytest_subprocess("-p", "xdist.plugin", "-n1", *flags)
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    result.stderr.fnmatch_lines(["*pytest-xdist 4.0.0 is not supported; install*"])
