"""What to measure."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.workflows.flags import TARGET_FLAGS, Flag
from pytest_imgdiag.workflows.hooks import Hooks


@dataclass(frozen=True, kw_only=True)
class TargetOptions:
    """A source, a selection of processes within it, and how to capture them."""

    adb: bool = False
    serials: tuple[str, ...] = ()
    snapshots: tuple[Path, ...] = ()

    # Each a pid and the name to give it, if any.
    pids: tuple[tuple[int, str | None], ...] = ()
    names: tuple[str, ...] = ()
    children_of: tuple[int, ...] = ()
    all_processes: bool = False
    zygote_pid: int | None = None

    against: str | None = None
    image: Path | None = None
    sysroot: Path | None = None
    pause: bool = False
    min_age: float = 0
    settle: bool = False
    gc: bool = False
    no_app_images: bool = False
    timeout: float | None = None
    su: str | None = None
    simpleperf: str | None = None

    # What tells this source from the others of a run. ``by_source`` sets it.
    label: str | None = None
    heap: bool = False
    dex_pages: bool = False
    progress: Callable[[int, int], None] | None = field(default=None, repr=False, compare=False)
    hooks: Hooks = field(default_factory=Hooks, repr=False, compare=False)
    # How the user spells a flag, for messages.
    flag_prefix: str = field(default="--", repr=False, compare=False)

    @property
    def selects(self) -> bool:
        return bool(self.pids or self.names or self.children_of or self.all_processes)

    @property
    def is_given(self) -> bool:
        """Whether the user has named any source or process."""
        return self.selects or bool(self.adb or self.serials or self.snapshots or self.zygote_pid)

    def validate(self) -> None:
        """Refuse options that name no process, or that do not fit together."""
        p = self.flag_prefix
        if self.snapshots and (self.adb or self.serials):
            raise UsageError(f"give either {p}snapshot or a device, not both")
        if not self.snapshots and not self.selects:
            raise UsageError(
                f"no process is selected; give {p}pid, {p}name, {p}children-of, {p}all "
                f"or {p}snapshot"
            )
        if any(pid == self.zygote_pid for pid, _ in self.pids):
            raise UsageError(
                f"process {self.zygote_pid} cannot be its own zygote, as nothing would differ; "
                f"drop {p}zygote-pid to measure it against the image"
            )

    def by_source(self) -> dict[str, TargetOptions]:
        """One set of options for each device or snapshot, under a short name for it."""
        self.validate()
        if self.snapshots:
            labels = short_labels(self.snapshots)
            sources = {label: replace(self, snapshots=(path,)) for path, label in labels.items()}
        elif self.serials:
            sources = {serial: replace(self, serials=(serial,)) for serial in self.serials}
        else:
            sources = {"adb" if self.adb else "local": self}
        return {name: replace(each, label=self.label or name) for name, each in sources.items()}

    def aged(self, seconds: float) -> TargetOptions:
        """Return options that wait for this age, unless the user gave one or nothing is live."""
        return self if self.min_age or self.snapshots else replace(self, min_age=seconds)

    def only_source(self) -> TargetOptions:
        first, *others = self.by_source().values()
        if others:
            raise UsageError(f"this takes one device or snapshot, not {len(others) + 1}")
        return first


def parse_target(given: Mapping[str, object], **others: Any) -> TargetOptions:
    """Make options of what was given for the flags of TARGET."""
    options = TargetOptions(**others)
    return replace(options, **parse_flags(TARGET_FLAGS, given, options.flag_prefix))


def parse_flags(flags: Sequence[Flag], given: Mapping[str, object], prefix: str) -> dict[str, Any]:
    """Turn each flag's switch, text or texts into its value. Both go by ``Flag.field``."""
    values: dict[str, Any] = {}
    for flag in flags:
        value = given.get(flag.field)
        if flag.parse is None:
            values[flag.field] = bool(value)
        elif flag.repeatable:
            parsed = (_parse(flag, str(item), prefix) for item in _each(value))
            values[flag.field] = tuple(dict.fromkeys(parsed))
        elif value is not None:
            values[flag.field] = _parse(flag, str(value), prefix)
    return values


def _each(value: object) -> Iterable[object]:
    if isinstance(value, Iterable) and not isinstance(value, str):
        return value
    return () if value is None else (value,)


def _parse(flag: Flag, text: str, prefix: str) -> object:
    assert flag.parse
    if not text.strip():
        # Usually a shell variable that is not set, which must not pass as "no target".
        raise UsageError(f"{prefix}{flag.name} is empty; give it {flag.metavar}")
    try:
        return flag.parse(text.strip())
    except ValueError as error:
        raise UsageError(f"{prefix}{flag.name} takes {error}, not {text!r}") from None


def short_labels(paths: Sequence[Path]) -> dict[Path, str]:
    """Each file's name, with as many folders before it as tell all the files apart."""
    parts = {path: Path(os.path.abspath(path)).parts for path in paths}
    count = len(set(parts.values()))
    depth = 1
    while len({path[-depth:] for path in parts.values()}) < count:
        depth += 1
    return {path: Path(*own[-depth:]).as_posix() for path, own in parts.items()}
