"""The HTML report of a run."""

from fmn.publish.report.html import write_report

__all__ = ["write_report"]
