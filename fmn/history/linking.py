"""Links devices to accounts. A device is an anonymous id, or a session id where there is none."""

import math
from operator import itemgetter

from fmn.events.identity import IdSpace, get_id_space, resolve_user_key
from fmn.history.entries import Entry
from fmn.history.user_record import History

MAX_LOGINS = 200
"""Devices that an account's header lists, and accounts that a device's header lists."""


def get_login_device(user: str, anonymous_id: str | None, session_id: str | None) -> str | None:
    """Return the device's user key if the ids make a login: an account together with a device."""
    account_key = resolve_user_key(user)
    if account_key is None or get_id_space(account_key) is not IdSpace.ACCOUNT:
        return None
    return resolve_user_key(None, anonymous_id, session_id)


def record_login(
    account_key: str, account: History, device_key: str, device: History, timestamp: float
) -> list[Entry]:
    """Record a login at `timestamp` in both histories.

    Return the anonymous searches that now belong to the account, which are removed from `device`.
    There are none once another account has used the device.
    """
    header = device.header
    if header.logins.keys() - {account_key}:
        header.has_multiple_accounts = True
    _add_login(account, device_key, timestamp)
    _add_login(device, account_key, timestamp)
    if header.has_multiple_accounts or header.is_shared_id:
        if header.owner != account_key and timestamp <= header.owned_until:
            # The logins arrived out of order, so the supposed owner was not the first account.
            header.owner, header.owned_until = None, -math.inf
        return []
    header.owner, header.owned_until = account_key, max(header.owned_until, timestamp)
    return device.pop_entries(until=timestamp)


def get_owner(device: History, timestamp: float) -> str | None:
    """Return the account that owns a search at `timestamp` which arrives after the login."""
    return device.header.owner if timestamp <= device.header.owned_until else None


def _add_login(history: History, user_key: str, timestamp: float) -> None:
    logins = history.header.logins
    logins[user_key] = max(logins.get(user_key, timestamp), timestamp)
    if len(logins) > MAX_LOGINS:
        del logins[min(logins.items(), key=itemgetter(1))[0]]
