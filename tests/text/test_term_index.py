"""Tests of the inverted index of titles."""

import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from fmn.text.term_index import TermIndex, build_term_table, list_title_terms


def find_rows(titles, words):
    terms = [list(list_title_terms(title)) for title in titles]
    table = build_term_table(pa.chunked_array([terms[:1], terms[1:]], pa.list_(pa.string())))
    index = TermIndex(table, table["stem"].to_pylist())
    return sorted({row for rows in index.iter_matches(words) for row in rows.tolist()})


_WORDS = st.lists(st.sampled_from(["mug", "mugs", "red", "tea", "cup"]), min_size=1, max_size=3)


@given(st.lists(_WORDS, min_size=1, max_size=4), _WORDS)
def test_iter_matches_agrees_with_a_scan_across_batches(titles, words):
    titles *= 50
    expected_rows = [
        row
        for row, title in enumerate(titles)
        if {word.removesuffix("s") for word in words} <= {word.removesuffix("s") for word in title}
    ]
    assert find_rows(map(" ".join, titles), words) == expected_rows


def test_iter_matches_ignores_spacing_at_hyphens_and_digits():
    titles = ["T-Shirt", "Gamebox 360", "Lens MK2"]
    queries = [["tshirt"], ["gamebox360"], ["mk", "2"], ["gamebox720"]]
    assert [find_rows(titles, words) for words in queries] == [[0], [1], [2], []]
