"""The store that replicas on several machines share. Each user has one key, a hash."""

import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from fmn.errors import UserError
from fmn.history.migrations import migrate_redis
from fmn.history.redis_poller import RedisPoller
from fmn.history.site_ids import SITE_ID_FILE
from fmn.history.store import (
    WRITE_TIMEOUT_SECONDS,
    Change,
    HistoryUnavailableError,
    IncompatibleStoreError,
    Record,
)
from fmn.settings.history import MemorySettings

FORMAT_VERSION = 2
_HISTORY_PREFIX = "fmn:history:"
_ERASURES_KEY, _METADATA_KEY, _SITE_KEY = "fmn:erasures", "fmn:metadata", "fmn:site"
# A sorted set, since a stream would keep a deleted entry's bytes in memory and in snapshots.
_VOTES_KEY = "fmn:votes"
_SCAN_LOCK_KEY, _SCAN_INTERVAL_SECONDS = "fmn:expiry-scan", 3000

# ARGV holds five values per key: expected version, version, data, oldest_stored_at, TTL in ms.
_COMMIT_SCRIPT = """
for i, key in ipairs(KEYS) do
    if (redis.call('HGET', key, 'version') or '') ~= ARGV[5 * i - 4] then return 0 end
end
for i, key in ipairs(KEYS) do
    local version, data, oldest, ttl = unpack(ARGV, 5 * i - 3, 5 * i)
    if data == '' then
        redis.call('DEL', key)
    else
        redis.call('HSET', key, 'version', version, 'data', data, 'oldest_stored_at', oldest)
        if ttl == '' then redis.call('PERSIST', key) else redis.call('PEXPIRE', key, ttl) end
    end
end
return 1
"""
# ARGV holds the maximum count, the TTL in seconds, then the votes. Positions follow the server's
# clock in microseconds, so that they keep rising after a restart has lost the latest.
_APPEND_VOTES_SCRIPT = """
local now, last = redis.call('TIME'), redis.call('ZRANGE', KEYS[1], -1, -1, 'WITHSCORES')
local position = math.max(now[1] * 1e6 + now[2], tonumber(last[2] or 0))
for i = 3, #ARGV do
    redis.call('ZADD', KEYS[1], string.format('%.0f', position + i), ARGV[i])
end
redis.call('ZREMRANGEBYRANK', KEYS[1], 0, -1 - ARGV[1])
redis.call('EXPIRE', KEYS[1], ARGV[2])
"""
# Adds the ids in ARGV to the set, if it is empty or has one of them. A full Redis stays readable.
_CLAIM_SCRIPT = """
local is_allowed = redis.call('EXISTS', KEYS[1]) == 0
for _, id in ipairs(ARGV) do
    is_allowed = is_allowed or redis.call('SISMEMBER', KEYS[1], id) == 1
end
if not is_allowed then return 0 end
for _, id in ipairs(ARGV) do redis.pcall('SADD', KEYS[1], id) end
return 1
"""


class RedisStore:
    """A `Store` at `url`, for the site that `list_site_ids` identifies.

    Reads on behalf of a suggestion time out after `read_timeout_seconds`.
    """

    def __init__(
        self,
        url: str,
        settings: MemorySettings,
        read_timeout_seconds: float,
        list_site_ids: Callable[[], Sequence[str]],
    ) -> None:
        self._url, self._settings = url, settings
        self._read_timeout_seconds = read_timeout_seconds
        self._list_site_ids = list_site_ids
        self._verification_lock = threading.Lock()
        self._heartbeat_key = f"fmn:mark:{secrets.token_hex(8)}"
        self._last_heartbeat: float | None = None
        self._create_clients()
        self._poller, self._polled_client = RedisPoller(url, read_timeout_seconds), self._reader

    def verify_database(self) -> None:
        with self._use_database():
            pass

    def read_version(self, user_digest: str) -> bytes:
        with self._use_database(self._read_timeout_seconds):
            return self._reader.hget(_HISTORY_PREFIX + user_digest, "version") or b""

    async def poll_record(self, user_digest: str, known_version: bytes) -> Record | None:
        if known_version:
            record = await self._poll_fields(user_digest, "version")
            if record is None or record.version == known_version:
                return record
        return await self._poll_fields(user_digest, "version", "data")

    async def _poll_fields(self, user_digest: str, *fields: str) -> Record | None:
        if self._polled_client is not self._reader:  # it was replaced after a failover
            self._polled_client = self._reader
            await self.stop_polling()
        if not self._is_verified:
            return None
        values = await self._poller.read_fields(_HISTORY_PREFIX + user_digest, fields)
        return None if values is None else Record(*values)

    async def stop_polling(self) -> None:
        await self._poller.close_connections()

    def read_records(self, user_digests: Sequence[str]) -> list[Record]:
        with self._use_database():
            client = self._reader if len(user_digests) == 1 else self._writer
            return _Table(client, self._settings).read_records(user_digests)

    def commit_changes(self, changes: Sequence[Change]) -> bool:
        with self._use_database():
            return _Table(self._writer, self._settings).commit_changes(changes)

    def list_user_digests(self, stored_before: float) -> Iterator[str]:
        with self._use_database():
            all_keys = self._writer.scan_iter(f"{_HISTORY_PREFIX}*", count=1000)
            for keys in batched(all_keys, 1000, strict=False):
                with self._writer.pipeline(transaction=False) as pipeline:
                    for key in keys:
                        pipeline.hget(key, "oldest_stored_at")
                    storage_times = pipeline.execute()
                for key, stored_at in zip(keys, storage_times, strict=True):
                    if stored_at and float(stored_at) < stored_before:
                        yield key.decode().removeprefix(_HISTORY_PREFIX)

    def claim_expiry_scan(self) -> bool:
        with self._use_database():
            return bool(self._writer.set(_SCAN_LOCK_KEY, 1, nx=True, ex=_SCAN_INTERVAL_SECONDS))

    def read_metadata(self, name: str) -> bytes | None:
        with self._use_database():
            return self._writer.hget(_METADATA_KEY, name) or None

    def write_metadata(self, name: str, value: bytes) -> None:
        with self._use_database():
            self._writer.hset(_METADATA_KEY, name, value)

    def publish_erasures(self, erasures: Mapping[str, float]) -> None:
        if erasures:
            with self._use_database():
                self._writer.zadd(_ERASURES_KEY, erasures, gt=True)

    def read_erasures(self, since: float = -math.inf) -> dict[str, float]:
        with self._use_database():
            if since == -math.inf:  # A scan does not block the server, however many there are.
                pairs = self._writer.zscan_iter(_ERASURES_KEY, count=1000)
            else:
                pairs = self._writer.zrangebyscore(_ERASURES_KEY, since, "+inf", withscores=True)
            return {user_digest.decode(): erased_at for user_digest, erased_at in pairs}

    def append_votes(self, votes: Sequence[bytes], max_count: int) -> None:
        ttl_seconds = math.ceil(self._settings.retention_seconds)
        with self._use_database():
            self._writer.eval(_APPEND_VOTES_SCRIPT, 1, _VOTES_KEY, max_count, ttl_seconds, *votes)

    def read_votes(self, after_position: int, limit: int) -> list[tuple[int, bytes]]:
        with self._use_database():
            pairs = self._writer.zrangebyscore(
                _VOTES_KEY, after_position + 1, "+inf", 0, limit, withscores=True
            )
        return [(int(position), vote) for vote, position in pairs]

    def delete_votes(self, positions: Sequence[int]) -> None:
        with self._use_database(), self._writer.pipeline(transaction=False) as pipeline:
            for position in positions:
                pipeline.zremrangebyscore(_VOTES_KEY, position, position)
            pipeline.execute()

    def purge_deleted(self) -> bool:
        """Do nothing: Redis rewrites its files on its own schedule."""
        return True

    def detect_lost_writes(self) -> float | None:
        """Compare the stored heartbeat with the last one written: a snapshot has an older one."""
        now = time.time()
        with self._use_database():
            stored_heartbeat = float(
                self._writer.set(self._heartbeat_key, now, ex=30 * 86_400, get=True) or 0
            )
        expected_heartbeat, self._last_heartbeat = self._last_heartbeat, now
        if expected_heartbeat is None or stored_heartbeat >= expected_heartbeat:
            return None
        self._is_verified = False
        return max(stored_heartbeat, now - self._settings.retention_seconds)

    def close(self) -> None:
        self._reader.close()
        self._writer.close()

    def _create_clients(self) -> None:
        self._reader = _create_client(self._url, self._read_timeout_seconds)
        self._writer = _create_client(
            self._url, max(self._read_timeout_seconds, WRITE_TIMEOUT_SECONDS)
        )
        self._is_verified = False

    @contextmanager
    def _use_database(self, lock_timeout_seconds: float = WRITE_TIMEOUT_SECONDS) -> Iterator[None]:
        """Verify the database if it is unverified, and translate the errors of redis-py."""
        try:
            if not self._is_verified:
                self._claim_and_migrate(lock_timeout_seconds)
            yield
        except (redis.RedisError, OSError) as error:
            if isinstance(error, redis.ReadOnlyError) or "READONLY" in str(error):
                # After a failover, open connections still reach the demoted primary.
                self._create_clients()
            # A failed pipeline quotes its command before the reason.
            reason = str(error).rpartition("caused error: ")[2]
            raise HistoryUnavailableError(f"Cannot use the Redis of memory.url: {reason}") from None

    def _claim_and_migrate(self, lock_timeout_seconds: float) -> None:
        if not self._verification_lock.acquire(timeout=lock_timeout_seconds):
            raise HistoryUnavailableError("The Redis of memory.url is being verified or migrated.")
        try:
            if not self._is_verified:
                self._claim_database()
                self._migrate_database()
                self._is_verified = True
        finally:
            self._verification_lock.release()

    def _claim_database(self) -> None:
        if not self._reader.eval(_CLAIM_SCRIPT, 1, _SITE_KEY, *self._list_site_ids()):
            raise IncompatibleStoreError(
                "The Redis database of memory.url holds the histories of another site. Give each "
                "site its own database number. If this is the same site, copy "
                f"releases/{SITE_ID_FILE} from its other output directory, or delete the Redis "
                f"key {_SITE_KEY}."
            )

    def _migrate_database(self) -> None:
        version = int(self._writer.hget(_METADATA_KEY, "format_version") or 1)
        if version > FORMAT_VERSION:
            raise IncompatibleStoreError(
                f"memory.url has format {version}, from a newer version of fmn-suggest. "
                f"This version reads formats up to {FORMAT_VERSION}."
            )
        if version < FORMAT_VERSION:
            table = _Table(self._writer, self._settings)
            migrate_redis(self._writer, table, self._settings.max_events)
            metadata = {"format_version": FORMAT_VERSION, "created_at": time.time()}
            self._writer.hset(_METADATA_KEY, mapping=metadata)


class _Table:
    """The `RecordTable` of `client`."""

    def __init__(self, client: Any, settings: MemorySettings) -> None:
        self._client, self._retention_seconds = client, settings.retention_seconds

    def read_records(self, user_digests: Sequence[str]) -> list[Record]:
        with self._client.pipeline(transaction=False) as pipeline:
            for user_digest in user_digests:
                pipeline.hmget(_HISTORY_PREFIX + user_digest, "version", "data")
            return [Record(*row) if row[0] else Record() for row in pipeline.execute()]

    def commit_changes(self, changes: Sequence[Change]) -> bool:
        keys = [_HISTORY_PREFIX + change.user_digest for change in changes]
        arguments: list[bytes | float | str] = []
        for change in changes:
            ttl_seconds = change.newest_stored_at + self._retention_seconds - time.time()
            ttl_ms = "" if math.isinf(ttl_seconds) else math.ceil(ttl_seconds * 1000)
            arguments += [change.expected_version, *change.record, change.oldest_stored_at, ttl_ms]
        return bool(self._client.eval(_COMMIT_SCRIPT, len(keys), *keys, *arguments))


def _create_client(url: str, timeout_seconds: float) -> Any:
    try:
        return redis.Redis.from_url(
            url,
            socket_timeout=timeout_seconds,
            socket_connect_timeout=timeout_seconds,
            # By default the client retries with a back-off, which would delay a suggestion.
            retry=Retry(NoBackoff(), 0),
        )
    except ValueError:
        # The library's message may quote a part of the password.
        raise UserError(
            "memory.url must look like redis://:password@host:6379/0 (or rediss://, unix://)."
        ) from None
