"""Tests of query normalization and word segmentation."""

import pickle

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from fmn import text
from fmn.errors import UserError
from fmn.text import Segmenter

QUERIES = st.text(
    "aBc13 .'/-+#苹果手機乾，éİıßＡ½´’™йが한ี🦄🏽🇫\u0301\u200b\u200d\ufe0f\t", max_size=20
)


@pytest.mark.parametrize(
    ("raw_query", "expected"),
    [
        ("  Apple\u00a0 PIE! ", "apple pie"),
        ("ＩＰＨＯＮＥ　１５", "iphone 15"),
        ("Cafe\u0301 crème Łódź smørrebrød", "cafe creme lodz smorrebrod"),
        ("İZMİR ılık Fußball", "izmir ilik fussball"),
        ("Ёлка мой", "елка мой"),
        ("مُحَمَّد ٣", "محمد 3"),
        ("ｶﾞｽ かぎ 운동화 ข้าว", "ガス かぎ 운동화 ข้าว"),
        ("熱水器 頭髮", "热水器头发"),
        ("sh\u00adoe\u200b la\u200dce\ufeff", "shoe lace"),
        ("men's L’Oréal men´s 80's 5'10", "mens loreal mens 80s 5 10"),
        ("3/4 3.4 3-4 1½ a/b no.5 v2.", "3/4 3.4 3 4 1 1/2 a b no 5 v2"),
        ("Xbox™ LEGO® item#5", "xbox lego item 5"),
        ("🦄balloon 👍🏽 ❤️ 🇫🇷", "🦄 balloon 👍 ❤ 🇫🇷"),
        ("苹果 手机", "苹果手机"),
        ("苹果 iPhone，价格", "苹果iphone价格"),
        ("C++ vs C# vs C", "c++ vs c# vs c"),
        ("c#教程", "c#教程"),
        ("हिन्दी समाचार", "हिन्दी समाचार"),
        ("?!", ""),
    ],
)
def test_normalize_query_removes_case_punctuation_and_width(raw_query, expected):
    assert text.normalize_query(raw_query) == expected


@given(QUERIES | st.text())
def test_normalize_query_is_idempotent_and_ignores_display_normalization(raw_query):
    normalized = text.normalize_query(raw_query)
    assert (
        text.normalize_query(normalized)
        == text.normalize_query(text.normalize_display_text(raw_query))
        == normalized
    )


@given(QUERIES, QUERIES)
@example("c#", "m")
@example("乾", "隆")
@example("3.", "4")
def test_normalize_query_maps_a_prefix_to_a_prefix(prefix, suffix):
    assert text.normalize_query(prefix + suffix).startswith(text.normalize_query(prefix))


@given(QUERIES)
def test_normalized_query_is_a_subsequence_of_the_folded_display_text(raw_query):
    folded = iter("".join(map(text.fold_character, text.normalize_display_text(raw_query))))
    compact_query = text.remove_spaces(text.normalize_query(raw_query))
    assert all(character in folded for character in compact_query)


def test_get_spacing_key_merges_spacing_variants_but_not_numbers():
    def get_keys(*queries):
        return {text.get_spacing_key(text.normalize_query(query)) for query in queries}

    assert get_keys("e-bike 2 pump", "ebike2 pump", "E Bike 2pump") == {"ebike2pump"}
    assert get_keys("size 3-4", "size 34", "size 3/4") == {"size3 4", "size34", "size3/4"}


def test_user_dictionary_in_traditional_characters_applies_to_normalized_queries():
    assert Segmenter("雲朵麵包 1000").split_words("云朵面包做法") == ("云朵面包", "做法")


@given(QUERIES)
def test_join_words_inverts_split_words(raw_query):
    normalized = text.normalize_query(raw_query)
    assert text.join_words(Segmenter().split_words(normalized)) == normalized


def test_split_words_splits_by_script_and_with_jieba():
    assert Segmenter().split_words("北京大学iphone 15价格") == ("北京大学", "iphone", "15", "价格")


def test_user_dictionary_is_pickled_with_its_segmenter_and_affects_no_other(tmp_path):
    (tmp_path / "words.txt").write_bytes("\ufeff云朵面包 1000\r\n\r\n".encode())
    segmenter = Segmenter.from_file(tmp_path / "words.txt")
    segmenter.split_words("先加载")
    assert pickle.loads(pickle.dumps(segmenter)).split_words("云朵面包做法") == ("云朵面包", "做法")
    assert Segmenter().split_words("云朵面包做法") == ("云朵", "面包", "做法")


def test_segmenter_rejects_a_dictionary_that_is_not_utf8(tmp_path):
    (tmp_path / "words.txt").write_bytes("云朵面包".encode("gbk"))
    with pytest.raises(UserError, match="UTF-8"):
        Segmenter.from_file(tmp_path / "words.txt")


@settings(max_examples=1000)
@given(st.text("aB7 +#.\t") | st.text("aB70./'-") | st.text("a7 .,:/&?=_'-"))
def test_normalize_query_ascii_fast_path_matches_the_regex_path(raw_query):
    assert text.normalize_query(raw_query) == text.normalize_query(f"{raw_query}…")
