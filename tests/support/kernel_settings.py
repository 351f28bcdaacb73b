"""Plain files that stand in for a device's settings, so that no test changes this machine's."""

import os
import shlex

SYSCTLS = {
    "perf_event_paranoid": ("3", "-1"),
    "perf_event_mlock_kb": ("516", "65568"),
    "perf_event_max_sample_rate": ("2500", "4000"),
    "perf_cpu_time_max_percent": ("10", "25"),
}
PROPERTIES = {"security.perf_harden": ("1", "0"), "debug.perf_event_mlock_kb": ("", "65568")}
ORIGINAL = {name: before for name, (before, _) in (SYSCTLS | PROPERTIES).items()}


class Settings:
    """A folder with a file for each setting, and a getprop and a setprop that use them."""

    def __init__(self, folder):
        self.folder = folder
        for name, value in ORIGINAL.items():
            (folder / name).write_text(value)
        self._program("getprop", f"cat {folder}/$1 2>/dev/null; true")
        self._program("setprop", f'echo "$2" >{folder}/$1')

    def values(self):
        return {name: (self.folder / name).read_text().strip() for name in ORIGINAL}

    @property
    def in_place(self):
        """The start of a command line, whose command alone sees the files as the kernel's."""
        mounts = [f"mount --bind {self.folder}/{name} /proc/sys/kernel/{name}" for name in SYSCTLS]
        script = "; ".join([*mounts, 'exec "$@"'])
        path = f"PATH={self.folder}:{os.environ['PATH']}"
        return ["env", path, "unshare", "--mount", "sh", "-ec", script, "sh"]

    def changing(self, simpleperf):
        """Return a program that changes every setting as simpleperf can, and then runs that."""
        changes = "; ".join(
            f"echo {after} >{self.folder}/{name}"
            for name, (_, after) in (SYSCTLS | PROPERTIES).items()
        )
        script = f'[ "$1" = record ] && {{ {changes}; }}\nexec {shlex.quote(str(simpleperf))} "$@"'
        return self._program("changing-simpleperf", script)

    def _program(self, name, script):
        program = self.folder / name
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
        return program
