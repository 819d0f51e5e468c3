"""The operator's rules, block lists, catalogue and pins, reloaded when their files change."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path

from fmn import text
from fmn.caches import cache_text
from fmn.safety.blocklist import Blocklist
from fmn.safety.builtin_blocklist import BuiltinBlocklist
from fmn.safety.catalogue import Catalogue
from fmn.safety.rule_file import open_rule_file, read_rule_file
from fmn.safety.rule_syntax import parse_pins
from fmn.safety.rules import ActiveRules, RuleIndex
from fmn.safety.stock import STOCK_FILE
from fmn.settings.ingestion import SafetySettings

_CACHE_SIZE = 10_000
RULE_FILES = ("rules.toml", "blocklist.txt", "catalogue.txt", "pins.toml")
RULES, BLOCKLIST, CATALOGUE, PINS = RULE_FILES
_NO_RULES = RuleIndex()
_BUILT_IN_NAME = "built-in block list"

type _Matcher = Callable[[str], bool]


def validate_rule_files(output_directory: Path, settings: SafetySettings) -> list[Path]:
    """Return the rule files of `settings` or `output_directory`, or raise `UserError`.

    Unlike `Policy`, this never falls back on a file's last valid version.
    """
    parsers: dict[Path, Callable[[str], object]] = {
        configured_path or output_directory / name: parse
        for name, configured_path, parse in (
            (RULES, settings.rules, RuleIndex),
            (BLOCKLIST, settings.blocklist, Blocklist),
            (CATALOGUE, settings.catalogue, Catalogue),
            (PINS, settings.pins, parse_pins),
        )
        if configured_path or (output_directory / name).exists()
    }
    for path, parse in parsers.items():
        read_rule_file(path, parse)
    return list(parsers)


class Policy:
    """The rule files that `settings` names, or else those in `output_directory`."""

    def __init__(self, output_directory: Path, settings: SafetySettings) -> None:
        """Raises `UserError` if a file is invalid and has no earlier valid version."""
        self._use_builtin = settings.builtin_blocklist
        self.stock_path = output_directory / STOCK_FILE
        self._blocklist = open_rule_file(
            output_directory / BLOCKLIST, settings.blocklist, Blocklist
        )
        self._catalogue = open_rule_file(
            output_directory / CATALOGUE, settings.catalogue, Catalogue
        )
        self._pins = open_rule_file(output_directory / PINS, settings.pins, parse_pins)
        self._rules = open_rule_file(output_directory / RULES, settings.rules, RuleIndex)
        self._rebuild_matchers()

    def refresh(self) -> None:
        """Apply edits to the files. An invalid edit is logged, and the last valid rules stay."""
        for rule_file in (self._blocklist, self._catalogue, self._pins, self._rules):
            rule_file.refresh()
        if self._matcher_rules != (self._blocklist.rules, self._catalogue.rules):
            self._rebuild_matchers()

    def select_rules(self, scope: str | None = None, at: datetime | None = None) -> ActiveRules:
        """Return the rules of `rules.toml` for `scope` at the time `at`, which defaults to now."""
        return ActiveRules(self._rules.rules or _NO_RULES, scope, at or datetime.now(UTC))

    def find_blocklist(self, display_text: str, rules: ActiveRules | None = None) -> str | None:
        """Return the name of the first block list that matches `display_text`, if any.

        `rules` default to those for the whole site, now.
        """
        return self._find_blocklist(display_text, (rules or self.select_rules()).blocklists)

    def is_offensive(self, display_text: str, rules: ActiveRules) -> bool:
        """Return whether the built-in list is on, and blocks `display_text` despite `rules`."""
        return self.find_blocklist(display_text, rules) == _BUILT_IN_NAME

    def is_in_catalogue(self, normalized_query: str) -> bool:
        """Return whether a title matches `normalized_query`, or there is no catalogue."""
        return self._is_in_catalogue(normalized_query)

    def get_pins(self, normalized_query: str) -> Sequence[str]:
        """Return the suggestions that are pinned for `normalized_query`."""
        return (self._pins.rules or {}).get(normalized_query, ())

    def _rebuild_matchers(self) -> None:
        blocklist, catalogue = self._blocklist.rules, self._catalogue.rules
        use_builtin = self._use_builtin

        @lru_cache(64)
        def combine_lists(rule_blocklists: tuple[Blocklist, ...]) -> Sequence[tuple[_Matcher, str]]:
            names = dict.fromkeys(rule_blocklists, "block list of the rules file")
            names |= {blocklist: "block list"} if blocklist else {}
            matchers = [
                (item.with_allowed_phrases(*names).matches, name) for item, name in names.items()
            ]
            builtin_matcher = BuiltinBlocklist(*names).matches, _BUILT_IN_NAME
            return [builtin_matcher, *matchers] if use_builtin else matchers

        @cache_text(_CACHE_SIZE)
        def find_blocklist(display_text: str, rule_blocklists: tuple[Blocklist, ...]) -> str | None:
            for matches, name in combine_lists(rule_blocklists):
                if matches(display_text):
                    return name
            return None

        @cache_text(0 if catalogue is None else _CACHE_SIZE)
        def is_in_catalogue(normalized_query: str) -> bool:
            return catalogue is None or catalogue.matches(
                text.Segmenter().split_words(normalized_query)
            )

        self._find_blocklist, self._is_in_catalogue = find_blocklist, is_in_catalogue
        self._matcher_rules = blocklist, catalogue
