"""The manifest of a release. It is written last, and contains no query and no user id."""

from datetime import datetime
from typing import Any

from pydantic import BaseModel

from fmn.model.metadata import Training
from fmn_schemas.catalogue import CatalogueSummary
from fmn_schemas.evaluation import Diagnosis, Evaluation
from fmn_schemas.index import IndexSummary
from fmn_schemas.sessions import LogSummary

FORMAT_VERSION = 4
MANIFEST = "manifest.json"


class RankerSummary(BaseModel):
    """The outcome of fitting one ranker."""

    cases: int
    """Replayed requests whose target was among the candidates."""
    learned: bool
    """False where the fixed weights were kept, for too few requests or no gain from fitting."""


class Manifest(BaseModel):
    """A release's inputs, settings, metrics and file checksums."""

    format_version: int = FORMAT_VERSION
    name: str
    created: datetime
    inputs: str
    """A fingerprint of the tables, the model and the settings that it was built from."""
    settings: dict[str, Any]
    log: LogSummary
    catalogue: CatalogueSummary | None = None
    checks: dict[str, list[str]]
    """The validation rules that each table passed."""
    training: Training
    index: IndexSummary
    rankers: dict[str, RankerSummary]
    evaluation: Evaluation
    evaluation_note: str = (
        "Measured with the network and counts from before the validation slice. "
        "This release then took in the later data, so the figures precede that refresh."
    )
    diagnoses: list[Diagnosis]
    checksums: dict[str, str]
    """SHA-256 of every other file of the release."""

    @property
    def is_trained(self) -> bool:
        """False for a catalogue with too thin a log. It then has no held-out artifacts either."""
        return self.training.examples > 0
