"""SogouQ 2008, in GBK: HH:mm:ss, user, [query+with+pluses], rank and click order, and URL."""

from pyspark.sql import Column
from pyspark.sql import functions as F

from fmn.settings.ingestion import InputSettings
from fmn_pipelines.readers.csv_parser import CsvDialect
from fmn_pipelines.readers.file_sample import FileSample
from fmn_pipelines.readers.role_detection import TableMapping
from fmn_pipelines.readers.tabular_parser import DelimitedParser
from fmn_pipelines.readers.timestamps import TimestampParser
from fmn_pipelines.readers.urls import replace_plus_signs


class Sogou2008Parser(DelimitedParser):
    """Parses SogouQ 2008, whose queries are bracketed and use plus signs for spaces."""

    def parse_fields(self, cells: dict[str, Column]) -> dict[str, Column]:
        """Decode the query and locate the clicked URL in `cells`, then convert them to fields."""
        query = replace_plus_signs(F.regexp_replace(cells["query"], r"^\[|\]$", ""))
        # Some copies have a tab between the rank and the click order, which shifts the URL column.
        url = F.element_at("cells", -1)
        click = F.when(cells["click"].rlike(r"^\d+$"), url).otherwise(cells["click"])
        return super().parse_fields(cells | {"query": query, "click": click})


def matches(sample: FileSample) -> bool:
    """Test whether most lines of `sample` are SogouQ 2008 rows."""
    return sample.matches_most_lines(r"\d\d:\d\d:\d\d\t\w+\t\[.*\t\d+[ \t]\d+\t")


def reading(sample: FileSample, settings: InputSettings) -> Sogou2008Parser:
    """Create the parser for `settings.timezone`, using GB18030 if `sample` fails to decode."""
    return Sogou2008Parser(
        timestamp_parser=TimestampParser(settings.timezone),
        encoding="gb18030" if sample.has_wrong_encoding else None,
        dialect=CsvDialect("\t", 6),
        mapping=TableMapping.from_indices(time=0, user=1, query=2, click=4),
    )
