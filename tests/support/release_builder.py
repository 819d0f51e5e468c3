"""Builds a Suggester from fixed counts and an untrained network, without Spark."""

from collections import Counter, defaultdict
from itertools import combinations
from types import SimpleNamespace

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from fmn import text
from fmn.model.export import export_network
from fmn.model.metadata import ModelCard
from fmn.model.network import Network
from fmn.model.tokenizer import WordTokenizer
from fmn.release.artifacts import write_artifacts
from fmn.safety.policy import Policy
from fmn.settings import load_settings
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.ranking.learned import write_default_rankers
from fmn.suggest.suggester import Suggester
from fmn.text.phrases import BREAK, split_tokens
from fmn_schemas.candidates import (
    CLICKS,
    LATEST,
    MAX_PHRASE_TOKENS,
    PHRASES,
    POOL,
    QUERY_TRANSITIONS,
    WORDS,
)
from tests.support.event_builder import at_minute

NOW = 1000
USER_COUNTS = {
    "weather": 90,
    "apple": 50,
    "Apple Pie": 30,
    "apple pies": 20,
    "pie, apple": 10,
    "apple watch": 25,
    "green apple": 8,
    "application form": 6,
    "red shoes": 12,
    "reddit": 40,
    "cream": 5,
    "kitchen table": 7,
    "apple porn": 60,
    "apple unicorn": 70,
    "苹果": 45,
    "苹果手机": 35,
    "苹果派做法": 9,
    "排骨": 4,
}
ZERO_RESULT_QUERY = "apple unicorn"
TRANSITION_COUNTS = {("apple", "apple pie"): 20, ("apple", "cream"): 4, ("苹果", "苹果手机"): 15}


def write_release(
    root,
    user_counts=USER_COUNTS,
    transition_counts=TRANSITION_COUNTS,
    click_counts=None,
    extra_tables=None,
    zero_result_query=ZERO_RESULT_QUERY,
):
    """Write a release under `root`, and return its directory.

    `user_counts` are by raw query, `transition_counts` by pair of normalized queries, and
    `click_counts` by normalized query and result id. `extra_tables` maps further tables to rows.
    """
    output_directory, segmenter = OutputLayout(root), text.Segmenter()
    pool, word_counts, phrase_counts = [], Counter(), defaultdict(Counter)
    follow_counts, result_counts = Counter(), Counter()
    for (_, next_query), user_count in transition_counts.items():
        follow_counts[next_query] += user_count
    for (_, result), user_count in (click_counts := click_counts or {}).items():
        result_counts[result] += user_count
    for raw_query, user_count in user_counts.items():
        normalized_query = text.normalize_query(raw_query)
        query_words = segmenter.split_words(normalized_query)
        counts = dict.fromkeys(["users", "trend_fast", "trend_slow"], user_count)
        pool.append(
            {
                "query": normalized_query,
                "text": raw_query,
                "words": query_words,
                "fruitless": normalized_query == zero_result_query,
            }
            | {"repeat_users": 0, "follow_users": follow_counts[normalized_query], **counts}
        )
        word_counts.update(dict.fromkeys(query_words, user_count))
        padded = (BREAK, *split_tokens(raw_query, segmenter), BREAK)
        for start, end in combinations(range(len(padded)), 2):
            if BREAK not in padded[start:end] and end - start <= MAX_PHRASE_TOKENS:
                phrase_counts[" ".join(padded[start:end])].update(
                    users=user_count,
                    start_users=user_count * (padded[start - 1] == BREAK),
                    end_users=user_count * (padded[end] == BREAK),
                )
    edit_counts = {"kept": 0, "dropped": 0, "added": 0}
    for table, rows in {
        POOL: pool,
        QUERY_TRANSITIONS: [
            {"query": a, "follower": b, "users": count}
            for (a, b), count in transition_counts.items()
        ],
        WORDS: [
            {"word": word, "users": count, **edit_counts} for word, count in word_counts.items()
        ],
        PHRASES: [{"phrase": phrase, **counts} for phrase, counts in phrase_counts.items()],
        CLICKS: [
            {
                "query": query,
                "result": result,
                "users": count,
                "result_users": result_counts[result],
            }
            for (query, result), count in click_counts.items()
        ],
        **(extra_tables or {}),
    }.items():
        (path := output_directory.candidates / table.name).mkdir(parents=True)
        rows = [row | {"snapshot": LATEST} for row in rows]
        pq.write_table(pa.Table.from_pylist(rows, table.arrow_schema), path / "rows.parquet")

    settings = load_settings(
        assignments=["model.dimension=8", "model.ngram_buckets=64", "model.decoder=false"]
    )
    metadata = ModelCard(
        settings=settings.model, triples={}, words=list(word_counts), dictionary=""
    )
    torch.manual_seed(0)
    tokenizer = WordTokenizer(metadata)
    export_network(
        Network(tokenizer.size, metadata),
        tokenizer,
        metadata,
        output_directory.model / LATEST,
    )
    write_artifacts(output_directory, LATEST, settings.index, root / "release")
    write_default_rankers(root / "release")
    return root / "release"


def open_suggester(release, rules_directory, *assignments):
    """Open `release` with `assignments`, and with any rule files in `rules_directory`."""
    settings = load_settings(assignments=assignments)
    suggester = Suggester(
        release, Policy(rules_directory, settings.safety), settings, at_minute(NOW)
    )
    suggester.release = SimpleNamespace(name="by hand")
    return suggester
