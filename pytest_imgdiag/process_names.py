"""The name by which a process is recognised from one run to the next."""

import re

# Android names an isolated service PROCESS:CLASS, and adds :INSTANCE for one that was bound with
# an instance name (ActiveServices.getProcessNameForService). Its client chooses that name anew
# for each start. No name from a manifest has a part that begins with a digit.
_INSTANCE = re.compile(r"(:(?:[\w$]+\.)+[A-Z][\w$]*):[\w.-]+\Z|(?::\d+)+\Z")
# Chromium and GeckoView declare a pool of numbered services, and start whichever is free.
_POOL_SLOT = re.compile(
    r"(:sandboxed_process|:privileged_process|\.SandboxedProcessService"
    r"|:tab|:tab_disable_art_image_)\d+(?=:|\Z)"
)


def stable_name(name: str) -> str:
    """Return a process's name without the parts that change each time it is started.

    For example, the renderers ``app:sandboxed_process0:org.chromium.SandboxedProcessService0:7``
    and ``...Service0:8`` are both ``...Service0``, and ``app:sandboxed_process3`` is
    ``app:sandboxed_process0``. Any other name, including a stable one, is returned as it is.
    """
    if ":" not in name:
        return name
    return _POOL_SLOT.sub(r"\g<1>0", _INSTANCE.sub(r"\1", name))
