"""Finding and loading plugins outside pytest."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import reduce
from importlib import import_module
from importlib.util import find_spec, resolve_name
from pathlib import Path

from pytest_imgdiag.errors import UsageError
from pytest_imgdiag.files import note_input
from pytest_imgdiag.workflows.hooks import Hooks

_HOOK_PREFIX = "pytest_imgdiag_"
_FROM_IMPORT = r"from\s+([\w.]+)\s+import\s*(\*?)"
_MORE_PLUGINS = r"pytest_plugins\b[^=\n]*=\s*(\[[^]]*|\([^)]*|.*)"


def load_hooks(
    modules: Iterable[str] = (), warn: Callable[[Iterable[str]], None] = lambda _: None
) -> Hooks:
    """The hooks of the named modules, and of the installed pytest plugins that have any."""
    named = list(modules)
    installed = [name for name in _pytest_plugins() if _may_have_hooks(name)]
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
            return (options or {}) if hook.startswith(_HOOK_PREFIX) else None  # type: ignore[return-value]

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
            others = [register(each) for each in more if _may_have_hooks(each)]
        return any(others) or bool(manager.get_hookcallers(plugin))

    try:
        for name in dict.fromkeys([*installed, *named]):
            if register(name):
                continue
            if name in named:
                raise UsageError(f"the plugin {name} has no function named {_HOOK_PREFIX}*")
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


def _pytest_plugins() -> Iterator[str]:
    # importlib.metadata would add about a third to the time of a whole report.
    for folder in sys.path:
        for listing in sorted(Path(folder).glob("*-info/entry_points.txt")):
            with suppress(OSError):
                group = listing.read_text("utf-8").partition("[pytest11]")[2].partition("\n[")[0]
                for line in group.splitlines():
                    if name := "".join(line.partition("=")[2].partition("[")[0].split()):
                        yield name


def _may_have_hooks(name: str) -> bool:
    """Look without importing, since most pytest plugins import pytest."""
    entry, _, attribute = name.partition(":")
    modules = [entry]
    for module in modules:
        for package, text in _sources(module):
            if _HOOK_PREFIX in text:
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
