"""Tests of batch sharding and of training under torchrun."""

import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fmn.model.metadata import Training
from fmn.train.distributed import DistributedContext
from tests.support.redis_server import find_free_port
from tests.support.triples_builder import build_ambiguous_triples, write_triples


@given(st.integers(0, 20), st.integers(1, 5))
def test_shard_batches_weights_each_batch_once_and_gives_every_rank_every_step(
    batch_count, world_size
):
    shards = [
        list(DistributedContext("cpu", rank, world_size).shard_batches(range(batch_count)))
        for rank in range(world_size)
    ]
    steps = list(zip(*shards, strict=True))
    assert [batch for step in steps for batch, weight in step if weight] == list(range(batch_count))
    assert all(sum(weight for _, weight in step) == pytest.approx(world_size) for step in steps)


@pytest.mark.integration
def test_two_processes_train_on_uneven_shards(tmp_path):
    """Seven batches an epoch in files of unequal size, and one batch for fine-tuning."""
    write_triples(tmp_path / "triples", "train", build_ambiguous_triples(97), "large")
    write_triples(tmp_path / "triples", "train", build_ambiguous_triples(3), "small")
    write_triples(tmp_path / "triples", "validation", build_ambiguous_triples(12))
    assignments = ["model.dimension=16", "model.ngram_buckets=256", "train.batch_size=16"]
    assignments += ["train.epochs=20", "train.min_steps=1", "train.patience=9", "train.device=cpu"]
    command = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    command += ["--master-addr=127.0.0.1", f"--master-port={find_free_port()}", "-m", "fmn.train"]
    command += [
        f"--parquet={tmp_path / 'triples'}",
        *(f"--set={assignment}" for assignment in assignments),
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo0" if sys.platform == "darwin" else "lo"}

    def run_torchrun():
        process = subprocess.run(
            command, capture_output=True, text=True, env=environment, timeout=300
        )
        assert process.returncode == 0, process.stderr
        return process.stderr

    assert run_torchrun().count("best validation MRR") == 1
    training = Training.read(tmp_path / "model")
    assert (training.processes, training.curve[-1].step, training.best.mrr) == (2, 20 * 4, 1)
    assert "nothing that it depends on has changed" in run_torchrun()
