"""The files of /proc, threshold files and dirty-image-objects lists."""

import copy
import json
import re
from contextlib import suppress

import numpy as np
import yaml

from pytest_imgdiag.art.paths import ImagePaths
from pytest_imgdiag.budgets.linting.lint import lint
from pytest_imgdiag.budgets.reading.load import KEYS, load_thresholds
from pytest_imgdiag.capture.capturer import Capturer
from pytest_imgdiag.capture.pointers import AddressRanges, code_mappings
from pytest_imgdiag.capture.targets.procfs import age_of, parse_maps, parse_stats
from pytest_imgdiag.errors import ImgdiagError
from pytest_imgdiag.history.baseline import Baseline
from pytest_imgdiag.history.runs import runs_of
from pytest_imgdiag.metrics.measuring.measure import measure
from pytest_imgdiag.metrics.names import CLASS_METRICS, TOTAL_METRICS, Cause
from pytest_imgdiag.packing.bins import Bins
from pytest_imgdiag.packing.grammar import Grammar
from pytest_imgdiag.packing.lint import lint_list
from pytest_imgdiag.reports.junit import render_junit
from pytest_imgdiag.snapshot.file import load_snapshot
from pytest_imgdiag.tools.dirty_list import lint_json, lint_text
from pytest_imgdiag.workflows.budgeting import tighten
from pytest_imgdiag.workflows.checking import check
from tests.fuzz.harness import Harness, edit_json, editing, samples, written
from tests.support.recordings import RecordedTarget, stat_line
from tests.support.released import SNAPSHOT, copy_thresholds

_MAPS = b"""70000000-70001000 rw-p 00000000 00:00 0    [anon:dalvik-/system/framework/boot.art]
7f0000000000-7f0000002000 r-xp 00001000 fd:01 12    /memfd:jit-cache (deleted)
"""
_LIST = b"""# a comment
Ljava/util/Locale; 0
Ljava/util/Locale;.ROOT:Ljava/util/Locale;.baseLocale:Lsun/util/locale/BaseLocale; 1
Ljava/lang/Integer$IntegerCache;.cache:[Ljava/lang/Integer;.3:Ljava/lang/Integer; 2
java.util.HashMap
dirty_obj: 4096 instance 1234 5
"""
_RULE_WORDS = (
    *(*TOTAL_METRICS, *CLASS_METRICS, *KEYS, *(cause.value for cause in Cause)),
    *("max", "warn", "growth", "noise", "optional", "reason", "image", "before", "base.yaml"),
    *("*", "*.*", ".", "[", "[[I", "L;", "java.lang.Class<*>", "java.lang.Class<", "int[].[]"),
    *("0%", "1e99", "1e99%", "1e-99", "9e99 GiB", "0.5", "\u0663", "1_", "java.lang.Object"),
)


def maps(scratch, test_data):
    """With the test data, a recorded process is also captured with the input as its files."""
    target = test_data and RecordedTarget(test_data, "recordings-14/a-plain")
    stat, lines = stat_line(7, 1, command="a) (b"), _MAPS
    if target:
        (pid,) = target.pids.values()
        stat = target.files[f"/proc/{pid}/stat"]
        own = target.files[f"/proc/{pid}/maps"].splitlines(keepends=True)
        lines += b"".join(line for line in own if b"/boot" in line and b".art" in line)
        capturer = Capturer(target)

    def run(data):
        for each in parse_stats(data).values():
            age_of(each, 1.0)
        AddressRanges(code_mappings(parse_maps(data))).outside(np.arange(2))
        if target:
            first, _, rest = data.partition(b"\n")
            target.files |= {f"/proc/{pid}/stat": first, f"/proc/{pid}/maps": rest}
            target.log.clear()
            capturer.capture(target.selection)

    return Harness([stat + lines], run, 2048)


def thresholds(scratch, test_data):
    path = copy_thresholds(scratch)
    whole = path.read_text()
    # Each section alone, because a file is refused at its first fault.
    sections = [f"{part}\n" for part in re.split(r"\n(?=\w)", whole[whole.index("totals:") :])]
    seeds = [whole.encode("utf-16"), *map(str.encode, (whole, *sections))]
    return Harness(seeds, _threshold_user(path), 4096)


def rules(scratch, test_data):
    """Threshold files that are valid YAML, as most changes to their bytes are not."""
    path = copy_thresholds(scratch)
    use = _threshold_user(path)

    def run(original, edits):
        document = copy.deepcopy(original)
        for random in edits:
            edit_json(document, random, _RULE_WORDS)
        use(yaml.safe_dump(document, allow_unicode=True).encode())

    return editing([yaml.safe_load(path.read_text())], run)


def _threshold_user(path):
    report = measure(load_snapshot(SNAPSHOT))
    baseline = Baseline("1", runs_of(report, "1"))

    def use(data):
        loaded = load_thresholds(written(path, data))
        render_junit(check(report, loaded, baseline))
        lint(loaded, list(report.images.values()))
        tighten(loaded, [report])
        assert _rule_ids(path) == [rule.id for rule in loaded.rules], "tighten spoilt the file"

    return use


def _rule_ids(path):
    with suppress(ImgdiagError):
        return [rule.id for rule in load_thresholds(path).rules]


def dirty_list(scratch, test_data):
    bins = Bins(ImagePaths(load_snapshot(SNAPSHOT).processes[0].boot_image.image))
    ways = [(None, None), *((bins, grammar) for grammar in Grammar)]

    def run(data):
        path = written(scratch / "list", data)
        for way in ways:
            found = lint_list(path, *way)
            lint_text(found)
            json.dumps(lint_json(found))

    shipped = samples(test_data, "recordings-14/*/dirty-image-objects")
    lines = [line for each in shipped for line in each.splitlines()[-2:]]
    return Harness([_LIST, *_LIST.splitlines(), *lines], run, 512)
