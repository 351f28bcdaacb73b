"""Finds, for each dirty page of a process, the actions that it needs to stay clean."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from pytest_imgdiag.advice.actions import Action, ActionKind
from pytest_imgdiag.advice.preloading import Preloading
from pytest_imgdiag.art.versions import INITIALIZED_STATUSES
from pytest_imgdiag.columns import Ints, numbered
from pytest_imgdiag.dex.descriptors import JAVA_LANG_CLASS, descriptor
from pytest_imgdiag.metrics.catalog import is_placeholder
from pytest_imgdiag.metrics.change_table import IN_METHOD, IN_OBJECT, IN_TABLE, ChangeTable
from pytest_imgdiag.metrics.findings import (
    NO_HOLDER,
    Change,
    DirtyMethod,
    DirtyObject,
    Effect,
    Holder,
    Writer,
    holder_of,
)
from pytest_imgdiag.metrics.measuring.suspects import REWRITTEN_AT_FORK
from pytest_imgdiag.metrics.names import IMAGE, Cause
from pytest_imgdiag.metrics.process_report import ProcessReport
from pytest_imgdiag.metrics.runtime_owned import RUNTIME_OWNED
from pytest_imgdiag.metrics.stacks import caller_of, initializer_of

# What Java code does itself. ART does the rest.
_BY_CODE = {
    cause.value
    for cause in (
        *(Cause.STATIC_WRITE, Cause.INSTANCE_WRITE, Cause.ARRAY_WRITE),
        *(Cause.LOCK, Cause.IDENTITY_HASH, Cause.JNI_BINDING),
    )
}
_BY_INTERPRETER = {Cause.JIT.value, Cause.HOTNESS.value}
_CLASS_INIT = Cause.CLASS_INIT.value
_OF_CLASS = (_CLASS_INIT, Cause.STATIC_WRITE.value)
_STATUS = f"{JAVA_LANG_CLASS}.status"
_DAEMONS_OWN = {*RUNTIME_OWNED, *REWRITTEN_AT_FORK}

# None stands for a write that no action prevents.
PageActions = set[Action | None]


class Remedies:
    """The actions found so far. Processes that make the same write share one."""

    def __init__(self) -> None:
        self.actions: dict[tuple[ActionKind, str], Action] = {}
        self.not_preloaded: dict[str, str] = {}
        self._profile_lines: dict[str, str] = {}

    def needs(self, process: ProcessReport, preloading: Preloading) -> list[PageActions]:
        """One set for each of ``process.pages``."""
        writers = {page.page: page.writer for page in process.pages if page.writer}
        preloads = self._preloads(process, preloading)
        # An object counts as its initialiser's if that was the first to write to it.
        by_initializer = {
            writer.image_offset: action
            for writer in writers.values()
            if process.against != IMAGE and (action := self._of_initializer(writer, preloading))
        }
        needs: defaultdict[int, PageActions] = defaultdict(set)
        table, span = process.changes.table, process.changes.rows(last=IN_METHOD)
        rows = np.arange(span.start, span.stop)
        # Most changes need only what their holder and cause say, so no objects are built of them.
        is_of_class = np.array([cause in _OF_CLASS for cause in table.causes.values], np.bool_)
        is_plain = ~is_of_class[table.causes.codes[span]] & (table.kinds[span] == IN_OBJECT)
        is_plain &= not by_initializer
        for page, action in self._of_plain(table, rows[is_plain]):
            needs[page].add(action)
        for dirty, change in map(table.write, rows[~is_plain].tolist()):
            if isinstance(dirty, DirtyMethod):
                preload = preloads.get(dirty.declaring_class)
                needs[change.page].add(self._of_method(dirty, change, preload))
            elif change.runtime_owned:
                needs[change.page].add(None)
            elif change.cause == _CLASS_INIT:
                preload = preloads.get(dirty.represents)
                needs[change.page].update(self._of_init(dirty, change, preload, preloading))
            else:
                action = by_initializer.get(dirty.image_offset) or self._in_code(dirty, change)
                needs[change.page].add(action)
                if change.static and action and action.static_write is None:
                    action.static_write = process, (dirty, change)
        for page in table.pages[process.changes.rows(IN_TABLE)].tolist():
            needs[page].add(None)
        self._add_writers(needs, writers, by_initializer)
        return [needs[page.page] or {None} for page in process.pages]

    def _add_writers(
        self,
        needs: defaultdict[int, PageActions],
        writers: dict[int, Writer],
        by_initializer: dict[int | None, Action],
    ) -> None:
        """A trace adds the writes that left no change, and each action's callers."""
        for page, writer in writers.items():
            if writer.effect not in (None, Effect.CHANGED.value):
                needs[page].add(by_initializer.get(writer.image_offset) or self._of_unseen(writer))
            action = self.actions.get((ActionKind.CHANGE_CODE, writer.holder.name))
            if action and action in needs[page] and (caller := caller_of(writer)):
                action.callers[caller] += 1

    def _of_plain(self, table: ChangeTable, rows: Ints) -> Iterator[tuple[int, Action | None]]:
        """The page and the action of each of these changes in objects."""
        holders, causes = table.holders, table.causes
        # One number for each holder and cause, and -1 for what is runtime-owned.
        pairs = holders.codes[rows] * len(causes.values) + causes.codes[rows]
        pairs, codes = numbered(np.where(table.runtime_owned[rows], -1, pairs))
        actions: list[Action | None] = []
        for pair in pairs.tolist():
            holder_code, cause_code = divmod(pair, len(causes.values))
            holder, cause = holders.values[holder_code], causes.values[cause_code]
            if pair >= 0 and cause in _BY_CODE and holder != NO_HOLDER:
                actions.append(self._action(ActionKind.CHANGE_CODE, holder, cause))
            else:
                actions.append(None)
        return zip(table.pages[rows].tolist(), [actions[c] for c in codes.tolist()], strict=True)

    def _action(self, kind: ActionKind, holder: Holder, cause: str) -> Action:
        if (action := self.actions.get((kind, holder.name))) is None:
            action = self.actions[kind, holder.name] = Action(kind, holder)
        action.causes.add(cause)
        return action

    def _preloads(self, process: ProcessReport, preloading: Preloading) -> dict[str | None, Action]:
        """By the class that was initialised. Against the image, a zygote's own writes count too."""
        found: dict[str | None, Action] = {}
        table, rows = process.changes.table, process.changes.rows()
        if process.against == IMAGE or (code := table.fields.code_of(_STATUS)) is None:
            return found
        for row in np.flatnonzero(table.fields.codes[rows] == code).tolist():
            dirty, status = table.write(rows.start + row)
            if dirty.represents is None:
                continue
            holder = Holder(dirty.represents, dirty.represents, dirty.holder.jar)
            if {status.before_note, status.after_note}.isdisjoint(INITIALIZED_STATUSES):
                self.not_preloaded[holder.name] = f"was not initialised, and is {dirty.status}"
            elif action := self._preload(holder, preloading):
                found[holder.name] = action
        return found

    def _preload(self, holder: Holder, preloading: Preloading) -> Action | None:
        if obstacle := preloading.obstacle(holder.name):
            self.not_preloaded[holder.name] = obstacle
            return None
        action = self._action(ActionKind.PRELOAD, holder, _CLASS_INIT)
        action.lines.add(holder.name)
        return action

    def _of_initializer(self, writer: Writer, preloading: Preloading) -> Action | None:
        name = initializer_of(writer)
        # A Class object has several holders, and ART's daemons write theirs again.
        if name is None or writer.image_offset is None or writer.path in _DAEMONS_OWN:
            return None
        return None if writer.represents else self._preload(Holder(name, name, None), preloading)

    def _of_init(
        self, dirty: DirtyObject, change: Change, preload: Action | None, preloading: Preloading
    ) -> Iterator[Action | None]:
        yield preload
        # Whether the initialiser or later code wrote such a field cannot be seen.
        is_assignable = change.static and change.offset not in preloading.final_statics(
            dirty.image_offset
        )
        if preload and is_assignable:
            holder = holder_of(dirty, change)
            yield self._action(ActionKind.CHANGE_CODE, holder, Cause.STATIC_WRITE.value)

    def _in_code(self, dirty: DirtyObject | DirtyMethod, change: Change) -> Action | None:
        if change.cause not in _BY_CODE or dirty.holder == NO_HOLDER:
            return None
        return self._action(ActionKind.CHANGE_CODE, holder_of(dirty, change), change.cause)

    def _of_method(
        self, method: DirtyMethod, change: Change, preload: Action | None
    ) -> Action | None:
        # dex2oat compiles no initialiser.
        if change.cause == _CLASS_INIT or method.name.endswith(".<clinit>()"):
            return preload
        if change.cause not in _BY_INTERPRETER:
            return self._in_code(method, change)
        if is_placeholder(method.name):
            return None
        if method.name not in self._profile_lines:
            self._profile_lines[method.name] = profile_line(method)
        holder = Holder(method.declaring_class, method.declaring_class, method.holder.jar)
        action = self._action(ActionKind.COMPILE, holder, change.cause)
        action.lines.add(self._profile_lines[method.name])
        return action

    def _of_unseen(self, writer: Writer) -> Action | None:
        """For a write that left no change."""
        if writer.method or writer.holder.class_name is None or writer.path in _DAEMONS_OWN:
            return None
        if writer.effect == Effect.LOCKED.value:
            cause = Cause.LOCK
        elif writer.index is not None:
            cause = Cause.ARRAY_WRITE
        elif writer.represents is None:
            cause = Cause.INSTANCE_WRITE
        elif writer.holder.name == writer.field:
            cause = Cause.STATIC_WRITE
        else:
            return None
        return self._action(ActionKind.CHANGE_CODE, writer.holder, cause.value)


def profile_line(method: DirtyMethod) -> str:
    """``HSPLjava/lang/Integer;->toOctalString(I)Ljava/lang/String;``"""
    returns, _, rest = method.name.partition(f" {method.declaring_class}.")
    name, _, parameters = rest.removesuffix(")").partition("(")
    types = "".join(map(descriptor, filter(None, parameters.split(", "))))
    return f"HSP{descriptor(method.declaring_class)}->{name}({types}){descriptor(returns)}"
