"""For random threshold files and selections, a pass means that each process was judged."""

import os
import random
from fnmatch import fnmatch

import pytest
import yaml
from click.testing import CliRunner

from pytest_imgdiag.cli.main import main
from tests.support.project import junit_cases

PROCESSES = ("good", "regressed")
SELECTIONS = {(): PROCESSES, ("good",): ("good",), ("reg*",): ("regressed",), PROCESSES: PROCESSES}
# Both processes write Counters.hits, and stay below the other limits.
OWN_RULES = [
    {"totals": {"dirty_pages": 99}},
    {"fields": {"fixture.Counters.hits": {"dirty_objects": 1}}},
    {"classes": {"no.Such": {"dirty_objects": 0, "optional": True}}},
]
OTHER_RULES = [
    {"zygote": {"totals": {"dirty_objects": 99999}}},
    {"all_processes": {"dirty_pages": 999}},
]


def random_files(rng):
    files = {}
    for number in range(rng.randint(1, 3)):
        file = {}
        if rng.random() < 0.4:
            file["when"] = {"abi": rng.choice(["x86_64", "arm64"])}
        if files and rng.random() < 0.3:
            file["extend"] = rng.choice(list(files))
        for _ in range(rng.randint(1, 2)):
            entry = {**rng.choice(OWN_RULES), "optional": rng.random() < 0.8}
            override = {"processes": {rng.choice(["good", "reg*", "absent"]): entry}}
            file.update(rng.choice([*OWN_RULES, *OTHER_RULES, override, override, override]))
        files[f"thresholds/{rng.choice(['', 'a/', 'a/b/'])}{number}.yaml"] = file
    return files


def lineage(files, name):
    """A file and its bases, nearest first."""
    return [name, *(lineage(files, files[name]["extend"]) if "extend" in files[name] else [])]


def rules_for(files, process):
    """The sections that are meant for a process, worked out without the product."""

    def matches(name):
        whens = [files[each]["when"] for each in lineage(files, name) if "when" in files[each]]
        return not whens or whens[0]["abi"] == "x86_64"

    matching = list(filter(matches, files))
    replaced = {base for name in matching for base in lineage(files, name)[1:]}
    for name in set(matching) - replaced:
        for file in map(files.get, lineage(files, name)):
            entries = [e for key, e in file.get("processes", {}).items() if fnmatch(process, key)]
            for place in (file, *entries):
                yield from {"totals", "fields", "classes"}.intersection(place)


@pytest.mark.parametrize("seed", range(40))
def test_a_pass_means_judged_or_named_and_both_shells_agree(project, seed):
    rng = random.Random(seed)
    files, names = random_files(rng), rng.choice(list(SELECTIONS))
    project.drop_thresholds()
    for name, file in files.items():
        base = file.get("extend")
        extend = {"extend": os.path.relpath(base, os.path.dirname(name))} if base else {}
        project.write(name, yaml.dump({**file, **extend}))

    flags = ["snapshot=a.imgsnap", *(f"name={name}" for name in names)]
    plugin = project.run(*(f"--imgdiag-{flag}" for flag in flags))
    command = CliRunner().invoke(main, ["check", "--junit=cli.xml", *(f"--{f}" for f in flags)])
    assert (plugin.ret, command.exit_code) in ((0, 0), (1, 3))
    outcomes = [{k: o for k, (o, _) in junit_cases(f).items()} for f in ("out.xml", "cli.xml")]
    assert outcomes[0] == outcomes[1]

    sections = {process: set(rules_for(files, process)) for process in SELECTIONS[names]}
    if plugin.ret:
        is_unjudged = any(own <= {"classes"} for own in sections.values())
        assert is_unjudged or "no process matches" in command.output
        return
    for process, own in sections.items():
        assert own
        for text in (plugin.text, command.output):
            named = text.partition("not judged, since its rules are optional")[2].partition("\n")[0]
            assert (f"{process} (pid" in named) == (own == {"classes"})
