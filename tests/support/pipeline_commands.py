"""Commands and table readers for the tests of full pipeline runs."""

import sys
from pathlib import Path

from fmn.storage.parquet import open_dataset
from fmn_schemas.candidates import CANDIDATE_TABLES
from tests.conftest import QUICK_RUN

CHECKOUT = Path(__file__).parents[2]
TABLES = ["sessions", "vocab", *(f"candidates/{table.name}" for table in CANDIDATE_TABLES)]
TABLES += [f"triples/split={split}" for split in ("train", "validation", "test")]


def read_table_rows(output_directory):
    """Return the sorted rows of each table in `output_directory`, as strings."""
    return {
        name: sorted(map(str, open_dataset(output_directory / name).to_table().to_pylist()))
        for name in TABLES
    }


def build_run_command(log, output_directory):
    """Return the `fmn run` command for `log` and `output_directory`, with small test settings."""
    return [
        sys.executable,
        "-m",
        "fmn",
        "run",
        log,
        "--out",
        output_directory,
        *(f"--set={assignment}" for assignment in QUICK_RUN),
    ]
