"""Tests of how a local Spark session is tuned."""

import pyarrow as pa
import pytest

from fmn_pipelines.spark.session import get_spark_session, warm_up_session


def test_get_spark_session_retunes_the_active_session_for_each_input(spark):
    def get_options(log_bytes):
        session = get_spark_session(log_bytes)
        assert session is spark
        names = "adaptive.enabled", "codegen.wholeStage"
        return [session.conf.get(f"spark.sql.{name}") for name in names]

    assert get_options(2**30) == ["true", "true"]
    assert get_options(2**23) == ["false", "true"]
    assert get_options(0) == ["false", "false"]


def test_warm_up_session_runs_its_jobs(spark):
    context, group = spark.sparkContext, "warm-up"
    context.setJobGroup(group, "")
    warm_up_session(spark)
    context.setLocalProperty("spark.jobGroup.id", None)
    tracker = context.statusTracker()
    statuses = [tracker.getJobInfo(job).status for job in tracker.getJobIdsForGroup(group)]
    assert statuses
    assert "FAILED" not in statuses


def test_workers_import_the_installed_pyspark_instead_of_its_source_archive(spark):
    def report_path(_):
        import pyspark

        yield pa.record_batch({"path": [pyspark.__file__]})

    (row,) = spark.range(1, numPartitions=1).mapInArrow(report_path, "path string").collect()
    assert ".zip" not in row.path


def test_workers_start_with_the_allocators_options(spark):
    def report_options(_):
        import psutil

        yield pa.record_batch({"name": list(psutil.Process().environ())})

    rows = spark.range(1, numPartitions=1).mapInArrow(report_options, "name string").collect()
    assert "MIMALLOC_PURGE_DELAY" in [row.name for row in rows]


@pytest.mark.integration
def test_get_spark_session_uses_utc_without_changing_the_active_session(spark):
    option = "spark.sql.session.timeZone"
    spark.conf.set(option, "Asia/Shanghai")
    try:
        assert get_spark_session(0).conf.get(option) == "UTC"
        assert spark.conf.get(option) == "Asia/Shanghai"
    finally:
        spark.conf.set(option, "UTC")
