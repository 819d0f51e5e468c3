"""Checks a rules file, and shows what it does to one list."""

from collections.abc import Callable, Iterator
from datetime import datetime

from pydantic import BaseModel

from fmn import text
from fmn.safety.blocklist import Blocklist
from fmn.safety.rule_schema import Block, Boost, Bury, Pin, Synonym
from fmn.safety.rules import ActiveRules, RuleIndex
from fmn.suggest.merchandising import find_pins
from fmn.suggest.request import Request
from fmn.suggest.request.builder import RequestBuilder
from fmn.suggest.suggester import Suggester


class RuleSummary(BaseModel):
    """One rule: its `name`, its `effect`, and the `scopes` it is limited to, if any."""

    name: str
    effect: str
    scopes: tuple[str, ...]
    status: str
    """`active`, `scheduled` or `expired`."""
    start: datetime | None
    end: datetime | None


class RankChange(BaseModel):
    """A suggestion's ranks `before` and `after` the rules, and the `rules` that match it."""

    text: str
    before: int | None
    after: int | None
    rules: list[str]


def summarize_rules(index: RuleIndex, at: datetime) -> Iterator[RuleSummary]:
    """Yield each rule of `index`, with its status at the time `at`."""
    for name, rule in index.rules.items():
        fields = rule.model_dump(exclude={"scope", "start", "end"}, exclude_none=True, mode="json")
        status = "scheduled" if rule.start and at < rule.start else "active"
        yield RuleSummary(
            name=name,
            effect=", ".join(f"{key} = {value}" for key, value in fields.items()),
            scopes=rule.scope or (),
            status="expired" if rule.end and rule.end <= at else status,
            start=rule.start,
            end=rule.end,
        )


def list_rule_warnings(suggester: Suggester, index: RuleIndex, at: datetime) -> Iterator[str]:
    """Yield a message for each part of the rules in `index` that has no effect from `at` on.

    That is a scope that `suggester` does not serve, or a pinned text that a block hides.
    """
    served_scopes = {*suggester.artifacts.scopes.names, *suggester.settings.suggest.extra_scopes}
    for name, rule in index.rules.items():
        for unknown_scope in sorted(set(rule.scope or ()) - served_scopes):
            yield f"{name}: the release has no scope '{unknown_scope}'"
        if isinstance(rule, Pin):
            for scope in rule.scope or [None]:
                rules = ActiveRules(index, scope, max(at, rule.start or at))
                for pinned in filter(rules.is_blocked, rule.suggestions):
                    block_names = ", ".join(_find_blocks(rules, pinned))
                    yield f"{name}: '{pinned}' is hidden by {block_names}"


def list_matching_rules(suggester: Suggester, request: Request, display_text: str) -> list[str]:
    """Return the names of the rules of `request` that apply to the suggestion `display_text`."""
    rules, query = request.rules, text.normalize_query(display_text)
    pins = find_pins(request, suggester.artifacts.segmenter)
    input_synonyms = rules.find_rules(request.normalized_input, Synonym)
    names = [
        *_find_blocks(rules, display_text),
        *(name for name, pinned in pins if text.normalize_query(pinned) == query),
        *rules.find_rules(query, Boost),
        *rules.find_rules(query, Bury),
        *filter(input_synonyms.__contains__, rules.find_rules(query, Synonym)),
    ]
    return list(dict.fromkeys(names))


def compare_lists(
    suggester: Suggester, build_request: Callable[[RequestBuilder], Request]
) -> list[RankChange]:
    """Return the list of `suggester`, and then what it would also hold without its rules file.

    `build_request` is called for each of the two lists.
    """
    request = build_request(suggester.request_builder)
    baseline = build_request(suggester.with_rules(RuleIndex()).request_builder)
    texts, ranks = dict[str, str](), list[dict[str, int]]()
    for suggestions in map(suggester.answer_request, (request, baseline)):
        queries = [text.normalize_query(suggestion.text) for suggestion in suggestions]
        ranks.append({query: rank for rank, query in enumerate(queries, 1)})
        for query, suggestion in zip(queries, suggestions, strict=True):
            texts.setdefault(query, suggestion.text)
    return [
        RankChange(
            text=display_text,
            before=ranks[1].get(query),
            after=ranks[0].get(query),
            rules=list_matching_rules(suggester, request, display_text),
        )
        for query, display_text in texts.items()
    ]


def _find_blocks(rules: ActiveRules, display_text: str) -> list[str]:
    if not rules.is_blocked(display_text):
        return []
    return [
        name
        for name, rule in rules.index.rules.items()
        if isinstance(rule, Block)
        and rule.is_active(rules.scope, rules.at)
        and Blocklist("\n".join(rule.terms)).matches(display_text)
    ]
