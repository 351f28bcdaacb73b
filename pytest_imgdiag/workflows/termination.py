"""Makes a cancelled job or a closed terminal end a run as cleanly as Ctrl-C does."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Windows has no SIGHUP.
_SIGNALS = [each for each in signal.Signals if each.name in ("SIGTERM", "SIGHUP")]


class Terminated(KeyboardInterrupt):
    """The process received SIGTERM or SIGHUP. Code that handles Ctrl-C handles this too."""

    def __init__(self, number: int) -> None:
        super().__init__(f"received {signal.Signals(number).name}")
        self.number = number


@contextmanager
def interrupted_by_termination() -> Iterator[None]:
    """Raise ``Terminated`` in the block at the first SIGTERM or SIGHUP, so that cleanups run.

    A signal that is ignored, as under nohup, or that has another handler, is left as it is.
    """
    pid, is_ending = os.getpid(), False

    def interrupt(number: int, _frame: object) -> None:
        nonlocal is_ending
        if os.getpid() != pid:
            # A forked child, such as a test's helper, must not unwind its copy of our stack.
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        # timeout(1) and shells send a signal twice, and the second would cut the cleanups short.
        elif not is_ending:
            is_ending = True
            raise Terminated(number)

    with ExitStack() as handlers:
        for number in _SIGNALS if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) == signal.SIG_DFL:
                handlers.callback(signal.signal, number, signal.SIG_DFL)
                signal.signal(number, interrupt)
        yield
