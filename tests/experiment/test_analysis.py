"""Attribution and analysis of simulated users, from logs in the service's format."""

import json
import random

import pytest

from fmn.cli.experiment import report_experiment
from fmn.experiment.analysis import analyze_experiment
from fmn.experiment.attribution import Outcome, attribute_outcomes
from fmn.experiment.exposure import Exposure
from fmn.serve.event_log import EventLog
from fmn.storage.output_layout import OutputLayout
from tests.support.event_builder import at_minute, build_event

CLICKED_SUGGESTIONS = [{"text": "Pie", "clicked": True}]


def build_exposure(user, request_id, arm="a", minute=0, **fields):
    defaults = {"experiment": "march", "share": 0.5, "release": "r", "task": "related"}
    defaults |= {"shown": ["pie"], "segments": ["user: new"], "latency_ms": 2}
    return Exposure(
        user=user, time=at_minute(minute), request_id=request_id, arm=arm, **defaults | fields
    )


def write_logs(output_directory, exposures, events):
    EventLog(output_directory.exposures).append_records(exposures)
    EventLog(output_directory.events).append_records(events)


def test_attribute_outcomes_joins_exposure_to_click_and_landing_search(tmp_path):
    exposures = [
        build_exposure("ann", "1"),
        build_exposure("ann", "2"),
        build_exposure("bob", "3"),
        build_exposure("cy", "4"),
    ]
    events = [
        build_event("apple", 0, "ann", request_id="1", suggestions=CLICKED_SUGGESTIONS),
        build_event("apple", 0, "ann", request_id="1", suggestions=CLICKED_SUGGESTIONS),  # A retry.
        build_event("pie", 1, "ann", results=[{"id": "x", "clicked": True, "dwell_s": 5}]),
        build_event("pie", 1, "ann", results=[{"id": "x", "dwell_s": 40}], converted=True),
        build_event("pie", -0.05, "ann", results=[{"id": "w", "dwell_s": 30}]),
        build_event("pie", 9, "ann", results=[{"id": "z", "dwell_s": 3}]),
        build_event("pie", 99, "ann", results=[{"id": "y", "dwell_s": 7}]),
        build_event(
            "apple", 0, "ann", request_id="3", suggestions=CLICKED_SUGGESTIONS
        ),  # Another user's request id.
        build_event(
            "apple", 0, "cy", request_id="4", suggestions=[{"text": "tart", "clicked": True}]
        ),
    ]
    write_logs(
        OutputLayout(tmp_path), [*exposures, build_exposure("ann", "5", experiment="april")], events
    )
    outcomes = [outcome[1:] for outcome in attribute_outcomes([OutputLayout(tmp_path)], "march")]
    assert outcomes == [(True, 40, True), *[(False, None, False)] * 3]


def test_attribute_outcomes_joins_completion_to_its_own_exposure(tmp_path):
    completions = {"prefix": "p", "request_id": "1", "shown": CLICKED_SUGGESTIONS}
    event = build_event("pie", 1, "ann", request_id="2", completions=completions, converted=True)
    exposures = [build_exposure("ann", "1"), build_exposure("ann", "2")]
    write_logs(OutputLayout(tmp_path), exposures, [event])
    outcomes = [outcome[1:] for outcome in attribute_outcomes([OutputLayout(tmp_path)], "march")]
    assert outcomes == [(True, None, True), (False, None, False)]


def test_experiment_command_detects_simulated_lift(tmp_path, capsys):
    rng, exposures, events = random.Random(0), [], []
    for user in map(str, range(1200)):
        arm, click_probability = ("control", 0.2) if int(user) % 2 else ("new", 0.3)
        for minute in range(rng.randint(1, 5)):
            exposures.append(build_exposure(user, f"{user}-{minute}", arm, minute))
            if rng.random() < click_probability:
                events.append(
                    build_event(
                        "a",
                        minute,
                        user,
                        request_id=f"{user}-{minute}",
                        suggestions=CLICKED_SUGGESTIONS,
                    )
                )
    write_logs(OutputLayout(tmp_path), exposures, events)
    report_experiment([tmp_path], as_json=True)
    report = json.loads(capsys.readouterr().out)
    overall, segment = report["comparisons"]
    difference = overall["arms"]["new"]["differences"]["click_through"]
    assert 0 < difference["interval"][0] < 0.1 < difference["interval"][1]
    assert not overall["arms"]["new"]["differences"]["latency_ms"]["significant"]
    assert (report["warnings"], segment["segment"]) == ([], "user: new")
    report_experiment([tmp_path])
    assert f"{overall['users_still_needed']:,} more users in all" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("arms", "warning"),
    [
        ({"a": range(600), "b": range(600, 1000)}, "do not fit their shares"),
        ({"a": range(500), "b": range(499, 1000)}, "changed under one name"),
    ],
)
def test_analyze_experiment_warns_about_invalid_split(arms, warning):
    exposures = [
        build_exposure(str(user), "", arm) for arm, users in arms.items() for user in users
    ]
    (message,) = analyze_experiment(
        "march", (Outcome(exposure, False, None, False) for exposure in exposures), None, 0.05
    ).warnings
    assert warning in message
