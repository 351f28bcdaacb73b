"""The ``image:`` section of threshold files. Its rules need no process."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from pytest_imgdiag.art.component import INSTRUCTION_SETS
from pytest_imgdiag.art.contents import COUNTS
from pytest_imgdiag.budgets.limits import is_size, parse_amount
from pytest_imgdiag.budgets.reading.image_figures import (
    CHANGE_METRICS,
    COMPONENTS,
    PACKAGES,
    SECTIONS,
    UNINITIALIZED,
    ClassReader,
    ImageFiles,
    SizeReader,
)
from pytest_imgdiag.budgets.reading.sections import Context, read_limits
from pytest_imgdiag.budgets.reading.yaml_tree import Node, remedy
from pytest_imgdiag.budgets.rules import TOTALS, FigureReader, FileEntry, Rule
from pytest_imgdiag.files import note_input

_SECTION = "image"
METRICS_BY_PART = {
    TOTALS: (*COUNTS, *CHANGE_METRICS),
    COMPONENTS: COUNTS,
    SECTIONS: ("bytes",),
    PACKAGES: ("classes", UNINITIALIZED, *CHANGE_METRICS),
}
_PATHS = ("file", "before", "sysroot")
KEYS = (*_PATHS, "abi", "reason", *METRICS_BY_PART)
_EXAMPLE = "out/system: {totals: {bytes: 32 MiB}}"


def read_image_rules(node: Node, context: Context) -> Iterator[Rule]:
    for name, entry in node.mapping(_SECTION, f"{_SECTION}: {{{_EXAMPLE}}}").items():
        if name in (*METRICS_BY_PART, *_PATHS) and not _has_parts(entry):
            raise entry.error(f"{name} belongs under an image's name, as in '{_EXAMPLE}'")
        if loose := entry.mapping(name, _EXAMPLE).keys() & set(METRICS_BY_PART[TOTALS]):
            raise entry.error(f"{min(loose)} belongs under totals")
        entries = entry.entries(name, _EXAMPLE, KEYS)
        files, noted = _read_files(name, entry, entries), context.with_notes(entries)
        rules: dict[str, Rule] = {}
        for part, key, limits in _limits(entries):
            subject = f"{name}:{key}" if key else name
            for rule in read_limits(limits, _SECTION, subject, METRICS_BY_PART[part], noted):
                metric = rule.subject.metric
                if metric in CHANGE_METRICS and files.earlier_path is None:
                    raise limits.error(f"{metric} needs an earlier image; add before: under {name}")
                if not is_size(metric):
                    _require_counts(rule, limits)
                if rule.optional:
                    raise limits.error("an image rule cannot be optional; remove that key")
                if rule.id in rules:
                    raise limits.error(f"{rule.id} is also on line {rules[rule.id].line}")
                reader = _figure_reader(files, part, key, metric)
                rules[rule.id] = replace(
                    rule, figure_reader=reader, entry=FileEntry(name, files.path)
                )
        if not rules:
            raise entry.error(f"{name} has no rule; write it as in '{_EXAMPLE}'")
        yield from rules.values()


def _figure_reader(files: ImageFiles, part: str, key: str, metric: str) -> FigureReader:
    if part == PACKAGES or metric in CHANGE_METRICS:
        return ClassReader(files, key or "*", metric)
    return SizeReader(files, part, key, metric)


def _require_counts(rule: Rule, limits: Node) -> None:
    """Refuse a limit that is not a whole number.

    A plugin may have a metric called ``classes``, so the table of metrics cannot say this.
    """
    for spelling in rule.spellings.values():
        try:
            parse_amount("dirty_objects", spelling.text)
        except ValueError:
            raise limits.error(
                f"{spelling.text!r} is not a limit for {rule.subject.metric}; write a whole "
                "number, without a unit or separators"
            ) from None


def _has_parts(entry: Node) -> bool:
    return isinstance(entry.value, dict) and not entry.value.keys().isdisjoint(METRICS_BY_PART)


def _limits(entries: Mapping[str, Node]) -> Iterator[tuple[str, str, Node]]:
    """Each mapping of metrics, with its part and the name that it stands under."""
    for part, node in entries.items():
        if part == TOTALS:
            yield part, "", node
        elif part in METRICS_BY_PART:
            example = f"{part}: {{NAME: {{{METRICS_BY_PART[part][0]}: 100}}}}"
            for key, limits in node.mapping(part, example).items():
                if not key:
                    raise limits.error(f"a name under {part} is empty")
                yield part, key.replace("/", ".") if part == PACKAGES else key, limits


def _read_files(name: str, entry: Node, entries: Mapping[str, Node]) -> ImageFiles:
    folder = entry.path.parent
    paths = {key: folder / entries[key].text(key) for key in _PATHS if key in entries}
    paths.setdefault("file", folder / name)
    for path in paths.values():
        note_input(path)
    abi = entries["abi"].text("abi") if "abi" in entries else None
    if abi is not None and abi not in INSTRUCTION_SETS:
        raise entries["abi"].error(f"abi is {abi!r}; {remedy(abi, INSTRUCTION_SETS)}")
    return ImageFiles(paths["file"], paths.get("before"), paths.get("sysroot"), abi)
