"""A user's project, in which tests run pytest with the plugin."""

import shutil
from xml.etree import ElementTree

from pytest_imgdiag.tools.demo import SNAPSHOT

GOOD = ("--imgdiag-snapshot=a.imgsnap", "--imgdiag-name=good")
REGRESSED = ("--imgdiag-snapshot=a.imgsnap", "--imgdiag-name=regressed")
BUDGET = """\
totals:
  dirty_pages: 30
fields:
  fixture.Counters.regressed: {dirty_objects: 0}
"""
IDS = [
    "thresholds/app.yaml::dirty_pages[totals]",
    "thresholds/app.yaml::dirty_objects[fields:fixture.Counters.regressed]",
]


class Project:
    """A user's project, with the demo's recording as a.imgsnap and BUDGET in thresholds/."""

    def __init__(self, pytester):
        self.pytester, self.path = pytester, pytester.path
        shutil.copy(SNAPSHOT, self.path / "a.imgsnap")
        self.write("pytest.ini", "[pytest]\n")
        self.write("thresholds/app.yaml", BUDGET)

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def drop_thresholds(self):
        shutil.rmtree(self.path / "thresholds")

    def run(self, *arguments):
        """Run pytest. ``.text`` has all of its output, and ``.ran`` the ids in order."""
        junit = f"--junitxml={self.path / 'out.xml'}"
        result = self.pytester.runpytest_inprocess(junit, *map(str, arguments))
        result.text = f"{result.stdout}\n{result.stderr}"
        assert "INTERNALERROR" not in result.text
        assert "Traceback (most recent" not in result.text
        reports = result.reprec.getreports("pytest_runtest_logreport")
        result.ran = [report.nodeid for report in reports if report.when == "setup"]
        return result

    def cases(self, name="out.xml"):
        return junit_cases(self.path / name)


def junit_cases(path):
    """``{(classname, name): (outcome, text)}``."""
    cases = {}
    for case in ElementTree.parse(path).iter("testcase"):
        results = [child for child in case if child.tag in ("failure", "error", "skipped")]
        assert len(results) <= 1
        assert case.find("properties") is None
        key = case.get("classname"), case.get("name")
        assert key not in cases
        cases[key] = (results[0].tag, results[0].text) if results else ("passed", "")
    return cases
