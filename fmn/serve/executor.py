"""Runs blocking work on a bounded pool of threads that no single user can fill."""

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from fastapi import HTTPException

MAX_QUEUED_PER_USER = 64
MAX_QUEUED_TASKS = 1024
_RETRY_HEADERS = {"Retry-After": "1"}


@dataclass
class _UserQueue:
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    task_count: int = 0


class BoundedExecutor:
    """A pool of `thread_count` threads for one kind of task. Use it from the event loop only.

    A user's tasks enter the shared queue one at a time, so a user holds at most one thread and
    delays another user by at most one task. A task that has waited longer than
    `queue_timeout_seconds` fails instead of starting.
    """

    def __init__(self, thread_count: int, queue_timeout_seconds: float = math.inf) -> None:
        self._threads = ThreadPoolExecutor(thread_count)
        self._queue_timeout_seconds = queue_timeout_seconds
        self._max_task_count = thread_count + MAX_QUEUED_TASKS
        self._task_count = 0
        self._user_queues: defaultdict[Hashable, _UserQueue] = defaultdict(_UserQueue)

    async def run_task[*Arguments, Result](
        self,
        user_key: Hashable | None,
        task: Callable[[*Arguments], Result],
        *arguments: *Arguments,
    ) -> Result:
        """Return `task(*arguments)`, run on behalf of `user_key` unless that is None.

        Raises HTTP 429 if the user's queue is full, and 503 if the shared queue is full or slow.
        """
        timeout_seconds = self._queue_timeout_seconds
        deadline = time.monotonic() + timeout_seconds

        def run_before_deadline() -> Result:
            if time.monotonic() > deadline:
                message = f"The request timed out after {timeout_seconds} s queued, with no effect."
                raise HTTPException(503, message, _RETRY_HEADERS)
            return task(*arguments)

        if user_key is None:
            return await self._run_in_thread(run_before_deadline)
        if (queue := self._user_queues[user_key]).task_count > MAX_QUEUED_PER_USER:
            message = f"This user already has {MAX_QUEUED_PER_USER} requests queued."
            raise HTTPException(429, message, _RETRY_HEADERS)
        queue.task_count += 1
        try:
            async with queue.lock:
                return await self._run_in_thread(run_before_deadline)
        finally:
            queue.task_count -= 1
            if not queue.task_count:
                del self._user_queues[user_key]

    async def _run_in_thread[Result](self, task: Callable[[], Result]) -> Result:
        if self._task_count >= self._max_task_count:
            message = f"The request queue is full, with {MAX_QUEUED_TASKS} tasks."
            raise HTTPException(503, message, _RETRY_HEADERS)
        self._task_count += 1
        try:
            return await asyncio.get_running_loop().run_in_executor(self._threads, task)
        finally:
            self._task_count -= 1
