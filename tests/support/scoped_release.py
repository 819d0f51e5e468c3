"""A release of a made-up shop with several storefronts, built from fixed counts."""

from collections import Counter
from itertools import combinations

from fmn import text
from fmn.text.phrases import split_tokens
from fmn_schemas.candidates import CATEGORIES, SCOPE_PHRASES, SCOPE_POOL, SCOPES
from tests.support.release_builder import write_release

MIN_USERS = 3
USER_COUNTS_BY_SCOPE = {
    "us": {
        "color printer": 300,
        "color printer ink": 60,
        "color laser printer": 40,
        "tent": 200,
        "tent pegs": 50,
        "tent heater": 30,
        "table": 100,
        "thermos": 200,
        "thermoz": 5,
        "kayak": 80,
        "life jacket": 40,
        "kettle": 90,
        "苹果手机": 50,
        **{f"ta{letter} stand": 150 for letter in "cdefghijklmnopqrstuvwxyz"},
    },
    "uk": {
        "colour printer": 40,
        "color printer": 3,
        "tent": 20,
        "tent pegs": 2,
        "tent lantern": 6,
        "table": 4,
        "tarp": 12,
        "thermoz": 3,
        "kayak": 10,
        "life jacket": 5,
        "kettle": 8,
    },
    "tw": {"蘋果手機": 9, "tent heater": 5},
    "tiny": {"tent": 2},
}
ZERO_RESULT_PAIRS = {("us", "kettle"), ("tw", "tent heater")}
CATEGORY_NAMES = {("", "tent"): "Camping", ("", "table"): "Furniture", ("uk", "table"): "Camping"}


def write_scoped_release(root):
    """Write the release of `USER_COUNTS_BY_SCOPE` under `root`, and return its directory."""
    segmenter, site_counts, phrase_counts, entries = text.Segmenter(), Counter(), Counter(), []
    for scope, user_counts in USER_COUNTS_BY_SCOPE.items():
        for display_text, user_count in user_counts.items():
            query = text.normalize_query(display_text)
            site_counts[query] += user_count
            tokens = split_tokens(display_text, segmenter)
            for start, end in combinations(range(len(tokens) + 1), 2):
                phrase_counts[scope, " ".join(tokens[start:end])] += user_count
            entries.append(
                {"scope": scope, "query": query, "text": display_text, "follow_users": 0}
                | {"words": segmenter.split_words(query)}
                | {"fruitless": (scope, query) in ZERO_RESULT_PAIRS}
                | dict.fromkeys(["users", "trend_fast", "trend_slow"], user_count)
            )
    extra_tables = {
        SCOPES: [{"scope": scope, "users": 1} for scope in USER_COUNTS_BY_SCOPE],
        SCOPE_POOL: [entry for entry in entries if entry["users"] >= MIN_USERS],
        SCOPE_PHRASES: [
            {"scope": scope, "phrase": phrase, "users": user_count}
            for (scope, phrase), user_count in phrase_counts.items()
            if user_count >= MIN_USERS
        ],
        CATEGORIES: [
            {"scope": scope, "query": query, "category": category, "users": MIN_USERS}
            for (scope, query), category in CATEGORY_NAMES.items()
        ],
    }
    transitions = {("kayak", "life jacket"): 30, ("kayak", "tent pegs"): 30}
    clicks = {("color printer", "printer"): 200, ("colour printer", "printer"): 30}
    return write_release(
        root, site_counts, transitions, clicks, extra_tables, zero_result_query="kettle"
    )
