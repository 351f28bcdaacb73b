"""Loading plugins outside pytest."""

import os
import sys
from collections.abc import Callable, Iterable
from functools import reduce
from importlib import import_module

from pytest_imgdiag.cli.plugin_search import HOOK_PREFIX, installed_plugins, may_have_hooks
from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import note_input
from pytest_imgdiag.workflows.hooks import Hooks


def load_hooks(
    modules: Iterable[str] = (), warn: Callable[[Iterable[str]], None] = lambda _: None
) -> Hooks:
    """The hooks of the named modules, and of the installed pytest plugins that have any."""
    named = list(modules)
    installed = [name for name in installed_plugins() if may_have_hooks(name)]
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
        """Whether the plugin, or one that it asks for, has a hook."""
        plugin = _import(name)
        others = []
        if not manager.is_registered(plugin):
            manager.register(plugin, name)
            more = getattr(plugin, "pytest_plugins", None) or ()
            more = more.split(",") if isinstance(more, str) else more
            others = [register(each) for each in more if may_have_hooks(each)]
        return any(others) or bool(manager.get_hookcallers(plugin))

    try:
        for name in dict.fromkeys([*installed, *named]):
            if register(name):
                continue
            if name in named:
                raise UsageError(f"the plugin {name} has no function named {HOOK_PREFIX}*")
            if hasattr(_import(name), "pytest_configure"):
                warn(
                    [f"the plugin {name} adds its hooks only under pytest, so they are not called"]
                )
        manager.check_pending()
    except pluggy.PluginValidationError as error:
        raise UsageError(str(error)) from error
    return Hooks(manager.hook)


def _import_from_current_folder(names: Iterable[str]) -> None:
    """The folder comes first only for these, since an editable install may have a conftest too."""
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
    """``MODULE`` or ``MODULE:OBJECT``, as an entry point has it."""
    module_name, _, attributes = name.partition(":")
    try:
        module = import_module(module_name)
        plugin = reduce(getattr, filter(None, attributes.split(".")), module)
    except Exception as error:
        raise UsageError(f"cannot import the plugin {name}: {error!r}") from error
    if source := getattr(module, "__file__", None):
        note_input(source)
    return plugin
