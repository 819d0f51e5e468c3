"""What the network computes for one request. A completion reads none of it by default."""

from collections.abc import Sequence
from functools import cached_property

from fmn import text
from fmn.events.feedback import Feedback, FeedbackMemoryBuilder
from fmn.model.decoding import NextQueryDistribution
from fmn.model.inference import ContextEncoding, Model
from fmn.suggest.request.context import UserContext
from fmn.suggest.request.topic import Topic
from fmn.typing import FloatArray


class NetworkState:
    """Lazily applies `model` to `user`, whose memory `memory_builder` builds.

    `related_topic` is the topic of a request for related searches, and otherwise None.
    """

    def __init__(
        self,
        model: Model,
        memory_builder: FeedbackMemoryBuilder,
        user: UserContext,
        related_topic: Topic | None,
    ) -> None:
        self._model, self._memory_builder = model, memory_builder
        self._user, self._related_topic = user, related_topic

    @property
    def _query(self) -> str:
        return search.normalized_query if (search := self._user.current_search) else ""

    @cached_property
    def memory(self) -> list[Feedback]:
        """The user's feedback. It only ranks, and so is from every scope."""
        user = self._user
        return self._memory_builder.build_memory(user.earlier_searches, user.current_search)

    @property
    def result_feedback(self) -> list[Feedback]:
        """The part of the feedback that the current search's results give."""
        search = self._user.current_search
        return self._memory_builder.build_result_feedback(search) if search else []

    @cached_property
    def encoding(self) -> ContextEncoding:
        """The reader's output for the current query and `memory`."""
        return self._model.encode_context(self._query, self.memory, self._user.history.timestamp)

    def encode_texts(self, texts: Sequence[str]) -> FloatArray:
        """Return the vectors of `texts`, [texts, D].

        What `encoding` reads joins their batch, since the encoder's cost is mostly fixed.
        """
        memory_texts = [part for item in self.memory for part in (item.query, item.action)]
        return self._model.encode_cached([*texts, self._query, *memory_texts])[: len(texts)]

    @cached_property
    def next_query_distribution(self) -> NextQueryDistribution | None:
        """The decoder's prediction, for related searches from a release that has a decoder."""
        decoder, search, topic = self._model.decoder, self._user.current_search, self._related_topic
        if not (decoder and search and topic):
            return None
        query = text.normalize_query(topic.display_text)
        return NextQueryDistribution(decoder, query, self.memory, search.timestamp)
