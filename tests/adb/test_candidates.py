"""The code that stores to a field, from a device's own jars."""

from tests.support.command import imgdiag


def test_a_failure_names_the_line(android, sandbox, still_zygote, tmp_path):
    (tmp_path / "rules.yaml").write_text("fields: {fixture.Counters.hits: {dirty_objects: 0}}")
    target = ["--serial", android, "--pid", still_zygote.children[2]]
    done = imgdiag("check", *target, "--thresholds", tmp_path / "rules.yaml")
    assert done.returncode == 1, done.stderr
    assert "candidate: Tasks.known (Tasks.java:" in done.stdout
