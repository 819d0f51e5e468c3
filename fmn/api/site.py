"""The Python API: an output directory's active release, with its users' histories.

`scripts/reference.py` publishes the docstrings in `docs/python.md`. What needs more than the
`suggest` extra is imported by the method that uses it.
"""

import logging
import time
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Self

from fmn.api.arguments import (
    Id,
    Location,
    SettingOverrides,
    Time,
    convert_batch_inputs,
    convert_count,
    convert_day,
    convert_ids,
    convert_output_directory,
    convert_path,
    convert_scope,
    convert_settings,
    convert_stock,
    convert_text,
    convert_time,
    is_missing,
)
from fmn.errors import UserError
from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.events.search import UserEvents
from fmn.experiment.exposure import assign_arm
from fmn.experiment.variant_resolver import resolve_suggester
from fmn.explain.explanation import Explanation, explain_request
from fmn.explain.regression_case import RegressionCase
from fmn.explain.rule_preview import RankChange, compare_lists
from fmn.explain.trend_report import TrendSummary, summarize_trends
from fmn.export.files import write_batch, write_export
from fmn.history import HistoryUnavailableError, open_histories
from fmn.release.local_cache import fetch_rules
from fmn.release.promotion import promote_release
from fmn.release.stock import StockUpdate, update_stock
from fmn.safety.query_validation import MAX_QUERY_LENGTH
from fmn.safety.rule_file import read_rule_file
from fmn.safety.rules import RuleIndex
from fmn.suggest.candidates import SuggestionList
from fmn.suggest.request.builder import RequestBuilder
from fmn.suggest.suggester import Suggester
from fmn.suggest.trending.tracker import TrendTracker
from fmn_schemas.evaluation import Evaluation

if TYPE_CHECKING:
    from fmn.api.history_writer import HistoryWriter

logger = logging.getLogger(__name__)

_TREND_POLL_SECONDS = 1


class Site:
    """Suggestions from one output directory.

    Args:
        folder: The output directory of `fmn run`, as a path or a URI.
        config: A TOML file that overrides the release's settings, for this object only.
        settings: Values that override both.
        release: The name of the release to open. By default, the active one.
    """

    def __init__(
        self,
        folder: Location,
        config: Location | None = None,
        settings: SettingOverrides = (),
        release: str | None = None,
    ) -> None:
        self._output_directory = convert_output_directory(folder, "folder")
        self._config = convert_path(config, "config") if config else None
        self._assignments = convert_settings(settings)
        self._next_poll_time = 0.0
        self._open_release(release)

    def __repr__(self) -> str:
        return f"Site({str(self._output_directory.root)!r}, release={self.release_name!r})"

    @classmethod
    def build(
        cls,
        *logs: object,
        out: Location,
        catalogue: object = None,
        config: Location | None = None,
        settings: SettingOverrides = (),
        preset: str | None = None,
    ) -> Self:
        """Run every stage, as `fmn run` does, and open the release.

        Args:
            logs: Paths, globs, URIs or DataFrames. They replace those of an earlier `build`.
            out: The output directory.
            catalogue: The products, in the same forms. With them, there may be no log.
            config: A TOML file, which replaces the one that `out` has stored.
            settings: Values that override it, and are stored too.
            preset: `classic` for the original method, or `default` to undo that.
        """
        from fmn.api.build import build_site

        config_path = convert_path(config, "config") if config else None
        output_directory = convert_output_directory(out, "out")
        assignments = convert_settings(settings)
        build_site(output_directory, logs, catalogue, None, config_path, assignments, preset)
        return cls(out, config, assignments)

    def add_day(
        self, *logs: object, day: Time, catalogue: object = None, settings: SettingOverrides = ()
    ) -> None:
        """Add one day's log, as `fmn run --day` does, and switch to the new release.

        The run uses the directory's stored settings. If the gate refuses the release,
        `GateRefusedError` is raised, and this object keeps its release.

        Args:
            logs: That day's paths or DataFrames. They replace any given for it before.
            day: Their date.
            catalogue: The current products. By default, the last catalogue stays in use.
            settings: Changes to the stored settings.
        """
        from fmn.api.build import build_site

        assignments = convert_settings(settings)
        if (url := self._suggester.settings.memory.url) is not None:  # Secrets are not stored.
            assignments.insert(0, f"memory.url={url.get_secret_value()}")
        build_site(self._output_directory, logs, catalogue, convert_day(day), None, assignments)
        self._assignments += assignments
        self._switch_to_active_release()

    def promote_release(self, name: str) -> None:
        """Activate the release `name`, as `fmn releases --promote` does, and switch to it.

        It may be an earlier release, or the `release_name` of a `GateRefusedError`.
        """
        promote_release(self._output_directory, name)
        self._switch_to_active_release()

    @property
    def release_name(self) -> str:
        """The name of the open release. To follow another process's run, create a new `Site`."""
        return self._suggester.release.name

    @property
    def suggester(self) -> Suggester:
        # Internal, so it has no docstring to publish. It applies the stored live trends.
        if self._suggester.settings.trends.enabled and time.monotonic() >= self._next_poll_time:
            with suppress(HistoryUnavailableError):  # a list without a user needs no store
                self._trend_tracker.update_suggesters([self._suggester])
            self._next_poll_time = time.monotonic() + _TREND_POLL_SECONDS
        return self._suggester

    def suggest(
        self,
        query: str,
        user: Id = None,
        k: int = 10,
        novel: bool = False,
        at: Time = None,
        *,
        scope: Id = None,
        anonymous_id: Id = None,
        session_id: Id = None,
    ) -> SuggestionList:
        """Return the searches that are related to a query.

        Args:
            query: The query that was just searched for.
            user: The account whose history personalizes the list.
            k: The maximum number of suggestions.
            novel: Whether to exclude the queries that are in that history.
            at: The time of the request. By default the log's end, or the last event if later.
            scope: The storefront, locale or category of the list. By default, the whole site.
            anonymous_id: A visitor's cookie or device id, used if there is no `user`.
            session_id: A session id, used if there is neither.
        """
        query, k = convert_text(query, "query"), convert_count(k)
        history = self._read_snapshot(user, anonymous_id, session_id)
        return self.suggester.suggest(
            query, history, convert_time(at), k, novel, convert_scope(scope)
        )

    def complete(
        self,
        prefix: str,
        user: Id = None,
        k: int = 10,
        at: Time = None,
        *,
        scope: Id = None,
        anonymous_id: Id = None,
        session_id: Id = None,
    ) -> SuggestionList:
        """Return the completions of `prefix`. The other parameters are as in `suggest`."""
        prefix, k = convert_text(prefix, "prefix"), convert_count(k)
        history = self._read_snapshot(user, anonymous_id, session_id)
        return self.suggester.complete(prefix, history, convert_time(at), k, convert_scope(scope))

    def record_event(
        self, query: str, user: Id = None, time: Time = None, **fields: object
    ) -> Event:
        """Store one search, as `POST /v1/events` does, and return it. The next list reflects it.

        Raises `UserError` if the event is invalid, or is one that the service would drop.

        Args:
            query: What was searched for.
            user: The account. Without one, give `anonymous_id` or `session_id`.
            time: By default, now. The same user, time and query again update that search.
            fields: An event's other fields, such as `results`, `suggestions` and `scope`.
        """
        fields = {name: value for name, value in fields.items() if not is_missing(value)}
        fields |= {"query": convert_text(query, "query"), "time": convert_time(time, "time")}
        id_fields = ("anonymous_id", "session_id", "scope")
        ids = convert_ids(user=user, **{name: fields.get(name) for name in id_fields})
        self._next_poll_time = 0.0
        return self._history_writer.record_event(fields | ids)

    def read_history(
        self, user: Id = None, anonymous_id: Id = None, session_id: Id = None
    ) -> Sequence[Event]:
        """Return the stored events, oldest first, of the first of the three ids that is given."""
        user_key = _convert_user_key(user, anonymous_id, session_id)
        return self._histories.read_history(user_key) if user_key else ()

    def erase_user(
        self,
        user: Id = None,
        *,
        anonymous_id: Id = None,
        session_id: Id = None,
        address: str | None = None,
    ) -> None:
        """Erase the person who has the one id that is given, as `DELETE /v1/users` does.

        Their history, logged events and votes are deleted now, and their rows by the next run.
        """
        self._history_writer.erase_user(
            convert_ids(
                user=user, anonymous_id=anonymous_id, session_id=session_id, address=address
            )
        )
        self._trend_tracker.update_suggesters([self._suggester])
        self._trend_tracker.delete_removed_votes()

    def evaluate_release(self) -> Evaluation:
        """Replay the held-out searches under this object's settings, as `fmn evaluate` does."""
        from fmn.evaluation.harness import evaluate_release

        return evaluate_release(self._suggester.release, self._suggester.settings)

    def explain_suggestions(
        self,
        query: str | None = None,
        user: Id = None,
        k: int = 10,
        novel: bool = False,
        at: Time = None,
        *,
        complete: bool = False,
        why: str | Iterable[str] = (),
        case: Location | None = None,
        scope: Id = None,
        anonymous_id: Id = None,
        session_id: Id = None,
    ) -> Explanation:
        """Explain one list, as `fmn explain` does. The other parameters are as in `suggest`.

        Args:
            complete: Whether `query` is a prefix to complete.
            why: Queries whose rank or absence is to be explained.
            case: The TOML file of a regression case, instead of `query`.
        """
        if (query is None) == (case is None):
            raise UserError("Give either a query or a case.")
        if case is None:
            fields = {"prefix" if complete else "query": convert_text(query, "query")}
            options = {"k": convert_count(k), "novel": novel, "scope": convert_scope(scope)}
            regression_case = RegressionCase.from_fields(fields | options, "the query")
        elif novel or complete or scope or k != 10:
            raise UserError("With a case, `k`, `novel`, `scope` and `prefix` belong in its file.")
        else:
            regression_case = RegressionCase.read(convert_path(case, "case"))
        history = self.read_history(user, anonymous_id, session_id)
        user_key = _convert_user_key(user, anonymous_id, session_id)
        if user_key and not history:
            logger.info("the user '%s' has no stored history", user or anonymous_id or session_id)
        traced_queries = [why] if isinstance(why, str) else [convert_text(q, "why") for q in why]
        suggester = self._select_arm_suggester(user_key)
        return explain_request(
            suggester, regression_case, history, convert_time(at), traced_queries
        )

    def export_suggestions(
        self,
        path: Location,
        file_format: str | None = None,
        *,
        scope: Id = None,
        at: Time = None,
        index: str = "suggestions",
    ) -> int:
        """Write all that may be shown to any user, as `fmn export` does. Return the row count.

        Args:
            path: The file to write.
            file_format: `parquet`, `csv`, `jsonl` or `opensearch`. By default, from the suffix.
            scope: The only scope to write, or `""` for the whole site. By default, all of them.
            at: The time for the dates of the rules. By default, now.
            index: The name of the OpenSearch index.
        """
        path, scopes = convert_path(path, "path"), None if scope is None else [convert_scope(scope)]
        return write_export(self.suggester, path, file_format, scopes, convert_time(at), index)

    def suggest_batch(
        self,
        queries: Iterable[str | tuple[str, Id]],
        path: Location,
        file_format: str | None = None,
        *,
        k: int = 10,
        complete: bool = False,
        scope: Id = None,
        at: Time = None,
    ) -> int:
        """Write the list of each query, as `fmn batch` does. Return the row count.

        Args:
            queries: A list or a column, of queries or of pairs of a query and its scope.
            path: The file to write.
            file_format: `parquet`, `csv` or `jsonl`. By default, from the suffix.
            k: The maximum number of suggestions for each query.
            complete: Whether to complete the queries as prefixes, instead of relating them.
            scope: The scope of the queries that have none.
            at: The time of the requests.
        """
        inputs, path = convert_batch_inputs(queries, scope), convert_path(path, "path")
        return write_batch(
            self.suggester, inputs, path, file_format, convert_count(k), complete, convert_time(at)
        )

    def list_trends(self, k: int = 20, at: Time = None, *, scope: Id = None) -> list[TrendSummary]:
        """Return the `k` strongest live trends in `scope`, at the time `at` or the last search."""
        return summarize_trends(
            self.suggester, convert_count(k), convert_time(at), convert_scope(scope)
        )

    def list_scopes(self) -> dict[str, int]:
        """Map each scope that a request may name to the number of queries in its pool."""
        return self.suggester.list_scopes()

    def preview_rules(
        self,
        query: str,
        file: Location | None = None,
        *,
        complete: bool = False,
        user: Id = None,
        k: int = 10,
        at: Time = None,
        scope: Id = None,
    ) -> list[RankChange]:
        """Return each suggestion for `query` with its ranks without and with a rules file.

        `file` is a draft, and defaults to the rules in force. With `complete`, `query` is a prefix.
        The other parameters are as in `suggest`.
        """
        suggester, history = self.suggester, self.read_history(user)
        if file:
            suggester = suggester.with_rules(read_rule_file(convert_path(file, "file"), RuleIndex))
        if len(query := convert_text(query, "query")) > MAX_QUERY_LENGTH:
            return []
        at, k, scope = convert_time(at), convert_count(k), convert_scope(scope)
        build = RequestBuilder.build_completion if complete else RequestBuilder.build_related
        return compare_lists(
            suggester, lambda builder: build(builder, query, history, at, k, scope=scope)
        )

    def update_stock(self, stock: Mapping[Id, float], scope: Id = None) -> StockUpdate:
        """Set the stock of products, for every process that serves this output directory.

        Args:
            stock: A dict or a Series, from a product's id to its quantity or to a boolean.
            scope: The only scope whose rows change. By default, all of them.
        """
        update = update_stock(self._output_directory, convert_stock(stock, scope))
        fetch_rules(self._output_directory)
        return update

    def _read_snapshot(self, *ids: Id) -> UserEvents:
        user_key = _convert_user_key(*ids)
        return self._histories.read_snapshot(user_key) if user_key else ()

    @cached_property
    def _history_writer(self) -> HistoryWriter:
        from fmn.api.history_writer import HistoryWriter

        return HistoryWriter(self._output_directory, self._histories, self._suggester.settings)

    def _open_release(self, name: str | None) -> None:
        """Open the release `name`, or else the active one, and the store that its settings name."""
        self._suggester = Suggester.open(
            self._output_directory, self._config, self._assignments, name
        )
        settings, self._is_pinned = self._suggester.settings, bool(name)
        self._histories = open_histories(self._output_directory, settings.memory)
        self._trend_tracker = TrendTracker(self._output_directory, self._histories.store, settings)
        self._next_poll_time = 0.0
        vars(self).pop("_history_writer", None)

    def _switch_to_active_release(self) -> None:
        previous_histories = self._histories
        self._open_release(None)
        previous_histories.close()

    def _select_arm_suggester(self, user_key: str | None) -> Suggester:
        """Return the suggester that answers `user_key` in an experiment, if there is one."""
        suggester, experiment = self.suggester, self._suggester.settings.experiment
        if self._is_pinned or not (user_key and experiment.arms):
            return suggester
        variant = experiment.arms[arm := assign_arm(user_key, experiment)]
        logger.info("the user is in the arm '%s', which serves %s", arm, variant)
        return resolve_suggester(
            variant,
            suggester,
            lambda name: (
                Site(self._output_directory.root, self._config, self._assignments, name).suggester
            ),
        )


def _convert_user_key(user: Id, anonymous_id: Id, session_id: Id) -> str | None:
    return resolve_user_key(
        **convert_ids(user=user, anonymous_id=anonymous_id, session_id=session_id)
    )
