"""Finds what would make a valid threshold file an error, or useless, at the gate."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from pytest_imgdiag.art.component import INSTRUCTION_SETS
from pytest_imgdiag.budgets.entry_targets import EntryTargets
from pytest_imgdiag.budgets.linting.ineffective_rules import IneffectiveRules, always_zero
from pytest_imgdiag.budgets.lookup import Lookup
from pytest_imgdiag.budgets.process_lists import is_transient_name
from pytest_imgdiag.budgets.reading.conditions import image_facts, mismatch
from pytest_imgdiag.budgets.rules import NAMING_SECTIONS, Rule, ThresholdFile, Thresholds
from pytest_imgdiag.errors import ImgdiagError
from pytest_imgdiag.metrics.names import COPY_METRICS, IMAGE, RUNTIME_METRICS
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.metrics.zygote_catalog import ZygoteCatalog
from pytest_imgdiag.patterns import matches
from pytest_imgdiag.text import printable

ERROR, WARNING = "error", "warning"


class Problem(NamedTuple):
    severity: str
    location: str
    message: str

    def __str__(self) -> str:
        return printable(f"{self.location}: {self.severity}: {self.message}")


def lint(thresholds: Thresholds, images: Sequence[ImageInfo] = ()) -> list[Problem]:
    """With images, the names of each file that applies are looked up in them."""
    problems = [problem for file in thresholds.files for problem in _without_image(file)]
    has_zygote = any(isinstance(image.catalog, ZygoteCatalog) for image in images)
    for image in images:
        problems += _with_image(thresholds, image, has_zygote)
    return list(dict.fromkeys(problems))


def _without_image(file: ThresholdFile) -> Iterator[Problem]:
    for abi in file.when.get("abi", ()):
        if not any(matches(abi, known) for known in INSTRUCTION_SETS):
            choices = ", ".join(INSTRUCTION_SETS)
            yield Problem(WARNING, str(file.path), f"no image has the abi {abi}; use {choices}")
    yield from _unknown_exclusions(file)
    for rule in file.rules:
        against_image = rule.subject.of_zygote or file.against == IMAGE
        # A zygote holds all those pages for the device, so their sum is worth a limit.
        is_zygotes_sum = rule.subject.of_zygote and rule.subject.metric in RUNTIME_METRICS
        if against_image and rule.subject.metric in COPY_METRICS and not is_zygotes_sum:
            advice = "against the image, loading alone copies most pages; use differing_pages"
            yield from _warnings(rule, [advice])
        yield from _warnings(rule, always_zero(rule, IMAGE if against_image else file.against))
        try:
            if rule.figure_reader is not None:
                rule.figure_reader.value()
        except ImgdiagError as error:
            yield Problem(ERROR, rule.location, str(error))


def _unknown_exclusions(file: ThresholdFile) -> Iterator[Problem]:
    """A misspelt name under ``not_in`` accepts a write in the process that it should keep out."""
    for entry in (entry for entry in file.accepted or () if entry.processes.excluded):
        unknown = entry.processes.unmatched(file.known_processes.patterns)
        for name in (n for n in unknown if file.is_newcomer(n) and not is_transient_name(n)):
            message = f"not_in has {name}, which is not in known_processes; correct one of the two"
            yield Problem(WARNING, f"{entry.path}:{entry.line}", message)


def _with_image(thresholds: Thresholds, image: ImageInfo, has_zygote: bool) -> Iterator[Problem]:
    """Each name is sought where its rule reads. Without a zygote, only the boot image is there."""
    is_zygote = isinstance(image.catalog, ZygoteCatalog)
    facts, lookup = image_facts(image), Lookup(image)
    # What only a running target tells is taken to match.
    reasons = {
        file: mismatch({key: file.when[key] for key in file.when if facts.get(key)}, facts)
        for file in thresholds.files
    }
    if all(reasons.values()):
        for file, reason in reasons.items():
            yield Problem(ERROR, str(file.path), f"no file applies to this image: {reason}")
    for file in (file for file in thresholds.files if not reasons[file]):
        if file.has_zygote_spaces == is_zygote:
            yield from _stale_entries(file, image)
        ineffective = IneffectiveRules(file.rules, image, lookup)
        for rule in file.rules:
            is_misplaced = file.reads_zygote_spaces(rule) != is_zygote
            if is_misplaced and has_zygote:
                continue
            try:
                if rule.subject.section in NAMING_SECTIONS and not lookup.applies(rule):
                    yield Problem(WARNING, rule.location, f"nothing matches {rule.subject.name}")
                yield from _warnings(rule, [] if is_misplaced else ineffective.reasons(rule))
            except ImgdiagError as error:
                if is_misplaced:
                    doubt = f"{error}. It may be in the zygote's heap, which only a target shows"
                    yield Problem(WARNING, rule.location, doubt)
                else:
                    yield Problem(ERROR, rule.location, str(error))


def _stale_entries(file: ThresholdFile, image: ImageInfo) -> Iterator[Problem]:
    if not (file.accepted and image.catalog) or image.missing:
        return
    targets = EntryTargets(file.accepted, image.catalog)
    for entry in filter(targets.is_gone, file.accepted):
        name = ".".join(filter(None, (entry.written.name, entry.written.field)))
        message = f"the image has nothing at {name}; `imgdiag budgets tighten` drops the entry"
        yield Problem(WARNING, f"{entry.path}:{entry.line}", message)


def _warnings(rule: Rule, messages: list[str]) -> list[Problem]:
    return [Problem(WARNING, rule.location, f"{rule.id}: {message}") for message in messages]
