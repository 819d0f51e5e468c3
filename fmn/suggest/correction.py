"""Corrects the spelling of a whole query, with the pool's aliases and the release's spellers."""

import re
from collections.abc import Mapping

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.release.product_speller import ProductSpeller
from fmn.text.phrases import split_tokens

_LATIN_WORD = re.compile("[A-Za-z]+")


def correct_query(artifacts: ReleaseArtifacts, display_text: str) -> str | None:
    """Return the display text that `display_text` is a misspelling of, if any."""
    pool, query = artifacts.pool, text.normalize_query(display_text)
    if alias := pool.get_alias(query):
        corrected_text = alias.target if alias.is_correction else None
    else:
        tokens = split_tokens(display_text, artifacts.segmenter)
        corrected_tokens, corrected_text = artifacts.speller.correct_tokens(tokens), None
        if corrected_tokens != tokens:
            pairs = zip(tokens, corrected_tokens, strict=True)
            corrections = {old: new for old, new in pairs if old != new}
            corrected_text = _replace_words(display_text, corrections)
        if speller := artifacts.product_speller:
            corrected_text = _correct_by_products(artifacts, speller, display_text, corrected_text)
    entry = corrected_text and pool.get_entry(text.normalize_query(corrected_text))
    return entry.display_text if entry else corrected_text


def _correct_by_products(
    artifacts: ReleaseArtifacts,
    speller: ProductSpeller,
    display_text: str,
    log_correction: str | None,
) -> str | None:
    """Return the correction of `display_text` by the catalogue, or else `log_correction`."""
    if artifacts.pool.get_entry(query := text.normalize_query(display_text)):
        return log_correction if artifacts.pool.get_user_count(query) else None  # a phrase is right
    if log_correction:
        return log_correction
    words = artifacts.segmenter.split_words(query)
    if corrections := speller.correct_words(words):
        corrected_text = _replace_words(display_text, corrections)
        return corrected_text if corrected_text != display_text else None
    return speller.find_homophone(query, words)


def _replace_words(display_text: str, corrections: Mapping[str, str]) -> str:
    """Apply `corrections` to the Latin words of `display_text`, and keep the rest as typed."""
    return _LATIN_WORD.sub(lambda word: corrections.get(word[0].lower(), word[0]), display_text)
