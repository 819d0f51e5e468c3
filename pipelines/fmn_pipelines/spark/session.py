"""Creates the Spark session: on loopback when local, and as spark-submit sets it on a cluster."""

import logging
import math
import os
import re
import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from zipfile import ZipFile

from pyspark import SparkConf, SparkContext, SparkFiles
from pyspark.sql import SparkSession
from pyspark.sql.functions import broadcast

from fmn_pipelines.spark.jvm import HUGE_METHOD_LIMIT, start_jvm

# Results depend on these options, so they override the cluster's.
_REQUIRED_OPTIONS = {
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
    "spark.sql.legacy.parquet.nanosAsLong": "true",
    "spark.sql.legacy.timeParserPolicy": "CORRECTED",
    "spark.sql.icu.caseMappings.enabled": "false",
}
_DEFAULT_OPTIONS = {
    "spark.app.name": "fmn",
    "spark.log.level": "ERROR",
    "spark.ui.showConsoleProgress": "false",
    # By default the JVM never JIT-compiles a longer method, and interprets it several times slower.
    HUGE_METHOD_LIMIT: "8000",
    # With a lower limit, Spark measures its Arrow batch again after every row.
    "spark.sql.execution.arrow.maxBytesPerBatch": str(2**31 - 1),
    "spark.sql.execution.arrow.maxRecordsPerBatch": "4096",
    "spark.sql.inMemoryColumnarStorage.compressed": "false",
    "spark.hadoop.parquet.page.verify-checksum.enabled": "true",
    "spark.python.sql.dataFrameDebugging.enabled": "false",
}
SMALL_INPUT_BYTES, _TINY_INPUT_BYTES = 32 * 2**20, 2 * 2**20
_CORE_COUNT = os.cpu_count() or 1
# Each option has an input size, its value below that size, and its value from that size on.
_OPTIONS_BY_SIZE = {
    "spark.sql.shuffle.partitions": (SMALL_INPUT_BYTES, str(_CORE_COUNT), str(4 * _CORE_COUNT)),
    "spark.sql.adaptive.enabled": (SMALL_INPUT_BYTES, "false", "true"),
    "spark.sql.codegen.wholeStage": (_TINY_INPUT_BYTES, "false", "true"),
    "spark.sql.codegen.factoryMode": (_TINY_INPUT_BYTES, "NO_CODEGEN", "FALLBACK"),
}
_WORKER_DAEMON_OPTION, _WORKER_DAEMON = (
    "spark.python.daemon.module",
    "fmn_pipelines.spark.worker_daemon",
)
_LOCAL_OPTIONS = {
    "spark.driver.host": "127.0.0.1",
    "spark.driver.bindAddress": "127.0.0.1",
    "spark.ui.enabled": "false",
    "spark.log.level": "OFF",
    _WORKER_DAEMON_OPTION: _WORKER_DAEMON,
    # A worker's allocators keep what one chunk freed for the next, which avoids its page faults.
    "spark.executorEnv.MIMALLOC_PURGE_DELAY": "10000",  # milliseconds
    "spark.executorEnv.MALLOC_MMAP_THRESHOLD_": str(32 * 2**20),
    "spark.executorEnv.MALLOC_TRIM_THRESHOLD_": str(256 * 2**20),
}
_import_pandas = partial(import_module, "pandas")  # for PySpark's first Arrow operation
_COLUMN_CLASSES = ("functions", "org.apache.spark.sql.functions", "PythonUtils", "PythonSQLUtils")


def get_spark_session(
    log_bytes: float = math.inf,
    import_libraries: Callable[[], object] = _import_pandas,
) -> SparkSession:
    """Return the active Spark session, or create one.

    If `log_bytes` is small, a local session that this module created is tuned for startup and
    planning time instead of throughput. `import_libraries` runs while the JVM starts.
    """
    with ThreadPoolExecutor(1) as executor:
        executor.submit(import_libraries)  # their first use repeats a failed import
        spark = SparkSession.getActiveSession() or _create_session(log_bytes < SMALL_INPUT_BYTES)
    if any(spark.conf.get(name) != value for name, value in _REQUIRED_OPTIONS.items()):
        # The caller's own session, as in a notebook, keeps its options.
        spark = spark.newSession()
        for name, value in _REQUIRED_OPTIONS.items():
            spark.conf.set(name, value)
    conf = spark.sparkContext.getConf()
    if conf.get(_WORKER_DAEMON_OPTION) == _WORKER_DAEMON:
        for name, (min_bytes, small_value, large_value) in _OPTIONS_BY_SIZE.items():
            if not conf.contains(name):
                spark.conf.set(name, small_value if log_bytes < min_bytes else large_value)
    return spark


def _create_session(is_small: bool) -> SparkSession:
    if "PYSPARK_GATEWAY_PORT" not in os.environ:
        start_jvm(is_small)
    SparkContext._ensure_initialized()
    _cache_class_lookups()
    conf = SparkConf()
    is_local = re.fullmatch(r"local(\[.*\])?", conf.get("spark.master", "local")) is not None
    for name, value in (_DEFAULT_OPTIONS | (_LOCAL_OPTIONS if is_local else {})).items():
        conf.setIfMissing(name, value)
    if is_local:
        os.environ["PYSPARK_PYTHON"] = sys.executable
    # PySpark logs each error that it raises, even one that `translate_spark_errors` replaces.
    for name in ("DataFrameQueryContextLogger", "SQLQueryContextLogger"):
        logging.getLogger(name).disabled = True
    spark = SparkSession.builder.config(
        conf=conf.setAll(list(_REQUIRED_OPTIONS.items()))
    ).getOrCreate()
    if is_local:
        threading.Thread(target=warm_up_session, args=[spark], daemon=True).start()
    else:
        _ship_code(spark.sparkContext)
    return spark


def warm_up_session(spark: SparkSession) -> None:
    """Start Python workers and load the executor's classes, while the first query is planned."""
    with suppress(Exception):  # a job that needs them reports the error
        rows = spark.range(1, numPartitions=1).mapInArrow(lambda batches: batches, "id long")
        rows.groupBy("id").count().join(broadcast(spark.range(1)), "id").collect()


class _CachedJavaClass:
    """Looks up each static member of `java_class` once. Py4J asks the JVM at every use."""

    def __init__(self, java_class: object) -> None:
        self._java_class = java_class

    def __getattr__(self, name: str) -> object:
        setattr(self, name, member := getattr(self._java_class, name))
        return member


def _cache_class_lookups() -> None:
    """Resolve `_COLUMN_CLASSES` once. Py4J would search every jar for them in each column call."""
    for name in _COLUMN_CLASSES:
        setattr(SparkContext._jvm, name, _CachedJavaClass(getattr(SparkContext._jvm, name)))


def _ship_code(context: SparkContext) -> None:
    """Send this project's code to the executors, so that they run the driver's version of it."""
    archive = Path(SparkFiles.getRootDirectory()).parent / "fmn-suggest.zip"  # Spark removes it
    with ZipFile(archive, "w") as zip_file:
        for package in ("fmn", "fmn_pipelines", "fmn_schemas"):
            root = Path(import_module(package).__path__[0])
            for file in root.rglob("*.py"):
                zip_file.writestr(str(file.relative_to(root.parent)), file.read_bytes())
    context.addPyFile(archive.as_uri())
