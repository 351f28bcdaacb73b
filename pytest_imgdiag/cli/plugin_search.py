"""Finds the installed pytest plugins that may have our hooks, without importing any."""

import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec, resolve_name
from pathlib import Path

HOOK_PREFIX = "pytest_imgdiag_"
_FROM_IMPORT = r"from\s+([\w.]+)\s+import\s*(\*?)"
_MORE_PLUGINS = r"pytest_plugins\b[^=\n]*=\s*(\[[^]]*|\([^)]*|.*)"


def installed_plugins() -> Iterator[str]:
    """The entry points of the group ``pytest11``, each ``MODULE`` or ``MODULE:OBJECT``."""
    # importlib.metadata would add about a third to the time of a whole report.
    for folder in sys.path:
        for listing in sorted(Path(folder).glob("*-info/entry_points.txt")):
            with suppress(OSError):
                group = listing.read_text("utf-8").partition("[pytest11]")[2].partition("\n[")[0]
                for line in group.splitlines():
                    if name := "".join(line.partition("=")[2].partition("[")[0].split()):
                        yield name


def may_have_hooks(name: str) -> bool:
    """Look without importing, since most pytest plugins import pytest."""
    entry, _, attribute = name.partition(":")
    modules = [entry]
    for module in modules:
        for package, text in _sources(module):
            if HOOK_PREFIX in text:
                return True
            modules += {*_suppliers(package, text, of_an_object=bool(attribute))} - {*modules}
    return False


def _suppliers(package: str, text: str, *, of_an_object: bool) -> Iterator[str]:
    """The modules that can give a plugin hooks which its own text does not name.

    A module gets them through ``import *`` or ``pytest_plugins``. An object gets them from its
    class, which may be anywhere in the package.
    """
    if of_an_object or "import *" in text:
        for source, star in re.findall(_FROM_IMPORT, text):
            with suppress(ImportError):
                module = resolve_name(source, package)
                if star or (of_an_object and module.split(".")[0] == package.split(".")[0]):
                    yield module
    if "pytest_plugins" in text:
        for listed in re.findall(_MORE_PLUGINS, text):
            yield from re.findall(r"\w[\w.]*", listed)


def _sources(module: str) -> Iterator[tuple[str, str]]:
    """A module's text, with the package at which its relative imports start."""
    top, *inner = module.split(".")
    try:
        spec = find_spec(top) if top != "pytest_imgdiag" else None
    except (ImportError, ValueError):
        return
    if spec is None:
        return
    paths = [Path(spec.origin)] if spec.origin and not inner else []
    for folder in (spec.submodule_search_locations or ()) if inner else ():
        stem = Path(folder, *inner)
        paths += [stem.parent / f"{stem.name}.py", stem / "__init__.py"]
    for path in filter(Path.is_file, paths):
        package = module if path.name == "__init__.py" else module.rpartition(".")[0]
        yield package, path.read_text("utf-8", "replace")
