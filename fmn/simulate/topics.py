"""Defines the simulator's queries: a few listed topics, each with a generated long tail."""

import tomllib
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import NamedTuple


@dataclass(frozen=True, eq=False)
class Topic:
    """A user interest, with the subjects and templates from which its queries are built."""

    name: str
    subjects: list[str]
    """A subject that several topics list is ambiguous."""
    subject_template: str
    """Formats a generated name as a long-tail subject."""
    aspects: list[str]
    """Templates that narrow a subject. They belong to one topic, so they reveal the sense."""
    details: list[str]
    """Templates that narrow an aspect."""
    sites: list[str]
    audience: dict[str, str]
    """The most frequent profile among users with this interest."""
    conversion_rate: float = 0.0
    """The probability that a search with a long dwell time converts."""


@dataclass(frozen=True)
class FollowUp:
    """A `question` that names no subject, and its `answers` for each subject."""

    question: str
    guide_template: str
    """Formats a subject or an answer as a query."""
    answers: dict[str, list[str]]


class InformationNeed(NamedTuple):
    """A user's intent. The log records its `query` but never its `topic`."""

    topic: Topic
    subject: str
    aspect: str = ""
    detail: str = ""

    @property
    def query(self) -> str:
        return (self.detail or "{}").format((self.aspect or "{}").format(self.subject))


@dataclass(frozen=True, eq=False)
class TopicCatalogue:
    """The `topics` of one language, and the material for generated names."""

    topics: list[Topic]
    syllables: list[str]
    """All of equal length, so that distinct numbers give distinct names."""
    person_templates: list[str]
    private_query_templates: list[str]
    follow_up: FollowUp

    def get_subject(self, topic: Topic, rank: int) -> str:
        """Return the subject of `topic` at popularity `rank`, listed or generated."""
        if rank < len(topic.subjects):
            return topic.subjects[rank]
        return topic.subject_template.format(self.generate_name(rank))

    def get_person_name(self, number: int) -> str:
        """Return a full name that is unique to `number`."""
        name_index, template_index = divmod(number, len(self.person_templates))
        return self.person_templates[template_index].format(self.generate_name(name_index))

    def generate_name(self, number: int) -> str:
        """Return a name of two or more syllables that is unique to `number`."""
        base = len(self.syllables)
        number += base
        digits = []
        while number:
            number, digit = divmod(number, base)
            digits.append(digit)
        # Shifting by the first digit gives consecutive numbers different suffixes.
        shifted_digits = (digit + 7 * position * digits[0] for position, digit in enumerate(digits))
        return "".join(self.syllables[digit % base] for digit in shifted_digits)

    def get_senses(self, need: InformationNeed) -> list[Topic]:
        """Return the topics that the query of `need` could be about."""
        return (
            [need.topic] if need.aspect else self.topics_by_subject.get(need.subject, [need.topic])
        )

    @cached_property
    def topics_by_subject(self) -> dict[str, list[Topic]]:
        subjects = {subject for topic in self.topics for subject in topic.subjects}
        return {
            subject: [topic for topic in self.topics if subject in topic.subjects]
            for subject in subjects
        }


@cache
def load_topics(language: str) -> TopicCatalogue:
    """Read the catalogue of `language` from its packaged TOML file."""
    document = tomllib.loads((files(__package__) / f"{language}.toml").read_text(encoding="utf-8"))
    topics = [Topic(name, **fields) for name, fields in document.pop("topics").items()]
    return TopicCatalogue(topics, follow_up=FollowUp(**document.pop("follow_up")), **document)
