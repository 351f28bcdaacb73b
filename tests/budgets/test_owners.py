import json
from importlib.resources import files

import jsonschema
import pytest
import yaml

from pytest_imgdiag.budgets.owners import Owners
from pytest_imgdiag.budgets.reading.load import load_thresholds
from pytest_imgdiag.budgets.verdict import Verdict
from pytest_imgdiag.errors import ThresholdError
from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.workflows.checking import check
from tests.budgets.reports import DEMO
from tests.support.command import imgdiag
from tests.support.project import junit_cases

OWNERS = """
owners:
  java.util.concurrent.*: concurrency
  java.util.Currency: money
  fixture.*: tests
  fixture.Table.BIG: [tables, "@tables-oncall"]
"""
MAP = "fields: {java.util.concurrent.ConcurrentHashMap.baseCount: {dirty_objects: 0}}"


@pytest.fixture
def owned(write, regressed):
    return lambda rules, owners=OWNERS: check(regressed, load_thresholds(write(rules + owners)))


@pytest.mark.parametrize(
    ("holder", "jar", "team"),
    [
        ("a.b.C.x", "one.jar", "field"),
        ("a.b.C.y", "one.jar", "class"),
        ("a.b.D.y", "one.jar", "package"),
        ("a.c.D.y", "one.jar", "pattern"),
        ("z.D.y", "one.jar", "jar"),
        ("z.D.y", "two.jar", "rest"),
    ],
)
def test_the_most_specific_name_wins(holder, jar, team):
    names = ("*", "one.jar", "a.*", "a.b", "a.b.C.x", "a.b.C")
    teams = ("rest", "jar", "pattern", "package", "field", "class")
    owners = Owners({name: (each,) for name, each in zip(names, teams, strict=True)})
    assert owners.of_holder(Holder(holder, holder.rpartition(".")[0], jar)) == (team,)


def test_a_map_belongs_to_its_holders_team_and_not_to_that_of_its_class(owned):
    (verdict,) = owned(MAP)
    assert verdict.owners == ["money"]
    assert verdict.headline.endswith("; owner: money")
    assert Verdict.from_json(verdict.to_json()) == verdict


@pytest.mark.parametrize("section", ["totals", "all_processes"])
def test_a_total_is_split_between_the_teams_by_their_pages(owned, section):
    _, verdict = owned(f"causes: {{jit: {{touched_pages: 0}}}}\n{section}: {{dirty_pages: 1}}")
    assert verdict.owners == ["tests", "tables", "@tables-oncall", "money"]
    assert "tables 16 pages, @tables-oncall 16 pages, no owner " in verdict.details


def test_a_total_goes_to_the_team_whose_own_rule_broke_too(owned):
    assert [v.owners for v in owned(f"totals: {{dirty_pages: 1}}\n{MAP}")] == [["money"]] * 2


def test_without_a_culprit_the_rules_name_decides_and_a_pass_names_nobody(owned):
    missing, passed = owned(
        "classes: {fixture.Absent: {dirty_objects: 0}, fixture.Mutable: {dirty_objects: 99}}"
    )
    assert (missing.outcome, missing.owners) == ("error", ["tests"])
    assert (passed.outcome, passed.owners) == ("passed", [])
    (unowned,) = owned(MAP, "\nowners: {android.*: framework}")
    assert (unowned.owners, "owner" in unowned.message) == ([], False)


def test_a_packages_owner_answers_for_a_rule_on_one_of_its_fields(owned):
    rule = "fields: {fixture.Mutable.absent: {dirty_objects: 0}}"
    assert owned(rule, "\nowners: {fixture: tests}")[0].owners == ["tests"]


def test_owners_are_inherited_and_replaced_by_name(owned, write):
    base = write(OWNERS, "owners.yaml")
    assert owned(MAP, f"\nextend: {base.name}")[0].owners == ["money"]
    own = f"\nextend: {base.name}\nowners: {{Ljava/util/Currency;: bank}}"
    assert owned(MAP, own)[0].owners == ["bank"]
    with pytest.raises(ThresholdError, match="name this file under extend"):
        load_thresholds(base)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("owners: [a]", "must be a mapping"),
        ("owners: {a.*: }", "the owner of a.* has no value"),
        ("owners: {libcore: [java.util.*]}", "pattern first and then its team"),
        ("owners: {a.B: one, a/B: two}", "another owner"),
    ],
)
def test_a_mistake_is_named(owned, text, message):
    with pytest.raises(ThresholdError, match=f":2: .*{message}"):
        owned(MAP, f"\n{text}")


def test_junit_names_the_owner_and_the_schema_takes_the_section(write, tmp_path):
    flags = ("--thresholds", write(MAP + OWNERS), "--junit", tmp_path / "out.xml")
    assert imgdiag("check", "--snapshot", DEMO, *flags).returncode == 1
    ((_, text),) = junit_cases(tmp_path / "out.xml").values()
    assert "; owner: money" in text
    schema = json.loads((files("pytest_imgdiag") / "schemas/thresholds.schema.json").read_text())
    jsonschema.validate(yaml.safe_load(MAP + OWNERS), schema)
