"""A release of a made-up outdoor shop, with clicks, misspellings and other defects in its log."""

import pytest

from tests.support.release_builder import open_suggester, write_release

USER_COUNTS = {
    "gift card": 900,
    "sale": 700,
    "sleeping bag": 400,
    "sleeping bag liner": 60,
    "sleeping bag liner silk": 30,
    "down sleeping bag": 50,
    "sleeping bags": 9,
    "sleepingbag": 12,
    "sleeping": 3,
    "sleping bag": 20,
    "bivvy sack": 40,
    "bag of holding": 4,
    "map of the alps": 200,
    "map of": 4,
    "map alps": 5,
    "tent": 300,
    "tent pegs": 40,
    "tent pegs for sand": 20,
    "canoe paddle": 80,
    "canoe padd": 3,
    "kayak": 150,
    "kayak rack": 30,
    "life jacket": 60,
    "thermos": 300,
    "thermoz": 5,
    "thermod": 5,
    "carabiner": 40,
    "carabeener": 50,
    "gps 700": 90,
    "gps 750": 3,
    "skirt": 4,
    "shirt": 300,
    "wool socks, thick": 30,
    "登山杖": 60,
    "登山仗": 6,
    "promo_tents_20260301": 80,
    "promo_boats": 30,
    "max_load": 30,
    **{f"item {letter}{letter}": 200 for letter in "abcdefghijklmnopqrst"},
}
TRANSITION_COUNTS = {
    ("kayak", "life jacket"): 12,
    ("kayak", "gift card"): 15,
    ("sale", "gift card"): 500,
    ("carabeener", "carabiner"): 30,
}
CLICK_COUNTS = {
    ("sleeping bag", "bag"): 300,
    ("sleeping bag", "best-seller"): 100,
    ("bivvy sack", "bag"): 30,
    ("gift card", "best-seller"): 800,
    ("thermos", "flask"): 250,
    ("thermod", "heater"): 5,
    ("canoe paddle", "paddle"): 70,
    ("canoe padd", "paddle"): 3,
    ("gps 700", "gps"): 80,
    ("gps 750", "gps"): 3,
    ("登山杖", "pole"): 50,
    ("登山仗", "pole"): 5,
}


@pytest.fixture(scope="session")
def shop_release(tmp_path_factory):
    root = tmp_path_factory.mktemp("shop")
    return write_release(root, USER_COUNTS, TRANSITION_COUNTS, CLICK_COUNTS)


@pytest.fixture(scope="session")
def shop(shop_release):
    return open_suggester(shop_release, shop_release)
