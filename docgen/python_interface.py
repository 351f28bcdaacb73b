"""The reference of the Python interface, from its signatures and docstrings."""

import inspect
from collections.abc import Callable, Iterator
from enum import Enum
from typing import Any

import pytest_imgdiag
from docgen.markdown import code, paragraphs, table
from pytest_imgdiag import plugin
from pytest_imgdiag.workflows import hookspecs

# The members that programs may rely on. The other members of these types are private.
PUBLIC_MEMBERS = {
    "Attachment": "capture report trace close",
    "TracedBlock": "snapshot report",
    "Snapshot": "processes gone target captured_at",
    "Report": "processes process zygotes gone warnings to_json",
    "ProcessReport": "pid name against totals unavailable classes fields causes objects methods "
    "pages trace spaces runtime",
    "DirtyObject": "class_name address size path changes runtime_owned represents",
    "DirtyMethod": "name declaring_class address changes",
    "Change": "field type before after cause page runtime_owned",
    "DirtyPage": "page address component section state differing_bytes writer",
    "Writer": "by effect path field index thread seconds_since_fork stack",
    "Frame": "name file is_java",
    "TraceInfo": "recorder lost_samples",
    "Thresholds": "rules min_age",
    "Rule": "id location reason optional",
    "Verdict": "rule_id outcome ok value message notes",
    "Outcome": "",
    "History": "folder releases baseline",
    "Baseline": "release",
    "Meter": "measure trace",
    "Delta": "report",
    "DexReport": "totals sections warnings",
    "DexFigures": "bytes pages touched_pages fewest_pages",
    "Heap": "find path set_tag follow_references warnings",
    "HeapObject": "address class_name size length represents tag class_tag",
    "Reference": "kind referrer referee number field thread depth",
    "Kind": "",
    "Visit": "",
    "Target": "info read read_process_table signal paused close",
    "LocalTarget": "",
    "TargetOptions": "serials pids",
    "TargetInfo": "name page_size kernel fingerprint abi",
    "ReadFile": "path",
    "ReadLines": "path containing",
    "ReadBlocks": "path block_size runs",
    "ReadFailure": "fault detail",
    "Fault": "",
}


def _exported() -> list[Any]:
    return [getattr(pytest_imgdiag, name) for name in vars(pytest_imgdiag)["__all__"]]


def _call(function: Callable[..., object]) -> str:
    """Return how a function is called, without annotations, whose text varies between Pythons."""
    parameters = [
        each.replace(annotation=each.empty)
        for each in inspect.signature(function).parameters.values()
        if each.name != "self"
    ]
    return f"{function.__name__}{inspect.Signature(parameters)}"


def _described(function: Callable[..., object]) -> str:
    return f"### {function.__name__}\n\n{code(_call(function))}\n\n{paragraphs(function.__doc__)}"


def functions() -> str:
    return "\n\n".join(_described(each) for each in _exported() if inspect.isfunction(each))


def hooks() -> str:
    found = (each for name, each in vars(hookspecs).items() if name.startswith("pytest_imgdiag_"))
    return "\n\n".join(map(_described, found))


def fixtures() -> str:
    rows = ((code(name), paragraphs(getattr(plugin, name).__doc__)) for name in plugin.__all__)
    return table(("Fixture", "Meaning"), rows)


def errors() -> str:
    root = pytest_imgdiag.ImgdiagError
    found = [each for each in _exported() if inspect.isclass(each) and issubclass(each, root)]
    rows = (
        (code(e.__name__), code(e.__mro__[1].__name__), str(e.exit_status), paragraphs(e.__doc__))
        for e in sorted(found, key=lambda error: len(error.__mro__))
    )
    return table(("Error", "Base", "`exit_status`", "Meaning"), rows)


def types() -> str:
    found = [e for e in _exported() if inspect.isclass(e) and not issubclass(e, Exception)]
    found.sort(key=lambda kind: list(PUBLIC_MEMBERS).index(kind.__name__))
    return "\n\n".join(part for kind in found for part in _type(kind))


def _type(kind: type) -> Iterator[str]:
    members = PUBLIC_MEMBERS[kind.__name__].split()
    methods = [own for name in members if inspect.isfunction(own := getattr(kind, name, None))]
    attributes = [name for name in members if getattr(kind, name, None) not in methods]
    yield f"### {kind.__name__}"
    yield paragraphs(kind.__doc__).partition("\n")[0]
    if issubclass(kind, Enum):
        yield f"Its values are {code(*kind.__members__)}."
    lines = [f"- Attributes: {code(*attributes)}"] if attributes else []
    for method in methods:
        summary = paragraphs(method.__doc__).partition("\n")[0]
        lines.append(f"- {code(_call(method))}{summary and ': '}{summary}")
    if lines:
        yield "\n".join(lines)
