"""An event's `completions`, which precede its query and are not related searches."""

import pytest
from pydantic import ValidationError

from fmn.events.event import Event
from fmn.events.feedback import FeedbackMemoryBuilder
from fmn.events.session_gap import SessionGap
from fmn.history.entries import Entry
from fmn.history.redaction import redact_event
from fmn.serve.schemas import MAX_K, PostedEvent
from fmn.settings.training import TripleSettings

SHOWN = [{"text": "apple pie"}, {"text": "apple", "clicked": True}]


def create_event(**completions):
    return Event(user="ann", time=0, query="apple", completions=completions or None)


def test_completions_add_nothing_to_memory():
    builder = FeedbackMemoryBuilder(TripleSettings(), SessionGap(30))
    expected = builder.build_memory([create_event()], None)
    assert builder.build_memory([create_event(prefix="ap", shown=SHOWN)], None) == expected


def test_merge_keeps_first_list_with_a_click():
    passed_over, clicked = (
        create_event(prefix="a", shown=SHOWN[:1]),
        create_event(prefix="ap", shown=SHOWN),
    )
    assert create_event().merge_updates(passed_over, create_event()) == passed_over
    assert passed_over.merge_updates(clicked, passed_over) == clicked


@pytest.mark.parametrize(
    ("prefix", "texts", "expected_texts"),
    [
        ("", ["apple", "ann@example.com", "<b>apple</b>"], ["apple"]),
        ("ann@example.com", ["apple"], None),
        ("ann", ["ann@example.com"], None),
    ],
)
def test_redaction_drops_personal_data(prefix, texts, expected_texts):
    event = redact_event(create_event(prefix=prefix, shown=[{"text": text} for text in texts]))
    assert (event.completions and [item.text for item in event.completions.shown]) == expected_texts


def test_history_entry_counts_and_compacts_completions():
    event = create_event(prefix="ap", shown=SHOWN)
    entry = Entry.from_event(event, 0)
    assert (entry.parse_event("ann"), entry.action_count, entry.is_compact) == (event, 2, False)
    assert entry.compact_event().parse_event("ann") == create_event()


@pytest.mark.parametrize(
    "completions",
    [
        {"prefix": "a" * 1001},
        {"request_id": "a" * 257},
        {"shown": [{"text": "a" * 1001}]},
        {"shown": [{"text": "a"}] * (MAX_K + 1)},
    ],
)
def test_posted_completions_past_a_limit_are_refused(completions):
    with pytest.raises(ValidationError, match="at most"):
        PostedEvent(user="ann", query="apple", completions=completions)
