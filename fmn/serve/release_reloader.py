"""Reloads the active release. Requests use the previous one until the new one has warmed up."""

import logging
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import pyarrow as pa

from fmn.errors import UserError
from fmn.release.local_cache import fetch_rules
from fmn.release.registry import list_previous_releases, read_active_name
from fmn.serve import metrics
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.suggester import Suggester

logger = logging.getLogger(__name__)
_RETRY_INTERVAL_SECONDS = 10  # A release that fails to load may still be being copied.


class ReleaseReloader:
    """Holds the `suggester` for the active release of `output_directory`.

    The file at `config_path` and the `key=value` `assignments` override the release's settings.
    """

    def __init__(
        self, output_directory: OutputLayout, config_path: Path | None, assignments: Sequence[str]
    ) -> None:
        self.output_directory = output_directory
        self._config_path = config_path
        self._assignments = assignments
        self._rejected_name: str | None = None
        self._retry_at = 0.0
        self.suggester = self._load_initial_release()

    def reload_if_changed(self) -> None:
        """Fetch the rules, and switch to the active release if it has changed and loads."""
        fetch_rules(self.output_directory)
        name = read_active_name(self.output_directory)
        if not name or name == self.suggester.release.name:
            return
        if name == self._rejected_name and time.monotonic() < self._retry_at:
            return
        try:
            self.suggester = self.load_release(name)
        except Exception as error:  # No fault in a new release may stop the service.
            if name != self._rejected_name:
                logger.error("Keeping release %s. %s", self.suggester.release.name, error)
            metrics.RELEASE_LOADS.labels(name, "refused").inc()
            self._rejected_name, self._retry_at = name, time.monotonic() + _RETRY_INTERVAL_SECONDS
        else:
            logger.info("Serving release %s.", name)

    def _load_initial_release(self) -> Suggester:
        """Load the active release or, if it is damaged, the latest intact one before it."""
        active_name = read_active_name(self.output_directory)
        try:
            return self.load_release(active_name)
        except UserError as error:
            for name in list_previous_releases(self.output_directory, before=active_name or ""):
                with suppress(UserError):
                    suggester = self.load_release(name)
                    logger.error("Falling back to release %s. %s", name, error)
                    return suggester
            raise

    def load_release(self, name: str | None) -> Suggester:
        """Return a warmed-up suggester for the release `name`, or for the active one if None."""
        suggester = Suggester.open(
            self.output_directory, self._config_path, self._assignments, name
        )
        # Verifies the release, and loads the dictionaries that would delay the first request.
        # jieba's takes 50 MB, so a release with no Chinese query leaves it for later.
        has_chinese = len(suggester.artifacts.completion_index.by_pinyin) > 0
        for query in ["apple pie", *["苹果手机"] * has_chinese]:
            suggester.suggest(query)
            suggester.suggest(query, novel=True)
            suggester.complete(query[:3])
            suggester.site_rules.is_displayable(query)
        suggester.complete("")  # it always runs the network
        pa.default_memory_pool().release_unused()
        metrics.RELEASE_LOADS.labels(suggester.release.name, "loaded").inc()
        return suggester
