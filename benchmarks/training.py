"""Times training against a plain PyTorch version, and measures its memory as the rows grow."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.figures import Figure, measure_command
from fmn.model.metadata import ModelCard, Training
from fmn.settings import Settings
from fmn.storage.output_layout import OutputLayout

PLAIN_TORCH_SCRIPT = Path(__file__).with_name("references") / "plain_torch.py"
# Two passes through the shuffle buffer, after which memory use is stable.
STEP_COUNT = 520


def measure_figures(output_directory: Path, scratch_directory: Path) -> Iterator[Figure]:
    """Report the training throughput of the finished run in `output_directory`.

    Memory is measured too if `scratch_directory` holds the output of `tables.measure_figures`.
    """
    training = Training.read(output_directory / "model")
    example_count = training.curve[-1].step * Settings().train.batch_size
    reference_rate = subprocess.check_output(
        [sys.executable, PLAIN_TORCH_SCRIPT, output_directory / "triples" / "split=train"]
    )
    description = "training, with the time of its validation and last pass counted in"
    yield Figure(description, example_count / training.seconds, float(reference_rate), "examples/s")
    if (scratch_directory / "full" / "triples").is_dir():
        full_mb, tenth_mb = (
            measure_command(
                [sys.executable, "-m", __name__, scratch_directory / size, output_directory]
            ).peak_mb
            for size in ("full", "tenth")
        )
        yield Figure(
            "training's memory at ten times the rows, one vocabulary", full_mb, tenth_mb, "MB"
        )


def _run_first_steps(layout: OutputLayout, vocabulary_run_directory: Path) -> None:
    from fmn.model.tokenizer import WordTokenizer
    from fmn.train.dataset import TripleDataset
    from fmn.train.distributed import DistributedContext, choose_device
    from fmn.train.trainer import Trainer

    card = ModelCard.read(vocabulary_run_directory / "model" / "latest")
    card.settings = card.settings.model_copy(update={"decoder": False})  # the reference has none
    examples = TripleDataset(layout.triples, "train")
    trainer = Trainer(
        card, WordTokenizer(card), examples, Settings(), DistributedContext(choose_device("cpu"))
    )
    list(trainer.train_steps(trainer.iter_batches_from(0), [0.1] * STEP_COUNT))


if __name__ == "__main__":
    _run_first_steps(OutputLayout.from_location(sys.argv[1]), Path(sys.argv[2]))
