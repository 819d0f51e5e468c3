"""The retriever that composes queries from the user's own words and the language model's."""

from collections.abc import Iterable

from fmn.release.artifacts import ReleaseArtifacts
from fmn.safety.query_validation import get_rejection_reason
from fmn.suggest.candidates import COMPOSED
from fmn.suggest.request import Request, Task
from fmn.suggest.retrieval.composition.completion import SuffixCompleter
from fmn.suggest.retrieval.composition.decoded import decode_queries
from fmn.suggest.retrieval.composition.reformulation import reformulate_query
from fmn.suggest.retrieval.composition.titles import compose_from_titles
from fmn.suggest.retrieval.prefix import PrefixRetriever
from fmn.text.phrases import join_tokens


class QueryComposer:
    """Proposes reformulations of the current query, and completions of an unseen prefix."""

    name = COMPOSED

    def __init__(self, artifacts: ReleaseArtifacts, prefix_retriever: PrefixRetriever) -> None:
        self._artifacts, self._language_model = artifacts, artifacts.language_model
        self._completer = SuffixCompleter(artifacts, prefix_retriever)

    def recall(self, request: Request) -> Iterable[str]:
        if request.task is Task.COMPLETION and _is_valid(request.prefix.display_text):
            return dict.fromkeys(self._completer.complete_prefix(request))
        if request.task is not Task.RELATED:
            return ()
        topic = request.topic
        proposals = [topic.display_text] if topic.is_corrected else []
        if _is_valid(topic.display_text):
            proposals += map(join_tokens, reformulate_query(topic, self._language_model))
            proposals += map(join_tokens, decode_queries(request, self._artifacts))
            proposals += map(join_tokens, compose_from_titles(request))
        return dict.fromkeys(proposals)


def _is_valid(input_text: str) -> bool:
    """A part of an invalid query could pass validation with half of a phone number or markup."""
    return bool(input_text) and not get_rejection_reason(input_text)
