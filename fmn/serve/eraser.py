"""Erases every id of a person from the history store, the logs and the caches."""

import json
import time
from collections import deque
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from filelock import FileLock, Timeout

from fmn.caches import clear_text_caches
from fmn.events.event import Event
from fmn.events.identity import IdSpace, get_id_space, resolve_user_key
from fmn.history import EventHistories, HistoryUnavailableError, erasures
from fmn.history.store import hash_user_key
from fmn.serve.erased_lines import ErasedLines
from fmn.serve.event_log import EventLog
from fmn.serve.tokens import CLOCK_SKEW_SECONDS
from fmn.storage.atomic_write import replace_text
from fmn.storage.output_layout import OutputLayout

_RECENT_SECONDS = 120  # Covers the clock skew between replicas, and a brief outage of Redis.


class Eraser:
    """Erases users from `histories` and from the logs of `output_directory`.

    An erasure is first recorded, which hides the user's history and refuses late events at once.
    A job file then stays in `erasures/pending/` until the data is deleted, so that any worker
    can finish an erasure that a crash or an outage interrupted.
    """

    def __init__(self, output_directory: OutputLayout, histories: EventHistories) -> None:
        self._output_directory, self._histories = output_directory, histories
        self._event_log = EventLog(output_directory.events)
        self._exposure_log = EventLog(output_directory.exposures)
        self._records_directory = erasures.get_records_directory(output_directory)
        self._jobs_directory = self._records_directory / "pending"
        self._lock_path = self._jobs_directory / "jobs.lock"
        self._record_mtimes = deque([erasures.get_records_mtime(output_directory)], maxlen=2)
        # An earlier process may have ended, or the store been restored, before a deletion.
        self._is_store_stale = self._is_purge_due = True

    def erase_user(self, user_key: str) -> None:
        """Erase `user_key` and, if it is an account, the devices that logged in to it."""
        user_key = resolve_user_key(user_key) or user_key
        erasure_times = {hash_user_key(user_key): self._choose_erasure_time(user_key)}
        job_path = self._create_job(erasure_times)
        try:
            # Other replicas must not wait for this one's logs.
            with suppress(HistoryUnavailableError):
                erasures.publish_erasures(
                    self._output_directory, self._histories.store, erasure_times
                )
            with FileLock(self._lock_path):
                self._run_job(job_path, [user_key])
        finally:
            clear_text_caches()
        self._purge_store()

    def is_erased(self, event: Event) -> bool:
        """Return whether `event` is dated at or before an erasure of its user."""
        user_key = resolve_user_key(event.user, event.anonymous_id, event.session_id) or ""
        return event.timestamp <= erasures.read_user_erasure_time(self._output_directory, user_key)

    def clear_caches_if_erased(self) -> None:
        """Empty this worker's caches if any worker has recorded an erasure."""
        mtime = erasures.get_records_mtime(self._output_directory)
        # Cleared in two successive calls, since a request in flight may refill them.
        if mtime != self._record_mtimes[0]:
            clear_text_caches()
        self._record_mtimes.append(mtime)

    def import_recent_erasures(self) -> None:
        """Record the erasures that other replicas have just published in the store."""
        recent_erasures = self._histories.store.read_erasures(since=time.time() - _RECENT_SECONDS)
        recorded_erasures = {
            name: erasures.read_erasure_time(self._output_directory, name)
            for name in recent_erasures
        }
        if new_erasures := erasures.select_newer_erasures(recent_erasures, recorded_erasures):
            self._create_job(new_erasures)

    def exchange_erasures(self) -> None:
        """Record all erasures of other replicas, and publish those that they lack."""
        published = erasures.read_published_erasures(self._output_directory, self._histories.store)
        recorded = erasures.read_local_erasures(self._output_directory)
        if new_erasures := erasures.select_newer_erasures(published, recorded):
            self._create_job(new_erasures)
        unpublished = erasures.select_newer_erasures(recorded, published)
        erasures.publish_erasures(self._output_directory, self._histories.store, unpublished)

    def mark_store_stale(self) -> None:
        """Have `run_pending_jobs` repeat every erasure in the store, which has lost writes."""
        self._is_store_stale = True

    def run_pending_jobs(self) -> None:
        """Finish the erasures that were imported or interrupted, unless another worker is."""
        if job_paths := list(self._jobs_directory.glob("*.json")):
            with suppress(Timeout), FileLock(self._lock_path, blocking=False):
                for job_path in job_paths:
                    self._run_job(job_path)
        if self._is_store_stale:
            recorded = erasures.read_local_erasures(self._output_directory)
            self._histories.erase_users(erasures.index_by_digest(recorded))
            self._is_store_stale, self._is_purge_due = False, True
        if self._is_purge_due:
            self._purge_store()

    def _choose_erasure_time(self, user_key: str) -> float:
        """Return now, or the time of the user's latest event if the site's clock is ahead."""
        times = []
        with suppress(HistoryUnavailableError):
            times = [event.timestamp for event in self._histories.read_history(user_key)]
        now = time.time()
        return max(
            [now, *(timestamp for timestamp in times if timestamp <= now + CLOCK_SKEW_SECONDS)]
        )

    def _create_job(self, erasure_times: Mapping[str, float]) -> Path:
        job_path = self._jobs_directory / f"{uuid4().hex}.json"
        replace_text(job_path, json.dumps(erasure_times))
        self._record_erasures(erasure_times)
        return job_path

    def _record_erasures(self, erasure_times: Mapping[str, float]) -> None:
        for user_digest, erased_at in erasure_times.items():
            erasures.record_erasure(self._output_directory, user_digest, erased_at)

    def _run_job(self, job_path: Path, user_keys: Collection[str] = ()) -> None:
        """Delete the data of a job. Its `user_keys`, if known, speed up the scan of the logs."""
        if not job_path.exists():  # Another worker has finished it.
            return
        job: dict[str, float] = json.loads(job_path.read_bytes())
        devices = self._find_devices(erasures.index_by_digest(job), user_keys)
        device_erasures = {
            self._get_device_record_name(key, job): erased_at for key, erased_at in devices.items()
        }
        job |= erasures.select_newer_erasures(device_erasures, job)
        # The steps below delete the logins, from which a repeated job would find the devices.
        replace_text(job_path, json.dumps(job))
        self._record_erasures(job)
        erasures.publish_erasures(self._output_directory, self._histories.store, job)
        erasure_times = erasures.index_by_digest(job)
        self._histories.erase_users(erasure_times)
        self._is_purge_due = True
        resolved_keys = {*user_keys, *devices}
        is_complete = erasure_times.keys() <= set(map(hash_user_key, resolved_keys))
        erased_lines = ErasedLines(erasure_times, resolved_keys if is_complete else ())
        self._event_log.remove_lines(erased_lines.is_erased)
        self._exposure_log.remove_lines(erased_lines.is_erased)
        job_path.unlink()

    def _find_devices(
        self, erasure_times: Mapping[str, float], user_keys: Collection[str]
    ) -> dict[str, float]:
        """Return the keys of the devices of the `erased` accounts, each with its erasure time."""
        logins = [
            (user_key, erased_at)
            for user_digest, erased_at in erasure_times.items()
            for user_key in self._histories.read_header(user_digest).logins
            if get_id_space(user_key) is not IdSpace.ACCOUNT
        ]
        # The log also has the logins that the store has expired or evicted.
        find_login = ErasedLines(erasure_times, user_keys).find_login
        logins += set(filter(None, map(find_login, self._event_log.read_lines())))
        return dict(sorted(logins))  # A device's latest erasure time sorts last.

    def _get_device_record_name(self, device_key: str, erased_digests: Collection[str]) -> str:
        """Return the name of the erasure record. An unknown device may have had other accounts."""
        header = self._histories.read_header(hash_user_key(device_key))
        has_erased_account = any(hash_user_key(key) in erased_digests for key in header.logins)
        is_exclusive = has_erased_account and not header.has_multiple_accounts
        return hash_user_key(device_key) + ("" if is_exclusive else erasures.SHARED_DEVICE_SUFFIX)

    def _purge_store(self) -> None:
        self._is_purge_due = False  # Reset first, so that a concurrent job's request is not lost.
        is_purged = False
        try:
            is_purged = self._histories.store.purge_deleted()
        finally:
            self._is_purge_due |= not is_purged
