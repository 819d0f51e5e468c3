"""Reads what build_vocab wrote, so that every later stage splits words the same way."""

from fmn.runner.stage_cache import require_table
from fmn.storage.filesystem import StoragePath
from fmn.storage.parquet import open_dataset
from fmn.text import Segmenter
from fmn_schemas.candidates import USER_DICTIONARY, VOCAB


def read_segmenter(vocab_directory: StoragePath) -> Segmenter:
    """Return a segmenter with the user dictionary stored in `vocab_directory`."""
    require_table(vocab_directory, VOCAB.name)
    return Segmenter((vocab_directory / USER_DICTIONARY).read_bytes().decode())


def read_words(vocab_directory: StoragePath) -> list[str]:
    """Return the words in `vocab_directory`, ordered by id."""
    return list(open_dataset(vocab_directory).to_table().sort_by("id")["word"].to_pylist())
