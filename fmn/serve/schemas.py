"""The HTTP request and response models, with every limit on a request.

The names of the body models are public: they are the OpenAPI schema names.
"""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    GetPydanticSchema,
    model_validator,
)

from fmn.events.event import (
    MAX_ACTIONS,
    MAX_PROFILE_FIELDS,
    MAX_YEAR,
    MIN_YEAR,
    AwareDatetime,
    CompletionList,
    Event,
    Result,
    ShownSuggestion,
)
from fmn.events.identity import IdSpace, build_user_key, normalize_id, resolve_user_key
from fmn.events.scope import MAX_SCOPE_LENGTH, normalize_scope
from fmn.suggest.candidates import Suggestion

MAX_BODY_BYTES = 1 << 20
MAX_BATCH_EVENTS = 1000
MAX_K = 100
ID_FIELDS = ("user", "anonymous_id", "session_id", "address")
"""The name that each `IdSpace` has in a request, in the same order."""


def _check_year(time: datetime) -> datetime:
    if not MIN_YEAR <= time.year <= MAX_YEAR:
        raise ValueError(f"the year must be from {MIN_YEAR} to {MAX_YEAR}, not {time.year}")
    return time


_BLANK_IS_NONE = BeforeValidator(lambda value: None if value == "" else value)

# A control character separates the parts of a user key, so an id with one could forge a key.
UserId = Annotated[str, Field(min_length=1, max_length=256, pattern=r"^[^\x00-\x1f]+$")]
OptionalId = Annotated[UserId | None, _BLANK_IS_NONE]
QueryText = Annotated[str, Field(max_length=1000)]
Label = Annotated[str, Field(max_length=256)]
BoundedScope = Annotated[
    Annotated[str, Field(max_length=MAX_SCOPE_LENGTH)] | None, AfterValidator(normalize_scope)
]
BoundedDatetime = Annotated[AwareDatetime, AfterValidator(_check_year)]


class UserIds(BaseModel, coerce_numbers_to_str=True):
    """The ids of one visitor. The strongest one that is not a placeholder selects the history."""

    user: OptionalId = Field(None, description="The account id.")
    anonymous_id: OptionalId = Field(None, description="A cookie or device id.")
    session_id: OptionalId = Field(None, description="The id of one visit.")

    @property
    def user_key(self) -> str | None:
        return resolve_user_key(self.user, self.anonymous_id, self.session_id)


class UserSelector(UserIds):
    """Exactly one id, whose history is to be read or erased."""

    address: OptionalId = Field(None, description="For a log that has no other id.")

    @model_validator(mode="after")
    def _require_one_id(self) -> Self:
        if len(self._list_ids()) != 1:
            raise ValueError(f"exactly one of {', '.join(ID_FIELDS)} is required")
        return self

    @property
    def is_placeholder(self) -> bool:
        [(_, raw_id)] = self._list_ids()
        return normalize_id(raw_id) is None

    @property
    def user_key(self) -> str:
        """The id's key. A placeholder has one too, so that data stored under it can be erased."""
        [(space, raw_id)] = self._list_ids()
        return build_user_key(space, normalize_id(raw_id) or raw_id)

    def _list_ids(self) -> list[tuple[IdSpace, str]]:
        fields = zip(IdSpace, ID_FIELDS, strict=True)
        return [(space, raw_id) for space, name in fields if (raw_id := getattr(self, name))]


def _require_any_id(*raw_ids: str | None) -> None:
    if not any(raw_ids):
        raise ValueError("an account id, anonymous_id or session_id is required")


class _HistoryParameters(UserIds):
    at: Annotated[BoundedDatetime | None, _BLANK_IS_NONE] = Field(
        None, description="ISO 8601; now by default. Later events are ignored."
    )


class _ListParameters(_HistoryParameters):
    k: int = Field(10, ge=1, le=MAX_K, description="The maximum number of suggestions.")
    scope: BoundedScope = Field(
        None, description="A storefront, locale or category. By default, the whole site."
    )


class SuggestRequest(_ListParameters):
    """The query parameters of `GET /v1/suggest`."""

    q: QueryText = Field(description="The query that was just searched for.")
    novel: bool = Field(False, description="Return only queries that are new to this user.")


class CompleteRequest(_ListParameters):
    """The query parameters of `GET /v1/complete`."""

    prefix: QueryText = Field("", description="If empty, recent and trending queries are returned.")


class OpenSearchRequest(_ListParameters):
    """The query parameters of `GET /v1/opensearch`."""

    q: QueryText = Field("", description="What has been typed so far.")

    @property
    def prefix(self) -> str:
        return self.q


type ListRequest = SuggestRequest | CompleteRequest | OpenSearchRequest


class AttentionRequest(_HistoryParameters):
    """The query parameters of `GET /v1/attention`."""

    q: QueryText = Field("", description="The query for which attention is computed.")


class _NullTolerantModel(BaseModel):
    @model_validator(mode="before")
    @classmethod
    def _drop_null_fields(cls, fields: Any) -> Any:
        if isinstance(fields, dict):
            return {name: value for name, value in fields.items() if value is not None}
        return fields


class PostedResult(Result, _NullTolerantModel):
    """A displayed search result, and the user's interaction with it."""

    id: str | None = Field(None, max_length=8192)
    title: str | None = Field(None, max_length=2000)
    dwell_s: float | None = Field(None, ge=0, allow_inf_nan=False)
    category: Label | None = None


class PostedSuggestion(ShownSuggestion, _NullTolerantModel):
    """A displayed suggestion, and whether the user clicked it."""

    text: QueryText


class PostedCompletions(CompletionList, _NullTolerantModel):
    """The last list of completions that was visible before the search, in display order."""

    prefix: QueryText = ""
    request_id: Label | None = None
    shown: tuple[PostedSuggestion, ...] = Field((), max_length=MAX_K)


class PostedEvent(Event, _NullTolerantModel):
    """One search. The same user, time and query again update it.

    At least one of `user`, `anonymous_id` and `session_id` is required.
    """

    user: Annotated[str, Field(max_length=256, pattern=r"^[^\x00-\x1f]*$")] = Field(
        "", examples=["u1"]
    )
    anonymous_id: OptionalId = None
    session_id: OptionalId = None
    address: OptionalId = None
    time: BoundedDatetime = Field(default_factory=lambda: datetime.now(UTC))
    query: QueryText = Field(examples=["apple"])
    request_id: Label | None = None
    scope: BoundedScope = None
    results: tuple[PostedResult, ...] = Field((), max_length=MAX_ACTIONS)
    result_count: int | None = Field(None, ge=0, lt=1 << 53)
    suggestions: tuple[PostedSuggestion, ...] = Field((), max_length=MAX_ACTIONS)
    completions: PostedCompletions | None = None
    profile: dict[Label, Label] = Field(default_factory=dict, max_length=MAX_PROFILE_FIELDS)

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        _require_any_id(self.user, self.anonymous_id, self.session_id)
        return self


class Batch(BaseModel):
    """The request body of `POST /v1/events`."""

    events: list[PostedEvent] = Field(max_length=MAX_BATCH_EVENTS)


class EventReceipt(BaseModel):
    """The outcome of one posted event."""

    time: datetime = Field(description="The event's time. Post it again to update the event.")
    dropped: str | None = Field(description="Why the event was neither stored nor logged.")


class Receipt(BaseModel):
    """The response to `POST /v1/events`: the counts of stored and dropped events."""

    stored: int
    dropped: int
    events: list[EventReceipt] = Field(description="One for each event posted, in order.")


class Suggested(BaseModel):
    """One suggestion, with its score and the source of the candidate."""

    text: str
    score: float = Field(description="The probability that it is the user's next search.")
    source: str
    highlights: list[tuple[int, int]] = Field(
        description="`[start, end)` offsets, in code points, of the parts that match the input."
    )
    category: str | None = Field(description="The category in which it is most clicked, if known.")


@dataclass(slots=True)
class Answer:
    """The response to `GET /v1/suggest` and `GET /v1/complete`, best suggestion first."""

    request_id: str
    release: str
    arm: Annotated[str | None, Field(description="The user's arm, if an experiment is running.")]
    correction: Annotated[
        str | None, Field(description="The query that was probably meant, if any.")
    ]
    suggestions: Annotated[
        list[Suggestion], GetPydanticSchema(lambda _, handler: handler(list[Suggested]))
    ]
    degraded: Annotated[
        bool,
        Field(description="The history store was unavailable, so the list is not personalized."),
    ]


class Slot(BaseModel):
    """One feedback item in the network's memory."""

    query: str
    action: str
    kind: str
    signal: float = Field(description="Above 0 if the action was taken, below if it was ignored.")
    time: datetime
    weight: float = Field(description="The fraction of the network's attention.")


class Attention(BaseModel):
    """The response to `GET /v1/attention`."""

    release: str
    slots: list[Slot]


class Remembered(BaseModel):
    """The response to `GET /v1/users`: the events in one id's history."""

    events: list[Event] = Field(description="Oldest first.")


class TokenRequest(UserIds):
    """The ids that a token is bound to. One of the first three is required."""

    address: OptionalId = Field(None, description="The visitor's address, stored with each event.")

    @model_validator(mode="after")
    def _check_ids(self) -> Self:
        _require_any_id(self.user, self.anonymous_id, self.session_id)
        return self


class Token(BaseModel):
    """The response to `POST /v1/tokens`."""

    token: str
    expires_in: int = Field(description="The lifetime in seconds.")


class Health(BaseModel):
    """The response to `GET /healthz`."""

    release: str
