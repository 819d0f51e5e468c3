"""Runs in Airflow's environment: prints each task's retry action for the exit codes in argv."""

import json
import os
import sys
from unittest.mock import MagicMock

from fmn_daily import dag

COMMAND = 'exit "$EXIT_CODE"'


def get_retry_action(task_id, exit_code):
    os.environ["EXIT_CODE"] = exit_code
    task = dag.get_task(task_id).prepare_for_execution()
    task.bash_command, task.application_args, task.properties_file = COMMAND, [], None
    try:
        if task_id == "wait_for_logs":
            task.python_callable(["sh", "-c", COMMAND])
        else:
            task.execute({"ti": MagicMock()})
    except Exception as error:
        return task.retry_policy.evaluate(error, 1, task.retries).action.value
    return None


if __name__ == "__main__":
    actions = {
        task_id: [get_retry_action(task_id, exit_code) for exit_code in sys.argv[1:]]
        for task_id in ("wait_for_logs", "sessionize", "publish")
    }
    print(json.dumps(actions))
