"""The ``owners`` of a threshold file: which teams answer for which names."""

from collections.abc import Mapping

from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.patterns import PatternSet

Teams = tuple[str, ...]
_ANYTHING = "*"


class Owners:
    def __init__(self, teams: Mapping[str, Teams]) -> None:
        self._teams = teams
        self._patterns = PatternSet(pattern for pattern in teams if pattern != _ANYTHING)

    def of_holder(self, holder: Holder) -> Teams:
        """A field, class or package decides before its jar."""
        by_name = self._best(holder.name, holder.class_name, holder.package)
        return by_name or self._best(holder.jar) or self._teams.get(_ANYTHING, ())

    def of_name(self, name: str) -> Teams:
        """Return the teams that own the class or member which a rule names."""
        class_name = name.rpartition(".")[0]
        # Only a class begins with a capital, and a package's key does not cover its subpackages.
        package, _, simple_name = class_name.rpartition(".")
        named = self._best(name, class_name, package if simple_name[:1].isupper() else None)
        return named or self._teams.get(_ANYTHING, ())

    def _best(self, *names: str | None) -> Teams:
        """Return the teams of the most specific pattern that matches one of the names."""
        found = [pattern for name in names if name for pattern in self._patterns.matching(name)]
        best = max(found, key=lambda p: (len(p.replace("*", "")), "*" not in p), default=None)
        return () if best is None else self._teams[best]
