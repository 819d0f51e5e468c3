"""The ranker's training example."""

from typing import NamedTuple

from fmn.typing import BoolArray, FloatArray


class RankingGroup(NamedTuple):
    """The C candidates of one replayed request, with F features each."""

    ranker_name: str
    user: str
    features: FloatArray  # [C, F]
    is_target: BoolArray  # [C]
    target: str = ""  # the normalized query that the user searched for
