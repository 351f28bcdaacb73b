"""Under pytest-xdist, everything that touches one target runs on one worker, in order."""

from collections.abc import Mapping
from typing import Any

import pytest

from pytest_imgdiag.errors import UsageError


def keep_targets_together(config: pytest.Config, label_by_id: Mapping[str, str]) -> Any:
    """Change the scheduler, once a worker has collected and before anything is scheduled.

    Return the scheduler, or ``None`` if it is of a kind that cannot keep items together.
    """
    import xdist  # Local, since xdist is optional.

    # Were its private members to change, rules could run ahead of the tests that they judge.
    if not xdist.__version__.startswith("3."):
        raise UsageError(
            f"pytest-xdist {xdist.__version__} is not supported; "
            "install 'pytest-xdist>=3.6,<4', or run without -n"
        )
    # Local too, since another version may lack them.
    from xdist.scheduler import LoadScheduling, LoadScopeScheduling, WorkStealingScheduling

    controller: Any = config.pluginmanager.get_plugin("dsession")
    scheduler = controller.sched
    if isinstance(scheduler, LoadScopeScheduling):
        usual_scope: Any = scheduler._split_scope
    elif isinstance(scheduler, LoadScheduling | WorkStealingScheduling) and label_by_id:
        nodes = scheduler.nodes
        scheduler = controller.sched = LoadScopeScheduling(config, controller.log)
        usual_scope = str
        for node in nodes:
            scheduler.add_node(node)
    else:
        return None

    def scope_of(nodeid: str) -> object:
        label = label_by_id.get(nodeid)
        return usual_scope(nodeid) if label is None else f"imgdiag:{label}"

    scheduler._split_scope = scope_of
    _run_crashed_tests_once(scheduler)
    return scheduler


def _run_crashed_tests_once(scheduler: Any) -> None:
    """Keep xdist from giving a test that crashed its worker to each replacement worker."""
    remove_node = scheduler.remove_node

    def remove_and_pass_over(node: object) -> str | None:
        units = scheduler.assigned_work[node].values()
        pending = ((unit, nodeid) for unit in units for nodeid, done in unit.items() if not done)
        crashed: str | None
        unit, crashed = next(pending, (None, None))
        if unit:
            unit[crashed] = True
        remove_node(node)
        return crashed

    scheduler.remove_node = remove_and_pass_over
