"""Measures how often a Chinese query is among the ten completions of its own pinyin."""

import csv
import gzip
import random
from collections.abc import Callable, Iterator, Mapping
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

import typer
from pypinyin import lazy_pinyin

from benchmarks.figures import Figure
from fmn import text
from fmn.api.site import Site

_LOG_START, _LOG_DURATION = datetime(2026, 1, 1, tzinfo=UTC), timedelta(days=30)


def _romanize(query: str) -> list[str]:
    """Return the pinyin of each character of `query`, as pypinyin reads it in context."""
    return lazy_pinyin(query, errors=list)


_INPUT_MAKERS: dict[str, Callable[[str], str]] = {
    "full pinyin": lambda query: "".join(_romanize(query)),
    "first character and pinyin": lambda query: query[0] + "".join(_romanize(query)[1:]),
    "initials": lambda query: "".join(syllable[0] for syllable in _romanize(query)),
}


def measure_figures(user_counts: Mapping[str, int], scratch_directory: Path) -> Iterator[Figure]:
    """Run the pipeline on a log with `user_counts` in `scratch_directory`, and measure recall."""
    log = scratch_directory / "counts-log.tsv"
    _write_log(user_counts, log)
    # The default threshold rises with the number of users, and would leave out the rarer queries.
    settings = [f"privacy.min_users={min(user_counts.values())}"]
    suggester = Site.build(log, out=scratch_directory / "counts-out", settings=settings).suggester

    queries = [query for query in user_counts if text.has_chinese(query)]
    allowed_queries = [
        query
        for query in queries
        if not suggester.site_rules.policy.find_blocklist(text.normalize_query(query))
    ]
    yield Figure(
        f"not blocked, of {len(queries):,} with Chinese", len(allowed_queries), None, "queries"
    )
    for kind, make_input in _INPUT_MAKERS.items():
        hit_count = sum(
            _get_identity(query)
            in {_get_identity(s.text) for s in suggester.complete(make_input(query), k=10)}
            for query in allowed_queries
        )
        yield Figure(f"in the top ten from {kind}", hit_count, None, "queries")


def _get_identity(query: str) -> str:
    return text.remove_spaces(text.normalize_query(query))


def _write_log(user_counts: Mapping[str, int], path: Path) -> None:
    """Write a log with `user_counts` to `path`. Each user searches for two random queries."""
    searches = [query for query, user_count in user_counts.items() for _ in range(user_count)]
    random.Random(0).shuffle(searches)
    user = 0
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, delimiter="\t")
        writer.writerow(["user_id", "time", "query"])
        for index, query in enumerate(searches):
            user += index % 2 == 0 or query == searches[index - 1]
            time = _LOG_START + _LOG_DURATION * index / len(searches)
            writer.writerow([f"u{user}", time.isoformat(timespec="seconds"), query])


def main(
    counts: Annotated[Path, typer.Argument(help="A gzipped TSV with the columns query and users.")],
    scratch: Annotated[Path, typer.Option(help="Directory for the log and the release.")],
) -> None:
    """Publish the queries of COUNTS as a pool, and complete each from its pinyin."""
    with gzip.open(counts, "rt", encoding="utf-8") as file:
        rows = csv.DictReader(file, delimiter="\t", quoting=csv.QUOTE_NONE)
        user_counts = {row["query"]: int(row["users"]) for row in rows}
    scratch.mkdir(parents=True, exist_ok=True)
    for figure in measure_figures(user_counts, scratch):
        print(figure, flush=True)


if __name__ == "__main__":
    typer.run(main)
