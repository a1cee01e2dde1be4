"""A cache that forgets what was used least recently."""

from __future__ import annotations

import contextlib
from collections import OrderedDict
from typing import Generic, TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Recent(Generic[_Key, _Value]):
    """Threads may share it."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._entries: OrderedDict[_Key, _Value] = OrderedDict()

    def get(self, key: _Key) -> _Value | None:
        try:
            self._entries.move_to_end(key)
            return self._entries[key]
        except KeyError:
            return None

    def put(self, key: _Key, value: _Value) -> None:
        self._entries[key] = value
        if len(self._entries) > self._limit:
            with contextlib.suppress(KeyError):
                self._entries.popitem(last=False)

    def values(self) -> list[_Value]:
        return list(self._entries.values())

    def discard(self, key: _Key) -> None:
        self._entries.pop(key, None)
