"""The warnings that come with a list."""

from collections.abc import Sequence

from pytest_imgdiag.metrics.report import Report
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.packing.dirty_list import Outlook
from pytest_imgdiag.packing.footprint import MeasuredImage
from pytest_imgdiag.packing.grammar import Grammar, grammar_of
from pytest_imgdiag.packing.prediction import Prediction
from pytest_imgdiag.text import counted

_SURE_ENOUGH = 0.9


def report_warnings(report: Report) -> list[str]:
    return [
        *report.warnings,
        *(text for process in report.processes for text in process.warnings),
        *(f"{gone.name} (pid {gone.pid}) is left out: {gone.reason}" for gone in report.gone),
    ]


def image_warnings(images: Sequence[MeasuredImage], base: Bins, grammar: Grammar) -> list[str]:
    warnings = []
    own = grammar_of(base.image)
    if own is not grammar and (own, grammar) != (Grammar.OFFSETS, Grammar.DESCRIPTORS):
        reads = f"reads {own.value}" if own else "takes no list"
        warnings.append(
            f"the dex2oat of image version {base.image.version} usually {reads}; "
            f"the prediction supposes one that reads {grammar.value}"
        )
    for measured in images:
        if len(measured.image.objects) != len(base.image.objects):
            warnings.append(
                f"{measured.image.components[0].path} and {base.image.components[0].path} "
                "do not hold the same objects; the prediction is for the former"
            )
        if count := sum(measured.is_rewritten_at_load(f.process) for f in measured.footprints):
            warnings.append(
                f"{counted(count, 'process', 'processes')} measured against a relocated or "
                "compressed image, whose pages no list can keep clean; measure a zygote's children"
            )
    return warnings


def prediction_warnings(outlooks: Sequence[Outlook], prediction: Prediction | None) -> list[str]:
    if prediction is None:
        return [
            f"no prediction: {outlook.process.unavailable['dirty_pages']}"
            for outlook in outlooks
            if outlook.dirty_pages is None
        ]
    warnings = []
    if prediction.confidence < _SURE_ENOUGH:
        warnings.append(
            f"only {prediction.confidence:.0%} of the trials ended in the predicted range; "
            "too much rests on writes that cannot be seen"
        )
    if sum((each.expected_pages or 0) - (each.dirty_pages or 0) for each in outlooks) > 0:
        warnings.append("this list is likelier to cost pages than to save them")
    return warnings
