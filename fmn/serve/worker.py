"""Prepares a process for serving. It must run before NumPy and PyArrow are imported."""

import os
import sys
from importlib.abc import MetaPathFinder

from starlette.types import ASGIApp


class _PandasImportBlocker(MetaPathFinder):
    def find_spec(self, fullname: str, path: object, target: object = None) -> None:
        if fullname == "pandas":
            raise ModuleNotFoundError(name=fullname)


def limit_libraries() -> None:
    """Keep NumPy from starting threads, and PyArrow from loading pandas."""
    # A request's matrices are tiny, and BLAS threads would spin for longer than the computation.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    import pyarrow as pa

    # At its first conversion PyArrow imports pandas if it can, which takes 30 MB to no purpose.
    sys.meta_path.insert(0, finder := _PandasImportBlocker())
    try:
        pa.scalar(0)
    finally:
        sys.meta_path.remove(finder)


def create_worker_app() -> ASGIApp:
    """Return the application of one of several worker processes."""
    limit_libraries()
    from fmn.serve.server import create_child_app

    return create_child_app()
