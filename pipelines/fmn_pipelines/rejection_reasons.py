"""The rejection reasons of log rows. `fmn.safety.query_validation` has those of the service."""

from fmn.safety.query_validation import BROKEN_ENCODING, FUTURE_TIME

MALFORMED = "malformed row"
BAD_TIME = "bad time"
NOT_A_SEARCH = "not a search"
BOT = "bot or shared proxy"
ERASED = "erased user"

# Headers, titles and blank lines. They count towards line numbers, but not as rows.
NOT_DATA = "not data"

# The reasons that indicate a parsing error, and the settings that may fix each.
UNREADABLE = {
    MALFORMED: "input.separator, input.multiline or input.layout",
    BAD_TIME: "input.time or input.time_format",
    FUTURE_TIME: "input.time_format or input.date_order",
    BROKEN_ENCODING: "input.encoding",
}
