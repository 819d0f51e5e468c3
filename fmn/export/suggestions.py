"""Lists every query that may be shown to any user, through the filters that serving applies."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from datetime import datetime
from itertools import batched
from typing import Any

import numpy as np
import pyarrow as pa

from fmn import text
from fmn.suggest.candidates import CATALOGUE, PINNED, Candidate, Slate
from fmn.suggest.features.popularity import get_user_counts
from fmn.suggest.merchandising import mark_buried
from fmn.suggest.request import Request, Task
from fmn.suggest.request.prefix import Prefix
from fmn.suggest.retrieval.pool import NetworkRetriever
from fmn.suggest.suggester import Suggester
from fmn_schemas.candidates import TREND_HALF_LIFE_DAYS
from fmn_schemas.export import EXPORT

_BATCH_SIZE, _UNLIMITED = 10_000, 1 << 31
_POPULARITY_COLUMNS = ("users", *TREND_HALF_LIFE_DAYS)
_MIN_SHARE = 1e-12
_UNRANKED_SCHEMA = EXPORT.arrow_schema.append(pa.field("is_buried", pa.bool_()))

type _Row = dict[str, Any]


class SuggestionExporter:
    """Lists what `suggester` may show to a user without a history, at the time `at` or now."""

    def __init__(self, suggester: Suggester, at: datetime | None = None) -> None:
        # Under this strategy, a score is a probability and a boost multiplies its odds.
        self._suggester, self._at = suggester.with_ranking("learned"), at
        self._artifacts = suggester.artifacts

    def export_scope(self, scope: str | None) -> pa.Table:
        """Return the `EXPORT` rows of `scope`, or of the whole site for None, the best first."""
        request = self._suggester.request_builder.build_completion("", at=self._at, scope=scope)
        batches = batched(self._generate_rows(request), _BATCH_SIZE, strict=False)
        rows = pa.Table.from_batches(
            (pa.RecordBatch.from_pylist(list(batch), _UNRANKED_SCHEMA) for batch in batches),
            _UNRANKED_SCHEMA,
        )
        rows = rows.sort_by([("is_buried", "ascending"), ("score", "descending")])
        ranks = pa.array(np.arange(1, len(rows) + 1), pa.int32())
        return rows.select(EXPORT.names).set_column(EXPORT.names.index("rank"), "rank", ranks)

    def _generate_rows(self, request: Request) -> Iterator[_Row]:
        pins = self._list_pins(request)
        pin_texts = {text.normalize_query(pin) or pin: pin for pin in pins}
        for candidate, score in self._filter_candidates(request):
            query = candidate.normalized_query
            # Without a context, the network's few nearest queries are arbitrary.
            source = min(candidate.retriever_names, key=NetworkRetriever.name.__eq__)
            yield self._build_row(request, candidate.display_text, score, source) | {
                "pinned_prefixes": pins.get(pin_texts.pop(query, ""), []),
                "is_buried": mark_buried(request, [candidate])[0],
            }
        for pin in pin_texts.values():
            # Only the pins of the empty prefix precede all other suggestions.
            row = self._build_row(request, pin, float("" in pins[pin]), PINNED)
            yield row | {"text": pin, "pinned_prefixes": pins[pin], "is_buried": False}

    def _filter_candidates(self, request: Request) -> Iterator[tuple[Candidate, float]]:
        """Yield each candidate of an unlimited list for `request`, with its final score."""
        pool, candidate_filter = self._artifacts.pool, self._suggester.filter
        candidates = self._suggester.retrieve_candidates(replace(request, k=_UNLIMITED))
        counts = get_user_counts(pool, request, Slate(candidates))
        shares = np.mean(
            [counts[name] / pool.totals[name] for name in _POPULARITY_COLUMNS], 0, float
        )
        scores = np.log(shares + _MIN_SHARE).tolist()
        scores = candidate_filter.adjust_scores(request, candidates, scores)
        for index, candidate in enumerate(candidates):
            # Each is filtered alone, since some prefix separates it from its near-duplicates.
            [(_, _, rejection)] = candidate_filter.filter_ranked(
                request, [candidate], scores[index : index + 1]
            )
            if rejection is None:
                yield candidate, math.exp(scores[index])

    def _list_pins(self, request: Request) -> Mapping[str, list[str]]:
        """Map each text that is pinned in the scope of `request` to its prefixes."""
        prefixes_by_pin = defaultdict(list)
        for prefix in request.rules.index.prefix_pins:
            task = Task.COMPLETION if prefix else Task.EMPTY_PREFIX
            prefix_request = replace(request, task=task, prefix=Prefix(prefix))
            for pin in self._suggester.site_rules.get_pins(prefix_request):
                prefixes_by_pin[pin].append(prefix)
        return prefixes_by_pin

    def _build_row(self, request: Request, display_text: str, score: float, source: str) -> _Row:
        query, pool = text.normalize_query(display_text), self._artifacts.pool
        user_count = (request.scope_pool or pool).get_user_count(query)
        return {
            "scope": request.scope,
            "text": text.normalize_display_text(display_text),
            "query": query,
            "score": score,
            "users": None if source == CATALOGUE else user_count or None,
            "source": source,
            "category": self._artifacts.categories.get_category(query, request.scope),
            "synonyms": request.rules.list_inverse_rewrites(query),
        }
