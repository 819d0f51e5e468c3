"""Record the lists that the version 1 sample gives: python -m scripts.golden_lists

Run it only after a deliberate change to ranking, and review the diff.
"""

import json
import shutil
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from fmn import Site
from fmn.events.session_reader import parse_event_row, read_rows_by_user
from fmn.suggest.candidates import Suggestion

SAMPLE = Path(__file__).parents[1] / "tests" / "formats" / "v1"
GOLDEN_FILE = SAMPLE.with_name("golden_lists.json")
QUERIES = ["apple", "苹果", "banana bread recipe", "苹果手机价格", "unseen query", "aple phone"]
PREFIXES = ["", "a", "app", "apple ", "aple", "pho", "苹", "pingg", "pg", "unseen"]
USER_COUNT = 12


def compute_lists(output_directory: Path) -> dict[str, list[list[str | float]]]:
    """Return the `[text, source, score]` entries of each request, by the request's description."""
    return {
        request: [[entry.text, entry.source, round(entry.score, 4)] for entry in suggestions]
        for request, suggestions in _run_requests(output_directory)
    }


def _run_requests(output_directory: Path) -> Iterator[tuple[str, list[Suggestion]]]:
    suggester = Site(output_directory).suggester
    for query in QUERIES:
        yield f"related: {query}", suggester.suggest(query)
    for prefix in PREFIXES:
        yield f"completion: {prefix}", suggester.complete(prefix)
    histories = [
        list(map(parse_event_row, rows))
        for rows in read_rows_by_user(output_directory / "sessions")
    ]
    histories.sort(key=lambda history: (-len(history), history[0].user))
    for history in histories[:USER_COUNT]:
        user, query, time = history[-1].user, history[-1].query, history[-1].time
        yield f"related for {user}", suggester.suggest(query, history, time)
        yield f"novel for {user}", suggester.suggest(query, history, time, novel=True)
        yield f"completion for {user}", suggester.complete(query[:2], history[:-1], time)
        yield f"empty prefix for {user}", suggester.complete("", history, time)


if __name__ == "__main__":
    with TemporaryDirectory() as scratch_directory:
        lists = compute_lists(shutil.copytree(SAMPLE, Path(scratch_directory) / "sample"))
    lines = (
        json.dumps({request: entries}, ensure_ascii=False) for request, entries in lists.items()
    )
    GOLDEN_FILE.write_text("{\n" + ",\n".join(line[1:-1] for line in lines) + "\n}\n", "utf-8")
