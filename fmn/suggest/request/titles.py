"""The titles of the results that a user clicked in the current search. They are private."""

from itertools import groupby, islice

from fmn import text
from fmn.events.feedback import MAX_ITEMS_PER_KIND
from fmn.events.search import Search
from fmn.text.phrases import BREAK, Tokens, split_tokens

_MAX_TITLE_LENGTH = 120


def split_clicked_titles(search: Search, segmenter: text.Segmenter) -> list[Tokens]:
    """Return the clauses, between punctuation, of the first titles clicked in `search`."""
    titles = (result.title for result in search.results if result.clicked and result.title)
    clauses: list[Tokens] = []
    for title in islice(titles, MAX_ITEMS_PER_KIND):
        # In a title, an underscore separates the page's name from the site's.
        tokens = split_tokens(title[:_MAX_TITLE_LENGTH].replace("_", " | "), segmenter)
        runs = [tuple(run) for is_break, run in groupby(tokens, BREAK.__eq__) if not is_break]
        is_truncated = len(title) > _MAX_TITLE_LENGTH or title.rstrip().endswith(("...", "…"))
        clauses += runs[:-1] if is_truncated else runs
    return clauses
