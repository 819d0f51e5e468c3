"""Property tests: every query of a generated pool is found from each kind of variant of itself."""

import random
import string

import pytest
from hypothesis import assume, example, given, settings
from hypothesis import strategies as st

from fmn import text
from fmn.suggest.highlighting import find_highlights
from fmn.suggest.matching import (
    EXACT_MATCH,
    MIN_DIRECT_SCORE,
    MIN_TYPO_SCORE,
    NO_MATCH,
    get_min_match_score,
)
from fmn.suggest.matching.analysis import analyze_query
from fmn.suggest.request.prefix import Prefix
from tests.support.completion_pool import CompletionPool, score_match

# Each word as displayed, and as typed without accents or punctuation.
ENGLISH_WORDS = {
    word: word
    for word in "walnut cordless garden hammock lantern bicycle stainless waterproof lamp".split()  # noqa: SIM905
} | {"Café": "cafe", "T-shirt": "tshirt", "men's": "mens", "Wi-Fi": "wifi", "fußball": "fussball"}
# Each word with its pinyin, its traditional form and homophones of its characters.
CHINESE_WORDS = {
    "重庆": ("chong qing", "重慶", "虫轻"),
    "长裙": ("chang qun", "長裙", "常群"),
    "银行": ("yin hang", "銀行", "音航"),
    "绿色": ("lv se", "綠色", "旅瑟"),
    "空调": ("kong tiao", "空調", "孔条"),
    "音乐": ("yin yue", "音樂", "因月"),
    "会计": ("kuai ji", "會計", "快记"),
    "手机": ("shou ji", "手機", "首鸡"),
    "西安": ("xi an", "西安", "希按"),
    "榴莲": ("liu lian", "榴蓮", "留连"),
    "洗衣机": ("xi yi ji", "洗衣機", "喜一击"),
    "自行车": ("zi xing che", "自行車", "字形彻"),
}


def generate_queries(vocabulary, seed):
    rng = random.Random(seed)
    return sorted({tuple(rng.sample(list(vocabulary), rng.randint(2, 4))) for _ in range(60)})


ENGLISH_QUERIES = generate_queries(ENGLISH_WORDS, 0)
CHINESE_QUERIES = generate_queries(CHINESE_WORDS, 1)
seeded = settings(derandomize=True, deadline=None, max_examples=40)
randoms = st.integers(0, 1000).map(random.Random)


@pytest.fixture(scope="module")
def pool(tmp_path_factory):
    texts = [*map(" ".join, ENGLISH_QUERIES), *map("".join, CHINESE_QUERIES), "lamp with stand"]
    return CompletionPool(texts, tmp_path_factory.mktemp("index"))


def add_typo(word, rng):
    """Return `word` with one edit, after its first letter and before its last."""
    offset = rng.randrange(1, len(word) - 1)
    head, tail = word[:offset], word[offset:]
    letter = rng.choice(string.ascii_lowercase)
    edited_tails = [letter + tail, letter + tail[1:], tail[1] + tail[0] + tail[2:]]
    return head + rng.choice(edited_tails + [tail[1:]] * (len(word) > 4))


def edit_any_word(words, rng, edit):
    index = rng.randrange(len(words))
    return [*words[:index], edit(words[index], rng), *words[index + 1 :]]


def skip_any_word(words, rng):
    index = rng.randrange(1, len(words) - 1) if len(words) > 2 else 0
    return [*words[:index], *words[index + 1 :]]


def add_space(word, rng):
    offset = rng.randrange(1, len(word) - 1)
    return f"{word[:offset]} {word[offset:]}"


def list_syllables(words):
    return [syllable for word in words for syllable in CHINESE_WORDS[word][0].split()]


def romanize(words):
    return "".join(list_syllables(words))


def confuse_sounds(syllable):
    for first, second in [("ch", "c"), ("sh", "s"), ("zi", "zhi"), ("ing", "in"), ("in", "ing")]:
        if first in syllable:
            return syllable.replace(first, second)
    return syllable


EXACT_VARIANTS = {
    "prefix": lambda words, rng: " ".join(words)[: rng.randint(1, 30)],
    "no spaces": lambda words, _: "".join(words),
    "hyphens": lambda words, _: "-".join(words).upper(),
    "extra space": lambda words, rng: " ".join(edit_any_word(words, rng, add_space)),
    "trailing space": lambda words, rng: "".join(words[: rng.randint(1, 4)]) + " ",
}
ENGLISH_VARIANTS = EXACT_VARIANTS | {
    "inner words": lambda words, _: "".join(words[1:])[:-1],
    "any order": lambda words, rng: " ".join(rng.sample(words, len(words)))[:-1],
    "skipped word": lambda words, rng: " ".join(skip_any_word(words, rng)),
    "word prefixes": lambda words, _: " ".join(word[:3] for word in words),
    "stop words": lambda words, _: "the " + " and ".join(words),
    "typo": lambda words, rng: " ".join(edit_any_word(words, rng, add_typo)),
    "typo without spaces": lambda words, rng: add_typo("".join(words), rng),
    "typo in any order": lambda words, rng: " ".join(edit_any_word(words[::-1], rng, add_typo)),
}
CHINESE_VARIANTS = {
    "traditional": lambda words, _: "".join(CHINESE_WORDS[word][1] for word in words),
    "infix": lambda words, rng: "".join(words)[rng.randint(1, 2) :][: rng.randint(1, 6)],
    "any order": lambda words, rng: rng.choice(["", " "]).join(rng.sample(words, len(words))),
    "skipped word": lambda words, rng: "".join(skip_any_word(words, rng)),
    "pinyin": lambda words, rng: romanize(words)[: rng.randint(1, 40)],
    "separated pinyin": lambda words, rng: rng.choice(" '").join(list_syllables(words)),
    "umlaut": lambda words, rng: romanize(words).replace("v", rng.choice("uü")),
    "inner pinyin": lambda words, _: romanize(words[1:]),
    "pinyin in any order": lambda words, _: " ".join(romanize([word]) for word in words[::-1]),
    "initials": lambda words, _: "".join(syllable[0] for syllable in list_syllables(words)),
    "pinyin and initials": lambda words, rng: "".join(
        rng.choice([syllable, syllable[0]]) for syllable in list_syllables(words)
    ),
    "character and pinyin": lambda words, _: words[0][0] + "".join(list_syllables(words)[1:]),
    "word and initials": lambda words, _: (
        words[0] + "".join(syllable[0] for syllable in list_syllables(words[1:]))
    ),
    "fuzzy pinyin": lambda words, _: "".join(map(confuse_sounds, list_syllables(words))),
    "typo in pinyin": lambda words, rng: add_typo(romanize(words), rng),
    "typo in fuzzy pinyin": lambda words, rng: add_typo(
        "".join(map(confuse_sounds, list_syllables(words))), rng
    ),
    "homophones": lambda words, rng: "".join(
        edit_any_word(words, rng, lambda word, _: CHINESE_WORDS[word][2])
    ),
}


def assert_found(pool, input_text, display_text):
    """Assert that `display_text` matches, and is listed unless a better tier hides it."""
    score = score_match(input_text, display_text)
    assert score != NO_MATCH
    for length in range(1, len(input_text)):  # each keystroke reuses the lookups of the last
        pool.list_completions(input_text[:length])
    completions = pool.list_completions(input_text, limit=200)
    best_score = max(score_match(input_text, completion) for completion in completions)
    assume(score >= get_min_match_score(best_score))
    assert display_text in completions
    _, _, words = pool.entries[text.normalize_query(display_text)]
    assert find_highlights(Prefix(input_text), display_text, words)


@pytest.mark.parametrize("kind", ENGLISH_VARIANTS)
@seeded
@given(st.sampled_from(ENGLISH_QUERIES), randoms)
def test_english_query_is_found_from_each_variant(pool, kind, words, rng):
    input_text = ENGLISH_VARIANTS[kind]([ENGLISH_WORDS[word] for word in words], rng)
    assert_found(pool, input_text, " ".join(words))
    if kind in EXACT_VARIANTS:
        assert score_match(input_text, " ".join(words)) == EXACT_MATCH


@pytest.mark.parametrize("kind", CHINESE_VARIANTS)
@seeded
@given(st.sampled_from(CHINESE_QUERIES), randoms)
def test_chinese_query_is_found_from_each_variant(pool, kind, words, rng):
    assert_found(pool, CHINESE_VARIANTS[kind](words, rng), "".join(words))


FRAGMENTS = [
    *"acegnu '-3.🦄长机西",
    "la",
    "mp",
    "wi",
    "fi",
    "men",
    "the ",
    "xi",
    "shou",
    "ji",
    "手机",
]


@settings(seeded, max_examples=150)
@given(st.lists(st.sampled_from(FRAGMENTS), min_size=1, max_size=5).map("".join))
@example("with the ")
def test_index_and_prefilter_agree_with_a_scan_of_the_matchers(pool, input_text):
    prefix = Prefix(input_text)
    assume(prefix.normalized)
    scores = {}
    for query, (_, display_text, words) in pool.entries.items():
        match = prefix.find_match(analyze_query(words))
        scores[display_text] = match.score if match else NO_MATCH
        assert prefix.score_match(query, words) == scores[display_text]
    min_score = get_min_match_score(max(scores.values()))
    expected = {display_text for display_text, score in scores.items() if score >= min_score}
    for length in range(1, len(input_text)):  # each keystroke reuses the lookups of the last
        pool.list_completions(input_text[:length])
    assert set(pool.list_completions(input_text, limit=200)) == expected

    ascii_scores = {q: scores[entry[1]] for q, entry in pool.entries.items() if q.isascii()}
    lines = text.remove_spaces("\n".join(["", *ascii_scores]))
    for allows_typo, min_score in ((False, MIN_DIRECT_SCORE), (True, MIN_TYPO_SCORE)):
        matches = {index for index, score in enumerate(ascii_scores.values()) if score >= min_score}
        assert matches <= set(prefix.prefilter.select_queries(lines, allows_typo))


@pytest.fixture(scope="module")
def sparse_pool(tmp_path_factory):
    """English only, and so small that a word's first letters select few queries."""
    texts = [*map(" ".join, ENGLISH_QUERIES[::5]), "lamp with stand", "wal nut", "garden 14"]
    return CompletionPool(texts, tmp_path_factory.mktemp("sparse"))


@settings(seeded, max_examples=300)
@given(
    st.lists(st.sampled_from([*ENGLISH_WORDS.values(), "with"]), min_size=1, max_size=3), randoms
)
def test_anchor_rows_agree_with_a_scan_of_the_matchers(sparse_pool, words, rng):
    typed = " ".join(words)
    index = rng.randrange(min(len(typed), 8))
    typed = (
        typed[:index]
        + rng.choice(["", "a", " ", typed[index], typed[index] * 2])
        + typed[index + 1 :]
    )
    prefix = Prefix(typed := typed[: rng.randint(5, 16)])
    assume(prefix.typed.anchor)
    scores = {entry[1]: prefix.score_match(q, entry[2]) for q, entry in sparse_pool.entries.items()}
    min_score = get_min_match_score(max(scores.values()))
    expected = {display_text for display_text, score in scores.items() if score >= min_score}
    assert set(sparse_pool.list_completions(typed)) == expected
