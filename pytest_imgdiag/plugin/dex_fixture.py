"""The fixture ``imgdiag_dex``. It needs no target."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from pytest_imgdiag.dex.report import DexReport


@pytest.fixture(scope="session")
def imgdiag_dex() -> Callable[..., DexReport]:
    """``imgdiag_dex(path, profile=None, page_size=4096)`` measures a dex, jar, APK or vdex."""
    from pytest_imgdiag.dex.report import measure_dex

    return measure_dex
