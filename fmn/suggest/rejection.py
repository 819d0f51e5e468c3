"""The reasons for which a candidate is not listed."""

from enum import Enum


class Rejection(Enum):
    """Why a candidate is not listed. `fmn explain` prints the value, with its fields filled in."""

    ZERO_RESULTS = "it is known to find no results"
    NOT_NOVEL = "it is not new to this user"
    OUT_OF_SCOPE = "too few users typed it in the scope '{scope}', and this user did not"
    NO_WORDS = "it has no words"
    CURRENT_QUERY = "it is the current query"
    PREFIX_MISMATCH = "it does not complete the prefix"
    OFF_TOPIC = "nothing shows that it is on the query's topic"
    WEAK_EVIDENCE = "the evidence for it is weak, and its score does not make up for that"
    CAMPAIGN_CODE = "it is a campaign code or a list of ids"
    FRAGMENT = "it starts or ends where queries rarely do"
    UNATTESTED = "too few users typed it, or a sequence of its words"
    MISSPELLED = "it is a misspelling of '{correction}'"
    LOW_SCORE = "its score is below the floor (suggest.min_score)"
    IGNORED = "the user ignored it three times for this query"
    HISTORY_QUOTA = "the quota for the user's own queries is full (suggest.history_share)"
    NEAR_DUPLICATE = "it is a near-duplicate of the query or of a better suggestion"
    REDUNDANT = "it adds nothing to the query or to a better suggestion"
    BLOCKED = "it is on the {blocklist}"
    BLOCKED_QUERY = "the query itself is on the built-in block list"
    NOT_IN_CATALOGUE = "it matches no title of the catalogue"
    NOT_IN_STOCK = "neither its words nor its clicks lead to a product in stock"
    INVALID_QUERY = "it fails query validation ({reason})"
