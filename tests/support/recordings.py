"""Serves the recordings of stopped processes as a target, so that the real capture reads them."""

import json
from contextlib import nullcontext
from functools import cache
from pathlib import Path

from pytest_imgdiag.capture.capturer import Capturer
from pytest_imgdiag.capture.targets.base import Fault, ReadBlocks, ReadFailure, ReadLines, Target
from pytest_imgdiag.snapshot.model import TargetInfo
from pytest_imgdiag.snapshot.selection import NamedPid, Selection

PAGE = 4096
RECORDED_ROOT = "/opt/host-art"
# PF_FORKNOEXEC, among the flags of a stat file.
FORKED = 0x40


@cache
def recorded_snapshot(test_data, scenario):
    """``recordings-14/b-zygote`` and the like. Shared between tests: do not change it."""
    target = RecordedTarget(test_data, scenario)
    return Capturer(target).capture(target.selection)


def stat_line(pid, parent, *, state="T", flags=0, start_time=100, stack=1, command="main"):
    fields = dict.fromkeys(range(4, 53), 0) | {4: parent, 9: flags, 22: start_time, 28: stack}
    return f"{pid} ({command}) {state} {' '.join(map(str, fields.values()))}\n".encode()


class RecordedTarget(Target):
    """Tests may edit ``files`` and ``blocks``, by path, and look at the batches in ``log``."""

    info = TargetInfo("local", PAGE, "7.3.0")

    def __init__(self, test_data, scenario):
        self.folder = Path(test_data, scenario)
        self.runtime = Path(test_data, scenario.split("/")[0].replace("recordings", "host-art"))
        self.scenario = json.loads((self.folder / "scenario.json").read_text())
        self.pids = {role: process["pid"] for role, process in self.scenario["processes"].items()}
        self.files = {"/proc/uptime": b"11.00 0.00\n"}
        # For each path, the content at each offset. The rest of a page map is zero.
        self.blocks = {}
        self.log = []
        for role, pid in self.pids.items():
            self._add_process(self.folder / role, pid, is_child=role.startswith("child"))

    @property
    def selection(self):
        return Selection(
            tuple(NamedPid(pid, role) for role, pid in self.pids.items() if role != "zygote")
        )

    def _add_process(self, folder, pid, is_child):
        parent, flags = (self.pids["zygote"], FORKED) if is_child else (0, 0)
        self.files[f"/proc/{pid}/stat"] = stat_line(pid, parent, flags=flags)
        for name in ("maps", "smaps", "status", "cmdline"):
            self.files[f"/proc/{pid}/{name}"] = (folder / name).read_bytes()
        starts = {name: mapping["start"] for name, mapping in self.scenario["mappings"].items()}
        for kind, scale in (("mem", 1), ("pagemap", PAGE // 8)):
            self.blocks[f"/proc/{pid}/{kind}"] = {
                start // scale: bytearray((folder / f"{name}.{kind}").read_bytes())
                for name, start in starts.items()
            }

    def read(self, requests):
        results = [self.serve(request) for request in requests]
        self.log.append(list(zip(requests, results, strict=True)))
        return results

    def serve(self, request):
        if isinstance(request, ReadBlocks):
            return self._read_blocks(request)
        content = self.files.get(request.path, ReadFailure(Fault.NOT_FOUND, request.path))
        if isinstance(request, ReadLines) and isinstance(content, bytes):
            lines = content.splitlines(keepends=True)
            return b"".join(x for x in lines if any(s.encode() in x for s in request.containing))
        return content

    def _read_blocks(self, request):
        if request.path not in self.blocks:
            return ReadFailure(Fault.NOT_FOUND, request.path)
        runs = []
        for first, count in request.runs:
            start, run = first * request.block_size, bytearray(count * request.block_size)
            copied = 0
            for offset, content in self.blocks[request.path].items():
                low, high = max(start, offset), min(start + len(run), offset + len(content))
                if low < high:
                    run[low - start : high - start] = content[low - offset : high - offset]
                    copied += high - low
            if copied < len(run) and request.path.endswith("/mem"):
                return ReadFailure(Fault.SHORT, request.path)
            runs.append(run)
        return b"".join(runs)

    def read_build_file(self, path):
        if path in self.files:
            return self.files[path]
        own_image = self.folder / "image"
        candidates = [Path(path.replace(RECORDED_ROOT, str(self.runtime), 1))]
        if not path.startswith(RECORDED_ROOT):
            candidates = [file for file in own_image.rglob("*") if file.name == Path(path).name]
        return next((file.read_bytes() for file in candidates if file.is_file()), None)

    def read_process_table(self):
        stats = (content for path, content in self.files.items() if path.endswith("/stat"))
        return b"".join(stat for stat in stats if isinstance(stat, bytes))

    def signal(self, pids, name):
        raise AssertionError("a recording takes no signals")

    def paused(self, pids):
        return nullcontext()
