"""Finds, for each dirty page of a process, the actions that it needs to stay clean."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from itertools import count, pairwise

import numpy as np

from pytest_imgdiag.advice.actions import BY_LINE, Action, ActionKind
from pytest_imgdiag.advice.compiling import Compiling
from pytest_imgdiag.advice.preloading import Preloading
from pytest_imgdiag.art.versions import INITIALIZED_STATUSES
from pytest_imgdiag.columns import Ints, distinct, rows_of, run_starts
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
from pytest_imgdiag.metrics.zygote_owned import ZYGOTE_OWNED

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
_NAME, _LOCK_WORD = f"{JAVA_LANG_CLASS}.name", "java.lang.Object.shadow$_monitor_"
_OF_CLASS_OBJECT = {_NAME, _LOCK_WORD}
_DAEMONS_OWN = {*RUNTIME_OWNED, *ZYGOTE_OWNED, *REWRITTEN_AT_FORK}

# Actions are numbered from 0, one for each kind and holder's name. This stands for a write that
# no action prevents.
NO_ACTION = -1
PageActions = set[int]


class Remedies:
    """The actions found so far. Processes that make the same write share one."""

    def __init__(self) -> None:
        next_number = count().__next__
        self._numbers = {kind: defaultdict[str, int](next_number) for kind in ActionKind}
        self._actions: dict[int, Action] = {}
        # Most actions need only a holder and a cause, so those stay codes until they are asked for.
        self._plain: dict[ChangeTable, _PlainChanges] = {}
        self._callers: defaultdict[int, Counter[str]] = defaultdict(Counter)
        self.not_preloaded: dict[str, str] = {}
        # By reason: the methods that were interpreted, and that a line in the profile cannot help.
        self.not_compiled: defaultdict[str, set[str]] = defaultdict(set)
        self._profile_lines: dict[str, str] = {}

    @property
    def action_count(self) -> int:
        return sum(map(len, self._numbers.values()))

    @property
    def by_line(self) -> set[int]:
        """The actions that take only a line in a file of the build."""
        return self.numbers_of(*BY_LINE)

    def numbers_of(self, *kinds: ActionKind) -> set[int]:
        return {number for kind in kinds for number in self._numbers[kind].values()}

    def needs(
        self, process: ProcessReport, preloading: Preloading, compiling: Compiling
    ) -> list[PageActions]:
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
        if preloads:
            is_plain &= ~table.fields.where(_OF_CLASS_OBJECT.__contains__)[span]
        if table not in self._plain:
            self._plain[table] = _PlainChanges(table, self._numbers[ActionKind.CHANGE_CODE])
        needs.update(self._plain[table].needs(rows[is_plain]))
        for dirty, change in map(table.write, rows[~is_plain].tolist()):
            if isinstance(dirty, DirtyMethod):
                preload = preloads.get(dirty.declaring_class)
                needs[change.page].add(
                    self._number(self._of_method(dirty, change, preload, preloading, compiling))
                )
            elif change.runtime_owned:
                needs[change.page].add(NO_ACTION)
            elif change.cause == _CLASS_INIT:
                preload = preloads.get(dirty.represents)
                actions = self._of_init(dirty, change, preload, preloading)
                needs[change.page].update(map(self._number, actions))
            elif dirty.represents in preloads and _is_part_of_initializing(change):
                needs[change.page].add(self._number(preloads[dirty.represents]))
            else:
                action = by_initializer.get(dirty.image_offset) or self._in_code(dirty, change)
                needs[change.page].add(self._number(action))
        for page in table.pages[process.changes.rows(IN_TABLE)].tolist():
            needs[page].add(NO_ACTION)
        self._add_writers(needs, writers, by_initializer)
        return [needs[page.page] or {NO_ACTION} for page in process.pages]

    def moving_objects(self, process: ProcessReport, preloading: Preloading) -> set[int]:
        """Return the preloads after which the zygote would make objects that apps can write to."""
        preloads = self._preloads(process, preloading)
        table, span = process.changes.table, process.changes.rows(last=IN_OBJECT)
        rows = span.start + np.flatnonzero(table.causes.where(_CLASS_INIT.__eq__)[span])
        return {
            self._number(preloads[dirty.represents])
            for dirty, change in map(table.write, rows.tolist())
            if dirty.represents in preloads and preloading.may_be_written(change)
        }

    def freeing(self, holder: Holder, needed: set[int]) -> int | None:
        """Return the one of these actions that frees what a holder's writes keep alive."""
        numbers = (
            self._numbers[ActionKind.CHANGE_CODE].get(holder.name),
            self._numbers[ActionKind.PRELOAD].get(holder.class_name or ""),
        )
        return next((number for number in numbers if number in needed), None)

    def actions(self, numbers: Ints) -> list[Action]:
        """Return the actions for these ascending numbers, which came from ``needs``."""
        for plain in self._plain.values():
            for holder, cause in plain.causes_of(numbers):
                self._action(ActionKind.CHANGE_CODE, holder, cause)
        for number in self._callers.keys() & numbers.tolist():
            self._actions[number].callers = self._callers[number]
        return [self._actions[number] for number in numbers.tolist()]

    def _add_writers(
        self,
        needs: defaultdict[int, PageActions],
        writers: dict[int, Writer],
        by_initializer: dict[int | None, Action],
    ) -> None:
        """A trace adds the writes that left no change, and each action's callers."""
        for page, writer in writers.items():
            if writer.effect not in (None, Effect.CHANGED.value):
                action = by_initializer.get(writer.image_offset) or self._of_unseen(writer)
                needs[page].add(self._number(action))
            number = self._numbers[ActionKind.CHANGE_CODE].get(writer.holder.name)
            if number is not None and number in needs[page] and (caller := caller_of(writer)):
                self._callers[number][caller] += 1

    def _number(self, action: Action | None) -> int:
        if action is None or action.holder is None:
            return NO_ACTION
        return self._numbers[action.kind][action.holder.name]

    def _action(self, kind: ActionKind, holder: Holder, cause: str) -> Action:
        number = self._numbers[kind][holder.name]
        if (action := self._actions.get(number)) is None:
            action = self._actions[number] = Action(kind, holder)
        action.causes.add(cause)
        return action

    def _preloads(self, process: ProcessReport, preloading: Preloading) -> dict[str | None, Action]:
        """Return an action for each class that the process initialised, by its name.

        There is none against the image, where the zygote's own writes would count too.
        """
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
        self,
        method: DirtyMethod,
        change: Change,
        preload: Action | None,
        preloading: Preloading,
        compiling: Compiling,
    ) -> Action | None:
        # dex2oat compiles no initialiser.
        if change.cause == _CLASS_INIT or method.name.endswith(".<clinit>()"):
            return preload
        if change.cause not in _BY_INTERPRETER:
            return self._in_code(method, change)
        is_boot = preloading.is_on_boot_class_path(method.declaring_class)
        if is_placeholder(method.name) or not is_boot:
            return None
        # The methods of a debuggable app are interpreted whatever the image holds.
        if change.runtime_owned:
            return None
        if obstacle := compiling.obstacle(method):
            self.not_compiled[obstacle].add(method.name)
            return None
        if method.name not in self._profile_lines:
            self._profile_lines[method.name] = profile_line(method)
        holder = Holder(method.declaring_class, method.declaring_class, method.holder.jar)
        action = self._action(ActionKind.COMPILE, holder, change.cause)
        action.lines.add(self._profile_lines[method.name])
        return action

    def _of_unseen(self, writer: Writer) -> Action | None:
        """Return the action for a traced write that left no change."""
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


class _PlainChanges:
    """The changes in a table's objects whose action follows from their holder and cause."""

    def __init__(self, table: ChangeTable, number_of_name: Mapping[str, int]) -> None:
        self._table = table
        holders = table.holders
        numbers = [NO_ACTION if h == NO_HOLDER else number_of_name[h.name] for h in holders.values]
        is_by_code = table.causes.where(_BY_CODE.__contains__) & ~table.runtime_owned
        # By row. The last of the numbers is for the rows without a holder's code.
        self._actions = np.array([*numbers, NO_ACTION])[np.where(is_by_code, holders.codes, -1)]
        self._is_needed = np.zeros(len(table.pages), np.bool_)

    def needs(self, rows: Ints) -> dict[int, PageActions]:
        """Return the actions that each page needs, for these rows of one process."""
        self._is_needed[rows] = True
        actions, pages = self._actions[rows].tolist(), self._table.pages[rows]
        spans = pairwise([*run_starts(pages).tolist(), len(rows)])
        needs: defaultdict[int, PageActions] = defaultdict(set)
        for first, stop in spans:
            needs[pages.item(first)].update(actions[first:stop])
        return needs

    def causes_of(self, numbers: Ints) -> Iterator[tuple[Holder, str]]:
        """The distinct holders and causes that these actions were needed for."""
        holders, causes = self._table.holders, self._table.causes
        rows = self._is_needed & (rows_of(numbers, self._actions) >= 0)
        pairs = holders.codes[rows] * len(causes.values) + causes.codes[rows]
        for pair in distinct(pairs).tolist():
            holder, cause = divmod(pair, len(causes.values))
            yield holders.values[holder], causes.values[cause]


def _is_part_of_initializing(change: Change) -> bool:
    """ART locks a class to initialise it, and an initialiser that logs asks for its name."""
    return change.field == _NAME or change.cause == Cause.LOCK.value


def profile_line(method: DirtyMethod) -> str:
    """``HSPLjava/lang/Integer;->toOctalString(I)Ljava/lang/String;``"""
    returns, _, rest = method.name.partition(f" {method.declaring_class}.")
    name, _, parameters = rest.removesuffix(")").partition("(")
    types = "".join(map(descriptor, filter(None, parameters.split(", "))))
    return f"HSP{descriptor(method.declaring_class)}->{name}({types}){descriptor(returns)}"
