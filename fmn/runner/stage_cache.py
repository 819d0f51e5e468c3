"""Declares each stage's dependencies, and skips a stage whose inputs and outputs are unchanged."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from pydantic import BaseModel, ConfigDict, ValidationError

from fmn.errors import UserError
from fmn.logging import log_stage
from fmn.runner.fingerprint import compute_code_fingerprint, compute_fingerprint
from fmn.runner.lock import lock_output_directory
from fmn.settings import Settings
from fmn.storage.atomic_write import is_committed, replace_text
from fmn.storage.filesystem import StoragePath
from fmn.storage.output_layout import OutputLayout

logger = logging.getLogger(__name__)

_MARKER_JSON_KEYS = {"config_hash": "asked", "input_hash": "read", "output_hash": "wrote"}


class _StageMarker(BaseModel):
    """The fingerprints that are written when a stage completes."""

    model_config = ConfigDict(
        alias_generator=_MARKER_JSON_KEYS.__getitem__,
        validate_by_name=True,
        serialize_by_alias=True,
    )

    config_hash: str
    input_hash: str
    output_hash: str


@dataclass(frozen=True)
class Stage:
    """A pipeline stage, which the command `job` runs and which is logged as `title`.

    It depends on the settings `sections` and the tables in `reads`, and produces those in `writes`.
    """

    job: str
    title: str
    sections: tuple[str, ...]
    input_tables: tuple[str, ...]
    output_tables: tuple[str, ...]

    def run_if_stale(
        self,
        output_directory: OutputLayout,
        settings: Settings,
        run_job: Callable[[], object],
        extra_inputs: object = None,
    ) -> None:
        """Call `run_job` under the lock of `output_directory`, unless the stage is up to date.

        `extra_inputs` is anything that the result depends on besides `settings` and the tables.
        """
        with lock_output_directory(output_directory), log_stage(self.title):
            if self.is_up_to_date(output_directory, settings, extra_inputs):
                logger.info("nothing that it depends on has changed")
                return
            for upstream_stage in STAGES:
                if not set(upstream_stage.output_tables).isdisjoint(self.input_tables):
                    upstream_stage.require_up_to_date(output_directory)
            config_hash, input_hash = (
                self._hash_config(settings, extra_inputs),
                _hash_tables(output_directory, self.input_tables),
            )
            run_job()
            marker = _StageMarker(
                config_hash=config_hash,
                input_hash=input_hash,
                output_hash=_hash_tables(output_directory, self.output_tables),
            )
            replace_text(self._get_marker_path(output_directory), marker.model_dump_json())

    def is_up_to_date(
        self, output_directory: OutputLayout, settings: Settings, extra_inputs: object = None
    ) -> bool:
        """Return whether the stored output is what `settings` and `extra_inputs` would produce."""
        return self._read_marker(output_directory) == _StageMarker(
            config_hash=self._hash_config(settings, extra_inputs),
            input_hash=_hash_tables(output_directory, self.input_tables),
            output_hash=_hash_tables(output_directory, self.output_tables),
        )

    def require_up_to_date(self, output_directory: OutputLayout) -> None:
        """Raise if this stage's inputs in `output_directory` have changed since it ran.

        Mixing tables from two logs would leak future data. User-supplied tables are not checked.
        """
        marker = self._read_marker(output_directory)
        is_unmodified = marker is not None and marker.output_hash == _hash_tables(
            output_directory, self.output_tables
        )
        if (
            marker
            and is_unmodified
            and marker.input_hash != _hash_tables(output_directory, self.input_tables)
        ):
            table_path = output_directory.root / self.output_tables[0]
            raise UserError(f"{table_path} is out of date. Run {self.job} first.")

    def _hash_config(self, settings: Settings, extra_inputs: object) -> str:
        sections = settings.model_dump(include=set(self.sections))
        return compute_fingerprint(compute_code_fingerprint(), sections, extra_inputs)

    def _get_marker_path(self, output_directory: OutputLayout) -> StoragePath:
        return output_directory.stage_markers / f"{self.output_tables[0]}.json"

    def _read_marker(self, output_directory: OutputLayout) -> _StageMarker | None:
        try:
            return _StageMarker.model_validate_json(
                self._get_marker_path(output_directory).read_bytes()
            )
        except FileNotFoundError, ValidationError:
            return None


SESSIONIZE, BUILD_VOCAB, BUILD_CANDIDATES, BUILD_TRIPLES, TRAIN = STAGES = (
    Stage(
        "jobs/sessionize.py",
        "Reading the log",
        sections=("input", "sessions", "split", "privacy", "window"),
        input_tables=(),
        output_tables=("sessions", "rejected", "cleaned"),
    ),
    Stage(
        "jobs/build_vocab.py",
        "Building the vocabulary",
        sections=("vocab",),
        input_tables=("sessions",),
        output_tables=("vocab",),
    ),
    Stage(
        "jobs/build_candidates.py",
        "Counting candidates",
        sections=(),
        input_tables=("sessions", "vocab"),
        output_tables=("candidates",),
    ),
    Stage(
        "jobs/build_triples.py",
        "Building triples",
        sections=("seed", "triples"),
        input_tables=("sessions", "vocab", "candidates"),
        output_tables=("triples",),
    ),
    Stage(
        "python -m fmn.train",
        "Training the network",
        sections=("seed", "triples", "model", "train"),
        input_tables=("vocab", "triples"),
        output_tables=("model",),
    ),
)

# Not among STAGES, since a site need not have a catalogue.
BUILD_CATALOGUE = Stage(
    "jobs/build_catalogue.py",
    "Reading the catalogue",
    sections=("catalogue", "vocab"),
    input_tables=(),
    output_tables=("catalogue",),
)


def require_table(table: StoragePath, name: str) -> None:
    """Raise unless the path `table` is committed. The error names the job that writes `name`."""
    if not is_committed(table):
        job = next(
            (stage.job for stage in (*STAGES, BUILD_CATALOGUE) if name in stage.output_tables),
            "the job that writes it",
        )
        raise UserError(f"Table {table} is missing or incomplete. Run {job} first.")


def _hash_tables(output_directory: OutputLayout, names: Iterable[str]) -> str:
    return compute_fingerprint(*(output_directory.root / name for name in names))
