"""Stores events and erases users for `Site`, with the service's own validation and logs."""

from collections.abc import Mapping

from pydantic import BaseModel, ValidationError

from fmn.api.directory_settings import read_choices, require_redis_url
from fmn.errors import UserError
from fmn.events.event import Event
from fmn.history import EventHistories
from fmn.serve.api_key import load_api_key
from fmn.serve.event_ingestion import EventIngestor
from fmn.serve.schemas import PostedEvent, UserSelector
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout


class HistoryWriter:
    """Writes to `histories` and to the event log of `output_directory`, within `settings`."""

    def __init__(
        self, output_directory: OutputLayout, histories: EventHistories, settings: Settings
    ) -> None:
        # Without the URL, the writes would go to an SQLite file that no server reads.
        require_redis_url(output_directory, read_choices(output_directory), settings)
        output_directory.create_local_directory()
        # The service's votes have digests of addresses under the same key.
        api_key = load_api_key(settings.serve, output_directory.local_directory)
        self._ingestor = EventIngestor(
            output_directory, histories, settings, api_key.value.encode()
        )

    def record_event(self, fields: Mapping[str, object]) -> Event:
        """Store and return the event that has `fields`. Raise `UserError` if it is refused."""
        event = _validate_fields(PostedEvent, fields)
        if reason := self._ingestor.ingest_events([event]).events[0].dropped:
            raise UserError(f"The event was not stored: {reason}.")
        self._ingestor.vote_recorder.flush_votes()
        return event

    def erase_user(self, ids: Mapping[str, str | None]) -> None:
        """Erase the person whom the only id in `ids` identifies."""
        self._ingestor.erase_user(_validate_fields(UserSelector, ids).user_key)


def _validate_fields[Model: BaseModel](model: type[Model], fields: Mapping[str, object]) -> Model:
    """Return `fields` as `model`. Unlike over HTTP, an unknown field is an error."""
    try:
        return model.model_validate(dict(fields), extra="forbid")
    except ValidationError as error:
        messages = (
            f"{'.'.join(map(str, detail['loc']))}: {detail['msg'].removeprefix('Value error, ')}"
            for detail in error.errors()
        )
        details = "; ".join(message.removeprefix(": ") for message in messages)
        raise UserError(f"Invalid arguments: {details}.") from None
