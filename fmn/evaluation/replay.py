"""Replays a sample of the log to a Suggester, in several processes if the sample is large."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from fmn.caches import defer_garbage_collection
from fmn.console import console, create_progress_bar
from fmn.evaluation.examples import EvaluationExample, UserSample
from fmn.runner.subprocess_runner import start_subprocess
from fmn.safety.policy import Policy
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.suggester import Suggester

# Each process loads the release, which takes seconds and, for a large pool, gigabytes.
_SEARCHES_PER_PROCESS, _MAX_PROCESSES = 500, 4


@dataclass(frozen=True)
class ReplayRunner:
    """Replays `sample` against the release files in `artifacts_directory`.

    `output_directory` holds the sessions and the operator's policy files.
    """

    output_directory: OutputLayout
    settings: Settings
    artifacts_directory: Path
    sample: UserSample

    def create_suggester(self) -> Suggester:
        """Load a suggester whose log ends at the start of the sample."""
        policy = Policy(self.output_directory.local_directory, self.settings.safety)
        return Suggester(self.artifacts_directory, policy, self.settings, self.sample.start)

    def iter_examples(self) -> Iterator[EvaluationExample]:
        """Yield the sample's examples while displaying a progress bar."""
        examples = self.sample.iter_examples(self.settings.memory.max_events)
        with create_progress_bar() as bar:
            yield from bar.track(examples, self.sample.search_count, description="  replaying")

    def map_shards[T](
        self, function: Callable[[ReplayRunner], Iterable[T]], workers: ReplayWorkers | None = None
    ) -> list[T]:
        """Call `function` on each shard of the sample, and concatenate the results in order.

        This process takes the first shard, and `workers` or else new ones take the others.
        """
        with nullcontext(workers) if workers else ReplayWorkers() as active_workers:
            if not (calls := active_workers.start_workers(self.sample.search_count)):
                return list(function(self))
            first, *others = (
                replace(self, sample=shard) for shard in self.sample.split_users(len(calls) + 1)
            )
            with ThreadPoolExecutor(len(calls)) as executor:
                futures = [
                    executor.submit(call, f"{__name__}:_run_shard", function, shard, True)
                    for call, shard in zip(calls, others, strict=False)
                ]
                results = _run_shard(function, first, False)
                return [*results, *chain.from_iterable(future.result() for future in futures)]


class ReplayWorkers(ExitStack):
    """Child processes that several replays share, since each takes seconds to start."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[Callable[..., Any]] = []

    def start_workers(self, search_count: int) -> list[Callable[..., Any]]:
        """Return a way to call each of the children that are useful for `search_count` searches."""
        process_count = min(
            search_count // _SEARCHES_PER_PROCESS, os.cpu_count() or 1, _MAX_PROCESSES
        )
        while len(self._calls) < process_count - 1:
            self._calls.append(self.enter_context(start_subprocess(__name__)))
        return self._calls[: max(process_count - 1, 0)]


def _run_shard[T](
    function: Callable[[ReplayRunner], Iterable[T]], shard: ReplayRunner, is_quiet: bool
) -> list[T]:
    console.quiet |= is_quiet
    with defer_garbage_collection():
        return list(function(shard))
