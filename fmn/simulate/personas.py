"""Builds users who submit the same query with different intents."""

from datetime import datetime, timedelta
from typing import NamedTuple

from fmn.events.event import Event
from fmn.simulate import patterns
from fmn.simulate.topics import load_topics
from fmn.simulate.user_model import Row

AMBIGUOUS_QUERIES = {"en": "apple", "zh": "苹果"}


class Persona(NamedTuple):
    """A user whose search `history` is about the topic named `interest`."""

    interest: str
    history: list[Event]


def create_personas(language: str, request_time: datetime) -> list[Persona]:
    """Return one persona for each sense of `AMBIGUOUS_QUERIES[language]`.

    Just before `request_time`, each typed other subjects of that sense, clicked no result, and
    passed over the related searches.
    """
    catalogue, personas = load_topics(language), []
    for topic in catalogue.topics_by_subject[AMBIGUOUS_QUERIES[language]]:
        subjects = patterns.list_subjects(catalogue, topic, is_ambiguous=False)
        searches = patterns.build_browsing_searches(
            catalogue, topic, subjects[: patterns.BROWSED_SUBJECT_COUNT]
        )
        personas.append(_create_persona(topic.name, searches, request_time))
    return personas


def create_follow_up_personas(language: str, request_time: datetime) -> list[Persona]:
    """Return one persona for each subject that precedes the follow-up question of `language`."""
    follow_up = load_topics(language).follow_up
    return [
        _create_persona(subject, patterns.build_guide_searches(follow_up, subject), request_time)
        for subject in follow_up.answers
    ]


def _create_persona(interest: str, searches: list[Row], request_time: datetime) -> Persona:
    rows = patterns.add_user_and_times(searches, "persona", request_time - timedelta(minutes=2))
    return Persona(interest, list(map(Event.model_validate, rows)))
