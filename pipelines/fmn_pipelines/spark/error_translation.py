"""Translates the failure of a Spark job into an error that the user can act on."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import unquote

from py4j.protocol import Py4JJavaError
from pyspark.errors import PySparkException

from fmn.errors import ResourceUnavailableError, UserError


@contextmanager
def translate_spark_errors() -> Iterator[None]:
    """Raise `UserError` or `ResourceUnavailableError` for a Spark error with a known cause.

    Some input errors, such as corruption after a file's sampled prefix, surface only inside a task.
    """
    try:
        yield
    except (PySparkException, Py4JJavaError) as error:
        error_text = str(error)
        if match := re.search(r"UserError: (.*)", error_text):
            raise UserError(match[1]) from None
        if match := re.search(
            "No space left on device|Disk quota exceeded|File too large", error_text
        ):
            message = f"Spark cannot write: {match[0]}. Free some space, and run again."
            raise ResourceUnavailableError(message) from None
        if match := re.search(r"FAILED_READ_FILE.*? file (?:file://)?(\S+?)\.?\s", error_text):
            raise UserError(
                f"Cannot read {unquote(match[1])}: the file is truncated or corrupt."
            ) from None
        if match := re.search(
            r'No FileSystem for scheme "\w+"|Class \S+FileSystem not found', error_text
        ):
            raise UserError(f"Spark lacks a connector: {match[0]}. See docs/cluster.md.") from None
        raise
