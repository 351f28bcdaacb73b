"""Stands in for a kernel that copies each page that is read from a process."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest


def build_copying_reads(folder, *, file_pages=False):
    """Return a library for LD_PRELOAD."""
    if os.geteuid() != 0 or not shutil.which("gcc"):
        pytest.skip("simulating such a kernel needs root and gcc")
    library = folder / f"copying_reads_{file_pages:d}.so"
    options = ["-shared", "-fPIC", *["-DFILE_PAGES"] * file_pages]
    subprocess.run(["gcc", *options, "-o", library, Path(__file__).with_suffix(".c")], check=True)
    return library
