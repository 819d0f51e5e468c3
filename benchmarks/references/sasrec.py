"""RecTools' SASRec with queries as items: python sasrec.py LOG.tsv

It runs in a separate virtual environment. The last line gives the seconds of training, and the
median milliseconds of one user's recommendation.
"""

import statistics
import sys
import time
from tempfile import TemporaryDirectory

import pandas as pd
from pytorch_lightning import Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def main(log: str, scratch_directory: str) -> None:
    """Train on `log` and print the timings. Lightning's files go to `scratch_directory`."""
    column_names = {"user_id": "user_id", "query": "item_id", "time": "datetime"}
    rows = pd.read_csv(
        log, sep="\t", usecols=list(column_names), quoting=3, dtype=str, na_filter=False
    )
    rows = rows.rename(columns=column_names)
    rows["datetime"] = pd.to_datetime(rows["datetime"], utc=True).dt.tz_localize(None)
    rows = rows.sort_values(["user_id", "datetime"], kind="stable")
    rows = rows[(rows["item_id"] != rows["item_id"].shift()) & (rows["item_id"] != "")]
    rows = rows[rows.duplicated("item_id", keep=False)].assign(weight=1.0)
    # SASRec reads only a user's last 50 items, so each window of 50 is treated as a user.
    window = rows.groupby("user_id").cumcount(ascending=False) // 50
    dataset = Dataset.construct(rows.assign(user_id=rows["user_id"] + "/" + window.astype(str)))

    def create_trainer() -> Trainer:
        quiet_options = dict.fromkeys(
            ["logger", "enable_checkpointing", "enable_progress_bar"], False
        )
        return Trainer(
            max_epochs=6, accelerator="cpu", default_root_dir=scratch_directory, **quiet_options
        )

    model = SASRecModel(
        n_factors=64, n_blocks=2, session_max_len=50, get_trainer_func=create_trainer
    )
    start = time.perf_counter()
    model.fit(dataset)
    training_seconds, latencies = time.perf_counter() - start, []
    for user in rows["user_id"].value_counts().index[:200] + "/0":
        start = time.perf_counter()
        model.recommend([user], dataset, k=10, filter_viewed=False)
        latencies.append(time.perf_counter() - start)
    print(training_seconds, statistics.median(latencies) * 1000)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary_directory:
        main(sys.argv[1], temporary_directory)
