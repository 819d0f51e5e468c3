"""The AOL log of 2006: one row per click, or one without the click columns if none occurred."""

from fmn_pipelines.readers.file_sample import FileSample
from fmn_pipelines.readers.formats.table import reading

__all__ = ["matches", "reading"]


def matches(sample: FileSample) -> bool:
    """Test whether `sample` starts with the AOL header."""
    return sample.lines[0].lower().split()[:3] == ["anonid", "query", "querytime"]
