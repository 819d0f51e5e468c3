"""The vocabulary and candidate tables, whose rows all pass the distinct-user privacy threshold."""

import pyarrow as pa

from fmn_schemas.table import Column, Table

# HELD_OUT counts the data before the validation split, for evaluation. LATEST counts all data.
HELD_OUT, LATEST = "held_out", "latest"
TREND_HALF_LIFE_DAYS = {"trend_fast": 1.0, "trend_slow": 6.0}
MAX_PHRASE_TOKENS = 4
WHOLE_SITE = ""
"""The `scope` of a row that counts every search. No scope has this name."""

_SNAPSHOT = Column(
    "snapshot",
    pa.string(),
    "`held_out` counts the training split only, and `latest` all data.",
    one_of=(HELD_OUT, LATEST),
)


def _declare_user_count(name: str, description: str, minimum: int = 0) -> Column:
    return Column(name, pa.int64(), description, minimum=minimum)


VOCAB = Table(
    "vocab",
    (
        Column("word", pa.string(), "A word that occurs in the training split."),
        Column("id", pa.int32(), "Its row in the embedding table. Row 0 is UNK.", minimum=1),
        Column("count", pa.int64(), "The number of occurrences.", minimum=1),
        _declare_user_count("users", "Distinct users who typed it.", 1),
    ),
    unique=("word",),
    may_be_empty=True,
)
USER_DICTIONARY = "_dictionary.txt"

POOL = Table(
    "pool",
    (
        _SNAPSHOT,
        Column("query", pa.string(), "The normalized query."),
        Column("text", pa.string(), "The display text: the variant that most users typed."),
        Column("words", pa.list_(pa.string()), "The words of the normalized query."),
        _declare_user_count("users", "Distinct users who typed it.", 1),
        _declare_user_count("repeat_users", "Distinct users who typed it more than once."),
        _declare_user_count("follow_users", "Distinct users who typed it after another query."),
        *(
            Column(
                name,
                pa.float64(),
                f"Distinct users, time-decayed with a {half_life_days:g}-day half-life.",
                minimum=0,
            )
            for name, half_life_days in TREND_HALF_LIFE_DAYS.items()
        ),
        Column("fruitless", pa.bool_(), "Whether most users' latest search had zero results."),
    ),
    unique=("snapshot", "query"),
)

QUERY_TRANSITIONS = Table(
    "followers",
    (
        _SNAPSHOT,
        Column("query", pa.string(), "A normalized query in the pool."),
        Column("follower", pa.string(), "The next query in the session."),
        _declare_user_count("users", "Distinct users who made this transition.", 1),
    ),
    unique=("snapshot", "query", "follower"),
    may_be_empty=True,
)

WORDS = Table(
    "words",
    (
        _SNAPSHOT,
        Column("word", pa.string(), "A word that query rewriting may use."),
        _declare_user_count("users", "Distinct users who typed it.", 1),
        _declare_user_count("kept", "Distinct users who retained it in a reformulation."),
        _declare_user_count("dropped", "Distinct users who removed it in a reformulation."),
        _declare_user_count("added", "Distinct users who added it in a reformulation."),
    ),
    unique=("snapshot", "word"),
)

PHRASES = Table(
    "phrases",
    (
        _SNAPSHOT,
        Column(
            "phrase",
            pa.string(),
            f"Up to {MAX_PHRASE_TOKENS} consecutive lowercase tokens, joined by spaces.",
        ),
        _declare_user_count("users", "Distinct users who typed it within a query.", 1),
        _declare_user_count("start_users", "Distinct users who started a query with it."),
        _declare_user_count("end_users", "Distinct users who ended a query with it."),
    ),
    unique=("snapshot", "phrase"),
    may_be_empty=True,
)

CLICKS = Table(
    "clicks",
    (
        _SNAPSHOT,
        Column("query", pa.string(), "A normalized query in the pool."),
        Column("result", pa.string(), "The id of a result."),
        _declare_user_count("users", "Distinct users who clicked the result for this query.", 1),
        _declare_user_count("result_users", "Distinct users who clicked it for any query.", 1),
    ),
    unique=("snapshot", "query", "result"),
    may_be_empty=True,
)

CANDIDATE_TABLES = (POOL, QUERY_TRANSITIONS, WORDS, PHRASES, CLICKS)

_SCOPE = Column("scope", pa.string(), "The scope. Only its searches are counted.")

SCOPES = Table(
    "scopes",
    (_SNAPSHOT, _SCOPE, _declare_user_count("users", "Distinct users who searched in it.")),
    unique=("snapshot", "scope"),
    may_be_empty=True,
)

SCOPE_POOL = Table(
    "scope_pool",
    (_SNAPSHOT, _SCOPE, *(c for c in POOL.columns[1:] if c.name != "repeat_users")),
    unique=("snapshot", "scope", "query"),
    may_be_empty=True,
)

SCOPE_PHRASES = Table(
    "scope_phrases",
    (_SNAPSHOT, _SCOPE, *(c for c in PHRASES.columns if c.name in ("phrase", "users"))),
    unique=("snapshot", "scope", "phrase"),
    may_be_empty=True,
)

CATEGORIES = Table(
    "categories",
    (
        _SNAPSHOT,
        Column("scope", pa.string(), "The scope, or an empty string for the whole site."),
        Column("query", pa.string(), "A normalized query."),
        Column("category", pa.string(), "The category in which it is most clicked."),
        _declare_user_count("users", "Distinct users who clicked in it for this query.", 1),
    ),
    unique=("snapshot", "scope", "query"),
    may_be_empty=True,
)

IMPRESSION_RANK_LIMITS = {"top_1": 1, "top_2": 2, "top_4": 4}
IMPRESSIONS = Table(
    "impressions",
    (
        _SNAPSHOT,
        Column("query", pa.string(), "A normalized query in the pool."),
        Column("suggestion", pa.string(), "A normalized related search that was shown for it."),
        _declare_user_count("users", "Distinct users who saw the suggestion for the query.", 1),
        _declare_user_count("taken_users", "Those of them who clicked it, or typed it next."),
        *(
            _declare_user_count(f"{name}_users", f"Those who saw it at rank {limit} or better.")
            for name, limit in IMPRESSION_RANK_LIMITS.items()
        ),
    ),
    unique=("snapshot", "query", "suggestion"),
    may_be_empty=True,
)

OPTIONAL_TABLES = (IMPRESSIONS, SCOPES, SCOPE_POOL, SCOPE_PHRASES, CATEGORIES)
"""Absent from older versions, or for a site without such data. A missing one is read as empty."""
