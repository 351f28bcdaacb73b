"""Where the test data lies, for code that learns only as it runs that it needs some."""

import os
from pathlib import Path

import pytest


def data_folder_or_skip():
    folder = os.environ.get("IMGDIAG_TEST_DATA")
    if not folder:
        pytest.skip("IMGDIAG_TEST_DATA is not set")
    return Path(folder)
