"""SogouQ 2011: yyyyMMddHHmmss, user, query, rank, click order and URL, with no header."""

from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.csv_parser import CsvDialect
from fmn_pipelines.readers.file_sample import FileSample
from fmn_pipelines.readers.role_detection import TableMapping
from fmn_pipelines.readers.tabular_parser import DelimitedParser
from fmn_pipelines.readers.timestamps import TimestampParser


def matches(sample: FileSample) -> bool:
    """Test whether most lines of `sample` are SogouQ 2011 rows, and there is no header."""
    row_pattern = r"\d{14}\t\w+\t[^\t]*\t\d+\t\d+\t[^\t]*$"
    return sample.matches_most_lines(row_pattern) and sample.lines[0][0].isdigit()


def reading(sample: FileSample, settings: InputSettings) -> DelimitedParser:
    """Create the parser for `settings.timezone`, using GB18030 if `sample` fails to decode."""
    return DelimitedParser(
        timestamp_parser=TimestampParser(settings.timezone),
        encoding="gb18030" if sample.has_wrong_encoding else None,
        dialect=CsvDialect("\t", 6),
        mapping=TableMapping.from_indices(time=0, user=1, query=2, click=5),
    )
