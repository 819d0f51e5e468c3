"""A request, with everything about its user and input that the later steps read."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property
from operator import attrgetter

from fmn import text
from fmn.release.pool import Pool
from fmn.release.scopes import ScopePool
from fmn.safety.rules import ActiveRules
from fmn.suggest.request.context import UserContext
from fmn.suggest.request.ignores import IgnoredRanks, find_ignored_completions, find_ignored_related
from fmn.suggest.request.network_state import NetworkState
from fmn.suggest.request.prefix import Prefix
from fmn.suggest.request.query_lookup import QueryLookup
from fmn.suggest.request.topic import Topic
from fmn.suggest.request.trends import ActiveTrends
from fmn.suggest.request.user_history import UserHistory
from fmn.text.phrases import Tokens, normalize_tokens


class Task(StrEnum):
    """The kind of list that is requested. The values name stored rankers and exposures."""

    RELATED = "related"
    COMPLETION = "completion"
    EMPTY_PREFIX = "empty_prefix"


@dataclass
class Request:
    """One request for at most `k` suggestions. Not frozen, which is slow, but never modified."""

    task: Task
    normalized_query: str
    """The current query. For a completion it is the session's last query, and may be empty."""
    topic: Topic
    """Of the current query, with its spelling corrected."""
    earlier_topics: Sequence[Topic]
    """Of the session's searches before the current one, the latest first."""
    prefix: Prefix
    """The text typed so far. It is empty unless the task is COMPLETION."""
    user: UserContext
    network: NetworkState
    title_clauses: Sequence[Tokens]
    """For a related search, the parts of the titles that the user clicked for the query."""
    k: int
    novel: bool
    """Whether the user's own queries are excluded. Only then does the decoder propose any."""
    recall_size: int
    rules: ActiveRules
    """The operator's rules for its scope and time."""
    trends: ActiveTrends | None = None
    """What other users have recently searched for in its scope, if anything."""
    scope: str | None = None
    """The normalized name of the scope, or None for the whole site."""
    scope_pool: ScopePool | None = None
    """The queries that belong to `scope`."""
    history: UserHistory = field(init=False)
    normalized_input: str = field(init=False)
    """The corrected query of a related search, or else the prefix without a final space."""

    def __post_init__(self) -> None:
        self.history, self.normalized_input = self.user.history, self.prefix.normalized.rstrip()
        if self.task is Task.RELATED:
            self.normalized_input = text.normalize_query(self.topic.display_text)

    @property
    def previous_query(self) -> str:
        """The session's normalized query before the current one, or an empty string."""
        return self.history.session[-2].normalized_query if len(self.history.session) > 1 else ""

    @property
    def query_words(self) -> tuple[str, ...]:
        return self.topic.words

    @cached_property
    def ignored_ranks(self) -> IgnoredRanks:
        """What the user has ignored in the lists for this input, and not taken since."""
        if self.task is Task.RELATED:
            query, events = self.normalized_query, self.user.stored_events
            events = [
                e for e in filter(attrgetter("suggestions"), events) if e.normalized_query == query
            ]
            return find_ignored_related(events, self.history)
        events = self.user.events_by_prefix.get(self.normalized_input, [])
        return find_ignored_completions(events, self.history) if events else {}

    @cached_property
    def associated_query_indices(self) -> list[int]:
        """The indices of the user's queries that their behavior links to the current one."""
        return self.history.find_associated_queries(self.normalized_query)

    def has_own_phrase(self, phrase: Tokens) -> bool:
        """Return whether `phrase` is in one of the user's queries or `title_clauses`."""
        return bool(self.history.count_phrase(normalize_tokens(phrase))) or any(
            clause[start : start + len(phrase)] == phrase
            for clause in self.title_clauses
            for start in range(len(clause))
        )

    def get_clicked_ids(self, normalized_query: str) -> Collection[str]:
        """Return the results that the user clicked in their last search for `normalized_query`."""
        index = self.history.query_index.get(normalized_query)
        return () if index is None else self.history.get_last_event(index).clicked_ids

    def has_zero_results(self, pool: Pool, normalized_query: str) -> bool:
        """Return whether `normalized_query` found nothing for this user, or for most in `pool`."""
        index = self.history.query_index.get(normalized_query)
        if index is not None and self.history.get_last_event(index).result_count == 0:
            return True
        if self.scope_pool:
            return self.scope_pool.has_zero_results(normalized_query)
        return normalized_query in pool.zero_result_queries

    def is_excluded(self, normalized_query: str) -> bool:
        """Return whether `novel` excludes `normalized_query`, which the user typed in any scope."""
        return self.novel and (
            normalized_query in self.history.query_index
            or normalized_query in self.user.other_scope_queries
        )

    def find_matches(self, lookup: QueryLookup) -> Iterator[str]:
        """Lazily yield the queries of `lookup` that match the input. All match the empty prefix."""
        if self.task is Task.RELATED:
            return lookup.find_by_terms(self.topic.terms)
        if self.task is Task.COMPLETION:
            return lookup.find_by_prefix(self.prefix)
        return iter(lookup.queries)

    def may_be_on_topic(self, normalized_query: str, pool_index: int) -> bool:
        """Return False only if the query has no relevance to any topic of the session."""
        joined = text.remove_spaces(normalized_query)
        for topic in (self.topic, *self.earlier_topics):
            if (
                pool_index in topic.click_overlaps
                or pool_index in topic.associations
                or topic.terms.may_match(joined)
            ):
                return True
        return False

    def list_topic_limits(self) -> list[tuple[Topic, int]]:
        """Return each topic of the session, with how many candidates to retrieve for it."""
        earlier_limit = self.recall_size // 5
        return [(self.topic, self.recall_size), *((t, earlier_limit) for t in self.earlier_topics)]
