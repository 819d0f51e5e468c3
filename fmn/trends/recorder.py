"""Turns posted events into votes, and writes them in batches off the request path."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cachetools import LRUCache

from fmn.caches import register_text_cache
from fmn.events.event import Event
from fmn.events.identity import resolve_user_key
from fmn.events.keystrokes import TypedQuery
from fmn.history import EventHistories
from fmn.history.keystrokes import find_missing_searches
from fmn.history.store import hash_user_key
from fmn.history.user_record import Header, History
from fmn.settings.trends import TrendSettings
from fmn.trends.vote import STORED_VOTES_RATIO, Vote

_MAX_BATCH_SIZE, _MAX_REMEMBERED_VOTES = 1000, 10_000
_REPEAT_INTERVAL_SECONDS = 3600


class _PendingVote(NamedTuple):
    user_digest: str
    search: TypedQuery
    vote: Vote


class VoteRecorder:
    """Appends votes to the store of `histories`, within `settings`. `secret` keys addresses."""

    def __init__(self, histories: EventHistories, settings: TrendSettings, secret: bytes) -> None:
        self._histories, self._settings, self._secret = histories, settings, secret
        self._pending: deque[_PendingVote] = deque(maxlen=settings.max_votes)
        self._written: LRUCache[int, bool] = LRUCache(_MAX_REMEMBERED_VOTES)
        self._lock = threading.Lock()
        register_text_cache(self)

    def enqueue_events(self, events: Iterable[Event], is_trusted: bool) -> None:
        """Queue the votes of the stored `events`. Unless `is_trusted`, a browser posted them."""
        for event in events if self._settings.enabled else ():
            if vote := Vote.from_event(event, is_trusted, self._secret):
                user_key = resolve_user_key(event.user, event.anonymous_id, event.session_id)
                search = TypedQuery(event.timestamp, event.normalized_query)
                self._pending.append(_PendingVote(hash_user_key(user_key or ""), search, vote))

    def flush_votes(self, min_age_seconds: float = 0) -> None:
        """Write the votes queued at least `min_age_seconds` ago. If the store fails, they stay.

        A keystroke has no vote, but is known as one only once the next has been posted.
        """
        with self._lock:
            due_before = time.time() - min_age_seconds
            while batch := self._pop_batch(due_before):
                try:
                    self._write_batch(batch)
                except Exception:
                    self._pending.extendleft(reversed(batch))
                    raise

    def cache_clear(self) -> None:
        """Forget which votes were written, so that an erased user can vote again."""
        self._written = LRUCache(_MAX_REMEMBERED_VOTES)

    def _pop_batch(self, due_before: float) -> list[_PendingVote]:
        pending, batch = self._pending, list[_PendingVote]()
        while pending and len(batch) < _MAX_BATCH_SIZE and pending[0].vote.stored_at <= due_before:
            batch.append(pending.popleft())
        return batch

    def _write_batch(self, batch: list[_PendingVote]) -> None:
        headers = self._histories.read_headers({pending.user_digest for pending in batch})
        keystrokes = self._find_keystrokes(batch, headers)
        written = self._written
        # Retries, reports of clicks and a bot's searches would evict other users' votes.
        votes = {
            key: vote
            for user_digest, search, posted_vote in batch
            if (user_digest, search) not in keystrokes
            and (vote := _resolve_vote(posted_vote, headers[user_digest]))
            and (key := _get_repeat_key(vote)) not in written
        }
        if votes:
            entries = [vote.to_bytes() for vote in votes.values()]
            self._histories.store.append_votes(
                entries, STORED_VOTES_RATIO * self._settings.max_votes
            )
            written.update(dict.fromkeys(votes, True))

    def _find_keystrokes(
        self, batch: list[_PendingVote], headers: Mapping[str, Header]
    ) -> set[tuple[str, TypedQuery]]:
        """Return the searches of `batch` that any worker has removed from their histories."""
        searches_by_user = defaultdict(list)
        for user_digest, search, _ in batch:
            if search.timestamp <= headers[user_digest].last_keystroke_time:
                searches_by_user[user_digest].append(search)
        return {
            (user_digest, search)
            for user_digest, searches in searches_by_user.items()
            for search in find_missing_searches(
                History(*self._histories.store.read_records([user_digest])), searches
            )
        }


def _resolve_vote(vote: Vote, header: Header) -> Vote | None:
    """Return `vote`, or a retraction if `header` shows that its id is a bot's or a shared one."""
    if header.is_shared_id:
        return Vote(now := time.time(), now, vote.ids[:1])
    return vote.link_accounts(header) if vote.stored_at > header.erased_at else None


def _get_repeat_key(vote: Vote) -> int:
    return hash(vote._replace(stored_at=0, timestamp=vote.timestamp // _REPEAT_INTERVAL_SECONDS))
