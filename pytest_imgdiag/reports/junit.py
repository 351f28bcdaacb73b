"""JUnit XML for the command line, with the cases that pytest writes for the same rules.

It has only the elements and attributes that Jenkins' xUnit plugin allows, in its junit-10.xsd.
"""

from collections import Counter
from collections.abc import Sequence
from xml.etree import ElementTree

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.reports.verdicts import spans_targets
from pytest_imgdiag.text import printable

_TAGS = {Outcome.FAILED: "failure", Outcome.ERROR: "error", Outcome.SKIPPED: "skipped"}
# All rules are judged together, so none has a time of its own. Some readers need one all the same.
_NO_TIME = "0.000"


def render_junit(verdicts: Sequence[Verdict]) -> str:
    """Return a document with one case for each verdict."""
    counts = Counter(verdict.outcome for verdict in verdicts)
    totals = {
        "tests": str(len(verdicts)),
        "failures": str(counts[Outcome.FAILED]),
        "errors": str(counts[Outcome.ERROR]),
        "time": _NO_TIME,
    }
    root = ElementTree.Element("testsuites", totals)
    suite = ElementTree.SubElement(
        root, "testsuite", totals, name="imgdiag", skipped=str(counts[Outcome.SKIPPED])
    )
    with_target = spans_targets(verdicts)
    suite.extend([_case(verdict, with_target) for verdict in verdicts])
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(root, "unicode")}\n'


def _case(verdict: Verdict, with_target: bool) -> ElementTree.Element:
    name, class_name = printable(verdict.rule_id), printable(_class_name(verdict, with_target))
    case = ElementTree.Element("testcase", name=name, classname=class_name, time=_NO_TIME)
    message = printable(verdict.headline or verdict.outcome.value)
    # GitLab shows the element's text and not its message, so the text has the headline too.
    text = "\n".join([message, *map(printable, verdict.details.splitlines())])
    if tag := _TAGS.get(verdict.outcome):
        ElementTree.SubElement(case, tag, type=tag, message=message).text = text
    remarks = [text] if verdict.outcome is Outcome.WARNED else []
    remarks += [f"warning: {printable(warning)}" for warning in verdict.warnings]
    remarks += [f"note: {printable(note)}" for note in verdict.notes]
    if remarks:
        ElementTree.SubElement(case, "system-out").text = "\n".join(remarks)
    return case


def _class_name(verdict: Verdict, with_target: bool) -> str:
    """``FILE::TARGET`` as pytest writes it, with dots."""
    name = verdict.file.replace("/", ".")
    return f"{name}.{verdict.target}" if with_target and verdict.target else name
