"""Answers the requests for lists without FastAPI's router, which costs as much as a completion."""

from collections.abc import Sequence
from typing import get_type_hints

import msgspec
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from pydantic_core import Url
from starlette.requests import Request
from starlette.routing import BaseRoute
from starlette.types import ASGIApp, Receive, Scope, Send

from fmn.serve.request_context import authenticate_request


class ShortcutMiddleware:
    """Calls the endpoints of `routes` itself, and passes every other request to `app`.

    Each takes a `context` and query `parameters`, and returns a dataclass. FastAPI documents them
    as usual, and its exception handlers apply.
    """

    def __init__(self, app: ASGIApp, routes: Sequence[BaseRoute]) -> None:
        self._app = app
        self._routes: dict[str, tuple[APIRoute, type[BaseModel]]] = {
            route.path: (route, get_type_hints(route.endpoint)["parameters"])
            for route in routes
            if isinstance(route, APIRoute)
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("method") != "GET" or scope["path"] not in self._routes:
            return await self._app(scope, receive, send)
        route, parameters_model = self._routes[scope["path"]]
        scope["route"], request = route, Request(scope)
        try:
            context = await authenticate_request(request)
            answer = await route.endpoint(context, _parse_parameters(scope, parameters_model))
        except Exception as error:
            handlers = request.app.exception_handlers
            if not (error_types := [base for base in type(error).__mro__ if base in handlers]):
                raise
            response = await handlers[error_types[0]](request, error)
            await response(scope, receive, send)
            return None
        body = msgspec.json.encode(answer)
        headers = [(b"content-length", b"%d" % len(body)), (b"content-type", b"application/json")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        return await send({"type": "http.response.body", "body": body})


def _parse_parameters(scope: Scope, parameters_model: type[BaseModel]) -> BaseModel:
    # It gives what Starlette's `parse_qsl` does, in a third of the time.
    fields = Url(f"http://host?{scope['query_string'].decode('latin-1')}").query_params()
    try:
        return parameters_model.model_validate(dict(fields))
    except ValidationError as error:
        details = [detail | {"loc": ("query", *detail["loc"])} for detail in error.errors()]
        raise RequestValidationError(details) from None
