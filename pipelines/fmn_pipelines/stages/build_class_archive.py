"""Archives the classes that the Spark jobs load, so that later JVMs need not parse them again.

`make install` runs this module. The archive is a JVM class data sharing (CDS) file.
"""

import logging
import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import pyspark
from pyspark import SparkContext

from fmn.errors import UserError
from fmn.logging import configure_logging, log_stage
from fmn.runner import stage_cache
from fmn.runner.fingerprint import compute_fingerprint
from fmn.settings import load_settings
from fmn.simulate import write_log
from fmn.storage.output_layout import OutputLayout
from fmn_pipelines.spark.jvm import get_class_archive_path, start_jvm
from fmn_pipelines.spark.session import get_spark_session
from fmn_pipelines.stages.runner import run_sessionize, run_table_job

logger = logging.getLogger(__name__)

_SEARCH_COUNT = 1000


def build_class_archive(archive: Path) -> None:
    """Write `archive`, unless it was built for these jars and this Java. No JVM may be running."""
    java_directories = Path(sys.executable).parent, Path(os.getenv("JAVA_HOME", ""), "bin"), None
    java_paths = filter(None, (shutil.which("java", path=path) for path in java_directories))
    fingerprint = compute_fingerprint(Path(pyspark.__path__[0], "jars"), *map(Path, java_paths))
    fingerprint_path = archive.with_suffix(".fingerprint")
    if fingerprint_path.exists() and fingerprint_path.read_text() == fingerprint:
        return
    archive.parent.mkdir(parents=True, exist_ok=True)
    with (
        log_stage("Archiving Spark's classes"),
        TemporaryDirectory(dir=archive.parent) as directory,
    ):
        new_archive = Path(directory, archive.name)
        with suppress(UserError):  # a JVM without a base archive refuses to start with this option
            start_jvm(is_small=True, new_class_archive=new_archive)
        if gateway := SparkContext._gateway:
            _run_sample_jobs(Path(directory))
            get_spark_session().stop()
            gateway.proc.communicate()  # the JVM exits when its stdin closes
        if new_archive.exists():
            new_archive.replace(archive)
        else:
            logger.warning("This Java wrote no class archive, so Spark will start more slowly.")
    fingerprint_path.write_text(fingerprint)


def _run_sample_jobs(directory: Path) -> None:
    """Run jobs on a synthetic log in `directory`, to load the classes that real ones need."""
    write_log(log := directory / "log.jsonl", _SEARCH_COUNT)
    settings = load_settings(None, ["memory.url="])  # FMN_MEMORY_URL may name a production Redis
    output_directory = OutputLayout(directory / "out")
    logging.disable(logging.INFO)
    run_sessionize([str(log)], output_directory, settings)
    run_table_job(stage_cache.BUILD_VOCAB, output_directory, settings)
    logging.disable(logging.NOTSET)


if __name__ == "__main__":
    configure_logging()
    build_class_archive(get_class_archive_path())
