"""Builds the ASGI application from the routes, the browser code and the error handlers."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.middleware.cors import CORSMiddleware
from fastapi.responses import FileResponse, JSONResponse
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp

from fmn.caches import defer_garbage_collection
from fmn.errors import UnknownScopeError
from fmn.history import HistoryUnavailableError
from fmn.serve.metrics import MetricsMiddleware
from fmn.serve.routes import router, suggestion_router
from fmn.serve.schemas import MAX_BODY_BYTES, Batch
from fmn.serve.search_box import get_search_box_script
from fmn.serve.service import Service
from fmn.serve.shortcut import ShortcutMiddleware

logger = logging.getLogger(__name__)
_PLAYGROUND_DIRECTORY = Path(__file__).with_name("playground")
_CONTENT_SECURITY_POLICY = (
    "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"
)


def create_app(service: Service) -> FastAPI:
    """Return the application for `service`, which starts and stops with it."""

    @asynccontextmanager
    async def manage_lifespan(_: FastAPI) -> AsyncIterator[None]:
        with defer_garbage_collection():
            service.start_periodic_tasks()
            yield
            await service.histories.store.stop_polling()
            service.close()

    app = FastAPIOffline(
        title="fmn-suggest",
        summary="Related searches and completions, personalized by each user's history.",
        version=version("fmn-suggest"),
        redoc_url=None,
        lifespan=manage_lifespan,
        max_body_size=MAX_BODY_BYTES,
        # Traces would carry each request's URL, and with it the query and the user.
        telemetry={"tracing": False, "metrics": False, "logs": False},
        exception_handlers={
            RequestValidationError: _handle_validation_error,
            UnknownScopeError: _handle_unknown_scope,
            HistoryUnavailableError: _handle_storage_error,
            OSError: _handle_storage_error,
            ClientDisconnect: _handle_disconnect,
        },
    )
    app.state.service = service
    app.include_router(suggestion_router)
    app.include_router(router)
    app.add_api_route("/", _get_playground, include_in_schema=False)
    app.add_api_route("/searchbox.js", get_search_box_script, include_in_schema=False)
    app.mount("/playground", StaticFiles(directory=_PLAYGROUND_DIRECTORY))
    _register_batch_schema(app)
    # Outside FastAPI's own middleware, none of which a list needs.
    stack: ASGIApp = ShortcutMiddleware(app.build_middleware_stack(), suggestion_router.routes)
    if origins := service.settings.serve.origins:
        stack = CORSMiddleware(
            stack,
            allow_origins=origins,
            allow_methods=["GET", "POST", "DELETE"],
            allow_headers=["Authorization"],
            # The search box dates its events by the service's clock.
            expose_headers=["Retry-After", "Date"],
        )
    app.middleware_stack = MetricsMiddleware(stack, service.settings.serve.access_log)
    return app


def _register_batch_schema(app: FastAPI) -> None:
    """Add `Batch` to the OpenAPI document, since the events route parses its own body."""
    batch_schema = Batch.model_json_schema(ref_template="#/components/schemas/{model}")
    app.openapi()["components"]["schemas"].update(batch_schema.pop("$defs"), Batch=batch_schema)


async def _get_playground() -> FileResponse:
    headers = {"Content-Security-Policy": _CONTENT_SECURITY_POLICY}
    return FileResponse(_PLAYGROUND_DIRECTORY / "index.html", headers=headers)


async def _handle_validation_error(_: Request, error: RequestValidationError) -> Response:
    """Return HTTP 422. Unlike FastAPI's handler, omit the input, which may not be JSON."""
    details = [{name: detail[name] for name in ("loc", "msg", "type")} for detail in error.errors()]
    return JSONResponse({"detail": details[:10]}, 422)


async def _handle_unknown_scope(_: Request, error: UnknownScopeError) -> Response:
    detail = {"loc": ["query", "scope"], "msg": str(error), "type": "unknown_scope"}
    return JSONResponse({"detail": [detail]}, 422)


async def _handle_storage_error(_: Request, error: Exception) -> Response:
    logger.warning("Responded with HTTP 503. %s", error)
    detail = "Storage is unavailable. The request may not have taken effect: send it again."
    return JSONResponse({"detail": detail}, 503, {"Retry-After": "1"})


async def _handle_disconnect(_: Request, error: ClientDisconnect) -> Response:
    return Response(status_code=400)
