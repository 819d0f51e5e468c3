"""Generates synthetic search logs in the native format. docs/simulator.md describes them."""

from fmn.simulate.writer import Language, write_log

__all__ = ["Language", "write_log"]
