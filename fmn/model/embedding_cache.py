"""A cache of text embeddings that encodes all of a call's misses in one batch."""

from collections.abc import Callable, Sequence
from itertools import filterfalse

import numpy as np

from fmn.caches import register_text_cache
from fmn.typing import FloatArray


class EmbeddingCache:
    """Caches the vectors of size `dimension` from `encode`, in two generations of `max_size`.

    A vector is dropped once a whole generation has not read it.
    """

    def __init__(
        self, encode: Callable[[Sequence[str]], FloatArray], dimension: int, max_size: int
    ) -> None:
        self._encode, self._dimension, self._max_size = encode, dimension, max_size
        self._generations: tuple[dict[str, bytes], dict[str, bytes]] = {}, {}
        register_text_cache(self)

    def cache_clear(self) -> None:
        """Drop every cached vector."""
        self._generations = {}, {}

    def __call__(self, texts: Sequence[str]) -> FloatArray:
        """Return the read-only vectors of `texts`, as [texts, dimension]."""
        young, old = self._generations  # another thread may replace them meanwhile
        if len(young) > self._max_size:
            young, old = self._generations = {}, young
        missing = []
        for text in dict.fromkeys(filterfalse(young.__contains__, texts)):
            if vector := old.get(text):
                young[text] = vector
            else:
                missing.append(text)
        if missing:
            young.update(zip(missing, map(np.ndarray.tobytes, self._encode(missing)), strict=True))
        packed = b"".join(map(young.__getitem__, texts))
        return np.frombuffer(packed, np.float32).reshape(len(texts), self._dimension)
