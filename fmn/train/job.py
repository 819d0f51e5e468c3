"""The training stage: reads the triples table and writes the model directory."""

import logging
import shutil
import time
from datetime import datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from fmn.errors import UserError
from fmn.model.export import export_network
from fmn.model.metadata import TRAINING_FILE, WEIGHTS_FILE, ModelCard, Training
from fmn.model.tokenizer import open_tokenizer
from fmn.model.vocabulary import read_segmenter, read_words
from fmn.model.weights import to_stored_keys
from fmn.runner import stage_cache
from fmn.runner.fingerprint import compute_code_fingerprint, compute_fingerprint
from fmn.runner.lock import lock_output_directory
from fmn.settings import Settings
from fmn.settings.training import TripleSettings
from fmn.storage.atomic_write import require_replaceable, stage_locally
from fmn.storage.filesystem import StoragePath
from fmn.storage.output_layout import OutputLayout
from fmn.train.dataset import TripleDataset
from fmn.train.distributed import DistributedContext, choose_device, init_distributed
from fmn.train.trainer import Trainer, serialize_state
from fmn.train.warm_start import WarmStart, assign_stable_word_ids
from fmn_schemas.candidates import HELD_OUT, LATEST
from fmn_schemas.sessions import LOG_SUMMARY, LogSummary
from fmn_schemas.triples import TEST, TRAIN, TRIPLE_SETTINGS, VALIDATION

logger = logging.getLogger(__name__)

CHECKPOINT_SUFFIX = ".fmn.pt"


def run_training_stage(triples: StoragePath, settings: Settings) -> None:
    """Train on `triples` with `settings` unless the stage is cached, alone or under torchrun."""
    stage_cache.require_table(triples, "triples")
    output_directory = OutputLayout(triples.parent)
    with init_distributed(settings.train.device) as distributed_context:
        if distributed_context.is_main_process:
            with lock_output_directory(output_directory):
                distributed_context.broadcast_object(
                    stage_cache.TRAIN.is_up_to_date(output_directory, settings, triples)
                )
                stage_cache.TRAIN.run_if_stale(
                    output_directory,
                    settings,
                    lambda: train_network(triples, settings, distributed_context),
                    triples,
                )
        elif not distributed_context.broadcast_object(False):
            train_network(triples, settings, distributed_context)


def train_network(
    triples: StoragePath, settings: Settings, distributed_context: DistributedContext | None = None
) -> Training:
    """Train on `triples` with `settings`, and write the model directory next to it.

    `distributed_context` defaults to a single process. Returns the training summary.
    """
    start_time, output_directory = time.monotonic(), OutputLayout(triples.parent)
    require_replaceable(output_directory.model, TRAINING_FILE)
    distributed_context = distributed_context or DistributedContext(
        choose_device(settings.train.device)
    )
    training, validation = _open_datasets(triples)
    log_summary = LogSummary.read(triples) if (triples / LOG_SUMMARY).exists() else None
    card, warm_start = _build_model_card(triples, output_directory, settings), None
    if settings.train.warm_start:
        warm_start = (
            WarmStart.find_compatible(output_directory.model, card, log_summary.validation_from)
            if log_summary
            else None
        )
        logger.info(
            "warm-starting from the previous model"
            if warm_start
            else "no compatible model for a warm start"
        )
    if warm_start:
        card.words = assign_stable_word_ids(warm_start.card.words, card.words)

    with TemporaryDirectory() as temporary_directory:
        backbone_directory = Path(temporary_directory)
        if settings.model.pretrained:
            from fmn.train.backbone import export_backbone

            export_backbone(settings.model.pretrained, backbone_directory)
        trainer = Trainer(
            card, open_tokenizer(card, backbone_directory), training, settings, distributed_context
        )
        if warm_start:
            warm_start.load_into(trainer.network, card.words)
        # A checkpoint is valid only for the same code, rows, settings and number of processes.
        fingerprint = compute_fingerprint(
            compute_code_fingerprint(),
            card,
            triples,
            settings.train,
            settings.seed,
            distributed_context.world_size,
        )
        trainer.fit(validation, output_directory.checkpoints / f"{fingerprint}{CHECKPOINT_SUFFIX}")

        def write_snapshot(snapshot_directory: Path, learned_until: datetime | None) -> None:
            snapshot_card = card.model_copy(update={"learned_until": learned_until})
            export_network(trainer.network, trainer.tokenizer, snapshot_card, snapshot_directory)
            weights = to_stored_keys(trainer.network.cpu().state_dict())
            (snapshot_directory / WEIGHTS_FILE).write_bytes(serialize_state(weights))
            shutil.copytree(
                backbone_directory,
                snapshot_directory,
                copy_function=shutil.copyfile,
                dirs_exist_ok=True,
            )

        held_out_weights = trainer.copy_weights()
        trainer.fine_tune(TripleDataset(triples, VALIDATION, TEST))
        summary = Training(
            examples=training.row_count,
            device=distributed_context.device.type,
            processes=distributed_context.world_size,
            warm_start=warm_start is not None,
            seconds=time.monotonic() - start_time,
            curve=trainer.curve,
            best=trainer.best,
        )
        if distributed_context.is_main_process:
            with stage_locally(output_directory.model) as model_directory:
                write_snapshot(
                    model_directory / LATEST, log_summary.last_time if log_summary else None
                )
                trainer.network.load_state_dict(held_out_weights)
                write_snapshot(
                    model_directory / HELD_OUT,
                    log_summary.validation_from - timedelta.resolution if log_summary else None,
                )
                (model_directory / TRAINING_FILE).write_text(summary.model_dump_json(indent=2))
            for checkpoint in list(output_directory.checkpoints.glob(f"*{CHECKPOINT_SUFFIX}")):
                checkpoint.unlink()
    logger.info(f"best validation MRR {summary.best.mrr:.3f}, at step {summary.best.step:,}")
    return summary


def _open_datasets(triples: StoragePath) -> tuple[TripleDataset, TripleDataset]:
    training, validation = TripleDataset(triples, TRAIN), TripleDataset(triples, VALIDATION)
    if not training.row_count:
        raise UserError(f"Too little data to learn from: {triples} has no rows in split={TRAIN}.")
    if not validation.row_count:
        logger.info(
            "the validation slice has no examples, so metrics are computed on training rows"
        )
    return training, validation if validation.row_count else training


def _build_model_card(
    triples: StoragePath, output_directory: OutputLayout, settings: Settings
) -> ModelCard:
    triple_settings = settings.triples
    if (settings_path := triples / TRIPLE_SETTINGS).exists():
        triple_settings = TripleSettings.model_validate_json(settings_path.read_bytes())
    # User-supplied triples have no vocabulary table, and a model with n-grams needs none.
    has_vocabulary = output_directory.vocab.is_dir() or not settings.model.ngram_buckets
    dictionary = read_segmenter(output_directory.vocab).dictionary if has_vocabulary else ""
    return ModelCard(
        settings=settings.model,
        triples=triple_settings,
        words=read_words(output_directory.vocab) if has_vocabulary else [],
        dictionary=dictionary,
    )
