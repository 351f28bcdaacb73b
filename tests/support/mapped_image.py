"""A real process that maps a firmware image as ART would, and forks children that write to it."""

import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from pytest_imgdiag.art.header import BITMAP
from pytest_imgdiag.art.loading.pointer_slots import pointer_slots
from pytest_imgdiag.art.loading.relocation import Relocation

# How far the image is relocated, unless a test chooses.
DELTA = 0x234000
_PROGRAM = Path(__file__).with_name("image_mapper.py")


class MappedZygote:
    """Writes are ``{file address: bytes}``."""

    def __init__(self, process, delta):
        self._process = process
        self.pid = process.pid
        self.delta = delta

    def write(self, writes):
        self._ask("write", writes)

    def fork(self, writes):
        """Fork a child that makes these writes, and return its pid."""
        return self._ask("fork", writes)

    def _ask(self, verb, writes):
        live = [(int(address) + self.delta, data.hex()) for address, data in writes.items()]
        print(json.dumps([verb, live]), file=self._process.stdin, flush=True)
        return int(self._process.stdout.readline())


def mapper_arguments(image, folder, delta, page_size=4096):
    """Python's arguments to map ``image``. Only the image's own files lie outside ``folder``."""
    begins = [component.begin + delta for component in image.components]
    relocated = Relocation(image, begins).apply(pointer_slots(image))
    plan = []
    for component, begin in zip(image.components, begins, strict=True):
        content = Path(folder) / f"{component.name}.relocated"
        start = component.begin - image.begin
        size = component.header.image_size
        content.write_bytes(bytes(relocated[start : start + size]) + bytes(-size % page_size))
        bitmap = component.header.sections[BITMAP]
        plan.append([begin, str(content), component.path, bitmap.offset, bitmap.size])
    return ["-I", "-S", shutil.copy(_PROGRAM, folder), json.dumps(plan)]


@contextmanager
def mapped_zygote(image, folder, delta=DELTA, page_size=4096):
    """Map ``image``, relocated by ``delta``, into anonymous memory. ``folder`` is scratch space."""
    command = ["setpriv", "--pdeathsig", "KILL", sys.executable]
    with subprocess.Popen(
        [*command, *mapper_arguments(image, folder, delta, page_size)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        try:
            assert process.stdout.readline() == "ready\n"
            yield MappedZygote(process, delta)
        finally:
            process.kill()
