"""Indexes the rules of `rules.toml`, and looks up those that apply to a request."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from itertools import accumulate, chain, islice
from typing import NamedTuple

from fmn import text
from fmn.caches import cache_text
from fmn.safety.blocklist import Blocklist
from fmn.safety.phrase_trie import PhraseTrie
from fmn.safety.rule_schema import (
    MAX_BOOST_FACTOR,
    Block,
    Boost,
    Bury,
    Pin,
    Rule,
    Synonym,
    parse_rule_tables,
)
from fmn.safety.spelling_variants import expand_plurals
from fmn.safety.word_boundaries import is_chinese_term, is_word_boundary

MAX_REWRITE_COUNT = 4
"""Each rewrite of an input with a synonym costs one more retrieval."""
_CACHE_SIZE = 30_000


class TermMatch(NamedTuple):
    """The `term` of the rule called `rule_name`, found from `start` to `end` in a query."""

    start: int
    end: int
    term: str
    rule_name: str


class Rewrite(NamedTuple):
    """A normalized `query` in which a term was replaced with its synonym `target`."""

    query: str
    target: str


class RuleIndex:
    """The rules in the TOML `content`, for all scopes and times. Raises `ValueError` if invalid."""

    def __init__(self, content: str = "") -> None:
        self.tables = tables = parse_rule_tables(content)
        self.rules = dict(tables.list_rules())
        self.query_pins: dict[str, list[str]] = defaultdict(list)
        self.prefix_pins: dict[str, list[str]] = defaultdict(list)
        self.blocklists = _group_blocks(tables.block)
        terms = PhraseTrie[tuple[str, str]]()
        for name, rule in self.rules.items():
            if isinstance(rule, Pin):
                for query in rule.query or ():
                    self.query_pins[text.normalize_query(query)].append(name)
                for prefix in rule.prefix or ():
                    self.prefix_pins[text.normalize_query(prefix)].append(name)
            elif isinstance(rule, Boost | Bury | Synonym):
                targets = rule.targets if isinstance(rule, Synonym) else None
                for term in (*rule.terms, *(targets or ())):
                    for variant in expand_plurals(term):
                        terms.add_phrase(text.remove_spaces(variant), (term, name))
        self.find_terms = cache_text(_CACHE_SIZE)(partial(_find_terms, terms))

    def has_term(self, normalized_query: str, term: str) -> bool:
        """Return whether `normalized_query` contains `term`, which is one of a rule's terms."""
        return any(match.term == term for match in self.find_terms(normalized_query))


@dataclass(slots=True)
class ActiveRules:
    """The rules of `index` that apply to a request in `scope` at the time `at`."""

    index: RuleIndex
    scope: str | None
    at: datetime
    blocklists: tuple[Blocklist, ...] = field(init=False, default=())
    """The block lists that apply."""

    def __post_init__(self) -> None:
        if groups := self.index.blocklists:
            items = chain(groups.get(None, ()), groups.get(self.scope or "", ()))
            self.blocklists = tuple(
                blocklist for rule, blocklist in items if rule.is_active(self.scope, self.at)
            )

    def is_blocked(self, display_text: str) -> bool:
        """Return whether one of these rules blocks `display_text`. No other block list counts."""
        blocklists = self.blocklists
        return any(
            item.with_allowed_phrases(*blocklists).matches(display_text) for item in blocklists
        )

    def find_query_pins(self, normalized_query: str) -> dict[str, Pin]:
        """Return by name the pins for the related searches of `normalized_query`."""
        return self._select_rules(self.index.query_pins.get(normalized_query, ()), Pin)

    def find_prefix_pins(self, normalized_prefix: str) -> Iterator[tuple[str, dict[str, Pin]]]:
        """Yield each pinned prefix of `normalized_prefix`, the longest first, with its pins.

        The empty prefix counts only as a prefix of itself.
        """
        if pins := self.index.prefix_pins:
            for prefix in reversed(list(accumulate(normalized_prefix)) or [""]):
                if prefix in pins:
                    yield prefix, self._select_rules(pins[prefix], Pin)

    def find_rules[R: Rule](self, normalized_query: str, kind: type[R]) -> dict[str, R]:
        """Return by name the rules of `kind` that have a term in `normalized_query`."""
        matches = self.index.find_terms(normalized_query)
        return self._select_rules([match.rule_name for match in matches], kind) if matches else {}

    def compute_log_boost(self, normalized_query: str) -> float:
        """Return the log of the product of the boosts of `normalized_query`, within their limit."""
        boosts, limit = self.find_rules(normalized_query, Boost), math.log(MAX_BOOST_FACTOR)
        return min(max(sum(math.log(boost.factor) for boost in boosts.values()), -limit), limit)

    def list_rewrites(self, normalized_query: str) -> list[Rewrite]:
        """Return `normalized_query` with one term at a time replaced by a synonym."""
        if not self.index.tables.synonym:
            return []
        rewrites = (
            Rewrite(_replace_span(normalized_query, match, target), target)
            for match, rule in self._find_synonyms(normalized_query)
            for target in rule.targets or rule.terms
            if target != match.term
        )
        return list(islice(dict.fromkeys(rewrites), MAX_REWRITE_COUNT))

    def list_inverse_rewrites(self, normalized_query: str) -> list[str]:
        """Return the inputs that `list_rewrites` turns into `normalized_query`."""
        if not self.index.tables.synonym:
            return []
        rules = self.find_rules(normalized_query, Synonym)
        inputs = (
            _replace_span(normalized_query, match, term)
            for match in self.index.find_terms(normalized_query)
            if (rule := rules.get(match.rule_name)) and match.term in (rule.targets or rule.terms)
            for term in rule.terms
            if term != match.term
        )
        return list(dict.fromkeys(inputs))

    def canonicalize_query(self, normalized_query: str) -> str:
        """Replace each term of a two-way synonym in `normalized_query` with its rule's first."""
        offset = len(normalized_query)
        for match, rule in reversed(self._find_synonyms(normalized_query)):
            if rule.targets is None and match.end <= offset:
                normalized_query = _replace_span(normalized_query, match, rule.terms[0])
                offset = match.start
        return normalized_query

    def _find_synonyms(self, normalized_query: str) -> list[tuple[TermMatch, Synonym]]:
        """Return the synonyms' terms in `normalized_query`, without those inside a longer one."""
        rules = self.find_rules(normalized_query, Synonym)
        matches = [
            match
            for match in self.index.find_terms(normalized_query)
            if match.rule_name in rules and match.term in rules[match.rule_name].terms
        ]
        spans = {match[:2] for match in matches}
        return [
            (match, rules[match.rule_name])
            for match in matches
            if not any(a <= match.start and match.end <= b for a, b in spans - {match[:2]})
        ]

    def _select_rules[R: Rule](self, names: Sequence[str], kind: type[R]) -> dict[str, R]:
        return {
            name: rule
            for name in names
            if isinstance(rule := self.index.rules[name], kind)
            and rule.is_active(self.scope, self.at)
        }


def _group_blocks(blocks: Sequence[Block]) -> dict[str | None, list[tuple[Rule, Blocklist]]]:
    """Map each scope, or None, to one block list for each period, so that checks are few."""
    lines: dict[Rule, list[str]] = defaultdict(list)
    for block in blocks:
        conditions = Rule.model_construct(scope=block.scope, start=block.start, end=block.end)
        lines[conditions] += block.terms
    groups: dict[str | None, list[tuple[Rule, Blocklist]]] = defaultdict(list)
    for conditions, terms in lines.items():
        blocklist = Blocklist("\n".join(terms))
        for scope in conditions.scope or [None]:
            groups[scope].append((conditions, blocklist))
    return groups


def _find_terms(terms: PhraseTrie[tuple[str, str]], query: str) -> tuple[TermMatch, ...]:
    """Return the `terms` that the normalized `query` has as whole words, in order."""
    matches = (
        TermMatch(start, end, *value)
        for start, end, value in terms.find_phrases(query)
        if is_word_boundary(query, start)
        and is_word_boundary(query, end)
        and is_chinese_term(query, start, end, is_homophone=False)
    )
    return tuple(sorted(matches))


def _replace_span(query: str, match: TermMatch, replacement: str) -> str:
    return text.join_words(f"{query[: match.start]} {replacement} {query[match.end :]}".split())
