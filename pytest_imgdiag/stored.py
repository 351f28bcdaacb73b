"""The one typed reader of stored JSON: snapshots, reports and the runs of a history.

A key or column that a later release adds is passed over, and one that an earlier release did not
write takes its field's default. So every field that is added to a stored type needs a default.
"""

import sys
from collections.abc import Callable, Collection
from dataclasses import is_dataclass
from functools import cache
from inspect import Parameter, signature
from itertools import chain
from operator import itemgetter
from types import NoneType, SimpleNamespace, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

Json = dict[str, Any]
T = TypeVar("T")
_Convert = Callable[[Any, str], Any]
# For each field: how to read it, and whether it lacks a default.
_Fields = dict[str, tuple[_Convert, bool]]
_SCALARS = {NoneType, bool, int, float, str}


class StoredReader:
    """Reads typed JSON. A gap is a ``KeyError``; a wrong type or range is a ``ValueError``."""

    def __init__(self, integers: range, *, any_float: bool = False) -> None:
        """Floats lie within the bounds of ``integers`` too, unless ``any_float`` is set."""
        self._bounds: dict[type, tuple[float, float]] = dict.fromkeys(
            (int, float), (integers.start, integers.stop - 1)
        )
        if any_float:
            self._bounds[float] = (-sys.float_info.max, sys.float_info.max)
        # Looking into a type costs far more than checking a value, so it is done once.
        self._converter = cache(self._make_converter)
        self._fields: Callable[..., _Fields] = cache(self._list_fields)

    def value(self, hint: Any, value: object, name: str) -> Any:
        """A scalar, a union of scalars, or a list, dictionary or record of such."""
        return self._converter(hint)(value, name)

    def key(self, hint: Any, values: Any, name: str) -> Any:
        return self._converter(hint)(values[name], name)

    def record(self, kind: type[T], values: Any, /, **given: Any) -> T:
        """A dataclass or named tuple, from a dictionary or a row. ``given`` fields are not read."""
        fields = self._fields(kind, *given)
        if type(values) is list and issubclass(kind, tuple):
            values = dict(zip(fields, values, strict=False))
        if type(values) is not dict:
            raise refusal(kind.__name__, values)
        for name, (convert, is_required) in fields.items():
            if is_required or name in values:
                given[name] = convert(values[name], name)
        return kind(**given)

    def _list_fields(self, kind: Any, *given: str) -> _Fields:
        parameters = signature(kind).parameters
        return {
            name: (self._converter(hint), parameters[name].default is Parameter.empty)
            for name, hint in _hints(kind, *given).items()
        }

    def _make_converter(self, hint: Any) -> _Convert:
        container, inner = get_origin(hint), get_args(hint)
        if container in (list, dict):
            return self._container(container, inner[-1])
        if kinds := _scalar_kinds(hint):
            return self._scalar(kinds)
        return lambda value, _: self.record(hint, value)

    def _scalar(self, kinds: set[type]) -> _Convert:
        bounds_by_kind = {kind: self._bounds.get(kind) for kind in kinds}

        def convert(value: Any, name: str) -> Any:
            if type(value) in kinds:
                bounds = bounds_by_kind[type(value)]
                if bounds is None or bounds[0] <= value <= bounds[1]:
                    return value
            raise refusal(name, value)

        return convert

    def _container(self, kind: Any, hint: Any) -> _Convert:
        item, kinds = self._converter(hint), _scalar_kinds(hint)
        is_table = kind is list and is_dataclass(hint)

        def convert(values: Any, name: str) -> Any:
            if type(values) is not kind:
                raise refusal(name, values)
            if self._are_sound(values if kind is list else values.values(), kinds):
                return values.copy()
            if is_table and (records := self._records(hint, values)):
                return records
            if kind is list:
                return [item(value, name) for value in values]
            return {key: item(value, key) for key, value in values.items()}

        return convert

    def _are_sound(self, values: Collection[Any], kinds: set[type]) -> bool:
        """Check a container of only text or only integers at once, without a look at each value."""
        found = set(map(type, values))
        if found == {int} and int in kinds:
            low, high = self._bounds[int]
            return bool(low <= min(values) and max(values) <= high)
        return found <= kinds and found.isdisjoint(self._bounds)

    def _records(self, kind: Any, rows: list[Any]) -> list[Any] | None:
        """Column by column, if each row has every field and all are plain and sound."""
        columns = []
        for name, hint in _hints(kind).items():
            try:
                columns.append(values := list(map(itemgetter(name), rows)))
            except (KeyError, TypeError):
                return None
            if get_origin(hint) is list and set(map(type, values)) == {list}:
                values, (hint,) = list(chain.from_iterable(values)), get_args(hint)
            if not self._are_sound(values, _scalar_kinds(hint)):
                return None
        return list(map(kind, *columns))


@cache
def _hints(kind: Any, *given: str) -> dict[str, Any]:
    wanted = [each for each in signature(kind).parameters.values() if each.name not in given]
    # The types of given fields may be imported for the type checker alone.
    only = SimpleNamespace(__annotations__={p.name: p.annotation for p in wanted})
    return get_type_hints(only, vars(sys.modules[kind.__module__]))


def _scalar_kinds(hint: Any) -> set[type]:
    """The types that a scalar or a union of scalars may have. Anything else has none."""
    kinds = set(get_args(hint)) if get_origin(hint) in (Union, UnionType) else {hint} & _SCALARS
    return kinds | {int} if float in kinds else kinds


def refusal(name: str, value: object) -> ValueError:
    return ValueError(f"{name} cannot be {value!r:.40}")
