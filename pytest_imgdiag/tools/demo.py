"""The bundled recordings, judged by their budgets."""

from pathlib import Path

from pytest_imgdiag.workflows.gate import Gate, TargetResult
from pytest_imgdiag.workflows.targets import TargetOptions

FOLDER = Path(__file__).parent.parent / "demo"
# The same two children, without a trace and with one.
SNAPSHOT, TRACED = FOLDER / "demo.imgsnap", FOLDER / "traced.imgsnap"
# Rules as one writes them by hand, and what `budgets init` wrote for the child "good".
BUDGETS, ACCEPTED = FOLDER / "budgets.yaml", FOLDER / "accepted.yaml"


def judge_demo(*files: Path) -> TargetResult:
    """Judge the traced recording by these threshold files."""
    target = TargetOptions(snapshots=(TRACED,))
    (result,) = Gate(files, target, FOLDER).judge_all(target)
    if result.error:
        raise result.error
    return result
