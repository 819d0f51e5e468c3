"""Settings for a release: its index, ranking, evaluation, gate and retention."""

from typing import Literal

from pydantic import Field

from fmn.settings.base import Section


class IndexSettings(Section):
    """The `index` section: the nearest-neighbour index."""

    kind: Literal["auto", "exact", "hnsw", "ivf", "ivfpq"] = "auto"
    """The index type. `auto` selects by the pool's size."""
    nprobe: int | None = Field(None, ge=1)
    """Number of inverted lists that an IVF search probes. Unset selects the smallest that reaches
    `min_recall`."""
    ef_search: int | None = Field(None, ge=1)
    """Depth of an HNSW search. Unset selects the smallest that reaches `min_recall`."""
    min_recall: float = Field(0.95, gt=0, le=1)
    """Target recall@100 against exact search, to which the search depth is tuned. A release below
    it is refused."""


class SuggestSettings(Section):
    """The `suggest` section: retrieval and ranking."""

    ranking: Literal["learned", "network", "cooccurrence", "popular"] = "learned"
    """The ranking strategy. `network` retrieves only from the index and ranks by the network's
    score. The last two are baselines."""
    recall_size: int = Field(20, ge=1, le=1000)
    """Number of candidates that each retriever passes to the ranker, or twice `k` if that is
    more. A prefix has twice `k` matches from the pool, and `k` from the history, or twice the
    history's share of `k` if that is more."""
    history_share: float = Field(0.5, ge=0, le=1)
    """Maximum fraction of the `k` suggestions that may come from the user's history. The empty
    prefix has no such limit, unless this is 0."""
    compose: bool = True
    """Also suggest queries that are composed from the user's words and frequent phrases."""
    exploration: float = Field(0.1, ge=0, le=1)
    """Fraction of the full lists of related searches whose last position goes to a suggestion that
    users have not been shown for the query. It applies once a site reports what it shows."""
    min_score: float = Field(0, ge=0, le=1)
    """The floor for a related search or a composed completion: the lowest probability of being the
    user's next search at which it is listed. Higher values give shorter, more reliable lists."""
    min_evidence: Literal["faint", "weak", "strong"] = "weak"
    """The lowest grade of evidence with which a related search is listed. With `faint`, lists are
    fuller and less reliable. With `strong`, many more are short or empty."""
    extra_scopes: tuple[str, ...] = ()
    """Scopes that a request may name although the release has no data for them, such as a new
    storefront. Any other unknown scope is an error."""


class GateSettings(Section):
    """The `gate` section: the checks that a release must pass to be activated."""

    max_fall: float = Field(0.5, ge=0, le=1)
    """Maximum relative drop in the row count, pool size or scoped searches before a release is
    refused. `--set gate.max_fall=1` disables the check for one run."""
    confidence: float = Field(0.995, gt=0.5, lt=1)
    """Confidence level at which a release must be worse than the active release, on any task, to be
    refused."""
    max_mrr_loss: float = Field(0.02, ge=0, le=1)
    """Fraction of the active release's MRR that a release may lose, even if the loss is
    significant."""
    max_defect_rise: float = Field(0.02, ge=0, le=1)
    """Amount by which the fraction of defective suggestions may exceed the active release's, even
    if the rise is significant."""
    max_coverage_loss: float = Field(0.05, ge=0, le=1)
    """Amount by which the fraction of lists with three valid suggestions may be below the active
    release's, even if the loss is significant."""


class RetentionSettings(Section):
    """The `retention` section: the pruning of releases."""

    release_days: float = Field(30, ge=0, le=36_500)
    """Retention of a release. The active release, the two before it and the arms of an experiment
    are never pruned."""


class ReplaySettings(Section):
    """The `replay` section: the sample sizes for fitting and evaluation."""

    fit_searches: int = Field(40_000, ge=1)
    """Maximum number of validation searches that are replayed to fit the ranker."""
    test_searches: int = Field(6_000, ge=1)
    """Maximum number of test searches that are replayed to measure quality."""
