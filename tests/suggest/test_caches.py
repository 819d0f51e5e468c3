"""What is cached between requests never changes a list."""

import gc
import weakref

from hypothesis import given, settings
from hypothesis import strategies as st

from fmn.caches import clear_text_caches
from fmn.events.search import to_snapshot
from tests.suggest.conftest import USER_COUNTS
from tests.support.event_builder import at_minute, build_event
from tests.support.release_builder import NOW, open_suggester

QUERIES = [*list(USER_COUNTS)[:20], "sleeping mat", "tent for two", "登山鞋"]
searches = st.tuples(st.integers(0, 4000), st.sampled_from(QUERIES))
keystrokes = st.tuples(st.integers(0, 6000), st.sampled_from(QUERIES), st.integers(0, 12))


def to_datetime(seconds):
    return at_minute(NOW + seconds / 60)


def list_texts(suggestions):
    return [suggestion.text for suggestion in suggestions]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(st.lists(searches, max_size=5), st.lists(keystrokes, min_size=1, max_size=3))
def test_typing_gives_the_same_lists_as_isolated_requests(shop, searches, keystrokes):
    events = [build_event(query, NOW + seconds / 60) for seconds, query in sorted(searches)]
    requests = [
        (query[: length + offset], to_datetime(seconds + 7 * offset))
        for seconds, query, length in keystrokes * 2
        for offset in range(3)
    ]
    snapshot = to_snapshot(events)
    cached_lists = [shop.complete(prefix, snapshot, at) for prefix, at in requests]
    for (prefix, at), cached in zip(requests, cached_lists, strict=True):
        clear_text_caches()
        assert shop.complete(prefix, events, at) == cached


def test_keystrokes_share_a_context_only_within_a_session(shop):
    history = to_snapshot([build_event("tent", NOW)])

    def build_context(seconds):
        return shop.request_builder.build_completion("t", history, to_datetime(seconds)).user

    assert build_context(1795) is build_context(1800)
    assert build_context(1800).current_search
    assert not build_context(1800.5).current_search


def test_context_is_freed_with_its_snapshot(shop):
    history = to_snapshot([build_event("tent", NOW), build_event("kayak", NOW + 5)])
    shop.complete("t", history)
    reference = weakref.ref(shop.request_builder.build_completion("t", history).history)
    gc.disable()
    try:
        del history
        assert reference() is None
    finally:
        gc.enable()


def test_cached_anonymous_list_follows_each_edit_of_the_rules(shop_release, tmp_path):
    suggester, rules_path = open_suggester(shop_release, tmp_path), tmp_path / "rules.toml"
    original = list_texts(suggester.complete("t"))
    assert "thermos" in original
    rules_path.write_text('[[block]]\nterms = "thermos"')
    assert list_texts(suggester.complete("t")) == [item for item in original if item != "thermos"]
    assert "item tt" not in list_texts(suggester.complete("i", k=2))
    rules_path.write_text('[[boost]]\nterms = "item tt"\nfactor = 10')
    assert list_texts(suggester.complete("i", k=2))[0] == "item tt"
    rules_path.unlink()
    assert list_texts(suggester.complete("t")) == original


def test_caches_neither_serve_nor_retain_dropped_events(shop):
    secret_events = [build_event(f"tent secret {index}", index) for index in range(3)]
    later_events = [build_event("red shoes", index) for index in range(3)]
    assert "tent secret 2" in list_texts(shop.suggest("tent", secret_events, k=100))
    assert "secret" not in " ".join(list_texts(shop.suggest("tent", later_events, k=100)))
    references = list(map(weakref.ref, [*later_events, *to_snapshot(later_events)]))
    del later_events
    assert not any(reference() for reference in references)


def test_symbol_without_display_text_does_not_share_the_empty_prefix_ranking(shop):
    clear_text_caches()
    expected = shop.complete("")
    assert expected
    clear_text_caches()
    assert shop.complete("™") == []
    assert shop.complete("") == expected
