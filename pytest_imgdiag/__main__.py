"""``python -m pytest_imgdiag``."""

from pytest_imgdiag.cli.main import main

main(prog_name="imgdiag")
