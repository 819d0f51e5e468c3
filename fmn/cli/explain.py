"""The `fmn explain` command."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from fmn.console import print_table

if TYPE_CHECKING:
    from fmn.explain.explanation import Explanation

_MAX_PRINTED_SLOTS = 10


def explain_suggestions(
    output_directory: OutputDirectoryArgument,
    query: Annotated[str | None, typer.Argument(metavar="QUERY")] = None,
    case: Annotated[Path | None, typer.Option(help="A regression case, in TOML.")] = None,
    why: Annotated[
        list[str] | None, typer.Option(help="Explain this query's rank or absence.")
    ] = None,
    user: User = None,
    anonymous_id: AnonymousId = None,
    session_id: SessionId = None,
    at: RequestTime = None,
    k: SuggestionCount = 10,
    novel: Novel = False,
    complete: Complete = False,
    scope: Scope = None,
    release: Annotated[str | None, typer.Option(help="[default: the active release]")] = None,
    as_json: AsJson = False,
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Show the memory slots read, each suggestion's source, and why another query is missing."""
    from fmn.api.site import Site

    result = Site(output_directory, config, assignments, release).explain_suggestions(
        query,
        user,
        k,
        novel,
        at,
        complete=complete,
        why=why or (),
        case=case,
        scope=scope,
        anonymous_id=anonymous_id,
        session_id=session_id,
    )
    if as_json:
        print(result.model_dump_json(indent=2))
    else:
        _print_explanation(result)
    raise typer.Exit(bool(result.failures))


def _print_explanation(explanation: Explanation) -> None:
    top_slots = sorted(explanation.memory, key=lambda slot: -slot.weight)[:_MAX_PRINTED_SLOTS]
    print_table(
        f"Memory at {explanation.at:%F %T %Z}: "
        f"the {len(top_slots)} most attended of {len(explanation.memory)}",
        ["attention", "feedback", "signal", "action", "query"],
        [
            [f"{slot.weight:.1%}", slot.kind, f"{slot.signal:+.2f}", slot.action, slot.query]
            for slot in top_slots
        ],
    )
    rows = [
        [
            suggestion.text,
            f"{suggestion.score:.2f}",
            suggestion.source,
            ", ".join(dict.fromkeys([*suggestion.found_by, *suggestion.rules])),
        ]
        + ["" if value is None else f"{value:.2f}" for value in suggestion.main_features.values()]
        for suggestion in explanation.suggestions
    ]
    feature_names = list(explanation.suggestions[0].main_features) if rows else []
    columns = ["suggestion", "score", "source", "found by, rules", *feature_names]
    for column, field in (
        ("users in scope", "scope_users"),
        ("recent users", "recent_users"),
        ("category", "category"),
        ("in stock by", "in_stock_by"),
    ):
        if any(values := [getattr(suggestion, field) for suggestion in explanation.suggestions]):
            columns.append(column)
            rows = [[*row, str(value or "")] for row, value in zip(rows, values, strict=True)]
    scope_note = f" in the scope '{explanation.scope}'" if explanation.scope else ""
    print_table(f"Suggestions of release {explanation.release}{scope_note}", columns, rows)
    if explanation.is_dead_end:
        offer = f"'{explanation.broader_query}'" if explanation.broader_query else "none"
        print(f"The query finds nothing in stock. The nearest broader query that does: {offer}.")
    for query, reason in explanation.verdicts.items():
        print(f"{query}: {reason}.")
    for failure in explanation.failures:
        print(f"Failed: {failure}.")
