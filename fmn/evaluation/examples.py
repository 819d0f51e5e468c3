"""Samples evaluation examples from a time slice of the log."""

import hashlib
import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from itertools import accumulate, islice
from typing import Self

import pyarrow as pa
import pyarrow.compute as pc

from fmn import text
from fmn.events.event import Event
from fmn.events.session_reader import parse_event_row, read_rows_by_user
from fmn.settings import Settings
from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset

_CONTEXT_LENGTH = 3


@dataclass(frozen=True)
class EvaluationExample:
    """One `search`, with the user's earlier `history` and the `next_query` as its target.

    `position` counts the earlier searches of the same session.
    """

    history: Sequence[Event]
    search: Event
    position: int
    next_query: str | None
    is_first_of_user: bool = False
    """Whether it is the user's first example in the sample."""

    @property
    def is_typed(self) -> bool:
        """False if the search came from a click on a suggestion, and so had no prefix."""
        suggestions = self.history[-1].suggestions if self.history else ()
        return not any(
            suggestion.clicked and suggestion.identity == self.search.normalized_query
            for suggestion in suggestions
        )

    @property
    def default_prefix(self) -> str:
        """The prefix on which completion is evaluated: three characters, or one if Chinese."""
        query = self.search.query
        return query[:1] if text.has_chinese(query[:1]) else query[:3]

    @property
    def long_prefix(self) -> str:
        """A proper prefix of the query, of uniform pseudo-random length. It may be empty."""
        query, timestamp = self.search.query, self.search.timestamp
        fraction = _hash_to_fraction(f"{self.search.user} {timestamp}")
        return query[: math.ceil(fraction * (len(query) - 1))]

    @property
    def context(self) -> list[str]:
        """The normalized query, and then those before it that define the session's topic."""
        earlier_count = min(self.position, _CONTEXT_LENGTH - 1)
        events = (self.search, *islice(reversed(self.history), earlier_count))
        return [event.normalized_query for event in events]


@dataclass(frozen=True)
class UserSample:
    """The searches of sampled users in the table `sessions`, from `start` until before `end`."""

    sessions: StoragePath
    start: datetime
    end: datetime | None
    search_counts: Mapping[str, int]
    """The count of sampled searches by user, in table order."""

    @classmethod
    def draw_users(
        cls,
        sessions: StoragePath,
        start: datetime,
        end: datetime | None,
        max_searches: int,
        seed: int,
    ) -> Self:
        """Sample users of `sessions` by `seed`, up to `max_searches` between `start` and `end`.

        All of a user's searches in the slice are taken, except for the last user drawn.
        """
        dataset, in_slice = (
            open_dataset(sessions),
            _build_end_filter(end) & (pc.field("time") >= start),
        )
        # Oversample enough to fill the sample, while bounding memory use on any log.
        sampling_rate = (2 * max_searches + 10_000) / max(dataset.count_rows(filter=in_slice), 1)

        def hash_user(user: str) -> float:
            return _hash_to_fraction(f"{seed} {user}")

        search_counts: Counter[str] = Counter()
        for batch in dataset.to_batches(["user"], filter=in_slice):
            users, counts = (
                column.to_pylist() for column in batch["user"].value_counts().flatten()
            )
            search_counts.update(
                {
                    user: count
                    for user, count in zip(users, counts, strict=True)
                    if hash_user(user) < sampling_rate
                }
            )
        selected_counts, remaining_count = {}, max_searches
        for user in sorted(search_counts, key=hash_user):
            selected_counts[user] = min(search_counts[user], remaining_count)
            remaining_count -= selected_counts[user]
        return cls(
            sessions,
            start,
            end,
            {user: selected_counts[user] for user in search_counts if selected_counts[user]},
        )

    @property
    def search_count(self) -> int:
        return sum(self.search_counts.values())

    def split_users(self, shard_count: int) -> list[Self]:
        """Split into at most `shard_count` runs of users with about equal search counts."""
        shards: list[dict[str, int]] = [{} for _ in range(shard_count)]
        total_count = self.search_count
        for user, cumulative_count in zip(
            self.search_counts, accumulate(self.search_counts.values()), strict=True
        ):
            shards[(cumulative_count - 1) * shard_count // total_count][user] = self.search_counts[
                user
            ]
        return [replace(self, search_counts=shard) for shard in shards if shard]

    @property
    def _row_filter(self) -> pc.Expression:
        return _build_end_filter(self.end) & pc.field("user").isin(
            pa.array(self.search_counts, pa.string())
        )

    def list_queries(self) -> list[str]:
        """Return the distinct normalized queries of the sampled users within the slice."""
        in_slice = self._row_filter & (pc.field("time") >= self.start)
        rows = open_dataset(self.sessions).to_table(["text"], filter=in_slice)
        return sorted(set(map(text.normalize_query, rows["text"].to_pylist())))

    def iter_examples(self, max_history_length: int) -> Iterator[EvaluationExample]:
        """Yield an example for each search, with at most `max_history_length` earlier events."""
        for rows in read_rows_by_user(self.sessions, self._row_filter):
            events = list(map(parse_event_row, rows))
            slice_indices = (index for index, row in enumerate(rows) if row["time"] >= self.start)
            indices = list(islice(slice_indices, self.search_counts[events[0].user]))
            for index in indices:
                row, history = rows[index], events[max(0, index - max_history_length) : index]
                is_next_in_slice = row["next_time"] and (
                    self.end is None or row["next_time"] < self.end
                )
                next_query = row["next_query"] if is_next_in_slice else None
                # Its logged suggestions and their clicks would leak the target.
                search = parse_event_row(row | {"suggestions": ()})
                yield EvaluationExample(
                    history, search, row["position"], next_query, index == indices[0]
                )


def sample_examples(
    sessions: StoragePath,
    start: datetime,
    end: datetime | None,
    max_searches: int,
    settings: Settings,
) -> Iterator[EvaluationExample]:
    """Yield at most `max_searches` examples of `sessions` between `start` and `end`.

    `settings` give the seed and the maximum history length.
    """
    return UserSample.draw_users(sessions, start, end, max_searches, settings.seed).iter_examples(
        settings.memory.max_events
    )


def _build_end_filter(end: datetime | None) -> pc.Expression:
    return pc.field("time") < end if end else pc.scalar(True)


def _hash_to_fraction(key: str) -> float:
    return int.from_bytes(hashlib.sha256(key.encode()).digest()[:6]) / 2**48
