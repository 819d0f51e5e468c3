"""Tests of the lists of a shop with a catalogue: its phrases, its stock and its dead ends."""

import shutil
from datetime import UTC, datetime, timedelta

import pyarrow as pa
import pytest

from fmn.errors import UserError
from fmn.events.event import Event
from fmn.explain.explanation import explain_request
from fmn.explain.regression_case import RegressionCase
from fmn.export.suggestions import SuggestionExporter
from fmn.release.stock import replace_catalogue_stock, update_stock
from fmn.safety.stock import STOCK_FILE
from fmn.storage.output_layout import OutputLayout
from tests.support.catalogue_builder import CATALOGUE_TIME, build_product, write_catalogue
from tests.support.event_builder import at_minute
from tests.support.release_builder import NOW, open_suggester, write_release

PRODUCTS = [
    build_product("Trailco Down Sleeping Bag", "Trailco", "Camping > Sleeping Bags", "down"),
    build_product("Trailco Winter Sleeping Bag", "Trailco", "Camping > Sleeping Bags", "winter"),
    build_product("Leather Tote Bag", "", "Tote Bags", "tote"),
    build_product("Modern Warfare 3", "", "Video Games", "game", link="https://shop.test/game"),
    build_product("Space Pirates 2", "", "Video Games", "pirates", in_stock=False),
    build_product("Pearl Earrings", "", "Earrings", "earrings"),
    build_product("Hoop Earrings", "", "Earrings", "hoops"),
    build_product("Electric Kettle", "Brewly", "Kettles", "kettle", scope="uk"),
    build_product("Electric Kettle", "Brewly", "Kettles", "kettle", False, scope="us"),
    build_product("Kayak Paddle", "", "Paddles", "paddle", scope="us"),
    build_product("碎花连衣裙女夏", "云岚", "女装 > 连衣裙", "dress"),
]
USER_COUNTS = {"mw3": 30, "sleeping pills": 50, "space pirates": 40, "winter sleeping bag": 3}
CLICK_COUNTS = {
    ("mw3", "https://shop.test/game"): 20,
    ("space pirates", "pirates"): 36,
    ("space pirates", "game"): 4,
}


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    write_catalogue(root := tmp_path_factory.mktemp("catalogue"), PRODUCTS)
    return write_release(root, USER_COUNTS, {}, CLICK_COUNTS)


@pytest.fixture
def shop(release, tmp_path):
    """A suggester whose output directory, with its stock, is `tmp_path`."""
    shutil.copy(release.parent / STOCK_FILE, tmp_path)
    return open_suggester(release, tmp_path)


def list_texts(suggestions):
    return [suggestion.text for suggestion in suggestions]


def set_stock(root, scope="", **stock):
    return update_stock(OutputLayout(root), [(key, scope, value) for key, value in stock.items()])


def build_search(query, **fields):
    return Event(user="u", time=at_minute(NOW - 1), query=query, **fields)


def test_phrases_are_completed_in_both_languages_with_their_source(shop):
    for prefix, expected_text in [("tot", "tote bags"), ("trailco s", "Trailco sleeping bags")]:
        assert (expected_text, "catalogue") in [(s.text, s.source) for s in shop.complete(prefix)]
    assert list_texts(shop.complete("lianyi"))[0] == "连衣裙"


def test_query_that_users_share_outranks_every_phrase(shop):
    suggestions = shop.complete("")
    assert list_texts(suggestions)[:2] == ["mw3", "winter sleeping bag"]
    assert [s.source == "catalogue" for s in suggestions[:3]] == [False, False, True]


def test_phrase_that_only_shares_a_word_is_not_related(shop):
    texts = list_texts(shop.suggest("sleeping bags"))
    assert "down sleeping bag" in map(str.lower, texts)
    assert not any("tote" in item.lower() for item in texts)


def test_phrase_of_the_same_category_is_related(shop):
    assert "hoop earrings" in list_texts(shop.suggest("pearl earrings"))


def test_query_needs_stock_by_its_words_or_enough_of_its_clicks(shop):
    assert list_texts(shop.complete("mw")) == ["mw3"]
    assert "sleeping pills" not in list_texts(shop.complete("sleeping"))
    assert not shop.complete("space pi")


def test_stock_update_applies_to_an_open_suggester(shop, tmp_path):
    assert shop.complete("mw")
    update = set_stock(tmp_path, game=False, pirates=True, unknown=True)
    assert (update.changed_count, update.unknown_ids) == (2, ["unknown"])
    assert not shop.complete("mw")
    assert "space pirates" in list_texts(shop.complete("space pi"))


def test_damaged_stock_file_keeps_the_last_stock(shop, tmp_path, caplog):
    set_stock(tmp_path, game=False)
    assert not shop.complete("mw")
    (tmp_path / STOCK_FILE).write_text("id,stock")
    assert not shop.complete("mw")
    assert "last known stock" in caplog.text


def test_update_with_no_known_id_is_refused(shop, tmp_path):
    with pytest.raises(UserError, match="None of the 1 ids, such as 'SKU-1'"):
        set_stock(tmp_path, **{"SKU-1": False})


def test_catalogue_replaces_only_the_updates_before_its_file_time(shop, tmp_path):
    set_stock(tmp_path, game=False)
    products = pa.table({"id": ["game"], "scope": [""], "in_stock": [True]})
    replace_catalogue_stock(OutputLayout(tmp_path), products, CATALOGUE_TIME)
    assert not shop.complete("mw")
    replace_catalogue_stock(OutputLayout(tmp_path), products, datetime.now(UTC) + timedelta(1))
    assert shop.complete("mw")


def test_scope_has_its_own_phrases_and_stock(shop, tmp_path):
    def list_scopes(prefix):
        return [scope for scope in (None, "uk", "us") if shop.complete(prefix, scope=scope)]

    assert list_scopes("kettl") == [None, "uk"]
    assert list_scopes("paddl") == [None, "us"]
    assert list_scopes("tote") == [None, "uk", "us"]
    set_stock(tmp_path, "us", kettle=True)
    assert list_scopes("kettl") == [None, "uk", "us"]
    set_stock(tmp_path, kettle=False)
    assert list_scopes("kettl") == []


def test_phrase_is_from_the_catalogue_in_a_scope_whose_users_have_not_typed_it(shop):
    sources = [shop.complete("winter s", scope=scope)[0].source for scope in (None, "uk")]
    assert sources == ["prefix", "catalogue"]
    assert shop.artifacts.pool.get_user_count("winter sleeping bag") == 3


def test_own_query_needs_stock_by_its_words_or_own_clicks(shop):
    history = [
        build_search("zzz unsold"),
        build_search("zzz nickname", results=[{"id": "tote", "clicked": True}]),
    ]
    assert list_texts(shop.complete("zzz", history)) == ["zzz nickname"]


def test_synonym_of_a_product_is_no_dead_end(shop, tmp_path):
    history = [build_search("leather shopper")]
    assert "leather shopper" not in list_texts(shop.complete("leather s", history))
    (tmp_path / "rules.toml").write_text('[[synonym]]\nterms = ["shopper", "tote bag"]')
    assert "leather shopper" in list_texts(shop.complete("leather s", history))


@pytest.mark.parametrize(
    ("query", "expected_correction"),
    [
        ("electrik ketle", "electric kettle"),
        ("electri kettle", "electric kettle"),
        ("earings", "earrings"),
        ("连衣群", "连衣裙"),
        ("weather", None),
        ("paddle", None),
        ("padded", None),
    ],
)
def test_query_without_results_is_corrected_to_the_catalogue(shop, query, expected_correction):
    correction = shop.suggest(query).correction
    assert (correction and correction.lower()) == expected_correction


@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("purple down sleeping bag", "down sleeping bag"),
        ("leather sleeping bag for dogs", "sleeping bags"),
        ("trailco hammock", "Trailco"),
        ("space pirates", "video games"),
        ("真丝连衣裙", "连衣裙"),
    ],
)
def test_dead_end_gets_the_nearest_broader_query_first(shop, query, expected_text):
    texts = [item.lower() for item in list_texts(shop.suggest(query))]
    assert texts[0] == expected_text.lower()
    assert texts.count(texts[0]) == 1


def test_broader_query_follows_the_sites_result_count_and_block_list(shop, tmp_path):
    def find_broader_query(history):
        request = shop.request_builder.build_related("leather tote bag", history)
        return shop.site_rules.find_broader_query(request)

    history = [build_search("leather tote bag", result_count=0)]
    assert (find_broader_query([]), find_broader_query(history)) == (None, "tote bags")
    (tmp_path / "blocklist.txt").write_text("tote")
    assert find_broader_query(history) == "leather bag"


def test_clicked_id_gains_its_title_as_feedback(shop):
    history = [build_search("gift", results=[{"id": "https://shop.test/game", "clicked": True}])]
    request = shop.request_builder.build_related("games", history)
    assert "modern warfare 3" in [item.action for item in request.network.memory]


def test_explain_names_the_stock_evidence_and_the_dead_end(shop):
    explanation = explain_request(shop, RegressionCase(prefix=""), traced_queries=["space pirates"])
    assert [item.in_stock_by for item in explanation.suggestions[:2]] == ["clicks", "words"]
    assert "lead to a product in stock" in explanation.verdicts["space pirates"]
    explanation = explain_request(shop, RegressionCase(query="space pirates"))
    assert (explanation.is_dead_end, explanation.broader_query) == (True, "video games")


def test_catalogue_without_a_phrase_still_filters_the_log(tmp_path):
    write_catalogue(tmp_path, [build_product("1234 5678")])
    shop = open_suggester(write_release(tmp_path, {"1234": 5, "1299": 9}, {}), tmp_path)
    assert list_texts(shop.complete("12")) == ["1234"]


def test_export_follows_the_stock_of_each_scope(shop, tmp_path):
    def export_sources(scope):
        rows = SuggestionExporter(shop).export_scope(scope).to_pylist()
        return {row["query"]: (row["source"], row["users"]) for row in rows}

    sources = export_sources(None)
    assert (sources["mw3"], sources["kettles"]) == (("popular", 30), ("catalogue", None))
    assert sources.keys().isdisjoint(["space pirates", "sleeping pills"])
    assert ["kettles" in export_sources(scope) for scope in ("uk", "us")] == [True, False]
    set_stock(tmp_path, game=False)
    assert "mw3" not in export_sources(None)
