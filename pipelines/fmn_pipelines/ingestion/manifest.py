"""Decides which cleaned files to retain, which log files to parse, and where the window starts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta

from pydantic import ValidationError

from fmn.errors import EmptyLogError, UserError
from fmn.runner.fingerprint import compute_code_fingerprint, compute_fingerprint
from fmn.settings.ingestion import InputSettings
from fmn.storage.filesystem import parse_path
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.readers.files import LogFile
from fmn_pipelines.readers.format_detection import FileGroup, detect_file_formats
from fmn_schemas.cleaned import MANIFEST_FILE, IngestionManifest, SourceFile

DAILY_WINDOW_DAYS = 90


@dataclass(frozen=True)
class IngestionPlan:
    """The changes that one run makes to the cleaned table that `manifest` describes."""

    manifest: IngestionManifest
    day: date | None
    versions: dict[str, str]
    """The version of each input file, by location."""
    retained_sources: list[SourceFile]
    unread_groups: list[FileGroup]


def compute_file_versions(files: Sequence[LogFile], settings: InputSettings) -> dict[str, str]:
    """Return, by location, a fingerprint of each of `files` and of the `settings` that parse it."""
    parser_fingerprint = compute_parser_fingerprint(settings)
    return {
        location: f"{compute_fingerprint(location, parse_path(location))}:{parser_fingerprint}"
        for location in (file.location for file in files)
    }


def compute_parser_fingerprint(settings: InputSettings) -> str:
    """Return a fingerprint of the code and the `settings` that parse log files."""
    return compute_fingerprint(compute_code_fingerprint(), settings.model_dump())


def plan_ingestion(
    files: Sequence[LogFile],
    versions: dict[str, str],
    day: date | None,
    output_directory: OutputLayout,
    settings: InputSettings,
) -> IngestionPlan:
    """Plan to replace the sources of `day`, or those without a day, with `files`.

    `versions` is the result of `compute_file_versions`. A file that is already cleaned under
    `output_directory` is parsed again only if its rows depend on a file that is added or removed.
    """
    manifest = read_ingestion_manifest(output_directory)

    def is_input(source: SourceFile) -> bool:
        return versions.get(source.location) == source.version

    def detect_unread_groups() -> list[FileGroup]:
        cached_locations = {source.location for source in retained_sources if is_input(source)}
        return detect_file_formats(
            [file for file in files if file.location not in cached_locations], settings
        )

    retained_sources = [
        source for source in manifest.sources if is_input(source) or source.day != day
    ]
    groups = detect_unread_groups()
    removed_sources = [
        source for source in manifest.sources if source.day == day and not is_input(source)
    ]
    if not all(
        [source.is_independent for source in removed_sources]
        + [group.parser.is_independent for group in groups]
    ):
        retained_sources = [
            source
            for source in retained_sources
            if source.is_independent or not (is_input(source) and source.day == day)
        ]
        groups = detect_unread_groups()
    days = {source.day for source in retained_sources if is_input(source)}
    if not (groups or days):
        raise EmptyLogError(f"The log is empty: {', '.join(versions)}.")
    if day and not groups and days.isdisjoint([day, None]):
        latest_day = max(filter(None, days))
        raise UserError(
            f"Nothing is new for {day}: these files were added for {latest_day} or before."
        )
    return IngestionPlan(manifest, day, versions, retained_sources, groups)


def drop_superseded_sources(
    retained_sources: Sequence[SourceFile], new_sources: Sequence[SourceFile]
) -> list[SourceFile]:
    """Return the `retained_sources` that none of `new_sources` supersedes.

    A file with the same location and first time has grown or been corrected. With another first
    time, its path was reused for other rows.
    """
    starts = {(source.location, source.first_time) for source in new_sources}
    return [
        source for source in retained_sources if (source.location, source.first_time) not in starts
    ]


def list_expired_sources(
    previous: Sequence[SourceFile], current: Sequence[SourceFile], start: datetime | None
) -> list[SourceFile]:
    """Return the `previous` sources that are dropped, as opposed to replaced by `current` ones.

    They end before the window's `start`, or have no day and are no longer inputs.
    """
    numbers, locations = (
        {source.number for source in current},
        {source.location for source in current},
    )
    return [
        source
        for source in previous
        if source.number not in numbers
        and (not is_in_window(source, start) or not (source.day or source.location in locations))
    ]


def read_ingestion_manifest(output_directory: OutputLayout) -> IngestionManifest:
    """Read the manifest of the cleaned table in `output_directory`. It is empty if missing."""
    try:
        return IngestionManifest.model_validate_json(
            (output_directory.cleaned / MANIFEST_FILE).read_bytes()
        )
    except FileNotFoundError:
        return IngestionManifest()
    except ValidationError as error:
        path = output_directory.cleaned / MANIFEST_FILE
        raise UserError(f"{path} is corrupt, or from a newer version: {error}") from None


def compute_window_start(
    sources: Sequence[SourceFile], window_days: int | None, find_end: Callable[[], datetime | None]
) -> datetime | None:
    """Return the midnight, in UTC, at which a window of `window_days` days over `sources` starts.

    It ends with the latest `--day` of `sources`, or else at the time that `find_end` returns.
    """
    if days := [source.day for source in sources if source.day]:
        window_days = window_days or DAILY_WINDOW_DAYS
    elif window_days and (end := find_end()):
        days = [end.date()]
    else:
        return None
    return datetime.combine(max(days) - timedelta(days=window_days - 1), time(), UTC)


def is_in_window(source: SourceFile, start: datetime | None) -> bool:
    """Test whether `source` may have rows at or after the window's `start`."""
    if start and source.last_time:
        return source.last_time >= start
    return not (start and source.day and source.day < start.date())
