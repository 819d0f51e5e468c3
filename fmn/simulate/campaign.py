"""Simulates a product launch: the operator's rules, and the surge of searches for the product."""

from pathlib import Path
from random import Random

from pydantic_core import to_json

from fmn.simulate.user_model import Row
from fmn.storage.atomic_write import replace_bytes, replace_text

SURGE_FILE, RULES_FILE = "surge.json", "rules.toml"
LAUNCH_QUERIES = ("apple quorvex", "苹果折叠屏")
"""They are in no simulated log, and should trend."""

_RULES = """\
[[block]]
terms = ["blackberry"]

[[pin]]
query = "apple"
prefix = ""
suggestions = ["Apple launch event"]
start = 2026-03-01

[[boost]]
terms = ["charger"]
factor = 50

[[bury]]
terms = ["laptop"]

[[synonym]]
terms = ["phone", "handset"]
"""
_BUYER_COUNT, _DECOY_USER_COUNT = 120, 30
_P_TYPO, _P_HALF_TYPED = 0.2, 0.3
DECOY_QUERIES = {
    "typo": "apple qourvex",
    "half-typed": "apple quorv",
    "private": "apple quorvex for anna belmar",
    "one address": "apple quorvex scam",
    "no results": "apple quorvex mini",
    "blocked": "apple quorvex porn",
    "personal data": "apple quorvex anna@example.com",
}
"""They are searched for during the surge, and no other user should see them."""


def write_campaign(directory: Path, seed: int = 0) -> None:
    """Write a rules file, and the body of a `POST /v1/events` with a surge, to `directory`.

    Both suit a simulated log. The events have no time, so they happen when they are posted.
    """
    replace_text(directory / RULES_FILE, _RULES)
    events = _generate_events(Random(str(seed)))
    replace_bytes(directory / SURGE_FILE, to_json({"events": events}))


def _generate_events(rng: Random) -> list[Row]:
    events: list[Row] = []
    for number in range(_BUYER_COUNT):
        queries = [DECOY_QUERIES["typo"]] * (rng.random() < _P_TYPO)
        queries += [DECOY_QUERIES["half-typed"]] * (rng.random() < _P_HALF_TYPED)
        events += ({"user": f"buyer{number}", "query": q} for q in (*queries, LAUNCH_QUERIES[0]))
        events.append({"user": f"reader{number}", "query": LAUNCH_QUERIES[1]})
    for number in range(_DECOY_USER_COUNT):
        user, address = f"visitor{number}", "203.0.113.9"
        events += [
            {"user": f"relative{number % 2}", "query": DECOY_QUERIES["private"]},
            {"anonymous_id": user, "address": address, "query": DECOY_QUERIES["one address"]},
            {"user": user, "query": DECOY_QUERIES["no results"], "result_count": 0},
            {"user": user, "query": DECOY_QUERIES["blocked"]},
            {"user": user, "query": DECOY_QUERIES["personal data"]},
        ]
    return events
