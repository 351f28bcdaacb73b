"""Finds valid rules that guard nothing, and says what to write instead."""

from collections.abc import Sequence
from functools import cached_property

from pytest_imgdiag.budgets.limits import Limit, show
from pytest_imgdiag.budgets.linting.rule_bounds import Bounds, RuleBounds
from pytest_imgdiag.budgets.lookup import Lookup
from pytest_imgdiag.budgets.rules import (
    ALL_PROCESSES,
    CAUSES,
    CLASSES,
    NAMING_SECTIONS,
    UNLISTED,
    Rule,
)
from pytest_imgdiag.dex.descriptors import represented_class
from pytest_imgdiag.metrics.names import IMAGE, METRICS, OWN_CHANGES, RUNTIME_METRICS, Cause, Number
from pytest_imgdiag.metrics.report import ImageInfo
from pytest_imgdiag.patterns import is_pattern

_IN_METHODS = (Cause.JNI_BINDING, Cause.JIT, Cause.HOTNESS, Cause.ACCESS_FLAGS, Cause.UNKNOWN)
_IN_TABLES = (Cause.INTERN_TABLE, Cause.CLASS_TABLE)
_IN_OBJECTS = (
    *(Cause.STATIC_WRITE, Cause.INSTANCE_WRITE, Cause.ARRAY_WRITE),
    *(Cause.LOCK, Cause.IDENTITY_HASH, Cause.GC, Cause.DEX_CACHE),
)
# By metric: the causes that never add to it.
_NEVER = {
    "dirty_objects": (*_IN_METHODS, *_IN_TABLES),
    "dirty_methods": (*_IN_OBJECTS, *_IN_TABLES),
}
_LARGEST_PAGE = 16384


def always_zero(rule: Rule, against: str) -> list[str]:
    """A warning if the rule's metric is 0 in every image."""
    section, name, metric, _ = rule.subject
    if section == CAUSES and name == Cause.LOAD and against != IMAGE:
        why, advice = "load counts only against the image", "move the rule under `zygote:`"
    elif section == CAUSES and name in _NEVER.get(metric, ()):
        why = f"{name} changes no {METRICS[metric].of}"
        advice = "write touched_pages or differing_bytes"
    elif metric == "uncertain_pages" and against == IMAGE:
        why, advice = "no page is uncertain against the image", "write differing_pages"
    else:
        return []
    return [f"{why}, so it is always 0 and cannot fail; {advice}"]


class IneffectiveRules:
    """Finds the rules of one file that cannot fail in one image."""

    def __init__(self, rules: Sequence[Rule], image: ImageInfo, lookup: Lookup) -> None:
        self._image = image
        self._lookup = lookup
        self._unlisted = {
            (rule.subject.name, rule.subject.of_zygote)
            for rule in rules
            if rule.subject.section == UNLISTED
        }
        self._rule_bounds = image.catalog and RuleBounds(image.catalog)
        self._found: dict[tuple[str, str], Bounds] = {}

    def reasons(self, rule: Rule) -> list[str]:
        """A warning if ordinary code cannot take the rule over its limit."""
        section, name, metric, of_zygote = rule.subject
        if not rule.needs_process or section == ALL_PROCESSES:
            return []
        lowest = _lowest(rule.limit)
        # Such a rule is there to allow what `unlisted` forbids, as those of `budgets init` are.
        allows = bool(lowest) and (section, of_zygote) in self._unlisted
        if allows and metric in ("dirty_objects", OWN_CHANGES):
            return []
        bounds = self._bounds(section, name)
        if bounds.blind:
            return [bounds.blind]
        most = bounds.most.get(metric, self._most_in_image.get(metric))
        if most == 0 and metric == OWN_CHANGES:
            why = "the runtime owns it, so own_changes is always 0 and cannot fail"
            return [f"{why}; write differing_bytes"]
        if not most or lowest < most or allows:
            return []
        # An override may be there to lift a limit.
        if rule.is_override:
            return []
        advice = "0" if most == 1 else f"a limit below {show(metric, most)}"
        return [
            f"it counts at most {show(metric, most)} in this image, so it cannot fail; "
            f"write {advice}, or remove the rule"
        ]

    def _bounds(self, section: str, name: str) -> Bounds:
        if section not in NAMING_SECTIONS or not self._rule_bounds:
            return Bounds()
        if (section, name) not in self._found:
            self._found[section, name] = self._search(self._rule_bounds, section, name)
        return self._found[section, name]

    def _search(self, rule_bounds: RuleBounds, section: str, name: str) -> Bounds:
        if not is_pattern(name):
            return rule_bounds.of(section, name) if self._lookup.has(section, name) else Bounds()
        # A placeholder may stand for another match.
        if self._image.missing or (section == CLASSES and represented_class(name)):
            return Bounds()
        first = ""
        for match in self._lookup.matching(section, name):
            if not (blind := rule_bounds.of(section, match).blind):
                return Bounds()
            first = first or blind
        return Bounds(first and f"the rule cannot catch an ordinary write. For example, {first}")

    @cached_property
    def _most_in_image(self) -> dict[str, int]:
        catalog, components = self._image.catalog, self._image.components
        if catalog is None or catalog.image.missing_components:
            return {}
        pages = sum(component.page_count for component in components)
        size = sum(-(-component.size // _LARGEST_PAGE) * _LARGEST_PAGE for component in components)
        units = {"pages": pages, "objects": len(catalog.image.objects)}
        units |= {"methods": len(catalog.image.methods), "int32s": size // 4, "bytes": size}
        # The zygote's heap can grow to any size.
        bounded = {name: m for name, m in METRICS.items() if name not in RUNTIME_METRICS}
        return {name: units[m.unit] for name, m in bounded.items() if m.of and m.unit in units}


def _lowest(limit: Limit) -> Number:
    """Return the highest value that neither fails nor warns, whatever the baseline is."""
    growth = None if limit.growth is None else limit.ceiling_over(0)
    return min((value for value in (limit.max, limit.warn, growth) if value is not None), default=0)
