"""A pool with only a completion index, for tests of matching."""

from types import SimpleNamespace

import pyarrow as pa

from fmn import text
from fmn.release.completion_index import CompletionIndex, write_completion_index
from fmn.release.pool import PoolEntry
from fmn.suggest.request.prefix import Prefix
from fmn.suggest.retrieval.prefix import CompletionFinder


def split_words(display_text):
    return text.Segmenter().split_words(text.normalize_query(display_text))


def score_match(input_text, display_text):
    query = text.normalize_query(display_text)
    return Prefix(input_text).score_match(query, split_words(display_text))


class CompletionPool:
    """Indexes `display_texts`, which are in descending popularity, in `directory`."""

    def __init__(self, display_texts, directory):
        self.display_texts = list(display_texts)
        queries = [*map(text.normalize_query, self.display_texts)]
        words = [*map(split_words, self.display_texts)]
        write_completion_index(pa.table({"query": queries, "words": words}), directory)
        self.entries = {
            query: PoolEntry(row, self.display_texts[row], words[row])
            for row, query in enumerate(queries)
        }
        pool = SimpleNamespace(get_query=queries.__getitem__, get_entry=self.entries.get)
        artifacts = SimpleNamespace(pool=pool, completion_index=CompletionIndex(directory))
        self._finder = CompletionFinder(artifacts)

    def list_completions(self, input_text, limit=20):
        queries = self._finder.find_completions(Prefix(input_text), limit)
        return [self.entries[query][1] for query in queries]
