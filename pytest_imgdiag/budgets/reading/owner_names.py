"""Reads the ``owners`` section."""

from pytest_imgdiag.budgets.owners import Teams
from pytest_imgdiag.budgets.reading.typed_names import member_name
from pytest_imgdiag.budgets.reading.yaml_tree import Node

OWNERS = "owners"
_EXAMPLE = "owners: {android.icu.*: i18n}"


def read_owners(node: Node) -> dict[str, Teams]:
    teams: dict[str, Teams] = {}
    for key, value in node.mapping(OWNERS, _EXAMPLE).items():
        names = tuple(value.texts(f"the owner of {key}"))
        if not key or " " in key or any("*" in name for name in names):
            raise value.error(
                f"write a name or pattern first and then its team, as in '{_EXAMPLE}'"
            )
        # Reports name a jar without its folder.
        pattern = key.rpartition("/")[2] if key.endswith(".jar") else member_name(key)
        if teams.setdefault(pattern, names) != names:
            raise value.error(f"{pattern} has another owner above; keep one of the two")
    return teams
