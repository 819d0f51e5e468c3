"""Samples the context vectors with which an ANN index is tuned and measured."""

from collections.abc import Sequence

import numpy as np

from fmn.events.feedback import Feedback, FeedbackKind
from fmn.model.inference import Model
from fmn.typing import FloatArray

_CONTEXT_COUNT = 600
_MEMORY_SIZES = (0, 4, 16, 64)
_MAX_AGE_SECONDS = 30 * 86_400


def sample_calibration_contexts(model: Model, queries: Sequence[str]) -> FloatArray:
    """Return context vectors [Q, D] from `model` for synthetic requests.

    Contexts are distributed differently from query vectors, and more so with a memory. `queries`
    are in descending popularity, and are sampled by Zipf's law, as users type them.
    """
    rng = np.random.default_rng(0)

    def sample_context(slot_count: int) -> FloatArray:
        rows = ((len(queries) + 1) ** rng.random(1 + slot_count)).astype(int) - 1
        query, *past_queries = (queries[row] for row in rows)
        ages = _MAX_AGE_SECONDS ** rng.uniform(0.2, 1, slot_count)
        memory = [
            Feedback(past_query, past_query, FeedbackKind.TYPED, 1.0, -age)
            for past_query, age in zip(past_queries, ages, strict=True)
        ]
        return model.encode_context(query, memory, 0).vector

    return np.array(
        [sample_context(slot_count) for slot_count in rng.choice(_MEMORY_SIZES, _CONTEXT_COUNT)]
    )
