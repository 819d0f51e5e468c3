"""Tests of query validation and personal data detection."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.safety.pii import has_personal_data_in_field
from fmn.safety.query_validation import (
    SIMPLE_QUERY_PATTERN,
    SUSPECT_QUERY_PATTERN,
    get_rejection_reason,
)
from fmn.text import normalize_display_text, normalize_query

# The numbers are the ones that standards and card networks reserve for examples.
PERSONAL_DATA_QUERIES = [
    "jo.doe+x@example.co.uk",
    "jo@gmail",
    "jo [at] example [dot] com",
    "jo%40example.com",
    "邮箱jo＠example.com",
    "(212) 555-0142",
    "212-555-0142",
    "212.555.0142 owner",
    "212 555 0142",
    "2125550142",
    "1-800-555-0199",
    "+44 20 7946 0958",
    "020 7946 0958",
    "call 555-0142",
    "13800138000",
    "手机138 0013 8000",
    "+8613800138000",
    "１３８００１３８０００",
    "010-12345678",
    "4111111111111111",
    "4111 1111 1111 1111",
    "5555-5555-5555-4444",
    "3782 822463 10005",
    "卡6200000000000005",
    "GB82 WEST 1234 5698 7654 32",
    "078-05-1120",
    "ssn 078051120",
    "11010519491231002X",
    "查110105194912310021",
    "110105491231002",
    "4111+1111+1111+1111",
    "138_0013_8000",
    "06.12.34.56.78",
    "06 12 34 56 78 2024",
    "020.7946.0958",
    "+44_20_7946_0958",
    "212/555-0142",
    "078.05.1120",
    "078_05_1120",
    "110105_19491231_002X",
    "٢١٢-٥٥٥-٠١٤٢",
    "jo%2540example.com",
    "FR14 2004 1010 0505 0001 3M02 606",
    "fr1420041010050500013m02606",
    "IT60-X054-2811-1010-0000-0123-456",
    "MT84 MALT 0110 0001 2345 MTLC AST0 01S",
    "NL91.ABNA.0417.1643.00",
]
VALID_QUERIES = [
    "c++",
    "c# tutorial",
    "c++ 2011 2014 2017",
    "null",
    "iphone 15 pro max 256gb",
    "wh-1000xm5",
    "rtx 4090 vs 3090",
    "un55tu7000fxza",
    "2019 2020 2021 2022",
    "1939-1945",
    "2024-03-01",
    "9780306406157",
    "978-0-306-40615-7",
    "0306406152",
    "0-306-40615-2",
    "isbn 7020002207",
    "7020002200",
    "045496590420",
    "1920x1080",
    "225/65r17",
    "90210",
    "192.168.1.1",
    "12306",
    "小米14 ultra",
    "www.example.com",
    "http://example.com/a?b=1&c=2",
    "at&t",
    "rock 'n' roll",
    "men's and women's shoes",
    '27" monitor',
    '"cats" or "dogs"',
    "laptops < $500",
    "i <3 ny",
    "100% cotton",
    "credit union select checking",
    "drop leaf table",
    "select comfort bed",
    "javascript: the good parts",
    "red alert (2)",
    "@home",
    "می\u200cخواهم",
    "family 👨\u200d👩\u200d👧",
    "two\twords",
    "978_0_306_40615_7",
    "0.306.40615.2",
    "0 45496 59042 0",
    "250/500/1000 ml",
    "0.5 0.75 1.25 1.5 2",
    "01.02.2024 10.30",
    "img_20240301_123456",
    "1,000,000,000",
    "de12 1000 1100 1200 1300 14",
    "logo@2x.png",
    "5'10\" bed",
    '"keep on rockin\'"',
    'tv 55" > 50"',
    "pdf --> word",
    "x<y",
    "<红楼梦>",
]
QUERIES_BY_REJECTION_REASON = {
    "empty query": ["", "  ", "-", "???", "©→"],
    "too long": ["a" * 201, "苹" * 201, "x " * 10**6],
    "broken encoding": ["caf\ufffd"],
    "control characters": ["a\0b", "a\x1b[31m", "abc\u202edef", "a\u2062b", "a\u2066b", "a\ud800"],
    "markup": [
        "<script>alert(1)</script>",
        "<b>shoes</b>",
        '"><img src=x onerror=alert(1)',
        "＜script＞",
        "%3Cscript%3E",
        "&lt;b&gt;",
        "<!-- x",
        "abacus\"'>",
        "abacus'>",
        'abacus" />',
        "abacus'\"",
        "abacus%22%27%3E",
        "abacus%2522%253E",
        "abacus&quot;&#62;",
        "abacus-->",
        "abacus>",
        "abacus <h1",
        "<tag+a=b+>",
        r"\u003cb\u003e",
    ],
    "probe": [
        "' or '1'='1",
        "1 OR 1=1",
        "admin'--",
        "x'; DROP TABLE users",
        "1 union select null,null",
        "union all select password from users",
        "select * from users",
        "1 and sleep(5)",
        "javascript:alert(1)",
        '" onmouseover="x',
        "${jndi:x}",
        "{{7*7}}",
        "../../etc/passwd",
        "a; cat /x",
        "=SUM(A1)",
    ],
}
WORD_SEQUENCES = st.lists(
    st.sampled_from(["red", "shoes", "苹果", "手机壳", "café"]), max_size=4
).map(" ".join)


@pytest.mark.parametrize("text", VALID_QUERIES)
def test_valid_query_is_accepted(text):
    assert get_rejection_reason(text) is None


@pytest.mark.parametrize("reason", QUERIES_BY_REJECTION_REASON)
def test_invalid_query_has_expected_rejection_reason(reason):
    assert [
        text[:40]
        for text in QUERIES_BY_REJECTION_REASON[reason]
        if get_rejection_reason(text) != reason
    ] == []


@pytest.mark.parametrize("text", PERSONAL_DATA_QUERIES)
def test_personal_data_is_rejected(text):
    assert get_rejection_reason(text) == "personal data"


@given(WORD_SEQUENCES, st.sampled_from(PERSONAL_DATA_QUERIES), WORD_SEQUENCES)
def test_personal_data_is_detected_between_words(before, personal, after):
    assert get_rejection_reason(f"{before} {personal} {after}") == "personal data"


@given(WORD_SEQUENCES, st.from_regex(r"1[3-9][0-9]{9}", fullmatch=True))
def test_mobile_number_is_detected_without_preceding_space(before, number):
    assert get_rejection_reason(before + number) == "personal data"


@given(st.from_regex(r"97[89][0-9]{10}", fullmatch=True), WORD_SEQUENCES)
def test_isbn_13_is_accepted(isbn, after):
    assert get_rejection_reason(f"{isbn} {after}") is None


@given(st.text() | st.text("ab1 <>'=-@.%苹\u202e"))
def test_accepted_query_is_nonempty_and_valid_after_normalization(text):
    if get_rejection_reason(text) is None:
        assert normalize_query(text)
        assert get_rejection_reason(normalize_display_text(text)) is None


@given(WORD_SEQUENCES, st.sampled_from("\0\a\x7f\u202a\u202e\u2067\u061c"), WORD_SEQUENCES)
def test_control_character_is_rejected(before, control, after):
    assert get_rejection_reason(f"a{before}{control}{after}") == "control characters"


@pytest.mark.parametrize(
    "number",
    [
        "4111 1111 1111 1111",
        "2223 0031 2200 3222",
        "3782 822463 10005",
        "138 0013 8000",
        "212 555 0142",
        "06 12 34 56 78",
        "020 7946 0958",
        "FR14 2004 1010 0505 0001 3M02 606",
    ],
)
def test_personal_number_is_dropped_with_any_separator(number):
    separators = [*" +_.-/,*|~:·•。—", "", "  ", " - ", ". ", "__", "%20", "%2B"]
    queries = [f"pay {number.replace(' ', separator)} now" for separator in separators]
    assert [query for query in queries if get_rejection_reason(query) != "personal data"] == []


def test_personal_data_in_url_is_detected():
    assert has_personal_data_in_field("https://example.com/?next=%2Fu%3Fmail%3Djo%2540example.com")
    assert has_personal_data_in_field("https://example.com/pay/4111_1111_1111_1111/")
    assert has_personal_data_in_field("https://example.com/find?q=2125550142")
    assert has_personal_data_in_field("2125550142")
    assert not has_personal_data_in_field("https://example.com/p/2125550142")
    assert not has_personal_data_in_field("https://example.com/2024/03/01/1234_5678.html")


@given(
    st.from_regex(SIMPLE_QUERY_PATTERN, fullmatch=True)
    | st.lists(st.sampled_from(["a", "or", "1", "0142", "nl91", "abna", *" .'-"])).map("".join)
)
def test_vectorized_fast_path_accepts_only_valid_queries(text):
    if (
        re.fullmatch(SIMPLE_QUERY_PATTERN, text)
        and not re.search(SUSPECT_QUERY_PATTERN, text)
        and len(text) <= 200
    ):
        assert get_rejection_reason(text) is None


def test_emoji_and_pasted_invisible_characters_are_valid_but_hide_nothing():
    assert [get_rejection_reason(text) for text in ("🦄", "\ufeffsho\u200be\u200e")] == [None, None]
    assert get_rejection_reason("jo@exam\u200bple.com") == "personal data"
    assert get_rejection_reason("<scr\u00adipt>") == "markup"
