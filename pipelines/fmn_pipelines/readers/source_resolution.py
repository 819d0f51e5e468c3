"""Resolves each role to a `CellSource`, from the settings, the column names and the URLs."""

import re
from collections.abc import Collection, Mapping

from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers import column_mapping, urls
from fmn_pipelines.readers.cell_source import CellSource, SampledColumns

# Groups of normalized aliases in descending priority. The last may also hold a clicked result.
_URL_ALIASES = [
    "csuriquery querystring args requestargs urlquery pageurlquery params",
    "requesturi requesturl clientrequesturi originalurl",
    "request requestline httprequest",
    "uri pageurl pagelocation",
    "url",
]
# The roles that only a row with the query in a URL has.
_REQUEST_ALIASES = {
    "path": ["csuristem pageurlpath requestpath", "uri path", "request url"],
    "status": ["status scstatus statuscode elbstatuscode edgeresponsestatus"],
}
# Only some events have these, so a sample may lack their nested fields.
_SPARSE_ROLES = ("query", "result_count", "scope")
_HEADER_FIELD_PATTERN = re.compile(r"(?i).*headers\.(?:cookie|date)$")
_COOKIE_HEADER_PATTERN = re.compile(r"[\w.-]+=[^=]")
_URL_VALUE_PATTERN = re.compile(r"(?:[A-Z]+ )?(?:https?:/)?/|\??[\w.%-]+=")


def resolve_sources(
    columns: SampledColumns, settings: InputSettings, is_request_log: bool
) -> dict[str, CellSource]:
    """Return the source of each role that `columns` have. `settings` override the aliases.

    If `is_request_log`, any setting that names no column names a URL parameter.
    """
    url_columns = [url for group in _URL_ALIASES for url in _match_columns([group], columns)]
    configured_sources = {
        role: _resolve_setting(role, value, columns, url_columns, is_request_log)
        for role, value in column_mapping.get_configured_columns(settings).items()
    }
    all_sources = list(dict.fromkeys([*columns, *configured_sources.values()]))
    indices = column_mapping.map_columns(
        ["" if _is_http_header(source, columns) else source.name for source in all_sources],
        {role: all_sources.index(source) for role, source in configured_sources.items()},
    )
    sources = {role: all_sources[index] for role, index in indices.items()}
    if query := _find_query_parameter(sources, columns, url_columns):
        sources |= {"query": query} | _find_request_sources(query, columns)
    return sources


def _match_columns(alias_groups: list[str], columns: SampledColumns) -> list[CellSource]:
    sources = [source for source in columns if not _is_http_header(source, columns)]
    indices = column_mapping.match_aliases(alias_groups, [source.name for source in sources])
    return [sources[index] for index in indices]


def _is_http_header(source: CellSource, columns: SampledColumns) -> bool:
    """Test whether `source` is the HTTP header Cookie or Date, which has no role."""
    return _HEADER_FIELD_PATTERN.match(source.name) is not None or (
        source.name.lower().endswith("cookie")
        and _matches_most(_COOKIE_HEADER_PATTERN, columns.get(source, {}).values())
    )


def _matches_most(pattern: re.Pattern[str], values: Collection[str]) -> bool:
    present_values = [value for value in values if value != "-"]
    return 2 * sum(bool(pattern.match(value)) for value in present_values) > len(present_values)


def _resolve_setting(
    role: str,
    value: str,
    columns: SampledColumns,
    url_columns: list[CellSource],
    is_request_log: bool,
) -> CellSource:
    """Return the source that `value`, the setting of `role`, selects."""
    sources, names = list(columns), [source.name for source in columns]

    def resolve_column(name: str) -> CellSource:
        setting = column_mapping.get_setting_name(role)
        return sources[column_mapping.resolve_configured_column(setting, name, names)]

    if column_mapping.match_name(value, names) or value.isdecimal():
        return resolve_column(value)
    column_name, _, parameter = value.rpartition("?")
    if column_name:
        return resolve_column(column_name).select_parameters(parameter)
    for url in url_columns:
        sampled_names = map(urls.list_parameter_names, columns[url].values())
        if is_request_log or any(parameter in parameter_names for parameter_names in sampled_names):
            return url.select_parameters(parameter)
    parent_name, *keys = value.split(".")
    for source in sources if keys and role in _SPARSE_ROLES else ():
        if source.label.partition(".")[0] == parent_name:
            return CellSource(parent_name, source.column).select_keys(tuple(keys))
    return resolve_column(value)


def _find_query_parameter(
    sources: Mapping[str, CellSource], columns: SampledColumns, url_columns: list[CellSource]
) -> CellSource | None:
    """Return the URL parameter that holds the query, or None if no URL holds it."""
    if query := sources.get("query"):
        if query.parameters:
            return query
        if query not in columns or not _is_url_column(query, columns[query].values()):
            return None
        url_columns = [query]
    url_columns = [url for url in url_columns if url != sources.get("click")]
    id_roles = [role for role in column_mapping.ID_ROLES if role in sources]
    clients = columns.get(sources[id_roles[0]], {}) if id_roles else {}
    forwarded = columns[sources["forwarded_for"]] if "forwarded_for" in sources else {}
    for url in url_columns:
        path = _find_request_sources(url, columns).get("path")
        paths = columns[path] if path else {}
        requests = (
            (
                f"{forwarded.get(row)} {clients.get(row, row)}",
                f"{paths[row]}?{value.removeprefix('?')}" if row in paths else value,
            )
            for row, value in columns[url].items()
        )
        if parameters := urls.detect_query_parameters(requests):
            return url.select_parameters(*parameters)
    # A server's log may have no search in its sample.
    has_url_name = query and column_mapping.match_aliases(_URL_ALIASES, [query.name])
    if url_columns and (has_url_name or _match_columns(_REQUEST_ALIASES["status"], columns)):
        return url_columns[0].select_parameters(*urls.DEFAULT_QUERY_PARAMETERS)
    return None


def _is_url_column(query: CellSource, values: Collection[str]) -> bool:
    """Test whether the column `query` holds URLs or query strings, in spite of its name."""
    if set(values) <= {"-"}:
        return bool(column_mapping.match_aliases(_URL_ALIASES, [query.name]))
    return _matches_most(_URL_VALUE_PATTERN, values) and any(map(urls.list_parameter_names, values))


def _find_request_sources(query: CellSource, columns: SampledColumns) -> dict[str, CellSource]:
    """Return the `url` that holds `query`, and the `path` and `status` of its request."""
    url = next(url for url in columns if (url.column, url.keys) == (query.column, query.keys))
    other_columns = {source: values for source, values in columns.items() if source != url}
    sources = {"url": url}
    for role, alias_groups in _REQUEST_ALIASES.items():
        if matches := _match_columns(alias_groups, other_columns):
            sources[role] = matches[0]
    if any(re.match(r"[^?=]+\?", value) for value in columns[url].values()):
        sources.pop("path", None)
    return sources
