"""Tests the format and the statistical properties of simulated logs."""

import gzip
import json
from collections import Counter, defaultdict
from contextlib import suppress
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from fmn import text
from fmn.events.event import Event
from fmn.simulate import write_log
from fmn.simulate.topics import load_topics

LINE_COUNT = 20_000


def parse_valid_events(lines):
    for line in lines:
        try:
            event = Event.model_validate_json(line)
        except ValidationError:
            continue
        if event.user and event.normalized_query and "\x00" not in event.query:
            yield event


def group_users_by_query(events):
    users = defaultdict(set)
    for event in events:
        users[event.normalized_query].add(event.user)
    return users


def list_transitions(events):
    return [
        (event, next_event)
        for event, next_event in pairwise(events)
        if event.user == next_event.user and next_event.timestamp - event.timestamp < 1800
    ]


def get_clicked_topics(event):
    return {
        result_id.removeprefix("https://").split(".")[0][:-1] for result_id in event.clicked_ids
    }


@pytest.fixture(scope="module")
def lines(tmp_path_factory):
    path = tmp_path_factory.mktemp("simulated") / "log.jsonl"
    write_log(path, LINE_COUNT)
    return path.read_bytes().splitlines()


@pytest.fixture(scope="module")
def events(lines):
    return list(parse_valid_events(lines))


@pytest.fixture(scope="module")
def human_events(events):
    return [event for event in events if not event.user.startswith("bot")]


@settings(derandomize=True, max_examples=20, deadline=None)
@given(searches=st.integers(1, 200), seed=st.integers())
def test_write_log_writes_requested_count_as_prefix_of_longer_log(tmp_path_factory, searches, seed):
    directory = tmp_path_factory.mktemp("sizes")
    write_log(directory / "short.jsonl", searches, seed)
    write_log(directory / "long.jsonl.gz", searches + 50, seed)
    short_log = (directory / "short.jsonl").read_bytes()
    assert short_log.count(b"\n") == searches
    assert gzip.decompress((directory / "long.jsonl.gz").read_bytes()).startswith(short_log)
    assert len(list(directory.iterdir())) == 2


def test_write_log_differs_by_seed(tmp_path):
    for seed in (0, 1, -1):
        write_log(tmp_path / f"{seed}.jsonl", 20, seed)
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 3


@pytest.mark.parametrize(
    ("language", "low", "high"), [("en", 0, 0), ("zh", 0.85, 1), ("both", 0.3, 0.7)]
)
def test_write_log_chinese_fraction_follows_language(tmp_path, language, low, high):
    write_log(tmp_path / "log.jsonl", 1000, language=language)
    lines = (tmp_path / "log.jsonl").read_bytes().splitlines()
    is_chinese = [
        text.has_chinese(event.query)
        for event in parse_valid_events(lines)
        if event.user.startswith("u")
    ]
    assert low <= sum(is_chinese) / len(is_chinese) <= high


@pytest.mark.parametrize("language", ["en", "zh"])
def test_get_person_name_is_unique_per_number(language):
    catalogue = load_topics(language)
    assert len({len(syllable) for syllable in catalogue.syllables}) == 1
    assert len({catalogue.get_person_name(number) for number in range(30_000)}) == 30_000


def test_log_has_small_fraction_of_corrupt_rows(events):
    assert 0.002 < 1 - len(events) / LINE_COUNT < 0.01


def test_distinct_users_and_queries_grow_with_log_size(events):
    first_half, all_events = events[: len(events) // 2], events
    assert len({event.user for event in all_events}) > 1.8 * len(
        {event.user for event in first_half}
    )
    assert len({event.normalized_query for event in all_events}) > 1.5 * len(
        {event.normalized_query for event in first_half}
    )


def test_private_query_has_one_user(human_events):
    suffixes = [
        template.format("")
        for code in ("en", "zh")
        for template in load_topics(code).private_query_templates
    ]
    private_query_users = group_users_by_query(
        event for event in human_events if event.normalized_query.endswith(tuple(suffixes))
    )
    assert len(private_query_users) > 100
    assert all(len(users) == 1 for users in private_query_users.values())


@pytest.mark.parametrize(
    "queries",
    [
        ["apple", "apple nutrition", "apple phone", "apple movie trailer"],
        ["苹果", "苹果的营养价值", "苹果手机", "苹果电影预告片"],
    ],
)
def test_every_sense_of_ambiguous_query_has_three_users_in_small_log(lines, queries):
    users = group_users_by_query(parse_valid_events(lines[:3000]))
    assert all(len(users[query]) >= 3 for query in queries)


@pytest.mark.parametrize("query", ["apple", "苹果"])
def test_clicks_on_ambiguous_query_predict_next_topic(human_events, query):
    pairs = [
        (get_clicked_topics(event), get_clicked_topics(next_event))
        for event, next_event in list_transitions(human_events)
        if event.normalized_query == query and event.clicked_ids and next_event.clicked_ids
    ]
    assert set().union(*(first for first, _ in pairs)) == {"fruit", "electronics", "film"}
    assert sum(first == second for first, second in pairs) > 0.8 * len(pairs)


def test_clicked_suggestion_is_next_query(human_events):
    outcomes = [
        text.normalize_query(suggestion.text) == next_event.normalized_query
        for event, next_event in list_transitions(human_events)
        for suggestion in event.suggestions
        if suggestion.clicked
    ]
    # In the remaining cases, the next row was corrupted.
    assert sum(outcomes) > 0.98 * len(outcomes) > 1000


def test_users_repeat_queries_across_days(human_events):
    days = defaultdict(set)
    for event in human_events:
        days[event.user, event.normalized_query].add(event.time.date())
    assert sum(len(dates) > 1 for dates in days.values()) > 1000


def test_profiles_correlate_with_interests(human_events):
    ages = defaultdict(Counter)
    for event in human_events:
        for topic in get_clicked_topics(event):
            ages[topic][event.profile["age"]] += 1
    assert ages["animals"].most_common(1)[0][0] == "60+"
    assert ages["programming"].most_common(1)[0][0] == "18-29"


def test_log_has_zero_result_searches_and_conversions_after_long_dwell(human_events):
    assert 0.005 < sum(event.result_count == 0 for event in human_events) / len(human_events) < 0.05
    converted = [event for event in human_events if event.converted]
    assert len(converted) > 100
    assert all(sum(result.dwell_s or 0 for result in event.results) >= 60 for event in converted)


def test_bot_searches_every_second_without_clicks(events):
    bot_events = [event for event in events if event.user == "bot100"]
    assert len(bot_events) > 140
    assert bot_events[-1].timestamp - bot_events[0].timestamp < 250
    assert not any(event.results for event in bot_events)


def test_write_log_does_not_escape_chinese_text(lines):
    assert any("苹果".encode() in line and json.loads(line)["query"] == "苹果" for line in lines)


def test_write_log_keeps_each_user_in_one_storefront_with_half_of_the_topics(tmp_path):
    write_log(path := tmp_path / "log.jsonl", 1500, language="en", scope_count=3)
    scopes_by_user, categories_by_scope = defaultdict(set), defaultdict(set)
    for line in path.read_bytes().splitlines():
        with suppress(ValueError, KeyError):  # a corrupt row, or a bot's
            row = json.loads(line)
            scopes_by_user[row["user"]].add(row["scope"])
            categories_by_scope[row["scope"]] |= {result["category"] for result in row["results"]}
    assert {len(scopes) for user, scopes in scopes_by_user.items() if user and scopes} == {1}
    assert sorted(categories_by_scope) == ["store-1", "store-2", "store-3"]
    assert {len(categories) for categories in categories_by_scope.values()} == {4}
