"""Gate the memory that Android processes dirty in their boot image.

``attach`` selects processes, and its ``capture`` reads them into a ``Snapshot``. ``measure`` makes
a ``Report`` of a snapshot, and ``check`` judges that by ``load_thresholds``' rules, with one
``Verdict`` for each. Every error is an ``ImgdiagError``. The subpackages are private.

PYTEST_DONT_REWRITE
"""

import re
from importlib import import_module
from pathlib import Path

# pytest imports this package in every run, so each name that the stub lists loads on first use.
_STUB = Path(__file__).with_suffix(".pyi").read_text(encoding="utf-8")
_HOMES = {name: module for module, name in re.findall(r"(?m)^from (\S+) import (\w+)", _STUB)}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
