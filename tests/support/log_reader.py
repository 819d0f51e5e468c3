"""Writes small log files, and reads them as the jobs do."""

import csv
import io
import json

from pyspark.sql import functions as F

from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.format_detection import detect_log_formats, read_log


def format_csv(rows, **dialect):
    buffer = io.StringIO()
    csv.writer(buffer, **{"lineterminator": "\n", **dialect}).writerows(rows)
    return buffer.getvalue()


def format_json_lines(records):
    return "".join(json.dumps(record) + "\n" for record in records)


def write_logs(directory, files):
    for name, content in files.items():
        (directory / name).parent.mkdir(exist_ok=True)
        (directory / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return [str(directory)]


def read_rows_by_file(spark, logs, *columns, **settings):
    """Return each file's rows, as a rejection reason or as `[user, time, query, *columns]`."""
    expressions = (
        "coalesce(account_id, anonymous_id, session_id, address)",
        "string(time)",
        "raw_query",
        *columns,
    )
    rows_by_file = {}
    rows = read_log(spark, detect_log_formats(logs, InputSettings(**settings)))
    for file, reason, *row in rows.select(
        "file", "parse_error", *map(F.expr, expressions)
    ).collect():
        if reason != "not data":
            rows_by_file.setdefault(file.rpartition("/")[2], []).append(reason or row)
    return rows_by_file
