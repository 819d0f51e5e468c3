"""Tests of logs whose query is in a URL or a nested field, and of values that invite misreading."""

import json

import pytest

from fmn.errors import UserError
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.client_addresses import count_proxies, split_addresses
from fmn_pipelines.readers.format_detection import detect_log_formats
from tests.support.log_reader import format_csv, format_json_lines, read_rows_by_file, write_logs

CLIENT, TIME, QUERY = "203.0.113.5", "2024-03-01 10:00:00", "c# 教程 100%"
ENCODED_QUERY = "c%23+%E6%95%99%E7%A8%8B+100%25"
EPOCH_SECONDS = 1709287200
NOT_A_SEARCH = "not a search"
# A search, then an autocomplete request, a failed search and a page view.
REQUESTS = [
    ("/find", f"page=2&q={ENCODED_QUERY}", 200),
    ("/suggest", "q=c", 200),
    ("/find", "q=c", 503),
    ("/about", "", 200),
]


def format_requests(template, header=""):
    """Return a line of `template` for each of `REQUESTS`, with its placeholders replaced."""
    lines = []
    for path, query_string, status in REQUESTS:
        values = {
            "<url>": f"{path}?{query_string}".rstrip("?"),
            "<path>": path,
            "<args>": query_string or "-",
            "<escaped args>": query_string.replace("%", "%25") or "-",
            "<status>": str(status),
            "<client>": CLIENT,
        }
        line = template if isinstance(template, str) else json.dumps(template)
        for placeholder, value in values.items():
            line = line.replace(placeholder, value)
        lines.append(f"{line}\n")
    return header + "".join(lines)


def detect_parser(directory, content, **settings):
    [group] = detect_log_formats(write_logs(directory, {"log": content}), InputSettings(**settings))
    return group.parser


@pytest.mark.integration
def test_read_log_returns_same_rows_for_all_request_log_formats(spark, tmp_path):
    caddy_headers = {"User-Agent": ["Agent"], "Cookie": ["REDACTED"], "X-Forwarded-For": [CLIENT]}
    files = {
        "nginx-proxied": format_requests(
            '10.0.0.2 - - [01/Mar/2024:10:00:00 +0000] "GET <url> HTTP/1.1" <status> 5 "-" "Agent" '
            '"<client>"'
        ),
        "aws-application": format_requests(
            "h2 2024-03-01T10:00:00.000000Z app/a/1 <client>:5000 10.0.0.1:80 0.0 0.1 0.0 <status> "
            '<status> 3 4 "GET https://a.example:443<url> HTTP/2.0" "Agent" cipher TLSv1.2 arn "-"'
        ),
        "cloudfront": format_requests(
            "2024-03-01\t10:00:00\t<client>\t<path>\t<status>\tAgent\t<escaped args>\t-",
            "#Version: 1.0\n#Fields: date time c-ip cs-uri-stem sc-status cs(User-Agent) "
            "cs-uri-query x-forwarded-for\n",
        ),
        "iis": format_requests(
            "2024-03-01 10:00:00 10.0.0.1 <path> <args> - 10.0.0.2 Agent <status> 15 <client>:5000",
            "#Software: Microsoft Internet Information Services 10.0\n#Fields: date time s-ip "
            "cs-uri-stem cs-uri-query cs-username c-ip cs(User-Agent) sc-status time-taken "
            "X-Forwarded-For\n",
        ),
        "caddy": format_requests(
            {
                "ts": EPOCH_SECONDS + 0.0,
                "request": {"remote_ip": "10.0.0.2", "uri": "<url>", "headers": caddy_headers},
                "user_id": "",
                "status": "<status>",
                "resp_headers": {"Date": ["Fri, 01 Mar 2024 10:00:00 GMT"]},
            }
        ),
        "alibaba-sls": format_requests(
            {
                "__time__": EPOCH_SECONDS + 3,
                "time": "2024-03-01T18:00:00+08:00",
                "request_time": "0.003",
                "client_ip": "<client>",
                "request_uri": "<url>",
                "status": "<status>",
                "http_user_agent": "Agent",
            }
        ),
        "page-views.csv": format_requests(
            f"<client>,{TIME},https://a.example<url>#top,<status>,Agent",
            "ip,time,page_location,status,user_agent\n",
        ),
    }
    expected_rows = [[CLIENT, TIME, QUERY, "Agent"], *[NOT_A_SEARCH] * 3]
    rows_by_file = read_rows_by_file(spark, write_logs(tmp_path, files), "agent")
    assert rows_by_file == dict.fromkeys(files, expected_rows)


@pytest.mark.integration
def test_read_log_reads_solr_log_with_user_parameter(spark, tmp_path):
    prefix = f"{TIME}.000 INFO  (qtp1-20) [c:shop s:shard1 x:shop_n1] "
    request = f"{prefix}o.a.s.c.S.Request webapp=/solr path=/select params="
    lines = [
        f"{prefix}o.a.s.c.SolrCore Registered new searcher",
        f"{request}{{q=c#+教程+100%25&uid=u1&distrib=false&isShard=true}} hits=3 status=0 QTime=1",
        f"{request}{{q=c#+教程+100%25&uid=u1&wt=json}} rid=a-1 hits=7 status=0 QTime=4",
        f"{request}{{q=title:(&uid=u1}} status=400 QTime=1",
        "\tat org.apache.solr.handler.RequestHandlerBase.handleRequest(Unknown Source)",
    ]
    logs = write_logs(tmp_path, {"solr.log": "\n".join(lines)})
    assert read_rows_by_file(spark, logs, "result_count", user="params?uid")["solr.log"] == [
        *[NOT_A_SEARCH] * 2,
        ["u1", TIME, QUERY, 7],
        *[NOT_A_SEARCH] * 2,
    ]
    with pytest.raises(UserError, match=r"no user column.*COLUMN\?NAME"):
        detect_log_formats(logs, InputSettings())


@pytest.mark.integration
def test_read_log_reads_snowplow_enriched_events(spark, tmp_path):
    def format_event(payload):
        cells = {6: "unstruct", 13: "u1", 14: CLIENT, 16: "cookie", 59: payload, 125: f"{TIME}.000"}
        return "\t".join(cells.get(number, "") for number in range(1, 132)) + "\n"

    search = {
        "schema": "iglu:com.snowplowanalytics.snowplow/site_search/jsonschema/1-0-0",
        "data": {"terms": ['27"', "monitor"], "totalResults": 7},
    }
    envelope = {"schema": "iglu:com.snowplowanalytics.snowplow/unstruct_event/jsonschema/1-0-0"}
    files = {
        "page-view": format_event(""),
        "search": format_event(json.dumps(envelope | {"data": search})),
    }
    settings = {"user": 13, "address": 14, "anonymous_id": 16, "agent": 78, "time": 125}
    settings |= {"query": "59.data.data.terms", "result_count": "59.data.data.totalResults"}
    assert read_rows_by_file(spark, write_logs(tmp_path, files), "result_count", **settings) == {
        "page-view": [NOT_A_SEARCH],
        "search": [["u1", TIME, '27" monitor', 7]],
    }


@pytest.mark.integration
def test_read_log_reads_each_action_of_matomo_visits(spark, tmp_path):
    times = {"serverTimePretty": "Mar 1, 2024 11:00:00", "timestamp": EPOCH_SECONDS + 3600}
    actions = [
        {"type": "action", "url": "https://a.example/", **times},
        {"type": "search", "siteSearchKeyword": QUERY, "siteSearchCount": "7", **times},
    ]
    visit = {"idVisit": "1", "visitIp": "203.0.0.0", "visitorId": "ab12", "userId": None}
    visits = [visit | {"actionDetails": actions}, visit | {"actionDetails": []}]
    logs = write_logs(tmp_path, {"visits.json": json.dumps(visits)})
    settings = {
        "explode": "actionDetails",
        "time": "actionDetails.serverTimePretty",
        "query": "actionDetails.siteSearchKeyword",
        "timezone": "Europe/Paris",
    }
    assert read_rows_by_file(spark, logs, "result_count", **settings) == {
        "visits.json": [NOT_A_SEARCH, ["ab12", TIME, QUERY, 7], NOT_A_SEARCH]
    }


@pytest.mark.integration
def test_read_log_decodes_queries_and_rejects_null_markers_and_completions(spark, tmp_path):
    def format_queries(*queries):
        return format_csv([["user", "time", "query"], *(["u", TIME, query] for query in queries)])

    sensors_event = {"distinct_id": "u", "anonymous_id": "u", "time": EPOCH_SECONDS * 1000}
    files = {
        "markers": format_queries(r"\N", "NULL", "(not set)", "null", "None", "None", "None"),
        "mixed": format_queries(ENCODED_QUERY, "100%acrylic", "30%50", "a+b", "tea pot", "a mug"),
        "pluses": format_queries("tea+pot", "c+++book", "big+mug"),
        "sensors": format_json_lines(
            sensors_event | {"event": event, "properties": {"key_word": "tea"}}
            for event in ("SearchRequest", "SearchSuggest", "SuggestionClick")
        ),
    }
    rows_by_file = read_rows_by_file(spark, write_logs(tmp_path, files))
    assert {
        name: [None if row == NOT_A_SEARCH else row[2] for row in rows]
        for name, rows in rows_by_file.items()
    } == {
        "markers": [None, None, None, "null", None, None, None],
        "mixed": [QUERY, "100%acrylic", "30%50", "a+b", "tea pot", "a mug"],
        "pluses": ["tea pot", "c++ book", "big mug"],
        "sensors": ["tea", None, "tea"],
    }


@pytest.mark.integration
def test_read_log_reads_cookie_as_id_and_gbk_escapes(spark, tmp_path):
    record = {"time": TIME, "uri": "/s?wd=%BD%CC%B3%CC", "http_cookie": "a=1; vid=v7; b=2"}
    logs = write_logs(tmp_path, {"log": format_json_lines([record])})
    rows_by_file = read_rows_by_file(spark, logs, anonymous_id="http_cookie?vid", encoding="gbk")
    assert rows_by_file == {"log": [["v7", TIME, "教程"]]}


@pytest.mark.integration
def test_read_log_parses_dwell_notations_and_ignores_rounded_ids(spark, tmp_path):
    def format_dwell_times(*dwell_times):
        rows = (["u", "1.23457E+15", TIME, "a", "sku", dwell] for dwell in dwell_times)
        return format_csv([["user", "session", "time", "query", "sku", "dwell"], *rows])

    files = {
        "comma": format_dwell_times("１２，５", "1,250", "1.200,5"),
        "point": format_dwell_times("12.5 s", "1,250", "01:05", "long"),
    }
    logs = write_logs(tmp_path, files)
    rows_by_file = read_rows_by_file(spark, logs, "results[0].dwell_s", "session_id")
    assert {name: [row[3:] for row in rows] for name, rows in rows_by_file.items()} == {
        "comma": [[12.5, None], [1.25, None], [1200.5, None]],
        "point": [[12.5, None], [1250, None], [65, None], [None, None]],
    }


def test_detect_log_formats_refuses_rounded_user_ids_and_notes_other_ids(tmp_path):
    with pytest.raises(UserError, match=r"rounded ids in the column 'user', such as 1,23457E\+15"):
        detect_parser(tmp_path, f"user;time;query\n1,23457E+15;{TIME};a\n")
    [note] = detect_parser(tmp_path, f"user,time,query,sku\nu,{TIME},a,8.85909E+11\n").notes
    assert "rounded ids in the column 'sku'" in note


@pytest.mark.parametrize(
    "value", ["2024-03-01 09:00:0{}", "170928720{}000", "01/03/24 9:0{}", "45352.37{}"]
)
@pytest.mark.parametrize("day", ["20240301", "2024-03-01 00:00:00", "Mar 1, 2024", "45352"])
def test_detect_log_formats_prefers_timestamp_on_same_day_to_day_column(tmp_path, day, value):
    header = ["dt", "user", "query", "registered", "exported", "happened"]
    rows = [
        [day, "u", "a", f"2021-05-06 10:00:0{n}", "2024-03-02 01:00:00", value.format(n)]
        for n in range(3)
    ]
    parser = detect_parser(tmp_path, format_csv([header, *rows, ["Total", 3]]))
    assert parser.columns["time"] == "happened"
    assert parser.unused_columns == ("dt", "registered", "exported")


@pytest.mark.parametrize(
    ("header", "row"),
    [("start,end", "2024-03-01 09:00,2024-03-01 09:05"), ("visit_time", "09:00:00")],
)
def test_detect_log_formats_refuses_day_column_beside_ambiguous_times(tmp_path, header, row):
    content = f"date,user,query,{header}\n2024-03-01,u,a,{row}\n"
    with pytest.raises(UserError, match=r"'date' has no time of day.*Set input\.time"):
        detect_parser(tmp_path, content)
    assert detect_parser(tmp_path, content, time="date").columns["time"] == "date"


@pytest.mark.parametrize(
    ("column", "value", "expected_source"),
    [
        ("query", "?q=a", "query?q"),
        ("query", "e=mc2", "query"),
        ("query_string", "tea pot", "query_string"),
        ("query_string", "page=2", "query_string?q|query|"),
    ],
)
def test_detect_log_formats_tells_query_strings_from_queries(
    tmp_path, column, value, expected_source
):
    source = detect_parser(tmp_path, f"user,time,{column}\nu,{TIME},{value}\n").columns["query"]
    assert source.partition("keyword")[0] == expected_source


def test_detect_log_formats_notes_proxy_address_without_forwarded_header(tmp_path):
    line = '{} - - [01/Mar/2024:10:00:00 +0000] "GET /?q=a HTTP/1.1" 200 5 "-" "Agent" "0.003"\n'
    [note] = detect_parser(tmp_path, line.format("10.0.0.2")).notes
    assert "X-Forwarded-For" in note
    assert not detect_parser(tmp_path, line.format(CLIENT)).notes


@pytest.mark.parametrize(
    ("requests", "expected_count"),
    [
        (["-|192.0.2.1", "-|192.0.2.2", *(f"198.51.100.{n}|192.0.2.3" for n in range(9))], 0),
        (["192.0.2.1|10.0.0.2", "192.0.2.2|10.0.0.2", "198.51.100.1, 192.0.2.3|10.0.0.2"], 1),
        (["192.0.2.1,+198.51.100.1|10.0.0.2", '["2001:db8::1, 198.51.100.2"]|10.0.0.2'], 2),
    ],
    ids=["direct with forged header", "load balancer with forged header", "CDN and load balancer"],
)
def test_count_proxies_ignores_addresses_forged_by_one_client(requests, expected_count):
    chains = [split_addresses(*request.split("|")) for request in requests]
    assert count_proxies(chains) == expected_count
