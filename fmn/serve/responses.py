"""Builds the responses that need a user's history."""

import secrets
from collections.abc import Hashable
from datetime import UTC, datetime
from time import perf_counter

from fmn.events.search import HistorySnapshot
from fmn.serve import metrics, schemas
from fmn.serve.service import Service
from fmn.serve.tokens import CLOCK_SKEW_SECONDS

# Within these limits a list takes a few milliseconds, so it may hold the event loop.
_MAX_INLINE_INPUT_LENGTH, _MAX_INLINE_K, _MAX_INLINE_TEXT_COST = 64, 20, 15_000


async def answer_list_request(
    service: Service, parameters: schemas.ListRequest, user_key: str | None, queue_key: Hashable
) -> schemas.Answer:
    """Return the list that `parameters` request from `service`, personalized for `user_key`.

    Most lists are short work, and are built on the event loop. Any other request waits for a
    thread, behind the earlier ones with the same `queue_key`.
    """
    start_time = perf_counter()
    if (
        _is_small_request(service, parameters)
        and (history := await service.circuit_breaker.poll_history(user_key)) is not None
        and (not history or history.text_cost <= _MAX_INLINE_TEXT_COST)
    ):
        return _build_answer(service, parameters, user_key, history, start_time)

    def read_and_answer() -> schemas.Answer:
        history = service.circuit_breaker.read_history(user_key)
        return _build_answer(service, parameters, user_key, history, start_time)

    return await service.suggest_executor.run_task(queue_key, read_and_answer)


def _is_small_request(service: Service, parameters: schemas.ListRequest) -> bool:
    """Return False for a long input or list, and for one that runs a slow part of the network."""
    if isinstance(parameters, schemas.SuggestRequest):
        input_text, runs_encoder, runs_decoder = parameters.q, True, parameters.novel
    else:
        input_text, runs_encoder, runs_decoder = parameters.prefix, not parameters.prefix, False
    return (
        len(input_text) <= _MAX_INLINE_INPUT_LENGTH
        and parameters.k <= _MAX_INLINE_K
        and not runs_decoder
        and not (runs_encoder and _has_pretrained_encoder(service))
    )


def _has_pretrained_encoder(service: Service) -> bool:
    suggesters = service.experiment_router.list_suggesters()
    return any(suggester.artifacts.model.card.settings.pretrained for suggester in suggesters)


def _build_answer(
    service: Service,
    parameters: schemas.ListRequest,
    user_key: str | None,
    history: HistorySnapshot | None,
    start_time: float,
) -> schemas.Answer:
    """`history` is None if the store is unavailable. `start_time` is from `perf_counter`."""
    arm, suggester = service.experiment_router.route_user(user_key)
    if history is None:
        metrics.DEGRADED.inc()
    events = HistorySnapshot() if history is None else history
    request_time = parameters.at or _get_default_request_time(events)
    k, scope, query = parameters.k, parameters.scope, None
    if isinstance(parameters, schemas.SuggestRequest):
        query = parameters.q
        suggestions = suggester.suggest(query, events, request_time, k, parameters.novel, scope)
    else:
        suggestions = suggester.complete(parameters.prefix, events, request_time, k, scope)
    response = schemas.Answer(
        request_id=secrets.token_hex(16),
        release=suggester.release.name,
        arm=arm,
        correction=suggestions.correction,
        suggestions=list(suggestions),
        degraded=history is None,
    )
    # A browser's address bar reports no click, so its lists would only dilute the rates.
    if user_key and arm and not isinstance(parameters, schemas.OpenSearchRequest):
        latency_seconds = perf_counter() - start_time
        service.experiment_router.enqueue_exposure(
            user_key, request_time, events, query, response, latency_seconds
        )
    return response


def build_attention_response(
    service: Service, parameters: schemas.AttentionRequest, user_key: str | None
) -> schemas.Attention:
    """Return the memory slots of `user_key` in `service`, weighted for `parameters.q`."""
    suggester = service.reloader.suggester
    history = service.histories.read_snapshot(user_key) if user_key else HistorySnapshot()
    request_time = parameters.at or _get_default_request_time(history)
    request = suggester.request_builder.build_related(parameters.q, history, request_time)
    slots = [
        schemas.Slot(
            query=feedback.query,
            action=feedback.action,
            kind=feedback.kind.name.lower(),
            signal=feedback.signal,
            time=datetime.fromtimestamp(feedback.timestamp, UTC),
            weight=weight,
        )
        for feedback, weight in zip(
            request.network.memory, request.network.encoding.attention.tolist(), strict=True
        )
    ]
    return schemas.Attention(release=suggester.release.name, slots=slots)


def _get_default_request_time(history: HistorySnapshot) -> datetime:
    """Return now, or the time of an event just posted by a site whose clock is slightly ahead."""
    now = datetime.now(UTC)
    max_timestamp = now.timestamp() + CLOCK_SKEW_SECONDS
    event_times = (event.time for event in reversed(history) if event.timestamp <= max_timestamp)
    return max(now, next(event_times, now))
