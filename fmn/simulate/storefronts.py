"""Simulated storefronts: the scopes of a site, each with its own range of topics."""

from random import Random
from typing import NamedTuple

from fmn.simulate.topics import Topic, TopicCatalogue


class Storefront(NamedTuple):
    """The scope `name`, in which only queries about `topics` find results."""

    name: str
    topics: list[Topic]


def sample_storefront(scope_count: int, catalogue: TopicCatalogue, rng: Random) -> Storefront:
    """Draw one of `scope_count` storefronts with `rng`, each with half of the `catalogue`.

    The first ones have the most users.
    """
    number = 1 + int(scope_count * rng.random() ** 2)
    topic_count = (len(catalogue.topics) + 1) // 2
    return Storefront(f"store-{number}", Random(number).sample(catalogue.topics, topic_count))
