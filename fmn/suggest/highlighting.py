"""Finds the parts of a suggestion that match the input, as [start, end) offsets in code points."""

from collections.abc import Collection, Iterable, Sequence
from itertools import accumulate, compress, count, pairwise

from fmn import text
from fmn.suggest.matching import Span
from fmn.suggest.request.prefix import Prefix, match_words


def find_highlights(prefix: Prefix, display_text: str, words: Sequence[str]) -> tuple[Span, ...]:
    """Return the sorted, disjoint spans of the completion `display_text` that match `prefix`.

    `words` are the words of its normalized query.
    """
    typed = prefix.display_text
    if prefix.is_plain and display_text.startswith(typed) and display_text.isascii():
        return ((0, len(typed)),)  # the usual case, several times faster
    match = match_words(prefix, tuple(words))
    return _map_to_display_text(match.spans, display_text, words) if match else ()


def find_shared_word_highlights(
    query_words: Collection[str], display_text: str, words: Sequence[str]
) -> tuple[Span, ...]:
    """Return the sorted, disjoint spans of the related search `display_text` with `query_words`.

    `words` are the words of its normalized query. A word also matches its plural, and a Chinese
    word of several characters matches inside a longer one.
    """
    joined, stems = "".join(words), set(map(text.stem_word, query_words))
    word_spans = pairwise(accumulate(map(len, words), initial=0))
    spans = list(compress(word_spans, map(stems.__contains__, map(text.stem_word, words))))
    for word in query_words:
        if len(word) > 1 and text.has_chinese(word) and (start := joined.find(word)) >= 0:
            spans.append((start, start + len(word)))
    return _map_to_display_text(spans, display_text, words)


def _map_to_display_text(
    spans: Iterable[Span], display_text: str, words: Sequence[str]
) -> tuple[Span, ...]:
    """Convert `spans` of the concatenated `words` to `display_text`, and merge those that touch."""
    spans = sorted(spans)
    if not spans:
        return ()
    offsets = _locate_characters("".join(words)[: max(end for _, end in spans)], display_text)
    highlights: list[Span] = []
    previous_end = -1
    for start, end in spans:
        if start >= len(offsets):
            break
        display_start, display_end = offsets[start], offsets[min(end, len(offsets)) - 1] + 1
        # A combining accent, a skin tone or a variation selector belongs to the character before.
        while display_end < len(display_text) and not text.fold_character(
            display_text[display_end]
        ):
            display_end += 1
        if highlights and (start <= previous_end or display_start <= highlights[-1][1]):
            display_start, last_end = highlights.pop()
            display_end = max(display_end, last_end)
        highlights.append((display_start, display_end))
        previous_end = max(previous_end, end)
    return tuple(highlights)


def _locate_characters(joined: str, display_text: str) -> list[int]:
    """Return the offset in `display_text` of the character behind each character of `joined`."""
    if text.is_plain_ascii(display_text):  # the usual case, several times faster
        return list(compress(count(), map(" ".__ne__, display_text)))
    offsets: list[int] = []
    for offset, character in enumerate(display_text):
        for folded in text.fold_character(character):
            if len(offsets) == len(joined):
                return offsets
            if folded == joined[len(offsets)]:
                offsets.append(offset)
    return offsets
