"""Detects personal data: e-mail addresses, IBANs, and phone, card and national id numbers."""

import html
import re
from collections.abc import Callable, Sequence
from itertools import accumulate
from urllib.parse import unquote, unquote_plus

import phonenumbers
from stdnum import iban, luhn

from fmn.text import normalize_display_text

type _NumberFormat = tuple[re.Pattern[str], Callable[[str], bool]]
"""A pattern, and the validator that a match must also pass."""

DIGIT_SEQUENCE_PATTERN = r"\d(?:\D{0,3}\d){5}"
"""Every number that is detected contains a match of this pattern."""

_PREFILTER = re.compile(rf"@|[(\[]at[)\]]|{DIGIT_SEQUENCE_PATTERN}", re.IGNORECASE)
_DASHES = str.maketrans(dict.fromkeys("‐‑‒–—−", "-"))
_NON_ASCII_DIGIT = re.compile(r"[^\D0-9]")
_EMAIL = re.compile(
    r"[\w+-](?:@(?!\dx\.(?:png|jpe?g|gif|webp|svg)\b)| @ | ?[(\[]at[)\]] ?)"
    r"[\w-]+(?:\.[\w-]+)*(?:\.|。| ?[(\[]dot[)\]] ?)[a-z]{2}"
    r"|\w ?@ ?(?:gmail|hotmail|yahoo|outlook|aol|icloud|qq|163|126)\b",
    re.IGNORECASE,
)
# These only ever stand for a space, unlike the dots, commas and slashes of dates, sizes and URLs.
_SPACE_SUBSTITUTE = re.compile(r"(?<=\S)(?: ?[_+·•・]+ ?| - | ?-- ?)(?=\S)")
_SEPARATOR = r"[\W_]{1,3}"
_IBAN_START = re.compile(
    rf"(?<![a-z\d])(?=([a-z]{{2}}\d\d(?:(?:{_SEPARATOR})?[a-z\d]){{11,30}}))", re.I | re.ASCII
)


def _compile_number(pattern: str) -> re.Pattern[str]:
    """Match `pattern` only outside a longer code, such as a model number. Chinese may touch it.

    In `pattern`, `~` stands for any separator.
    """
    pattern = pattern.replace("~", f"(?:{_SEPARATOR})")
    return re.compile(rf"(?<![a-z\d])(?:{pattern})(?![a-z\d])", re.IGNORECASE)


def _extract_digits(number: str) -> str:
    return "".join(filter(str.isdecimal, number))


def _is_card(number: str) -> bool:
    return luhn.is_valid(_extract_digits(number))


def _starts_with_iban(candidate: str) -> bool:
    """Return whether the first groups of `candidate` have a country's IBAN format and checksum."""
    prefixes = accumulate(re.split(_SEPARATOR, candidate))
    return any(iban.is_valid(prefix, check_country=False) for prefix in prefixes if prefix[14:])


def _is_product_code(number: str) -> bool:
    """Test the check digit of an ISBN of 10 digits, or of a bar code of 12 or more."""
    digits = [int(digit) for digit in reversed(_extract_digits(number))]
    if len(digits) == 10:
        return sum(weight * digit for weight, digit in enumerate(digits, 1)) % 11 == 0
    is_bar_code_format = len(number) >= 12 and number.isdigit()
    return is_bar_code_format and (sum(digits) + 2 * sum(digits[1::2])) % 10 == 0


def _is_phone(number: str, *regions: str) -> bool:
    digits = _extract_digits(number)
    try:
        return any(
            phonenumbers.is_valid_number(phonenumbers.parse(digits, region)) for region in regions
        )
    except phonenumbers.NumberParseException:
        return False


def _is_grouped_phone(number: str, *regions: str) -> bool:
    """Like `_is_phone`, but rejects a list of round sizes such as `250/500/1000`."""
    is_size_list = all(group.endswith("0") for group in re.split(_SEPARATOR, number))
    return not is_size_list and _is_phone(number, *regions)


def _accept_any(number: str) -> bool:
    return True


_MONTH_DAY = r"(?:0[1-9]|1[0-2])(?:0[1-9]|[12]\d|3[01])"
_LABEL = (
    r"(?:\b(?:phone|tel|telephone|call|fax|whatsapp|ssn|social security|passport)"
    r"(?: (?:number|no|me|at))*|电话|手机号|身份证|护照|卡号)"
)
_TRUNK_ZERO_REGIONS = ("CN", "GB", "AU", "TW", "FR")
_NUMBER_FORMATS: list[_NumberFormat] = [
    # Any number that the text labels as a phone or id number.
    (re.compile(rf"{_LABEL}[号码是:.# ]*[a-z]?(?:\d{{7}}|\d{{3}}[.-]\d{{4}})", re.I), _accept_any),
    # Phones: international, North American and Chinese mobile.
    (re.compile(r"(?<![+\d])\+[1-9](?:[ .()/_+-]{0,2}\d){8,14}"), _accept_any),
    (
        _compile_number(r"(?:1[ .-]?)?(?:\(\d{3}\)~?\d{3}~?|\d{3}[.-]\d{3}[.-])\d{4}"),
        _accept_any,
    ),
    (re.compile(r"(?<!\d)(?:(?:00)?86[ -]?)?1[3-9]\d[ .-]?\d{4}[ .-]?\d{4}(?!\d)"), _accept_any),
    (_compile_number(r"1[3-9]\d~\d{4}~\d{4}"), lambda number: _is_grouped_phone(number, "CN")),
    # Cards. Thirteen digits are not tested, since they are bar codes.
    (re.compile(r"(?<!\d)[2-6]\d{14,18}(?!\d)"), _is_card),
    (_compile_number(r"(?:2[2-7]|[3-6]\d)\d\d(?:(?:~?\d{4}){3}|~\d{6}~\d{4,5})"), _is_card),
    (_compile_number(r"(?:2[2-7]|[3-6]\d)\d\d(?:~\d{4}){3}~?\d{3}"), _is_card),
    (_compile_number(r"[3-6]\d{3}(?:[ -]\d{4}){3}"), _accept_any),
    # National ids: Chinese (18 and 15 digits), American, British, and of Taiwan and Hong Kong.
    (
        re.compile(rf"(?<!\d)[1-8]\d{{5}}[ .-]?(?:19|20)\d\d{_MONTH_DAY}[ .-]?\d{{3}}[\dxX]"),
        _accept_any,
    ),
    (_compile_number(rf"[1-8]\d{{7}}{_MONTH_DAY}\d{{3}}"), _accept_any),
    (_compile_number(r"\d{3}([ .-])\d\d\1\d{4}"), _accept_any),
    (_compile_number(r"[a-z]{2} \d\d \d\d \d\d [a-d]|[a-z]{1,2}\d{6}\([\da]\)"), _accept_any),
]
# National phone numbers that look like the ids and dates in the path of a URL.
_AMBIGUOUS_FORMATS: list[_NumberFormat] = [
    (_compile_number(r"(?:1[ .-]?)?[2-9]\d\d[ .-]\d{3}[ .-]?\d{4}"), _accept_any),
    (
        _compile_number(r"1?[2-9]\d{9}"),
        lambda number: not _is_product_code(number) and _is_phone(number, "US"),
    ),
    (_compile_number(r"[2-9]\d\d~\d{3}~\d{4}"), lambda number: _is_grouped_phone(number, "US")),
    (_compile_number(r"0\d{2,3}[ ).-]{1,2}\d{7,8}"), _accept_any),
    (
        _compile_number(r"0(?:[ )-]{0,2}\d){9,14}"),
        lambda number: not _is_product_code(number) and _is_phone(number, *_TRUNK_ZERO_REGIONS),
    ),
    (
        _compile_number(r"0[1-9]\d{0,3}~\d{3,4}~\d{3,4}"),
        lambda number: not _is_product_code(number) and _is_phone(number, *_TRUNK_ZERO_REGIONS),
    ),
    (_compile_number(r"0[1-9](~)\d\d(?:\1\d\d){3}"), lambda number: _is_phone(number, "FR")),
]
_ALL_FORMATS = (*_NUMBER_FORMATS, *_AMBIGUOUS_FORMATS)
_URL_BEFORE_QUERY = re.compile(r"(?:https?://[^/\s]+|[\w.-]+\.[a-z]{2,})?/[^\s?#=]*+(?!\s)")
_ISBN = re.compile(
    r"(?<!\d)(?:isbn(?:-?1[03])?[: ]*[\d -]{9,16}[\dx]"
    r"|97[89](?:-?\d){10}|97[89](?:[ _]\d+){3}[ _]\d)(?!\d)",
    re.IGNORECASE,
)


def has_personal_data(text: str, formats: Sequence[_NumberFormat] = _ALL_FORMATS) -> bool:
    """Check `text`, in Unicode form NFKC, for e-mail addresses, IBANs and numbers of `formats`."""
    if not _PREFILTER.search(text):
        return False
    text = _NON_ASCII_DIGIT.sub(lambda digit: str(int(digit[0])), text.translate(_DASHES))
    if _EMAIL.search(text) or any(map(_starts_with_iban, _IBAN_START.findall(text))):
        return True
    return any(
        is_valid(match[0])
        for variant in {_ISBN.sub("", text), _ISBN.sub("", _SPACE_SUBSTITUTE.sub(" ", text))}
        for pattern, is_valid in formats
        for match in pattern.finditer(variant)
    )


def has_personal_data_in_field(raw_value: str) -> bool:
    """Check `raw_value`, a title, a URL or a profile value, both as written and decoded."""
    url = _URL_BEFORE_QUERY.match(raw_value)
    path_end = url.end() if url else 0
    parts = (raw_value[:path_end], _NUMBER_FORMATS), (raw_value[path_end:], _ALL_FORMATS)
    return any(
        has_personal_data(variant, formats)
        for part, formats in parts
        for variant in decode_variants(part)
    )


def decode_variants(raw_value: str) -> list[str]:
    """Return `raw_value` in form NFKC, then with up to two layers of escapes decoded."""
    variants = [normalize_display_text(raw_value)]
    variants.append(normalize_display_text(unquote(variants[0])))
    variants.append(normalize_display_text(html.unescape(unquote_plus(variants[1]))))
    return list(dict.fromkeys(variants))
