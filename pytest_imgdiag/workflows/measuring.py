"""From options to finished reports."""

from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.workflows.attachment import Attachment
from pytest_imgdiag.workflows.targets import TargetOptions


def take_reports(options: TargetOptions) -> list[Report]:
    """One report for each source, with the plugins' hooks applied."""
    return [take_report(source) for source in options.by_source().values()]


def take_report(options: TargetOptions) -> Report:
    """The report of the only source."""
    with Attachment(options) as attachment:
        return attachment.report()
