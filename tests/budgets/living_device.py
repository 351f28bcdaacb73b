"""Sweeps 200 real children that come and go. It runs as the first process of a PID namespace."""

import json
import os
import random
import signal
import sys
from pathlib import Path

from pytest_imgdiag import attach, check, load_thresholds
from tests.support.command import imgdiag
from tests.support.host_art import HostArt
from tests.support.phone import DEBUGGABLE, forks_of, rename, start_app, start_phone

CHILDREN, REPLACED, SWEEPS = 200, 20, 20
_TASKS = ("idle", "idle", "text", "known", "locks", "reflect", "threads", "text,known")
_POOL = 3
# Name, tasks and runtime flags. These are never replaced.
_RESIDENTS = [
    ("system_server", "ordinary", 0),
    ("com.debuggable", "locks", DEBUGGABLE),
    ("com.with.helper", "text,Helper", 0),
    ("com.with.zombie", "text,Helper", 0),
    ("webview_zygote", "Helper", 0),
]


class Device:
    def __init__(self, zygote):
        self._zygote, self._random = zygote, random.Random(1)
        rename(zygote.pid, "zygote64")
        pids = {name: start_app(zygote, name, *rest) for name, *rest in _RESIDENTS}
        self.debuggable, self.system_server = pids["com.debuggable"], pids["system_server"]
        _set_cached(self.debuggable)
        os.kill(*forks_of(pids["com.with.zombie"]), signal.SIGKILL)
        rename(*forks_of(pids["webview_zygote"]), "com.webview:sandboxed_process0")
        count = CHILDREN - len(_RESIDENTS) - _POOL
        self.tasks = {f"com.app{n}": _TASKS[n % len(_TASKS)] for n in range(count)}
        self.pids = {name: self._start_cached(name, tasks) for name, tasks in self.tasks.items()}
        for _ in range(_POOL):
            start_app(zygote, "usap64", "idle")

    def replace(self, sweep):
        """Kill a tenth. Half come back, and half give way to apps that the file lacks."""
        for n, name in enumerate(self._random.sample(sorted(self.pids), REPLACED)):
            os.kill(self.pids.pop(name), signal.SIGKILL)
            if n % 2 or name not in self.tasks:
                absent = sorted(self.tasks.keys() - self.pids.keys())
                name = self._random.choice(absent) if absent else name
            else:
                name = f"com.new{sweep}.{n}"
            self.pids[name] = self._start_cached(name, self.tasks.get(name, "text,known"))

    def restart(self, name, more=""):
        os.kill(self.pids[name], signal.SIGKILL)
        self.pids[name] = self._start_cached(name, self.tasks.get(name, "text,known") + more)

    def any_app(self, *, is_known):
        return self._random.choice([n for n in sorted(self.pids) if (n in self.tasks) == is_known])

    def _start_cached(self, name, tasks):
        return _set_cached(start_app(self._zygote, name, tasks))


def _set_cached(pid):
    """Android gives this score to an app that it may kill at any time."""
    Path(f"/proc/{pid}/oom_score_adj").write_text("900")
    return pid


def gate(attachment, thresholds, during=None):
    """``during`` runs once the processes are listed and the zygote is read."""
    pending = [during] if during else []
    object.__setattr__(attachment.options, "progress", lambda *_: pending and pending.pop()())
    report = attachment.report()
    verdicts = check(report, thresholds, max_culprits=1)
    return {
        "measured": len(report.processes),
        "gone": sum(each.name.startswith("com.") for each in report.gone),
        "errors": [v.rule_id for v in verdicts if v.outcome == "error"],
        "failed": sorted({r.name for v in verdicts for r in v.readings if r.outcome == "failed"}),
        "unnamed": [
            process.name
            for process in report.processes
            if process.name.startswith("com.new")
            and not any(f"{process.name} (" in note for v in verdicts for note in v.notes)
        ],
    }


def main(runtime, jar, folder):
    path = Path(folder, "device.yaml")
    with start_phone(HostArt(runtime), jar) as zygote, attach(all_processes=True) as attachment:
        device = Device(zygote)
        done = imgdiag("budgets", "init", "--all", "-o", path)
        assert done.returncode == 0, done.stderr
        thresholds = load_thresholds(path)
        device.replace(SWEEPS)
        for sweep in range(SWEEPS):
            healthy = gate(attachment, thresholds, lambda sweep=sweep: device.replace(sweep))
            name = device.any_app(is_known=sweep % 4 < 2)
            device.restart(name, ",regress" if sweep % 2 else ",slots")
            print(json.dumps([healthy, name, gate(attachment, thresholds)]), flush=True)
            device.restart(name)
            if sweep == 2:
                # Its 9,000 methods are slow to name, and a known app may well be absent.
                os.kill(device.debuggable, signal.SIGKILL)
        os.kill(device.system_server, signal.SIGKILL)
        print(json.dumps(gate(attachment, thresholds)))


if __name__ == "__main__":
    main(*sys.argv[1:])
