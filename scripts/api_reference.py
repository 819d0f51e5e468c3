"""Describes the Python API in Markdown, from its signatures and docstrings."""

import ast
import inspect
import re
from annotationlib import Format
from collections.abc import Callable, Iterator
from itertools import pairwise

from fmn.api.site import Site
from fmn.explain.explanation import ExplainedSlot, ExplainedSuggestion, Explanation
from fmn.explain.rule_preview import RankChange
from fmn.explain.trend_report import TrendSummary
from fmn.release.stock import StockUpdate
from fmn.suggest.candidates import Suggestion, SuggestionList
from fmn_schemas.evaluation import Evaluation, TaskResult

RESULT_TYPES = (
    SuggestionList,
    Suggestion,
    Evaluation,
    TaskResult,
    Explanation,
    ExplainedSuggestion,
    ExplainedSlot,
    TrendSummary,
    RankChange,
    StockUpdate,
)


def generate_api_lines() -> Iterator[str]:
    """Yield the lines that describe `Site`, each member that has a docstring, and the results."""
    yield from ("", "## Reference")
    yield from _generate_callable_lines("Site", Site)
    for name in vars(Site):
        member = getattr(Site, name)
        if name.startswith("_") or not member.__doc__:
            continue
        if isinstance(member, property):
            yield from ("", f"### Site.{name}", "", _join_lines(member.__doc__))
        else:
            yield from _generate_callable_lines(f"Site.{name}", member)
    yield from ("", "## Results")
    for result_type in RESULT_TYPES:
        yield from _generate_field_lines(result_type)


def _generate_callable_lines(name: str, function: Callable[..., object]) -> Iterator[str]:
    signature = inspect.signature(function, annotation_format=Format.STRING)
    parameters = [value for key, value in signature.parameters.items() if key != "self"]
    signature_text = signature.replace(parameters=parameters).format(
        max_width=100 - len(name), quote_annotation_strings=False
    )
    description, _, arguments = (function.__doc__ or "").partition("\nArgs:\n")
    yield from ("", f"### {name}", "", "```python", name + signature_text, "```")
    for paragraph in description.strip().split("\n\n"):
        yield from ("", _join_lines(paragraph))
    if entries := re.findall(r"^ {4}(\w+): (.*(?:\n {8}.*)*)", arguments, re.MULTILINE):
        yield from ("", "| Parameter | Meaning |", "|---|---|")
        yield from (f"| `{key}` | {_join_lines(meaning)} |" for key, meaning in entries)


def _generate_field_lines(result_type: type) -> Iterator[str]:
    yield from ("", f"### {result_type.__name__}", "", _join_lines(result_type.__doc__ or ""))
    (definition,) = ast.parse(inspect.getsource(result_type)).body
    assert isinstance(definition, ast.ClassDef)
    rows = []
    for statement, next_statement in pairwise([*definition.body, None]):
        if isinstance(statement, ast.AnnAssign):
            has_docstring = isinstance(next_statement, ast.Expr)
            meaning = _join_lines(ast.literal_eval(next_statement.value)) if has_docstring else ""
            type_name = ast.unparse(statement.annotation).replace("|", r"\|")
            rows.append(f"| `{ast.unparse(statement.target)}` | `{type_name}` | {meaning} |")
    if rows:
        yield from ("", "| Field | Type | Meaning |", "|---|---|---|", *rows)


def _join_lines(text: str) -> str:
    return " ".join(text.split())
