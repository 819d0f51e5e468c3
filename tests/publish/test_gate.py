"""Tests the release gate, and how publishing acts on its result."""

import json
import shutil
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest

from fmn.errors import GateRefusedError, UserError
from fmn.publish import gate, publish_release
from fmn.release import promotion
from fmn.release.loader import Release, read_manifest
from fmn.release.registry import REFUSED, list_releases, read_active_name, write_status
from fmn.settings import Settings, load_settings
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.rejection_reasons import ERASED
from fmn_schemas.catalogue import CatalogueSummary
from fmn_schemas.evaluation import EVALUATION_VERSION, Comparison, ListQualityComparison
from fmn_schemas.sessions import LogSummary
from tests.conftest import QUICK_RUN
from tests.support.evaluation_builder import build_list_quality, build_scores


@pytest.fixture
def layout(pipeline_output, tmp_path):
    return OutputLayout(shutil.copytree(pipeline_output, tmp_path / "out"))


def load_quick_settings(*assignments):
    return load_settings(None, [*QUICK_RUN, *assignments])


def run_releases_command(layout, *options):
    command = [sys.executable, "-m", "fmn", "releases", layout.root, "--json", *options]
    return json.loads(subprocess.check_output(command))


def test_worse_release_is_refused_and_can_be_compared_promoted_and_rolled_back(layout):
    active, worse_settings = (
        read_active_name(layout),
        load_quick_settings("suggest.ranking=popular"),
    )
    message = (
        r"(?s)did not go live.*worse on related: MRR@10.*related lists are significantly worse"
    )
    with pytest.raises(GateRefusedError, match=message):
        publish_release(layout, worse_settings)
    refused, unchanged = run_releases_command(layout)
    assert (unchanged["name"], unchanged["state"]) == (active, "live")
    assert refused["state"].startswith("refused: It is significantly worse on ")
    comparison = run_releases_command(layout, "--compare", refused["name"], active)["related"]
    assert comparison["ours"]["mrr"] == refused["mrr"]["related"]
    assert comparison["theirs"]["mrr"] == unchanged["mrr"]["related"]
    quality = comparison["list_quality"]
    assert quality["theirs"] == read_manifest(layout).evaluation.list_quality["related"].model_dump(
        mode="json"
    )
    assert quality["coverage_interval"][1] < 0

    promotion.promote_release(layout, refused["name"])
    assert [release["state"] for release in run_releases_command(layout, "--rollback")] == [
        "rolled back",
        "live",
    ]
    assert (
        publish_release(layout, worse_settings).name == refused["name"] != read_active_name(layout)
    )
    with pytest.raises(UserError, match="no earlier release"):
        promotion.roll_back_release(layout)


def test_release_with_stricter_blocklist_is_activated(layout, tmp_path):
    (blocklist := tmp_path / "strict.txt").write_text("/^[a-m]/")
    previous = read_manifest(layout)
    published = publish_release(layout, load_quick_settings(f"safety.blocklist={blocklist}"))
    assert read_active_name(layout) == published.name != previous.name
    new_mrr, previous_mrr = (
        manifest.evaluation.tasks["completion"].systems["fmn"].mrr
        for manifest in (published, previous)
    )
    assert new_mrr < (1 - Settings().gate.max_mrr_loss) * previous_mrr


def test_publish_reuses_release_when_inputs_are_unchanged(layout):
    assert [publish_release(layout, load_quick_settings()).name] == list_releases(layout)


def test_publish_replaces_corrupt_active_release(layout):
    (layout.releases / (corrupt_name := read_active_name(layout)) / "manifest.json").write_text("{")
    assert (
        publish_release(layout, load_quick_settings("suggest.ranking=popular")).name
        == read_active_name(layout)
        != corrupt_name
    )


@pytest.fixture
def new(version_1_directory):
    return read_manifest(version_1_directory)


@pytest.fixture
def active(version_1_directory):
    return read_manifest(version_1_directory)


@pytest.fixture
def version_1_directory(tmp_path):
    return OutputLayout(
        shutil.copytree(Path(__file__).parents[1] / "formats" / "v1", tmp_path / "v1")
    )


@pytest.fixture
def run_gate(version_1_directory, new, monkeypatch):
    """Return a function that gates `new`, given its MRR and the active release's on every task."""
    suggester = SimpleNamespace(release=Release(version_1_directory, new))

    def run_checks(new_mrr=0.7, active_mrr=0.7, margin=0.001, list_quality=None, **sample):
        comparison = Comparison(
            candidate=build_scores(new_mrr, **sample),
            baseline=build_scores(active_mrr, **sample),
            gain_interval=(new_mrr - active_mrr - margin, new_mrr - active_mrr + margin),
            list_quality=list_quality,
        )
        monkeypatch.setattr(gate, "compare_releases", lambda *_: {"completion": comparison})
        return gate.find_gate_failures(suggester, {}, Settings())

    return run_checks


def assert_failures(failures, *expected_parts):
    assert len(failures) == len(expected_parts), failures
    assert all(part in failure for part, failure in zip(expected_parts, failures, strict=True))


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda new: None, []),
        (lambda new: setattr(new.index, "recall", 0.94), ["recall of 0.940"]),
        (lambda new: setattr(new.diagnoses[0], "value", 0.01), ["from the validation slice"]),
        (lambda new: setattr(new.index, "size", 9), ["The pool's queries fell from"]),
        (lambda new: setattr(new.log, "searches", 9), ["The log's searches fell from"]),
        (lambda new: setattr(new.log, "last_time", new.log.first_time), ["Its log ends at"]),
    ],
)
def test_gate_reports_each_failed_check(new, run_gate, change, expected):
    change(new)
    assert_failures(run_gate(), *expected)


@pytest.mark.parametrize(
    ("new_mrr", "margin", "expected"),
    [(0.6993, 0.001, []), (0.68, 0.001, ["significantly worse"]), (0.68, 0.1, [])],
)
def test_mrr_loss_must_be_significant_and_large(run_gate, new_mrr, margin, expected):
    assert_failures(run_gate(new_mrr, 0.7045, margin), *expected)


@pytest.mark.parametrize("sample", [{"cases": 26}, {"users": 5}, {"recall": 0.02}])
def test_mrr_loss_on_small_sample_is_accepted(run_gate, sample):
    assert run_gate(new_mrr=0.3, **sample) == []


def build_list_comparison(defect_rate, coverage, margin=0.001, **sample):
    """Compare with an active release whose defect rate is 0.1, and whose coverage is 0.8."""
    return ListQualityComparison(
        candidate=build_list_quality(defect_rate, coverage, **sample),
        baseline=build_list_quality(0.1, 0.8, **sample),
        defect_rate_interval=(defect_rate - 0.1 - margin, defect_rate - 0.1 + margin),
        coverage_interval=(coverage - 0.8 - margin, coverage - 0.8 + margin),
    )


@pytest.mark.parametrize(
    ("comparison", "expected"),
    [
        (build_list_comparison(0.13, 0.8), ["defect rate 13.0% against the live release's 10.0%"]),
        (build_list_comparison(0.1, 0.74), ["coverage 74.0% against the live release's 80.0%"]),
        (build_list_comparison(0.115, 0.76), []),
        (build_list_comparison(0.01, 0.99), []),
        (build_list_comparison(0.2, 0.7, margin=0.11), []),
        (build_list_comparison(0.9, 0.1, cases=26), []),
        (build_list_comparison(0.9, 0.1, users=5), []),
    ],
)
def test_list_quality_loss_must_be_significant_large_and_well_sampled(
    run_gate, comparison, expected
):
    assert_failures(run_gate(list_quality=comparison), *expected)


def test_first_catalogue_passes_with_warnings(new, run_gate, caplog):
    new.catalogue = CatalogueSummary(
        inputs=[], products=9, in_stock=9, rejected={}, phrases={}, titles_hash=0
    )
    assert run_gate(new_mrr=0.3) == []
    assert "a first catalogue" in caplog.text


def test_first_release_after_upgrade_passes_with_warnings(new, run_gate, caplog):
    new.evaluation.version = EVALUATION_VERSION
    assert run_gate(new_mrr=0.3, list_quality=build_list_comparison(0.1, 0.2)) == []
    assert caplog.text.count("changes by design") == 2
    new.index.size = 9
    assert_failures(run_gate(), "The pool's queries fell")


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"min_users": 4}, "privacy.min_users rose from 3 to 4"),
        ({"format_version": 2}, "counts people more strictly"),
        ({"rejected": {ERASED: 500}}, "500 rows have been erased"),
    ],
)
def test_more_private_release_passes_unless_input_is_missing(new, run_gate, caplog, change, reason):
    new.log = new.log.model_copy(update={"searches": 394, **change})
    new.index.size = 9
    assert run_gate(new_mrr=0.3) == []
    assert [reason in message for message in caplog.messages] == [True] * 3
    new.log.rows = 400
    assert_failures(run_gate(), "The log's rows fell from 900 to 400")


@pytest.mark.parametrize("change", [{"min_users": 2}, {"rejected": {ERASED: 5}}])
def test_lower_threshold_or_few_erasures_waive_nothing(new, run_gate, change):
    new.log = new.log.model_copy(update=change)
    assert_failures(run_gate(new_mrr=0.3), "significantly worse")


def test_missing_held_out_file_skips_only_the_replay(version_1_directory, new, run_gate, caplog):
    (version_1_directory.releases / new.name / "held_out" / "pool.parquet").unlink()
    assert run_gate(new_mrr=0.3) == []
    assert "Quality is not compared" in caplog.text
    new.index.size = 9
    assert_failures(run_gate(), "The pool's queries fell")


def build_days(row_counts):
    return {
        date(2024, 3, 1) + timedelta(days=index): count for index, count in enumerate(row_counts)
    }


@pytest.mark.parametrize(
    ("active_rows", "new_rows", "expected"),
    [
        ([90, 99], [90, 99, 44], ["03-03 fell from 90 to 44"]),
        ([90, 99], [90, 99, 5, 5], ["03-04 fell from 90 to 5"]),
        ([90, 5, 99], [90, 5, 99, 5], ["03-04 fell from 90 to 5"]),
        ([90, 99], [90, 99, 5, 80], []),
        ([30, *[99] * 6], [30, *[99] * 6, 25], []),
        ([9000], [9000, 99], []),
    ],
)
def test_latest_day_is_compared_with_days_of_active_release(
    new, active, active_rows, new_rows, expected
):
    new.log.days, active.log.days = build_days(new_rows), build_days(active_rows)
    assert_failures(list(gate.check_against_active(new, active, Settings())), *expected)


@pytest.mark.parametrize(("row_count", "expected"), [(80, []), (40, ["fell from 90 to 40"])])
def test_days_of_an_older_format_are_not_the_baseline(new, active, row_count, expected):
    new.log.days, active.log.days = build_days([90, 99, row_count]), build_days([900, 990])
    new.log.format_version = 2
    assert_failures(list(gate.check_against_active(new, active, Settings())), *expected)


@pytest.fixture
def expired_release(layout):
    (path := layout.releases / "20000101T000000Z-0000").mkdir()
    return path


def test_releases_are_pruned_only_after_the_gate_passes(layout, expired_release, monkeypatch):
    """The only release is reused as the candidate, so nothing is built."""
    name = read_active_name(layout)
    layout.current.unlink()
    write_status(layout, name, REFUSED)
    monkeypatch.setattr("fmn.publish._find_reusable_release", lambda *_: name)
    layout.cases.mkdir()
    (case := layout.cases / "apple.toml").write_text('query = "apple"\nexpect = ["zebra"]')
    with pytest.raises(GateRefusedError) as refusal:
        publish_release(layout, load_quick_settings("memory.load_log=false"))
    assert (refusal.value.release_name, expired_release.exists()) == (name, True)
    case.unlink()
    publish_release(layout, load_quick_settings("memory.load_log=false"))
    assert (read_active_name(layout), expired_release.exists()) == (name, False)


def test_publish_warns_of_missing_days(layout, monkeypatch, caplog):
    log = LogSummary.read(layout.sessions)
    log.days = {date(2024, 3, 1): 9, date(2024, 3, 3): 9}
    monkeypatch.setattr("fmn.publish.LogSummary", SimpleNamespace(read=lambda _: log))
    monkeypatch.setattr("fmn.publish._find_reusable_release", lambda *_: read_active_name(layout))
    publish_release(layout, load_quick_settings("memory.load_log=false"))
    assert "No log was added for 2024-03-02." in caplog.text


@pytest.mark.parametrize(("search_count", "expected"), [(0, ["scope fell from 4"]), (3, [])])
def test_release_that_loses_most_scoped_searches_is_refused(new, active, search_count, expected):
    new.log.scoped_searches, active.log.scoped_searches = search_count, 4
    assert_failures(list(gate.check_against_active(new, active, Settings())), *expected)
