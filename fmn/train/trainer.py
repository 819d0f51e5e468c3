"""The training loop: schedule, validation, early stopping and checkpoints."""

import io
import logging
import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from copy import deepcopy
from functools import partial
from itertools import count, islice
from pathlib import Path
from statistics import fmean
from typing import Any

import pyarrow as pa
import torch
from torch import Tensor, nn

from fmn.console import create_progress_bar
from fmn.errors import UserError
from fmn.model.decoder_inputs import DecoderVocabulary
from fmn.model.metadata import ModelCard, Validation
from fmn.model.network import Network
from fmn.model.tokenizer import Tokenizer
from fmn.settings import Settings
from fmn.storage.atomic_write import replace_bytes
from fmn.train import losses
from fmn.train.collate import Batch, collate_batch
from fmn.train.dataset import CandidateFrequencies, TripleDataset
from fmn.train.distributed import DistributedContext

logger = logging.getLogger(__name__)

# The validation interval is one epoch, clamped to these step counts.
MIN_VALIDATION_INTERVAL, MAX_VALIDATION_INTERVAL = 25, 2000
VALIDATION_BATCHES, VALIDATION_BATCH_SIZE = 32, 256
FINE_TUNE_RATE_FACTOR = 0.2


def compute_learning_rate_factor(step: int, total_steps: int, warmup: float) -> float:
    """Return the fraction of the peak learning rate to use at `step`.

    It rises linearly over the fraction `warmup` of `total_steps`, then decays linearly to zero.
    """
    warmup_steps = math.ceil(total_steps * warmup)
    if step < warmup_steps:
        return (step + 1) / warmup_steps
    return (total_steps - step) / max(total_steps - warmup_steps, 1)


class Trainer:
    """Trains the network of `card` on `training`, as one process of `distributed_context`."""

    def __init__(
        self,
        card: ModelCard,
        tokenizer: Tokenizer,
        training: TripleDataset,
        settings: Settings,
        distributed_context: DistributedContext,
    ) -> None:
        self.settings, self.seed, self.training = settings.train, settings.seed, training
        self.distributed_context, self.device = distributed_context, distributed_context.device
        self.tokenizer, self.frequencies = tokenizer, CandidateFrequencies(training)
        torch.manual_seed(self.seed)
        self.network = Network(tokenizer.size, card).to(self.device)
        self.decoder_vocabulary = DecoderVocabulary(card.words) if self.network.decoder else None
        self.retrieval_objective = distributed_context.wrap_module(
            losses.RetrievalObjective(self.network, self.settings)
        )
        self.decoder_objective = self.network.decoder and distributed_context.wrap_module(
            losses.DecoderObjective(self.network.decoder)
        )
        self.optimizer = torch.optim.AdamW(self.network.parameters(), fused=True)
        self.scaler = torch.amp.GradScaler(self.device.type, enabled=self.device.type == "cuda")
        self.epoch_steps = self._count_epoch_steps(training)
        self.total_steps = max(self.settings.epochs * self.epoch_steps, self.settings.min_steps)
        self.curve: list[Validation] = []
        self.best_weights = self.copy_weights()

    @property
    def best(self) -> Validation:
        return max(self.curve, key=lambda point: point.mrr)

    def copy_weights(self) -> dict[str, Tensor]:
        """Return a deep copy of the network's state dict."""
        return deepcopy(self.network.state_dict())

    def fit(self, validation: TripleDataset, checkpoint_path: Path) -> None:
        """Train, resuming from `checkpoint_path`, and keep the weights best on `validation`."""
        has_checkpoint = self.distributed_context.is_main_process and checkpoint_path.exists()
        if state := self.distributed_context.broadcast_object(
            has_checkpoint and torch.load(checkpoint_path, "cpu", weights_only=True)
        ):
            self._restore_checkpoint(state)
            logger.info(f"resuming at step {self.curve[-1].step:,}")
        step = self.curve[-1].step if self.curve else 0
        interval = min(max(self.epoch_steps, MIN_VALIDATION_INTERVAL), MAX_VALIDATION_INTERVAL)
        batches = self.iter_batches_from(step)
        with create_progress_bar() as progress_bar:
            task = progress_bar.add_task("  training", total=self.total_steps, completed=step)
            while step < self.total_steps and not self._should_stop_early():
                step_losses = []
                torch.manual_seed(self.seed + step)  # so that a resumed run has the same dropout
                rate_factors = [
                    compute_learning_rate_factor(index, self.total_steps, self.settings.warmup)
                    for index in range(step, min(step + interval, self.total_steps))
                ]
                for loss in self.train_steps(batches, rate_factors):
                    step_losses.append(loss)
                    progress_bar.advance(task)
                step += len(step_losses)
                self._run_validation(validation, step, fmean(step_losses))
                if self.distributed_context.is_main_process:
                    self._save_checkpoint(checkpoint_path)
        self.network.load_state_dict(self.best_weights)

    def fine_tune(self, dataset: TripleDataset) -> None:
        """Train one epoch at a low learning rate on `dataset`, the held-out recent rows."""
        self.frequencies = CandidateFrequencies(dataset)
        total_steps = self._count_epoch_steps(dataset)
        batches = dataset.iter_batches(self.settings.batch_size, [self.seed])
        torch.manual_seed(self.seed)
        rate_factors = [
            FINE_TUNE_RATE_FACTOR * compute_learning_rate_factor(step, total_steps, 0)
            for step in range(total_steps)
        ]
        list(self.train_steps(self.distributed_context.shard_batches(batches), rate_factors))
        self._require_finite(sum(parameter.sum().item() for parameter in self.network.parameters()))

    def train_steps(
        self, weighted_rows: Iterator[tuple[pa.Table, float]], rate_factors: Sequence[float]
    ) -> Iterator[float]:
        """Take a step for each of `rate_factors`, which scale the peak rate, and yield its loss.

        `weighted_rows` has each step's rows and the weight of their loss. A second thread collates
        the next batch. In a single CPU process it also trains the decoder, since two models side
        by side use the cores better than the threads of one small operation do.
        """
        batches = (
            (self._collate_rows(rows, self.decoder_vocabulary), loss_weight)
            for rows, loss_weight in islice(weighted_rows, len(rate_factors))
        )
        is_concurrent = (
            self.decoder_objective is not None
            and self.device.type == "cpu"
            and self.distributed_context.world_size == 1
        )
        with _share_threads(2 if is_concurrent else 1), ThreadPoolExecutor(1) as worker:
            next_batch = worker.submit(next, batches, None)
            for rate_factor in rate_factors:
                weighted_batch = next_batch.result()
                assert weighted_batch
                self.optimizer.zero_grad()
                compute_decoder_loss: Callable[[], float] = partial(
                    self._backpropagate, self.decoder_objective, *weighted_batch
                )
                if is_concurrent:
                    compute_decoder_loss = worker.submit(compute_decoder_loss).result
                next_batch = worker.submit(next, batches, None)
                loss = self._backpropagate(self.retrieval_objective, *weighted_batch)
                loss += compute_decoder_loss()
                self._update_weights(rate_factor)
                yield loss

    def _require_finite(self, value: float) -> None:
        if not math.isfinite(value):
            raise UserError(
                f"Training diverged. Lower train.learning_rate from {self.settings.learning_rate}."
            )

    def _count_epoch_steps(self, dataset: TripleDataset) -> int:
        rows_per_step = self.settings.batch_size * self.distributed_context.world_size
        return math.ceil(dataset.row_count / rows_per_step)

    def iter_batches_from(self, step: int) -> Iterator[tuple[pa.Table, float]]:
        """Return this rank's endless `(rows, loss_weight)` stream, starting at `step`."""
        batch_size = self.settings.batch_size
        first_epoch, skipped_steps = divmod(step, self.epoch_steps)
        batches = (
            weighted_batch
            for epoch in count(first_epoch)
            for weighted_batch in self.distributed_context.shard_batches(
                self.training.iter_batches(batch_size, [self.seed, epoch])
            )
        )
        return islice(batches, skipped_steps, None)

    def _collate_rows(self, rows: pa.Table, vocabulary: DecoderVocabulary | None = None) -> Batch:
        return collate_batch(rows, self.tokenizer, vocabulary, self.frequencies, self.device)

    def _backpropagate(
        self, objective: nn.Module | None, batch: Batch, loss_weight: float
    ) -> float:
        """Add the gradients of `objective` on `batch`, times `loss_weight`. Return the loss."""
        if objective is None:
            return 0.0
        with torch.autocast(self.device.type, enabled=self.scaler.is_enabled()):
            loss = objective(batch)
        self.scaler.scale(loss * loss_weight).backward()
        return float(loss.item())

    def _update_weights(self, rate_factor: float) -> None:
        self.optimizer.param_groups[0]["lr"] = rate_factor * self.settings.learning_rate
        self.scaler.unscale_(self.optimizer)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.settings.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()

    @torch.no_grad()
    def _run_validation(self, dataset: TripleDataset, step: int, loss: float) -> None:
        self._require_finite(loss)
        batches = map(self._collate_rows, dataset.iter_batches(VALIDATION_BATCH_SIZE, [self.seed]))
        ranks = torch.cat(
            [
                losses.compute_ranks(losses.score_batch(self.network, batch).with_memory, batch)
                for batch in islice(batches, VALIDATION_BATCHES)
            ]
        )
        mrr, p_at_1, p_at_5 = (
            values.float().mean().item() for values in (1 / ranks, ranks <= 1, ranks <= 5)
        )
        point = Validation(step=step, loss=loss, mrr=mrr, p_at_1=p_at_1, p_at_5=p_at_5)
        # Broadcast, so that every process makes the same early-stopping decision.
        self.curve.append(self.distributed_context.broadcast_object(point))
        if self.best.step == step:
            self.best_weights = self.copy_weights()
        logger.info(
            f"step {step:,}: loss {loss:.3f}, MRR {mrr:.3f}, Hit@1 {p_at_1:.3f}, Hit@5 {p_at_5:.3f}"
        )

    def _should_stop_early(self) -> bool:
        return bool(self.curve) and self.best not in self.curve[-self.settings.patience :]

    def _save_checkpoint(self, checkpoint_path: Path) -> None:
        state = {
            "network": self.network.state_dict(),
            "optimizer": self.optimizer.state_dict(),
            "scaler": self.scaler.state_dict(),
            "best_weights": self.best_weights,
            "curve": [point.model_dump() for point in self.curve],
        }
        replace_bytes(checkpoint_path, serialize_state(state))

    def _restore_checkpoint(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self.optimizer.load_state_dict(state["optimizer"])
        self.scaler.load_state_dict(state["scaler"])
        self.best_weights = state["best_weights"]
        self.curve = [Validation(**point) for point in state["curve"]]


@contextmanager
def _share_threads(caller_count: int) -> Iterator[None]:
    """Divide torch's intra-operation threads among `caller_count` concurrent callers."""
    thread_count = torch.get_num_threads()
    torch.set_num_threads(max(1, thread_count // caller_count))
    try:
        yield
    finally:
        torch.set_num_threads(thread_count)


def serialize_state(state: dict[str, Any]) -> bytes:
    """Return `state` as bytes. Saving to a file, torch reports a full disk as an assertion."""
    torch.save(state, buffer := io.BytesIO())
    return buffer.getvalue()
