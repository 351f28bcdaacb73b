"""The bundled recording, judged by its budgets."""

from pathlib import Path

from pytest_imgdiag.workflows.gate import Gate, TargetResult
from pytest_imgdiag.workflows.targets import TargetOptions

_FOLDER = Path(__file__).parent.parent / "demo"
SNAPSHOT = _FOLDER / "demo.imgsnap"
BUDGETS = _FOLDER / "budgets.yaml"


def judge_demo(*names: str) -> TargetResult:
    """Judge the processes of these names, or both."""
    target = TargetOptions(snapshots=(SNAPSHOT,), names=names)
    (judgement,) = Gate([BUDGETS], target, _FOLDER).judge_all(target)
    if judgement.error:
        raise judgement.error
    return judgement
