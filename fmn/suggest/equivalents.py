"""Finds the related searches that are only another name for the query, or for a better one."""

from collections.abc import Sequence

from fmn import text
from fmn.release.click_graph import ClickGraph
from fmn.suggest.candidates import Candidate
from fmn.suggest.request.topic import Topic
from fmn.text.pinyin import spell_query

type Words = tuple[str, ...]

# The click overlap of two names for one thing: by itself, and if one is a contraction of the other.
_MIN_CLICK_OVERLAP, _MIN_CONTRACTION_OVERLAP = 0.55, 0.1


def mark_equivalents(
    topic: Topic, candidates: Sequence[Candidate], scores: Sequence[float], click_graph: ClickGraph
) -> list[bool]:
    """Return whether each of `candidates` is equivalent to the query, or to a better one."""
    is_equivalent, distinct = [False] * len(candidates), list[Candidate]()
    for index in sorted(range(len(candidates)), key=scores.__getitem__, reverse=True):
        words, overlap = candidates[index].words, candidates[index].relevance.click_overlap
        if not overlap or topic.is_correction(words) or _is_continuation(words, topic.words):
            continue
        overlaps = click_graph.find_neighbors(candidates[index].normalized_query, frozenset())
        is_equivalent[index] = _is_equivalent(topic.words, words, overlap) or any(
            _is_equivalent(other.words, words, overlaps.get(other.pool_index, 0))
            for other in distinct
        )
        if not is_equivalent[index]:
            distinct.append(candidates[index])
    return is_equivalent


def is_transliteration(topic: Topic, candidate: Candidate) -> bool:
    """Return whether `candidate` has the query's results, and one has the other's pinyin."""
    queries = "".join(topic.words), "".join(candidate.words)
    if candidate.relevance.click_overlap < _MIN_CLICK_OVERLAP or (
        sum(map(text.has_chinese, queries)) != 1
    ):
        return False
    shorter, longer = sorted(map(spell_query, queries), key=len)
    return shorter in longer


def _is_equivalent(words: Words, other_words: Words, click_overlap: float) -> bool:
    shorter, longer = sorted((words, other_words), key=len)
    if click_overlap < _MIN_CONTRACTION_OVERLAP or _is_continuation(longer, shorter):
        return False
    has_same_ends = (words[0], words[-1]) == (other_words[0], other_words[-1])
    return (
        click_overlap >= _MIN_CLICK_OVERLAP
        or (has_same_ends and set(other_words) < set(words))
        or _ends_with_acronym(words, other_words)
        or _ends_with_acronym(other_words, words)
    )


def _is_continuation(words: Words, head: Words) -> bool:
    """Return whether `words` start with `head`, and so are narrower whatever their clicks."""
    return text.join_words(words).startswith(text.join_words(head))


def _ends_with_acronym(words: Words, other_words: Words) -> bool:
    """Return whether the last of `words` consists of the initials that `other_words` end with."""
    return len(words[-1]) > 2 and "".join(word[0] for word in other_words).endswith(words[-1])
