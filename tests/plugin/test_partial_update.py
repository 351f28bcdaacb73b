"""--imgdiag-update lowers nothing that a test which did not run may need."""

import shlex

import pytest

from tests.support.project import GOOD

LOOSE = "totals: {dirty_pages: 900}\n"
XDIST = "-p xdist.plugin -n1"
# To the plugin, a fixture's target is one that any test may drive.
CONFTEST = """
import pytest, pytest_imgdiag

@pytest.fixture(scope="session")
def imgdiag_target(pytestconfig):
    with pytest_imgdiag.attach(snapshot=pytestconfig.rootpath / "a.imgsnap", name="good") as target:
        yield target
"""
PASSES = "def test_compose(imgdiag_target): pass"


@pytest.fixture
def update(project):
    """Run an update, and return its exit status and whether it changed the file."""
    project.write("pytest.ini", "[pytest]\nmarkers = slow\n")
    project.write("conftest.py", CONFTEST)
    project.write("inbox/test_inbox.py", "def test_inbox(imgdiag_target): pass")
    project.write(".hidden/test_never_collected.py", "")
    project.write("env/pyvenv.cfg", "")
    project.write("env/test_of_a_library.py", "")

    def run(arguments="", test=PASSES):
        file = project.write("thresholds/app.yaml", LOOSE)
        project.write("test_compose.py", f"import pytest\n{test}\n")
        result = project.run("--imgdiag-update", *shlex.split(arguments))
        return result.ret, file.read_text() != LOOSE

    return run


@pytest.mark.parametrize("arguments", ["", ".", "inbox test_compose.py", "--ignore=docs", XDIST])
def test_a_run_of_all_the_tests_updates(update, arguments):
    assert update(arguments) == (0, True)


def test_rules_may_be_deselected(update, project):
    project.write("thresholds/other.yaml", "totals: {dirty_objects: 900}")
    assert update("--deselect=thresholds/other.yaml") == (0, True)


@pytest.mark.parametrize(
    "arguments",
    [
        "-k 'inbox or totals'",
        "-m 'not slow'",
        "--deselect=test_compose.py",
        "--ignore=inbox",
        "--ignore-glob=*compose*",
        "--lf",
        "inbox",
        "test_compose.py",
        "thresholds",
        "inbox test_compose.py::test_compose",
        f"{XDIST} --deselect=test_compose.py",
        f"{XDIST} inbox",
    ],
)
def test_a_selection_of_tests_changes_nothing(update, arguments):
    test = f"@pytest.mark.slow\n{PASSES}\ndef test_send(imgdiag_target): pass"
    assert update(arguments, test) == (pytest.ExitCode.USAGE_ERROR, False)


@pytest.mark.parametrize(
    ("arguments", "test"),
    [
        ("", "def test_a(): pytest.skip()"),
        ("", "def test_a(): pytest.xfail()"),
        ("", "def test_a(): assert False"),
        ("", "def test_a(absent): pass"),
        ("", "pytest.importorskip('absent')"),
        (XDIST, "def test_a(imgdiag_target): pytest.skip()"),
        (XDIST, "def test_on_any_worker(): pass"),
    ],
)
def test_a_test_that_did_not_finish_before_the_rules_changes_nothing(update, arguments, test):
    status, changed = update(arguments, test)
    assert (status != 0, changed) == (True, False)


def test_tests_outside_testpaths_are_not_the_projects(update, project):
    project.write("pytest.ini", "[pytest]\ntestpaths = inbox\n")
    assert update("inbox --ignore=docs") == (0, True)


def test_no_test_can_change_a_snapshot_that_a_flag_names(update):
    assert update(f"{' '.join(GOOD)} inbox") == (0, True)
