"""Tests that release artifacts have no reference cycles."""

import gc
import weakref

from tests.support.release_builder import open_suggester, write_release


def test_release_artifacts_are_freed_without_the_garbage_collector(tmp_path):
    """The service makes full collections rare, and swaps releases daily."""
    suggester = open_suggester(write_release(tmp_path), tmp_path)
    suggester.suggest("aplle pie")
    suggester.complete("aplle")
    artifacts = suggester.artifacts
    components = [
        artifacts.model,
        artifacts.pool,
        artifacts.term_statistics,
        artifacts.index,
        artifacts.model.tokenizer,
        artifacts.completion_index,
    ]
    references = list(map(weakref.ref, components))
    gc.disable()
    try:
        del suggester, artifacts, components
        assert [reference() for reference in references if reference()] == []
    finally:
        gc.enable()
