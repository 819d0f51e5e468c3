"""Lists the phrases that may describe one product. `selection` keeps those that many agree on."""

from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple
from zlib import crc32

from fmn import text
from fmn.caches import cache_text
from fmn.text.term_index import list_title_terms
from fmn.text.terms import get_variant_key
from fmn_pipelines.transforms.catalogue import lexicon
from fmn_pipelines.transforms.catalogue.categories import select_category_phrases
from fmn_pipelines.transforms.catalogue.titles import (
    Run,
    find_model_name,
    find_type_run,
    get_stem,
    group_clauses,
    join_phrase,
    list_plain_names,
    may_be_type,
    restore_case,
    split_title,
)
from fmn_schemas.catalogue import BRAND, BRAND_TYPE, CATEGORY, DEPARTMENT, NAME, NOUN_PHRASE

CLEAR_TYPE = "clear_type"
"""The kind of a product's own noun, or of the phrase that ends a short title."""
TYPE, MODIFIER = "type", "modifier"
"""The kinds that only count how a word is used: as a product's noun, or before that noun."""
_MAX_PHRASE_WORDS, _MAX_BRAND_WORDS = 3, 4
_MAX_CHINESE_LENGTH = 9
_MAX_CLEAR_TITLE_TOKENS, _MAX_MODEL_TITLE_TOKENS = 12, 18
_SIGNATURE_WORDS = 6


class Mention(NamedTuple):
    """One occurrence of a phrase in one product."""

    key: str
    """What the phrase shares with its variants in spacing and plurals."""
    text: str
    kind: str
    noun: str = ""
    """The stem of its last word, if it is a category or a noun phrase."""
    brand_key: str = ""
    type_key: str = ""
    """For a brand with a type, the key of each. The latter is empty for a category."""


class ProductAnalysis(NamedTuple):
    """The `terms` by which a search finds a product, and its phrases."""

    terms: list[str]
    categories: list[str]
    """The display texts of its categories, the most specific first."""
    mentions: list[Mention]
    signature: int
    """A hash that its variants in size and quantity share, so that they count as one title."""


def analyze_product(
    title: str, brand: str, categories: Sequence[str], segmenter: text.Segmenter
) -> ProductAnalysis:
    """Analyze the product with `title`, `brand` and `categories`, which are broadest first."""
    brand_names = _list_brand_names(brand)
    terms = list_title_terms(f"{title} , {' , '.join(brand_names)}")
    leaf_category = categories[-1].lower() if categories else ""
    tokens = split_title(_remove_brand(title, brand_names), segmenter, leaf_category)
    clauses = group_clauses(tokens)
    runs = [run for clause in clauses for run in clause]
    type_run = find_type_run(clauses, [leaf_category] if categories else [])
    if type_run and (tokens[0] == "the" or type_run[-1] in find_model_name(tokens)):
        type_run = ()  # it is a part of a name
    title_stems = set(map(text.stem_word, terms))
    category_levels = select_category_phrases(
        categories, title_stems, title, type_run[-1] if type_run else ""
    )
    category_phrases = [phrase for level in category_levels for phrase in level]
    mentions = [
        *_mention_categories(category_levels, type_run),
        *(Mention(get_phrase_key(name), name, BRAND) for name in brand_names),
        *_mention_brand_type(brand_names, category_phrases, type_run, title_stems, title),
        *_mention_names(title, tokens, brand_names, type_run),
        *_mention_noun_phrases(runs, type_run, category_phrases),
    ]
    distinct_mentions = {mention.key: mention for mention in reversed(mentions)}
    word_uses = [
        Mention(get_stem(word), "", TYPE if word is type_run[-1] else MODIFIER) for word in type_run
    ]
    category_texts = list(map(join_phrase, category_phrases))
    first_words = [word for run in runs for word in run][:_SIGNATURE_WORDS]
    return ProductAnalysis(
        terms=list(terms.union(*map(_list_category_terms, category_texts))),
        categories=category_texts,
        mentions=[*distinct_mentions.values(), *word_uses],
        signature=crc32(" ".join([brand, *(first_words or tokens)]).encode()),
    )


_list_category_terms = cache_text(50_000)(list_title_terms)


@cache_text(200_000)
def get_phrase_key(display_text: str) -> str:
    """Return what `display_text` shares with its variants in spacing and plurals."""
    return get_variant_key(text.normalize_query(display_text).split())


@cache_text(50_000)
def _list_brand_names(brand: str) -> list[str]:
    """Return the names in `brand`: 华为（HUAWEI） has two, and a placeholder none."""
    brand = text.normalize_display_text(brand.replace("®", ""))
    names = [brand]
    if text.has_chinese(brand):
        names = [name.strip() for name in brand.rstrip(")").replace("(", "/").split("/")]
        names.sort(key=str.isascii)
    return [
        name
        for name in names
        if (stem := get_stem(name))
        and stem not in lexicon.PLACEHOLDERS
        and len(name.split()) <= _MAX_BRAND_WORDS
    ]


def _remove_brand(title: str, brand_names: Collection[str]) -> str:
    """Return `title` without the `brand_names` that start it, however often they are repeated."""
    title = text.normalize_display_text(title)
    for name in (*brand_names, *brand_names):
        rest = title[len(name) :]
        is_whole_word = not (name[-1].isascii() and rest[:1].isascii() and rest[:1].isalnum())
        if title[: len(name)].lower() == name.lower() and is_whole_word:
            title = rest.lstrip(" ()/®-:")
    return title


@cache_text(200_000)
def _mention_phrase(words: Run, kind: str) -> Mention:
    display_text = join_phrase(words)
    return Mention(get_phrase_key(display_text), display_text, kind, get_stem(words[-1]))


def _mention_categories(levels: Sequence[Sequence[Run]], type_run: Run) -> Iterator[Mention]:
    """Yield the phrases of the category `levels`. A broad one that is no type is a department."""
    type_stems = {get_stem(word) for word in type_run[-1:]} - lexicon.RELATIONAL_NOUNS
    for index, phrases in enumerate(levels):
        for phrase in phrases:
            is_department = index > 0 and get_stem(phrase[-1]) not in type_stems
            yield _mention_phrase(phrase, DEPARTMENT if is_department else CATEGORY)


def _mention_noun_phrases(
    runs: Sequence[Run], type_run: Run, category_phrases: Sequence[Run]
) -> Iterator[Mention]:
    """Yield the phrases that end with the product's own noun, which its title or category gives.

    That leaves out what a title adds for search engines: a mug is no `birthday gift`.
    """
    category_stems = {get_stem(phrase[-1]) for phrase in category_phrases}
    type_stems = {*category_stems, *map(get_stem, type_run[-1:])}
    for run in runs:
        stems, first_index = list(map(get_stem, run)), 0
        for index, stem in enumerate(stems):
            if stem not in type_stems or not (stem in category_stems or may_be_type(run[index])):
                continue
            # In `pillow cover`, the pillow is a modifier.
            if index + 1 < len(run) and stems[index + 1] in type_stems - {stem}:
                continue
            for start in range(max(first_index, index + 1 - _MAX_PHRASE_WORDS), index + 1):
                if _is_well_formed(words := run[start : index + 1]):
                    yield _mention_phrase(words, NOUN_PHRASE)
            first_index = index + 1  # `tote bag shoulder bag` is two phrases


@cache_text(200_000)
def _is_well_formed(words: Run) -> bool:
    """Return whether the modifiers in `words` are in the order and form of one noun phrase."""
    *modifiers, noun = stems = list(map(get_stem, words))
    if not modifiers:
        return noun not in lexicon.RELATIONAL_NOUNS
    if stems[0] in lexicon.EDITIONS - lexicon.ATTRIBUTES - {"air"}:
        return False
    if len(set(stems)) < len(stems) or not lexicon.AUDIENCES.isdisjoint(stems[1:]):
        return False
    if text.has_chinese(noun):
        return len("".join(words)) <= _MAX_CHINESE_LENGTH
    # A plural ends a phrase, and an attribute starts one: `covers cases`, `crossbody square bag`.
    has_inner_plural = any(
        word == f"{stem}s"
        and stem not in lexicon.AUDIENCES
        and word not in lexicon.PLURAL_MODIFIERS
        for word, stem in zip(words, modifiers, strict=False)
    )
    is_attribute = [stem in lexicon.ATTRIBUTES for stem in modifiers]
    return not has_inner_plural and is_attribute != [False, True]


def _mention_names(
    title: str, tokens: Sequence[str], brand_names: Sequence[str], type_run: Run
) -> Iterator[Mention]:
    """Yield what `title`, split into `tokens`, says by itself: its model, name and type."""
    is_chinese = text.has_chinese(title)
    if (is_chinese or len(tokens) <= _MAX_MODEL_TITLE_TOKENS) and (
        model := find_model_name(tokens)
    ):
        has_brand = len(model) == 1 or (is_chinese and text.has_chinese("".join(brand_names)))
        yield _mention_phrase((*brand_names[:has_brand], *restore_case(model, title)), NAME)
    is_short = len(tokens) <= _MAX_CLEAR_TITLE_TOKENS
    for name in list_plain_names(tokens) if is_short else ():
        words = restore_case(name, title)
        if name == type_run:  # a description, in which only a word such as iPhone has a case
            words = tuple(word.lower() if word.istitle() else word for word in words)
        yield _mention_phrase(words, NAME)
    # The word before a Chinese noun is as often a part of a name that the segmenter lacks.
    for words in (type_run[-2:] if is_short and not is_chinese else (), type_run[-1:]):
        if words and _is_well_formed(words):
            yield _mention_phrase(words, CLEAR_TYPE)


def _mention_brand_type(
    brand_names: Sequence[str],
    category_phrases: Sequence[Run],
    type_run: Run,
    title_stems: Collection[str],
    title: str,
) -> Iterator[Mention]:
    """Yield the brand with as much of the product's category as `title` confirms, or its noun."""
    if not brand_names:
        return
    category = category_phrases[0] if category_phrases else ()
    words = tuple(word for word in category if get_stem(word) not in lexicon.AUDIENCES)
    is_confirmed = not type_run or all(
        word in title or get_stem(word) in title_stems for word in words
    )
    if not (is_category := bool(words) and is_confirmed and "&" not in words):
        is_specific = bool(type_run) and _is_well_formed(type_run[-1:])
        words = type_run[-1:] if is_specific else type_run[-2:]
    if words and get_phrase_key(join_phrase(words)) != (
        brand_key := get_phrase_key(brand_names[0])
    ):
        display_text = text.join_words((brand_names[0], join_phrase(words)))
        type_key = "" if is_category else get_phrase_key(join_phrase(words))
        yield Mention(
            get_phrase_key(display_text), display_text, BRAND_TYPE, "", brand_key, type_key
        )
