"""Loading plugins outside pytest."""

import os
import sys
from collections.abc import Iterable
from functools import reduce
from importlib import import_module
from importlib.metadata import entry_points
from importlib.util import find_spec

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import note_input
from pytest_imgdiag.workflows.hooks import Hooks

ENTRY_POINT_GROUP = "pytest_imgdiag"
HOOK_PREFIX = "pytest_imgdiag_"


def load_hooks(modules: Iterable[str] = ()) -> Hooks:
    """Load the hooks of the named modules, and of the plugins that declare our entry point."""
    named = list(modules)
    installed = [
        f"{each.module}:{each.attr}" if each.attr else each.module
        for each in entry_points(group=ENTRY_POINT_GROUP)
    ]
    if not named and not installed:
        return Hooks()
    if named:
        _import_from_current_folder(named)

    # Local, since most runs have no plugin.
    import pluggy

    from pytest_imgdiag.workflows import hookspecs

    class Manager(pluggy.PluginManager):
        def parse_hookimpl_opts(self, plugin: object, name: str) -> pluggy.HookimplOpts | None:
            # As under pytest, a function of the right name needs no marker.
            if not name.startswith("pytest_") or not callable(getattr(plugin, name)):
                return None
            options = super().parse_hookimpl_opts(plugin, name)
            hook = (options and options.get("specname")) or name
            return (options or {}) if hook.startswith(HOOK_PREFIX) else None  # type: ignore[return-value]

    manager = Manager("pytest")
    manager.add_hookspecs(hookspecs)

    def register(name: str) -> bool:
        """Register a plugin and those that it asks for, and return whether any has a hook."""
        plugin = _import(name)
        others = []
        if not manager.is_registered(plugin):
            manager.register(plugin, name)
            more = getattr(plugin, "pytest_plugins", None) or ()
            more = more.split(",") if isinstance(more, str) else more
            others = [register(each) for each in more if _is_importable(each)]
        return any(others) or bool(manager.get_hookcallers(plugin))

    try:
        for name in dict.fromkeys([*installed, *named]):
            if not register(name):
                raise UsageError(f"the plugin {name} has no function named {HOOK_PREFIX}*")
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise UsageError(str(error)) from error
    return Hooks(manager.hook)


def _is_importable(name: str) -> bool:
    """Return False for a name such as "pytester", which only pytest can resolve."""
    return find_spec(name.partition(".")[0]) is not None


def _import_from_current_folder(names: Iterable[str]) -> None:
    """Import modules with the current folder first, since another install may have a conftest."""
    folder = os.getcwd()
    sys.path.insert(0, folder)
    try:
        for name in names:
            _import(name)
    finally:
        sys.path.remove(folder)
        if folder not in sys.path:
            sys.path.append(folder)


def _import(name: str) -> object:
    """Import ``MODULE`` or ``MODULE:OBJECT``, as an entry point spells it."""
    module_name, _, attributes = name.partition(":")
    try:
        module = import_module(module_name)
        plugin = reduce(getattr, filter(None, attributes.split(".")), module)
    except Exception as error:
        raise UsageError(f"cannot import the plugin {name}: {error!r}") from error
    if source := getattr(module, "__file__", None):
        note_input(source)
    return plugin
