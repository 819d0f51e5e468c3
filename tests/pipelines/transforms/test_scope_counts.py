"""Tests that the privacy threshold is counted inside each scope and each category."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn.text import Segmenter
from fmn_pipelines.spark.arrow_batches import read_search_chunks
from fmn_pipelines.transforms import scopes
from fmn_pipelines.transforms.categories import CATEGORY_COLUMNS, find_top_categories
from fmn_schemas.sessions import SESSIONS
from tests.support.session_builder import END, LOG, build_session, write_sessions

pytestmark = pytest.mark.integration


def build_search(query, scope, clicked_category=None, skipped_category=None):
    results = [
        {"id": "1", "category": clicked_category, "clicked": True},
        {"id": "2", "category": skipped_category, "clicked": False},
    ]
    return query, {"scope": scope, "results": results}


@pytest.fixture(scope="module")
def searches(spark, tmp_path_factory):
    us_searches = [build_search("cafe", "us", "Coffee", "Books"), build_search("red tent", "us")]
    sessions = [
        *(build_session(f"us{index}", 0, *us_searches) for index in range(4)),
        *(build_session(f"fr{i}", END, build_search("Café", "fr", "Cups")) for i in range(3)),
        build_session("loud", 0, *[build_search("red tent", "fr", "Camping")] * 5),
        build_session("other", 0, build_search("red tent", "fr", "Camping"), "red tent"),
        build_session("alone", 0, build_search("cafe", "tiny", "Coffee")),
    ]
    directory = write_sessions(tmp_path_factory.mktemp("sessions"), *sessions)
    return read_search_chunks(spark, directory, SESSIONS.names[1:-2])


def collect_rows(frame, *columns):
    return sorted(map(tuple, frame.where("snapshot = 'latest'").select(*columns).collect()))


def test_count_scopes_keeps_a_scope_below_the_threshold(searches):
    rows = collect_rows(scopes.count_scopes(searches, LOG), "scope", "users")
    assert rows == [("fr", 5), ("tiny", 1), ("us", 4)]


def test_compute_scope_pool_counts_users_and_spellings_inside_the_scope(searches):
    pool = scopes.compute_scope_pool(searches, Segmenter(), LOG).cache()
    assert collect_rows(pool, "scope", "text", "users") == [
        ("fr", "Café", 3),
        ("us", "cafe", 4),
        ("us", "red tent", 4),
    ]
    assert {row.scope for row in pool.where("snapshot = 'held_out'").collect()} == {"us"}


def test_count_scope_phrases_omits_the_phrases_of_other_scopes(searches):
    rows = collect_rows(scopes.count_scope_phrases(searches, Segmenter(), LOG), "scope", "phrase")
    assert rows == [("fr", "café"), *(("us", p) for p in ("cafe", "red", "red tent", "tent"))]


def test_find_top_categories_counts_the_users_who_clicked(searches):
    rows = collect_rows(find_top_categories(searches, LOG), "scope", "query", "category", "users")
    assert rows == [
        ("", "cafe", "Coffee", 5),
        ("fr", "cafe", "Cups", 3),
        ("us", "cafe", "Coffee", 4),
    ]


def test_find_top_categories_takes_a_missing_category_from_the_catalogue(spark, tmp_path):
    products = [
        {"id": "a", "scope": "", "link": "", "categories": ["Tents", "Camping"]},
        {"id": "b", "scope": "", "link": "https://shop.example/b", "categories": ["Tents"]},
        {"id": "c", "scope": "", "link": "", "categories": ["Tents"]},
        {"id": "c", "scope": "fr", "link": "", "categories": ["Tentes"]},
        {"id": "d", "scope": "", "link": "", "categories": []},
    ]
    pq.write_table(pa.Table.from_pylist(products), products_path := tmp_path / "products.parquet")
    clicks = [("tent", None, result_id) for result_id in ("a", "https://shop.example/b", "c")]
    clicks += [("tente", "fr", "c"), ("peg", "fr", "d"), ("peg", None, "unknown")] * 3
    sessions = (
        build_session(
            f"u{index}",
            0,
            (query, {"scope": scope, "results": [{"id": result_id, "clicked": True}]}),
        )
        for index, (query, scope, result_id) in enumerate(clicks)
    )
    (directory := tmp_path / "sessions").mkdir()
    searches = read_search_chunks(spark, write_sessions(directory, *sessions), CATEGORY_COLUMNS)
    frame = find_top_categories(searches, LOG, products_path)
    assert collect_rows(frame, "scope", "query", "category") == [
        ("", "tent", "Tents"),
        ("", "tente", "Tentes"),
        ("fr", "tente", "Tentes"),
    ]
