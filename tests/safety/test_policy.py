"""Tests of block lists, pins and the catalogue, and of reloading their files."""

import gc

import pytest

from fmn.errors import UserError
from fmn.safety.policy import Policy, validate_rule_files
from fmn.settings.ingestion import SafetySettings
from fmn.text import normalize_query


def build_policy(output_directory, settings=None, **files):
    for name, content in files.items():
        (output_directory / name.replace("_", ".")).write_text(content, encoding="utf-8")
    return Policy(output_directory, settings or SafetySettings())


def filter_blocked(policy, queries):
    return [query for query in queries if policy.find_blocklist(normalize_query(query))]


def test_builtin_blocklist_matches_at_word_boundaries(tmp_path):
    expected_blocked = [
        "free PORN",
        "sex",
        "www.porn.com",
        "heil hitler",
        "免费色情电影",
        "看a片",
        "美女裸照",
    ]
    expected_allowed = [
        "Essex",
        "class",
        "cocktail",
        "analysis",
        "sex pistols",
        "magna cum laude",
        "sexes",
    ]
    expected_allowed += [
        "黄色连衣裙",
        "成人高考",
        "路口交通",
        "特色情侣装",
        "一次性交易",
        "印度支那",
    ]
    assert (
        filter_blocked(build_policy(tmp_path), expected_blocked + expected_allowed)
        == expected_blocked
    )


def test_allowed_phrase_exempts_only_its_span(tmp_path):
    assert build_policy(tmp_path).find_blocklist("sex pistols porn") == "built-in block list"


def test_blocklist_supports_words_phrases_patterns_and_exceptions(tmp_path):
    rules = "\ufeff# competitors\nAcme\nfree money\n/^cheap\\d+/\n赌博\n!nude palette\n"
    rules += "party\nfox\nnews\n"
    expected_blocked = ["acme shoes", "get free money now", "cheap99 pills", "网上赌博平台", "nude"]
    expected_blocked += ["acmes", "two parties", "foxes", "news"]
    expected_allowed = [
        "acmeist",
        "money free",
        "cheap pills",
        "competitors",
        "nude palettes",
        "new",
        "part",
    ]
    assert (
        filter_blocked(
            build_policy(tmp_path, blocklist_txt=rules), expected_blocked + expected_allowed
        )
        == expected_blocked
    )


def test_operator_blocklist_applies_when_builtin_is_disabled(tmp_path):
    policy = build_policy(tmp_path, SafetySettings(builtin_blocklist=False), blocklist_txt="acme")
    assert filter_blocked(policy, ["porn", "acme"]) == ["acme"]


def test_refresh_applies_valid_edits_and_ignores_invalid_ones(tmp_path, caplog):
    policy, file = build_policy(tmp_path), tmp_path / "blocklist.txt"
    assert filter_blocked(policy, ["acme"]) == []
    file.write_text("acme")
    policy.refresh()
    assert filter_blocked(policy, ["acme"]) == ["acme"]
    file.write_text("other\n/(/")
    policy.refresh()
    assert filter_blocked(policy, ["acme", "other"]) == ["acme"]
    assert "line 2 is not a valid pattern" in caplog.text
    file.unlink()
    policy.refresh()
    assert filter_blocked(policy, ["acme"]) == []


def test_policy_rejects_missing_or_invalid_file_at_startup(tmp_path):
    with pytest.raises(UserError, match=r"absent\.txt"):
        Policy(tmp_path, SafetySettings(blocklist=tmp_path / "absent.txt"))
    with pytest.raises(UserError, match=r"pins\.toml"):
        build_policy(tmp_path, pins_toml="tv = 3")


def test_validate_rule_files_needs_no_rules_toml_and_ignores_last_valid_version(tmp_path):
    (blocklist := tmp_path / "blocklist.txt").write_text("pie")
    assert validate_rule_files(tmp_path, SafetySettings()) == [blocklist]
    Policy(tmp_path, SafetySettings())
    blocklist.write_text("pie, tart")
    with pytest.raises(UserError, match=r"blocklist\.txt: line 1"):
        validate_rule_files(tmp_path, SafetySettings())


def test_configured_path_is_independent_of_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.txt").write_text("acme")
    stored = SafetySettings(blocklist="mine.txt").model_dump_json()
    monkeypatch.chdir("/")
    assert Policy(tmp_path, SafetySettings.model_validate_json(stored)).find_blocklist("acme")


def test_pins_are_keyed_by_normalized_query(tmp_path):
    policy = build_policy(
        tmp_path, pins_toml='"Smart TV!" = ["OLED  sale", "Stands"]\n"苹果" = "新品"'
    )
    assert policy.get_pins("smart tv") == ["OLED sale", "Stands"]
    assert policy.get_pins("苹果") == ["新品"]
    assert not policy.get_pins("tv")


def test_catalogue_requires_all_query_words_in_one_title(tmp_path):
    assert build_policy(tmp_path).is_in_catalogue("anything")
    titles = "Red Running Shoes\nBlue AA Battery Case\nLunch Box\n苹果iPhone 15手机壳\n"
    policy = build_policy(tmp_path, catalogue_txt=titles)
    expected_matches = ["shoe red", "batteries", "cases", "lunch boxes", "苹果手机", "iphone手机壳"]
    non_matches = ["blue shoes", "run", "华为手机"]
    assert [
        query
        for query in expected_matches + non_matches
        if policy.is_in_catalogue(normalize_query(query))
    ] == expected_matches


@pytest.mark.parametrize(
    "line",
    [
        "pie # note",
        "pie\t## a, b",
        "/pie/i",
        "/pie/ # a/b/",
        "/PIE/gi  #note",
        r"/\bpie-?s?\b/",
        r"/(?:^|[ ,-])p\w{1,2}e(?!x)/",
        r"/(?i)(?P<name>pie)|\p{Han}{3,}/",
    ],
)
def test_blocklist_accepts_valid_line(tmp_path, line):
    policy = build_policy(tmp_path, blocklist_txt=f"c# jobs\r\n{line}\r\nwe are #1")
    expected = ["apple pie", "c# jobs", "we are #1"]
    assert filter_blocked(policy, [*expected, "note", "c#", "we are"]) == expected


@pytest.mark.parametrize(
    "line",
    [
        *["/(/", "/pie", "//", "/pie/x", "/pie/ note", r"/pie\.com/", "/e-mail/", "/苹果 派/"],
        *[
            "pie #note",
            "pie // note",
            "apple pie*",
            "!pie*",
            "^pie",
            "pie|tart",
            "pie, tart",
            "赌博，彩票",
        ],
        *["???", "!", "!/(/", "pie# note", "pie#note"],
    ],
)
def test_blocklist_reports_invalid_line(tmp_path, line):
    with pytest.raises(UserError, match=r"blocklist\.txt: line 2 .*; line 4 .*no earlier valid"):
        build_policy(tmp_path, blocklist_txt=f"# rules\n{line}\nacme\n{line}")


def test_allowed_phrase_overrides_pattern(tmp_path):
    policy = build_policy(tmp_path, blocklist_txt="/pie/\n!pie chart # statistics")
    assert filter_blocked(policy, ["3d pie chart", "pie chart pie"]) == ["pie chart pie"]


@pytest.mark.parametrize("line", ["tv = 3", 'a.com = "x"', '"?" = "x"', 'tv = ""', "[tv]", "tv"])
def test_invalid_pin_is_reported_with_line_number(tmp_path, line):
    with pytest.raises(UserError, match="line 4"):
        build_policy(tmp_path, pins_toml=f'gift = [\n"Cards",\n]\n{line}\n')


def test_pins_of_equal_normalized_queries_are_merged(tmp_path):
    policy = build_policy(tmp_path, pins_toml='TV = "OLED"\ntv = ["Stands", "OLED"]')
    assert policy.get_pins("tv") == ["OLED", "Stands"]


def test_encoding_error_is_reported_with_line_number(tmp_path):
    (tmp_path / "blocklist.txt").write_bytes("acme\n赌博".encode("gbk"))
    with pytest.raises(UserError, match="line 2 is not UTF-8"):
        build_policy(tmp_path)


def test_last_valid_rules_survive_restart(tmp_path, caplog):
    build_policy(tmp_path, blocklist_txt="acme", pins_toml='tv = "OLED"', catalogue_txt="Shoes")
    gc.collect()
    restarted = build_policy(tmp_path, blocklist_txt="/(/", pins_toml="tv =", catalogue_txt="")
    assert restarted.find_blocklist("acme") == "block list"
    assert restarted.get_pins("tv") == ["OLED"]
    assert not restarted.is_in_catalogue("hats")
    assert "line 1 is not a valid pattern" in caplog.text


def test_invalid_first_version_stops_neither_rollback_nor_restart(tmp_path):
    serving = build_policy(tmp_path)
    rolled_back = build_policy(tmp_path, blocklist_txt="/(/")
    del serving, rolled_back
    gc.collect()
    assert filter_blocked(build_policy(tmp_path), ["acme", "porn"]) == ["porn"]


def test_deleted_rules_do_not_return(tmp_path):
    build_policy(tmp_path, blocklist_txt="acme")
    (tmp_path / "blocklist.txt").unlink()
    build_policy(tmp_path)
    gc.collect()
    with pytest.raises(UserError, match="no earlier valid version"):
        build_policy(tmp_path, blocklist_txt="/(/")


def test_edit_reaches_every_open_policy(tmp_path):
    policies = [build_policy(tmp_path), build_policy(tmp_path)]
    (tmp_path / "blocklist.txt").write_text("acme")
    for policy in policies:
        policy.refresh()
        assert policy.find_blocklist("acme") == "block list"
