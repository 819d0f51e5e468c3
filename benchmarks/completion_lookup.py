"""Times completion lookups by kind of input, on simulated pools of up to a million queries."""

import random
import string
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, islice
from pathlib import Path
from types import SimpleNamespace
from typing import Annotated

import jieba
import numpy as np
import pyarrow as pa
import typer
from pypinyin import lazy_pinyin

from benchmarks.figures import Figure
from fmn import text
from fmn.caches import clear_text_caches
from fmn.release.completion_index import CompletionIndex, write_completion_index
from fmn.release.pool import PoolEntry
from fmn.suggest.matching import NO_MATCH, get_min_match_score
from fmn.suggest.request.prefix import Prefix
from fmn.suggest.retrieval.prefix import CompletionFinder

type Words = tuple[str, ...]
type InputMaker = Callable[[Words, random.Random], str]

POOL_SIZES = (10_000, 100_000, 1_000_000)
_VOCABULARY_SIZE, _INPUT_COUNT, _HISTORY_LENGTH = 100_000, 500, 1000
_LIST_SIZE = 10
_LIMIT = 20  # what a request for such a list asks of the retriever


def _add_typo(typed: str, rng: random.Random) -> str:
    offset = rng.randrange(len(typed))
    return typed[:offset] + rng.choice(string.ascii_lowercase) + typed[offset + 1 :]


def _romanize(words: Sequence[str]) -> list[str]:
    return lazy_pinyin(list(words))


_INPUT_MAKERS: dict[str, dict[str, InputMaker]] = {
    "English": {
        "1 to 4 letters": lambda words, rng: " ".join(words)[: rng.randint(1, 4)],
        "5 to 12 letters": lambda words, rng: " ".join(words)[: rng.randint(5, 12)],
        "reversed words": lambda words, _: " ".join(words[::-1]),
        "typo": lambda words, rng: _add_typo(" ".join(words), rng),
    },
    "Chinese": {
        "1 to 4 characters": lambda words, rng: "".join(words)[: rng.randint(1, 4)],
        "1 to 12 letters of pinyin": lambda words, rng: "".join(_romanize(words))[
            : rng.randint(1, 12)
        ],
        "initials": lambda words, _: "".join(syllable[0] for syllable in _romanize(words)),
        "character and pinyin": lambda words, _: words[0][0] + "".join(_romanize(words)[1:]),
        "reversed words": lambda words, _: "".join(words[::-1]),
        "typo in pinyin": lambda words, rng: _add_typo("".join(_romanize(words)), rng),
    },
}


def measure_figures(
    scratch_directory: Path, pool_sizes: Sequence[int] = POOL_SIZES
) -> Iterator[Figure]:
    """Build an index of each of `pool_sizes` in `scratch_directory`, and time lookups in it."""
    for language, input_makers in _INPUT_MAKERS.items():
        all_words = _simulate_queries(language, max(pool_sizes))
        for pool_size in pool_sizes:
            label, pool_words = f"{language}, {pool_size:,} queries", all_words[:pool_size]
            directory = scratch_directory / f"completion-{language.lower()}-{pool_size}"
            directory.mkdir(parents=True, exist_ok=True)
            pool = pa.table({"words": pool_words})
            clear_text_caches()
            start = time.process_time()
            write_completion_index(pool, directory)
            yield Figure(f"{label}, index build", time.process_time() - start, None, "s")
            size = sum(path.stat().st_size for path in directory.iterdir())
            yield Figure(f"{label}, index size", size / 1e6, None, "MB")
            retriever = _open_retriever(pool_words, directory)
            for kind, make_input in input_makers.items():
                yield from _time_lookups(f"{label}, {kind}", retriever, pool_words, make_input)
        for kind, make_input in input_makers.items():
            description = f"{language}, {kind}, scoring a history of {_HISTORY_LENGTH:,} queries"
            yield Figure(description, _time_history(all_words, make_input), None, "ms")


def _simulate_queries(language: str, query_count: int) -> list[Words]:
    """Return distinct queries of one to four words, which follow Zipf's law."""
    rng = random.Random(0)
    if language == "Chinese":
        frequencies, _ = jieba.Tokenizer.gen_pfdict(jieba.Tokenizer().get_dict_file())
        by_frequency = sorted(frequencies, key=frequencies.__getitem__, reverse=True)
        candidates = (
            word
            for word in by_frequency
            if len(word) > 1 and text.has_chinese(word[0]) and text.normalize_query(word) == word
        )
    else:
        onsets = [*"bcdfghjklmnprstvw", "", "br", "ch", "cl", "gr", "pl", "sh", "st", "th", "tr"]
        codas = ["", "", "", "ck", "d", "l", "m", "n", "ng", "r", "s", "t"]
        syllables = [
            onset + vowel + coda for onset in onsets for vowel in "aeiou" for coda in codas
        ]
        candidates = (
            "".join(rng.choices(syllables, k=rng.choice((1, 2, 2, 3))))
            for _ in range(_VOCABULARY_SIZE)
        )
    vocabulary = list(dict.fromkeys(islice(candidates, _VOCABULARY_SIZE)))
    weights = list(accumulate(1 / (rank + 10) for rank in range(len(vocabulary))))
    queries: dict[str, Words] = {}
    while len(queries) < query_count:
        words = rng.choices(vocabulary, cum_weights=weights, k=rng.choice((1, 2, 2, 3, 3, 4)))
        queries.setdefault("".join(words), tuple(words))
    return list(queries.values())


def _open_retriever(pool_words: Sequence[Words], directory: Path) -> CompletionFinder:
    """Return a retriever over the index in `directory`, and a pool that is held in memory."""
    queries = [*map(text.join_words, pool_words)]
    entries = {query: PoolEntry(row, query, pool_words[row]) for row, query in enumerate(queries)}
    pool = SimpleNamespace(get_query=queries.__getitem__, get_entry=entries.get)
    return CompletionFinder(SimpleNamespace(pool=pool, completion_index=CompletionIndex(directory)))


def _time_lookups(
    label: str, retriever: CompletionFinder, pool_words: Sequence[Words], make_input: InputMaker
) -> Iterator[Figure]:
    """Time inputs made from uniformly drawn queries, after as many others to warm the caches."""
    rng = random.Random(1)
    seconds, miss_count = [], 0
    for words in rng.sample(pool_words, 2 * _INPUT_COUNT):
        input_text = make_input(words, rng)
        start = time.thread_time()
        prefix = Prefix(input_text)
        completions = retriever.find_completions(prefix, _LIMIT)
        seconds.append(time.thread_time() - start)
        miss_count += _is_miss(prefix, words, completions)
    for percentile in (50, 99):
        milliseconds = 1000 * float(np.percentile(seconds[_INPUT_COUNT:], percentile))
        yield Figure(f"{label}, p{percentile}", milliseconds, None, "ms")
    yield Figure(f"{label}, misses", 100 * miss_count / len(seconds), None, "%")


def _is_miss(prefix: Prefix, words: Words, completions: Sequence[str]) -> bool:
    """Return whether the query of `words` matches, but is not in a short list of `completions`."""
    query, split_words = text.join_words(words), text.Segmenter().split_words
    if query in completions or len(completions) >= _LIST_SIZE:
        return False
    best_score = max((prefix.score_match(c, split_words(c)) for c in completions), default=NO_MATCH)
    return prefix.score_match(query, words) >= get_min_match_score(best_score)


def _time_history(all_words: Sequence[Words], make_input: InputMaker) -> float:
    """Return the median milliseconds in which one prefix scores every query of a history."""
    rng = random.Random(2)
    history = [(text.join_words(words), words) for words in rng.sample(all_words, _HISTORY_LENGTH)]
    seconds = []
    for _, source_words in history[:50]:
        prefix = Prefix(make_input(source_words, rng))
        start = time.thread_time()
        for query, words in history:
            prefix.score_match(query, words)
        seconds.append(time.thread_time() - start)
    return 1000 * float(np.median(seconds))


def main(
    scratch: Annotated[Path, typer.Argument(help="Directory for the indexes.")],
    pool_size: Annotated[list[int] | None, typer.Option(help="May be repeated.")] = None,
) -> None:
    """Print the CPU time of completion lookups, and the build time and size of their index."""
    for figure in measure_figures(scratch, pool_size or POOL_SIZES):
        print(figure, flush=True)


if __name__ == "__main__":
    typer.run(main)
