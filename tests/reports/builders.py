"""Small reports and verdicts that need no test data."""

import json
from dataclasses import fields, replace

from pytest_imgdiag.budgets.limits import Limit
from pytest_imgdiag.budgets.rules import Subject
from pytest_imgdiag.budgets.verdict import Outcome, Reading, Verdict
from pytest_imgdiag.metrics.findings import Change, DirtyObject, DirtyPage, Suspect
from pytest_imgdiag.metrics.from_json import report_from_json
from pytest_imgdiag.metrics.names import TOTAL_METRICS
from pytest_imgdiag.metrics.process_report import ComponentReport, ListedFindings, ProcessReport
from pytest_imgdiag.metrics.report import ComponentInfo, ImageInfo, Report, SectionInfo
from pytest_imgdiag.snapshot.model import TargetInfo

PAGE = 4096
BEGIN = 0x70000000

AWKWARD = [
    "</script><script>document.title='ran'</script>",
    "<img src=x onerror=\"document.title='ran'\"><!--",
    "=HYPERLINK(A1)",
    " @user -1+1 #12",
    "a|b `c` **d** _e_ __f__ [g](h) ~~i~~ $j$ &amp; \\| \\",
    "]]> {{ 7 * 7 }} '\",;",
    "nul\0 escape\x1b[31m bell\a \x12\x7f\x85 line\r\n# next\u2028\u202e",
    "lone \ud800 \udcff \uffff",
    "größe 名前 😀",
]


def dirty_object(field, page, slot=0, *, path=None, after=1, runtime_owned=False):
    change = Change(field, "int", 0, after, "instance_write", 8, [8], page)
    change = replace(change, runtime_owned=runtime_owned)
    offset = page * PAGE + 16 * slot
    class_name = field.rpartition(".")[0]
    dirty = DirtyObject(class_name, BEGIN + offset, offset, "boot.art", 16, path, [change])
    return replace(dirty, runtime_owned=runtime_owned)


def varied(process, **changes):
    """Like ``replace``, but it also takes other objects, methods, tables, pages or components."""
    parts = [part.name for part in fields(ListedFindings)]
    if changes.keys() & parts:
        listed = {part: changes.pop(part, getattr(process, part)) for part in parts}
        changes["findings"] = ListedFindings(**listed)
    return replace(process, **changes)


def process(name, objects, pid=100, *, suspect=None):
    """With a ``suspect``, page 0 is false dirty."""
    pages = [_page(page, "dirty") for page in sorted({o.changes[0].page for o in objects})]
    differing = len(pages)
    if suspect:
        pages.insert(0, _page(0, "false_dirty", Suspect("a.Lock", BEGIN, 0, 8, suspect, "a lock")))
    totals = dict.fromkeys(TOTAL_METRICS, 0) | {
        "dirty_pages": len(pages),
        "dirty_bytes": len(pages) * PAGE,
        "false_dirty_pages": len(pages) - differing,
        "differing_pages": differing,
        "dirty_objects": len(objects),
    }
    components = {"boot.art": ComponentReport(totals, {})}
    findings = ListedFindings(components, objects, [], [], pages)
    return ProcessReport(pid, name, 2.0, "108-0", "zygote", 1, BEGIN, totals, {}, findings)


def report(*processes, target="local", pages=64, **others):
    half = pages // 2 * PAGE
    sections = [SectionInfo("Objects", 0, half), SectionInfo("ArtMethods", half, half)]
    component = ComponentInfo("boot.art", "/boot.art", BEGIN, pages * PAGE, 0, pages, sections)
    images = {"108-0": ImageInfo("108", 8, "arm64", [component], [])}
    info = TargetInfo(target, PAGE, "6.1")
    return Report(info, images, list(processes), "2026-01-01T00:00:00Z", **others)


def awkward_report(text, processes=1):
    """``text`` stands wherever a target or its heap can put one."""
    objects = [dirty_object(f"{text}.{text}", 1, path=text, after=text)]
    children = [process(text, objects, 100 + n, suspect=text) for n in range(processes)]
    return report(*children, target=text, warnings=[text])


def crowded_report(processes=200, objects=300, pages=7680):
    """A device's worth: every process dirties objects of its own choice on a 30 MB image."""

    def child(number):
        chosen = ((number * 7 + n * 11) % 2000 for n in range(objects))
        dirty = [dirty_object(f"android.app.Class{n}.field", 1 + n // 4, n % 4) for n in chosen]
        return process(f"com.example.app{number}", dirty, 100 + number)

    return report(*map(child, range(processes)), pages=pages)


def verdict(outcome, name="a.B", *, target="local", details="", headline=None, pid=100):
    rule_id = f"dirty_objects[classes:{name}]"
    outcome = Outcome(outcome)
    is_judged = outcome not in (Outcome.ERROR, Outcome.SKIPPED)
    return Verdict(
        rule_id,
        "thresholds/app.yaml",
        "thresholds/app.yaml:3",
        target,
        Subject("classes", name, "dirty_objects"),
        Limit(max=1),
        outcome,
        f"{rule_id}: {outcome}" if headline is None else headline,
        details,
        readings=[Reading(pid, "app", 2, outcome)] if is_judged else [],
        process_count=int(is_judged),
    )


def read_back(measured):
    return report_from_json(json.loads(json.dumps(measured.to_json())), "report.json")


def _page(page, state, *suspects):
    differing = int(state == "dirty")
    address = BEGIN + page * PAGE
    return DirtyPage(
        page, address, "boot.art", "Objects", state, differing, True, False, list(suspects)
    )
