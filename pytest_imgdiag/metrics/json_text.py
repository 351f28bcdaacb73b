"""JSON text that is put together from pieces, so that a piece that repeats is encoded once."""

import json
from collections.abc import Iterable
from itertools import groupby

from pytest_imgdiag.stored import Json

# Indenting would leave the C encoder, which is several times faster.
encode = json.JSONEncoder(allow_nan=False, check_circular=False).encode


class Encoded(list[str]):
    """The pieces of a value's text. They are joined only once, as they come to megabytes."""


def encoded_object(document: Json) -> Encoded:
    """Encode a JSON object. Its own values may be ``Encoded`` already, but no nested ones."""
    members: list[list[str]] = []
    for is_encoded, items in groupby(document.items(), lambda item: isinstance(item[1], Encoded)):
        if is_encoded:
            members += ([f"{encode(key)}: ", *pieces] for key, pieces in items)
        else:
            members.append([encode(dict(items))[1:-1]])
    return _joined("{", members, "}")


def encoded_list(items: Iterable[list[str]]) -> Encoded:
    return _joined("[", items, "]")


def _joined(opening: str, parts: Iterable[list[str]], closing: str) -> Encoded:
    pieces = Encoded([opening])
    for part in parts:
        pieces += part
        pieces.append(", ")
    pieces[max(len(pieces) - 1, 1) :] = [closing]
    return pieces
