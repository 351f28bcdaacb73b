"""Words the actions of ``advise``, and ranks them in a table."""

from collections.abc import Iterable

from pytest_imgdiag.advice.actions import Action, ActionKind
from pytest_imgdiag.metrics.names import Cause
from pytest_imgdiag.reports.rankings import Ranking
from pytest_imgdiag.table import Cell
from pytest_imgdiag.text import byte_size, counted

_DEEDS = {
    Cause.LOCK.value: "locking",
    Cause.IDENTITY_HASH.value: "taking the identity hash of",
    Cause.JNI_BINDING.value: "binding the natives of",
}
_ON_THE_CLASS_OBJECT = {Cause.LOCK.value, Cause.IDENTITY_HASH.value}


def action_ranking(actions: Iterable[Action], title: str = "Action") -> Ranking:
    actions = list(actions)
    has_heap = any(action.retained_bytes for action in actions)
    rows: list[list[Cell]] = [
        [
            byte_size(round(action.saved_bytes)),
            byte_size(action.sole_bytes),
            *[byte_size(action.retained_bytes)] * has_heap,
            action.processes,
            describe_action(action),
        ]
        for action in actions
    ]
    return Ranking(
        ["Gives back", "Alone", *["Frees in the heap"] * has_heap, "Processes", title], rows
    )


def describe_action(action: Action) -> str:
    if action.holder is None:
        return f"pack {counted(len(action.lines), 'object')} with `imgdiag dirty-list`"
    name = action.holder.name
    if action.kind is ActionKind.PRELOAD:
        return f"preload {name}"
    if action.kind is ActionKind.COMPILE:
        return f"compile {counted(len(action.lines), 'method')} of {name} into the boot image"
    # A Class object's own fields, such as its name, are filled in when code asks for them.
    write = "reflecting on" if name == action.holder.class_name else "writing to"
    deeds = " and ".join(sorted({_DEEDS.get(cause, write) for cause in action.causes}))
    if name == action.holder.class_name and _ON_THE_CLASS_OBJECT.intersection(action.causes):
        name += ".class"
    places = [f"in {caller}" for caller, _ in action.callers.most_common(1)]
    places += [f"perhaps in {candidate}" for candidate in action.candidates]
    return ", ".join([f"change code: stop {deeds} {name}", *places[:1]])
