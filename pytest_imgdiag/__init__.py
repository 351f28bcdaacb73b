"""Find and gate the pages that Android processes stop sharing with their zygote.

``attach`` selects processes, and its ``capture`` reads them into a ``Snapshot``. ``measure`` makes
a ``Report`` of a snapshot, and ``check`` judges that by ``load_thresholds``' rules, with one
``Verdict`` for each. Every error is an ``ImgdiagError``. The subpackages are private.

PYTEST_DONT_REWRITE
"""

import lazy_loader

# pytest imports this package in every run, so each name in __init__.pyi loads on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
