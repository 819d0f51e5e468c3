"""Features that compare the characters of a candidate and the query."""

from math import log1p
from operator import attrgetter

from rapidfuzz.distance import Postfix, Prefix

from fmn.release.ranker_weights import DISCOVERY
from fmn.suggest.features.declaration import CandidateGroup, Feature
from fmn.suggest.request import Task

GROUP = CandidateGroup[str](
    "String similarity",
    attrgetter("request.normalized_query"),
    [
        Feature(
            "same_start",
            "Log length of the common prefix of the candidate and the query.",
            lambda query, c: log1p(Prefix.similarity(query, c.normalized_query)),
        ),
        Feature(
            "same_end",
            "Log length of their common suffix.",
            lambda query, c: log1p(Postfix.similarity(query, c.normalized_query)),
        ),
    ],
    rankers=(Task.RELATED, DISCOVERY, Task.EMPTY_PREFIX),
)
