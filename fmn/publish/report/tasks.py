"""The titles and descriptions of the evaluation tasks in the report."""

from typing import NamedTuple

from fmn_schemas.evaluation import (
    COMPLETION,
    DISCOVERY,
    LONG_COMPLETION,
    NEXT,
    RELATED,
    Evaluation,
)


class TaskText(NamedTuple):
    """A task's `title`, and the `description` of its request and target."""

    title: str
    description: str


_TASK_TEXTS = {
    NEXT: TaskText("The empty search box", "Given no input, list the session's next query."),
    RELATED: TaskText("Related searches", "Given a search, list the next one, if it is on topic."),
    DISCOVERY: TaskText(
        "Discovery", "Given a search, list the next one, if it is new to the user."
    ),
    COMPLETION: TaskText("Completion", "Given the first characters of a query, list the query."),
    LONG_COMPLETION: TaskText(
        "Completion of new queries", "Given any prefix of a query that is new to the user, list it."
    ),
}
_VERSION_1_TEXTS = _TASK_TEXTS | {
    NEXT: TaskText("Next query", "Given a search, list the one that the user made next.")
}


def get_task_texts(evaluation: Evaluation) -> dict[str, TaskText]:
    """Return the text of each task, as the version of `evaluation` defined it."""
    return _VERSION_1_TEXTS if evaluation.version == 1 else _TASK_TEXTS
