"""The block list that ships with the package."""

from functools import cache
from importlib.resources import files
from itertools import chain, filterfalse

from fmn.safety import spelling_variants
from fmn.safety.blocklist import Blocklist
from fmn.text import has_chinese, normalize_query

BUILTIN_FILE, PINYIN_FILE = "blocklist.txt", "blocklist-pinyin.txt"


class BuiltinBlocklist:
    """The block list that ships with the package, apart from what one of `others` allows.

    Reading its Chinese terms loads pypinyin, which takes 60 MB, so that waits for Chinese text.
    Other text can match those terms only in pinyin, which the package lists for that purpose.
    """

    def __init__(self, *others: Blocklist) -> None:
        self._get_list = cache(
            lambda is_chinese: _load_builtin_rules(is_chinese).with_allowed_phrases(*others)
        )

    def matches(self, text: str) -> bool:
        """Return the same as `Blocklist.matches`."""
        is_chinese = not text.isascii() and has_chinese(normalize_query(text))
        return self._get_list(is_chinese).matches(text)


def read_package_lines(name: str) -> list[str]:
    """Return the lines of this package's file `name`."""
    return files(__package__).joinpath(name).read_text(encoding="utf-8").splitlines()


def list_builtin_pinyin() -> list[str]:
    """Return the lines that PINYIN_FILE must have: the built-in Chinese terms, wholly in pinyin."""
    terms = (line for line in read_package_lines(BUILTIN_FILE) if line[:1] not in "#!/")
    spellings = map(spelling_variants.list_pinyin_spellings, map(normalize_query, terms))
    return sorted(set(filterfalse(has_chinese, chain.from_iterable(spellings))))


@cache
def _load_builtin_rules(is_chinese: bool) -> Blocklist:
    lines = read_package_lines(BUILTIN_FILE)
    if not is_chinese:
        lines = [line for line in lines if not has_chinese(line) or line.startswith(("/", "!"))]
    # So many two-character terms have ordinary homophones, such as 银片 (silver sheet).
    blocklist = Blocklist("\n".join(lines), min_homophone_length=3)
    blocklist.block_spellings(read_package_lines(PINYIN_FILE))
    return blocklist
