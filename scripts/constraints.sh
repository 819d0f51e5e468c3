#!/bin/sh
# Rewrites constraints.txt and Airflow's requirements with the newest versions that resolve.
set -eu
scratch_directory=$(mktemp -d)
trap 'rm -rf "$scratch_directory"' EXIT

# Usage: pin_versions FILE REQUIREMENT... Keeps the file's comment lines.
pin_versions() {
    file=$1
    shift
    .venv/bin/python -m venv --clear "$scratch_directory/venv"
    sh scripts/pip_install.sh "$scratch_directory/venv" "$@"
    "$scratch_directory/venv/bin/python" -m pip freeze --exclude-editable >"$scratch_directory/frozen"
    grep '^#' "$file" >"$scratch_directory/comments"
    # A local version, such as +cpu, names a build that other machines may not have.
    sed 's/+[a-z0-9.]*$//' "$scratch_directory/comments" "$scratch_directory/frozen" >"$file"
}

pin_versions constraints.txt -e ".[dev]"
pin_versions airflow_dags/requirements.txt apache-airflow apache-airflow-providers-apache-spark
