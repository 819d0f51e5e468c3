"""The Google Analytics 4 export to BigQuery, as JSON or Parquet."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers import scan, urls
from fmn_pipelines.readers.base_parser import (
    NULL_MARKERS,
    LogParser,
    build_json_rejection_reason,
    conform_to_schema,
    describe_id_fields,
    map_id_fields,
    nullify_placeholder,
    parse_id,
)
from fmn_pipelines.readers.file_sample import FileSample
from fmn_pipelines.readers.files import LogFile
from fmn_pipelines.readers.timestamps import TimestampParser
from fmn_pipelines.rejection_reasons import NOT_A_SEARCH

_PARAMETER_VALUE_TYPE = (
    "struct<string_value: string, int_value: string, double_value: string, float_value: string>"
)
_FIELD_TYPES = {
    **dict.fromkeys(["event_name", "event_timestamp", "user_pseudo_id", "user_id"], "string"),
    "event_params": f"array<struct<key: string, value: {_PARAMETER_VALUE_TYPE}>>",
    "device": "struct<category: string>",
    "geo": "struct<country: string>",
}


@dataclass(frozen=True, kw_only=True)
class Ga4Parser(LogParser):
    """Parses GA4 events, with the query in the event parameter `search_term`."""

    id_fields: tuple[tuple[str, str], ...]
    """The result of `map_id_fields`."""
    scope_parameter: str
    has_plus_spaces: bool
    """GA4 copies the term from the page's URL, and may leave it encoded."""

    @property
    def columns(self) -> dict[str, str]:
        return describe_id_fields(self.id_fields) | {
            "time": "event_timestamp",
            "query": "search_term",
        }

    def parse_files(self, spark: SparkSession, files: Sequence[LogFile]) -> DataFrame:
        """Parse `files`. Only `search` and `view_search_results` events are searches."""
        event = F.col("fields")
        is_search = F.coalesce(event.event_name, F.lit("")).isin("search", "view_search_results")
        records, term = scan.read_records(spark, files, _FIELD_TYPES), F.col("term")
        return conform_to_schema(
            records.withColumn("term", _get_parameter(event, "search_term")),
            parse_error=build_json_rejection_reason().when(
                ~is_search | term.isin(*NULL_MARKERS), NOT_A_SEARCH
            ),
            **{column: parse_id(event[field]) for column, field in self.id_fields},
            written_time=event.event_timestamp,
            raw_query=urls.decode_if_encoded(term, "utf-8", self.has_plus_spaces),
            scope=_get_parameter(event, self.scope_parameter),
            profile=F.create_map(
                F.lit("device"),
                event.device.category,
                F.lit("country"),
                nullify_placeholder(event.geo.country),
            ),
        )


def _get_parameter(event: Column, name: str) -> Column:
    """Return the parameter `name` of `event` as text. GA4 stores a number in a numeric field."""
    value = F.get(F.filter(event.event_params, lambda parameter: parameter.key == name), 0).value
    decimal_text = F.regexp_replace(F.coalesce(value.double_value, value.float_value), r"\.0$", "")
    return F.coalesce(value.string_value, value.int_value, decimal_text)


def matches(sample: FileSample) -> bool:
    """Test whether any record of `sample` is a GA4 event."""
    return any({"event_name", "event_params"} <= record.keys() for record in sample.records)


def reading(sample: FileSample, settings: InputSettings) -> Ga4Parser:
    """Create the parser. `settings.user` may select `user_pseudo_id` as the account id."""
    return Ga4Parser(
        timestamp_parser=TimestampParser(),
        id_fields=map_id_fields(settings.user, "user_pseudo_id"),
        scope_parameter=settings.scope or "scope",
        has_plus_spaces=urls.has_plus_for_spaces(_list_search_terms(sample)),
    )


def _list_search_terms(sample: FileSample) -> list[str]:
    terms = []
    for record in sample.records:
        parameters = record.get("event_params")
        for parameter in parameters if isinstance(parameters, list) else ():
            match parameter:
                case {"key": "search_term", "value": {"string_value": str(term)}}:
                    terms.append(term)
    return terms
