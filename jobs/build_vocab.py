"""Select the words that get an embedding."""

from functools import partial

from fmn.cli.job import launch_job
from fmn.runner.stage_cache import BUILD_VOCAB
from fmn_pipelines.stages.runner import run_table_job

if __name__ == "__main__":
    launch_job(partial(run_table_job, BUILD_VOCAB), __doc__)
