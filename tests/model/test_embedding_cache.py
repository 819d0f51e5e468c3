"""Tests of the cache of text embeddings."""

from unittest.mock import Mock

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from fmn.caches import clear_text_caches
from fmn.model.embedding_cache import EmbeddingCache


def encode_texts(texts):
    return np.array([[ord(text), 1] for text in texts], np.float32)


@given(st.lists(st.lists(st.sampled_from("abcdefgh"), min_size=1), max_size=10))
def test_cache_returns_the_encoders_vectors(calls):
    cache = EmbeddingCache(encode_texts, 2, max_size=2)
    for texts in calls:
        assert cache(texts).tolist() == encode_texts(texts).tolist()


def test_cache_keeps_a_text_in_use_and_drops_the_others():
    cache = EmbeddingCache(encode := Mock(wraps=encode_texts), 2, max_size=2)
    for text in "bcdefghb":
        cache(["a", text])
    assert [text for call in encode.call_args_list for text in call.args[0]] == list("abcdefghb")
    clear_text_caches()
    cache(["a", "b"])
    encode.assert_called_with(["a", "b"])
