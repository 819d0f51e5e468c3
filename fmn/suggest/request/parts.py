"""Finds the parts of a query that make sense by themselves, by grading each cut between tokens."""

from collections.abc import Mapping
from itertools import combinations

from fmn import text
from fmn.release.language_model import LanguageModel
from fmn.suggest.request.evidence import Evidence
from fmn.text.intent_words import is_intent_word, is_leading_intent, is_trailing_intent
from fmn.text.phrases import BREAK, Tokens
from fmn.text.spelling import is_dictionary_word, is_plural_noun
from fmn.text.stop_words import CHINESE_QUESTION_WORDS, CONNECTIVES, QUESTION_WORDS, STOP_WORDS

# Two tokens are a collocation if this fraction of the rarer one's users typed them together.
_MIN_COLLOCATION_FRACTION = 0.15
# The fraction of a word pair's users who start or end a query with it, if it is a known boundary.
_MIN_START_FRACTION, _MIN_END_FRACTION = 0.25, 0.4
_MIN_POSSIBLE_BOUNDARY = 0.28
_MIN_NAME_LENGTH = 4
# These are often inside a name or a verb phrase: `law and order`, `how to`.
_JOINING_WORDS = frozenset(("of", "and", "to"))


def grade_parts(
    tokens: Tokens, display_text: str, language_model: LanguageModel
) -> Mapping[Tokens, Evidence]:
    """Map each shorter run of `tokens`, which are those of `display_text`, to its grade."""
    grader = _CutGrader(tokens, display_text.lower(), language_model)
    starts = [Evidence.STRONG, *map(grader.grade_start, range(1, len(tokens)))]
    ends = [Evidence.NONE, *map(grader.grade_end, range(1, len(tokens))), Evidence.STRONG]
    is_intent = list(map(is_intent_word, tokens))
    parts: dict[Tokens, Evidence] = {}
    for start, end in combinations(range(len(tokens) + 1), 2):
        grade = min(starts[start], ends[end])
        if all(is_intent[start:end]):
            grade = Evidence.NONE
        elif end - start == 1 + (tokens[start] in STOP_WORDS):
            grade = _grade_word(tokens, end - 1, grade, is_intent.count(False) == 1)
        elif start and end < len(tokens) and grade < Evidence.STRONG:
            grade = Evidence.NONE
        elif grade is Evidence.WEAK:  # nothing shows that its words form a phrase without the rest
            grade = Evidence.FAINT
        parts[tokens[start:end]] = grade
    parts.pop(tokens, None)
    return parts


def _grade_word(tokens: Tokens, index: int, cut_grade: Evidence, is_subject: bool) -> Evidence:
    """Grade one of `tokens` alone. If `is_subject`, all the others only state an intent."""
    word = tokens[index]
    if len(word) < 2 or word[0].isdigit() or (not is_subject and _is_short_chinese(word)):
        return Evidence.NONE
    if any(map(text.has_chinese, tokens)):
        return cut_grade if cut_grade is Evidence.STRONG or len(word) > 3 else Evidence.NONE
    if is_subject:
        return cut_grade
    if len(word) < _MIN_NAME_LENGTH or is_dictionary_word(word):
        return Evidence.NONE
    # A name beside another is often only half of one.
    neighbors = tokens[max(index - 1, 0) : index] + tokens[index + 1 : index + 2]
    if not all(map(is_dictionary_word, neighbors)):
        return Evidence.FAINT
    return Evidence.STRONG if index == 0 or cut_grade is Evidence.STRONG else Evidence.WEAK


class _CutGrader:
    """Grades the cut before the token at an index, as the start of a part and as its end."""

    def __init__(self, tokens: Tokens, display_text: str, language_model: LanguageModel) -> None:
        self._tokens, self._display_text = tokens, display_text
        self._language_model, self._get_counts = language_model, language_model.get_counts

    def grade_start(self, index: int) -> Evidence:
        dropped, kept = self._tokens[:index], self._tokens[index:]
        previous = dropped[-1]
        if previous == BREAK:
            return Evidence.STRONG
        if self._is_collocation(index):
            return Evidence.NONE
        if all(map(is_leading_intent, dropped)) or self._is_known_start(kept):
            return Evidence.STRONG
        if text.has_chinese(previous + kept[0]):
            return Evidence.NONE
        if previous in CONNECTIVES:
            is_joined = previous in _JOINING_WORDS and not all(map(is_intent_word, dropped))
            return Evidence.WEAK if is_joined else Evidence.STRONG
        if dropped[0] in QUESTION_WORDS:
            return Evidence.WEAK if previous in STOP_WORDS else Evidence.NONE
        if self._is_known_end(dropped):
            return Evidence.STRONG
        return _grade_probability(self._language_model.estimate_start_probability(kept))

    def grade_end(self, index: int) -> Evidence:
        kept, dropped = self._tokens[:index], self._tokens[index:]
        following = dropped[0]
        if following == BREAK:
            return Evidence.STRONG
        if kept[0] in QUESTION_WORDS and following not in CONNECTIVES:
            return Evidence.NONE
        # What precedes 的 is often only a modifier.
        if following != "的" and all(is_trailing_intent(token) for token in dropped if token):
            return Evidence.STRONG
        if text.has_chinese(kept[-1] + following):
            return self._grade_chinese_end(index)
        if following in CONNECTIVES:
            return Evidence.WEAK if following in _JOINING_WORDS else Evidence.STRONG
        if self._is_collocation(index):
            return Evidence.WEAK if self._is_known_end(kept) else Evidence.NONE
        if self._is_known_end(kept) or is_plural_noun(kept[-1]):
            return Evidence.STRONG
        grade = _grade_probability(self._language_model.estimate_end_probability(kept))
        is_before_phrase = grade is Evidence.WEAK and self._is_known_start(dropped)
        return Evidence.STRONG if is_before_phrase else grade

    def _grade_chinese_end(self, index: int) -> Evidence:
        """The segmenter splits every name that it lacks, so its boundaries are no evidence."""
        kept, following = self._tokens[:index], self._tokens[index]
        if not CHINESE_QUESTION_WORDS.isdisjoint(kept):
            return Evidence.NONE
        is_spaced = f"{kept[-1]} {following}" in self._display_text
        if (is_spaced and text.has_chinese(kept[-1])) or (
            self._is_known_end(kept) and not self._is_collocation(index)
        ):
            return Evidence.STRONG
        is_noun = len(kept[-1]) > 1 and not text.is_chinese_non_noun(kept[-1])
        return Evidence.WEAK if is_noun and following in CHINESE_QUESTION_WORDS else Evidence.NONE

    def _is_collocation(self, index: int) -> bool:
        pair = self._tokens[index - 1 : index + 1]
        if not CONNECTIVES.isdisjoint(pair):
            return False
        rarer_users = min(self._get_counts((token,)).users for token in pair)
        return self._get_counts(pair).users > _MIN_COLLOCATION_FRACTION * rarer_users

    def _is_known_start(self, tokens: Tokens) -> bool:
        counts = self._get_counts(tokens[:2])
        return len(tokens) > 1 and counts.start_users >= _MIN_START_FRACTION * counts.users > 0

    def _is_known_end(self, tokens: Tokens) -> bool:
        counts = self._get_counts(tokens[-2:])
        return len(tokens) > 1 and counts.end_users >= _MIN_END_FRACTION * counts.users > 0


def _grade_probability(boundary_probability: float) -> Evidence:
    return Evidence.WEAK if boundary_probability >= _MIN_POSSIBLE_BOUNDARY else Evidence.FAINT


def _is_short_chinese(token: str) -> bool:
    """Nearly every everyday Chinese word has two characters, and most names have more."""
    return len(token) <= 2 and text.has_chinese(token)
