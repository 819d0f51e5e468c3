"""Tests of which queries a prefix matches, and of which matches a list holds."""

import pytest

from fmn.index.key_index import MAX_ROW_COUNT
from fmn.suggest import matching
from fmn.suggest.candidates import COMPOSED
from fmn.suggest.request import Task
from fmn.suggest.request.prefix import Prefix
from tests.support.completion_pool import CompletionPool, score_match
from tests.support.event_builder import build_event

MATCHES = [
    ("loreal", "L'Oréal shampoo", matching.EXACT_MATCH),
    ("dwe7485", "DW-E 7485 blade", matching.EXACT_MATCH),
    ("men'", "men's boots", matching.EXACT_MATCH),
    ("c+", "c++ primer", matching.EXACT_MATCH),
    ("3/", "3/4 hose", matching.EXACT_MATCH),
    ("🎈", "🎈 pump", matching.EXACT_MATCH),
    ("usbc c", "long usb-c cable", matching.INNER_WORD_MATCH),
    ("🎈", "red 🎈", matching.INNER_WORD_MATCH),
    ("水壶", "电热水壶", matching.INFIX_MATCH),
    ("ryobi blo", "ryobi leaf blower", matching.ANY_ORDER_MATCH),
    ("wi fi mesh", "mesh wifi", matching.ANY_ORDER_MATCH),
    ("海尔bingxiang", "海尔双门冰箱", matching.ANY_ORDER_MATCH),
    ("猫 玩具", "玩具猫", matching.ANY_ORDER_MATCH),
    ("女运动鞋", "运动鞋 女", matching.ANY_ORDER_MATCH),
    ("mod war", "modern warfare", matching.PARTIAL_WORDS_MATCH),
    ("pots and pa", "pots & pans", matching.PARTIAL_WORDS_MATCH),
    ("男士鞋", "男士皮鞋", matching.PARTIAL_WORDS_MATCH),
    ("zhaoyang", "朝阳公园", matching.PINYIN_MATCH),
    ("chaoyang", "朝阳公园", matching.PINYIN_MATCH),
    ("qianlong", "乾隆通宝", matching.PINYIN_MATCH),
    ("jvzi", "橘子", matching.PINYIN_MATCH),
    ("xing", "新歌", matching.UNFINISHED_PINYIN_MATCH),
    ("zgd", "中国地图", matching.INITIALS_MATCH),
    ("zg", "中国地图", matching.AMBIGUOUS_MATCH),
    ("ditu", "中国地图", matching.INNER_PINYIN_MATCH),
    ("shuihu", "电热水壶", matching.INNER_PINYIN_MATCH),
    ("lsfen", "柳州螺蛳粉", matching.INNER_INITIALS_MATCH),
    ("shantianfang", "单田芳评书", matching.SIMILAR_SOUND_MATCH),
    ("liunai", "牛奶", matching.SIMILAR_SOUND_MATCH),
    ("手鸡", "二手手机", matching.INNER_APPROXIMATE_MATCH),
    ("gears fo war", "gears of war", matching.TYPO_MATCH),
    ("jeyboard", "keyboard", matching.TYPO_MATCH),
    ("treadmil ", "treadmill mat", matching.TYPO_MATCH),
    ("чайнек", "чайник", matching.TYPO_MATCH),
    ("北jnig", "北京", matching.TYPO_MATCH),
    ("stnad lamp", "lamp with stand", matching.INNER_TYPO_MATCH),
]


@pytest.mark.parametrize(("input_text", "query", "expected"), MATCHES)
def test_each_kind_of_match_is_scored_and_retrieved(tmp_path, input_text, query, expected):
    assert score_match(input_text, query) == expected
    assert CompletionPool(["other", query], tmp_path).list_completions(input_text) == [query]


@pytest.mark.parametrize(
    ("input_text", "query"),
    [
        ("gong ", "gongfu teapot"),
        ("gon ", "公园"),
        ("w", "apple watch"),
        ("tore", "how to remove rust"),
        ("the g", "game of the year"),
        ("xbox t", "xbox lord of the rings"),
        ("red d", "funny reddit"),
        ("war war", "war games"),
        ("cat", "car"),
        ("song", "long dress"),
        ("car i", "craigslist"),
        ("the re", "territory"),
        ("warren", "budget car rental"),
        ("cambr", "low carb recipes"),
        ("fifa 14", "fifa 12"),
        ("rtx4070", "rtx4080"),
        ("vitamin c", "vitamin d"),
        ("kitchne tabel", "kitchen table"),
        ("3/4", "3.4 oz"),
        ("施hua", "石化加油卡"),
        ("pi'ao", "票房"),
        ("lü", "路由器"),
        ("tabao", "太早"),
        ("dt", "中国地图"),
        ("景", "经典"),
        ("北京天气", "南京天气"),
        ("上海", "网上的海鲜"),
        ("🎈", "balloon"),
        ("$", "dollar"),
    ],
)
def test_score_match_rejects_noise(input_text, query):
    assert score_match(input_text, query) == matching.NO_MATCH


@pytest.mark.parametrize(
    ("input_text", "better", "worse"),
    [
        ("景点", "景点地图", "经典老歌"),
        ("zongjiao", "宗教", "中交"),
        ("ps", "ps5", "披萨"),
        ("hou", "厚底鞋", "海鸥"),
        ("cat f", "cat food", "catalog free"),
        ("glass", "wine glass", "grass seed"),
        ("mod war", "modern warfare", "mad warrior"),
    ],
)
def test_a_lower_tier_is_listed_only_without_a_better_one(tmp_path, input_text, better, worse):
    assert CompletionPool([worse], tmp_path).list_completions(input_text) == [worse]
    assert CompletionPool([worse, better], tmp_path).list_completions(input_text) == [better]


def test_a_lower_tier_does_not_pad_the_matches_of_another_retriever(suggester):
    def list_texts(prefix, history):
        return [s.text for s in suggester.complete(prefix, history) if s.source != COMPOSED]

    assert list_texts("leath", []) == ["weather"]
    assert list_texts("leath", [build_event("leather belt")]) == ["leather belt"]
    assert "leather belt" not in list_texts("weath", [build_event("leather belt")])


def test_loose_matches_follow_exact_ones_until_there_are_enough(tmp_path):
    pool = CompletionPool(["desk lamp", "lamp oil", "lamp shade"], tmp_path)
    assert pool.list_completions("lamp", limit=3) == ["lamp oil", "lamp shade", "desk lamp"]
    assert pool.list_completions("lamp", limit=2) == ["lamp oil", "lamp shade"]


def test_a_rare_query_is_found_behind_many_with_the_same_start(tmp_path):
    stem = "replacement filter cartridge for model"
    fillers = [f"{start}{n}" for start in ("tarp ", f"{stem} ") for n in range(MAX_ROW_COUNT + 1)]
    pool = CompletionPool([*fillers, "tar remover", f"{stem} zeta"], tmp_path)
    assert pool.list_completions("tar", 2) == ["tarp 0", "tarp 1"]
    assert pool.list_completions("tar ") == ["tar remover"]
    assert pool.list_completions(f"{stem} ze") == [f"{stem} zeta"]
    assert pool.list_completions("zeta filter") == [f"{stem} zeta"]


@pytest.mark.parametrize("symbols", ["🦄", "$", "?!", "★ "])
def test_symbols_alone_are_not_the_empty_prefix(suggester, symbols):
    assert suggester.request_builder.build_completion(symbols).task is Task.COMPLETION
    assert suggester.complete(symbols, [build_event("apricot jam")]) == []


@pytest.mark.parametrize(
    ("input_text", "expected"),
    [
        ("Red ", "red "),
        ("red-", "red "),
        ("cafe\u0301", "cafe"),
        ("苹果 ", "苹果"),
        ("\u200b ", ""),
    ],
)
def test_normalized_prefix_ends_with_a_space_after_a_complete_word(input_text, expected):
    assert Prefix(input_text).normalized == expected
