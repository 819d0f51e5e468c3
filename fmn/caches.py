"""Caches that may contain a user's text, which an erasure must be able to clear."""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Protocol, cast
from weakref import WeakValueDictionary, ref

_GC_THRESHOLD = 500_000


class Clearable(Protocol):
    """A cache with the clearing method of `functools.lru_cache`."""

    def cache_clear(self) -> None:
        """Drop every entry."""


# Weak references, so that a release's caches are freed with the release.
_caches: WeakValueDictionary[int, Clearable] = WeakValueDictionary()


def register_text_cache[C: Clearable](cache: C) -> C:
    """Register `cache` with `clear_text_caches`, and return it."""
    _caches[id(cache)] = cache
    return cache


def cache_text[F: Callable[..., object]](max_size: int) -> Callable[[F], F]:
    """Return an LRU cache decorator for a function whose arguments may be a user's text."""

    def add_cache(function: F) -> F:
        return cast(F, register_text_cache(lru_cache(max_size)(function)))

    return add_cache


def clear_text_caches() -> None:
    """Empty every registered cache. Entries are not attributed to users, so all are dropped."""
    for reference in _caches.valuerefs():
        if (cache := reference()) is not None:
            cache.cache_clear()


@contextmanager
def defer_garbage_collection() -> Iterator[None]:
    """Make collections rare in a process that answers many requests, and skip what it has loaded.

    Reference counting frees a request's objects. A collection only traverses the caches, for about
    100 ms, so one runs after a net growth in objects that full caches do not cause.
    """
    thresholds = gc.get_threshold()
    gc.set_threshold(_GC_THRESHOLD)
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()
        gc.set_threshold(*thresholds)


class IdentityCache[Key, Value]:
    """Maps objects, by identity, to values that are dropped when the object is freed."""

    def __init__(self) -> None:
        self._entries: dict[int, tuple[ref[Key], Value]] = {}

    def get(self, key: Key) -> Value | None:
        """Return the value that was set for the object `key`, if any."""
        entry = self._entries.get(id(key))
        return None if entry is None else entry[1]

    def set(self, key: Key, value: Value) -> None:
        """Store `value`, which must not refer to `key`, for as long as `key` is alive."""
        entries, key_id = self._entries, id(key)
        entries[key_id] = ref(key, lambda _: entries.pop(key_id, None)), value
