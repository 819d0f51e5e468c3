#!/bin/sh
# Usage: airflow.sh [ARGUMENT...]. Runs `airflow` from a separate environment, in .airflow, with
# Spark in local mode. With no argument, starts Airflow on http://127.0.0.1:8081.
set -eu
cd "$(dirname "$0")/.."
venv=$PWD/.airflow/venv

checksum=$({ pwd -P; cat .python-version airflow_dags/requirements.txt; } | cksum)
if [ "$(cat "$venv/installed" 2>/dev/null)" != "$checksum" ]; then
    echo "Installing Airflow into .airflow, which takes a minute or two" >&2
    .venv/bin/python -m venv --clear "$venv"
    sh scripts/pip_install.sh "$venv" -r airflow_dags/requirements.txt
    echo "$checksum" >"$venv/installed"
fi

# Tasks find our Python, Java and spark-submit first.
export PATH="$PWD/.venv/bin:$venv/bin:$PATH" PYSPARK_PYTHON="$PWD/.venv/bin/python"
[ ! -e .venv/bin/java ] || unset JAVA_HOME
# spark-submit cannot find this by itself if the path contains a space.
SPARK_HOME=$(.venv/bin/python .venv/bin/find_spark_home.py)
export SPARK_HOME SPARK_LOCAL_IP=127.0.0.1 SPARK_DRIVER_MEMORY="${SPARK_DRIVER_MEMORY:-4g}"

local_spark='{"conn_type": "spark", "host": "local[*]"}'
export AIRFLOW_CONN_SPARK_DEFAULT="${AIRFLOW_CONN_SPARK_DEFAULT:-$local_spark}"
export AIRFLOW_HOME="${AIRFLOW_HOME:-$PWD/.airflow}"
export AIRFLOW_VAR_FMN_LOGS="${LOGS:-$PWD/logs/{day\}}" AIRFLOW_VAR_FMN_OUT="${OUT:-$PWD/out}"
# Under the scheduler, a task's bash reads ~/.bashrc, which may put another Python first on PATH.
export AIRFLOW_VAR_FMN_PYTHON="$PYSPARK_PYTHON"
export AIRFLOW_VAR_FMN_CONFIG="${CONFIG:-}" AIRFLOW_VAR_FMN_CATALOGUE="${CATALOGUE:-}"
export AIRFLOW__CORE__DAGS_FOLDER="$PWD/airflow_dags" AIRFLOW__CORE__LOAD_EXAMPLES=false
export AIRFLOW__CORE__DAGS_ARE_PAUSED_AT_CREATION=false AIRFLOW__CORE__PARALLELISM=2
export AIRFLOW__API__HOST=127.0.0.1 AIRFLOW__API__PORT="${PORT:-8081}"
export AIRFLOW__API__BASE_URL="http://127.0.0.1:$AIRFLOW__API__PORT"

[ -f "$AIRFLOW_HOME/airflow.db" ] || airflow db migrate >&2
[ $# -eq 0 ] || exec airflow "$@"

# `airflow standalone` would also serve task logs on every network interface.
airflow scheduler --skip-serve-logs &
scheduler=$!
airflow dag-processor &
processor=$!
airflow api-server &
trap 'kill $scheduler $processor $! 2>/dev/null' EXIT
trap exit INT TERM
echo "Airflow is starting on $AIRFLOW__API__BASE_URL. The password is in $AIRFLOW_HOME." >&2
wait
