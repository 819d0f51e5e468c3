"""Simulates the result page of a query, and a user's clicks on it."""

from functools import lru_cache
from random import Random
from typing import Any, NamedTuple
from zlib import crc32

from fmn.simulate.topics import InformationNeed, Topic, TopicCatalogue

ON_TOPIC_CLICK_PROBABILITY = 0.55
OFF_TOPIC_CLICK_PROBABILITY = 0.02


class SearchResult(NamedTuple):
    """One result on a page, with the `topic` that it is about."""

    topic: Topic
    id: str
    title: str


class ResultPage(NamedTuple):
    """The `hits` and `suggestions` displayed for a query, and its total `result_count`."""

    hits: list[SearchResult]
    result_count: int
    suggestions: list[str]


@lru_cache(20_000)
def build_result_page(catalogue: TopicCatalogue, need: InformationNeed) -> ResultPage:
    """Return the page for the query of `need`, with the topics of `catalogue`.

    All senses of an ambiguous query get the same page, so only the clicks distinguish them.
    """
    topics = catalogue.get_senses(need)
    if len(topics) > 1:
        listings = [
            (InformationNeed(topic, need.subject, topic.aspects[index]), index)
            for index in range(2)
            for topic in topics
        ]
        suggestions = [result_need.query for result_need, _ in listings]
    else:
        listings = [(need, site_index) for site_index in range(len(need.topic.sites))]
        other_aspects = [aspect for aspect in need.topic.aspects if aspect != need.aspect]
        suggestions = [aspect.format(need.subject) for aspect in other_aspects[:3]]
    hits = [_build_result(result_need, site_index) for result_need, site_index in listings]
    return ResultPage(hits, len(hits) + crc32(need.query.encode()) % 5000, suggestions)


def _build_result(need: InformationNeed, site_index: int) -> SearchResult:
    topic, query = need.topic, need.query
    url = f"https://{topic.name}{site_index + 1}.example/{crc32(query.encode()):x}"
    return SearchResult(topic, url, f"{query} - {topic.sites[site_index]}")


def simulate_clicks(page: ResultPage, topic: Topic, rng: Random) -> list[dict[str, Any]]:
    """Return the results of `page` that a user interested in `topic` examines, from the top."""
    impressions: list[dict[str, Any]] = []
    for hit in page.hits:
        is_on_topic = hit.topic is topic
        is_clicked = rng.random() < (
            ON_TOPIC_CLICK_PROBABILITY if is_on_topic else OFF_TOPIC_CLICK_PROBABILITY
        )
        impressions.append({"id": hit.id, "title": hit.title, "clicked": is_clicked})
        if is_clicked:
            impressions[-1]["dwell_s"] = 1 + int(rng.random() ** 2 * (180 if is_on_topic else 5))
            if is_on_topic and rng.random() < 0.7:
                break
    return impressions
