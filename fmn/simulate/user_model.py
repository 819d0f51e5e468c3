"""Simulates one user: stable interests, and sessions that reformulate an information need."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Any

from fmn.simulate.click_model import ResultPage, build_result_page, simulate_clicks
from fmn.simulate.storefronts import Storefront
from fmn.simulate.topics import InformationNeed, Topic, TopicCatalogue

Row = dict[str, Any]

START = datetime(2026, 3, 2, tzinfo=UTC)
DAYS = 28
MAX_SESSION_LENGTH = 12
LONG_DWELL_SECONDS = 60

# The probability of each user action.
P_FOLLOW_INTEREST = 0.9
P_TYPICAL_PROFILE = 0.7
P_REPEAT_NEED = 0.3
P_PRIVATE_SEARCH = 0.1
P_START_BROAD = 0.6
P_CONTINUE_SESSION = 0.68
P_SEE_SUGGESTIONS = 0.7
P_CLICK_RELEVANT_SUGGESTION = 0.8
P_TYPO = 0.025
P_TITLE_CASE = 0.05


class SimulatedUser:
    """The user numbered `user_index`, with interests drawn from `catalogue` by `rng`.

    With a `storefront`, all their searches are in that scope, and results have a category.
    """

    def __init__(
        self,
        user_index: int,
        catalogue: TopicCatalogue,
        rng: Random,
        storefront: Storefront | None = None,
    ) -> None:
        self.user = f"u{user_index}"
        self.catalogue = catalogue
        self.rng = rng
        self.storefront = storefront
        self.stocked_topics = storefront.topics if storefront else catalogue.topics
        self.interests = rng.sample(self.stocked_topics, rng.randint(1, 3))
        self.profile = {
            name: typical_value
            if rng.random() < P_TYPICAL_PROFILE
            else rng.choice(catalogue.topics).audience[name]
            for name, typical_value in self.interests[0].audience.items()
        }
        # The name is unique to `user_index`, so no other user submits this query.
        self.private_query = rng.choice(catalogue.private_query_templates).format(
            catalogue.get_person_name(user_index)
        )
        self.past_needs: list[InformationNeed] = []
        self.time = START

    def generate_rows(self) -> Iterator[Row]:
        """Yield the user's log rows: at most one session a day, near a fixed hour.

        The count of active days follows a power law, so most users have few.
        """
        rng = self.rng
        active_day_count = min(DAYS, int(rng.paretovariate(1.1)))
        hour = rng.triangular(0, 20, 14)
        for day in sorted(rng.sample(range(DAYS), active_day_count)):
            self.time = START + timedelta(day, int(3600 * (hour + 3 * rng.random())))
            yield from self._generate_session()
            if rng.random() < P_PRIVATE_SEARCH:
                yield self._build_row(self.private_query, result_count=rng.randint(1, 9))

    def _generate_session(self) -> Iterator[Row]:
        rng = self.rng
        needs = [
            rng.choice(self.past_needs)
            if self.past_needs and rng.random() < P_REPEAT_NEED
            else self._sample_need()
        ]
        while len(needs) < MAX_SESSION_LENGTH and rng.random() < P_CONTINUE_SESSION:
            reformulated = self._reformulate_need(needs[-1])
            if reformulated.query != needs[-1].query:
                needs.append(reformulated)
        self.past_needs += needs
        is_from_suggestion = False
        for need, next_need in zip(needs, [*needs[1:], None], strict=True):
            if not is_from_suggestion and rng.random() < P_TYPO:
                yield from self._generate_typo(need.query)
            row = self._simulate_search(need, next_need.query if next_need else None)
            is_from_suggestion = any(
                suggestion["clicked"] for suggestion in row.get("suggestions", ())
            )
            yield row

    def _sample_need(self) -> InformationNeed:
        follows_interest = self.rng.random() < P_FOLLOW_INTEREST
        topic = (
            self._sample_by_rank(self.interests)
            if follows_interest
            else self.rng.choice(self.catalogue.topics)
        )
        is_broad = self.rng.random() < P_START_BROAD
        return InformationNeed(
            topic,
            self._sample_subject(topic),
            "" if is_broad else self._sample_by_rank(topic.aspects),
        )

    def _reformulate_need(self, need: InformationNeed) -> InformationNeed:
        """Add, drop or replace one part of `need`, or switch to a new need."""
        topic, subject, aspect, detail = need
        draw = self.rng.random()
        if draw < 0.06:
            return self._sample_need()
        if draw < 0.18:
            return InformationNeed(topic, self._sample_subject(topic), aspect)
        if not aspect or draw < 0.6:
            return InformationNeed(topic, subject, self._sample_by_rank(topic.aspects))
        if draw < 0.88 and not detail:
            return InformationNeed(topic, subject, aspect, self._sample_by_rank(topic.details))
        return InformationNeed(topic, subject, aspect if detail else "")

    def _sample_subject(self, topic: Topic) -> str:
        """Sample from an unbounded power law, so that a longer log keeps adding subjects."""
        if self.rng.random() < 0.75:
            return self._sample_by_rank(topic.subjects)
        rank = len(topic.subjects) + int(self.rng.paretovariate(0.15)) - 1
        return self.catalogue.get_subject(topic, rank % 10**8)

    def _sample_by_rank[T](self, ranked_items: Sequence[T]) -> T:
        return ranked_items[int(len(ranked_items) * self.rng.random() ** 2)]

    def _generate_typo(self, query: str) -> Iterator[Row]:
        if len(query) > 3:
            index = self.rng.randrange(len(query) - 1)
            if (pair := query[index : index + 2]).isalpha() and pair[0] != pair[1]:
                yield self._build_row(
                    query[:index] + pair[::-1] + query[index + 2 :], result_count=0
                )

    def _simulate_search(self, need: InformationNeed, next_query: str | None) -> Row:
        rng = self.rng
        page = build_result_page(self.catalogue, need)
        if self.storefront:
            hits = [hit for hit in page.hits if hit.topic in self.stocked_topics]
            page = page._replace(hits=hits) if hits else ResultPage([], 0, [])
        results = simulate_clicks(page, need.topic, rng)
        for result, hit in zip(results, page.hits if self.storefront else (), strict=False):
            result["category"] = hit.topic.name
        dwell_seconds = sum(result.get("dwell_s", 0) for result in results)
        row = self._build_row(
            need.query.title() if rng.random() < P_TITLE_CASE else need.query,
            results=results,
            result_count=page.result_count,
            converted=dwell_seconds >= LONG_DWELL_SECONDS
            and rng.random() < need.topic.conversion_rate,
        )
        if rng.random() < P_SEE_SUGGESTIONS:
            clicked_query = next_query if rng.random() < P_CLICK_RELEVANT_SUGGESTION else None
            row["suggestions"] = [
                {"text": suggestion, "clicked": suggestion == clicked_query}
                for suggestion in page.suggestions
            ]
        self.time += timedelta(0, dwell_seconds)
        return row

    def _build_row(self, query: str, **fields: Any) -> Row:
        self.time += timedelta(0, 5 + int(25 * self.rng.random()))
        return {
            "user": self.user,
            "time": self.time,
            "query": query,
            **fields,
            **({"scope": self.storefront.name} if self.storefront else {}),
            "profile": self.profile,
        }
