"""JUnit XML for the command line, with the cases that pytest writes for the same rules.

junit-xml drops control characters, breaks on lone surrogates and writes a failure without a
message as a pass, so it is given only printable text, and never an empty message.
"""

from collections.abc import Sequence

from junit_xml import TestCase, TestSuite, to_xml_report_string

from pytest_imgdiag.budgets.verdict import Outcome, Verdict
from pytest_imgdiag.reports.verdicts import spans_targets
from pytest_imgdiag.text import printable


def render_junit(verdicts: Sequence[Verdict]) -> str:
    """One case for each verdict. Cases have no properties, which Jenkins' xUnit plugin refuses."""
    with_target = spans_targets(verdicts)
    cases = [_case(verdict, with_target) for verdict in verdicts]
    document: str = to_xml_report_string([TestSuite("imgdiag", cases)], encoding="utf-8")
    return document


def _case(verdict: Verdict, with_target: bool) -> TestCase:
    case = TestCase(printable(verdict.rule_id), printable(_class_name(verdict, with_target)))
    message = printable(verdict.headline or verdict.outcome.value)
    # GitLab shows the element's text and not its message, so the text has the headline too.
    text = "\n".join([message, *map(printable, verdict.details.splitlines())])
    match verdict.outcome:
        case Outcome.FAILED:
            case.add_failure_info(message, text)
        case Outcome.ERROR:
            case.add_error_info(message, text)
        case Outcome.SKIPPED:
            case.add_skipped_info(message, text)
    remarks = [text] if verdict.outcome is Outcome.WARNED else []
    remarks += [f"warning: {printable(warning)}" for warning in verdict.warnings]
    case.stdout = "\n".join([*remarks, *(f"note: {note}" for note in verdict.notes)])
    return case


def _class_name(verdict: Verdict, with_target: bool) -> str:
    """``FILE::TARGET`` as pytest writes it, with dots."""
    name = verdict.file.replace("/", ".")
    return f"{name}.{verdict.target}" if with_target and verdict.target else name
