"""Report missing days: python jobs/check_missing_days.py --day YYYY-MM-DD --out DIR"""

from datetime import timedelta

from fmn.cli.options import OutputDirectoryOption, RequiredDay, build_app, run_app
from fmn.errors import UserError
from fmn.runner.schedule import describe_gaps, find_gaps
from fmn.storage.output_layout import OutputLayout
from fmn_schemas.sessions import LogSummary


def check_missing_days(day: RequiredDay, out: OutputDirectoryOption) -> None:
    """Fail if DAY is the latest day and directly follows a gap, so that each gap fails one run."""
    days = LogSummary.read(OutputLayout.from_location(out).sessions).days
    gaps = find_gaps(days)
    if gaps and day == max(days) and day - timedelta(days=1) not in days:
        raise UserError(describe_gaps(gaps))


if __name__ == "__main__":
    run_app(build_app(job=check_missing_days))
