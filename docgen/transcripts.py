"""Runs the commands in a page's ``console`` blocks, and puts their output below them.

The commands of one page run in order in one shell folder, which starts as a copy of the demo's.
An output whose last line is ``...`` keeps its length, and the rest of it is left out.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from pytest_imgdiag.tools.demo import FOLDER

_BLOCK = re.compile(r"(?<=```console\n).*?(?=```)", re.DOTALL)
_COMMAND = re.compile(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", re.MULTILINE)
_CUT = "..."
# What pytest prints as the length of its run.
_DURATION = re.compile(r"(?m) in \d+\.\d\ds( \(.*\))?$")


def with_fresh_output(page: str) -> str:
    if not _BLOCK.search(page):
        return page
    with TemporaryDirectory() as parent:
        folder = Path(shutil.copytree(FOLDER, Path(parent).resolve() / "imgdiag-demo"))

        def rerun(shown: re.Match[str]) -> str:
            lines, old = _output(shown[1], folder), shown[2].splitlines()
            if old[-1:] == [_CUT] and len(lines) >= len(old):
                lines[len(old) - 1 :] = [_CUT]
            return "".join(f"{line}\n" for line in (f"$ {shown[1]}", *lines))

        return _BLOCK.sub(lambda block: _COMMAND.sub(rerun, block[0]), page)


def _output(command: str, folder: Path) -> list[str]:
    # A bare environment keeps CI's variables, which change what pytest prints, out of the manual.
    environment = {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.defpath]),
        "HOME": str(folder.parent),
        "LC_ALL": "C.UTF-8",
    }
    done = subprocess.run(
        ["sh", "-c", command],
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
    )
    # Status 1 is a red gate, which pages show on purpose. Any higher one is a broken example.
    if done.returncode > 1 or "Traceback" in done.stdout:
        raise RuntimeError(f"`{command}` exited with {done.returncode}:\n{done.stdout}")
    text = _DURATION.sub("", done.stdout.replace(f"{folder}{os.sep}", ""))
    return [line.rstrip() for line in text.splitlines()]
