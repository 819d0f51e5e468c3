"""Stores the cleaned rows of each log file, so that no file is parsed and cleaned twice."""

import re
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, date, datetime
from functools import partial
from pathlib import PurePosixPath
from uuid import uuid4

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F
from pyspark.sql.pandas.types import from_arrow_schema

from fmn.errors import UserError
from fmn.release.promotion import find_baseline_manifest
from fmn.runner.fingerprint import compute_fingerprint
from fmn.settings import Settings
from fmn.storage import filesystem
from fmn.storage.atomic_write import replace_text, sync_tree
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn_pipelines import rejection_reasons
from fmn_pipelines.ingestion import day_checks
from fmn_pipelines.ingestion.manifest import (
    IngestionPlan,
    compute_window_start,
    drop_superseded_sources,
    is_in_window,
    list_expired_sources,
    read_ingestion_manifest,
)
from fmn_pipelines.ingestion.statistics import compute_ingestion_stats
from fmn_pipelines.readers.format_detection import read_log
from fmn_pipelines.readers.scan import union_frames
from fmn_pipelines.spark import migration_v1, migration_v2
from fmn_pipelines.spark.arrow_batches import ArrowChunks, chunk_lines
from fmn_pipelines.spark.parquet_writer import write_chunks
from fmn_pipelines.spark.tables import to_escaped_uri, to_spark_schema
from fmn_pipelines.transforms.cleaning import clean_rows
from fmn_pipelines.transforms.erasure import ErasureMarker
from fmn_pipelines.transforms.log_end import find_log_end
from fmn_pipelines.transforms.logins import compact_logins, find_logins
from fmn_pipelines.transforms.redaction import mask_records, redact_fields
from fmn_pipelines.transforms.row_masking import blank_erased
from fmn_pipelines.transforms.shared_ids import add_user_keys, find_id_combinations, find_shared_ids
from fmn_schemas.cleaned import CLEANED, MANIFEST_FILE, PAST_LOGINS, IngestionManifest, SourceFile
from fmn_schemas.table import FORMAT_VERSION

_BATCH_NAME_PATTERN = re.compile("batch-[0-9a-f]{12}")


class CleanedLog:
    """The cleaned table under `output_directory`: one partition per log file, and a manifest."""

    def __init__(
        self, spark: SparkSession, output_directory: OutputLayout, settings: Settings
    ) -> None:
        self._spark, self._output_directory, self._settings = spark, output_directory, settings
        self._directory = output_directory.cleaned

    def update(
        self, plan: IngestionPlan, erasures: Mapping[str, float]
    ) -> tuple[IngestionManifest, datetime | None]:
        """Add the unread files of `plan`, and drop the rows that have expired or match `erasures`.

        Returns the new manifest and the start of the window. Nothing is deleted until that
        manifest, and every file that it lists, is durable.
        """
        sources = plan.retained_sources
        try:
            if plan.unread_groups:
                new_sources = self._ingest_files(plan)
                sources = [*drop_superseded_sources(sources, new_sources), *new_sources]
                # Once days have been added, earlier raw files may no longer exist.
                if plan.day or any(source.day for source in sources):
                    self._check_day(plan.day, sources, plan.manifest.sources)
            start = compute_window_start(
                sources, self._settings.window.days, partial(self._find_log_end, sources)
            )
            # Until a release of the new window passes the gate, the active one's rows stay.
            baseline = find_baseline_manifest(self._output_directory)
            retained_from = min(start, baseline.log.first_time) if start and baseline else start
            # A file that is still an input would be parsed again if its rows were dropped.
            versions = {*plan.versions.values()}
            sources = [
                source
                for source in sources
                if is_in_window(source, retained_from) or source.version in versions
            ]
            manifest = IngestionManifest(
                sources=sources,
                erasures=compute_fingerprint(erasures),
                version_1_until=plan.manifest.version_1_until or time.time(),
                past_logins=plan.manifest.past_logins,
            )
            if outdated_sources := [
                source for source in sources if source.format_version < FORMAT_VERSION
            ]:
                self._rewrite_sources(manifest, outdated_sources, self.read_lines(outdated_sources))
            if expired_sources := list_expired_sources(plan.manifest.sources, sources, start):
                self._archive_logins(manifest, expired_sources, start)
            # A new file may hold the login that joins stored rows to an erased account.
            if erasures and (
                plan.unread_groups
                or outdated_sources
                or manifest.erasures != plan.manifest.erasures
            ):
                self._apply_erasures(manifest, erasures)
            replace_text(self._directory / MANIFEST_FILE, manifest.model_dump_json(indent=1))
        finally:
            with suppress(OSError):  # the next run retries
                self._delete_unreferenced_files(read_ingestion_manifest(self._output_directory))
        return manifest, start

    def read_lines(self, sources: Sequence[SourceFile]) -> DataFrame:
        """Return the rows of `sources` in the current format, whichever they are stored in."""
        uris = defaultdict(list)
        for source in sources:
            uris[source.format_version].append(to_escaped_uri(self._directory / source.partition))
        frames = [self._read_version(version, uris[version]) for version in sorted(uris)]
        return (
            union_frames(frames)
            if frames
            else self._spark.createDataFrame([], to_spark_schema(CLEANED))
        )

    def read_past_logins(self, manifest: IngestionManifest) -> DataFrame | None:
        """Return the `PAST_LOGINS` table of `manifest`, if it has one."""
        if not manifest.past_logins:
            return None
        uri = to_escaped_uri(self._directory / manifest.past_logins)
        return self._spark.read.schema(to_spark_schema(PAST_LOGINS)).parquet(uri)

    def _ingest_files(self, plan: IngestionPlan) -> list[SourceFile]:
        """Parse, clean and store the unread files of `plan`, and return a source for each."""
        batch = _generate_batch_name()
        self._write_batch(
            clean_rows(read_log(self._spark, plan.unread_groups), batch).map(mask_records), batch
        )
        lines = self._read_partitions(to_escaped_uri(self._directory / batch))
        is_independent = {
            file.location: group.parser.is_independent
            for group in plan.unread_groups
            for file in group.files
        }
        locations = {
            normalize(location): location
            for normalize in (_strip_scheme_and_host, _strip_scheme)
            for location in is_independent
        }
        epoch_seconds = F.unix_seconds("time")
        first_block_index = F.when(
            (F.col("block") == 0) & epoch_seconds.isNotNull(), F.col("index")
        )
        is_data = ~F.col("reason").eqNullSafe(rejection_reasons.NOT_DATA)
        aggregates = (
            F.count_if(is_data).alias("rows"),
            F.min_by(epoch_seconds, first_block_index).alias("start"),
            F.max(epoch_seconds).alias("end"),
        )
        file_stats = lines.groupBy("source").agg(*aggregates).collect()
        with ThreadPoolExecutor(16) as executor:
            names = executor.map(
                self._read_log_file_name,
                (f"{batch}/part={stats_row.source}" for stats_row in file_stats),
            )
        return [
            SourceFile(
                format_version=FORMAT_VERSION,
                location=(
                    location := locations.get(_strip_scheme(name))
                    or locations[_strip_scheme_and_host(name)]
                ),
                version=plan.versions[location],
                day=plan.day,
                is_independent=is_independent[location],
                number=stats_row.source,
                batch=batch,
                rows=stats_row.rows,
                first_time=stats_row.start and datetime.fromtimestamp(stats_row.start, UTC),
                last_time=stats_row.end and datetime.fromtimestamp(stats_row.end, UTC),
            )
            for stats_row, name in zip(file_stats, names, strict=True)
        ]

    def _read_log_file_name(self, partition: str) -> str:
        """Return the log file of `partition`. A Spark groupBy on that string is slow."""
        return open_dataset(self._directory / partition).head(1, ["file"])["file"][0].as_py()

    def _check_day(
        self,
        day: date | None,
        sources: Sequence[SourceFile],
        previous_sources: Sequence[SourceFile],
    ) -> None:
        """Validate the sources of `day` alone: the window's other days would mask its errors."""
        new_sources = [source for source in sources if source.day == day]
        old_sources = [source for source in previous_sources if source.day == day]
        new_stats = compute_ingestion_stats(self.read_lines(new_sources), self._settings)
        if validation_error := new_stats.find_validation_error():
            raise UserError(validation_error)
        if day:
            new_times = day_checks.TimeDistribution.from_stats(new_stats)
            day_checks.check_date(day, new_times)
        is_replacing = {source.number for source in old_sources} - {
            source.number for source in new_sources
        }
        if self._settings.gate.max_fall < 1 and is_replacing:
            old_stats = compute_ingestion_stats(self.read_lines(old_sources), self._settings)
            day_checks.check_replacement_volume(day, new_stats, old_stats)
            if day:
                old_times = day_checks.TimeDistribution.from_stats(old_stats)
                day_checks.check_replacement_times(day, new_times, old_times)

    def _find_log_end(self, sources: Sequence[SourceFile]) -> datetime | None:
        lines = compute_ingestion_stats(self.read_lines(sources), self._settings).lines
        return find_log_end(lines.where(F.col("reason").isNull()))

    def _apply_erasures(self, manifest: IngestionManifest, erasures: Mapping[str, float]) -> None:
        """Rewrite each partition of `manifest` that has erased rows, and keep their logins."""
        assert manifest.version_1_until is not None
        lines, past_logins = self.read_lines(manifest.sources), self.read_past_logins(manifest)
        marker = ErasureMarker(
            lines, erasures, manifest.version_1_until, self._settings.sessions, past_logins
        )
        erased_sources = marker.mark_lines(lines).where("is_erased").select("source").distinct()
        if source_numbers := {row.source for row in erased_sources.collect()}:
            self._write_past_logins(manifest, marker.logins.where("is_erased OR is_past"))
            stale_sources = [
                source for source in manifest.sources if source.number in source_numbers
            ]
            self._rewrite_sources(
                manifest,
                stale_sources,
                blank_erased(marker.mark_lines(self.read_lines(stale_sources))),
            )

    def _archive_logins(
        self,
        manifest: IngestionManifest,
        expired_sources: Sequence[SourceFile],
        start: datetime | None,
    ) -> None:
        """Keep the logins of `expired` and earlier sources while `manifest` has their devices."""
        lines = self.read_lines([*expired_sources, *manifest.sources])
        combinations = find_id_combinations(lines)
        if not manifest.past_logins and all(len(spaces) == 1 for spaces in combinations):
            return
        lines = add_user_keys(lines, find_shared_ids(lines, combinations, self._settings.sessions))
        is_expired = F.col("source").isin([source.number for source in expired_sources])
        logins = find_logins(lines.where(is_expired), self.read_past_logins(manifest))
        devices = lines.where(~is_expired).select(F.xxhash64("device_key").alias("device_hash"))
        devices = devices.distinct().withColumn("is_active", F.lit(True))
        # An erased device has no rows, but a late or repeated file may bring some.
        is_recent = F.col("time") >= start if start else F.lit(True)
        is_needed = F.col("is_active") | (F.col("erased_until").isNotNull() & is_recent)
        self._write_past_logins(
            manifest, logins.join(devices, "device_hash", "left").where(is_needed)
        )

    def _write_past_logins(self, manifest: IngestionManifest, logins: DataFrame) -> None:
        path = self._directory / (batch := _generate_batch_name())
        compact_logins(logins).write.parquet(filesystem.to_hadoop_uri(path))
        sync_tree(path)
        manifest.past_logins = batch if open_dataset(path).count_rows() else None

    def _rewrite_sources(
        self, manifest: IngestionManifest, sources: Sequence[SourceFile], lines: DataFrame
    ) -> None:
        """Store `lines`, which are all the rows of `sources`, and point `manifest` at them."""
        self._write_batch(
            chunk_lines(lines.select(*CLEANED.names)), batch := _generate_batch_name()
        )
        source_numbers = {source.number for source in sources}
        update = {"batch": batch, "format_version": FORMAT_VERSION}
        manifest.sources = [
            source.model_copy(update=update) if source.number in source_numbers else source
            for source in manifest.sources
        ]

    def _read_version(self, format_version: int, uris: Sequence[str]) -> DataFrame:
        """Return the partitions at `uris`, which have `format_version`, in the current format."""
        # Version 3 lacks only `scope` and the results' `category`, which Spark reads as null.
        if format_version >= 3:
            return self._read_partitions(*uris)
        if format_version == 1:
            reader = self._spark.read.schema(from_arrow_schema(migration_v1.CLEANED_V1_SCHEMA))
            chunks = chunk_lines(migration_v1.migrate_cleaned_ids(reader.parquet(*uris)))
            # Version 1 stored fields and malformed records without redaction.
            chunks = chunks.map(redact_fields).map(mask_records)
        else:
            chunks = chunk_lines(self._read_partitions(*uris))
        return chunks.map(migration_v2.migrate_cleaned_keys).to_dataframe(CLEANED.arrow_schema)

    def _read_partitions(self, *uris: str) -> DataFrame:
        return (
            self._spark.read.schema(to_spark_schema(CLEANED)).parquet(*uris).select(*CLEANED.names)
        )

    def _write_batch(self, lines: ArrowChunks, batch: str) -> None:
        # Partitions are read individually, which loses `part`, so the files also store `source`.
        partitioned_chunks = lines.map(lambda rows: rows.append_column("part", rows["source"]))
        write_chunks(partitioned_chunks, self._directory / batch, partition_column="part")
        sync_tree(self._directory / batch)

    def _delete_unreferenced_files(self, manifest: IngestionManifest) -> None:
        """Delete the batches and partitions that `manifest` does not list."""
        batches = {source.batch for source in manifest.sources}
        partitions = {source.partition for source in manifest.sources}
        for batch in filesystem.list_children(self._directory):
            if batch.name in batches:
                for partition in filesystem.list_children(batch):
                    if f"{batch.name}/{partition.name}" not in partitions:
                        filesystem.remove_path(partition)
            elif _BATCH_NAME_PATTERN.fullmatch(batch.name) and batch.name != manifest.past_logins:
                filesystem.remove_path(batch)


def _generate_batch_name() -> str:
    return f"batch-{uuid4().hex[:12]}"


def _strip_scheme(location: str) -> str:
    return str(PurePosixPath(location.split("://")[-1]))


def _strip_scheme_and_host(location: str) -> str:
    """Strip the scheme and host, since Hadoop adds the default host to a URI that has none."""
    return _strip_scheme(re.sub("^[^/]*://[^/]*", "", location))
