"""A minimal Spark sessionization: python bare_spark.py LOG.tsv OUTPUT_DIRECTORY"""

import os
import sys

from pyspark.sql import SparkSession, Window
from pyspark.sql import functions as F

if __name__ == "__main__":
    log, output_directory = sys.argv[1:]
    options = {
        "spark.driver.memory": "6g",
        "spark.driver.host": "127.0.0.1",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.log.level": "ERROR",
        "spark.sql.shuffle.partitions": 4 * (os.cpu_count() or 1),
    }
    spark = SparkSession.builder.config(map=options).getOrCreate()
    schema = "user string, query string, time timestamp, rank int, url string"
    rows = spark.read.csv(log, schema, sep="\t", quote="", header=True)
    by_user = Window.partitionBy("user").orderBy("time")
    gap_seconds = F.unix_seconds("time") - F.unix_seconds(F.lag("time").over(by_user))
    session = F.sum(F.when(gap_seconds > 1800, 1).otherwise(0)).over(by_user)
    rows.withColumns({"query": F.lower("query"), "session": session}).write.parquet(
        output_directory, "overwrite"
    )
