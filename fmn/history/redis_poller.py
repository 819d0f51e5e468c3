"""Reads one hash from Redis on the event loop, where nothing may block."""

import asyncio
from collections.abc import Sequence
from typing import Any

from redis import RedisError
from redis.asyncio import ConnectionPool
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff


class RedisPoller:
    """Reads from the Redis at `url`, for at most `timeout_seconds` each time."""

    def __init__(self, url: str, timeout_seconds: float) -> None:
        # One timeout covers the whole read. The client's own would create a task for each write.
        self._pool: Any = ConnectionPool.from_url(
            url, socket_timeout=None, retry=Retry(NoBackoff(), 0)
        )
        self._timeout_seconds = timeout_seconds
        self._idle_connections: list[Any] = []

    async def read_fields(self, key: str, fields: Sequence[str]) -> list[bytes] | None:
        """Return `fields` of the hash `key`, with `b""` for an absent one, or None on a failure."""
        # Taking a connection from the library's pool costs more than the command does.
        idle_connections = self._idle_connections
        connection = idle_connections.pop() if idle_connections else self._pool.make_connection()
        try:
            async with asyncio.timeout(self._timeout_seconds):
                await connection.send_command("HMGET", key, *fields)
                values = await connection.read_response()
        except RedisError, OSError:
            await connection.disconnect(nowait=True)
            return None
        idle_connections.append(connection)
        return [value or b"" for value in values]

    async def close_connections(self) -> None:
        """Close the idle connections."""
        while self._idle_connections:
            await self._idle_connections.pop().disconnect(nowait=True)
