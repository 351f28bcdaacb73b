"""Loads threshold files, with the files that they extend."""

import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from pytest_imgdiag.budgets.accepted import Entry
from pytest_imgdiag.budgets.limits import parse_amount
from pytest_imgdiag.budgets.owners import Owners, Teams
from pytest_imgdiag.budgets.process_lists import ProcessPatterns
from pytest_imgdiag.budgets.reading.accepted_list import ACCEPTED, read_accepted, read_groups
from pytest_imgdiag.budgets.reading.conditions import read_conditions
from pytest_imgdiag.budgets.reading.overrides import as_own_limits, merged_rules
from pytest_imgdiag.budgets.reading.owner_names import OWNERS, read_owners
from pytest_imgdiag.budgets.reading.sections import SECTIONS, Context, read_section
from pytest_imgdiag.budgets.reading.yaml_tree import Node, from_python, read_yaml, remedy
from pytest_imgdiag.budgets.rules import (
    KNOWN_PROCESSES,
    NEW,
    PROCESS_GROUPS,
    Rule,
    ThresholdFile,
    Thresholds,
)
from pytest_imgdiag.errors import BadFileError, ThresholdError, require_argument
from pytest_imgdiag.files import StrPath
from pytest_imgdiag.folders import files_below, is_yaml
from pytest_imgdiag.metrics.names import BEFORE, IMAGE, ZYGOTE
from pytest_imgdiag.snapshot.spaces import BOOT_IMAGE, RUNTIME_SPACES, ZYGOTE_HEAP
from pytest_imgdiag.text import printable

VERSION = 1
MAX_EXTEND_DEPTH = 16
MAX_BASES = 100
MIN_AGE, SPACES = "min_age", "spaces"
KEYS = (
    "version",
    "extend",
    "against",
    "when",
    SPACES,
    MIN_AGE,
    KNOWN_PROCESSES,
    PROCESS_GROUPS,
    *SECTIONS,
    "dex",
    "image",
    ACCEPTED,
    OWNERS,
)
_EXAMPLE = "totals: {dirty_pages: 40}"
_NEW_EXAMPLE = "new: {dirty_objects: 0}"


def load_thresholds(*paths: StrPath, extra_metrics: Collection[str] | None = ()) -> Thresholds:
    """Read and validate threshold files. A folder stands for all the YAML files below it.

    ``extra_metrics`` names the metrics that plugins add to the totals. With ``None`` any name
    passes for one, and a name that the report lacks is an error when its rule is judged.
    """
    if not paths:
        raise ThresholdError("no threshold file was given")
    for path in paths:
        require_argument("each path", path, str | os.PathLike, "text or a Path")
        if "\0" in os.fspath(path):
            raise ThresholdError(f"cannot read {os.fspath(path)!r}: it is no valid path")
    loader = _Loader(Context(extra_metrics))
    files = {os.path.realpath(file): file for path in paths for file in threshold_files(path)}
    return _with_rules([loader.load(read_yaml(file), ZYGOTE) for file in files.values()])


def thresholds_from_mapping(
    mapping: Mapping[str, object], origin: str, *, extra_metrics: Collection[str] | None = ()
) -> Thresholds:
    """The rules of a threshold file given as Python data. ``against`` defaults to ``before``.

    A metric at the top stands for that metric under ``totals``. ``origin`` names them in messages.
    """
    loose = {key: value for key, value in mapping.items() if key not in KEYS}
    data = {key: value for key, value in mapping.items() if key in KEYS}
    if loose:
        totals = data.get("totals", {})
        if isinstance(totals, Mapping) and (twice := loose.keys() & totals.keys()):
            raise ThresholdError(
                f"{origin}: {min(twice)} is also under totals; keep one of the two"
            )
        data["totals"] = {**loose, **totals} if isinstance(totals, Mapping) else totals
    root = from_python(data, Path(origin))
    return _with_rules([_Loader(Context(extra_metrics)).load(root, BEFORE)])


def is_threshold_file(path: Path) -> bool:
    """Whether a YAML file is meant as one, valid or not: most of its keys are ours."""
    try:
        top = read_yaml(path).value
    except BadFileError:
        return False
    keys = set(top) - {"version"} if isinstance(top, dict) else set()
    return len(keys.intersection(KEYS)) > len(keys) / 2


def threshold_files(path: StrPath) -> list[Path]:
    """The file itself, or the YAML files of a folder and its subfolders by name."""
    if not os.path.isdir(path):
        return [Path(path)]
    found = sorted(files_below(Path(path)))
    # It may have led to a folder, as in a submodule that was not checked out.
    if broken := next((each for each in found if not os.path.exists(each)), None):
        raise BadFileError(f"cannot read {broken}: it is a link that leads nowhere")
    files = list(filter(is_yaml, found))
    if not files:
        raise ThresholdError(f"{path} holds no .yaml or .yml file; write one with `budgets init`")
    return files


def _with_rules(files: list[ThresholdFile]) -> Thresholds:
    """A file may be without rules only to give others their conditions, list or owners."""
    bases = {base for file in files for base in file.bases}
    for file in files:
        if not file.rules and file.path.resolve() not in bases:
            message = f"{file.path}:1: there is no rule; add one, such as '{_EXAMPLE}'"
            raise ThresholdError(printable(f"{message}, or name this file under extend in another"))
        has_list = file.accepted is not None
        if has_list and file.path.resolve() not in bases and not _rules_under_new(file.rules):
            message = f"{file.path}: no rule uses its {ACCEPTED} list; add '{_NEW_EXAMPLE}'"
            raise ThresholdError(printable(message))
    return Thresholds([file for file in files if file.rules])


def _rules_under_new(rules: list[Rule]) -> list[Rule]:
    return [rule for rule in rules if rule.subject.section == NEW]


@dataclass
class _Layer:
    """What a file says, alone or with its bases."""

    against: str | None = None
    when: dict[str, list[str]] = field(default_factory=dict)
    min_age: float | None = None
    spaces: set[str] | None = None
    # Those of a base come first.
    rules: list[Rule] = field(default_factory=list)
    # None without a list.
    accepted: dict[Entry, None] | None = None
    known: dict[str, None] = field(default_factory=dict)
    owners: dict[str, Teams] = field(default_factory=dict)
    has_aliases: bool = False

    def overlay(self, other: "_Layer") -> None:
        self.against = other.against or self.against
        self.spaces = other.spaces or self.spaces
        self.when.update(other.when)
        self.min_age = self.min_age if other.min_age is None else other.min_age
        self.known |= other.known
        self.rules += as_own_limits(other.rules, self.rules) if self.known else other.rules
        self.owners.update(other.owners)
        self.has_aliases |= other.has_aliases
        if other.accepted is not None:
            self.accepted = (self.accepted or {}) | other.accepted


# By resolved path, each file after its own bases. One that is reached twice keeps its first place,
# or it would undo what has replaced its rules.
_Lineage = dict[Path, _Layer]


class _Loader:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._lineages: dict[Path, _Lineage] = {}

    def load(self, root: Node, default_against: str) -> ThresholdFile:
        if root.value == "":
            raise root.error(f"the file is empty; add a rule, such as '{_EXAMPLE}'")
        bases, own = self._read(root, (root.path,))
        layer = _Layer()
        for each in (*bases.values(), own):
            layer.overlay(each)
        rules = [
            rule if rule.file == root.path else replace(rule, file=root.path)
            for rule in merged_rules(layer.rules)
        ]
        accepted = None if layer.accepted is None else tuple(layer.accepted)
        if accepted is None and (needing_list := _rules_under_new(rules)):
            raise ThresholdError(
                printable(
                    f"{needing_list[0].location}: {NEW} needs a list, but {root.path} has no "
                    f"{ACCEPTED}; restore it, or write one with `imgdiag budgets init`"
                )
            )
        if layer.owners:
            owners = Owners(layer.owners)
            rules = [replace(rule, owners=owners) for rule in rules]
        against = layer.against or default_against
        known, min_age = ProcessPatterns(layer.known), layer.min_age or 0
        return ThresholdFile(
            root.path,
            against,
            layer.when,
            rules,
            frozenset(bases),
            accepted,
            known,
            min_age,
            layer.has_aliases,
            has_zygote_spaces=ZYGOTE_HEAP in (layer.spaces or ()),
        )

    def _read(self, root: Node, chain: tuple[Path, ...]) -> tuple[_Lineage, _Layer]:
        if isinstance(root.value, dict) and "version" in root.value:
            _check_version(root.value["version"])
        entries = root.entries("the file", _EXAMPLE, KEYS)
        bases: _Lineage = {}
        own, groups = _Layer(has_aliases=root.has_anchors), read_groups(entries.get(PROCESS_GROUPS))
        for key, node in entries.items():
            if key == "extend":
                for name in _base_names(node):
                    bases |= self._base(node, name, chain)
            elif key == "against":
                own.against = _read_against(node)
            elif key == "when":
                own.when = read_conditions(node)
            elif key == SPACES:
                own.spaces = _read_spaces(node)
            elif key == MIN_AGE:
                own.min_age = _read_min_age(node)
            elif key == KNOWN_PROCESSES:
                own.known = dict.fromkeys(_known_names(node))
            elif key == ACCEPTED:
                own.accepted = dict.fromkeys(read_accepted(node, groups))
            elif key == OWNERS:
                own.owners = read_owners(node)
            elif key == "dex":
                # Local, since it loads the whole dex reader.
                from pytest_imgdiag.budgets.reading.dex_rules import read_dex_rules

                own.rules += read_dex_rules(node, self._context)
            elif key == "image":
                # Local, since it loads the whole image reader.
                from pytest_imgdiag.budgets.reading.image_rules import read_image_rules

                own.rules += read_image_rules(node, self._context)
            elif key in SECTIONS:
                own.rules += read_section(key, node, self._context)
        return bases, own

    def _base(self, node: Node, name: str, chain: tuple[Path, ...]) -> _Lineage:
        path = node.path.parent / name
        if not os.path.isfile(path):
            raise node.error(f"there is no file {path} to extend; the path starts at this folder")
        resolved = path.resolve()
        if resolved in map(Path.resolve, chain):
            cycle = " -> ".join(map(str, (*chain, path)))
            raise node.error(f"extend makes a cycle ({cycle}); remove one link")
        if len(chain) > MAX_EXTEND_DEPTH:
            raise node.error(f"extend goes deeper than the limit of {MAX_EXTEND_DEPTH} files")
        if resolved not in self._lineages:
            bases, own = self._read(read_yaml(path), (*chain, path))
            self._lineages[resolved] = {**bases, resolved: own}
        return self._lineages[resolved]


def _base_names(node: Node) -> list[str]:
    names = node.texts("extend")
    if len(names) > MAX_BASES:
        raise node.error(f"extend names more than the limit of {MAX_BASES} files")
    return names


def _known_names(node: Node) -> list[str]:
    """Return the names. One text with commas in it would match nothing, so a list is asked for."""
    if not isinstance(node.value, list) or not node.value:
        raise node.error(
            f"{KNOWN_PROCESSES} must be a list of names, as in '[mail, com.example.*]'"
        )
    return node.texts(KNOWN_PROCESSES)


def _read_spaces(node: Node) -> set[str]:
    """Read the spaces. Classes move between them, so a file has all or only the boot image."""
    spaces = set(node.texts(SPACES))
    if spaces not in ({BOOT_IMAGE}, set(RUNTIME_SPACES)):
        raise node.error(f"{SPACES} must be [{', '.join(RUNTIME_SPACES)}] or [{BOOT_IMAGE}]")
    return spaces


def _read_min_age(node: Node) -> float:
    text = node.text(MIN_AGE)
    try:
        return parse_amount(MIN_AGE, text.removesuffix("s").strip())
    except ValueError as error:
        raise node.error(f"{MIN_AGE} is {text[:60]!r}; write seconds, such as 10") from error


def _check_version(node: Node) -> None:
    version = node.text("version")
    if version not in (str(VERSION), f"{VERSION}.0"):
        raise node.error(
            f"version {version} is not known; write version: {VERSION}, or upgrade pytest-imgdiag"
        )


def _read_against(node: Node) -> str:
    against = node.text("against").lower()
    if against not in (ZYGOTE, IMAGE, BEFORE):
        raise node.error(f"against is {against!r}; {remedy(against, (ZYGOTE, IMAGE, BEFORE))}")
    return against
