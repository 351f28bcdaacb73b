"""Shell commands that put back the kernel settings and properties that a recorder changes.

They run on the target, in the recorder's own script, so they also run after the host has gone.
"""

import re

from pytest_imgdiag.text import printable

SYSCTL_FOLDER = "/proc/sys/kernel"

# What simpleperf changes (CheckPerfEventLimit, AdjustPerfEventLimit and ScopedKptrUnrestrict),
# each with a test for its kind of change. A change in the other direction is somebody else's, such
# as that of another trace that has ended. The kernel refuses a new sample rate at some
# percentages, so the rate comes first.
_SYSCTLS = {
    "perf_event_paranoid": '[ "$now" -lt "$was" ]',
    "kptr_restrict": '[ "$now" -lt "$was" ]',
    "perf_event_mlock_kb": '[ "$now" -gt "$was" ]',
    "perf_event_max_sample_rate": '[ "$now" -gt "$was" ]',
    "perf_cpu_time_max_percent": '[ "$now" = 25 ] && [ "$was" != 25 ]',
}
# Where simpleperf may not write a setting, it sets these so that init does (SetPerfEventLimits).
# The last one triggers init.
_PROPERTIES = (
    "debug.perf_event_max_sample_rate",
    "debug.perf_cpu_time_max_percent",
    "debug.perf_event_mlock_kb",
    "security.perf_harden",
)
_FAILED = "imgdiag could not put back "
_FAILURE = re.compile(f"^{_FAILED}(.*)$", re.M)


def remember_script() -> str:
    """Return the commands that keep today's values in shell variables."""
    return "\n".join(
        [
            *(f"{name}=$(cat {SYSCTL_FOLDER}/{name} 2>/dev/null)" for name in _SYSCTLS),
            *(f"{_variable(name)}=$(getprop {name} 2>/dev/null)" for name in _PROPERTIES),
        ]
    )


def restore_script() -> str:
    """Return the commands that undo the recorder's changes, and write nothing if it made none."""
    differences = " || ".join(
        f'[ "$(getprop {name})" != "${_variable(name)}" ]' for name in _PROPERTIES
    )
    lines = [f'if [ "$(getprop {_PROPERTIES[-1]} 2>/dev/null)" = 0 ] && {{ {differences}; }}; then']
    for name in _PROPERTIES:
        was = f"${_variable(name)}"
        lines.append(f'  setprop {name} "{was}" || echo "{_FAILED}{name}={was}" >&2')
    # init acts on the properties in its own time, and must not overwrite what follows.
    lines += ["  sleep 1", "fi"]
    for name, is_changed in _SYSCTLS.items():
        path = f"{SYSCTL_FOLDER}/{name}"
        lines.append(
            f'was=${name}; [ "$was" ] && now=$(cat {path}) && {is_changed} && '
            f'{{ echo "$was" >{path} || echo "{_FAILED}kernel.{name}=$was" >&2; }}'
        )
    return "\n".join(lines)


def failures_in(errors: str) -> list[str]:
    """Return a warning for each value that ``restore_script`` said it could not put back."""
    return [
        f"the recorder changed a setting that could not be put back; set {printable(setting)}"
        for setting in _FAILURE.findall(errors)
    ]


def _variable(property_name: str) -> str:
    return property_name.replace(".", "_")
