"""Splits a product's title into runs of words, and finds the nouns that say what it is."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain, dropwhile, groupby, takewhile

import regex

from fmn import text
from fmn.caches import cache_text
from fmn_pipelines.transforms.catalogue import lexicon

type Run = tuple[str, ...]
"""Consecutive lowercase words without punctuation, quantities or noise words between them."""

_LETTERS = r"[[\p{L}\p{N}\p{M}]--\p{Han}]+"
# A Chinese word may start with one Latin letter, as T恤 and U盘 do.
_TOKEN = regex.compile(
    rf"([a-z](?:恤|盘|领|字|型|形)|\p{{Han}}+)|(\d+(?:[.,/]\d+)+[a-z]*|{_LETTERS}(?:[-'’]{_LETTERS})*)|(\S)",
    regex.V1,
)
_CHINESE_WORD_LETTER = regex.compile(r"(?<![a-zA-Z\d])[a-z](?=\p{Han})")
_LATIN_WORD = regex.compile(r"[a-zA-Z\d]+(?:[-'][a-zA-Z\d]+)*")
_CHINESE_NOISE = regex.compile(
    r"(\L<words>)",
    words=[word for word in lexicon.NOISE_WORDS if len(word) > 1 and text.has_chinese(word)],
)
_QUANTITY_PUNCTUATION = frozenset(".\"*×%°#'")
_TECHNICAL_TERM = regex.compile(r"[23]d|[458][gk]|(?:14|18|24)k|y2k")
_VERSION = regex.compile(r"\d{1,3}|(?:[a-z]|[a-z]{4,6})\d{1,2}[a-z]?")
_INNER_NAME_WORDS = frozenset(["of", "the", "and", "for"])
_MAX_NAME_WORDS, _MAX_VERSION_DIGITS = 3, 3
_MAX_WORD_LENGTH, _MAX_TITLE_LENGTH, _MAX_MODEL_WORDS = 20, 500, 3
_POSSESSIVES = {"women": "women's", "womens": "women's", "men": "men's", "mens": "men's"}
CLAUSE_END, RUN_END = ",", ""
_CLAUSE_ENDS = lexicon.CLAUSE_BREAKS | {CLAUSE_END}


def split_title(title: str, segmenter: text.Segmenter, category: str = "") -> list[str]:
    """Return the lowercase words of `title`, with CLAUSE_END and RUN_END for what separates them.

    A number stays, unless it has a unit. `segmenter` splits Chinese, but not the name of the
    product's `category`.
    """
    tokens: list[str] = []
    is_in_quantity = False
    display_text = text.normalize_display_text(title[:_MAX_TITLE_LENGTH]).lower()
    for chinese, word, symbol in _TOKEN.findall(display_text):
        if symbol:
            if is_in_quantity and symbol in _QUANTITY_PUNCTUATION:
                tokens[-1] = RUN_END
            else:
                tokens.append(RUN_END if symbol in "&/" else CLAUSE_END)
            continue
        for token in _split_chinese(chinese, segmenter, category) if chinese else (word,):
            if is_in_quantity and text.stem_word(token) in lexicon.UNITS:
                tokens[-1] = RUN_END
                continue
            is_in_quantity = token[0].isdigit()
            tokens.append(token)
    return tokens


def _split_chinese(characters: str, segmenter: text.Segmenter, category: str) -> list[str]:
    """Split `characters` into words, and attach a lone type suffix to its word: 瑜伽 and 垫."""
    if characters[0].isascii():
        return [characters]
    # The segmenter would guess that an unknown word and the advertising beside it are one.
    parts = characters.partition(category) if len(category) > 1 else [characters]
    pieces = [piece for part in parts for piece in _CHINESE_NOISE.split(part)]
    words: list[str] = []
    for word in chain.from_iterable(
        [piece]
        if piece == category or piece in lexicon.NOISE_WORDS
        else segmenter.split_words(piece)
        for piece in filter(None, pieces)
    ):
        is_suffix = word in lexicon.CHINESE_TYPE_SUFFIXES and words and len(words[-1]) <= 2
        is_attached = is_suffix and words[-1] not in lexicon.NOISE_WORDS
        words.append(words.pop() + word if is_attached else word)
    return words


def group_clauses(tokens: Sequence[str]) -> list[list[Run]]:
    """Return the runs of content words in each clause of `tokens`, from `split_title`."""
    clauses = (
        [tuple(run) for is_content, run in groupby(clause, _is_content_word) if is_content]
        for is_end, clause in groupby(tokens, _CLAUSE_ENDS.__contains__)
        if not is_end
    )
    return list(filter(None, clauses))


@cache_text(200_000)
def _is_content_word(token: str) -> bool:
    # Part numbers come first, since each is new to the caches.
    if any(map(str.isdigit, token)) and not _TECHNICAL_TERM.fullmatch(token):
        return False
    if not 1 < len(token) <= _MAX_WORD_LENGTH or get_stem(token) in lexicon.NOISE_WORDS:
        return False
    return not (
        token in _CLAUSE_ENDS
        or token in lexicon.NOISE_WORDS
        or token.rpartition("-")[2] in ("color", "style", "size")
    )


@cache_text(200_000)
def get_stem(word: str) -> str:
    """Return what `word` shares with its plural, its possessive and its unhyphenated form."""
    return text.stem_word(text.remove_spaces(text.normalize_query(word)))


@cache_text(200_000)
def may_be_type(word: str) -> bool:
    """Return whether `word` can be a noun that names a kind of product."""
    if (
        get_stem(word) in lexicon.ATTRIBUTES
        or word in lexicon.EDITIONS
        or any(map(str.isdigit, word))
    ):
        return False
    if text.has_chinese(word):
        return word[-1] in lexicon.CHINESE_TYPE_SUFFIXES
    is_participle = len(word) > 5 and word.endswith(("ed", "able", "less", "tly"))
    return len(word) > 2 and not is_participle


def find_type_run(clauses: Sequence[Sequence[Run]], category_types: Collection[str]) -> Run:
    """Return the run in `clauses` that ends with the noun for the product, or an empty run.

    In English it ends the first clause. A Chinese title has no such order, so it is the first
    noun that is among `category_types`, or else the first that modifies no other.
    """
    runs = [run for clause in clauses for run in clause]
    if chinese_runs := [run for run in runs if any(map(text.has_chinese, run))]:
        type_runs = list(_iter_chinese_type_runs(chinese_runs, category_types))
        suffixes = {category_type[-1] for category_type in category_types}
        preferred_runs = [run for run in type_runs if run[-1][-1] in suffixes]
        return next(iter(preferred_runs or type_runs), ())
    for clause in clauses[:3]:
        for run in reversed(clause):
            end = len(run)
            while end and not may_be_type(run[end - 1]):
                end -= 1
            if end:
                return run[:end]
    return ()


def _iter_chinese_type_runs(runs: Sequence[Run], category_types: Collection[str]) -> Iterator[Run]:
    for run in runs:
        is_type = [
            word in category_types or (text.has_chinese(word) and may_be_type(word)) for word in run
        ]
        for index, word in enumerate(run):
            modifies_next = is_type[index + 1 : index + 2] == [True] and word not in category_types
            if is_type[index] and not modifies_next:
                yield run[: index + 1]


@cache_text(200_000)
def join_phrase(words: Run) -> str:
    """Return the display text of `words`, in forms such as `women's shoes` and T恤."""
    first_word = _POSSESSIVES.get(words[0], words[0]) if len(words) > 1 else words[0]
    display_text = text.join_words((first_word, *words[1:]))
    return _CHINESE_WORD_LETTER.sub(lambda letter: letter[0].upper(), display_text)


def restore_case(words: Run, title: str) -> Run:
    """Return `words` as `title` capitalizes them, which a name such as iPhone needs."""
    forms = {form.lower(): form for form in _LATIN_WORD.findall(title)}
    return words if title.isupper() else tuple(forms.get(word, word) for word in words)


def list_plain_names(tokens: Sequence[str]) -> list[Run]:
    """Return those of the first two parts of a title's `tokens` that are names: `call of duty`.

    A name has a few words, and no part number, quantity or advertising.
    """
    parts = [tuple(part) for is_end, part in groupby(tokens, CLAUSE_END.__eq__) if not is_end]
    return list(takewhile(_is_plain_name, parts[:2]))


def _is_plain_name(words: Run) -> bool:
    plain_words = [word for word in words if word not in _INNER_NAME_WORDS and not word.isdigit()]
    if not (len(words) > 1 and 0 < len(plain_words) <= _MAX_NAME_WORDS):
        return False
    starts_well = words[0] == "the" or (
        _is_content_word(words[0]) and get_stem(words[0]) not in lexicon.UNITS
    )
    return (
        starts_well
        and words[-1] not in _INNER_NAME_WORDS
        and may_be_type(plain_words[-1])
        and all(word.isascii() and word.replace("-", "").isalpha() for word in plain_words)
        and all(len(word) <= _MAX_VERSION_DIGITS for word in words if word.isdigit())
        and sum(not _is_content_word(word) for word in plain_words) <= ("of" in words)
    )


def find_model_name(tokens: Sequence[str]) -> Run:
    """Return the model that starts `tokens`, such as `galaxy s24 ultra`, or an empty run."""
    tokens = list(dropwhile(lambda token: get_stem(token) in lexicon.AUDIENCES, tokens))
    for index, token in enumerate(tokens[:_MAX_MODEL_WORDS]):
        if text.has_chinese(token):
            break
        if _VERSION.fullmatch(token) and not _TECHNICAL_TERM.fullmatch(token):
            if token == "1" or (token.isdigit() and not index):
                break
            end = index + 1
            while tokens[end:] and tokens[end] in lexicon.EDITIONS:
                end += 1
            return tuple(tokens[:end])
        if not _is_content_word(token):
            break
    return ()
