"""Tests the voter counts of the vocabulary, the pool and the other global tables."""

import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from fmn.errors import UserError
from fmn.settings import Settings
from fmn.settings.training import VocabSettings
from fmn.storage.output_layout import OutputLayout
from fmn.text import Segmenter
from fmn_pipelines.spark.arrow_batches import read_search_chunks
from fmn_pipelines.stages.build_candidates import build_candidates
from fmn_pipelines.stages.build_vocab import build_vocab
from fmn_pipelines.transforms import candidates
from fmn_pipelines.transforms.clicks import count_clicks
from fmn_pipelines.transforms.impressions import count_impressions
from fmn_pipelines.transforms.phrases import count_phrases
from fmn_pipelines.transforms.pool import compute_pool
from fmn_pipelines.transforms.user_counts import require_contiguous_voters
from fmn_pipelines.transforms.vocab import compute_vocabulary
from fmn_schemas.sessions import SESSIONS
from tests.support.session_builder import END, LOG, build_session, build_sessions_table

ZERO_RESULTS = {"result_count": 0}


@pytest.fixture(scope="module")
def searches(spark, tmp_path_factory):
    rows = build_sessions_table(
        build_session("a", 0, "iPhone", "iPhone case", "苹果手机", ("ghost", ZERO_RESULTS)),
        build_session("b", 0, "iPhone", "iphone case", "苹果 手机", ("ghost", ZERO_RESULTS)),
        build_session(
            "c", 0, ("苹果手机", ZERO_RESULTS), "iphone", "iphone case!", "ghost", "late"
        ),
        build_session("a", END, "Late", number=1),
        build_session("b", END, "Late", number=1),
        build_session("loud", 0, *["secret plan", "iphone"] * 20),
    )
    directory = tmp_path_factory.mktemp("sessions")
    for users in (["a", "loud"], ["b"], ["c"]):
        user_rows = rows.filter(pc.field("user").isin(users)).sort_by("user")
        pq.write_table(user_rows, directory / f"{users[0]}.parquet")
    return read_search_chunks(spark, directory, SESSIONS.names[1:-2])


@pytest.fixture(scope="module")
def pool(searches):
    return {
        (row.snapshot, row.query): row for row in compute_pool(searches, Segmenter(), LOG).collect()
    }


def test_compute_vocabulary_requires_min_count_and_min_users(searches):
    rows = compute_vocabulary(
        searches, LOG.last_time, Segmenter(), VocabSettings(min_count=4), 3
    ).collect()
    assert [tuple(row) for row in rows] == [("iphone", 26, 4, 1)]


def test_compute_pool_counts_each_voter_once(pool):
    assert {
        query: row.users for (snapshot, query), row in pool.items() if snapshot == "latest"
    } == {
        "iphone": 4,
        "iphone case": 3,
        "苹果手机": 3,
        "ghost": 3,
        "late": 3,
    }
    assert (pool["latest", "iphone"].repeat_users, pool["latest", "iphone"].follow_users) == (1, 2)


def test_held_out_pool_excludes_searches_after_training_split(pool):
    assert ("held_out", "late") not in pool
    assert pool["held_out", "iphone"].users == 4


def test_compute_pool_selects_most_frequent_then_shortest_display_text(pool):
    assert pool["latest", "苹果手机"].text == "苹果手机"
    assert pool["latest", "苹果手机"].words == ["苹果", "手机"]
    assert pool["latest", "iphone case"].text == "iphone case"
    assert pool["latest", "iphone"].text == "iphone"
    assert pool["latest", "late"].text == "Late"


def test_compute_pool_shows_only_a_spelling_that_passes_the_threshold(spark, tmp_path):
    texts_by_query = {
        # The most frequent spelling wins over the most frequent text.
        "cafe": ["Café", "café", "café", "CAFÉ!", "cafe", "cafe", "cafe"],
        "窗帘": ["窗簾", "窗簾", "窗帘", "窗帘。", "窗 帘"],
        "mens": ["men’s", "men’s", "men's", "mens"],
        "kids": ["kid's", "kid's", "kids"],
        "pinata": ["piñata", "piñata", "pinata", "pinata"],
    }
    sessions = [
        build_session(f"{query}{index}", 0, text)
        for query, texts in texts_by_query.items()
        for index, text in enumerate(texts)
    ]
    sessions.append(build_session("loud", 0, "résumé", "Résumé", "RÉSUMÉ"))
    sessions += [build_session(user, 0, "resume") for user in "ab"]
    pq.write_table(build_sessions_table(*sessions), tmp_path / "sessions.parquet")
    searches = read_search_chunks(spark, tmp_path, SESSIONS.names[1:-2])
    rows = compute_pool(searches, Segmenter(), LOG).where("snapshot = 'latest'").collect()
    assert {row.query: (row.text, row.users) for row in rows} == {
        "cafe": ("café", 7),
        "窗帘": ("窗帘", 5),
        "mens": ("men’s", 4),
    }


def test_trend_halves_each_vote_by_its_age(pool):
    assert pool["latest", "late"].trend_fast == pytest.approx(2 + 0.5 ** (2996 / 1440), abs=1e-5)


def test_trend_counts_a_search_after_the_log_end_once(searches):
    summary = LOG.model_copy(update={"last_time": LOG.validation_from})
    rows = compute_pool(searches, Segmenter(), summary).where("query = 'late'").collect()
    assert [row.trend_fast for row in rows] == [pytest.approx(2 + 0.5 ** (996 / 1440), abs=1e-5)]


def test_compute_pool_flags_query_with_zero_results_for_most_users(pool):
    assert {query for (_, query), row in pool.items() if row.fruitless} == {"ghost"}


def test_count_transitions_applies_threshold_to_pair(searches):
    pairs = candidates.count_transitions(searches, LOG).where("snapshot = 'latest'").collect()
    assert [(row.query, row.follower, row.users) for row in pairs] == [("iphone", "iphone case", 3)]


def test_count_words_counts_kept_dropped_and_added_words(searches):
    rows = (
        candidates.count_words(searches, Segmenter(), LOG).where("snapshot = 'held_out'").collect()
    )
    assert {row.word: (row.users, row.kept, row.dropped, row.added) for row in rows} == {
        "iphone": (4, 3, 0, 0),
        "case": (3, 0, 0, 3),
        "苹果": (3, 0, 0, 0),
        "手机": (3, 0, 0, 0),
        "ghost": (3, 0, 0, 0),
    }


def collect_counts(spark, tmp_path, count, *sessions):
    pq.write_table(build_sessions_table(*sessions), tmp_path / "rows.parquet")
    counts = count(read_search_chunks(spark, tmp_path, SESSIONS.names[1:-2]))
    return counts.where("snapshot = 'latest'").collect()


def test_count_phrases_keeps_spelling_and_spans_no_punctuation(spark, tmp_path):
    rows = collect_counts(
        spark,
        tmp_path,
        lambda searches: count_phrases(searches, Segmenter(), LOG),
        build_session("a", 0, "Men's T-shirt, red", "one two three four five", "苹果手机"),
        build_session("b", 0, "men's t-shirt, red", "one two three four five", "苹果 手机"),
        build_session("c", 0, "big men's t-shirt red", "one two three four five", "苹果手机壳"),
        build_session("loud", 0, *["secret plan", "secret"] * 5),
    )
    counts = {row.phrase: (row.users, row.start_users, row.end_users) for row in rows}
    assert {
        phrase: counts[phrase] for phrase in counts if " t" not in phrase and " f" not in phrase
    } == {
        **{"men's": (3, 2, 0), "t-shirt": (3, 0, 2), "red": (3, 2, 3)},
        **{
            "one": (3, 3, 0),
            "two": (3, 0, 0),
            "three": (3, 0, 0),
            "four": (3, 0, 0),
            "five": (3, 0, 3),
        },
        **{"苹果": (3, 3, 0), "手机": (3, 0, 2), "苹果 手机": (3, 3, 2)},
    }
    assert counts["men's t-shirt"] == (3, 2, 2)
    assert counts["two three four five"] == (3, 0, 3)
    assert "one two three four five" not in counts


def test_count_clicks_applies_the_threshold_to_each_query_and_result(spark, tmp_path):
    def click(query, *result_ids):
        results = [{"id": result_id, "clicked": True} for result_id in result_ids]
        return query, {"results": [*results, {"id": "skipped", "clicked": False}]}

    rows = collect_counts(
        spark,
        tmp_path,
        lambda searches: count_clicks(searches, LOG),
        build_session("a", 0, click("tent", "1", "2"), click("tarp", "1"), click("tent", "2")),
        build_session("b", 0, click("tent", "1", "2", None)),
        build_session("c", 0, click("tent", "1")),
        build_session("d", 0, click("secret", "1", "2")),
    )
    assert [(row.query, row.result, row.users, row.result_users) for row in rows] == [
        ("tent", "1", 3, 4)
    ]


def test_count_impressions_gives_each_voter_one_vote_at_their_best_rank(spark, tmp_path):
    def show(*texts, clicked=None):
        return "tent", {"suggestions": [{"text": t, "clicked": t == clicked} for t in texts]}

    rows = collect_counts(
        spark,
        tmp_path,
        lambda searches: count_impressions(searches, LOG),
        build_session("a", 0, *[show("Pegs", "poles", clicked="Pegs"), "tarp"] * 9),
        build_session("b", 0, show("poles", "private", "pegs"), "pegs"),
        build_session("c", 0, show("1", "2", "3", "4", "pegs"), "tarp", show("poles", "pegs")),
    )
    assert sorted(tuple(row)[1:] for row in rows) == [
        ("tent", "pegs", 3, 2, 1, 2, 3),
        ("tent", "poles", 3, 0, 2, 3, 3),
    ]


def test_require_contiguous_voters_rejects_voter_in_two_files(spark, searches, tmp_path):
    require_contiguous_voters(searches)
    for name in "ab":
        pq.write_table(
            build_sessions_table(build_session("u", 0, "secret")), tmp_path / f"{name}.parquet"
        )
    with pytest.raises(UserError, match="no longer contiguous"):
        require_contiguous_voters(read_search_chunks(spark, tmp_path, []))


@pytest.mark.parametrize("run_stage", [build_vocab, build_candidates])
def test_counting_stage_rejects_voter_in_two_files(spark, tmp_path, run_stage):
    output_directory = OutputLayout(tmp_path)
    output_directory.sessions.mkdir()
    rows = build_sessions_table(build_session("u", 0, "secret"))
    for name in "ab":
        pq.write_table(rows, output_directory.sessions / f"{name}.parquet")
    with pytest.raises(UserError, match="no longer contiguous"):
        run_stage(spark, output_directory, Settings())
