"""What a site allows and demands in a list: its blocks, its stock, and its pins."""

from collections.abc import Collection, Iterable

from fmn import text
from fmn.release.artifacts import ReleaseArtifacts
from fmn.safety.policy import Policy
from fmn.safety.query_validation import get_rejection_reason
from fmn.safety.rules import ActiveRules
from fmn.suggest.availability import StockChecker
from fmn.suggest.broadening import QueryBroadener
from fmn.suggest.candidates import CATALOGUE, COMPOSED, HISTORY, Candidate
from fmn.suggest.merchandising import find_pins
from fmn.suggest.rejection import Rejection
from fmn.suggest.request import Request, Task

BROADER = "broader"
"""The source of a query of the log that is offered in place of a dead end."""


class SiteRules:
    """Applies the operator's `policy`, and the catalogue of `artifacts` if there is one."""

    def __init__(self, artifacts: ReleaseArtifacts, policy: Policy) -> None:
        self.policy, self._segmenter, self._pool = policy, artifacts.segmenter, artifacts.pool
        products = artifacts.products
        self._stock = products and StockChecker(products, artifacts.segmenter, policy.stock_path)
        self._broadener = products and QueryBroadener(artifacts, products)

    def check_policy(
        self,
        normalized_query: str,
        is_in_history: bool,
        rules: ActiveRules | None = None,
        clicked_ids: Collection[str] = (),
    ) -> Rejection | None:
        """Check the block lists, the stock, and `catalogue.txt` unless the query `is_in_history`.

        `rules` are a request's, or from `Policy.select_rules`. They default to the whole site's.
        `clicked_ids` are the results that this user clicked for the query.
        """
        if self.policy.find_blocklist(normalized_query, rules):
            return Rejection.BLOCKED
        if self._stock and not self.find_stock_evidence(normalized_query, rules, clicked_ids):
            return Rejection.NOT_IN_STOCK
        is_available = is_in_history or self.policy.is_in_catalogue(normalized_query)
        return None if is_available else Rejection.NOT_IN_CATALOGUE

    def is_displayable(self, display_text: str, rules: ActiveRules | None = None) -> bool:
        """Return whether the composed `display_text` passes the policy and query validation."""
        query = text.normalize_query(display_text)
        return not (self.check_policy(query, False, rules) or get_rejection_reason(display_text))

    def find_stock_evidence(
        self, normalized_query: str, rules: ActiveRules | None, clicked_ids: Collection[str] = ()
    ) -> str | None:
        """Return `words`, `clicks` or `synonym`, by which `normalized_query` leads to stock.

        None if it leads to none, or there is no catalogue. The rest is as in `check_policy`.
        """
        if not (stock := self._stock):
            return None
        rules = rules or self.policy.select_rules()
        if evidence := stock.find_evidence(normalized_query, rules.scope, clicked_ids):
            return evidence
        rewrites = rules.list_rewrites(normalized_query)
        has_stock = any(stock.find_evidence(rewrite.query, rules.scope) for rewrite in rewrites)
        return "synonym" if has_stock else None

    def is_dead_end(self, request: Request) -> bool:
        """Return whether the query of `request` finds nothing, by the catalogue or the log."""
        if not self._stock or request.task is not Task.RELATED or not request.normalized_query:
            return False
        query = request.normalized_input
        return request.has_zero_results(self._pool, query) or not self.find_stock_evidence(
            query, request.rules, request.get_clicked_ids(query)
        )

    def find_broader_query(self, request: Request) -> str | None:
        """Return the display text to offer first if the query of `request` is a dead end."""
        if not (self._broadener and self.is_dead_end(request)):
            return None
        for display_text in self._broadener.iter_broader_texts(request):
            query = text.normalize_query(display_text)
            is_excluded = request.is_excluded(query) or request.has_zero_results(self._pool, query)
            if not is_excluded and self.is_displayable(display_text, request.rules):
                is_pinned = query in map(text.normalize_query, self.get_pins(request))
                return None if is_pinned else display_text
        return None

    def get_pins(self, request: Request) -> Iterable[str]:
        """Return the texts that the operator has pinned for the input, or else its correction."""
        pins = []
        if request.rules.index.tables.pin:
            pins += [pinned for _, pinned in find_pins(request, self._segmenter)]
        if request.task is Task.RELATED:
            get_pins = self.policy.get_pins
            pins += get_pins(request.normalized_query) or get_pins(request.normalized_input)
        pins_by_query: dict[str, str] = {}
        for pin in pins:
            query = text.normalize_query(pin)
            if not request.is_excluded(query) and not request.rules.is_blocked(pin):
                pins_by_query.setdefault(query or pin, pin)
        return pins_by_query.values()

    def get_broader_source(self, request: Request, broader_text: str) -> str:
        """Return the `source` of the `broader_text` that `find_broader_query` returned."""
        query, pool = text.normalize_query(broader_text), request.scope_pool or self._pool
        if not pool.get_entry(query):
            return COMPOSED
        return BROADER if pool.get_user_count(query) else CATALOGUE

    def check_candidate(self, request: Request, candidate: Candidate) -> Rejection | None:
        """Return why the site would not show `candidate` for `request`, if so."""
        query, rules = candidate.normalized_query, request.rules
        # The display text has the symbols, as in `$ex`.
        if candidate.display_text != query and self.policy.find_blocklist(
            candidate.display_text, rules
        ):
            return Rejection.BLOCKED
        # What is left of such a query without its blocked word is still on that topic.
        if request.task is Task.RELATED and self.policy.is_offensive(
            request.topic.display_text, rules
        ):
            return Rejection.BLOCKED_QUERY
        is_in_history = (source := candidate.source) == HISTORY
        clicked_ids = request.get_clicked_ids(query) if is_in_history and self._stock else ()
        if reason := self.check_policy(query, is_in_history, rules, clicked_ids):
            return reason
        # The pool was validated at ingestion, but valid words can combine into a phone number.
        if source in (COMPOSED, HISTORY) and get_rejection_reason(candidate.display_text):
            return Rejection.INVALID_QUERY
        return None
