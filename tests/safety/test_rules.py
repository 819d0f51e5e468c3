"""Tests of the validation of `rules.toml`, and of the selection of its rules."""

from datetime import datetime

import pytest

from fmn.safety.policy import Policy
from fmn.safety.rules import MAX_REWRITE_COUNT, ActiveRules, RuleIndex
from fmn.settings.ingestion import SafetySettings


def select_rules(content, scope=None, at="2027-03-01T12:00Z"):
    return ActiveRules(RuleIndex(content), scope, datetime.fromisoformat(at))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('[[pins]]\nquery = "a"', r"'pins' is not an array of rules.*\[\[pin\]\]"),
        ('[block]\nterms = "a"', "'block' is not an array of rules"),
        ('[[block]]\nterms = "a"\n\n[[block]]\nterm = "b"', "block 2 on line 4: term: unknown key"),
        ('[[block]]\nterms = "/(/"', "terms: '/\\(/' is not a valid pattern"),
        ('[[block]]\nterms = "a, b"', "'a, b' looks like a list"),
        ('[[block]]\nterms = "#sale"', "is not one phrase"),
        ("[[block]]\nterms = []", "at least 1 item"),
        ("[[bury]]\nterms = 3", "should be a list of strings"),
        ('[[bury]]\nterms = "used*"', "Only .* accepts wildcards"),
        ('[[pin]]\nsuggestions = "a"', "needs a query, a prefix or both"),
        ('[[pin]]\nprefix = "?"\nsuggestions = "a"', "'\\?' has no letters or digits"),
        ('[[boost]]\nterms = "a"\nfactor = 0', "factor: .*greater than"),
        ('[[boost]]\nterms = "a"\nfactor = nan', "factor: "),
        ('[[synonym]]\nterms = ["TV", "tv"]', "two different terms"),
        ('[[bury]]\nterms = "a"\nstart = 2027-02-02\nend = 2027-02-01', "later than start"),
        ('[[bury]]\nterms = "a"\nstart = 2027', "start: expected a date"),
        ('[[bury]]\nterms = "a"\nscope = " "', "scope: is blank"),
        ("[[bury]]\nterms = ", "Invalid value"),
    ],
)
def test_invalid_rule_is_reported_with_its_location(content, message):
    with pytest.raises(ValueError, match=message):
        RuleIndex(content)


@pytest.mark.parametrize(
    ("conditions", "scope", "at", "expected"),
    [
        ("", "us", "2027-03-01T00:00Z", True),
        ('scope = "us"', "us", "2027-03-01T00:00Z", True),
        ('scope = ["uk", "us"]', "de", "2027-03-01T00:00Z", False),
        ('scope = "us"', None, "2027-03-01T00:00Z", False),
        ("start = 2027-03-01", None, "2027-02-28T23:59Z", False),
        ("start = 2027-03-01\nend = 2027-03-01", None, "2027-03-01T23:59Z", True),
        ('end = "2027-03-01"', None, "2027-03-01T23:59Z", True),
        ("end = 2027-03-01", None, "2027-03-02T00:00Z", False),
        ("end = 9999-12-31", None, "2027-03-02T00:00Z", True),
        ("start = 2027-03-01T09:00:00-05:00", None, "2027-03-01T13:59Z", False),
        ("start = 2027-03-01T09:00:00", None, "2027-03-01T09:00Z", True),
    ],
)
def test_rule_applies_only_in_its_scope_and_period(conditions, scope, at, expected):
    content = "".join(f'[[{kind}]]\nterms = "acme"\n{conditions}\n' for kind in ("block", "boost"))
    rules = select_rules(content, scope, at)
    assert rules.is_blocked("ACME tools") == expected
    assert (rules.compute_log_boost("acme tools") > 0) == expected


def test_allowed_phrase_applies_to_every_block_list_in_its_scope(tmp_path):
    (tmp_path / "blocklist.txt").write_text("pie")
    (tmp_path / "rules.toml").write_text(
        '[[block]]\nterms = "tart"\n'
        '[[block]]\nterms = ["!pie chart", "!tart pan", "!food porn"]\nscope = "us"'
    )
    policy = Policy(tmp_path, SafetySettings())
    for query in ("pie chart", "tart pan", "food porn"):
        assert policy.find_blocklist(query)
        assert not policy.find_blocklist(query, policy.select_rules("us"))


def test_rewrites_replace_the_longest_whole_term():
    rules = select_rules(
        '[[synonym]]\nterms = ["tv", "television"]\n'
        '[[synonym]]\nterms = "apple tv"\ntargets = "streaming box"\n'
        '[[synonym]]\nterms = ["手机", "电话"]'
    )
    for query, expected in {
        "oled tvs sale": ["oled television sale"],
        "apple tv": ["streaming box"],
        "streaming box": [],
        "hdtv": [],
        "苹果手机": ["苹果电话"],
    }.items():
        assert [rewrite.query for rewrite in rules.list_rewrites(query)] == expected


def test_rewrite_count_is_bounded():
    rules = select_rules(f"[[synonym]]\nterms = {list('abcdefgh')}")
    assert len(rules.list_rewrites("a b c")) == MAX_REWRITE_COUNT
