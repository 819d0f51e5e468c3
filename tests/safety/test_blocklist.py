"""Tests that a blocked term holds in every spelling, and that harmless queries stay."""

import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.events.event import Event
from fmn.safety.blocklist import Blocklist
from fmn.safety.builtin_blocklist import (
    PINYIN_FILE,
    BuiltinBlocklist,
    list_builtin_pinyin,
    read_package_lines,
)
from tests.support.release_builder import NOW, at_minute

WORDS = st.text("abdeilorstz", min_size=4, max_size=8)
CONTEXTS = st.sampled_from(["{}", "buy {} now", "{}2027", "www.{}.com", "下载{}网站"])


def insert_text(text):
    return lambda word, index: word[:index] + text + word[index:]


def replace_letter(letters, replacements):
    table = str.maketrans(letters, replacements)
    return lambda word, index: word[:index] + word[index].translate(table) + word[index + 1 :]


VARIANTS = {
    "case": lambda word, _: word.upper(),
    "width": lambda word, _: "".join(chr(ord(letter) + 0xFEE0) for letter in word),
    "accent": insert_text("\u0308"),
    "joiner": insert_text("\u200d"),
    "soft hyphen": insert_text("\u00ad"),
    "space": insert_text(" "),
    "hyphen": insert_text("-"),
    "apostrophe": insert_text("’"),
    "emoji": insert_text("🔥"),
    "dots": lambda word, _: ".".join(word),
    "elision": lambda word, _: f"l'{word}",
    "plural": lambda word, _: (
        word + ("es" if word.endswith("ss") else "" if word[-1] == "s" else "s")
    ),
    "digit": replace_letter("oileastb", "01134578"),
    "symbol": replace_letter("asi", "@$!"),
    "asterisk": replace_letter("aeio", "****"),
    "homoglyph": replace_letter("aeois", "аеоіѕ"),
}


@pytest.mark.parametrize("variant", VARIANTS)
@given(word=WORDS, context=CONTEXTS, index=st.integers(1, 2))
def test_blocked_word_holds_in_each_variant(variant, word, context, index):
    assert Blocklist(word).matches(context.format(VARIANTS[variant](word, index)))


@given(WORDS, WORDS, st.sampled_from(["", " ", "-"]), st.sampled_from(["", " ", "-"]))
def test_spacing_of_rule_and_query_is_ignored(first, second, rule_separator, query_separator):
    assert Blocklist(first + rule_separator + second).matches(first + query_separator + second)


@given(WORDS, CONTEXTS)
def test_blocked_word_does_not_match_inside_another_word(word, context):
    assert not Blocklist(f"q{word}q").matches(context.format(f"xq{word}q q{word}qx"))


@pytest.mark.parametrize(
    ("rules", "expected_blocked", "expected_allowed"),
    [
        (
            "外挂",
            ["西西外挂网", "cf外掛", "外 挂", "waigua", "wai gua", "外gua", "外卦下载"],
            ["海外挂号", "室外挂机", "waiguan", "意外卦象"],
        ),
        ("色色", ["色色网"], ["形形色色", "红色色卡"]),
        ("酒色", ["酒色网"], ["酒色之徒"]),
        ("鸡", ["鸡"], ["鸡蛋", "机"]),
        ("马克", ["马克图片"], ["make up"]),
        ("*acme*", ["bestacmeshop", "bestacm3shop", "ac me"], ["mac menu"]),
        ("acme*", ["acmeshop", "wwwacmecom"], ["myacme"]),
        ("acme", ["wwwacmecom", "acme++", "aaacme"], ["acmecom"]),
        ("c\n3", ["vitamin c", "size 3"], ["c++", "c#", "3/4", "30"]),
        ("penis\n!pen is", ["penis"], ["my pen is dry"]),
        ("dick\n!dick's shop", ["dick's"], ["Dick's shop", "dicks shop"]),
        ("pie\n!/pie(?=.*chart)/", ["pie", "chart pie"], ["pie 3d chart"]),
        # Patterns that were written for unfolded queries.
        ("/^café|fußball|賭博/", ["cafe", "Café", "fussball", "赌博"], ["a cafe"]),
        ("/^[-賭é]+$/\n/[^一-龥a-z ]{9}/", ["赌", "é"], ["博", "f"]),
        ("/men s 1 5/", ["men's 1.5"], ["men 1.5"]),
    ],
)
def test_rules_block_only_the_expected_queries(rules, expected_blocked, expected_allowed):
    queries = expected_blocked + expected_allowed
    assert list(filter(Blocklist(rules).matches, queries)) == expected_blocked


def test_builtin_blocklist_blocks_disguised_terms():
    queries = [
        *["性爱网", "黃色電影下載", "pörn", "p0rn", "po\u200drn", "pooorn", "$ex", "f*ck"],
        *["b00bs", "freepornvideos", "seqing", "色qing", "成人电影院", "三集片"],
        *["nude girls in heels", "sexy porn dress", "photos of 9-12 year old girls"],
    ]
    assert [query for query in queries if not BuiltinBlocklist().matches(query)] == []


def test_builtin_blocklist_blocks_a_word_for_a_minor_beside_imagery_or_a_sexual_word():
    queries = [
        *("young girl gallery", "galleries of teenagers", "13 yr old models", "very young boys"),
        # Without the word for a minor, each of these is an allowed style of clothes.
        *("sexy little girl dress", "sexy costume for kids", "女童性感泳衣"),
        "hot young kids",
    ]
    assert [query for query in queries if not BuiltinBlocklist().matches(query)] == []


def test_builtin_blocklist_allows_shop_queries_for_minors():
    queries = [
        *("little girls thong sandals", "lego models for 8 year old", "teen gallery wall art"),
        *("teen skinny jeans", "hot wheels for 5 year old", "nude tights for kids", "女童泳衣"),
        *("lolita dress", "young girls bike", "25 year old whisky gallery", "teen girls"),
    ]
    assert list(filter(BuiltinBlocklist().matches, queries)) == []


def test_builtin_blocklist_allows_shop_queries():
    queries = [
        *["Essex", "class", "nude block heels", "sexy red dress", "xxxs leggings"],
        *["xxxl hoodie", "strap on bag", "boob tape", "rapeseed oil", "cumin", "spices"],
        *["shiitake", "chicken breast", "cocktail sauce", "naked juice", "condoms"],
        *["anal fissure cream", "pregnancy test", "horny goat weed", "sill cock", "hex nut"],
        *["fag bearing 6205", "top ornament", "golden shower head", "white power strip"],
        *["iphone se x case", "galaxy s3 x", "7175 battery", "5 ex cards", "assassin's creed"],
        *["scunthorpe", "analog stick", "形形色色", "黄色连衣裙", "成人纸尿裤", "成人网球拍"],
        *["黑色情侣装", "女优雅连衣裙", "925银女戒指", "纯银片", "蟹肉棒", "三黄片", "淫羊藿"],
        *["避孕套", "室内射灯", "av视频线", "汽车震动", "假睫毛片", "怎么做ai视频", "火爆乳液"],
        *["金黄色图片"],
    ]
    assert list(filter(BuiltinBlocklist().matches, queries)) == []


def test_suggester_checks_the_display_text(make_suggester):
    history = [Event(user="u", time=at_minute(NOW - 5), query=query) for query in ("$ex", "exam")]
    texts = [suggestion.text for suggestion in make_suggester().complete("ex", history)]
    assert ("exam" in texts, "$ex" in texts) == (True, False)


def test_stored_pinyin_is_that_of_the_builtin_chinese_terms():
    assert read_package_lines(PINYIN_FILE) == list_builtin_pinyin()


def test_builtin_list_blocks_pinyin_without_loading_pypinyin():
    program = (
        "import sys; from fmn.safety.builtin_blocklist import BuiltinBlocklist as B; "
        "print(B().matches('se qing'), B().matches('café'), 'pypinyin' in sys.modules)"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", program]).split()
        == b"True False False".split()
    )
