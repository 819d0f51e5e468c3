"""Count the queries and words that pass the minimum user threshold."""

from functools import partial

from fmn.cli.job import launch_job
from fmn.runner.stage_cache import BUILD_CANDIDATES
from fmn_pipelines.stages.runner import run_table_job

if __name__ == "__main__":
    launch_job(partial(run_table_job, BUILD_CANDIDATES), __doc__)
