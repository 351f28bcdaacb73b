"""Shell commands for the kprobe that stands in on arm64 for a trace event of page faults.

They expect tracefs at ``$t``.
"""

import os
from collections.abc import Collection, Sequence

# Android's 5.15 kernels have the second, around which the first is only an inline wrapper.
HANDLERS = ("handle_mm_fault", "do_handle_mm_fault")
# On Android's 5.10 kernels, a process with several threads tries this first.
SPECULATIVE_HANDLERS = ("__handle_speculative_fault",)
# Each of them takes the address and the flags as its second and third argument.
_ARGUMENTS = "address=%x1:x64 flags=%x2:x32"
_APPENDS = "appends_kprobes"


def new_event_name() -> str:
    return f"imgdiag_{os.urandom(6).hex()}"


def add_script(name: str, functions: Sequence[str]) -> str:
    """Return the command that makes one event of a probe on each function."""
    return " && ".join(
        f"echo 'p:{name} {function} {_ARGUMENTS}' >>$t/kprobe_events" for function in functions
    )


def remove_script(name: str) -> str:
    return f"[ -d $t/events/kprobes/{name} ] && echo -:{name} >>$t/kprobe_events"


def trial_script() -> str:
    """Return commands that set and remove each probe, and print what ``functions_in`` needs."""
    name = new_event_name()
    trials = (
        f"{add_script(name, [function])} && echo {function}; {remove_script(name)}"
        for function in (*HANDLERS, *SPECULATIVE_HANDLERS)
    )
    appends = f"grep -q Create/append/ $t/README && echo {_APPENDS}"
    return "; ".join(["trap '' HUP INT PIPE TERM", *trials, appends])


def functions_in(facts: Collection[str]) -> tuple[str, ...]:
    """Return the functions to probe, or none if the kernel let no ordinary handler be probed."""
    handlers = [function for function in HANDLERS if function in facts][:1]
    # Before Linux 5.4, a second probe of one event would replace the first.
    if not handlers or _APPENDS not in facts:
        return tuple(handlers)
    return (*handlers, *(function for function in SPECULATIVE_HANDLERS if function in facts))
