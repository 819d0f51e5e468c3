"""Parses the entries of rule files, and rejects those that would silently not work.

Each function raises `ValueError`. For a single line, its message continues "line N ...".
"""

import tomllib

import regex

from fmn.text import normalize_display_text, normalize_query
from fmn.text.folding import fold_text

_COMMENT = regex.compile(r"\s+#(?:\s.*|#.*)?$")
_PATTERN_LINE = regex.compile(r"/(?P<pattern>.+?)/(?P<flags>[a-z]*)(?:\s+#.*)?")
_WORD_WITH_WILDCARDS = regex.compile(r"\*?[\p{L}\p{N}\p{M}]+\*?")
_PHRASE_ERRORS = {
    r"#[^\d\s]|\w\w#|\s//": "has an ambiguous comment: start a comment with ' # '",
    r"^[/^*]|\*$|\.[*+]|[\\|]": (
        "has a pattern outside a /pattern/ line, or a * that is not at the edge of "
        "a single blocked word"
    ),
    r"\D[,;、\t]|[;、\t]": "looks like a list: write one entry per line, without separators",
}
# The parts of a pattern that do not require a specific character in the query.
_PATTERN_SYNTAX = regex.compile(
    r"""\\[pPNgkL][{<][^}>]*[}>] | \\\w | \(\?\#[^)]*\) | \(\?P?<\w+> | \(\?(?:<?[=!]|[\w-]*[:)])
    | \(\?(?:P=|[>|&]) | \[\^?\]?(?:\[:\w+:\]|\\.|[^\]])*\] | \{[^}]*\}
    | (?:\\.|[^.^$*+?(){}|])(?:[?*]|\{0?,\d*\}) | (?P<literal>\\.|[^.^$*+?(){}|])""",
    regex.VERBOSE,
)
_NON_ASCII_LETTER = regex.compile(r"[^\P{L}\x00-\x7f]")
_FOLDED_SYNTAX = regex.compile(
    r"\\.|\[\^?[\]-]?(?P<set>(?:\[:\w+:\]|\\.|[^\]])*)\]|(?P<letter>[^\P{L}\x00-\x7f])"
)
_SPACE_NEXT_TO_CHINESE = regex.compile(r"\p{Han} (?![?*{])|(?<![\[^]) \p{Han}")


def parse_phrase(line: str, allow_wildcards: bool = False) -> str:
    """Return the phrase of a block list `line`, without any trailing comment.

    If `allow_wildcards`, a single word may start or end with `*`.
    """
    phrase = _COMMENT.sub("", line)
    word = _WORD_WITH_WILDCARDS.fullmatch(phrase) if allow_wildcards else None
    for pattern, message in _PHRASE_ERRORS.items():
        if not word and regex.search(pattern, phrase.replace("，", ",").replace("；", ";")):
            raise ValueError(message)
    if not normalize_query(phrase):
        raise ValueError("has no letters or digits")
    return phrase


def parse_pattern(line: str) -> regex.Pattern[str]:
    """Compile a block list `line` of the form `/pattern/`, with optional flags and a comment."""
    if not (parts := _PATTERN_LINE.fullmatch(line)):
        raise ValueError("starts with '/' but is not of the form /pattern/")
    # A query is one line of Unicode text and case is always ignored, so these change nothing.
    if unknown_flags := set(parts["flags"]) - set("gimsu"):
        raise ValueError(f"has the unsupported flag '{min(unknown_flags)}'")
    try:
        pattern = regex.compile(_fold_pattern(parts["pattern"]), regex.IGNORECASE)
    except regex.error as error:
        raise ValueError(f"is not a valid pattern: {error}") from None
    for token in _PATTERN_SYNTAX.finditer(pattern.pattern):
        character = (token["literal"] or " ")[-1]
        if character not in " +#" and normalize_query(character) != character.lower():
            raise ValueError(
                f"requires '{character}', but patterns see queries normalized, with a space for "
                "punctuation"
            )
    if _SPACE_NEXT_TO_CHINESE.search(pattern.pattern):
        raise ValueError("requires a space next to Chinese, which normalized queries never have")
    return pattern


def _fold_pattern(pattern: str) -> str:
    """Fold the non-ASCII letters of `pattern`, as queries are folded. Ranges stay as written."""

    def fold_token(token: regex.Match[str]) -> str:
        if token["letter"]:
            folded = fold_text(token["letter"])
            return folded if len(folded) == 1 else f"(?:{folded})"
        if not token["set"]:
            return token[0]
        # The folded letters go first, since a final hyphen would make a range with them.
        letters = "".join(_NON_ASCII_LETTER.findall(token["set"]))
        return (
            f"{token[0][: token.start('set') - token.start()]}{fold_text(letters)}{token['set']}]"
        )

    return _FOLDED_SYNTAX.sub(fold_token, pattern)


def parse_pins(content: str) -> dict[str, list[str]]:
    """Return the suggestions that the TOML `content` pins for each normalized query."""
    tomllib.loads(content)  # a syntax error has its line number only in the complete document
    pins: dict[str, list[str]] = {}
    lines, start = content.split("\n"), 0
    for end in range(1, len(lines) + 1):
        try:
            statement = tomllib.loads("\n".join(lines[start:end]) + "\n")
        except tomllib.TOMLDecodeError:
            continue  # the value continues on the next line
        for query, value in statement.items():
            texts = value if isinstance(value, list) else [value]
            if not all(isinstance(text, str) and text.strip() for text in texts):
                raise ValueError(f'line {start + 1} is not of the form "query" = ["suggestion"]')
            if not normalize_query(query):
                raise ValueError(f"line {start + 1} has a query with no letters or digits")
            merged = [*pins.get(normalize_query(query), []), *map(normalize_display_text, texts)]
            pins[normalize_query(query)] = list(dict.fromkeys(merged))
        start = end
    return pins
