"""Tests of the phrases that are mined from titles, brands and categories."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn import text
from tests.support.catalogue_builder import build_product, mine_phrases

FILLER_PRODUCTS = [build_product("Spare Part", f"Maker{number}") for number in range(501)]
"""With these, a catalogue is too large for one title to be enough."""


def list_texts(products):
    return {phrase.text for phrase in mine_phrases(products)[1]}


def test_stuffed_titles_give_their_own_noun_phrases_and_nothing_else():
    titles = [
        "2pcs New Elegant Ceramic Coffee Mug With Lid, Birthday Gift, Home Decor, Large Capacity",
        "1pc 12oz Cute Cat Pattern Ceramic Coffee Mug For Office, Birthday Gift, Home Decor",
        "Hot Sale Speckled Ceramic Coffee Mugs, Set Of 4, Birthday Gift, Large Capacity, Daily Use",
    ]
    texts = list_texts([build_product(title) for title in titles])
    assert texts == {"mug", "coffee mug", "ceramic coffee mug"}


def test_brand_category_and_their_combination_are_phrases():
    products = [
        build_product("Trailco Light Running Shoes", "Trailco", "Shoes > Women Running Shoes"),
        build_product("Glass Kettle", "Generic", "Other Kitchen Appliances"),
    ]
    kinds = {phrase.text: phrase.kind for phrase in mine_phrases(products)[1]}
    expected_kinds = {
        "Trailco": "brand",
        "women's running shoes": "category",
        "Trailco running shoes": "brand_type",
        "kitchen appliances": "category",
    }
    assert expected_kinds.items() <= kinds.items()
    assert not any("Generic" in phrase for phrase in kinds)


def test_own_brand_is_not_combined_with_types():
    products = [build_product(title, "Housely") for title in ("Oak Desk", "Steel Kettle")]
    assert {item for item in list_texts(products) if "Housely" in item} == {"Housely"}


def test_joined_category_applies_only_the_part_that_the_title_has():
    product = build_product("Pearl Necklace", category="Necklaces & Watches > Pendants")
    (analysis,), _ = mine_phrases([product])
    assert analysis.categories == ["pendants", "necklaces"]
    assert "watches" not in analysis.terms


@pytest.mark.parametrize(
    ("title", "brand", "expected_name"),
    [
        ("Pearphone xPhone 15 Pro, 256GB, Blue", "Pearphone", "xPhone 15 Pro"),
        ("Lords of Dust: Frozen Empire 3", "", "Lords of Dust"),
        ("Lords of Dust: Frozen Empire 3", "", "Frozen Empire 3"),
        ("星河Nova 12 Pro 12GB+512GB 雅川青 智能手机", "星河（XINGHE）", "星河Nova 12 Pro"),
    ],
)
def test_model_and_short_title_keep_their_case(title, brand, expected_name):
    assert expected_name in list_texts([build_product(title, brand)])


def test_large_catalogue_needs_several_titles_unless_the_noun_is_rare():
    titles = ["Folding Lantern 30cm", "Folding Lantern 40cm", "Quiet Humidifier For Bedroom, 4L"]
    products = [*FILLER_PRODUCTS, *(build_product(f"{title}, Zq81442") for title in titles)]
    products = [product._replace(title=f"1pc {product.title}") for product in products]
    texts = list_texts(products)
    assert "humidifier" in texts
    assert texts.isdisjoint(["quiet humidifier", "folding lantern"])
    assert "folding lantern" in list_texts(
        [*products, build_product("1pc Brass Folding Lantern, Zq1")]
    )


def test_chinese_titles_give_modifier_with_noun():
    products = [
        build_product("2026夏季新款法式碎花连衣裙女收腰显瘦气质长裙", "云岚", "女装 > 连衣裙"),
        build_product("包邮碎花连衣裙女夏小个子温柔风", "星溪", "女装 > 连衣裙"),
        build_product("纯棉短袖T恤男夏季宽松圆领", "其他", "男装 > T恤"),
        build_product("短袖T恤男士透气白色打底衫", "无品牌", "男装 > T恤"),
    ]
    assert list_texts(products) == {
        *("女装", "连衣裙", "碎花连衣裙", "云岚", "云岚连衣裙", "星溪", "星溪连衣裙"),
        *("男装", "T恤", "短袖T恤"),
    }


def test_chinese_title_without_category_gives_the_noun_that_modifies_no_other():
    titles = ["适用苹果磁吸手机壳新款超薄", "磁吸手机壳磨砂防摔"]
    assert list_texts([build_product(title) for title in titles]) == {"手机壳", "磁吸手机壳"}


_PIECES = [*"ab1 ,&()/-'\"×🙂裙机的华T", "the ", "for ", " pcs", "mug "]
_FIELDS = st.lists(st.sampled_from(_PIECES)).map("".join)


@given(_FIELDS, _FIELDS, _FIELDS)
def test_any_product_gives_only_short_phrases_with_words(title, brand, category):
    for phrase in mine_phrases([build_product(title, brand, category)])[1]:
        assert text.normalize_query(phrase.text)
        assert len(phrase.text.split()) <= 9
