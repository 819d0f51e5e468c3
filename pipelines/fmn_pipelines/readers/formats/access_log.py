"""The request logs of web servers, load balancers, CDNs and Solr, with the query in the URL.

Each is a pattern that splits a line into named columns, which are then mapped like any table's.
"""

import re
from typing import NamedTuple

from fmn.errors import UserError
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.cell_source import CellSource, collect_columns
from fmn_pipelines.readers.column_mapping import get_configured_columns
from fmn_pipelines.readers.file_sample import FileSample
from fmn_pipelines.readers.role_detection import detect_mapping
from fmn_pipelines.readers.tabular_parser import PatternParser
from fmn_pipelines.readers.timestamps import TimestampParser
from fmn_pipelines.rejection_reasons import MALFORMED, NOT_A_SEARCH


class _LineFormat(NamedTuple):
    pattern: str
    """Valid, and equivalent, in Python and in Java."""
    group_names: str
    """Separated by spaces."""
    mismatch_reason: str = MALFORMED
    timezone: str | None = None
    """Set if the format fixes it."""


_QUOTED = r'"((?:[^"\\]++|\\.)*+)"'
_COMMON_OR_COMBINED = _LineFormat(
    # The client chooses the login, which may hold spaces and brackets but no unescaped quote.
    r"^(?:\S+ )??((?:\S+, ){0,9}\S+) (?:-|\S+(?= \S+ \[)) (.*?)"
    rf" \[([^\[\]]+)\] {_QUOTED} (\d+) \S+"
    # A field with a port in place of X-Forwarded-For is the upstream's address.
    rf'(?: {_QUOTED} {_QUOTED}(?: (?!"[\d.]+:\d){_QUOTED})?)?',
    "remote_addr remote_user time_local request status http_referer http_user_agent"
    " http_x_forwarded_for",
)
# A Classic Load Balancer's line lacks the first field.
_AWS_LOAD_BALANCER = _LineFormat(
    r"^(?:\w+ )?(\d{4}-\S+Z) \S+ \[?(\S+?)\]?:\d+ (?:\S+ ){4}(\S+) (?:\S+ ){3}"
    rf"{_QUOTED}(?: {_QUOTED})?",
    "time client_ip elb_status_code request user_agent",
)
_SOLR_TIME = r"^(\d{4}-\d\d-\d\d[ T][\d:.,]+Z?) +[A-Z]+ "
# The other lines of solr.log are messages and stack traces.
_SOLR = _LineFormat(
    rf"{_SOLR_TIME}.*? path=(\S+) params=\{{(\S*)\}}(?: rid=\S+)?(?: hits=(\d+))?.* status=(\d+)",
    "time path params hits status",
    NOT_A_SEARCH,
)
_SOLR_LINE_PATTERN = re.compile(rf"{_SOLR_TIME}.*(?: o\.a\.s\.| path=\S+ params=\{{)")
_W3C_DIRECTIVE = "#Fields:"
_MAX_HEADER_LINES = 30


def matches(sample: FileSample) -> bool:
    """Test whether `sample` is in one of the line formats."""
    return _detect_line_format(sample) is not None


def reading(sample: FileSample, settings: InputSettings) -> PatternParser:
    """Create the parser for `sample`. A column that `settings` name may be a URL parameter."""
    if (line_format := _detect_line_format(sample)) is None:
        if not any(re.match(_COMMON_OR_COMBINED.pattern, line) for line in sample.lines):
            raise UserError(f"it is not an access log. The first line is {sample.lines[0][:100]!r}")
        line_format = _COMMON_OR_COMBINED
    sources = [CellSource(name, i) for i, name in enumerate(line_format.group_names.split())]
    line_matches = filter(None, map(re.compile(line_format.pattern).match, sample.lines))
    rows = (
        dict(zip(sources, match.groups(), strict=True))
        for match in line_matches
        if not match.string.startswith("#")
    )
    # These settings describe the tables among the same inputs.
    table_settings = {
        role: None
        for role, name in get_configured_columns(settings).items()
        if role in ("time", "date") or name.isdecimal()
    }
    return PatternParser(
        timestamp_parser=TimestampParser(line_format.timezone or settings.timezone),
        pattern=line_format.pattern,
        mismatch_reason=line_format.mismatch_reason,
        mapping=detect_mapping(
            collect_columns(rows, sources),
            settings.model_copy(update=table_settings),
            sample.file.encoding,
            is_request_log=True,
        ),
    )


def _detect_line_format(sample: FileSample) -> _LineFormat | None:
    for line in sample.lines[:_MAX_HEADER_LINES]:
        if line.startswith(_W3C_DIRECTIVE):
            return _build_w3c_format(line.removeprefix(_W3C_DIRECTIVE), sample)
    for line_format in (_COMMON_OR_COMBINED, _AWS_LOAD_BALANCER):
        if sample.matches_most_lines(line_format.pattern):
            return line_format
    return _SOLR if any(map(_SOLR_LINE_PATTERN.match, sample.lines[:1000])) else None


def _build_w3c_format(field_names: str, sample: FileSample) -> _LineFormat:
    """Return the W3C extended format with `field_names`, whose times are always UTC."""
    separator, cell = r"\t", r"([^\t]*+)"
    if not any("\t" in line for line in sample.lines[:_MAX_HEADER_LINES]):
        separator, cell = " ++", r'"?+((?<=")[^"]*+|\S*+)"?+'
    cells = separator.join([cell] * len(field_names.split()))
    return _LineFormat(rf"^{cells}\s*$", field_names, timezone="UTC")
