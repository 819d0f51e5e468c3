"""Maps a log's columns to roles such as `user` and `query`, by English and Chinese aliases."""

import re
import unicodedata
from collections.abc import Collection, Mapping, Sequence

from fmn.errors import UserError
from fmn.settings.ingestion import InputSettings

_REQUIRED_ROLES = ("user", "time", "query")
_WEAK_ID_ROLES = ("anonymous_id", "session", "address")
ID_ROLES = ("user", *_WEAK_ID_ROLES)
"""From the strongest to the weakest."""
_MAX_LISTED_COLUMNS = 40
_MAX_LISTED_NAME_LENGTH = 40
# For each role, groups of normalized aliases in descending priority. Aliases in a group are tied.
_ALIASES = {
    "user": [
        "user userid uid anonid 用户 用户id 用户编号 用户标识 用戶 用戶id",
        "customer customerid memberid accountid userhash userkey loginid"
        " 会员id 会员号 会员编号 客户id 客户号 客户编号 账号",
        "username account member 用户名",
    ],
    "anonymous_id": [
        "visitor visitorid clientid userpseudoid anonymousid domainuserid 访客 访客id",
        "distinctid",
        "cookie cookieid deviceid 设备id",
    ],
    "session": [
        "session sessionid sid domainsessionid 会话 会话id 会话编号 会话标识",
        "visit visitid sessionkey",
    ],
    "address": ["clientip", "ip ipaddress useripaddress cip ip地址", "remoteaddr remoteip"],
    "forwarded_for": [
        "xforwardedfor httpxforwardedfor csxforwardedfor forwardedfor xff",
        "xrealip httpxrealip cfconnectingip httpcfconnectingip",
    ],
    # A server logs any name that a client sends, even if unauthenticated.
    "login": ["remoteuser csusername"],
    "time": [
        "querytime searchtime searchedat searchtimestamp querytimestamp 搜索时间 查询时间 检索时间",
        "time timestamp datetime ts eventtime eventtimestamp timestampms timems tsms unixtime epoch"
        " timeutc timestamputc datetimeutc dateandtime 时间 时间戳 日期时间 访问时间 時間",
        "actiontime timeiso8601 derivedtstamp",
        "timelocal collectortstamp",
        "createdat created createtime createdtime logtime loggedat occurredat requesttime when"
        " 创建时间 记录时间 请求时间",
    ],
    "date": ["querydate searchdate 搜索日期 查询日期", "date eventdate 日期", "day dt"],
    "query": [
        "query searchquery querytext userquery searchterm searchterms searchtext searchphrase"
        " searchstring searchkeyword searchkeywords searchword keyword keywords sitesearchkeyword"
        " 查询 查询词 搜索词 关键词 关键字 搜索关键词 搜索关键字 查询关键词"
        " 检索词 搜索内容 查询内容 查詢 查詢詞 搜尋詞 關鍵詞 關鍵字",
        "q search term terms kw phrase querystring 搜索",
    ],
    "click": [
        "clickurl clickedurl clickedresult clickeditem clickedid clickedsku clickeddoc"
        " 点击url 点击链接 点击结果 点击网址 点击商品 用户点击的url",
        "sku resultid resulturl productid itemid docid documentid 商品id",
    ],
    "link": ["url 链接 网址"],
    "rank": ["rank itemrank clickrank position 排名 点击排名"],
    "title": [
        "clicktitle clickedtitle resulttitle producttitle productname itemtitle itemname"
        " 商品名称 商品名 商品标题 结果标题 点击标题",
        "title 标题",
    ],
    "scope": [
        "scope searchscope 搜索范围",
        "storefront storeview store storeid storecode shop shopid 店铺 店铺id 站点",
        "locale market",
    ],
    "category": [
        "clickcategory clickedcategory resultcategory productcategory 商品分类 商品类目",
        "category categoryname 分类 类目 品类",
    ],
    "clicked": ["clicked isclicked isclick click 是否点击 点击"],
    "dwell": ["dwell dwells dwelltime dwellseconds 停留时间 停留时长"],
    "dwell_ms": ["dwellms dwelltimems"],
    "result_count": [
        "resultcount resultscount numresults nresults totalresults numberofresults hitcount"
        " totalhits numhits nbhits numfound 结果数 结果数量 搜索结果数",
        "hits resultnumber sitesearchcount",
    ],
    "converted": ["converted conversion purchased 是否转化 是否购买"],
    "agent": ["useragent httpuseragent csuseragent ua"],
    "event": ["eventname", "event", "eventtype", "requesttype", "action"],
    **{
        role: [role.replace("_", "")]
        for role in ("results", "suggestions", "profile", "request_id")
    },
}
# The aliases of `event` are also frequent as values.
_HEADER_ROLES = [role for role in _ALIASES if role != "event"]


def score_header(cells: Sequence[str], settings: InputSettings) -> int:
    """Count the `cells` that are an alias of a role, or a column name given in `settings`.

    A single match scores 0, since it may be a data row, such as a search for `time`.
    """
    indices = {
        index for role in _HEADER_ROLES for index in match_aliases(_ALIASES[role], cells)[:1]
    }
    for role in (*_REQUIRED_ROLES, *_WEAK_ID_ROLES, "date"):
        if (configured_name := getattr(settings, role)) and not configured_name.isdecimal():
            indices.update(match_name(configured_name.partition("?")[0], cells))
    return len(indices) if len(indices) > 1 else 0


def get_configured_columns(settings: InputSettings) -> dict[str, str]:
    """Return the column that `settings` give for each role, or for `profile.NAME`."""
    names = {role: name for role in _ALIASES if (name := getattr(settings, role, None))}
    return names | {f"profile.{name}": name for name in settings.profile_columns}


def map_columns(
    column_names: Sequence[str], configured_indices: Mapping[str, int]
) -> dict[str, int]:
    """Return `configured_indices`, and the index in `column_names` of each other role present.

    Raises `UserError` if a required role is ambiguous.
    """
    indices = dict(configured_indices)
    unassigned_names = [
        "" if index in indices.values() else name for index, name in enumerate(column_names)
    ]
    for role in _ALIASES:
        matches = [] if role in indices else match_aliases(_ALIASES[role], unassigned_names)
        # A log collector adds fields such as `__time__` beside the log's own.
        matches = [i for i in matches if not column_names[i].startswith("__")] or matches
        if len(matches) > 1 and _requires_unique_match(role, indices):
            alternatives = " and ".join(
                f"'{column_names[index]}' (column {index + 1})" for index in matches
            )
            raise UserError(
                f"the {role} column is ambiguous: {alternatives} match. Set input.{role}."
            )
        if len(matches) == 1:
            indices[role] = matches[0]
    # Without a rank or a click flag, a URL column may hold the URL of the search page.
    link_index, rank_index = indices.pop("link", None), indices.pop("rank", None)
    if link_index is not None and (rank_index is not None or "clicked" in indices):
        indices.setdefault("click", link_index)
    if (
        "dwell" in indices
        and "(ms)" in unicodedata.normalize("NFKC", column_names[indices["dwell"]]).lower()
    ):
        indices["dwell_ms"] = indices.pop("dwell")
    if "date" in indices and "time" not in indices:
        indices["time"] = indices.pop("date")
    if "address" in configured_indices:
        indices.pop("forwarded_for", None)
    elif "forwarded_for" in indices and "address" not in indices:
        indices["address"] = indices.pop("forwarded_for")
    return indices


def require_roles(roles: Collection[str], column_names: Sequence[str]) -> None:
    """Raise `UserError`, which lists `column_names`, unless `roles` have an id, time and query."""
    mapped_roles = {"user" if role in _WEAK_ID_ROLES else role for role in roles}
    if missing_roles := [role for role in _REQUIRED_ROLES if role not in mapped_roles]:
        setting_names = ", ".join(f"input.{role}" for role in missing_roles)
        raise UserError(
            f"there is no {' or '.join(missing_roles)} column among: "
            f"{format_column_names(column_names)}. Set {setting_names} to its name or number, "
            "to COLUMN.KEY for a nested field, or to COLUMN?NAME for a URL parameter."
        )


def _normalize_name(name: str) -> str:
    folded_name = unicodedata.normalize("NFKC", name).casefold()
    return re.sub(r"\((?:utc|gmt|ms|s)\)|[\W_]", "", folded_name)


def match_aliases(alias_groups: Sequence[str], column_names: Sequence[str]) -> list[int]:
    """Return the indices of the `column_names` that match the first possible of `alias_groups`.

    If no full name matches, nested fields are matched by the last component of their path.
    """
    full_names = [_normalize_name(name) for name in column_names]
    leaf_names = [_normalize_name(name.rpartition(".")[2]) for name in column_names]
    for names in (full_names, leaf_names):
        for aliases in map(str.split, alias_groups):
            if indices := [index for index, name in enumerate(names) if name in aliases]:
                return indices
    return []


def _requires_unique_match(role: str, indices: dict[str, int]) -> bool:
    """Test whether an ambiguous `role` is an error, given the roles already in `indices`."""
    # These roles are fallbacks, which are required only if no preferred role is mapped.
    if role == "date":
        return "time" not in indices
    if role in ("anonymous_id", "session"):
        return {"user", "anonymous_id", "session"}.isdisjoint(indices)
    return role in (*_REQUIRED_ROLES, "result_count")


def match_name(configured_name: str, column_names: Sequence[str]) -> list[int]:
    """Return the indices of `configured_name` in `column_names`, preferring exact matches."""
    exact_matches = [index for index, name in enumerate(column_names) if name == configured_name]
    return exact_matches or [
        index
        for index, name in enumerate(column_names)
        if name and _normalize_name(name) == _normalize_name(configured_name)
    ]


def get_setting_name(role: str) -> str:
    """Return the name of the setting that selects the column of `role`."""
    return "input.profile_columns" if role.startswith("profile.") else f"input.{role}"


def resolve_configured_column(
    setting: str, name_or_number: str, column_names: Sequence[str]
) -> int:
    """Return the index of the column that `name_or_number` (1-based) selects for `setting`."""
    matches = match_name(name_or_number, column_names)
    if not matches and name_or_number.isdecimal() and 1 <= int(name_or_number) <= len(column_names):
        return int(name_or_number) - 1
    if len(matches) != 1:
        reason = "several columns have that name" if matches else "there is no such column"
        raise UserError(
            f"{setting} is '{name_or_number}', but {reason} among: "
            f"{format_column_names(column_names)}."
        )
    return matches[0]


def format_column_names(column_names: Sequence[str]) -> str:
    """Return the first of `column_names` as a list for an error message."""
    return ", ".join(
        repr(name[:_MAX_LISTED_NAME_LENGTH]) if name else str(column_number)
        for column_number, name in enumerate(column_names[:_MAX_LISTED_COLUMNS], 1)
    )
