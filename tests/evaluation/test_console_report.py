"""Tests the console report and the log of an evaluation."""

import re

from fmn.evaluation.console_report import log_evaluation, print_evaluation
from fmn_schemas.evaluation import Evaluation, Scores
from tests.support.evaluation_builder import build_list_quality, build_task_result

EVALUATION = Evaluation(
    users=50,
    searches=200,
    tasks={"next": build_task_result(cases=26), "related": build_task_result()},
    list_quality={"related": build_list_quality(), "discovery": build_list_quality(0.5, cases=26)},
    reranking={},
)


def test_print_evaluation_labels_and_defines_hit_rates_and_non_empty_fraction(capsys):
    scores = Scores(
        cases=9, mrr=0.3, mrr_interval=(0.2, 0.4), p_at_1=0.1, p_at_5=0.4, recall=0.5, coverage=0.9
    )
    print_evaluation(Evaluation(users=1, searches=9, tasks={}, reranking={"fmn": scores}))
    stdout = capsys.readouterr().out
    assert re.search(r"Hit@1\W+Hit@5\W+Hit@10\W+Non-empty", stdout)
    assert re.search(r"0\.100\W+0\.400\W+0\.500\W+0\.900", stdout)
    assert "Hit@k: the hit rate" in stdout
    assert "Non-empty: the fraction of cases whose list has at least one suggestion." in stdout


def test_print_evaluation_shows_list_quality_and_marks_small_samples(capsys):
    print_evaluation(EVALUATION)
    stdout = capsys.readouterr().out
    assert re.search(r"Lists +200 +26 \(too few\)", stdout)
    assert re.search(r"Fragment +12\.5% +50\.0%", stdout)
    assert "(95%): too few cases or hits to judge." in stdout


def test_log_evaluation_omits_figures_of_small_samples(caplog):
    with caplog.at_level("INFO", "fmn"):
        log_evaluation(EVALUATION)
    assert caplog.messages == [
        "next: too few cases or hits to judge (26 cases)",
        "related: MRR@10 0.3000 on 200 cases, ahead of every baseline (own_history: 0.2000)",
        "related: defect rate 12.5% and coverage 87.5%, in 200 lists",
    ]
