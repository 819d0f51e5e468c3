"""Splits delimited lines into cells. Quotes are interpreted only in well-formed lines."""

import csv
import re
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

from pyspark.sql import Column
from pyspark.sql import functions as F

_MAX_CONTINUATION_LINES = 50


@dataclass(frozen=True)
class CsvDialect:
    """The syntax of a file with `column_count` columns, delimited by `separator`.

    Raw logs contain stray quotes, so a line that is not valid CSV is split at every `separator`.
    The patterns are valid, and equivalent, in Python and in Java.
    """

    separator: str
    column_count: int

    @property
    def _escaped_separator(self) -> str:
        return rf"\u{ord(self.separator):04x}"

    @property
    def _cell_pattern(self) -> str:
        return rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *")[^{self._escaped_separator}]*+)'

    @property
    def _quoted_cell_pattern(self) -> str:
        return rf'(?:^|{self._escaped_separator}) *+"'

    @property
    def _well_formed_pattern(self) -> str:
        return rf"^{self._cell_pattern}(?:{self._escaped_separator}{self._cell_pattern})*+$"

    @property
    def _unclosed_quote_pattern(self) -> str:
        return rf'^(?:{self._cell_pattern}{self._escaped_separator})*+ *+"(?:[^"]++|"")*+$'

    def split_cells(self, line: Column) -> Column:
        """Split `line` into an array of strings.

        A quote may be escaped by doubling it, or with a backslash as Spark and MySQL do.
        """
        # Java splits by a bare or backslashed character without compiling a pattern for each row.
        raw_cells = F.split(line, re.escape(self.separator), -1)
        with_doubled_quotes = F.replace(line, F.lit('\\"'), F.lit('""'))
        normalized_line = F.when(
            with_doubled_quotes.rlike(self._well_formed_pattern), with_doubled_quotes
        ).otherwise(line)
        is_well_formed = normalized_line.rlike(self._well_formed_pattern)
        return (
            # Quotes inside an unquoted cell, such as one that holds JSON, are literal.
            F.when(~line.contains('"') | ~line.rlike(self._quoted_cell_pattern), raw_cells)
            .when(is_well_formed, self._parse_quoted_cells(normalized_line))
            .otherwise(raw_cells)
        )

    def is_truncated(self, line: Column) -> Column:
        """Test whether `line` ends inside a quoted cell."""
        # Tab-separated logs are often unquoted, so an unclosed quote there is part of the query.
        if self.separator == "\t":
            return F.lit(False)
        return line.contains('"') & line.rlike(self._unclosed_quote_pattern) & ~line.contains('\\"')

    def join_multiline_records(self, lines: Iterable[str]) -> Iterator[str]:
        """Yield `lines`, with each multi-line record joined into its first line.

        Its continuation lines become empty strings, which preserves the line numbers.
        """
        unclosed_quote, remaining_lines = re.compile(self._unclosed_quote_pattern), iter(lines)
        lookahead: deque[str] = deque()
        while (
            line := lookahead.popleft() if lookahead else next(remaining_lines, None)
        ) is not None:
            if '"' in line and unclosed_quote.match(line):
                lookahead.extend(islice(remaining_lines, _MAX_CONTINUATION_LINES - len(lookahead)))
                record_lines = [line]
                for next_line in lookahead:
                    record_lines.append(next_line)
                    if not unclosed_quote.match(" ".join(record_lines)):
                        break
                if self._is_single_record(record_lines):
                    line = " ".join(record_lines)
                    for index in range(len(record_lines) - 1):
                        lookahead[index] = ""
            yield line

    def _parse_quoted_cells(self, line: Column) -> Column:
        # The extra field exposes a line that has too many cells.
        field_names = [f"c{index}" for index in range(self.column_count + 1)]
        schema = ", ".join(f"{name} string" for name in field_names)
        options = {"sep": self.separator, "escape": '"', "ignoreLeadingWhiteSpace": "true"}
        # Mapping over a one-element array binds the struct to a variable, so it is parsed once.
        return F.transform(
            F.array(F.from_csv(line, schema, options)),
            lambda row: F.array(*(row[name] for name in field_names)),
        )[0]

    def _is_single_record(self, lines: list[str]) -> bool:
        """Test whether `lines` are one record, not complete rows with two stray quotes."""
        record = " ".join(lines)
        min_separator_count = min(line.count(self.separator) for line in (lines[0], lines[-1]))
        return (
            re.match(self._well_formed_pattern, record) is not None
            and len(split_line(record, self.separator)) == self.column_count
            and min_separator_count < self.column_count - 1
        )


def split_line(line: str, separator: str) -> list[str]:
    """Split a sampled `line` at `separator` into stripped cells, without Spark."""
    reader = csv.reader(
        [line[: csv.field_size_limit()]], delimiter=separator, skipinitialspace=True
    )
    return [cell.strip() for cell in next(reader, [])]
