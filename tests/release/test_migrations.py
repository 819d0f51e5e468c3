"""Tests the migration of older releases: the stored samples, with rows whose keys have changed."""

import json
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from fmn import Site
from fmn.model.metadata import CARD_FILE, ModelCard
from fmn.release import artifacts, registry
from fmn.release.loader import compute_checksums, open_release
from fmn.release.migrations import migrate_tables
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout

SAMPLES = Path(__file__).parents[1] / "formats"
ADDED_ROWS = {
    "pool": [
        {"query": "crêpe pan", "text": "Crêpe pan", "words": ["crêpe", "pan"], "users": 7},
        {"query": "crepe pan", "text": "crepe pan", "words": ["crepe", "pan"], "users": 4},
        {"query": "men s hat", "text": "men's hat", "words": ["men", "s", "hat"], "users": 5},
        {"query": "雲朵麵包", "text": "雲朵麵包", "words": ["雲朵麵包"], "users": 3},
    ],
    "followers": [
        {"query": "crêpe pan", "follower": "men s hat", "users": 4},
        {"query": "crepe pan", "follower": "men s hat", "users": 3},
        {"query": "crepe pan", "follower": "crêpe pan", "users": 3},
    ],
    "words": [{"word": "crêpe", "users": 7}, {"word": "crepe", "users": 4}],
}


def add_outdated_keys(directory):
    for name, rows in ADDED_ROWS.items():
        table = pq.read_table(directory / f"{name}.parquet")
        template = dict.fromkeys(table.column_names, 0) | {"fruitless": False, "pinyin": []}
        added = pa.Table.from_pylist([template | row for row in rows], table.schema)
        pq.write_table(pa.concat_tables([table, added]), directory / f"{name}.parquet")
    card = ModelCard.read(directory)
    card.words[:4] = ["crêpe", "crepe", "雲朵麵包", " 4"]
    card.dictionary = "雲朵麵包 1000"
    (directory / CARD_FILE).write_text(card.model_dump_json())


def copy_sample(version, root):
    shutil.copytree(SAMPLES / version / "releases", root / "releases")
    shutil.copy(SAMPLES / version / "current", root)
    layout = OutputLayout(root)
    path = layout.releases / registry.read_active_name(layout)
    add_outdated_keys(path)
    add_outdated_keys(path / "held_out")
    manifest = json.loads((path / "manifest.json").read_bytes())
    (path / "manifest.json").unlink()
    (path / "manifest.json").write_text(
        json.dumps(manifest | {"checksums": compute_checksums(path)})
    )
    return layout


@pytest.fixture
def layout(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return copy_sample("v2", tmp_path / "out")


@pytest.fixture
def indexed_directories(monkeypatch):
    directories = []
    monkeypatch.setattr(artifacts, "write_indexes", lambda path, _: directories.append(path))
    return directories


def read_rows(directory, name, key):
    return {row[key]: row for row in pq.read_table(directory / f"{name}.parquet").to_pylist()}


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_older_release_serves_its_merged_queries_and_stays_unchanged(version, tmp_path):
    layout = copy_sample(version, tmp_path)
    checksums = compute_checksums(layout.releases)
    site = Site(layout.root)
    assert site.complete("crepe")[0].text == "Crêpe pan"
    assert site.complete("云朵")[0].text == "雲朵麵包"
    assert site.suggester.artifacts.pool.next_queries["crepe pan"] == {"mens hat": 7}
    held_out = artifacts.ReleaseArtifacts(site.suggester.release.fetch_held_out(), Settings().index)
    assert held_out.pool.get_entry("mens hat")[1] == "men's hat"
    assert checksums.items() <= compute_checksums(layout.releases).items()


def test_migrate_tables_merges_counts_keeps_word_ids_and_is_idempotent(layout):
    directory = layout.releases / registry.read_active_name(layout)
    for _ in range(2):
        migrate_tables(directory)
        pool, words = read_rows(directory, "pool", "query"), read_rows(directory, "words", "word")
        assert (pool["crepe pan"]["text"], pool["crepe pan"]["users"]) == ("Crêpe pan", 11)
        assert pool["云朵面包"]["words"] == ["云朵面包"]
        assert (words["crepe"]["users"], words["mens"]["users"]) == (11, 5)
        assert ModelCard.read(directory).words[:4] == [" 1", "crepe", "云朵面包", " 4"]


def test_concurrent_workers_migrate_once_and_again_after_corruption(layout, indexed_directories):
    with ThreadPoolExecutor(4) as executor:
        [path] = set(executor.map(lambda _: open_release(layout).path, range(4)))
    assert len(indexed_directories) == 1
    (path / "pool.parquet").write_bytes(b"?")
    assert "crepe pan" in read_rows(open_release(layout).path, "pool", "query")


@pytest.mark.usefixtures("indexed_directories")
def test_migration_needs_no_writable_output_directory_or_cache(layout, tmp_path):
    # File modes do not restrict root, so a file stands in for a directory that cannot be created.
    (layout.root / ".migrated-releases").touch()
    assert open_release(layout).path.is_relative_to(tmp_path / "cache")
    shutil.rmtree(tmp_path / "cache")
    (tmp_path / "cache").touch()
    assert "crepe pan" in read_rows(open_release(layout).path, "pool", "query")


@pytest.mark.usefixtures("indexed_directories")
def test_prune_releases_deletes_migrated_copies(layout):
    release = open_release(layout)
    registry.prune_releases(layout, 0, [])
    assert release.path.exists()
    (layout.releases / "29990101T000000Z-next").mkdir()
    registry.write_status(layout, release.name, registry.ROLLED_BACK)
    registry.activate_release(layout, "29990101T000000Z-next")
    assert registry.prune_releases(layout, -36_500, []) == [release.name]
    assert not release.path.exists()


def test_write_artifacts_migrates_the_tables_of_an_older_version(tmp_path):
    layout = OutputLayout(shutil.copytree(SAMPLES / "v2", tmp_path / "out"))
    pool = pq.read_table(layout.candidates / "pool")
    row = pool[:1].to_pylist()[0] | ADDED_ROWS["pool"][2] | {"snapshot": "latest"}
    pq.write_table(pa.Table.from_pylist([row], pool.schema), layout.candidates / "pool/a.parquet")
    artifacts.write_artifacts(layout, "latest", Settings().index, tmp_path / "release")
    assert "mens hat" in read_rows(tmp_path / "release", "pool", "query")
