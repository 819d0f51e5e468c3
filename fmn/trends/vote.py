"""A vote: one posted search, reduced to what counting needs."""

import hmac
import time
from typing import NamedTuple, Self

from pydantic_core import from_json, to_json

from fmn import text
from fmn.events.addresses import get_client_network
from fmn.events.event import Event
from fmn.events.identity import IdSpace, get_id_space, resolve_user_key
from fmn.history.store import hash_user_key
from fmn.history.user_record import Header

ID_LENGTH = 16
"""A vote keeps this many hexadecimal digits of each id's digest."""
STORED_VOTES_RATIO = 2
"""The store's own limit, as a multiple of `trends.max_votes`. The workers evict votes before it."""


class Vote(NamedTuple):
    """A search for `display_text` at `timestamp`. Times are epoch seconds."""

    stored_at: float
    timestamp: float
    ids: tuple[str, ...]
    """The digests of the user key, then of the other ids. Votes that share one are one person's."""
    is_account: bool = False
    """Whether it counts as an account, rather than as a weak vote."""
    display_text: str = ""
    """If empty, this is a retraction: the earlier votes of the user key are withdrawn."""
    scope: str | None = None
    has_results: bool | None = None

    @classmethod
    def from_event(cls, event: Event, is_trusted: bool, secret: bytes) -> Self | None:
        """Return the vote of `event`, or None if it has none.

        Unless `is_trusted`, a browser posted it. `secret` keys the digest of its address, which
        could otherwise be reversed.
        """
        user_keys = (
            resolve_user_key(event.user),
            resolve_user_key(None, event.anonymous_id),
            resolve_user_key(None, None, event.session_id),
        )
        ids = [hash_user_key(key) for key in user_keys if key]
        has_account = bool(user_keys[0]) and get_id_space(user_keys[0] or "") is IdSpace.ACCOUNT
        # A browser gets a new anonymous id whenever it likes, so it needs an address.
        if not ids or not (is_trusted or has_account or event.address):
            return None
        is_account, now = has_account and is_trusted, time.time()
        if event.address and not is_account:
            network = get_client_network(event.address, includes_internal=True) or ""
            ids.append(hmac.digest(secret, network.encode(), "sha256").hex())
        return cls(
            stored_at=now,
            timestamp=min(event.timestamp, now),
            ids=tuple(digest[:ID_LENGTH] for digest in ids),
            is_account=is_account,
            display_text=text.normalize_display_text(event.query),
            scope=event.scope,
            has_results=None if event.result_count is None else event.result_count > 0,
        )

    @classmethod
    def from_bytes(cls, data: bytes) -> Self:
        """Parse the `data` that `to_bytes` returned."""
        stored_at, timestamp, ids, *fields = from_json(data, cache_strings=False)
        return cls(stored_at, timestamp, tuple(ids), *fields)

    def to_bytes(self) -> bytes:
        """Return the stored form, a JSON array."""
        return to_json(tuple(self))

    def link_accounts(self, header: Header) -> Self | None:
        """Return this vote with the logins in `header`, which is that of its user key.

        A device's vote is its account's. It has none if several accounts have used the device.
        """
        if not header.is_device:
            return self
        if header.has_multiple_accounts:
            return None
        return self._replace(
            ids=(*self.ids, *(hash_user_key(k)[:ID_LENGTH] for k in header.logins))
        )
