"""Gives each route the service and the authenticated caller."""

from typing import Annotated, NamedTuple

from fastapi import Depends, Request
from fastapi.security import HTTPBearer
from fastapi.security.utils import get_authorization_scheme_param

from fmn.serve.auth import Caller
from fmn.serve.service import Service


class RequestContext(NamedTuple):
    """The `service` that received a request, and the `caller` who sent it."""

    service: Service
    caller: Caller


class _BearerAuthentication(HTTPBearer):
    """One dependency rather than two, since FastAPI is slow to resolve each."""

    async def __call__(self, request: Request) -> RequestContext:  # type: ignore[override]
        service, headers = request.app.state.service, request.headers
        scheme, value = get_authorization_scheme_param(headers.get("authorization"))
        credential = value if value and scheme.lower() == "bearer" else None
        caller = service.authenticator.authenticate_caller(headers, credential)
        return RequestContext(service, caller)


authenticate_request = _BearerAuthentication(
    scheme_name="HTTPBearer", description="The API key or a token.", auto_error=False
)
Authenticated = Annotated[RequestContext, Depends(authenticate_request)]
