"""Converts the string cells of a table to flags, numbers, results and profiles."""

import pyarrow as pa
from pyspark.sql import Column
from pyspark.sql import functions as F

from fmn_pipelines.readers.base_parser import (
    PROFILE_TYPE,
    RESULTS_TYPE,
    build_result,
    build_struct,
    nullify_placeholder,
    to_spark_type,
)
from fmn_schemas.sessions import RESULT, SHOWN_SUGGESTION

_FLAG_PATTERN = r"(?i)^(true|false|yes|no|[tfyn是否]|\d?\d?(\.0)?)$"


def parse_boolean(cell: Column) -> Column:
    """Parse `cell` as a flag or a count. Anything else is false."""
    is_true_literal = F.lower(F.trim(cell)).isin("true", "t", "yes", "y", "是")
    return F.coalesce(is_true_literal | (parse_count(cell) > 0), F.lit(False))


def parse_count(cell: Column) -> Column:
    """Parse `cell` as a non-negative integer, with full-width digits or thousands separators."""
    cell = _narrow_digits(cell)
    integer_part = F.regexp_extract(cell, r"^\s*(\d+(?:[,.'\h]\d{3})*)(?:[.,]\d+)?\s*$", 1)
    number = F.when(integer_part == "", cell).otherwise(F.regexp_replace(integer_part, r"\D", ""))
    count = number.try_cast("double").try_cast("long")
    return F.when(count >= 0, count)


def parse_duration(cell: Column, has_decimal_comma: bool = False) -> Column:
    """Parse `cell` as a number, such as `12,5` or `12.5 s`, or as `[hours:]minutes:seconds`.

    A comma before three digits separates thousands, unless `has_decimal_comma`.
    """
    thousands_pattern = r"[.'\h](?=\d{3}.*,)" if has_decimal_comma else r"(?<!^0),(?=\d{3}(?!\d))"
    unit_pattern = r"(?<=\d)\h*(?:s|secs?|seconds?|秒)\h*$"
    number = F.translate(
        F.regexp_replace(_narrow_digits(cell), f"{thousands_pattern}|{unit_pattern}", ""), ",", "."
    )
    return F.aggregate(
        F.split(number, ":"), F.lit(0.0), lambda total, part: 60 * total + part.try_cast("double")
    )


def _narrow_digits(cell: Column) -> Column:
    return F.translate(cell, "０１２３４５６７８９，．", "0123456789,.")


def _parse_json_array(cell: Column, struct_type: pa.StructType) -> Column:
    """Parse `cell` as an array of objects with the fields of `struct_type`, all as strings."""
    raw_struct_type = pa.struct(dict.fromkeys(struct_type.names, pa.string()))
    return F.from_json(cell, to_spark_type(pa.list_(raw_struct_type)))


def _extract_fields(raw_struct: Column, struct_type: pa.StructType) -> dict[str, Column]:
    """Return the fields of an element of `_parse_json_array`, with flags and durations parsed."""
    converters = {"clicked": parse_boolean, "dwell_s": parse_duration}
    return {
        name: converters[name](raw_struct[name]) if name in converters else raw_struct[name]
        for name in struct_type.names
    }


def parse_results(cells: dict[str, Column], has_decimal_comma: bool) -> Column:
    """Return the JSON array in the `results` cell, or else the single result in the click cells."""
    alternatives = []
    if "results" in cells:
        raw_results = _parse_json_array(cells["results"], RESULT)
        alternatives.append(
            F.transform(raw_results, lambda item: build_result(**_extract_fields(item, RESULT)))
        )
    if "click" in cells or "clicked" in cells:
        alternatives.append(_parse_single_result(cells, has_decimal_comma))
    return F.coalesce(*alternatives, F.lit(None).cast(RESULTS_TYPE))


def _parse_single_result(cells: dict[str, Column], has_decimal_comma: bool) -> Column:
    """Return a one-element array of results, or null if `cells` have no result id."""
    # A column named `clicked` may hold either a flag or the id of the clicked result.
    clicked_cell = cells.get("clicked", F.lit("yes"))
    is_id = ~F.trim(clicked_cell).rlike(_FLAG_PATTERN)
    has_clicked_id = is_id & nullify_placeholder(clicked_cell).isNotNull()
    values = {
        "id": nullify_placeholder(cells.get("click", F.when(is_id, clicked_cell))),
        "title": nullify_placeholder(cells.get("title", F.lit(""))),
        "clicked": parse_boolean(clicked_cell) | F.coalesce(has_clicked_id, F.lit(False)),
    }
    if "category" in cells:
        values["category"] = cells["category"]
    if "dwell" in cells:
        values["dwell_s"] = parse_duration(cells["dwell"], has_decimal_comma)
    elif "dwell_ms" in cells:
        values["dwell_s"] = parse_duration(cells["dwell_ms"], has_decimal_comma) / 1000
    return F.when(values["id"].isNotNull(), F.array(build_result(**values)))


def parse_suggestions(cell: Column) -> Column:
    """Parse `cell` as a JSON array of shown suggestions."""
    return F.transform(
        _parse_json_array(cell, SHOWN_SUGGESTION),
        lambda item: build_struct(SHOWN_SUGGESTION, **_extract_fields(item, SHOWN_SUGGESTION)),
    )


def parse_profile(cells: dict[str, Column]) -> Column:
    """Return a map of the `profile.NAME` cells, or else the JSON object in the `profile` cell."""
    keys_and_values: list[Column] = []
    for role, cell in cells.items():
        if role.startswith("profile."):
            keys_and_values += [F.lit(role.removeprefix("profile.")), nullify_placeholder(cell)]
    if keys_and_values:
        return F.create_map(*keys_and_values)
    return F.from_json(cells.get("profile", F.lit(None).cast("string")), PROFILE_TYPE)
