"""Starts the JVM of a local Spark session, tuned for startup time or for throughput."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError

from fmn.errors import UserError

HUGE_METHOD_LIMIT = "spark.sql.codegen.hugeMethodLimit"
_COMMON_FLAGS = (
    "-XX:+UseParallelGC",
    "-XX:-DontCompileHugeMethods",
    "-XX:MetaspaceSize=256m",  # or loading classes would cause full collections
    *(["-XX:+UseTransparentHugePages"] if sys.platform == "linux" else []),  # fewer page faults
    "-Xlog:disable",  # the JVM would print its warnings among a command's results
    "-Darrow.enable_unsafe_memory_access=true",  # Spark has checked the bounds already
    "-Darrow.enable_null_check_for_get=false",
)
# On a small log, the optimizing compiler (C2) costs more time than it saves, and verifying the
# bytecode of Spark's own classes takes seconds.
_STARTUP_FLAGS = (
    "-XX:TieredStopAtLevel=1",
    "-XX:+UnlockDiagnosticVMOptions",
    "-XX:-BytecodeVerificationRemote",
)
# On a large log, high thresholds restrict C2 to the code that runs for each row.
_THROUGHPUT_FLAGS = (
    "-XX:Tier4InvocationThreshold=60000",
    "-XX:Tier4MinInvocationThreshold=8000",
    "-XX:Tier4CompileThreshold=150000",
    "-XX:Tier4BackEdgeThreshold=400000",
)
_GIB = 2**30


def get_class_archive_path() -> Path:
    """Return the file in which this Python environment may have Spark's classes, already parsed."""
    return Path(sys.prefix, "share", "fmn", "spark-classes.jsa")


def start_jvm(is_small: bool, new_class_archive: Path | None = None) -> None:
    """Start the JVM as spark-submit would, by default with a third of the memory as its heap.

    `is_small` tunes it for startup time. With `new_class_archive`, it writes the classes that it
    has loaded to that file when it exits.
    """
    memory_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    heap_size = os.environ.get("SPARK_DRIVER_MEMORY", f"{max(1, memory_bytes // 3 // _GIB)}g")
    flags = [*_COMMON_FLAGS, *(_STARTUP_FLAGS if is_small else _THROUGHPUT_FLAGS)]
    if new_class_archive:
        flags.append(_quote_flag(f"-XX:ArchiveClassesAtExit={new_class_archive}"))
    elif (archive := get_class_archive_path()).exists():
        # The JVM ignores an archive of another Java version, or of other jars.
        flags.append(_quote_flag(f"-XX:SharedArchiveFile={archive}"))
    conf = SparkConf(loadDefaults=False).set("spark.driver.memory", heap_size)
    conf.set("spark.driver.defaultJavaOptions", " ".join(flags)).set(HUGE_METHOD_LIMIT, "65535")
    # `make` symlinks `java` beside the interpreter if the system's JDK is missing or too old.
    if (java := Path(sys.executable).with_name("java")).exists():
        os.environ["JAVA_HOME"] = str(java.resolve().parents[1])
    os.environ.setdefault("SPARK_LOCAL_IP", "127.0.0.1")
    with tempfile.TemporaryFile() as stderr_file:
        try:
            with _redirect_stderr(stderr_file.fileno()):
                SparkContext._ensure_initialized(conf=conf)
        except PySparkRuntimeError:
            stderr_file.seek(0)
            stderr_text = stderr_file.read(500).decode(errors="replace").strip()
            raise UserError(
                f"Spark did not start. It needs Java 17 or newer. {stderr_text}"
            ) from None


def _quote_flag(flag: str) -> str:
    """Quote `flag` for Spark's launcher, which splits options as a shell does."""
    return '"' + flag.replace("\\", "\\\\").replace('"', '\\"') + '"'


@contextmanager
def _redirect_stderr(descriptor: int) -> Iterator[None]:
    """Redirect stderr to `descriptor`. A child process started in the block keeps it there."""
    original_descriptor = os.dup(2)
    os.dup2(descriptor, 2)
    try:
        yield
    finally:
        os.dup2(original_descriptor, 2)
        os.close(original_descriptor)
