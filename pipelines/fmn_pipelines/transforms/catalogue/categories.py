"""Turns the names in a shop's taxonomy into the phrases that customers search for."""

from collections.abc import Collection, Sequence

import regex

from fmn import text
from fmn.caches import cache_text
from fmn_pipelines.transforms.catalogue import lexicon
from fmn_pipelines.transforms.catalogue.titles import Run, get_stem

_CONJUNCTION = regex.compile(r"\s*(?:[&,+/、，]|\band\b|(?<=\p{Han}{2})[与及和](?=\p{Han}{2}))\s*")
_QUALIFIER = regex.compile(r"\(.*?\)|^其[他它]")
_MAX_WORDS = 4


def select_category_phrases(
    categories: Sequence[str], title_terms: Collection[str], title: str, type_word: str
) -> list[list[Run]]:
    """Return the phrases of each of `categories` that apply to a product, the most specific first.

    A necklace in `Jewelry & Watches` is no watch, so a part of such a name applies only if the
    product's `title`, whose stems are `title_terms`, has it. A singular part may be a mere
    modifier, as in `Sugar & Creamer Pots`, so it must be the product's `type_word`.
    """
    levels: list[list[Run]] = []
    for category in reversed(categories):
        parts = _split_category(category)
        if len(parts) > 1:
            mentioned_parts = [
                part for part in parts if _is_mentioned(part, title_terms, title, type_word)
            ]
            # Where nothing else says what the product is, a customer finds it under the name.
            parts = mentioned_parts or ([] if levels else _join_parts(parts))
        levels.append(list(filter(_is_searchable, parts)))
    return levels


@cache_text(50_000)
def _split_category(category: str) -> list[Run]:
    name = _QUALIFIER.sub("", text.normalize_display_text(category).lower())
    parts = []
    for part in _CONJUNCTION.split(name):
        words = [word for word in part.split() if word not in lexicon.CATEGORY_QUALIFIERS]
        parts += [tuple(words)] if words else []
    return parts


def _is_mentioned(part: Run, title_terms: Collection[str], title: str, type_word: str) -> bool:
    if text.has_chinese(part[-1]):
        return part[-1] in title
    stems = [stem for stem in map(get_stem, part) if stem not in lexicon.AUDIENCES]
    is_noun = part[-1].endswith("s") or get_stem(part[-1]) == get_stem(type_word)
    return is_noun and all(stem in title_terms for stem in stems)


def _join_parts(parts: Sequence[Run]) -> list[Run]:
    is_pair = sum(map(len, parts)) == 2 and not text.has_chinese(parts[0][0])
    return [(*parts[0], "&", *parts[1])] if is_pair else []


@cache_text(50_000)
def _is_searchable(phrase: Run) -> bool:
    stem = get_stem("".join(phrase))
    is_vague = any(
        stem in words
        for words in (lexicon.PLACEHOLDERS, lexicon.AUDIENCES, lexicon.RELATIONAL_NOUNS)
    )
    stems = list(map(get_stem, phrase))
    has_vague_part = "&" in phrase and not lexicon.RELATIONAL_NOUNS.isdisjoint(stems)
    if has_vague_part or len(set(stems)) < len(stems):
        return False
    return len(phrase) <= _MAX_WORDS and len(stem) > 1 and not (is_vague or stem.isdigit())
