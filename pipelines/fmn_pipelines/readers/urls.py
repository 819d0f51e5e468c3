"""Extracts and decodes the parameters of URLs, request lines and query strings.

The patterns are valid, and equivalent, in Python and in Java.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from urllib.parse import unquote_plus

from pyspark.sql import Column
from pyspark.sql import functions as F

from fmn.errors import UserError

# A search box requests completions on each keystroke, asset URLs use `q` for image quality, and
# Solr logs each search again on every shard.
NON_SEARCH_URL_PATTERN = (
    r"(?i)^[^?]*(?:suggest|complete|typeahead|/v1/search/title|/_next/image"
    r"|\.(?:js|css|png|jpe?g|webp)\?)"
    r"|[?&](?:action|ajax|controller|generator|list|qt|route)="
    r"[^&]*(?:suggest|complete|typeahead|opensearch|prefixsearch)"
    r"|[?&](?:distrib=false|isShard=true)"
)
# An escape of punctuation or of a byte outside ASCII. No encoder escapes a letter or a digit.
ENCODED_TEXT_PATTERN = r"(?i)^(?=\S*$).*%(?:[289A-F][\dA-F]|3[A-F]|[46]0|[57][B-E])"
# In descending priority.
_QUERY_PARAMETER_GROUPS = [
    "q query keyword keywords search search_query search_term searchTerm wd kw",
    "s k term text word key",
]
DEFAULT_QUERY_PARAMETERS = tuple(_QUERY_PARAMETER_GROUPS[0].split())
_MIN_CLIENT_RATIO = 5
_PARAMETER_NAME = r"[\w.%\[\]-]+"
# Group 1 is the query string. A bare query string does not match, and may hold a literal `#`.
_URL_PATTERN = rf"^(?!{_PARAMETER_NAME}=)[^?]*\?([^#]*?)(?:#.*| HTTP/[\d.]+)?$"


def list_parameter_names(url: str) -> list[str]:
    """Return the parameter names of `url`, which may be a request line or a bare query string."""
    query_string = match[1] if (match := re.match(_URL_PATTERN, url)) else url
    return re.findall(rf"(?:^|&)({_PARAMETER_NAME})=", query_string)


def detect_query_parameters(requests: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """Return the parameter that holds the query in the `(client, URL)` `requests`, if any.

    Parameters are counted by distinct client, so that one scanner cannot decide.
    """
    candidate_names = " ".join(_QUERY_PARAMETER_GROUPS).split()
    client_parameter_pairs = {
        (client, name)
        for client, url in requests
        for name in list_parameter_names(url)
        if name in candidate_names and not re.search(NON_SEARCH_URL_PATTERN, url)
    }
    client_counts = Counter(name for _, name in client_parameter_pairs)
    if max(client_counts.values(), default=0) >= _MIN_CLIENT_RATIO:
        client_counts = Counter({name: count for name, count in client_counts.items() if count > 1})
    for group in map(str.split, _QUERY_PARAMETER_GROUPS):
        max_count = max(client_counts[name] for name in group)
        names = [name for name in group if _MIN_CLIENT_RATIO * client_counts[name] > max_count]
        if len(names) > 1:
            raise UserError(
                f"the query parameter is ambiguous: {' and '.join(sorted(names))} occur in URLs. "
                "Set input.query."
            )
        if names:
            return tuple(names)
    return ()


def has_plus_for_spaces(queries: Collection[str]) -> bool:
    """Test whether more of `queries` separate words with a plus sign than with a space."""
    plus_count = sum(" " not in query and bool(re.search(r"\w\+[\w%]", query)) for query in queries)
    return plus_count > max(1, sum(" " in query for query in queries))


def extract_parameter(url: Column, names: Sequence[str]) -> Column:
    """Return the first parameter of `url` that has one of `names`, undecoded. Null if empty."""
    query_string = F.regexp_replace(url, _URL_PATTERN, "$1")
    pattern = rf"(?:^|&)(?:{'|'.join(map(re.escape, names))})=([^&]+)"
    return F.nullif(F.regexp_extract(query_string, pattern, 1), F.lit(""))


def decode_parameter(value: Column, encoding: str) -> Column:
    """Decode the percent escapes and plus signs of `value`, as UTF-8 or else as `encoding`."""
    # Servers write a byte that was sent unescaped as \xE8, and CloudFront escapes each % again.
    escaped_value = F.regexp_replace(value, r"\\x|%25(?=[2-9A-F][\dA-F])", "%")
    if encoding == "utf-8":
        return F.try_url_decode(F.regexp_replace(escaped_value, r"%(?!\p{XDigit}{2})", "%25"))
    return F.udf(lambda text: _decode_with_fallback(text, encoding), "string")(escaped_value)


def decode_if_encoded(query: Column, encoding: str, has_plus_spaces: bool) -> Column:
    """Decode `query` if it has valid escapes, or else its plus signs if `has_plus_spaces`."""
    decoded_query = decode_parameter(query, encoding)
    is_encoded = query.contains("%") & query.rlike(ENCODED_TEXT_PATTERN)
    plain_query = replace_plus_signs(query) if has_plus_spaces else query
    # Spark evaluates a repeated subexpression of the first condition for every row.
    return (
        F.when(~is_encoded, plain_query)
        .when(decoded_query.contains("\ufffd"), plain_query)
        .otherwise(decoded_query)
    )


def replace_plus_signs(query: Column) -> Column:
    """Replace each plus sign in `query` with a space, except the two in c++."""
    pattern = r"((?<![A-Za-z])[Cc]\+\+)?(?:(?<=[Cc]\+\+)\+?|\+)"
    return F.rtrim(F.regexp_replace(query, pattern, "$1 "))


def _decode_with_fallback(value: str | None, encoding: str) -> str | None:
    try:
        return value and unquote_plus(value, errors="strict")
    except UnicodeDecodeError:
        return value and unquote_plus(value, encoding)
