"""Decides where each role's value is in a table, and how it is written, from a sample's values."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from fmn.errors import UserError
from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers import client_addresses, urls
from fmn_pipelines.readers.base_parser import NULL_MARKERS, ROUNDED_ID_PATTERN
from fmn_pipelines.readers.cell_source import CellSource, SampledColumns
from fmn_pipelines.readers.column_mapping import ID_ROLES, require_roles
from fmn_pipelines.readers.source_resolution import resolve_sources
from fmn_pipelines.readers.time_column import find_timestamp_column

type _Sources = Mapping[str, CellSource]

# People also search for these, so each is a null marker only where it is frequent.
_AMBIGUOUS_NULL_MARKERS = ("null", "None", "nan", "NA", "N/A", "undefined")
_MIN_FREQUENT_COUNT, _MIN_FREQUENT_FRACTION = 3, 0.05
_DECIMAL_COMMA_PATTERN = re.compile(r"^0,|,(?:\d\d?|\d{4,})(?!\d)")
_ROUNDABLE_ROLES = ("user", "anonymous_id", "session", "click")
_TEXT_ROLES = ("query", "agent")


@dataclass(frozen=True)
class TableMapping:
    """The source of each role in a table, and the notation of its values."""

    sources: tuple[tuple[str, CellSource], ...]
    """`(role, source)` pairs."""
    null_markers: tuple[str, ...] = ()
    """The queries that mean that a row is no search."""
    may_be_url_encoded: bool = False
    """Whether a query with percent escapes is decoded."""
    has_plus_spaces: bool = False
    url_encoding: str = "utf-8"
    """The encoding of percent escapes that are not UTF-8."""
    proxy_count: int | None = None
    """None if the address column has bare client addresses, which need no parsing."""
    id_roles: tuple[str, ...] = ()
    """The roles whose values a spreadsheet may have rounded."""
    has_decimal_comma: bool = False
    notes: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = field(default=(), compare=False)
    time_samples: tuple[str, ...] = field(default=(), compare=False)
    """The raw timestamps in the sample."""

    @classmethod
    def from_indices(cls, **indices: int) -> TableMapping:
        """Return the mapping of a format with the role of each keyword in that fixed column."""
        return cls(tuple((role, CellSource("", index)) for role, index in indices.items()))


def detect_mapping(
    columns: SampledColumns, settings: InputSettings, encoding: str, is_request_log: bool = False
) -> TableMapping:
    """Map the sampled `columns` of a file in `encoding`. `settings` override what is detected.

    In a request log, a setting that names no column names a URL parameter. Raises `UserError` if a
    required role is missing, ambiguous or corrupt.
    """
    sources = resolve_sources(columns, settings, is_request_log)
    require_roles(sources.keys(), [source.name for source in columns])
    if not settings.time and "date" not in sources:
        candidates = [source for source in columns if source not in sources.values()]
        sources["time"] = find_timestamp_column(sources["time"], columns, candidates)
    values = {role: [*columns.get(source, {}).values()] for role, source in sources.items()}
    queries, is_from_url = values["query"], bool(sources["query"].parameters)
    has_escapes = is_from_url or any(re.match(urls.ENCODED_TEXT_PATTERN, q) for q in queries)
    chains = _list_address_chains(columns, sources)
    proxy_count = client_addresses.count_proxies(chains.values())
    has_address_lists = any(
        chain[-1:] != [columns[sources["address"]][row]] for row, chain in chains.items()
    )
    dwell_times = values.get("dwell", values.get("dwell_ms", []))
    return TableMapping(
        sources=tuple(
            (role, _mark_list(source, columns) if role in _TEXT_ROLES else source)
            for role, source in sources.items()
        ),
        null_markers=() if is_from_url else (*NULL_MARKERS, *_find_frequent_markers(queries)),
        may_be_url_encoded=not is_from_url,
        has_plus_spaces=urls.has_plus_for_spaces(queries),
        url_encoding=encoding if has_escapes and "utf" not in encoding.lower() else "utf-8",
        proxy_count=proxy_count if proxy_count or has_address_lists else None,
        id_roles=tuple(role for role in _ROUNDABLE_ROLES if role in sources),
        has_decimal_comma=any(map(_DECIMAL_COMMA_PATTERN.search, dwell_times)),
        notes=(
            *_check_rounded_ids(sources, values),
            *_check_proxy_addresses(columns, sources, chains, proxy_count),
        ),
        unused_columns=_list_unused_columns(columns, sources.values()),
        time_samples=(*values["time"], *values.get("date", ())),
    )


def _is_frequent(count: int, total_count: int) -> bool:
    return count >= max(_MIN_FREQUENT_COUNT, _MIN_FREQUENT_FRACTION * total_count)


def _find_frequent_markers(queries: list[str]) -> list[str]:
    counts = Counter(queries)
    return [text for text in _AMBIGUOUS_NULL_MARKERS if _is_frequent(counts[text], len(queries))]


def _mark_list(source: CellSource, columns: SampledColumns) -> CellSource:
    values = columns.get(source, {}).values()
    is_list = any(value.startswith('["') for value in values) if values else bool(source.keys)
    return replace(source, is_list=is_list)


def _list_address_chains(columns: SampledColumns, sources: _Sources) -> dict[int, list[str]]:
    """Return the result of `split_addresses` by row, for the searches if the sample has any."""
    forwarded, peers, request_urls = (
        columns.get(sources[role], {}) if role in sources else {}
        for role in ("forwarded_for", "address", "url")
    )
    # Health checks come from a proxy's own address, and forward nothing.
    query_parameters = set(sources["query"].parameters)
    search_rows = [
        row
        for row, url in request_urls.items()
        if not query_parameters.isdisjoint(urls.list_parameter_names(url))
    ]
    return {
        row: client_addresses.split_addresses(forwarded.get(row, ""), peers[row])
        for row in search_rows or peers
        if row in peers
    }


def _check_proxy_addresses(
    columns: SampledColumns, sources: _Sources, chains: Mapping[int, list[str]], proxy_count: int
) -> Iterator[str]:
    """Yield a note if addresses are the only ids, and are those of proxies."""
    agents = columns.get(sources["agent"], {}) if "agent" in sources else {}
    clients = {
        (chain[-1 - proxy_count :][0], agents.get(row, ""))
        for row, chain in chains.items()
        if chain
    }
    if sources.keys() & ID_ROLES == {"address"} and client_addresses.is_proxy_only(clients):
        yield (
            f"The addresses in '{sources['address'].label}' appear to be those of a proxy or a "
            "load balancer, so its visitors count as one user. Log X-Forwarded-For, or name a "
            "visitor's id with input.anonymous_id."
        )


def _check_rounded_ids(sources: _Sources, values: Mapping[str, list[str]]) -> Iterator[str]:
    """Yield a note for each column of rounded ids. Raise `UserError` if they identify the users."""
    user_role = next((role for role in ID_ROLES if values.get(role)), None)
    for role in _ROUNDABLE_ROLES:
        ids = values.get(role, [])
        if not (rounded_ids := [value for value in ids if re.match(ROUNDED_ID_PATTERN, value)]):
            continue
        cause = f"a spreadsheet has rounded ids in the column '{sources[role].label}'"
        remedy = "Export the log again, with that column as text."
        if role == user_role and len(rounded_ids) >= _MIN_FREQUENT_FRACTION * len(ids):
            raise UserError(f"{cause}, such as {rounded_ids[0]}, which merges users. {remedy}")
        yield f"Some ids are ignored, because {cause}. {remedy}"


def _list_unused_columns(columns: SampledColumns, sources: Iterable[CellSource]) -> tuple[str, ...]:
    # A column that holds JSON text is used if one of its fields is.
    used_paths = {(source.column, keys) for source in sources for keys in (source.keys, ())}
    return tuple(
        source.label for source in columns if (source.column, source.keys) not in used_paths
    )
