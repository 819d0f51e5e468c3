"""Simulated sessions: the query `apple`, one signal of its sense, and a query in that sense."""

import random
from datetime import timedelta
from itertools import cycle

from fmn.events.event import Event
from fmn.simulate.click_model import build_result_page
from fmn.simulate.patterns import generate_pattern_rows
from fmn.simulate.personas import AMBIGUOUS_QUERIES
from fmn.simulate.topics import InformationNeed, load_topics
from fmn.simulate.user_model import DAYS, START

CLUES = ("results", "suggestions", "profile")


def get_ambiguous_topics(language):
    """Return the fruit and electronics topics of `language`."""
    return load_topics(language).topics_by_subject[AMBIGUOUS_QUERIES[language]][:2]


def list_topic_queries(language, topic):
    """Return the queries in `language` that refine `apple` within `topic`."""
    return [aspect.format(AMBIGUOUS_QUERIES[language]) for aspect in topic.aspects]


def build_clue_searches(language, topic, clue):
    """Return the fields of each search up to `apple`, with feedback `clue` for `topic`."""
    apple, catalogue = AMBIGUOUS_QUERIES[language], load_topics(language)
    if clue == "profile":
        return [{"query": apple, "profile": topic.audience}]
    if clue == "results":
        hits = build_result_page(catalogue, InformationNeed(topic, apple)).hits
        results = [
            {"id": hit.id, "title": hit.title, "clicked": hit.topic is topic} for hit in hits
        ]
        return [{"query": apple, "results": results}]
    suggestions = [
        {"text": candidate_topic.subjects[1], "clicked": candidate_topic is topic}
        for candidate_topic in get_ambiguous_topics(language)
    ]
    return [
        {"query": {"en": "gifts", "zh": "礼物"}[language], "suggestions": suggestions},
        {"query": apple},
    ]


def generate_sessions(count):
    """Yield the events of `count` sessions, each of a different user."""
    rng = random.Random(0)
    for index in range(count):
        language, start_time = (
            rng.choice(list(AMBIGUOUS_QUERIES)),
            START + timedelta(DAYS * rng.random()),
        )
        topic = rng.choice(get_ambiguous_topics(language))
        searches = build_clue_searches(language, topic, rng.choice(CLUES))
        searches.append({"query": rng.choice(list_topic_queries(language, topic)[:3])})
        for minute, fields in enumerate(searches):
            yield Event(
                user=f"visitor{index}", time=start_time + timedelta(minutes=minute), **fields
            )


def generate_pattern_sessions(count):
    """Yield the events of `count` sessions of each pattern, which a short log has too few of."""
    rng = random.Random(0)
    for index, language in zip(range(count), cycle(AMBIGUOUS_QUERIES)):
        rows = generate_pattern_rows(f"-extra{index}", load_topics(language), rng)
        yield from map(Event.model_validate, rows)
