"""With a captured heap, says what each reference that leads out of the images points to."""

from pytest_imgdiag.capture.snapshot import CapturedProcess
from pytest_imgdiag.heap.new_values import describe_heap_objects
from pytest_imgdiag.metrics.report import ProcessReport


def note_new_values(report: ProcessReport, process: CapturedProcess) -> None:
    # Of a field's values, only a reference is spelled in hexadecimal.
    references = [
        (change, int(change.after, 16))
        for part in (report, *report.app_images.values())
        for dirty in part.objects
        for change in dirty.changes
        if isinstance(change.after, str) and change.after.startswith("0x")
    ]
    notes = describe_heap_objects(process, {address for _, address in references})
    for change, address in references:
        change.after_note = notes.get(address, change.after_note)
