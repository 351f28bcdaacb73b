"""The advice for a target: its actions, and what they are worth together."""

from collections import Counter
from dataclasses import dataclass, field
from enum import Enum

from pytest_imgdiag.metrics.findings import Holder
from pytest_imgdiag.metrics.process_report import ProcessReport


class ActionKind(str, Enum):
    PRELOAD = "preload"
    COMPILE = "compile"
    PACK = "pack"
    CHANGE_CODE = "change_code"


# They take only a line in a file of the build.
BY_LINE = (ActionKind.PRELOAD, ActionKind.COMPILE)


@dataclass(slots=True, eq=False)
class Action:
    kind: ActionKind
    # The class to preload or compile, or what the code writes to. A list has none.
    holder: Holder | None
    # Over all processes. A page that needs several actions is split between them.
    saved_bytes: float = 0
    # The pages that need no other action.
    sole_bytes: int = 0
    # With a captured heap: what only its writes keep alive there, over all processes.
    retained_bytes: int = 0
    # Of preloading: what the class's objects may then dirty in the zygote's heap. It has been
    # taken off the figures above.
    zygote_heap_bytes: int = 0
    processes: int = 0
    # For preloaded-classes, the boot image profile or dirty-image-objects.
    lines: set[str] = field(default_factory=set)
    causes: set[str] = field(default_factory=set)
    # From a trace: the pages that each method was the first to write.
    callers: Counter[str] = field(default_factory=Counter)
    # The first process that needs it, and the lines of code that may have made its writes there.
    first_process: ProcessReport | None = field(default=None, repr=False)
    candidates: list[str] = field(default_factory=list)

    @property
    def worth_bytes(self) -> int:
        """Return all that the action gives back, in pages and in the heap."""
        return round(self.saved_bytes) + self.retained_bytes


@dataclass
class Advice:
    # The one that gives back most comes first.
    actions: list[Action]
    processes: int
    # Of the boot image, and of every space that has advice. Where dirty pages could not be
    # measured, differing pages stand in.
    dirty_bytes: int
    runtime_dirty_bytes: int
    # False-dirty pages without a writer, for which only a trace can find an action.
    unexplained_pages: int
    # Why each class that the processes initialise may not be preloaded.
    not_preloaded: dict[str, str]
    warnings: list[str]
    is_packing_judged: bool = False
    # Whether differing pages stand in anywhere, so that more may be dirty.
    is_lower_bound: bool = False
    # The dirty pages on which processes initialise the classes to preload.
    initialized_bytes: int = 0
    # By reason: the interpreted methods that no line in the profile can help.
    not_compiled: dict[str, list[str]] = field(default_factory=dict)

    def of_kind(self, *kinds: ActionKind) -> list[Action]:
        return [action for action in self.actions if action.kind in kinds]

    def lines(self, kind: ActionKind) -> list[str]:
        return sorted({line for action in self.of_kind(kind) for line in action.lines})

    def saved_bytes(self, *kinds: ActionKind) -> int | None:
        if ActionKind.PACK in kinds and not self.is_packing_judged:
            return None
        return round(sum(action.saved_bytes for action in self.of_kind(*kinds)))
