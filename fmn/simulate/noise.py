"""Generates the noise of real logs: bot traffic and corrupt rows."""

from collections.abc import Iterator
from datetime import timedelta
from random import Random

from pydantic_core import to_json

from fmn.simulate.topics import TopicCatalogue
from fmn.simulate.user_model import DAYS, START, Row

_SPAM_QUERIES = ["' OR 1=1 --", "<script>alert(1)</script>", "win prizes at lucky.example"]
_INVALID_FIELDS: list[Row] = [
    {"user": ""},
    {"time": "not a time"},
    {"query": ""},
    {"query": "???"},
    {"query": "caf\ufffd\x00\ufffd"},
]


def generate_bot_rows(user_index: int, catalogue: TopicCatalogue, rng: Random) -> Iterator[Row]:
    """Yield a search a second, without clicks: a crawl of `catalogue` mixed with spam queries."""
    start_time = START + timedelta(rng.randrange(DAYS), rng.randrange(80_000))
    for second in range(rng.randint(150, 250)):
        crawled_query = catalogue.get_subject(rng.choice(catalogue.topics), second)
        yield {
            "user": f"bot{user_index}",
            "time": start_time + timedelta(0, second),
            "query": rng.choice(_SPAM_QUERIES) if second % 5 == 0 else crawled_query,
        }


def corrupt_row(row: Row, rng: Random) -> bytes:
    """Return `row` as JSON that has one invalid field or is truncated, as chosen by `rng`."""
    invalid_field = rng.choice([*_INVALID_FIELDS, None])
    return to_json(row | invalid_field) if invalid_field else to_json(row)[:40]
