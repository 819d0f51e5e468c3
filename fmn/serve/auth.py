"""Authenticates a request, and decides whose data its caller may use."""

import hmac
from collections.abc import Hashable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from fastapi import HTTPException
from starlette.datastructures import Headers

from fmn.events.identity import normalize_id
from fmn.serve.api_key import API_KEY_FILE_NAME, ApiKey
from fmn.serve.rate_limiter import RateLimiter
from fmn.serve.schemas import ID_FIELDS, PostedEvent, TokenRequest, UserIds
from fmn.serve.tokens import TokenError, TokenSigner
from fmn.settings.service import ServeSettings

_FORWARDING_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


class Caller:
    """The holder of the API key, who may do everything. Subclasses restrict that."""

    is_trusted = True
    """Whether the caller is the site, whose events may carry any time."""
    quota_key: Hashable | None = None
    """What the caller's requests count against, if not the user that each of them names."""

    def resolve_user_key(self, ids: UserIds) -> str | None:
        """Return the key of the history to use for a request that names `ids`, if there is one."""
        return ids.user_key

    def authorize_user_key(self, user_key: str) -> None:
        """Raise unless the caller may read and erase the history of `user_key`."""

    def authorize_event(self, event: PostedEvent) -> PostedEvent:
        """Return `event` as it is to be stored, or raise if the caller may not post it."""
        return event

    def authorize_metrics(self) -> None:
        """Raise unless the caller may read the metrics."""

    def require_credential(self) -> None:
        """Raise unless the caller sent the API key or a token."""

    def require_api_key(self) -> None:
        """Raise unless the caller sent the API key."""

    def consume_units(self, unit_count: int) -> None:
        """Count `unit_count` against the caller's rate limit, if it has one."""


class _TokenCaller(Caller):
    """A browser, which always acts as the `ids` of its token and can name no others."""

    is_trusted = False

    def __init__(self, ids: TokenRequest, rate_limiter: RateLimiter) -> None:
        self._ids = ids
        self._rate_limiter = rate_limiter
        # Tokens for placeholder ids have no user key, and share one quota.
        self.quota_key = ids.user_key or ""

    def resolve_user_key(self, ids: UserIds) -> str | None:
        self._check_ids(ids)
        return self._ids.user_key

    def authorize_user_key(self, user_key: str) -> None:
        # Not its weaker ids: on a shared device, those have also been another account's.
        if user_key != self._ids.user_key:
            raise HTTPException(403, "A token can read and erase only its own strongest id.")

    def authorize_event(self, event: PostedEvent) -> PostedEvent:
        self._check_ids(event)
        token_ids = {name: getattr(self._ids, name) for name in ID_FIELDS}
        return event.model_copy(update=token_ids | {"user": self._ids.user or ""})

    def authorize_metrics(self) -> None:
        self.require_api_key()

    def require_api_key(self) -> None:
        raise HTTPException(403, "This route needs the API key, not a token.")

    def consume_units(self, unit_count: int) -> None:
        self._rate_limiter.consume_units(self.quota_key, unit_count)

    def _check_ids(self, request: UserIds | PostedEvent) -> None:
        for name in ID_FIELDS:
            requested_id = normalize_id(getattr(request, name, None))
            if requested_id not in (None, normalize_id(getattr(self._ids, name))):
                raise HTTPException(403, f"This token is not valid for that '{name}'.")


class _LocalCaller(Caller):
    """A caller without a credential, which gets `unauthorized_error` for any user's data."""

    is_trusted = False

    def __init__(self, unauthorized_error: HTTPException) -> None:
        self._unauthorized_error = unauthorized_error

    def resolve_user_key(self, ids: UserIds) -> None:
        if ids.user_key is not None:
            self.require_credential()

    def authorize_user_key(self, user_key: str) -> None:
        self.require_credential()

    def authorize_event(self, event: PostedEvent) -> PostedEvent:
        raise self._unauthorized_error

    def require_credential(self) -> None:
        raise self._unauthorized_error

    def require_api_key(self) -> None:
        self.require_credential()


class Authenticator:
    """Identifies callers by `api_key`, under `settings`. Use it from the event loop only.

    If the key was generated and the service listens on a loopback `host`, local callers need no
    credential for what involves no user. No header reveals every proxy, so they get no more.
    """

    def __init__(self, api_key: ApiKey, settings: ServeSettings, host: str) -> None:
        self.signer = TokenSigner(api_key.value, settings.token_minutes)
        self._api_key = api_key
        self._origins = settings.origins
        self._allows_local_callers = api_key.path is not None and is_loopback(host)
        self._rate_limiter = RateLimiter(settings.token_rate)

    def authenticate_caller(self, headers: Headers, credential: str | None) -> Caller:
        """Return who sent `headers` and the bearer `credential`, or raise HTTP 401 or 429."""
        if credential is None:
            error = _build_unauthorized_error(self._describe_required_credential())
            if self._allows_local_callers and self._is_local_request(headers):
                return _LocalCaller(error)
            raise error
        if hmac.compare_digest(credential.encode(), self._api_key.value.encode()):
            return Caller()
        try:
            caller = _TokenCaller(self.signer.verify_token(credential), self._rate_limiter)
        except TokenError as error:
            raise _build_unauthorized_error(str(error)) from None
        caller.consume_units(1)
        return caller

    def _describe_required_credential(self) -> str:
        location = (
            f"in the file '{API_KEY_FILE_NAME}' in the output directory"
            if self._api_key.path
            else "the service's FMN_API_KEY or serve.api_key"
        )
        return f"Send the API key or a token as 'Authorization: Bearer ...'. The key is {location}."

    def _is_local_request(self, headers: Headers) -> bool:
        """Return False if `headers` reveal a proxy, or another site's page in a local browser."""
        host, origin = headers.get("host", ""), headers.get("origin")
        try:
            # Another site can point its own name at 127.0.0.1, but that name stays in Host.
            has_loopback_host = is_loopback(urlsplit(f"//{host}").hostname or "")
        except ValueError:
            return False
        if not has_loopback_host or any(name in headers for name in _FORWARDING_HEADERS):
            return False
        if origin is None:  # Images, scripts and links are requested without an Origin.
            return headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        return origin == f"http://{host}" or origin in self._origins


def is_loopback(host: str) -> bool:
    """Return whether the address or name `host` refers to this machine only."""
    with suppress(ValueError):
        return ip_address(host).is_loopback
    return host == "localhost"


def _build_unauthorized_error(message: str) -> HTTPException:
    return HTTPException(401, message, {"WWW-Authenticate": "Bearer"})
