"""Finds the names in a query, such as a product's or a site's, from the clicks of its parts."""

from collections.abc import Mapping

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.text.spelling import is_dictionary_word

type Names = Mapping[tuple[str, ...], Mapping[int, float]]
"""The words of each name, with the click overlaps of that query."""

_MAX_NAME_WORDS = 4
# The fraction of a name's clicks that go to results which are its own.
_MIN_CONCENTRATION = 0.2
# A word in Chinese or of the dictionary is a name only if this fraction of its users type it alone.
_MIN_STANDALONE_FRACTION = 0.4


def find_names(words: tuple[str, ...], artifacts: ReleaseArtifacts) -> Names:
    """Return the shorter runs of `words` that are pool queries whose users agree on a result.

    A best-seller's name is frequent, and so has little term weight, yet it is the subject of any
    query that has it. A run inside a longer name is left out.
    """
    names, covered_end = {}, 0
    for start in range(len(words)):
        for end in range(min(start + _MAX_NAME_WORDS, len(words)), max(start, covered_end), -1):
            name = words[start:end]
            if name != words and (overlaps := _find_name_overlaps(name, artifacts)):
                names[name], covered_end = overlaps, end
                break
    return names


def _find_name_overlaps(words: tuple[str, ...], artifacts: ReleaseArtifacts) -> Mapping[int, float]:
    """Return the click overlaps of the query `words`, or none if it is no name."""
    if (entry := artifacts.pool.get_entry(query := text.join_words(words))) is None:
        return {}
    if len(words) == 1 and (text.has_chinese(query) or is_dictionary_word(query)):
        word_users = artifacts.term_statistics.get_user_count(query)
        if artifacts.pool.get_user_count(query) < _MIN_STANDALONE_FRACTION * word_users:
            return {}
    overlaps = artifacts.click_graph.find_neighbors(query, frozenset())
    return overlaps if overlaps.get(entry.row, 0) >= _MIN_CONCENTRATION else {}
