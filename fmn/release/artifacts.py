"""Writes and loads the artifacts that serving needs: one snapshot of the network and counts."""

from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

from fmn.errors import UserError
from fmn.events.session_reader import has_outdated_keys
from fmn.index.ann_index import AnnIndex, build_index
from fmn.model.inference import Model
from fmn.model.metadata import WEIGHTS_FILE, ModelCard
from fmn.release.calibration_queries import sample_calibration_contexts
from fmn.release.catalogue_merge import merge_catalogue
from fmn.release.categories import CategoryIndex
from fmn.release.click_graph import ClickGraph
from fmn.release.click_through import ClickThrough
from fmn.release.completion_index import CompletionIndex
from fmn.release.language_model import LanguageModel
from fmn.release.migrations import migrate_tables
from fmn.release.pool import Pool
from fmn.release.pool_builder import write_lookups
from fmn.release.product_index import ProductIndex, write_product_index
from fmn.release.product_speller import ProductSpeller
from fmn.release.scopes import ScopeIndex
from fmn.release.speller import Speller, read_word_corrections
from fmn.release.table_paths import get_table_path
from fmn.release.term_statistics import TermStatistics
from fmn.settings.publishing import IndexSettings
from fmn.storage import filesystem
from fmn.storage.output_layout import OutputLayout
from fmn.storage.parquet import open_dataset
from fmn.text import Segmenter
from fmn_schemas.index import IndexSummary

INDEX_SUMMARY = "index.json"


class ReleaseArtifacts:
    """The model, the pool and their indexes in a release's `directory`."""

    def __init__(self, directory: Path, settings: IndexSettings) -> None:
        self.model = Model(directory)
        self.segmenter = self.model.tokenizer.segmenter
        self.pool = Pool(directory)
        self.completion_index = CompletionIndex(directory)
        self.scopes = ScopeIndex(directory, self.pool, self.segmenter)
        self.categories = CategoryIndex(directory)
        self.click_through = ClickThrough(directory)
        self.term_statistics = TermStatistics(directory)
        self.click_graph, self.language_model = ClickGraph(directory), LanguageModel(directory)
        self.speller = Speller(
            directory, self.term_statistics, self.language_model, read_word_corrections(directory)
        )
        self.products = products = ProductIndex.open(directory)
        self.product_speller = products and ProductSpeller(
            products, self.pool, self.completion_index
        )
        summary = IndexSummary.model_validate_json((directory / INDEX_SUMMARY).read_bytes())
        self.index = AnnIndex(directory, summary, settings)


def write_artifacts(
    output_directory: OutputLayout, snapshot: str, settings: IndexSettings, target_directory: Path
) -> IndexSummary:
    """Write the model and tables of `snapshot` in `output_directory` to `target_directory`.

    Also builds the lookup tables and the ANN index, with `settings`. Returns the index summary.
    """
    target_directory.mkdir(exist_ok=True)
    for file in filesystem.list_children(output_directory.model / snapshot):
        if file.name != WEIGHTS_FILE:  # a pickle, which only training needs
            filesystem.copy_file(file, target_directory / file.name)
    # An older version may have written other tables than those of today.
    for table in filesystem.list_children(output_directory.candidates):
        if not table.is_dir():
            continue
        rows = open_dataset(table).to_table(filter=pc.field("snapshot") == snapshot)
        rows = rows.drop_columns("snapshot").replace_schema_metadata()
        pq.write_table(rows, get_table_path(target_directory, table.name), compression="zstd")
    if has_outdated_keys(output_directory.sessions):
        migrate_tables(target_directory)
    if output_directory.has_catalogue:
        segmenter = Segmenter(ModelCard.read(target_directory).dictionary)
        merge_catalogue(output_directory.catalogue, segmenter, target_directory)
    return write_indexes(target_directory, settings)


def write_indexes(directory: Path, settings: IndexSettings) -> IndexSummary:
    """Derive every other artifact from the model and the Parquet tables in `directory`.

    The ANN index is built with `settings`, and its summary is returned.
    """
    if not (queries := write_lookups(directory)):
        raise UserError(
            "Too little data to learn from: no query with results is shared by enough users, "
            "and no catalogue gives a phrase."
        )
    write_product_index(directory)
    model = Model(directory)
    summary = build_index(
        model.encode(queries),
        sample_calibration_contexts(model, queries),
        settings,
        directory,
    )
    (directory / INDEX_SUMMARY).write_text(summary.model_dump_json())
    return summary
