"""Tests of format detection and parsing, from log files to parsed rows."""

import bz2
import csv
import gzip
import json
from datetime import UTC, datetime

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.errors import UserError
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.format_detection import detect_log_formats
from tests.support import log_reader
from tests.support.log_reader import format_json_lines, read_rows_by_file, write_logs

HEADER = ["user", "time", "query"]
ROWS = [
    ["007", "2024-03-01 10:00:00", 'say "hi", ok; a|b'],
    ["007", "2024-03-01 10:01:00", "null"],
    ["8", "2024-03-01 10:02:00", "苹果 c:\\"],
]
RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def format_csv(rows=(HEADER, *ROWS), **dialect):
    return log_reader.format_csv(rows, **dialect)


def test_read_log_returns_same_rows_for_all_file_formats(spark, tmp_path):
    plain_csv = format_csv()
    chinese_rows = [
        ["日期", "时间", "会话ID", "搜索词"],
        *([*time.split(), user, query] for user, time, query in ROWS),
    ]
    files = {
        "plain.csv": plain_csv,
        "a.csv.gz": gzip.compress(plain_csv.encode()),
        "sub/b.csv.bz2": bz2.compress(plain_csv.encode()),
        "special[1]:.CSV.GZ": gzip.compress(plain_csv.encode()),
        "bom.csv": "\ufeff" + format_csv(lineterminator="\r\n"),
        "utf16.csv": plain_csv.encode("utf-16"),
        "blank_lines.csv": "\n" + plain_csv.replace("\n", "\n\n,,\n") + "user,time,query\n",
        "title.csv": "Searches; March\n\n" + format_csv(delimiter=";", quoting=csv.QUOTE_ALL),
        "raw.tsv": "".join("\t".join(row) + "\n" for row in [["User ID", "TimeStamp", "Q"], *ROWS]),
        "multiline.csv": plain_csv.replace(", ok", ",\nok"),
        "chinese.txt": format_csv(chinese_rows, delimiter="|"),
        "lines.jsonl": format_json_lines(RECORDS),
        "array.json": json.dumps(RECORDS, indent=2),
        "nested.jsonl": format_json_lines(
            {"user": {"id": user}, "@timestamp": time, "q": query} for user, time, query in ROWS
        ),
    }
    logs = write_logs(tmp_path, files | {"README.md": "About", ".hidden": "x", "empty.csv": ""})
    typed_rows = [[user, datetime.fromisoformat(time), query] for user, time, query in ROWS]
    pq.write_table(pa.table(list(zip(*typed_rows, strict=True)), HEADER), tmp_path / "t.parquet")
    workbook = openpyxl.Workbook()
    workbook.active.append(["Notes"])
    sheet = workbook.create_sheet()
    for row in [["Searches"], [], HEADER, *typed_rows[:2], [8, *typed_rows[2][1:]]]:
        sheet.append(row)
    workbook.save(tmp_path / "t.xlsx")

    names = [name.removeprefix("sub/") for name in files] + ["t.parquet", "t.xlsx"]
    assert read_rows_by_file(spark, logs) == dict.fromkeys(names, ROWS)


def test_read_log_does_not_merge_rows_with_stray_quotes(spark, tmp_path):
    queries = ['"open', "plain", 'close"', '"new york" hotels']
    files = {
        "raw.tsv": "user\tquery\ttime\n"
        + "".join(f"u\t{query}\t2024-03-01\n" for query in queries),
        "quotes.csv": 'user,query,time\nu,"27\\", hd",2024-03-01\nu,a,b,2024-03-01\nu\nu,"cut,2024',
    }
    midnight = "2024-03-01 00:00:00"
    assert read_rows_by_file(spark, write_logs(tmp_path, files)) == {
        "raw.tsv": [["u", midnight, query] for query in queries],
        "quotes.csv": [["u", midnight, '27", hd'], *["malformed row"] * 3],
    }


def test_read_log_parses_optional_columns(spark, tmp_path):
    log = "user,cookie,time,query,clicked,results,Area\n"
    log += '-,c1,2024-03-01,a,/p/1,"１,200",north\nu,c1,2024-03-01,b,,0,\n'
    extra_columns = "results.id", "results.clicked", "result_count", "profile.area"
    rows = read_rows_by_file(
        spark, write_logs(tmp_path, {"a.csv": log}), *extra_columns, profile_columns=["area"]
    )["a.csv"]
    assert [[row[0], *row[3:]] for row in rows] == [
        ["c1", ["/p/1"], [True], 1200, "north"],
        ["u", None, None, 0, None],
    ]


def test_read_log_parses_nested_results_and_suggestions(spark, tmp_path):
    record = RECORDS[0] | {
        "results": [
            {"id": 7, "title": "Pie", "clicked": "yes", "dwell_s": "1.5"},
            {"id": "", "title": "", "dwell_s": "invalid"},
        ],
        "suggestions": [{"text": "tart", "clicked": 1}, {"text": ""}],
    }
    logs = write_logs(tmp_path, {"log": format_json_lines([record])})
    (row,) = read_rows_by_file(spark, logs, "results", "suggestions")["log"]
    results, suggestions = ([item.asDict() for item in items] for items in row[3:])
    assert results == [
        {"id": "7", "title": "Pie", "clicked": True, "dwell_s": 1.5, "category": None},
        {"id": None, "title": None, "clicked": False, "dwell_s": None, "category": None},
    ]
    assert suggestions == [{"text": "tart", "clicked": True}, {"text": "", "clicked": False}]


def test_read_log_parses_pandas_parquet_files(spark, tmp_path):
    """pandas writes naive nanosecond timestamps, and floats for integer columns with nulls."""
    for name, hit_count in (("a", 1), ("b", 0.0)):
        time = pa.array([datetime(2024, 3, 1, 9, tzinfo=UTC)]).cast(pa.timestamp("ns"))
        columns = {"user": ["u"], "time": time, "query": [name], "hits": [hit_count]}
        pq.write_table(pa.table(columns), tmp_path / f"{name}.parquet")
    for timezone, hour in (("UTC", 9), ("Asia/Shanghai", 1)):
        assert read_rows_by_file(spark, [str(tmp_path)], "result_count", timezone=timezone) == {
            "a.parquet": [["u", f"2024-03-01 0{hour}:00:00", "a", 1]],
            "b.parquet": [["u", f"2024-03-01 0{hour}:00:00", "b", 0]],
        }


def test_read_log_applies_input_settings_except_to_event_logs(spark, tmp_path):
    event = {"user": " 007", "time": "2024-03-01T10:00:00.000001Z", "query": "梨"}
    files = {
        "site.csv": format_csv(ROWS).encode("gbk"),
        "service.jsonl": json.dumps(event, ensure_ascii=False) + '\n{"user": "to',
    }
    assert read_rows_by_file(
        spark, write_logs(tmp_path, files), user=1, time=2, query=3, encoding="gbk"
    ) == {
        "site.csv": ROWS,
        "service.jsonl": [[" 007", "2024-03-01 10:00:00.000001", "梨"], "malformed row"],
    }


def test_read_log_parses_aol_and_sogou_formats(spark, tmp_path):
    files = {
        "aol": "AnonID\tQuery\tQueryTime\tItemRank\tClickURL\n"
        "1\tpie\t2006-03-01 07:00:00\t2\thttp://a.example\n1\ttart\t2006-03-01 07:01:00\n",
        "2011": "20111230000005\tab12\t苹果\t1\t1\thttp://b.example/\n",
        "2008": "00:00:07\t0042\t[苹果+手机]\t8 3\tc.example\n"
        "00:00:09\t42\t[c+++教程]\t1\t1\td.example\n".encode("gbk"),
    }
    logs = write_logs(tmp_path, files)
    assert [group.log_format for group in detect_log_formats(logs, InputSettings())] == [
        "sogou-2008",
        "sogou-2011",
        "aol",
    ]
    assert read_rows_by_file(spark, logs, "results.id") == {
        "aol": [
            ["1", "2006-03-01 07:00:00", "pie", ["http://a.example"]],
            ["1", "2006-03-01 07:01:00", "tart", None],
        ],
        "2011": [["ab12", "2011-12-30 00:00:05", "苹果", ["http://b.example/"]]],
        "2008": [
            ["0042", "2000-01-01 00:00:07", "苹果 手机", ["c.example"]],
            ["42", "2000-01-01 00:00:09", "c++ 教程", ["d.example"]],
        ],
    }


def test_read_log_joins_ubi_events_to_queries_across_files(spark, tmp_path):
    def build_query(query_id, hit_ids, **fields):
        common_fields = {
            "client_id": "c",
            "timestamp": "2024-03-01T10:00:00+0000",
            "user_query": "tv",
        }
        return common_fields | {"query_id": query_id, "query_response_hit_ids": hit_ids} | fields

    def build_event(action, query_id="q1"):
        common_fields = {
            "client_id": "c",
            "user_id": "",
            "timestamp": 1709287260000,
            "query_id": query_id,
        }
        return common_fields | {
            "action_name": action,
            "event_attributes": {"object": {"object_id": 7}},
        }

    queries = [
        {"index": {"_index": "ubi_queries"}},
        build_query("q1", ["6", "7"]),
        build_query("q2", []),
    ]
    queries.append(build_query("q3", [], query='{"size": 0}'))
    events = [
        *map(build_event, ["impression", "click", "add_to_cart", "sort"]),
        build_event("click", "unknown"),
    ]
    logs = write_logs(
        tmp_path, {"queries": format_json_lines(queries), "events": format_json_lines(events)}
    )
    rows = read_rows_by_file(
        spark, logs, "results.id", "results.clicked", "result_count", "converted"
    )
    search = ["c", "2024-03-01 10:00:00", "tv"]
    assert sorted(rows["queries"], key=str) == [
        [*search, ["6", "7"], [False, False], None, None],
        [*search, [], [], 0, None],
        [*search, [], [], None, None],
    ]
    assert sorted(rows["events"], key=str) == [
        [*search, ["7"], [False], None, False],
        [*search, ["7"], [True], None, False],
        [*search, ["7"], [True], None, True],
        *["not a search"] * 2,
    ]


@pytest.mark.parametrize(
    "fields",
    [{"user_query": "tv", "application": "shop"}, {"action_name": "click", "user_query": "tv"}],
    ids=["query", "event"],
)
def test_detect_log_formats_recognizes_ubi_without_client_id(tmp_path, fields):
    record = {"query_id": "q", "user_id": "u", "timestamp": "2024-03-01T10:00:00Z"} | fields
    logs = write_logs(tmp_path, {"log.json": format_json_lines([record])})
    assert [group.log_format for group in detect_log_formats(logs, InputSettings())] == ["ubi"]


def test_read_log_reads_ga4_search_term_of_any_value_type(spark, tmp_path):
    def build_event(name, **value):
        params = [{"key": "page", "value": {"string_value": "/"}}]
        params.append({"key": "search_term", "value": value})
        common_fields = {"event_timestamp": "1709287200000000", "user_pseudo_id": "12.340"}
        return common_fields | {"event_name": name, "event_params": params}

    events = [
        build_event("search", string_value="tv"),
        build_event("view_search_results", int_value=4090),
        build_event("search", double_value=5.1),
        build_event("search", string_value="tv+stand"),
        build_event("search", string_value="%E7%94%B5%E8%A7%86+4k"),
        build_event("search", string_value="(not set)"),
        build_event("page_view", string_value="tv"),
    ]
    assert read_rows_by_file(spark, write_logs(tmp_path, {"ga4": format_json_lines(events)}))[
        "ga4"
    ] == [
        *(
            ["12.340", "2024-03-01 10:00:00", term]
            for term in ("tv", "4090", "5.1", "tv stand", "电视 4k")
        ),
        *["not a search"] * 2,
    ]


def format_access_line(target, login="-", status=200):
    return (
        f'192.0.2.1 - {login} [01/Mar/2024:18:00:00 +0800] "GET {target} HTTP/1.1" {status} 5 '
        '"http://shop.example/search?q=referrer" "Mozilla/5.0"\n'
    )


def test_read_log_decodes_access_log_searches_and_rejects_other_lines(spark, tmp_path):
    log = format_access_line("/search?page=2&q=c%2B%2B+100%") + format_access_line(
        r"/?q=%E8%8B%B9\xE6\x9E\x9C", "jo"
    )
    log += (
        format_access_line("/about")
        + format_access_line("/suggest?q=c")
        + format_access_line("/?q=x", status=404)
        + "invalid\n"
    )
    assert read_rows_by_file(spark, write_logs(tmp_path, {"access.log": log}))["access.log"] == [
        ["192.0.2.1", "2024-03-01 10:00:00", "c++ 100%"],
        ["192.0.2.1", "2024-03-01 10:00:00", "苹果"],
        *["not a search"] * 3,
        "malformed row",
    ]


@pytest.mark.parametrize(
    ("content", "settings", "message"),
    [
        ("", {}, "is empty"),
        (format_csv(ROWS), {}, "no header.*input.user, input.time and input.query"),
        ("user,time,words\n", {}, "no query column.*'words'.*input.query"),
        ("user,time,query,keyword\n", {}, "'query'.*'keyword'.*input.query"),
        ("user,time,time,query\n", {}, "column 2.*column 3.*input.time"),
        (format_csv(), {"query": "missing"}, "input.query is 'missing'"),
        (format_csv(), {"query": "9"}, "input.query is '9'"),
        (format_csv(), {"layout": "missing"}, "input.layout must be one of"),
        (format_csv([HEADER, *ROWS * 2]).encode("gbk"), {}, "input.encoding"),
        ("用户,时间,查询\n".encode("gbk"), {}, "input.encoding"),
        (gzip.compress(format_csv().encode()), {}, "not text"),
        (b"PK\x03\x04 broken", {}, "corrupt"),
        (
            format_access_line("/?q=a") + format_access_line("/?keyword=b"),
            {},
            "keyword and q.*input.query",
        ),
    ],
)
def test_detect_log_formats_rejects_invalid_or_ambiguous_input(
    tmp_path, content, settings, message
):
    with pytest.raises(UserError, match=message):
        detect_log_formats(write_logs(tmp_path, {"log": content}), InputSettings(**settings))


def test_detect_log_formats_expands_globs_and_deduplicates_files(tmp_path):
    write_logs(tmp_path, dict.fromkeys(["a.csv", "sub/b.csv", "c.txt"], format_csv()))
    (group,) = detect_log_formats(
        [f"{tmp_path}/**/*.csv", f"{tmp_path}/sub/../a.csv"], InputSettings()
    )
    assert [file.location for file in group.files] == [f"{tmp_path}/a.csv", f"{tmp_path}/sub/b.csv"]
    with pytest.raises(UserError, match="no file or directory"):
        detect_log_formats([f"{tmp_path}/*.gz"], InputSettings())


def test_read_log_disambiguates_click_columns_and_placeholder_ids(spark, tmp_path):
    time = "2024-03-01 10:00:00"
    files = {
        "page.csv": f"user,time,q,url\n7,{time},a,/search?q=a\n",
        "rank.csv": f"user,time,q,rank,url,dwell (ms)\n7,{time},a,1,/pie,1500\n",
        "named.csv": f"user,time,q,sku,x,y,z\n7,{time},a,1,Pie,no,5\n",
        "guests.csv": f"user,session,time,q\n7,1,{time},a\n0,7,{time},a\n,s7,{time},a\n",
        "ga4.json": format_json_lines(
            [{"event_name": "search", "event_params": [], "user_pseudo_id": "p", "user_id": "u"}]
        ),
    }
    logs = write_logs(tmp_path, files)
    rows = read_rows_by_file(spark, logs, "get(results, 0).id", "get(results, 0).dwell_s")
    assert (rows["page.csv"][0][3:], rows["rank.csv"][0][3:]) == ([None, None], ["/pie", 1.5])
    assert [row[0] for row in rows["guests.csv"] + rows["ga4.json"]] == ["7", "7", "s7", "u"]
    column_settings = {"title": "x", "clicked": "y", "dwell": "z"}
    result_fields = (f"get(results, 0).{field}" for field in ("title", "clicked", "dwell_s"))
    rows = read_rows_by_file(
        spark, [str(tmp_path / "named.csv")], *result_fields, **column_settings
    )
    assert rows["named.csv"][0][3:] == ["Pie", False, 5]


def test_read_log_stores_each_id_type_in_separate_column(spark, tmp_path):
    time = "2024-03-01T10:00:00Z"
    ubi_query = {"user_query": "a", "query_id": "q", "timestamp": time, "application": "shop"}
    ubi_click = {"action_name": "click", "query_id": "q", "user_id": "u", "client_id": "c"}
    ubi_click["event_attributes"] = {"position": {"ordinal": {"index": 4}}}
    files = {
        "all.csv": f"user,cookie,session,ip,time,q\n1042.0,2,3,192.0.2.1,{time},a\n",
        "session.csv": f"session_id,time,q\n1042,{time},a\n",
        "visitor.csv": f"user,visitor_id,time,q\nAnonymousUser,1042,{time},a\n",
        "events.jsonl": format_json_lines(
            [{"anonymous_id": "c", "session_id": "s", "time": time, "query": "a"}]
        ),
        "ga4.json": format_json_lines(
            [{"event_name": "search", "event_params": [], "user_pseudo_id": "p", "user_id": "u"}]
        ),
        "ubi-query.json": format_json_lines([ubi_query]),
        "ubi-event.json": format_json_lines([ubi_click]),
        "access.log": format_access_line("/?q=a", "john smith"),
    }
    logs = write_logs(tmp_path, files)
    columns = {"user": [12345678.0], "time": [time], "query": ["a"]}
    pq.write_table(pa.table(columns), tmp_path / "float.parquet")
    rows = read_rows_by_file(
        spark, logs, "account_id", "anonymous_id", "session_id", "address", "rank"
    )
    assert {name: file_rows[0][3:] for name, file_rows in rows.items()} == {
        "all.csv": ["1042", "2", "3", "192.0.2.1", None],
        "session.csv": [None, None, "1042", None, None],
        "visitor.csv": [None, "1042", None, None, None],
        "events.jsonl": [None, "c", "s", None, None],
        "ga4.json": ["u", "p", None, None, None],
        "ubi-query.json": ["u", "c", None, None, None],
        "ubi-event.json": ["u", "c", None, None, 4],
        "access.log": [None, None, None, "192.0.2.1", None],
        "float.parquet": ["12345678", None, None, None, None],
    }


def test_read_log_uses_access_log_login_as_account_when_configured(spark, tmp_path):
    log = (
        format_access_line("/?q=a", "john smith")
        + "shop.example:443 "
        + format_access_line("/?q=a", "jane [x] smith")
    )
    rows = read_rows_by_file(
        spark, write_logs(tmp_path, {"log": log}), "address", user="remote_user"
    )["log"]
    assert [(row[0], row[3]) for row in rows] == [
        ("john smith", "192.0.2.1"),
        ("jane [x] smith", "192.0.2.1"),
    ]


def test_detect_log_formats_ignores_outliers_from_single_client(tmp_path):
    requests = [
        format_access_line("/?s=a").replace("192.0.2.1", f"192.0.2.{host}") for host in range(5)
    ]
    event = {"user": "u", "time": "2024-03-01T10:00:00Z", "query": "a", "request_id": "\ufffd"}
    files = {
        "access.log": "".join(requests) + format_access_line("/?q=a&keyword=b&term=c") * 50,
        "events.jsonl": (json.dumps(event, ensure_ascii=False) + "\n") * 5,
    }
    access_log, events = detect_log_formats(write_logs(tmp_path, files), InputSettings())
    assert (access_log.parser.columns["query"], events.log_format) == ("request?s", "events")


def test_scope_and_category_are_read_by_their_usual_names(spark, tmp_path):
    rows = [
        [*ROWS[0], scope, "sku-1", category]
        for scope, category in ((" NA ", "Tents"), ("0", "NULL"), ("", ""), ("x" * 257, "-"))
    ]
    logs = write_logs(
        tmp_path, {"a.csv": format_csv([[*HEADER, "Store", "sku", "category"], *rows])}
    )
    parsed_rows = read_rows_by_file(spark, logs, "scope", "results[0].category")["a.csv"]
    assert [row[3:] for row in parsed_rows] == [["NA", "Tents"], ["0", None], *[[None, None]] * 2]


def test_input_scope_names_a_column_or_a_parameter_in_each_format(spark, tmp_path):
    parameters = {"search_term": "tent", "site": "uk"}
    ga4_event = {
        "event_name": "search",
        "event_params": [{"key": k, "value": {"string_value": v}} for k, v in parameters.items()],
    }
    ubi_query = {"query_id": "1", "user_query": "tent", "query_attributes": {"site": "uk"}}
    files = {
        "table.csv": format_csv([[*HEADER, "locale", "site"], [*ROWS[0], "en", "uk"]]),
        "ga4.jsonl": format_json_lines([ga4_event]),
        "ubi.jsonl": format_json_lines([ubi_query]),
        "access.log": '192.0.2.1 - - [01/Mar/2024:10:00:00 +0000] "GET /?site=u%6B&q=a" 200 1',
        "events.jsonl": format_json_lines(
            [RECORDS[0] | {"time": "2024-03-01T10:00:00Z", "scope": "uk"}]
        ),
    }
    rows_by_file = read_rows_by_file(spark, write_logs(tmp_path, files), "scope", scope="site")
    assert {name: rows[0][-1] for name, rows in rows_by_file.items()} == dict.fromkeys(files, "uk")
