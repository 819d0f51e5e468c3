"""Builds a `Request` from a user's events, the input and the time."""

from collections.abc import Mapping
from dataclasses import replace
from datetime import datetime

from fmn import text
from fmn.errors import UserError
from fmn.events.event import ensure_timezone
from fmn.events.feedback import FeedbackMemoryBuilder
from fmn.events.scope import normalize_scope
from fmn.events.search import Search, UserEvents, to_snapshot
from fmn.events.session_gap import SessionGap
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.scopes import ScopePool
from fmn.safety.policy import Policy
from fmn.safety.rules import ActiveRules, RuleIndex
from fmn.settings import Settings
from fmn.suggest.query_attributes import QueryAttributes
from fmn.suggest.request import Request, Task
from fmn.suggest.request.context import ContextBuilder, UserContext
from fmn.suggest.request.network_state import NetworkState
from fmn.suggest.request.prefix import NO_PREFIX, Prefix, parse_prefix
from fmn.suggest.request.titles import split_clicked_titles
from fmn.suggest.request.topic import Topic, TopicAnalyzer
from fmn.suggest.request.trends import ActiveTrends, ScopeTrends

_MAX_EARLIER_TOPICS = 2


class RequestBuilder:
    """Builds requests for `artifacts`. Their time defaults to `log_end`, or to the last event's.

    The dates of the rules of `policy` refer to the time that was given, or else to the present.
    """

    draft_rules: RuleIndex | None = None
    """Replaces the rules file of the policy, for a preview."""

    def __init__(
        self,
        artifacts: ReleaseArtifacts,
        attributes: QueryAttributes,
        policy: Policy,
        settings: Settings,
        log_end: datetime,
    ) -> None:
        self.log_end, self._policy = log_end, policy
        self.trends: Mapping[str | None, ScopeTrends] = {}
        """By scope. A `TrendTracker` replaces the mapping whenever they change."""
        self._model, self._segmenter = artifacts.model, artifacts.segmenter
        self._scopes, self._extra_scopes = artifacts.scopes, settings.suggest.extra_scopes
        self.topic_analyzer = TopicAnalyzer(artifacts, attributes)
        session_gap = SessionGap(settings.sessions.gap_minutes)
        self.context_builder = ContextBuilder(artifacts, session_gap)
        self._memory_builder = FeedbackMemoryBuilder(self._model.card.triples, session_gap)
        self._recall_size = settings.suggest.recall_size

    def build_related(
        self,
        query: str,
        history: UserEvents = (),
        at: datetime | None = None,
        k: int = 10,
        novel: bool = False,
        scope: str | None = None,
    ) -> Request:
        """Build a request for `k` searches related to `query` in `scope`, as of the time `at`.

        `history` is oldest first. With `novel`, the user's own queries are not suggested.
        """
        scope, resolved_time = normalize_scope(scope), self.resolve_time(at, history)
        user = self.context_builder.build_for_query(
            query, to_snapshot(history), resolved_time, scope
        )
        return self._build_request(Task.RELATED, user, NO_PREFIX, at, k, scope, novel)

    def build_completion(
        self,
        prefix: str,
        history: UserEvents = (),
        at: datetime | None = None,
        k: int = 10,
        scope: str | None = None,
    ) -> Request:
        """Build a request for `k` completions of `prefix` in `scope`, given `history` at `at`."""
        scope, resolved_time = normalize_scope(scope), self.resolve_time(at, history)
        user = self.context_builder.build_for_keystroke(to_snapshot(history), resolved_time, scope)
        parsed_prefix = parse_prefix(prefix)
        task = Task.COMPLETION if parsed_prefix.normalized else Task.EMPTY_PREFIX
        return self._build_request(task, user, parsed_prefix, at, k, scope)

    def resolve_time(self, at: datetime | None, history: UserEvents) -> datetime:
        """Return `at`, or else the log's end or the last time in `history`, whichever is later."""
        if at is not None:
            return ensure_timezone(at)
        return max(self.log_end, history[-1].time) if history else self.log_end

    def _select_rules(self, scope: str | None, at: datetime | None) -> ActiveRules:
        self._policy.refresh()
        rules = self._policy.select_rules(scope, at)
        return replace(rules, index=self.draft_rules) if self.draft_rules else rules

    def _select_trends(self, scope: str | None, at: datetime | None) -> ActiveTrends | None:
        if (trends := self.trends.get(scope)) is None:
            return None
        active_trends = ActiveTrends(trends, None if at is None else at.timestamp())
        return active_trends if active_trends.total_weight else None

    def _analyze_current_search(
        self, search: Search | None, rules: ActiveRules, scope_pool: ScopePool | None
    ) -> Topic:
        """A synonym and a scope's own spelling are correct, however rare they are in the log."""
        topic = self.topic_analyzer.analyze_search(search)
        if not (search and topic.is_corrected):
            return topic
        if scope_pool and scope_pool.is_local_spelling(search.query, topic.display_text):
            return replace(
                self.topic_analyzer.analyze_search(search, corrects_spelling=False),
                pool_query=topic.pool_query,
                click_overlaps=topic.click_overlaps,
                associations=topic.associations,
            )
        if rules.list_rewrites(search.normalized_query) and not rules.list_rewrites(
            text.normalize_query(topic.display_text)
        ):
            return self.topic_analyzer.analyze_search(search, corrects_spelling=False)
        return topic

    def _build_request(
        self,
        task: Task,
        user: UserContext,
        prefix: Prefix,
        at: datetime | None,
        k: int,
        scope: str | None,
        novel: bool = False,
    ) -> Request:
        if k < 1:
            raise UserError(f"k must be at least 1, not {k}.")
        at, current = at and ensure_timezone(at), user.current_search
        rules = self._select_rules(scope, at)
        scope_pool = self._scopes.get_pool(scope, self._extra_scopes) if scope else None
        earlier_searches = user.history.session[-1 - _MAX_EARLIER_TOPICS : -1] if current else ()
        topic = self._analyze_current_search(current, rules, scope_pool)
        search = current if task is Task.RELATED else None
        return Request(
            task=task,
            normalized_query=current.normalized_query if current else "",
            topic=topic,
            earlier_topics=list(map(self.topic_analyzer.analyze_search, earlier_searches[::-1])),
            prefix=prefix,
            user=user,
            network=NetworkState(
                self._model, self._memory_builder, user, topic if search else None
            ),
            title_clauses=split_clicked_titles(search, self._segmenter) if search else (),
            k=k,
            novel=novel,
            recall_size=max(self._recall_size, 2 * k),
            rules=rules,
            trends=self._select_trends(scope, at),
            scope=scope,
            scope_pool=scope_pool,
        )
