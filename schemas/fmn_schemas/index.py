"""The metadata of a stored vector index."""

from pydantic import BaseModel


class IndexSummary(BaseModel):
    """The type, parameters and measured recall of an index of `size` vectors."""

    kind: str
    factory: str
    """The FAISS factory string."""
    size: int
    depth: int | None
    """The search depth: `nprobe` for IVF, or `efSearch` for HNSW."""
    recall: float
    """Recall@100 against exact search."""
