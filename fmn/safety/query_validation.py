"""Validates queries on ingestion, in the batch jobs and the service alike."""

import re

import regex

from fmn.safety.pii import DIGIT_SEQUENCE_PATTERN, decode_variants, has_personal_data
from fmn.text import PASTED_CHARACTERS, TERM, normalize_display_text

MAX_QUERY_LENGTH = 200

NO_USER = "no user"
FUTURE_TIME = "time in the future"
EMPTY_QUERY = "empty query"
TOO_LONG = "too long"
PERSONAL_DATA = "personal data"
BROKEN_ENCODING = "broken encoding"
CONTROL_CHARACTERS = "control characters"
MARKUP = "markup"
INJECTION_ATTEMPT = "probe"

# Most queries are a few plain words, which need only the check for word-only injections.
_PLAIN_WORDS = re.compile(
    r"(?:[A-Za-z\u4e00-\u9fff][A-Za-z\u4e00-\u9fff .-]*+)(?:\d{1,4}[A-Za-z ]*+)?"
)
_SQL_KEYWORDS = re.compile("select|waitfor")
# The vectorized fast path: a text that matches SIMPLE_QUERY_PATTERN and not SUSPECT_QUERY_PATTERN
# is valid, and normalizing it only applies SEPARATOR_REPLACEMENTS.
SEPARATOR_REPLACEMENTS = {".": " ", "'": "", "-": " "}
SIMPLE_QUERY_PATTERN = f"^[a-z0-9]+(?:[ {''.join(SEPARATOR_REPLACEMENTS)}][a-z0-9]+)*$"
SUSPECT_QUERY_PATTERN = f"{_SQL_KEYWORDS.pattern}|order by|[0-9][.'][0-9]|{DIGIT_SEQUENCE_PATTERN}"
# Joiners are part of Persian and Indic spelling and of emoji; tabs and line ends count as spaces.
_CONTROL_CHARACTER = regex.compile(
    rf"[[\p{{Cc}}\p{{Cf}}\p{{Co}}\p{{Cs}}]--[\t\n\r\u200c\u200d{PASTED_CHARACTERS}]]", regex.V1
)
_MARKUP = re.compile(
    r"""<(?:/?[a-z][\w:-]*(?:[\s/][^<>]*)?>|[!?%]|/[a-z]|[a-z]+[\s/]+[a-z]+\s*=)
    | <\s*/?\s*(?:script|iframe|svg|img)\b
    | \[(?:url|img|link)[=\]] | &(?:lt|gt|\#x?0*(?:60|3c)); | \\(?:x|u00)3[ce]
    # Fragments that close an attribute, a tag or a comment of the page that echoes the query
    | ["'`]/?> | ["'`]\s*/?>\s*(?:<|$) | >\s*<[a-z/] | /> | \]\]> | --!?>\s*(?:<|$)
    | ^[^"]*(?<![\d"])(?:'"|"')[^"]*$
    # Truncated tags
    | <(?:h[1-6]|div|span|body|html|input|style|form|meta|link|object|embed|video|details)\b
    | \w<+$ | ^[^<]*\w>+$""",
    re.VERBOSE,
)
_WORD_ONLY_INJECTION = re.compile(
    r"\bunion (?:all |distinct )?select\b(?! [a-z]+$|$)|\bwaitfor delay\b|\border by \d+ ?--"
)
_INJECTION = re.compile(
    r"""
    # Script and templates
      (?:java|vb)script:\S | data:text/html | \bdocument\.(?:cookie|location)\s*[)=+;]
    | \bon(?:error|load|click|focus|toggle|mouse[a-z]+)\s*= | \b(?:alert|prompt|confirm)[(`][\d'"d]
    | [$\#%]\{ | \{\{.*\}\} | \{%
    # SQL
    | ['")]\s*(?:or|and|xor)\b[\s('"]*[\w-]*['")\s]*(?:[=<>]|like\s+['"])
    | \b(?:or|and)\s+\(?\d[\d+*-]*\s*[=<>]\s*[\d(] | ['"]\s*(?:or|and)\s+(?:true|\d+)\s*(?:--|\#)
    | ['")]\s*(?:union\s+(?:all\s+)?select|order\s+by\s+\d) | '\)*;?\s*(?:--[\s-]*|\#|/\*)$
    | ;\s*(?:drop\s+(?:table|database)|delete\s+from|insert\s+into|update\s+\w+\s+set
           |select\s+[*\d@]|exec\s+\w+_|declare\s+@|shutdown\s*--)
    | \(\s*select[\s(*] | \bselect\s+(?:\*|\w+(?:\s*,\s*\w+)+)\s+from\b | /\*.*\*/ | '\|\| | @@\w
    | \b(?:sleep|pg_sleep|benchmark)\(\d | \b(?:extractvalue|updatexml|load_file|sysdate)\(
    | \binformation_schema\. | \bxp_cmdshell\b | \bdbms_pipe\.
    # Paths, shells and headers
    | (?:\.\.[/\\]){2} | /etc/(?:passwd|shadow) | \\win\.ini | \b(?:php|file|gopher)://
    | [;|`]\s*(?:cat\s+/|(?:wget|curl)\s+(?:-|http)|rm\s+-|nslookup\s|ping\s+-|whoami\b|ls\s+-)
    | \$\([a-z]+[\s)] | %00 | %0d%0a
    # Spreadsheet formulas
    | ^=\s*[a-z.]+\( | ^[=+@-].*\|.*!
    """,
    re.VERBOSE,
)


def get_rejection_reason(text: str) -> str | None:
    """Return the reason for which the query `text` is dropped, or None if it is valid."""
    if len(text) <= MAX_QUERY_LENGTH and _PLAIN_WORDS.fullmatch(text):
        lowercase_text = text.lower()
        has_sql_keyword = _SQL_KEYWORDS.search(lowercase_text)
        return (
            INJECTION_ATTEMPT
            if has_sql_keyword
            and _WORD_ONLY_INJECTION.search(normalize_display_text(lowercase_text))
            else None
        )
    if len(text) > 10 * MAX_QUERY_LENGTH:
        return TOO_LONG
    variants = decode_variants(text)
    display_text = variants[0]
    if any(map(has_personal_data, variants)):
        return PERSONAL_DATA
    if len(display_text) > MAX_QUERY_LENGTH:
        return TOO_LONG
    if "\ufffd" in text:
        return BROKEN_ENCODING
    if not text.isprintable() and _CONTROL_CHARACTER.search(text):
        return CONTROL_CHARACTERS
    for variant in map(str.lower, variants):
        if _MARKUP.search(variant):
            return MARKUP
        if _INJECTION.search(variant) or _WORD_ONLY_INJECTION.search(variant):
            return INJECTION_ATTEMPT
    return None if TERM.search(display_text) else EMPTY_QUERY
