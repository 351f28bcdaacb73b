"""``python -m pytest_imgdiag``."""

from pytest_imgdiag.cli.start import run

run()
