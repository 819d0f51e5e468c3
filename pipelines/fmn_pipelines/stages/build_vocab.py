"""The stage that computes the model's vocabulary from the sessions table."""

import logging

from pyspark.sql import SparkSession

from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout
from fmn.text import Segmenter
from fmn_pipelines.spark.arrow_batches import read_search_chunks
from fmn_pipelines.spark.tables import write_table
from fmn_pipelines.transforms.user_counts import require_contiguous_voters
from fmn_pipelines.transforms.vocab import compute_vocabulary
from fmn_schemas.candidates import USER_DICTIONARY, VOCAB
from fmn_schemas.sessions import LogSummary

logger = logging.getLogger(__name__)


def build_vocab(spark: SparkSession, output_directory: OutputLayout, settings: Settings) -> None:
    """Write the vocabulary table under `output_directory`, as `settings.vocab` specifies."""
    searches = read_search_chunks(spark, output_directory.sessions, ["time", "query"])
    require_contiguous_voters(read_search_chunks(spark, output_directory.sessions, []))
    summary = LogSummary.read(output_directory.sessions)
    segmenter = Segmenter.from_file(settings.vocab.user_dictionary)
    words = compute_vocabulary(
        searches, summary.validation_from, segmenter, settings.vocab, summary.min_users
    )
    word_count = write_table(
        words, VOCAB, output_directory.vocab, {USER_DICTIONARY: segmenter.dictionary}
    )
    logger.info(f"{word_count:,} words")
