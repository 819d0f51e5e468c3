"""The `fmn suggest` command."""

import json
from dataclasses import asdict
from typing import Annotated
from uuid import uuid4

import typer

from fmn.cli.options import (
    AnonymousId,
    AsJson,
    Assignments,
    Complete,
    Config,
    Novel,
    OutputDirectoryArgument,
    RequestTime,
    Scope,
    SessionId,
    SuggestionCount,
    User,
)


def print_suggestions(
    output_directory: OutputDirectoryArgument,
    query: Annotated[str, typer.Argument(metavar="QUERY")],
    user: User = None,
    anonymous_id: AnonymousId = None,
    session_id: SessionId = None,
    at: RequestTime = None,
    k: SuggestionCount = 10,
    novel: Novel = False,
    complete: Complete = False,
    scope: Scope = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Show related searches, or completions, from the active release."""
    from fmn.api.site import Site

    site = Site(output_directory, config, assignments or ())
    guest_ids = {"anonymous_id": anonymous_id, "session_id": session_id}
    if complete:
        suggestions = site.complete(query, user, k, at, scope=scope, **guest_ids)
    else:
        suggestions = site.suggest(query, user, k, novel, at, scope=scope, **guest_ids)
    if as_json:
        response = {
            "request_id": uuid4().hex,
            "release": site.suggester.release.name,
            "correction": suggestions.correction,
            "suggestions": list(map(asdict, suggestions)),
        }
        print(json.dumps(response, ensure_ascii=False))
        return
    if suggestions.correction:
        print(f"Did you mean: {suggestions.correction}")
    for suggestion in suggestions:
        category = f"  (in {suggestion.category})" if suggestion.category else ""
        print(f"{suggestion.score:6.4f}  {suggestion.source:<13} {suggestion.text}{category}")
