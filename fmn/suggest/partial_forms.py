"""Finds the pool's queries that users type as a shorthand for a far more popular one."""

from collections.abc import Sequence

from fmn.index.mmap_table import ABSENT
from fmn.release.pool import Pool
from fmn.suggest.candidates import Candidate
from fmn.suggest.request.topic import Topic

_MIN_USER_RATIO, _MIN_CLICK_OVERLAP = 2.5, 0.5


def mark_partial_forms(topic: Topic, candidates: Sequence[Candidate], pool: Pool) -> list[bool]:
    """Return whether each of `candidates` only omits words of a query with far more users.

    That query is another candidate, or the one of `topic` if both lead to the same results. So
    `lords of` and `dust` are partial forms of `lords of dust`. The user's own queries never are.
    """
    user_counts = pool.counts["users"]
    forms = [
        (frozenset(candidate.words), user_counts.item(candidate.pool_index))
        for candidate in candidates
        if candidate.pool_index != ABSENT
    ]
    query_row = pool.query_index.get(topic.pool_query, ABSENT)
    with_query = [(frozenset(topic.words), user_counts.item(query_row)), *forms]

    def is_partial(candidate: Candidate) -> bool:
        words, user_count = frozenset(candidate.words), user_counts.item(candidate.pool_index)
        has_same_results = candidate.relevance.click_overlap >= _MIN_CLICK_OVERLAP
        return any(
            other_count >= _MIN_USER_RATIO * user_count and words < other_words
            for other_words, other_count in (with_query if has_same_results else forms)
        )

    return [c.pool_index != ABSENT == c.history_index and is_partial(c) for c in candidates]
