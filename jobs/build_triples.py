"""Write the training examples, with memory and negatives."""

from fmn.cli.job import launch_job
from fmn_pipelines.spark import spark_session
from fmn_pipelines.stages.build_triples import build_triples

if __name__ == "__main__":
    launch_job(lambda folder, settings: build_triples(spark_session(), folder, settings), __doc__)
