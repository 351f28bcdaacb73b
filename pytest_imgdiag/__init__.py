"""Gate the memory that Android processes dirty in their boot image."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pytest_imgdiag.errors import ImgdiagError

# pytest imports this package in every run, so each name is loaded on first use.
_HOMES = {
    "ImgdiagError": "errors",
}

__all__ = [
    "ImgdiagError",
]


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
