"""OpenSearch User Behavior Insights: queries and events, plain or bulk, in one file or many."""

from collections.abc import Sequence
from dataclasses import dataclass

from pyspark.sql import DataFrame, SparkSession
from pyspark.sql import functions as F

from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers import scan
from fmn_pipelines.readers.base_parser import (
    LogParser,
    build_json_rejection_reason,
    build_result,
    conform_to_schema,
    describe_id_fields,
    map_id_fields,
    nullify_placeholder,
    parse_id,
)
from fmn_pipelines.readers.file_sample import FileSample
from fmn_pipelines.readers.files import LogFile
from fmn_pipelines.readers.timestamps import TimestampParser
from fmn_pipelines.rejection_reasons import NOT_A_SEARCH, NOT_DATA
from fmn_pipelines.spark.id_columns import normalize_id_column

_FIELD_NAMES = (
    "index create action_name query_id client_id user_id session_id user_query timestamp query "
    "query_response_hit_ids query_response_object_ids event_attributes application query_attributes"
)
# Any of these keys distinguishes a UBI record from a table row. All are optional in UBI 1.3.
_EVENT_KEYS = {"client_id", "query_id", "event_attributes"}
_QUERY_KEYS = {"client_id", "application", "query_attributes", "object_id_field"}
_QUERY_KEYS |= {"query_response_id", "query_response_hit_ids", "query_response_object_ids"}
_CLICK_ACTIONS = ["click", "item_click", "click_through", "product_click", "result_click"]
_CONVERSION_ACTIONS = ["add_to_cart", "purchase"]


@dataclass(frozen=True, kw_only=True)
class UbiParser(LogParser):
    """Parses UBI query records and event records, which may be in different files."""

    id_fields: tuple[tuple[str, str], ...]
    """The result of `map_id_fields`."""
    scope_field: str
    """`application`, or a key of `query_attributes`."""

    @property
    def columns(self) -> dict[str, str]:
        return describe_id_fields(self.id_fields) | {
            "time": "timestamp",
            "query": "user_query",
            "click": "events, joined by query_id",
        }

    @property
    def is_independent(self) -> bool:
        return False

    def parse_files(self, spark: SparkSession, files: Sequence[LogFile]) -> DataFrame:
        """Parse the query and event records in `files`, joined by `query_id`.

        An event gets the ids, time and query of its search, so sessionize later merges the two.
        """
        record, action = F.col("fields"), F.lower("fields.action_name")
        is_event = action.isNotNull()
        ids = {
            column: normalize_id_column(parse_id(record[field]))
            for column, field in (*self.id_fields, ("session_id", "session_id"))
        }
        field_types = dict.fromkeys(_FIELD_NAMES.split(), "string")
        records = scan.read_records(spark, files, field_types).withColumns(
            {
                "query_id": nullify_placeholder(record.query_id),
                "record_search": F.struct(
                    record.timestamp.alias("time"), record.user_query.alias("query")
                ),
                "raw_time": record.timestamp,
                **ids,
            }
        )
        # Without a query record, the search comes from the earliest event that has `user_query`.
        timestamp = self.timestamp_parser.parse_column(F.col("raw_time"))
        sort_key = F.struct(is_event, timestamp, "record_search")
        first_record = F.min(F.when(record.user_query.isNotNull(), sort_key))
        searches = (
            records.where(F.col("query_id").isNotNull())
            .groupBy("query_id")
            .agg(
                first_record["record_search"].alias("first_search"),
                # A query record often lacks the ids that its events have.
                *(
                    F.when(F.min(column) == F.max(column), F.min(column)).alias(f"common_{column}")
                    for column in ids
                ),
            )
        )
        search = F.when(is_event, F.coalesce("first_search", "record_search")).otherwise(
            F.col("record_search")
        )
        hit_ids = F.from_json(
            F.coalesce(record.query_response_hit_ids, record.query_response_object_ids),
            "array<string>",
        )
        object_id, title, ordinal, legacy_ordinal = (
            F.get_json_object(record.event_attributes, f"$.{path}")
            for path in (
                *("object.object_id", "object.description"),
                *("position.ordinal", "position.ordinal.index"),  # the second in UBI 1.0 to 1.2
            )
        )
        is_click = action.isin(*_CLICK_ACTIONS, *_CONVERSION_ACTIONS)
        event_results = F.array(build_result(id=object_id, title=title, clicked=is_click))
        query_results = F.transform(
            hit_ids, lambda hit_id: build_result(id=hit_id, clicked=F.lit(False))
        )
        # A facet-only request has `size` 0, so its empty hit list does not mean zero results.
        is_facet_only = F.coalesce(F.get_json_object(record.query, "$.size") == "0", F.lit(False))
        scope = record.application
        if self.scope_field != "application":
            attributes = F.from_json(record.query_attributes, "map<string, string>")
            scope = F.try_element_at(attributes, F.lit(self.scope_field))
        is_bulk_action_line = F.coalesce(record["index"], record.create).startswith("{")
        return conform_to_schema(
            records.join(searches, "query_id", "left"),
            parse_error=build_json_rejection_reason()
            .when(is_bulk_action_line, NOT_DATA)
            .when(~is_click & (action != "impression"), NOT_A_SEARCH)
            .when(is_event & search.query.isNull(), NOT_A_SEARCH),
            **{column: F.coalesce(column, f"common_{column}") for column in ids},
            written_time=search.time,
            raw_query=search.query,
            scope=scope,
            results=F.when(is_event, event_results).otherwise(query_results),
            rank=F.coalesce(legacy_ordinal, ordinal).try_cast("int"),
            result_count=F.when((F.size(hit_ids) == 0) & ~is_facet_only, 0),
            converted=action.isin(*_CONVERSION_ACTIONS),
        )


def matches(sample: FileSample) -> bool:
    """Test whether any record of `sample` is a UBI event or query."""
    return any(
        ("action_name" in record and not _EVENT_KEYS.isdisjoint(record))
        or ({"user_query", "query_id"} <= record.keys() and not _QUERY_KEYS.isdisjoint(record))
        for record in sample.records
    )


def reading(sample: FileSample, settings: InputSettings) -> UbiParser:
    """Create the parser. `settings.user` may select `client_id` as the account id."""
    return UbiParser(
        timestamp_parser=TimestampParser(settings.timezone),
        id_fields=map_id_fields(settings.user, "client_id"),
        scope_field=settings.scope or "scope",
    )
