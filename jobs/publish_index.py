"""Encode the pool, fit the ranker, measure quality and publish a release. Needs no Spark."""

from fmn.cli.job import launch_job
from fmn.publish import publish_release

if __name__ == "__main__":
    launch_job(publish_release, __doc__, uses_history_store=True)
