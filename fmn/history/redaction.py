"""Removes personal data from the fields of an event other than its query."""

from collections.abc import Iterable

from fmn.events.event import CompletionList, Event, Result, ShownSuggestion
from fmn.safety.pii import has_personal_data_in_field
from fmn.safety.query_validation import EMPTY_QUERY, get_rejection_reason


def redact_event(event: Event) -> Event:
    """Return a copy of `event` that is safe to store.

    A scope, and the fields of results and of the profile, are dropped if they have personal data.
    So are shown suggestions and completions that would be rejected as queries.
    """
    profile = {
        name: value
        for name, value in event.profile.items()
        if not (has_personal_data_in_field(name) or has_personal_data_in_field(value))
    }
    fields = {
        "results": tuple(map(_redact_result, event.results)),
        "suggestions": _filter_suggestions(event.suggestions),
        "completions": event.completions and _redact_completions(event.completions),
        "profile": profile,
        "scope": None if has_personal_data_in_field(event.scope or "") else event.scope,
    }
    return event.model_copy(update=fields)


def _filter_suggestions(suggestions: Iterable[ShownSuggestion]) -> tuple[ShownSuggestion, ...]:
    return tuple(item for item in suggestions if not get_rejection_reason(item.text))


def _redact_completions(completions: CompletionList) -> CompletionList | None:
    """Return None if the prefix would be rejected as a query, or if no completion remains."""
    if get_rejection_reason(completions.prefix) not in (None, EMPTY_QUERY):
        return None
    shown = _filter_suggestions(completions.shown)
    return completions.model_copy(update={"shown": shown}) if shown else None


def _redact_result(result: Result) -> Result:
    fields = {"id": result.id, "title": result.title, "category": result.category}
    redacted_fields = [
        name for name, value in fields.items() if value and has_personal_data_in_field(value)
    ]
    return result.model_copy(update=dict.fromkeys(redacted_fields)) if redacted_fields else result
