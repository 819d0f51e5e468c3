"""Tests of the simulated shop."""

import csv

from fmn.events.event import Event
from fmn.simulate.shop import write_shop
from fmn.storage.jsonl import read_json_lines


def test_shop_log_refers_to_the_catalogue_and_has_dead_ends_and_aliases(tmp_path):
    write_shop(tmp_path / "log.jsonl", 600, tmp_path / "products.csv", 200, scope_count=2)
    with (tmp_path / "products.csv").open(encoding="utf-8") as file:
        products = {row["id"]: row for row in csv.DictReader(file)}
    events = list(read_json_lines(tmp_path / "log.jsonl", Event))
    assert (len(products), len(events)) == (200, 600)
    for event in events:
        assert all(products[result.id]["scope"] == event.scope for result in event.results)
        assert not any(result.title for result in event.results)
    assert any(event.result_count == 0 for event in events)
    assert any(row["stock"] == "0" for row in products.values())
    assert any(event.query == "anc" and event.clicked_ids for event in events)


def test_same_seed_gives_the_same_files(tmp_path):
    for name in "ab":
        write_shop(tmp_path / f"{name}.jsonl.gz", 50, tmp_path / f"{name}.csv", 20, seed=3)
    for suffix in ("jsonl.gz", "csv"):
        assert (tmp_path / f"a.{suffix}").read_bytes() == (tmp_path / f"b.{suffix}").read_bytes()
