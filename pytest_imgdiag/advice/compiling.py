"""Which methods a line in the boot image profile can get compiled."""

import re
from functools import cached_property

import numpy as np

from pytest_imgdiag.art.class_lookup import find_class
from pytest_imgdiag.art.image import Image
from pytest_imgdiag.art.records import ACC_ABSTRACT, ACCESS_FLAGS, ENTRY_POINT
from pytest_imgdiag.metrics.findings import DirtyMethod

# ART, under either of its names, and ICU are compiled with the framework. No other module is.
_MAINLINE_JAR = re.compile(r"/apex/(?!com\.android\.(art|runtime|i18n)/)([^/]+)/")
_FILTERS_WITHOUT_CODE = ("assume-verified", "extract", "verify", "quicken")
# The interpreter bridge is the last trampoline but for nterp's, and compiled code follows them.
_TRAMPOLINE_SIZE = 16


class Compiling:
    """For the children of one zygote. A report that was read from JSON has no images.

    ``runtime`` also has the classes that the zygote loaded, and ``boot`` is as in its files.
    """

    def __init__(
        self, boot: Image | None, runtime: Image | None, boot_begin: int, is_profiled: bool
    ) -> None:
        self._is_profiled = is_profiled
        self._boot, self._runtime = boot, runtime
        self._delta = boot_begin - boot.begin if boot else 0
        self._obstacles: dict[int, str | None] = {}
        self._of_classes: dict[str, str | None] = {}

    def obstacle(self, method: DirtyMethod) -> str | None:
        """Why no line in the profile would keep the method's page clean."""
        if method.address not in self._obstacles:
            self._obstacles[method.address] = self._find_obstacle(method)
        return self._obstacles[method.address]

    def _find_obstacle(self, method: DirtyMethod) -> str | None:
        if self._is_profiled:
            return "the zygote profiles the boot class path, and so ignores compiled code"
        if method.declaring_class not in self._of_classes:
            self._of_classes[method.declaring_class] = self._of_jar(method.declaring_class)
        if obstacle := self._of_classes[method.declaring_class]:
            return obstacle
        boot = self._boot
        if boot and any(part.name == method.component for part in boot.components):
            # The file tells, since the process may have taken the method off its code.
            slot = method.address - self._delta + boot.method_layout[ENTRY_POINT]
            if boot.memory.word(slot) > self._last_trampoline:
                return "the image has their code already, but the process did not run it"
        return None

    def _of_jar(self, class_name: str) -> str | None:
        boot, runtime = self._boot, self._runtime
        if not (boot and runtime and (klass := find_class(runtime, class_name))):
            return None
        jar = runtime.classes.dex_location(klass) or ""
        if module := _MAINLINE_JAR.match(jar):
            return f"{module[2]} is a mainline module, which is only verified and has no profile"
        for cache in boot.dex_caches:
            part = boot.component_at(cache.address)
            if cache.location == jar and part.compiler_filter in _FILTERS_WITHOUT_CODE:
                return f"{part.name} is built with the compiler filter {part.compiler_filter}"
        return None

    @cached_property
    def _last_trampoline(self) -> int:
        """Return where the trampolines end.

        An abstract method's entry point is the interpreter bridge.
        """
        assert self._boot
        memory, layout, methods = self._boot.memory, self._boot.method_layout, self._boot.methods
        is_abstract = memory.words(methods + layout[ACCESS_FLAGS]) & ACC_ABSTRACT != 0
        bridge = memory.word(int(methods[np.argmax(is_abstract)]) + layout[ENTRY_POINT])
        return bridge + _TRAMPOLINE_SIZE
