"""The log formats, in detection order.

Each is a module with two hooks, which take a `FileSample` and the `InputSettings`:

    matches(sample) -> bool                  tests whether the sampled file has this format
    reading(sample, settings) -> LogParser   creates the parser for that file
"""

from fmn_pipelines.readers.formats import (
    access_log,
    aol,
    events,
    ga4,
    sogou_2008,
    sogou_2011,
    table,
    ubi,
)

LOG_FORMATS = {
    module.__name__.rpartition(".")[2].replace("_", "-"): module
    for module in (events, ubi, ga4, access_log, sogou_2008, sogou_2011, aol, table)
}
