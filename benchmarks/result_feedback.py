"""Measures related searches with and without result feedback, on an event log with titles.

    python -m benchmarks.result_feedback DIR EVENTS.jsonl

DIR is the output of `fmn run` on other users' searches. Each line gives MRR@10 for the session's
next query if it is new to the user, and how often a list adds a word that this query adds.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa
import typer

from fmn import Site, text
from fmn.evaluation.metrics import compute_margin, compute_outcome
from fmn.events.event import Event
from fmn.events.session_gap import SessionGap
from fmn.suggest.suggester import Suggester
from fmn.text.terms import extract_terms

type Example = tuple[Sequence[Event], str]
"""A history that ends in the current search, and the next normalized query."""


def read_examples(events_path: Path, session_gap: SessionGap) -> Iterator[Example]:
    """Yield each search in `events_path` whose session goes on with a query new to its user."""
    histories: dict[str, list[Event]] = defaultdict(list)
    lines = pa.input_stream(events_path).read().splitlines()
    events = sorted(map(Event.model_validate_json, lines), key=lambda event: event.time)
    for event in events:
        history, query = histories[event.user], event.normalized_query
        is_new = all(past.normalized_query != query for past in history)
        if (
            history
            and is_new
            and not session_gap.ends_session(event.timestamp - history[-1].timestamp)
        ):
            yield history.copy(), query
        history.append(event)


def score_example(
    suggester: Suggester, history: Sequence[Event], target: str
) -> tuple[float, bool]:
    """Return the reciprocal rank of `target` after `history`, and whether a new word is listed."""

    def get_terms(query: str) -> set[str]:
        return {
            term.key for term in extract_terms(suggester.artifacts.segmenter.split_words(query))
        }

    search = history[-1]
    suggestions = suggester.suggest(search.query, history, search.time, novel=True)
    queries = [text.normalize_query(suggestion.text) for suggestion in suggestions]
    new_terms = get_terms(target) - get_terms(search.normalized_query)
    has_new_term = any(new_terms & get_terms(query) for query in queries)
    return 1 / compute_outcome("", queries, target.__eq__).rank, has_new_term


def main(output_directory: Path, events_path: Path) -> None:
    """Replay EVENTS_PATH against the release in OUTPUT_DIRECTORY."""
    suggester = Site(output_directory).suggester
    examples = list(read_examples(events_path, SessionGap(suggester.settings.sessions.gap_minutes)))
    with_results = np.array([score_example(suggester, *example) for example in examples])
    without_results = np.array(
        [
            score_example(
                suggester, [e.model_copy(update={"results": ()}) for e in history], target
            )
            for history, target in examples
        ]
    )
    users = np.array([history[-1].user for history, _ in examples])
    for name, full, ablated in zip(
        ("MRR@10", "new word"), with_results.T, without_results.T, strict=True
    ):
        print(
            f"{name}: {full.mean():.3f} with feedback, {ablated.mean():.3f} without; the gain is "
            f"within {compute_margin(users, full - ablated):.3f} at 95% ({len(users)} examples)"
        )


if __name__ == "__main__":
    typer.run(main)
