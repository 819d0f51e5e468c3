"""Data-parallel training: several processes under torchrun, or a single process."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice

import torch
from torch import distributed, nn

from fmn.console import console
from fmn.errors import UserError


@dataclass(frozen=True)
class DistributedContext:
    """This process's `device`, and its `rank` among `world_size` processes."""

    device: torch.device
    rank: int = 0
    world_size: int = 1

    @property
    def is_main_process(self) -> bool:
        """Whether this is rank 0, the only process that logs, decides and writes."""
        return self.rank == 0

    def broadcast_object[T](self, value: T) -> T:
        """Return the main process's `value` in every process."""
        values = [value]
        if self.world_size > 1:
            distributed.broadcast_object_list(values)
        return values[0]

    def wrap_module(self, module: nn.Module) -> nn.Module:
        """Return `module`, wrapped so that its gradients are averaged over the processes."""
        return nn.parallel.DistributedDataParallel(module) if self.world_size > 1 else module

    def shard_batches[T](self, batches: Iterable[T]) -> Iterator[tuple[T, float]]:
        """Yield `(batch, loss_weight)` for this rank's shard of `batches`.

        Every process must take every step, so a rank with no batch in the last step repeats one
        with `loss_weight=0`.
        """
        batches = iter(batches)
        while step_batches := list(islice(batches, self.world_size)):
            has_batch = self.rank < len(step_batches)
            yield (
                (step_batches[self.rank], self.world_size / len(step_batches))
                if has_batch
                else (step_batches[0], 0.0)
            )


@contextmanager
def init_distributed(device_name: str) -> Iterator[DistributedContext]:
    """Yield this process's context on `device_name`, in torchrun's process group if any."""
    device = choose_device(device_name)
    if not distributed.is_torchelastic_launched():
        yield DistributedContext(device)
        return
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    context = DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    console.quiet = not context.is_main_process
    try:
        yield context
    finally:
        console.quiet = False
        distributed.destroy_process_group()


def choose_device(name: str) -> torch.device:
    """Return this process's device for `name`, the value of `train.device`."""
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("train.device is 'cuda', but PyTorch sees no GPU.")
    if name == "cpu" or not torch.cuda.is_available():
        return torch.device("cpu")
    if (local_rank := int(os.environ.get("LOCAL_RANK", "0"))) >= torch.cuda.device_count():
        raise UserError(
            f"LOCAL_RANK is {local_rank}, but the GPU count is {torch.cuda.device_count()}. "
            "Lower torchrun's --nproc-per-node."
        )
    torch.cuda.set_device(local_rank)
    return torch.device("cuda", local_rank)
