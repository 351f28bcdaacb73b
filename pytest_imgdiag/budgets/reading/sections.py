"""Reads the sections of one threshold file into rules."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from typing import TypeVar

from pytest_imgdiag.budgets.limits import Limit, parse_amount, parse_percentage
from pytest_imgdiag.budgets.reading import typed_names
from pytest_imgdiag.budgets.reading.yaml_tree import Node, remedy
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    CAUSES,
    CLASSES,
    FIELDS,
    METRICS_BY_SECTION,
    NEW,
    NEW_METRICS,
    OBJECTS,
    PROCESS_SECTIONS,
    PROCESSES,
    REQUIRED,
    TOTALS,
    UNLISTED,
    WRITE_METRICS,
    Presence,
    Rule,
    Spelling,
    Subject,
    is_kept_in_history,
)
from pytest_imgdiag.metrics import names
from pytest_imgdiag.metrics.names import Number

MAX_NAME_LENGTH = 1000

_NOTES = ("reason", "optional")
_PRESENCE_KEYS = {"optional", "required"}
AMOUNTS = ("max", "warn", "growth", "noise")
# A rule takes these from one that it replaces, unless it sets them to ``none``.
LIFTABLE, _NO_LIMIT = ("max", "growth"), "none"
_NAME_READERS = {
    CLASSES: typed_names.class_name,
    FIELDS: typed_names.member_name,
    OBJECTS: typed_names.member_name,
    CAUSES: typed_names.cause_name,
}
_EXAMPLE_NAMES = {
    CLASSES: "java.util.HashMap",
    FIELDS: "java.util.HashMap.size",
    OBJECTS: "java.util.Locale.US",
    CAUSES: "identity_hash",
}
_FLAGS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_T = TypeVar("_T")


@dataclass(frozen=True)
class Context:
    """What a rule takes from the mappings around it."""

    # The metrics that plugins add to the totals. With None, any name may be one.
    extra_metrics: Collection[str] | None = ()
    of_zygote: bool = False
    process: str | None = None
    reason: str | None = None
    optional: bool = False

    def with_notes(self, entries: dict[str, Node]) -> Context:
        """Return a copy that has the ``reason`` and ``optional`` among these entries."""
        context = self
        if "reason" in entries:
            context = replace(context, reason=read_reason(entries["reason"]))
        if "optional" in entries:
            context = replace(context, optional=read_flag(entries["optional"], "optional"))
        return context


def read_reason(node: Node) -> str:
    return " ".join(node.text("reason").split())


def read_flag(node: Node, key: str) -> bool:
    flag = node.text(key)
    if flag.lower() not in _FLAGS:
        raise node.error(f"{key} is {flag!r}; write true or false")
    return _FLAGS[flag.lower()]


def read_section(section: str, node: Node, context: Context) -> Iterator[Rule]:
    """The rules under one of ``SECTIONS``."""
    return _READERS[section](section, node, context)


def read_limits(
    node: Node, section: str, name: str, metrics: Collection[str], context: Context
) -> Iterator[Rule]:
    """The rules of a mapping from metrics to limits, such as ``{dirty_objects: 4}``."""
    what = name or section
    entries = node.mapping(what, f"{what}: {{{next(iter(metrics))}: 0}}")
    limits = {metric: limit for metric, limit in entries.items() if metric not in _NOTES}
    if not limits:
        raise node.error(f"{what} sets no limit; add one of {', '.join(metrics)}")
    context = context.with_notes(entries)
    for metric, limit in limits.items():
        if metric in names.INFORMATIONAL_METRICS:
            raise limit.error(
                f"{metric} depends on other processes, so it cannot be limited; use dirty_pages"
            )
        if metric not in metrics:
            raise limit.error(f"{what} has no metric {metric!r}; {_metric_remedy(metric, metrics)}")
        yield _read_rule(limit, Subject(section, name, metric, context.of_zygote), context)


def _metric_remedy(metric: str, metrics: Collection[str]) -> str:
    if metric == "dirty_pages" and "touched_pages" in metrics:
        return "only a process has that one, so use touched_pages or sole_pages"
    if any(metric in known for known in METRICS_BY_SECTION.values()):
        return f"here use one of {', '.join(metrics)}"
    return remedy(metric, metrics)


def _read_totals(section: str, node: Node, context: Context) -> Iterator[Rule]:
    metrics = list(METRICS_BY_SECTION[TOTALS])
    if section == ALL_PROCESSES:
        metrics = [metric for metric in metrics if names.METRICS[metric].unit != "share"]
    if context.extra_metrics is not None:
        metrics += context.extra_metrics
    elif isinstance(node.value, dict):
        metrics += [name for name in node.value if name not in (*names.TOTAL_METRICS, *_NOTES)]
    return read_limits(node, section, "", metrics, context)


def _read_named(section: str, node: Node, context: Context) -> Iterator[Rule]:
    example = f"{section}: {{{_EXAMPLE_NAMES[section]}: {{dirty_objects: 0}}}}"
    line_of: dict[str, int] = {}
    for key, entry in node.mapping(section, example).items():
        if not 0 < len(key) <= MAX_NAME_LENGTH:
            raise entry.error(f"a name must have 1 to {MAX_NAME_LENGTH:,} characters")
        name = _NAME_READERS[section](key)
        if section == CAUSES and name not in typed_names.CAUSE_NAMES:
            raise entry.error(f"{key!r} is not a cause; {remedy(name, typed_names.CAUSE_NAMES)}")
        if name in line_of:
            raise entry.error(f"{name} is also on line {line_of[name]}; keep one of the two")
        line_of[name] = entry.line
        yield from read_limits(entry, section, name, METRICS_BY_SECTION[section], context)


def _read_unlisted(section: str, node: Node, context: Context) -> Iterator[Rule]:
    metrics = {CLASSES: WRITE_METRICS, FIELDS: METRICS_BY_SECTION[FIELDS]}
    entries = node.entries(section, "unlisted: {fields: {dirty_objects: 0}}", metrics)
    for name, entry in entries.items():
        yield from read_limits(entry, section, name, metrics[name], context)


def _read_new(section: str, node: Node, context: Context) -> Iterator[Rule]:
    return read_limits(node, section, "", NEW_METRICS, context)


def _read_zygote(section: str, node: Node, context: Context) -> Iterator[Rule]:
    sections = (*PROCESS_SECTIONS, PROCESSES)
    entries = node.entries(section, "zygote: {totals: {dirty_objects: 2500}}", sections)
    for inner, entry in entries.items():
        yield from read_section(inner, entry, replace(context, of_zygote=True))


def _read_processes(section: str, node: Node, context: Context) -> Iterator[Rule]:
    """Yield each key's rules, and one more that says whether the key must match a process."""
    example = "system_server: {totals: {dirty_bytes: 1 MiB}}"
    sections = PROCESS_SECTIONS if context.of_zygote else (*PROCESS_SECTIONS, NEW)
    for key, process in node.mapping(section, example).items():
        entries = process.entries(f"the process {key}", example, (*sections, *_NOTES, "required"))
        if entries.keys() <= {"reason"}:
            raise process.error(f"the process {key} has no rule; write it as in '{example}'")
        inside = replace(context.with_notes(entries), process=key, optional=False)
        yield Rule(
            REQUIRED._replace(of_zygote=context.of_zygote),
            Limit(),
            path=node.path,
            line=process.line,
            file=node.path,
            reason=inside.reason,
            process=key,
            keys=process.keys,
            presence=_read_presence(process, entries),
        )
        for inner, entry in entries.items():
            if inner in sections:
                yield from read_section(inner, entry, inside)


def _read_presence(process: Node, entries: dict[str, Node]) -> Presence:
    said = {read_flag(entries[k], k) == (k == "required") for k in entries.keys() & _PRESENCE_KEYS}
    if len(said) > 1:
        raise process.error("optional and required contradict each other; keep one of the two")
    if not said:
        return Presence.EXPECTED
    return Presence.REQUIRED if said.pop() else Presence.OPTIONAL


def _read_rule(node: Node, subject: Subject, context: Context) -> Rule:
    entries = {"max": node}
    if isinstance(node.value, dict):
        entries = node.entries(subject.metric, "{max: 60, warn: 50}", (*AMOUNTS, *_NOTES))
        context = context.with_notes(entries)
    lifts = frozenset(key for key in LIFTABLE if key in entries and entries[key].value == _NO_LIMIT)
    entries = {key: entry for key, entry in entries.items() if key not in lifts}
    limit = _read_limit(subject.metric, entries)
    if limit == Limit() and not lifts:
        raise node.error(f"{subject.metric} sets no limit; add max, warn or growth")
    if limit.max is not None and limit.warn is not None and limit.warn > limit.max:
        raise node.error(f"warn is above max in {subject.metric}, so it never warns; lower it")
    if limit.growth is not None and not is_kept_in_history(subject):
        what = subject.name or "what is new"
        raise node.error(f"a history does not keep {subject.metric} of {what}; use max")
    return Rule(
        subject,
        limit,
        path=node.path,
        line=node.line,
        file=node.path,
        reason=context.reason,
        optional=context.optional,
        process=context.process,
        lifts=lifts,
        keys=node.keys,
        spellings={
            key: Spelling(entries[key].text(key), (node.path, *entries[key].end), entries[key].keys)
            for key in AMOUNTS
            if key in entries and not (key == "growth" and limit.is_percent)
        },
    )


def _read_limit(metric: str, entries: dict[str, Node]) -> Limit:
    def amount(key: str) -> Number | None:
        if key not in entries:
            return None
        return _parsed(entries[key], metric, lambda text: parse_amount(metric, text))

    is_percent = "growth" in entries and entries["growth"].text("growth").endswith("%")
    growth = (
        _parsed(entries["growth"], metric, parse_percentage) if is_percent else amount("growth")
    )
    if growth is None and "noise" in entries:
        growth = 0
    return Limit(amount("max"), amount("warn"), growth, is_percent, amount("noise") or 0)


def _parsed(node: Node, metric: str, parse: Callable[[str], _T]) -> _T:
    text = node.text(metric)
    try:
        return parse(text)
    except ValueError as error:
        raise node.error(f"{text[:60]!r} is not a limit for {metric}; {error}") from error


_READERS: dict[str, Callable[[str, Node, Context], Iterator[Rule]]] = {
    TOTALS: _read_totals,
    **dict.fromkeys(_NAME_READERS, _read_named),
    UNLISTED: _read_unlisted,
    NEW: _read_new,
    PROCESSES: _read_processes,
    ALL_PROCESSES: _read_totals,
    "zygote": _read_zygote,
}
SECTIONS = tuple(_READERS)
