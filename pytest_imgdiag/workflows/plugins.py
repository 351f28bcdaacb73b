"""Finding and loading plugins outside pytest."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.workflows.hooks import Hooks

_HOOK_PREFIX = "pytest_imgdiag_"


def load_hooks(modules: Iterable[str] = ()) -> Hooks:
    """The hooks of the named modules, and of the installed pytest plugins that have any."""
    named = list(modules)
    installed = [name for name in _pytest_plugins() if _mentions_a_hook(name)]
    if not named and not installed:
        return Hooks()
    if named and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())

    import pluggy

    from pytest_imgdiag.workflows import hookspecs

    class Manager(pluggy.PluginManager):
        def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
            # As under pytest, a function of the right name needs no marker.
            if not name.startswith(_HOOK_PREFIX) or not callable(getattr(plugin, name)):
                return None
            return super().parse_hookimpl_opts(plugin, name) or {}  # type: ignore[return-value]

    manager = Manager("pytest")
    manager.add_hookspecs(hookspecs)
    try:
        for name in dict.fromkeys([*installed, *named]):
            plugin = _import(name)
            manager.register(plugin)
            if name in named and not manager.get_hookcallers(plugin):
                raise UsageError(f"the plugin {name} has no function named {_HOOK_PREFIX}*")
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise UsageError(str(error)) from error
    return Hooks(manager.hook)


def _import(name: str) -> ModuleType:
    try:
        return import_module(name)
    except Exception as error:
        raise UsageError(f"cannot import the plugin {name}: {error!r}") from error


def _pytest_plugins() -> Iterator[str]:
    # importlib.metadata would add about a third to the time of a whole report.
    for folder in sys.path:
        for listing in sorted(Path(folder).glob("*-info/entry_points.txt")):
            with suppress(OSError):
                group = listing.read_text("utf-8").partition("[pytest11]")[2].partition("\n[")[0]
                for line in filter(None, group.splitlines()):
                    yield from line.partition("=")[2].partition(":")[0].split()[:1]


def _mentions_a_hook(module: str) -> bool:
    """Look without importing, since most pytest plugins import pytest."""
    package, *inner = module.split(".")
    spec = find_spec(package)
    if spec is None:
        return False
    sources = [Path(spec.origin)] if spec.origin and not inner else []
    for folder in spec.submodule_search_locations or ():
        stem = Path(folder, *inner)
        sources += [stem.with_suffix(".py"), stem / "__init__.py"]
    return package != "pytest_imgdiag" and any(
        source.is_file() and _HOOK_PREFIX.encode() in source.read_bytes() for source in sources
    )
