import json

import pytest

from pytest_imgdiag.plugin.options import GATE_FLAGS, key_of
from pytest_imgdiag.plugin.settings import read_settings
from pytest_imgdiag.workflows.flags import TARGET_FLAGS

# pytest 8 knows only the table whose values it turns into text.
TABLES = ["tool.pytest.ini_options", *(["tool.pytest"] if pytest.version_tuple >= (9,) else [])]
NATIVE = {"PID": 42, "[NAME=]PID": 42, "SECONDS": 10, "RELEASE": 14, "SERIAL": 5554}


@pytest.fixture(params=TABLES)
def settings(request, project):
    (project.path / "pytest.ini").unlink()

    def read(line, *arguments):
        project.write("pyproject.toml", f"[{request.param}]\n{line}\n")
        return read_settings(project.pytester.parseconfig(*arguments))

    return read


@pytest.fixture(autouse=True)
def unchecked(monkeypatch):
    """One key alone need not make a whole target."""
    monkeypatch.setattr("pytest_imgdiag.workflows.targets.TargetOptions.validate", lambda _: None)


@pytest.mark.parametrize("flag", [*TARGET_FLAGS, *GATE_FLAGS], ids=key_of)
def test_every_key_takes_its_natural_type(settings, flag):
    def field(read):
        return getattr(read if flag in GATE_FLAGS else read.target, flag.field)

    value = NATIVE.get(flag.metavar, "image") if flag.parse else True
    typed = field(settings("", f"--imgdiag-{flag.name}" + (f"={value}" if flag.parse else "")))
    assert typed
    for form in [value, *([str(value)] if flag.parse else []), *[[value]] * flag.repeatable]:
        assert field(settings(f"{key_of(flag)} = {json.dumps(form)}")) == typed


def test_fractions_dates_mixed_lists_and_overrides(settings):
    assert settings("imgdiag_min_age = 0.5").target.min_age == 0.5
    assert settings("imgdiag_record = 2026-01-31").record == "2026-01-31"
    assert settings("imgdiag_pid = [1, 'app=2']").target.pids == ((1, None), (2, "app"))
    assert settings("imgdiag_pid = [1]", "-o", "imgdiag_pid=3").target.pids == ((3, None),)


@pytest.mark.parametrize("line", ["imgdiag_json = ['a']", "imgdiag_name = [true]"])
def test_a_value_of_another_type_is_refused_by_its_key(settings, line):
    with pytest.raises(pytest.UsageError, match=f"{line.split()[0]}: expected"):
        settings(line)


@pytest.mark.parametrize("settings", TABLES[1:], indirect=True)
def test_a_release_is_not_rounded(settings):
    with pytest.raises(pytest.UsageError, match="put it in quotes"):
        settings("imgdiag_record = 14.10")
