"""What each key of a threshold file means. The schema and the reference both show these texts.

The loader decides which keys exist. A key that has no text here stops the generator.
"""

from collections.abc import Iterable, Mapping

from docgen.markdown import code, table
from pytest_imgdiag.budgets.accepted import KINDS
from pytest_imgdiag.budgets.reading import conditions, dex_rules, image_rules, load
from pytest_imgdiag.budgets.reading.accepted_list import ENTRY_KEYS
from pytest_imgdiag.budgets.reading.sections import AMOUNTS

_REASON = "A text that is shown when the rule fails."
FILE = {
    "version": "The version of the format, which is 1. You may leave it out.",
    "extend": "The file, or the list of files, whose contents this file inherits.",
    "against": "What each process is compared with: `zygote` (the default) or `image`.",
    "when": "The devices and builds to which the file applies.",
    "spaces": "The spaces that rules on writes cover: `[boot_image]` (the default) or all three.",
    "min_age": "How many seconds old a process must be. The gate waits for a younger one.",
    "known_processes": "The names or patterns of the processes that the file was written for.",
    "process_groups": "Named lists of processes, to which an accepted entry refers as `@NAME`.",
    "totals": "Limits on the totals of each process.",
    "classes": "Limits by class. A class covers its instances and statics, but no subclass.",
    "fields": "Limits by field. Name a field through the class that declares it.",
    "objects": "Limits by object. Name an object by its path from a class.",
    "causes": "Limits by the cause of a write, such as `class_init`.",
    "unlisted": "Limits on each class or field that no rule under `classes` or `fields` matches.",
    "new": "Limits on the writes that are not in the `accepted` list.",
    "processes": "Rules for the processes that match a name or pattern.",
    "all_processes": "Limits on totals that are summed over all the processes.",
    "zygote": "Rules for the zygote itself, which is compared with the image file.",
    "dex": "Limits on the size and layout of dex files. They need no process.",
    "image": "Limits on the size and classes of boot image files. They need no process.",
    "accepted": "The writes that you have reviewed and allow.",
    "owners": "The team or teams that own each field, class, package or jar.",
}
LIMIT = {
    "max": "The highest value that passes.",
    "warn": "Above this value the rule warns, but still passes.",
    "growth": "The rise that is allowed over a baseline, as an amount or a percentage.",
    "noise": "A rise of up to this amount always passes, whatever `growth` says.",
    "reason": _REASON,
    "optional": "If true, the rule is skipped when its name matches nothing.",
}
PROCESS = {
    "required": "If true, it is an error when no such process was measured.",
    "optional": "If true, the process may be absent, or exit while it is read.",
    "reason": _REASON,
}
WHEN = {
    "image_version": 'The version of the image format, such as `"108"` for Android 14.',
    "abi": "The instruction set, such as `arm64`.",
    "pointer_size": "The size of a native pointer, which is 4 or 8.",
    "page_size": "The size of a page, such as `16 KiB`.",
    "fingerprint": "The build's fingerprint, such as `google/husky/*`.",
    "image_id": "One build of the boot image, as a key under `images` in a JSON report.",
}
ENTRY = {
    "object": "Accepts a write to the object or class at this path.",
    "holder": "Accepts every write in or below this array, collection, object or class.",
    "class": "Accepts a write to the instances of this class that have no path.",
    "method": "Accepts any change to this method.",
    "lock_pages": "Accepts this many pages that locks have dirtied without changing them.",
    "unexplained_pages": "The form of `lock_pages` that version 0.1.0 wrote.",
    "string_hashes": "Accepts the identity hashes of this many Strings.",
    "hash_table_changes": "Accepts this many changes in hash tables. Version 0.1.0 wrote it.",
    "field": 'The field that may change, or `"[]"` for the elements of an array.',
    "cause": "Takes the place of `field`, and is `identity_hash`, `lock` or `class_init`. "
    "`class_init` also covers the class's final static fields.",
    "count": "How many elements or instances may change. The default is 1.",
    "pages": "How many pages the writes may dirty.",
    "sometimes": "If true, only some runs make the write, so `tighten` keeps the entry.",
    "traced": "If true, the list names each lock, so a trace that finds another one fails.",
    "in": "The processes that the entry is for. By default it is for all.",
    "not_in": "The processes that the entry is not for.",
    "reason": "Why the write is wanted.",
}
DEX = {
    "file": "The path of the file, from this file's folder. The default is the entry's name.",
    "profile": "The profile of the code that runs at start-up, for `touched_pages`.",
    "stale_rules": "The share of a text profile that may match nothing. The default is 10%.",
    "page_size": "The device's page size. The default is 4 KiB.",
    "reason": _REASON,
    "totals": "Limits on the whole file.",
    "sections": "Limits by section, with the names that `imgdiag dex sections` prints.",
}
IMAGE = {
    "file": "The path of the image, from this file's folder. The default is the entry's name.",
    "before": "An earlier image, for the metrics that count added and removed classes.",
    "sysroot": "Another folder in which to look for the jars of `file`.",
    "abi": "Which image to read from a tree that has several. Write an entry for each.",
    "reason": _REASON,
    "totals": "Limits on the whole image.",
    "components": "Limits by component, such as `boot-framework.art`.",
    "sections": "Limits by section, such as `ArtMethods`.",
    "packages": "Limits by the name or pattern of a package.",
}


def _meanings(keys: Iterable[str], texts: Mapping[str, str]) -> str:
    return table(("Key", "Meaning"), ((code(key), texts[key]) for key in keys))


def file_keys() -> str:
    return _meanings(load.KEYS, FILE)


def limit_keys() -> str:
    return _meanings((*AMOUNTS, "reason", "optional"), LIMIT)


def process_keys() -> str:
    return _meanings(PROCESS, PROCESS)


def when_keys() -> str:
    return _meanings(conditions.KEYS, WHEN)


def entry_keys() -> str:
    for_all = set.intersection(*map(set, ENTRY_KEYS.values()))
    kinds = (
        (code(kind), ENTRY[kind], code(*(k for k in ENTRY_KEYS[kind][1:] if k not in for_all)))
        for kind in sorted(KINDS, key=list(ENTRY).index)
    )
    details = {key for keys in ENTRY_KEYS.values() for key in keys[1:]}
    return "\n\n".join(
        [
            table(("First key", "Meaning", f"Takes, besides {code(*sorted(for_all))}"), kinds),
            _meanings(sorted(details, key=list(ENTRY).index), ENTRY),
        ]
    )


def dex_keys() -> str:
    return _meanings(dex_rules.KEYS, DEX)


def image_keys() -> str:
    metrics = ((code(part), code(*own)) for part, own in image_rules.METRICS_BY_PART.items())
    return f"{_meanings(image_rules.KEYS, IMAGE)}\n\n{table(('Under', 'Metrics'), metrics)}"
