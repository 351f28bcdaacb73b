"""Tracing a block of a test."""

import sys

TESTS = """
import app

def test_with_the_fixture(imgdiag):
    with imgdiag.trace() as traced:
        pid = app.fork("known")
    paths = [page.writer.path for page in traced.report.process(pid).pages]
    assert "fixture.Table.RESTORED" in paths

def test_that_forks_nothing(imgdiag_target):
    with imgdiag_target.trace():
        pass
"""


def test_a_block_gives_writers_and_fails_without_a_fork(project, running, art14, monkeypatch):
    zygote = running(art14.zygote("idle"))
    monkeypatch.setitem(sys.modules, "app", zygote)
    project.drop_thresholds()
    project.write("test_app.py", TESTS)
    result = project.run(f"--imgdiag-children-of={zygote.pid}")
    assert [outcome for outcome, _ in project.cases().values()] == ["passed", "failure"]
    assert "sees only what a zygote forks meanwhile" in result.text
