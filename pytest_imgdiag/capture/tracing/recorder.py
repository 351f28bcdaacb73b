"""Finds simpleperf or Linux's perf on a target, and runs it.

The scripts keep to what Android's shell and tools have, and serve a Linux host too.
"""

import re
import shlex
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from pytest_imgdiag.capture.targets.base import CannotTraceError, Output, RunningScript, Target
from pytest_imgdiag.capture.targets.local import LocalTarget
from pytest_imgdiag.capture.targets.procfs import decode
from pytest_imgdiag.capture.tracing import fault_probe, kernel_settings
from pytest_imgdiag.capture.tracing.perf_data import Recording, read_perf_data
from pytest_imgdiag.errors import MeasurementError
from pytest_imgdiag.text import printable

SIMPLEPERF, PERF = "simpleperf", "perf"

_X86_EVENT = "exceptions:page_fault_user"
_STARTED, _STOPPED = b"started\n", b"stopped\n"
# Android 12's simpleperf keeps this count in no file.
_LOST_IN_LOG = re.compile(rb"Samples lost: ([\d,]{1,20})")
_ERROR_LINES_SHOWN = 6
# For each CPU. A sample carries 64 KiB of stack, and a new process overflows the default 4 MiB.
_KERNEL_BUFFER_BYTES = 8 << 20

# Runs "$1" with tracefs at "$t". Android has it mounted. Elsewhere the mount is the script's alone.
_WITH_TRACEFS = """export t
for t in /sys/kernel/tracing /sys/kernel/debug/tracing; do
  [ -d $t/events ] && exec sh -c "$1"
done
t=/sys/kernel/tracing
unshare -m true 2>/dev/null || exec sh -c "$1"
exec unshare -m sh -c "mount -t tracefs tracefs $t; $1"
"""
_FACTS = """[ "$(id -u)" = 0 ] && echo root
[ -d $t/events ] && echo tracefs
[ -d $t/events/exceptions/page_fault_user ] && echo x86_event
case $(uname -m) in
  aarch64|armv8l) [ -e $t/kprobe_events ] && {{ echo kprobes; {trial}; }};;
esac
perf version >/dev/null && echo perf
"""
_SIMPLEPERF_FACTS = """help=$({program} help record) && echo simpleperf
case $help in *--tp-filter*) echo filters;; esac
"""
# A recorder starts its command once it has attached, and stops when that ends. The command ends
# with the script's input, so also when the host is killed. The file is gone before it is sent.
_RECORD = """trap '' HUP INT PIPE TERM
for d in "$TMPDIR" /data/local/tmp /tmp; do [ -d "$d" ] && break; done
d=$d/{name}
{remember_settings}
mkdir -m 700 "$d" && {add_probe} &&
  {record} -o "$d/perf.data" sh -c 'echo started; read -r _; echo stopped'
status=$?
{remove_probe}
{restore_settings}
[ $status = 0 ] && {{ rm -rf "$d"; exec cat; }} <"$d/perf.data"
rm -rf "$d"
echo failed
exit 1
"""


@dataclass(frozen=True)
class Recorder:
    target: Target
    # SIMPLEPERF or PERF, and how to run it.
    name: str
    program: str
    # arm64 has no trace event for a page fault, so there these kernel functions get a kprobe.
    probed: tuple[str, ...]

    @contextmanager
    def attached(self, zygote: int, addresses: list[range]) -> Iterator["RunningRecorder"]:
        """Record the write faults at these addresses, in the zygote and in all that it forks."""
        with self.target.start_script(_with_tracefs(self._script(zygote, addresses))) as script:
            if script.first_line() != _STARTED:
                raise _failure(f"{self.name} could not attach to process {zygote}", script.finish())
            yield RunningRecorder(self.name, script)

    def _script(self, zygote: int, addresses: list[range]) -> str:
        name = fault_probe.new_event_name()
        event, is_write = _X86_EVENT, "error_code & 2"
        add_probe = remove_probe = "true"
        if self.probed:
            event, is_write = f"kprobes:{name}", "flags & 1"
            add_probe = fault_probe.add_script(name, self.probed)
            remove_probe = fault_probe.remove_script(name)
        inside = (f"(address >= {each.start:#x} && address < {each.stop:#x})" for each in addresses)
        wanted = f"address >= {addresses[0].start:#x} && ({' || '.join(inside)}) && {is_write}"
        words = [self.program, "record", "-c", "1", "-e", event]
        if self.name == SIMPLEPERF:
            # The joiner completes a stack from others that look alike, which is a guess.
            words += ["--tp-filter", wanted, "-p", str(zygote), "-g", "--no-callchain-joiner"]
            words += ["--no-dump-kernel-symbols"]
            words += ["-m", str(_KERNEL_BUFFER_BYTES // self.target.info.page_size)]
        else:
            # A zygote ends its other threads before each fork, and perf spins on one that ended.
            words += ["--filter", wanted, "-t", str(zygote), "--inherit"]
            words += ["--clockid", "monotonic"]
            words += ["--no-buildid", "--no-buildid-cache", "--no-bpf-event"]
        return _RECORD.format(
            name=name,
            remember_settings=kernel_settings.remember_script(),
            add_probe=add_probe,
            record=shlex.join(words),
            remove_probe=remove_probe,
            restore_settings=kernel_settings.restore_script(),
        )


class RunningRecorder:
    def __init__(self, name: str, script: RunningScript) -> None:
        self._name = name
        self._script = script
        # Once it has finished: the settings that it changed and could not put back.
        self.warnings: list[str] = []

    def finish(self) -> Recording:
        output = self._script.finish()
        if output.status:
            raise _failure(f"{self._name} failed", output)
        if not output.stdout.startswith(_STOPPED):
            raise _failure(f"{self._name} stopped before the end of the trace", output)
        self.warnings = kernel_settings.failures_in(decode(output.stderr))
        recording = read_perf_data(output.stdout.removeprefix(_STOPPED))
        for count in _LOST_IN_LOG.findall(output.stderr):
            recording.lost_samples = max(recording.lost_samples, int(count.replace(b",", b"") or 0))
        return recording


def find_recorder(target: Target, simpleperf: str | None) -> Recorder:
    """Choose the program that records page faults on a target.

    ``simpleperf`` is a path on the target. This machine's own is not used unless it is named.
    """
    is_local = isinstance(target, LocalTarget)
    where = "this machine" if is_local else printable(target.info.name)
    program = simpleperf or (None if is_local else SIMPLEPERF)
    script = _FACTS.format(trial=fault_probe.trial_script())
    script += _SIMPLEPERF_FACTS.format(program=shlex.quote(program)) if program else ""
    facts = set(decode(target.run_script(_with_tracefs(script)).stdout).split())
    has_simpleperf = {"simpleperf", "filters"} <= facts
    lacks = _kernel_lacks(facts)
    if not has_simpleperf and (simpleperf or PERF not in facts):
        lacks.append(_recorder_lack(facts, simpleperf))
    if lacks:
        raise CannotTraceError(f"cannot trace {where}: {'; '.join(lacks)}")
    probed = fault_probe.functions_in(facts)
    if not (program and has_simpleperf):
        return Recorder(target, PERF, PERF, probed)
    return Recorder(target, SIMPLEPERF, program, probed)


def _kernel_lacks(facts: set[str]) -> list[str]:
    if "root" not in facts:
        return ["tracing needs root"]
    if "tracefs" not in facts:
        return ["tracefs is not mounted at /sys/kernel/tracing, and cannot be"]
    if not facts & {"x86_event", "kprobes"}:
        return [f"the kernel needs the event {_X86_EVENT} (x86-64) or CONFIG_KPROBE_EVENTS (arm64)"]
    if "x86_event" not in facts and not fault_probe.functions_in(facts):
        return [f"the kernel refuses a kprobe on {' and on '.join(fault_probe.HANDLERS)}"]
    return []


def _recorder_lack(facts: set[str], named: str | None) -> str:
    remedy = "put a simpleperf of Android 12 or later on the target, and name it with --simpleperf"
    if SIMPLEPERF in facts:
        return f"{printable(named or 'its simpleperf')} is too old to filter events: {remedy}"
    if named:
        return f"{printable(named)} is no simpleperf that runs there"
    return f"it has no recorder: install Linux's perf, or {remedy}"


def _with_tracefs(script: str) -> str:
    return shlex.join(["sh", "-c", _WITH_TRACEFS, "sh", script])


def _failure(problem: str, output: Output) -> MeasurementError:
    lines = list(filter(None, decode(output.stderr).splitlines()))[-_ERROR_LINES_SHOWN:]
    return MeasurementError("\n  ".join([problem, *map(printable, lines)]))
