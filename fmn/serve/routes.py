"""The HTTP API. A route's `name` determines its public OpenAPI operation id."""

from datetime import UTC, datetime
from typing import Annotated

from fastapi import APIRouter, Path, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from prometheus_client import CONTENT_TYPE_LATEST
from pydantic import ValidationError

from fmn.events.identity import resolve_user_key
from fmn.serve import metrics, schemas
from fmn.serve.auth import Caller
from fmn.serve.request_context import Authenticated, RequestContext
from fmn.serve.responses import answer_list_request, build_attention_response

router, suggestion_router = APIRouter(), APIRouter()
_BATCH_SCHEMA = {"schema": {"$ref": "#/components/schemas/Batch"}}
# Rate limit units, beyond the one that every request with a token costs.
_BYTES_PER_UNIT = 2048
_FULL_HISTORY_UNITS = 20
# Such a body takes less time to parse than a hand-off to a thread does.
_MAX_INLINE_BODY_BYTES = 4096

UserInPath = Annotated[schemas.UserId, Path()]
UserInQuery = Annotated[schemas.UserSelector, Query()]


class OpenSearchResponse(JSONResponse):
    """JSON with the media type of OpenSearch Suggestions."""

    media_type = "application/x-suggestions+json"


@suggestion_router.get("/v1/suggest", name="suggest")
async def get_related_searches(
    context: Authenticated, parameters: Annotated[schemas.SuggestRequest, Query()]
) -> schemas.Answer:
    """Related searches for a query."""
    return await _get_suggestions(context, parameters)


@suggestion_router.get("/v1/complete", name="complete")
async def get_completions(
    context: Authenticated, parameters: Annotated[schemas.CompleteRequest, Query()]
) -> schemas.Answer:
    """Completions of what has been typed so far."""
    return await _get_suggestions(context, parameters)


@router.get("/v1/opensearch", name="opensearch", response_class=OpenSearchResponse)
async def get_opensearch_completions(
    context: Authenticated, parameters: Annotated[schemas.OpenSearchRequest, Query()]
) -> list[str | list[str]]:
    """Completions in the OpenSearch Suggestions format, which browsers' address bars use."""
    response = await _get_suggestions(context, parameters)
    return [parameters.q, [suggestion.text for suggestion in response.suggestions]]


@router.post(
    "/v1/events",
    name="events",
    openapi_extra={
        "requestBody": {"required": True, "content": {"application/json": _BATCH_SCHEMA}}
    },
)
async def post_events(context: Authenticated, request: Request) -> schemas.Receipt:
    """Stores searches and what users did about them. The next request sees them."""
    service, caller = context.service, context.caller
    caller.require_credential()
    body = await request.body()
    caller.consume_units(len(body) // _BYTES_PER_UNIT)
    if len(body) <= _MAX_INLINE_BODY_BYTES:
        events = _parse_events(caller, body)
    else:  # on the event loop, it would delay every list
        events = await service.parse_executor.run_task(
            caller.quota_key, _parse_events, caller, body
        )
    user_keys = {
        resolve_user_key(event.user, event.anonymous_id, event.session_id) for event in events
    }
    single_user_key = user_keys.pop() if len(user_keys) == 1 else None
    return await service.write_executor.run_task(
        single_user_key, service.ingestor.ingest_events, events, caller.is_trusted
    )


@router.get("/v1/attention", name="attention")
async def get_attention(
    context: Authenticated, parameters: Annotated[schemas.AttentionRequest, Query()]
) -> schemas.Attention:
    """The feedback that the network reads for a query, and how much it attends to each item."""
    service, user_key = context.service, context.caller.resolve_user_key(parameters)
    return await service.inspect_executor.run_task(
        user_key, build_attention_response, service, parameters, user_key
    )


@router.get("/v1/users")
async def get_history(context: Authenticated, selector: UserInQuery) -> schemas.Remembered:
    """Every search in the history of one id, which may contain any printable character."""
    service, user_key = context.service, _authorize_history(context.caller, selector)
    if selector.is_placeholder:
        return schemas.Remembered(events=[])
    history = await service.inspect_executor.run_task(
        user_key, service.histories.read_history, user_key
    )
    return schemas.Remembered(events=list(history))


@router.delete("/v1/users", status_code=204)
async def erase_history(context: Authenticated, selector: UserInQuery) -> None:
    """Erases the history and logged events of one id. Later runs leave its earlier rows out."""
    service, user_key = context.service, _authorize_history(context.caller, selector)
    await service.erase_executor.run_task(user_key, service.erase_user, user_key)


@router.get("/v1/users/{user:path}", name="remembered")
async def get_account_history(context: Authenticated, user: UserInPath) -> schemas.Remembered:
    """The same as `GET /v1/users?user=`, for an account id that no proxy rewrites in a path."""
    return await get_history(context, schemas.UserSelector(user=user))


@router.delete("/v1/users/{user:path}", name="erase", status_code=204)
async def erase_account_history(context: Authenticated, user: UserInPath) -> None:
    """The same as `DELETE /v1/users?user=`, for an account id that no proxy rewrites in a path."""
    await erase_history(context, schemas.UserSelector(user=user))


@router.post("/v1/tokens", name="token")
async def issue_token(context: Authenticated, ids: schemas.TokenRequest) -> schemas.Token:
    """A short-lived token with which one visitor's browser can call the service directly."""
    context.caller.require_api_key()
    signer = context.service.authenticator.signer
    return schemas.Token(token=signer.issue_token(ids), expires_in=signer.lifetime_seconds)


@router.get("/metrics", name="prometheus", response_class=Response)
def get_metrics(context: Authenticated) -> Response:
    """Prometheus metrics, summed over the workers."""
    context.caller.authorize_metrics()
    return Response(metrics.render_metrics(), media_type=CONTENT_TYPE_LATEST)


@router.get("/healthz", name="health")
async def get_health(request: Request) -> schemas.Health:
    """Succeeds once a release is loaded, even if the history store is down. Needs no key."""
    return schemas.Health(release=request.app.state.service.reloader.suggester.release.name)


async def _get_suggestions(
    context: RequestContext, parameters: schemas.ListRequest
) -> schemas.Answer:
    service, caller = context.service, context.caller
    user_key = caller.resolve_user_key(parameters)
    if parameters.at and not caller.is_trusted and parameters.at > datetime.now(UTC):
        # A visitor must not see a rule before its start date.
        parameters = parameters.model_copy(update={"at": None})
    return await answer_list_request(service, parameters, user_key, user_key or caller.quota_key)


def _parse_events(caller: Caller, body: bytes) -> list[schemas.PostedEvent]:
    try:
        events = schemas.Batch.model_validate_json(body).events
    except ValidationError as error:
        raise RequestValidationError(error.errors(include_input=False)) from None
    return [caller.authorize_event(event) for event in events]


def _authorize_history(caller: Caller, selector: schemas.UserSelector) -> str:
    """Return the user key in `selector`, if `caller` may read and erase its history."""
    caller.authorize_user_key(selector.user_key)
    caller.consume_units(_FULL_HISTORY_UNITS)
    return selector.user_key
