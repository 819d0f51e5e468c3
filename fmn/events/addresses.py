"""Identifies a client by its address."""

import re
from ipaddress import IPv6Address, IPv6Network, ip_address, ip_network

# `is_private` also covers the ranges for documentation, which stand for public addresses.
_INTERNAL_NETWORKS = [
    *map(ip_network, ["10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "127.0.0.0/8"]),
    *map(ip_network, ["169.254.0.0/16", "::1/128", "fc00::/7", "fe80::/10"]),
]
_ADDRESS_WITH_PORT = re.compile(r"(?:([\d.]+)|\[(.*)\]):\d+")


def get_client_network(raw_address: str, includes_internal: bool = False) -> str | None:
    """Return what identifies the client at `raw_address`.

    One IPv6 subscriber has a whole /64. A value that is no address, such as a hash, is unchanged.
    A private or loopback address gives None, unless `includes_internal`.
    """
    match = _ADDRESS_WITH_PORT.fullmatch(raw_address)
    try:
        address = ip_address(match[1] or match[2] if match else raw_address)
    except ValueError:
        return raw_address
    if isinstance(address, IPv6Address):
        address = address.ipv4_mapped or address
    if not includes_internal and any(address in network for network in _INTERNAL_NETWORKS):
        return None
    return str(address if address.version == 4 else IPv6Network((int(address), 64), strict=False))
