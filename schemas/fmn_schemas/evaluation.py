"""The results of offline evaluation, as stored in a release manifest."""

from enum import StrEnum

from pydantic import BaseModel, Field

TASKS = ("next", "related", "discovery", "completion", "long_completion")
NEXT, RELATED, DISCOVERY, COMPLETION, LONG_COMPLETION = TASKS
AUDITED_TASKS = (RELATED, DISCOVERY, LONG_COMPLETION)
EVALUATION_VERSION = 2
"""Raised when a task, or what its lists should hold, changes. In version 1, `next` measured the
related searches, and no list was audited."""
MIN_CASE_COUNT, MIN_CASE_USERS = 100, 20
"""With fewer examples or users than these, a figure supports no claim and no refusal."""
MIN_VALID_SUGGESTIONS = 3
RERANKED_QUERY_COUNT = 20
SYSTEM_NAME = "fmn"


class Defect(StrEnum):
    """Why a suggestion is not fit to display. A suggestion has only the first that applies."""

    OFF_TOPIC = "off_topic"
    FRAGMENT = "fragment"
    MISSPELLED = "misspelled"
    UNATTESTED = "unattested"
    NEAR_DUPLICATE = "near_duplicate"


class SampleSize(BaseModel):
    """The size of the sample behind a set of metrics."""

    cases: int
    """The number of evaluation examples."""
    users: int | None = None
    """The number of their distinct users. Version 1 did not record it."""

    @property
    def is_sufficient(self) -> bool:
        """Whether the sample is large enough to support a claim."""
        return self.cases >= MIN_CASE_COUNT and (self.users or self.cases) >= MIN_CASE_USERS


class Scores(SampleSize):
    """The metrics of one system on a set of examples. An unseen target counts as a miss."""

    mrr: float
    """MRR@10."""
    mrr_interval: tuple[float, float]
    """The 95% confidence interval of `mrr`, with the user as the sampling unit."""
    p_at_1: float
    """Hit rate at 1: the fraction of examples with the target ranked first."""
    p_at_5: float
    """Hit rate at 5: the fraction of examples with the target in the top 5."""
    recall: float
    """Hit rate at 10: the fraction of examples with the target in the top 10."""
    coverage: float
    """The fraction of examples with a non-empty suggestion list."""


class ListQuality(SampleSize):
    """The audit of the lists of one of `AUDITED_TASKS`. Each example has one list."""

    suggestions: int
    """The number of suggestions in all lists."""
    defect_rate: float
    """The fraction of suggestions that have a defect."""
    defect_rate_interval: tuple[float, float]
    """The 95% confidence interval of `defect_rate`, with the user as the sampling unit."""
    defects: dict[Defect, float]
    """The fraction of suggestions with each defect. They sum to `defect_rate`."""
    valid_per_list: float
    """The mean number of suggestions without a defect."""
    coverage: float
    """The fraction of lists with at least `MIN_VALID_SUGGESTIONS` valid suggestions."""


class TaskResult(BaseModel):
    """The metrics of every system on one of `TASKS`."""

    systems: dict[str, Scores]
    """The scores by name: `SYSTEM_NAME` and each baseline."""
    best_baseline: str
    gain_interval: tuple[float, float]
    """The 95% confidence interval of the MRR of `SYSTEM_NAME` minus that of `best_baseline`."""
    candidate_recall: float
    """The fraction of examples in which any retriever returned the target."""
    segments: dict[str, dict[str, Scores]]
    """For each segment, the scores of `SYSTEM_NAME` and `best_baseline`."""
    ablations: dict[str, Scores]
    """The scores with one component disabled at a time, and of the network alone."""


class Evaluation(BaseModel):
    """The evaluation of one release on a replay of `searches` searches by `users` users."""

    version: int = 1
    """The `EVALUATION_VERSION` that measured it."""
    users: int
    searches: int
    tasks: dict[str, TaskResult]
    """The result of each of `TASKS` that had examples."""
    list_quality: dict[str, ListQuality] = {}
    """The audit of each of `AUDITED_TASKS` that had lists."""
    reranking: dict[str, Scores]
    """The literature's protocol: rerank the top 20 next queries, which include the target."""


class ListQualityComparison(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """The audits of a `candidate` release and a `baseline` release on the same requests.

    The intervals are of the candidate's value minus the baseline's, as in `Comparison`.
    """

    candidate: ListQuality = Field(alias="ours")
    baseline: ListQuality = Field(alias="theirs")
    defect_rate_interval: tuple[float, float]
    coverage_interval: tuple[float, float]


class Comparison(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """The scores of a `candidate` release and a `baseline` release on the same examples."""

    candidate: Scores = Field(alias="ours")
    baseline: Scores = Field(alias="theirs")
    gain_interval: tuple[float, float]
    """Bounds on `candidate.mrr - baseline.mrr`, each one-sided at the level `gate.confidence`."""
    list_quality: ListQualityComparison | None = None
    """None unless the task is one of `AUDITED_TASKS`."""


class Diagnosis(BaseModel, validate_by_name=True, serialize_by_alias=True):
    """The check for one `failure` mode: the `value` of the metric `measure`, and its `limit`."""

    failure: str
    measure: str
    value: float | None
    """None if there was no data to measure."""
    limit: float
    recommendation: str = Field(alias="remedy")
    """The recommended action if `value` exceeds `limit`."""

    @property
    def is_detected(self) -> bool:
        """Whether the failure mode was detected."""
        return self.value is not None and self.value > self.limit
