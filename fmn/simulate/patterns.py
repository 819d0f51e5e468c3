"""Simulates sessions whose last query only the earlier ones explain, with no result feedback."""

from collections.abc import Iterable, Iterator
from datetime import datetime, timedelta
from random import Random

from fmn.simulate.click_model import build_result_page
from fmn.simulate.topics import FollowUp, InformationNeed, Topic, TopicCatalogue
from fmn.simulate.user_model import DAYS, START, Row

BROWSED_SUBJECT_COUNT = 3
_SEARCH_INTERVAL = timedelta(seconds=40)


def build_guide_searches(follow_up: FollowUp, subject: str) -> list[Row]:
    """Return a search for `subject`, and one for its guide, which was a clicked suggestion."""
    guide = follow_up.guide_template.format(subject)
    return [{"query": subject, "suggestions": [{"text": guide, "clicked": True}]}, {"query": guide}]


def build_browsing_searches(
    catalogue: TopicCatalogue, topic: Topic, subjects: Iterable[str]
) -> list[Row]:
    """Return a search for each of the `subjects` of `topic`, with its suggestions ignored."""
    pages = {name: build_result_page(catalogue, InformationNeed(topic, name)) for name in subjects}
    return [
        {"query": subject, "suggestions": [{"text": text} for text in page.suggestions]}
        for subject, page in pages.items()
    ]


def list_subjects(catalogue: TopicCatalogue, topic: Topic, is_ambiguous: bool) -> list[str]:
    """Return the subjects of `topic` that another topic also has, or else those that none has."""
    topics = catalogue.topics_by_subject
    return [subject for subject in topic.subjects if (len(topics[subject]) > 1) == is_ambiguous]


def add_user_and_times(searches: Iterable[Row], user: str, start: datetime) -> list[Row]:
    """Return `searches` as the rows of one session of `user` that begins at `start`."""
    return [
        {"user": user, "time": start + index * _SEARCH_INTERVAL, **search}
        for index, search in enumerate(searches)
    ]


def generate_pattern_rows(name: str, catalogue: TopicCatalogue, rng: Random) -> Iterator[Row]:
    """Yield one session of each pattern, of two users whose ids end in `name`.

    One asks a question about the subject before it. The other refines an ambiguous subject within
    the topic of those before it.
    """
    follow_up = catalogue.follow_up
    subject, answers = rng.choice(list(follow_up.answers.items()))
    answer = follow_up.guide_template.format(rng.choice(answers))
    learning = [*build_guide_searches(follow_up, subject), {"query": follow_up.question}]

    topic = rng.choice([t for t in catalogue.topics if list_subjects(catalogue, t, True)])
    ambiguous = list_subjects(catalogue, topic, True)[0]
    subjects = rng.sample(list_subjects(catalogue, topic, False), BROWSED_SUBJECT_COUNT)
    browsing = [*build_browsing_searches(catalogue, topic, subjects), {"query": ambiguous}]
    refinement = rng.choice(topic.aspects[:3]).format(ambiguous)

    for user, searches, last_query in (
        ("learner", learning, answer),
        ("browser", browsing, refinement),
    ):
        start = START + timedelta(DAYS * rng.random())
        yield from add_user_and_times([*searches, {"query": last_query}], user + name, start)
