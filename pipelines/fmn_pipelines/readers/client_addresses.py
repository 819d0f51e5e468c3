"""Finds the client's address behind proxies, each of which appends its peer to X-Forwarded-For.

A client can forge the start of that list, so it is read from the end.
"""

import re
from collections.abc import Collection, Sequence
from functools import reduce
from ipaddress import ip_address

from pyspark.sql import Column
from pyspark.sql import functions as F

from fmn.events.addresses import get_client_network

# IIS and CloudFront escape the space after a comma, and Caddy logs a header as a JSON array.
_SEPARATOR_PATTERN = r',(?:\+|%20)?|\s|\[\]|\["|"\]?'
_EMPTY_ENTRIES = ("", "-")
_PORT_PATTERN = r"^(?:([\d.]+)|\[(.*)\]):\d+$"
_MAX_PROXY_ADDRESSES = 4
_MIN_AGENTS_PER_PROXY = 5


def split_addresses(forwarded_for: str, peer_address: str) -> list[str]:
    """Return the addresses that a request passed, from the client to `peer_address`."""
    entries = re.split(_SEPARATOR_PATTERN, f"{forwarded_for},{peer_address}")
    return [
        re.sub(_PORT_PATTERN, r"\1\2", entry) for entry in entries if entry not in _EMPTY_ENTRIES
    ]


def count_proxies(chains: Collection[Sequence[str]]) -> int:
    """Return the number of proxies at the end of `chains`, the results of `split_addresses`.

    A hop is a proxy if most of its distinct addresses forward, so one client cannot decide.
    """
    count = 0
    while True:
        addresses = {chain[-1 - count] for chain in chains if len(chain) > count}
        forwarders = {
            chain[-1 - count]
            for chain in chains
            if len(chain) > count + 1 and _is_ip_address(chain[-2 - count])
        }
        if 2 * len(forwarders) <= len(addresses):
            return count
        count += 1


def is_proxy_only(clients: Collection[tuple[str, str]]) -> bool:
    """Test whether the distinct `(address, user agent)` `clients` look like a few proxies."""
    addresses = {address for address, _ in clients}
    return 0 < len(addresses) <= _MAX_PROXY_ADDRESSES and (
        not any(map(get_client_network, addresses))
        or len(clients) >= _MIN_AGENTS_PER_PROXY * len(addresses)
    )


def select_client_address(cells: Sequence[Column], proxy_count: int) -> Column:
    """Return the address, without its port, that precedes `proxy_count` proxies in `cells`."""
    entries = F.split(F.concat_ws(",", *cells), _SEPARATOR_PATTERN)
    chain = reduce(F.array_remove, _EMPTY_ENTRIES, entries)
    address = F.get(chain, F.greatest(F.size(chain) - 1 - proxy_count, F.lit(0)))
    return F.regexp_replace(address, _PORT_PATTERN, "$1$2")


def _is_ip_address(value: str) -> bool:
    try:
        ip_address(value)
    except ValueError:
        return False
    return True
