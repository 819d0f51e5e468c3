"""Counts the text that one request analyzes. `python -m benchmarks.heavy_user` times it."""

import gc
import random

import jieba
import pypinyin
import pytest

from fmn.caches import clear_text_caches
from fmn.suggest.request.context import MAX_HISTORY_TEXT_COST
from tests.support.event_builder import build_event


@pytest.fixture
def analyzed_lengths(monkeypatch):
    lengths = {"segmented": 0, "romanized": 0}
    segment, romanize = jieba.Tokenizer.cut, pypinyin.lazy_pinyin

    def count_segmented(tokenizer, sentence, *args, **kwargs):
        lengths["segmented"] += len(sentence)
        return segment(tokenizer, sentence, *args, **kwargs)

    def count_romanized(text, *args, **kwargs):
        lengths["romanized"] += len(text)
        return romanize(text, *args, **kwargs)

    monkeypatch.setattr(jieba.Tokenizer, "cut", count_segmented)
    monkeypatch.setattr(pypinyin, "lazy_pinyin", count_romanized)
    return lengths


def test_heaviest_history_analyzes_a_bounded_amount_of_text(suggester, analyzed_lengths):
    rng = random.Random(0)

    def generate_text(length):
        return "".join(chr(rng.randrange(0x4E00, 0x9FA5)) for _ in range(length))

    history = [
        build_event(generate_text(200), index, results=[{"title": generate_text(2000)}])
        for index in range(300)
    ]
    history.append(build_event("皮蛋瘦肉粥", 300))
    assert suggester.complete("pidanshou", history)[0].text == "皮蛋瘦肉粥"
    assert 0 < analyzed_lengths["romanized"] <= MAX_HISTORY_TEXT_COST / 8
    assert 0 < analyzed_lengths["segmented"] <= MAX_HISTORY_TEXT_COST / 4


def test_repeated_queries_count_once_towards_the_text_limit(suggester):
    repeated_events = [
        build_event(f"{'经常搜索的问题' * 3}{index % 2}", index) for index in range(1, 1000)
    ]
    history = [build_event("oldest query"), *repeated_events]
    assert suggester.complete("oldest", history)[0].text == "oldest query"


def test_clear_text_caches_leaves_no_reference_to_a_private_query(suggester):
    marker = "zq"  # repeated at run time, so that the code object holds no copy
    history = [
        build_event(f"{word} {marker * 5}", index) for index, word in enumerate(["apple", "苹果"])
    ]
    suggester.suggest("apple", history)
    suggester.complete("pingg", history)
    del history

    def count_references():
        gc.collect()
        contents = gc.get_referents(*gc.get_objects())
        contents += gc.get_referents(*(item for item in contents if type(item) in (tuple, dict)))
        return sum(type(item) is str and item.count(marker) == 5 for item in contents)

    assert count_references() > 0
    clear_text_caches()
    assert count_references() == 0
