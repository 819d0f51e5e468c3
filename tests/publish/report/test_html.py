"""Tests the HTML report on a manifest with known values."""

import re
import shutil
from datetime import UTC, date, datetime
from pathlib import Path

import pytest
from markupsafe import Markup
from playwright.sync_api import sync_playwright

from fmn.evaluation.diagnostics import check_loss_stability
from fmn.model.metadata import Training, Validation
from fmn.publish.report.assessment import Advice, assess_release
from fmn.publish.report.html import render_report
from fmn.publish.report.row_outcomes import REJECTION_REASONS, list_row_outcomes
from fmn.publish.report.samples import SampleList
from fmn.release.manifest import Manifest, RankerSummary
from fmn.safety import query_validation
from fmn.storage.output_layout import OutputLayout
from fmn.suggest.candidates import Suggestion
from fmn_pipelines import rejection_reasons
from fmn_schemas.evaluation import AUDITED_TASKS, EVALUATION_VERSION, Evaluation
from fmn_schemas.index import IndexSummary
from fmn_schemas.sessions import LogSummary
from tests.support.evaluation_builder import build_list_quality, build_task_result

MARKUP = '</li><img src="x" onerror="document.title=1"><script>alert(1)</script> & {{ 7*7 }} 苹果'
OUTPUT_DIRECTORY = OutputLayout(Path("my out"))


def build_date(number):
    return datetime(2026, 3, number, tzinfo=UTC)


@pytest.fixture(scope="module")
def manifest():
    curve = [
        Validation(step=step, loss=loss, mrr=mrr, p_at_1=mrr / 2, p_at_5=mrr * 2)
        for step, loss, mrr in [(10, 3.0, 0.2), (20, 2.0, 0.4), (30, 1.5, 0.35)]
    ]
    training = Training(examples=500, device="cpu", seconds=4.2, curve=curve, best=curve[1])
    task = build_task_result()
    return Manifest(
        inputs="",
        name="first",
        created=build_date(30),
        settings={},
        log=LogSummary(
            inputs=[MARKUP],
            rows=1000,
            rejected={"bad_time": 5, MARKUP[:20]: 45, "unused": 0},
            users=80,
            searches=900,
            sessions=300,
            first_time=build_date(1),
            last_time=build_date(29),
            validation_from=build_date(24),
            test_from=build_date(27),
            min_users=3,
            gap_minutes=30,
        ),
        checks={"pool": ["unique", "not null"]},
        training=training,
        index=IndexSummary(kind="hnsw", factory="HNSW32", size=120, depth=64, recall=0.975),
        rankers={"related": RankerSummary(cases=40, learned=False)},
        evaluation=Evaluation(
            version=EVALUATION_VERSION,
            users=30,
            searches=210,
            tasks={"related": task},
            list_quality={"related": build_list_quality()},
            reranking=task.systems,
        ),
        diagnoses=[check_loss_stability(training.model_copy(update={"curve": curve[::-1]}))],
        checksums={},
    )


def test_list_row_outcomes_sums_to_row_count(manifest):
    assert [outcome.row_count for outcome in list_row_outcomes(manifest.log)] == [900, 50, 45, 5]


def test_every_rejection_reason_has_description():
    reasons = {
        value
        for module in (query_validation, rejection_reasons)
        for name, value in vars(module).items()
        if name.isupper() and isinstance(value, str) and re.fullmatch("[a-z -]+", value)
    }
    assert REJECTION_REASONS.keys() == reasons - {rejection_reasons.NOT_DATA}


@pytest.fixture
def sound_manifest(manifest):
    """A manifest with no concern."""
    sound_manifest = manifest.model_copy(update={"diagnoses": []}, deep=True)
    sound_manifest.evaluation.list_quality["related"] = build_list_quality(defect_rate=0.1)
    return sound_manifest


AHEAD, UNCLEAR, BEHIND = (0.01, 0.1), (-0.1, 0.1), (-0.1, -0.01)


@pytest.mark.parametrize(
    ("gain_intervals", "case_count", "expected_advice"),
    [
        ([AHEAD, UNCLEAR], 200, Advice.SHIP),
        ([UNCLEAR], 200, Advice.SHIP),
        ([AHEAD, BEHIND], 200, Advice.REVIEW),
        ([BEHIND, BEHIND], 200, Advice.REJECT),
        ([AHEAD, BEHIND], 26, Advice.UNMEASURED),
        ([], 0, Advice.UNMEASURED),
    ],
)
def test_assess_release_weighs_tasks(sound_manifest, gain_intervals, case_count, expected_advice):
    sound_manifest.evaluation.tasks = {
        task: build_task_result(interval, cases=case_count)
        for task, interval in zip(["related", "completion"], gain_intervals, strict=False)
    }
    assert assess_release(sound_manifest).advice is expected_advice


@pytest.mark.parametrize(
    ("quality", "log_values", "expected_concern"),
    [
        ({"defect_rate": 0.25}, {}, "Related searches: 25% of the suggestions"),
        ({"coverage": 0.3}, {}, "70% of the lists have fewer than 3"),
        ({"defect_rate": 0.25, "cases": 26}, {}, "too few lists to check"),
        ({}, {"rejected": {"bad time": 20}}, "2.0% of the log's rows were rejected: bad time"),
        ({}, {"rejected": {"bot or shared proxy": 20, "not a search": 900}, "searches": 80}, None),
        ({}, {"days": {date(2026, 3, 1): 5, date(2026, 3, 3): 5}}, "added for 2026-03-02"),
    ],
)
def test_assess_release_names_concern(sound_manifest, quality, log_values, expected_concern):
    quality = build_list_quality(**{"defect_rate": 0.1} | quality)
    sound_manifest.evaluation.list_quality["related"] = quality
    sound_manifest.log = sound_manifest.log.model_copy(update=log_values)
    assessment = assess_release(sound_manifest)
    assert assessment.advice is (Advice.REVIEW if expected_concern else Advice.SHIP)
    assert all(expected_concern in concern.text for concern in assessment.concerns)


def test_render_report_has_no_headline_figure_for_small_sample(manifest):
    small_manifest = manifest.model_copy(deep=True)
    small_manifest.evaluation.tasks["related"] = build_task_result(cases=26)
    small_manifest.evaluation.list_quality["related"] = build_list_quality(cases=26)
    headline = re.search(
        r'<a class="card".*?</a>', render_report(small_manifest, {}, OUTPUT_DIRECTORY), re.DOTALL
    )
    assert Markup(headline[0]).striptags() == (
        "Related searches Too few cases or hits to judge 26 cases"
    )


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_render_report_describes_tasks_of_stored_manifest(version):
    (path,) = (Path(__file__).parents[2] / "formats" / version).glob("releases/*/manifest.json")
    page = render_report(Manifest.model_validate_json(path.read_bytes()), {}, OUTPUT_DIRECTORY)
    assert "Given a search, list the one that the user made next." in page
    assert "List quality" not in page


def test_render_report_shows_manifest_values(manifest):
    page = render_report(manifest, {}, OUTPUT_DIRECTORY)
    for expected in [
        "<h2>Review before shipping</h2>",
        "<li>Unstable loss. Lower train.learning_rate",
        "fmn releases &#39;my out&#39; --rollback",
        "<code>my out/rejected</code>",
        "MRR@10 0.3000 against 0.2000",
        "0.2700–0.3300",
        "<b>12.5%</b> of suggestions have a defect",
        "<td>Coverage</td><td>87.5%</td>",
        "<th>Hit@1</th><th>Hit@5</th><th>Hit@10</th><th>Non-empty</th>",
        "<td>10.0%</td><td>40.0%</td><td>50.0%</td><td>100.0%</td>",
        "<b>Hit@k</b>: the hit rate",
        "2 passed",
        "Unstable loss.</span> Lower train.learning_rate",
        "<li>not null</li>",
    ]:
        assert expected in page
    assert "Recall@100 against exact search: 97.5%" in page


def test_render_report_handles_empty_evaluation(manifest):
    empty_evaluation = Evaluation(users=0, searches=0, tasks={}, reranking={})
    empty_manifest = manifest.model_copy(
        update={"evaluation": empty_evaluation, "checks": {}, "rankers": {}}
    )
    assert "no case to measure" in render_report(
        empty_manifest, {"Completions": []}, OUTPUT_DIRECTORY
    )


@pytest.mark.integration
def test_report_escapes_markup_and_loads_no_resources_in_browser(manifest, tmp_path):
    samples = {"Related searches": [SampleList(MARKUP, [Suggestion(MARKUP, 1.0, "network")])]}
    (path := tmp_path / "report.html").write_text(
        render_report(manifest, samples, OUTPUT_DIRECTORY, [MARKUP]), encoding="utf-8"
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(path.as_uri())
        assert requests == [path.as_uri()]
        assert page.locator("img, script").count() == 0
        assert page.locator("#samples bdi").all_inner_texts() == [MARKUP, MARKUP]
        assert MARKUP[:20] in page.locator("#log table").inner_text()
        verdict_text = page.locator("#verdict").inner_text()
        assert verdict_text.startswith("Do not ship")
        assert MARKUP in verdict_text
        assert "--promote first" in verdict_text


@pytest.mark.integration
def test_report_fits_phone_with_legible_charts(manifest):
    manifest = manifest.model_copy(deep=True)
    manifest.evaluation.list_quality = dict.fromkeys(AUDITED_TASKS, build_list_quality())
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 360, "height": 700})
        page.set_content(render_report(manifest, {}, OUTPUT_DIRECTORY))
        assert page.evaluate("document.documentElement.scrollWidth") == 360
        assert page.locator("#verdict h2").bounding_box()["y"] < 400
        # Baselines, segments, ablations, re-ranking, loss and validation.
        assert page.locator("svg:visible").count() == 6
        font_sizes = page.locator("svg text").evaluate_all(
            "texts => texts.map(t => parseFloat(getComputedStyle(t).fontSize) * t.getScreenCTM().a)"
        )
        assert min(font_sizes) >= 12
