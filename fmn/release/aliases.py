"""Finds the pool queries that are another one in a worse form: a variant or a misspelling."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from fmn import text
from fmn.index.click_edges import compute_overlap
from fmn.text.phrases import Tokens, normalize_tokens
from fmn.text.spelling import count_typos, is_correctable, is_dictionary_word, is_homophone
from fmn.text.terms import get_variant_key

_NUMBER = re.compile(r"\d+")
_MIN_SAME_CLICK_OVERLAP, _MAX_DISTINCT_CLICK_OVERLAP = 0.5, 0.1
_MIN_REFORMULATED_FRACTION = 1 / 3
# How many times as many users the better form must have: for a plural or a missing stop word, for
# a typo with the same clicks, and for a word of up to three letters or a half-typed one.
_MIN_VARIANT_RATIO, _MIN_SAME_CLICK_RATIO, _MIN_SHORT_WORD_RATIO = 8, 2.5, 30


class Alias(NamedTuple):
    """The pool query `target` to show instead of another, and whether it corrects that one."""

    target: str
    is_correction: bool


class AliasFinder:
    """Learns aliases from the tables `pool`, `transitions` and `clicks`."""

    def __init__(self, pool: pa.Table, transitions: pa.Table, clicks: pa.Table) -> None:
        pool = pool.sort_by(
            [("fruitless", "ascending"), ("users", "descending"), ("query", "ascending")]
        )
        queries = pool["query"].to_pylist()
        self._users: dict[str, int] = dict(zip(queries, pool["users"].to_pylist(), strict=True))
        self._words: dict[str, list[str]] = dict(
            zip(queries, pool["words"].to_pylist(), strict=True)
        )
        self._targets = set(pool.filter(~pc.field("fruitless"))["query"].to_pylist())
        self._next_queries = _group_counts(transitions, "query", "follower")
        self._results = _group_counts(clicks, "query", "result")
        self._queries_by_result = _group_counts(clicks, "result", "query")
        self.word_corrections: dict[str, str] = {}
        """What `find_aliases` learned about single words. A protected word maps to itself."""

    def find_aliases(self, correct_tokens: Callable[[Tokens], Tokens]) -> dict[str, Alias]:
        """Return the alias of each query that has one. No target is itself an alias.

        `correct_tokens` proposes corrections from frequencies, which clicks can overrule.
        """
        aliases = dict(self._find_variants())
        for query, user_count in self._users.items():
            if query in aliases or user_count < 1:  # a catalogue's phrase is no misspelling
                continue
            target = self._correct_by_frequency(query, correct_tokens)
            if target := target or self._correct_by_behavior(query):
                aliases[query] = Alias(target, is_correction=True)
        return {
            query: alias
            for query in aliases
            if (alias := _follow_aliases(query, aliases)) is not None
        }

    def _find_variants(self) -> Iterator[tuple[str, Alias]]:
        best_by_spacing: dict[str, str] = {}
        best_by_variant: dict[str, str] = {}
        for query, words in self._words.items():
            if query not in self._targets:
                continue
            same_letters = best_by_spacing.setdefault(text.get_spacing_key(query), query)
            same_stems = best_by_variant.setdefault(get_variant_key(words), query)
            if same_letters != query:
                yield query, Alias(same_letters, is_correction=False)
            # By itself, a singular may mean something else: glass and glasses.
            elif (
                len(words) > 1
                and self._users[same_stems] >= _MIN_VARIANT_RATIO * self._users[query]
            ):
                yield query, Alias(same_stems, is_correction=False)

    def _correct_by_frequency(
        self, query: str, correct_tokens: Callable[[Tokens], Tokens]
    ) -> str | None:
        words = tuple(self._words[query])
        if (target := normalize_tokens(corrected_words := correct_tokens(words))) == query:
            return None
        # A brand that resembles a frequent word leads to results of its own.
        if (
            self._results[query]
            and self._compute_click_overlap(query, target) < _MAX_DISTINCT_CLICK_OVERLAP
        ):
            if target in self._targets or len(words) == 1:
                self.word_corrections |= {word: word for word in set(words) - set(corrected_words)}
            return None
        return target if target in self._targets else None

    def _correct_by_behavior(self, query: str) -> str | None:
        neighbors = {
            other for result in self._results[query] for other in self._queries_by_result[result]
        }
        neighbors = (neighbors | self._next_queries[query].keys()) - {query}
        for other in sorted(neighbors & self._targets, key=lambda q: (-self._users[q], q)):
            words, other_words = self._words[query], self._words[other]
            wrong, right = _find_difference(words, other_words)
            if wrong and right and self._is_misspelling(query, other, wrong, right):
                if wrong in words and right in other_words and _is_never_intended(wrong, right):
                    self.word_corrections.setdefault(wrong, right)
                return other
        return None

    def _is_misspelling(self, query: str, other: str, wrong: str, right: str) -> bool:
        """Return whether `query`, with the text `wrong`, misspells `other`, which has `right`."""
        if _NUMBER.findall(query) != _NUMBER.findall(other):
            return False
        wrong, right = _NUMBER.sub("", wrong), _NUMBER.sub("", right)
        ratio, is_half_typed = self._users[other] / self._users[query], other.startswith(query)
        if not is_homophone(wrong, right):
            is_typo = is_correctable(wrong) and (is_half_typed or count_typos(wrong, right))
            is_ambiguous = len(wrong) < 4 or (is_half_typed and is_dictionary_word(wrong))
            if not is_typo or (is_ambiguous and ratio < _MIN_SHORT_WORD_RATIO):
                return False
        forward, backward = (
            self._next_queries[query].get(other, 0),
            self._next_queries[other].get(query, 0),
        )
        if forward >= max(_MIN_REFORMULATED_FRACTION * self._users[query], 2 * backward + 1):
            return True
        is_other_word = is_dictionary_word(wrong) and right.endswith(wrong)
        has_same_clicks = self._compute_click_overlap(query, other) >= _MIN_SAME_CLICK_OVERLAP
        return has_same_clicks and ratio >= _MIN_SAME_CLICK_RATIO and not is_other_word

    def _compute_click_overlap(self, query: str, other: str) -> float:
        return compute_overlap(self._results[query], self._results[other])


def _is_never_intended(wrong: str, right: str) -> bool:
    """Return whether the correction of `wrong` to `right` holds in any other query too."""
    return (
        len(wrong) >= 5
        and is_correctable(wrong)
        and not right.startswith(wrong)
        and not is_dictionary_word(wrong)
    )


def _find_difference(words: Sequence[str], other_words: Sequence[str]) -> tuple[str, str]:
    """Return the text of `words` and of `other_words` between their common start and end."""
    first, second = list(words), list(other_words)
    for end in (0, -1):
        while first and second and text.stem_word(first[end]) == text.stem_word(second[end]):
            del first[end], second[end]
    return "".join(first), "".join(second)


def _group_counts(table: pa.Table, key: str, item: str) -> Mapping[str, dict[str, int]]:
    counts: dict[str, dict[str, int]] = defaultdict(dict)
    columns = table.select([key, item, "users"]).to_pydict().values()
    for key_value, item_value, users in zip(*columns, strict=True):
        counts[key_value][item_value] = users
    return counts


def _follow_aliases(query: str, aliases: Mapping[str, Alias]) -> Alias | None:
    """Return the end of the chain of `aliases` from `query`, or None if it has a cycle."""
    visited, is_correction = set[str](), False
    while query in aliases:
        if query in visited:
            return None
        visited.add(query)
        query, is_correction = aliases[query].target, is_correction or aliases[query].is_correction
    return Alias(query, is_correction)
