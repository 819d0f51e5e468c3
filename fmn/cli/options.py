"""The options that commands and jobs share, and their error reporting."""

import logging
import sys
from collections.abc import Callable
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from fmn.errors import FmnError, ResourceUnavailableError, UserError
from fmn.logging import configure_logging
from fmn.version import __version__

logger = logging.getLogger(__name__)


def parse_time(raw_value: str) -> datetime:
    """Parse the ISO 8601 `raw_value`, as UTC unless it has a time zone."""
    from fmn.events.event import ensure_timezone

    return ensure_timezone(datetime.fromisoformat(raw_value))


def _parse_day(raw_value: str) -> date:
    try:
        return date.fromisoformat(raw_value)
    except ValueError:
        raise typer.BadParameter(f"write it as YYYY-MM-DD, not '{raw_value}'.") from None


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(__version__)
        raise typer.Exit


Config = Annotated[Path | None, typer.Option("--config", help="A TOML file of settings.")]
Assignments = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="SECTION.KEY=VALUE", help="One setting. May be repeated."),
]
Preset = Annotated[
    str | None, typer.Option(help="'classic' selects the original method, and 'default' reverts.")
]
OutputDirectoryOption = Annotated[
    str, typer.Option("--out", metavar="DIR", help="The output directory, or its URI.")
]
Day = Annotated[
    date | None,
    typer.Option(
        parser=_parse_day,
        metavar="YYYY-MM-DD",
        help="The date of LOG. Adds that day to those in the output directory.",
    ),
]
RequiredDay = Annotated[
    date, typer.Option(parser=_parse_day, metavar="YYYY-MM-DD", help="The day of the logs.")
]
OutputDirectoryArgument = Annotated[
    str, typer.Argument(metavar="DIR", help="The output directory of `fmn run`.")
]
Logs = Annotated[list[str], typer.Argument(metavar="LOG...", help="Files, directories or globs.")]
User = Annotated[str | None, typer.Option(help="Use this account's history.")]
AnonymousId = Annotated[str | None, typer.Option(help="Use this cookie's or device's history.")]
SessionId = Annotated[str | None, typer.Option(help="Use this session's history.")]
_build_time_option = partial(typer.Option, parser=parse_time, metavar="TIME")
RequestTime = Annotated[
    datetime | None,
    _build_time_option(
        help="The request time. [default: the log's end, or the user's last search if later]"
    ),
]
SuggestionCount = Annotated[
    int, typer.Option("--k", "-k", min=1, max=1000, help="Maximum number of suggestions.")
]
Scope = Annotated[
    str | None, typer.Option(help="A storefront, locale or category. [default: the whole site]")
]
Novel = Annotated[bool, typer.Option("--novel", help="Exclude queries in the user's history.")]
Complete = Annotated[bool, typer.Option("--complete", help="Treat QUERY as a prefix to complete.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Version = Annotated[
    bool, typer.Option("--version", callback=_print_version, help="Print the version.")
]

_EXTRA_OF_MODULE = {
    "transformers": "pretrained",
    "tokenizers": "pretrained-serve",
    **dict.fromkeys(["pyspark", "great_expectations", "pandas", "python_calamine"], "spark"),
    **dict.fromkeys(["torch", "onnx"], "train"),
    **dict.fromkeys(["altair", "jinja2", "threadpoolctl", "vl_convert"], "publish"),
    **dict.fromkeys(["faiss", "onnxruntime", "pypinyin", "rapidfuzz", "redis"], "suggest"),
    **dict.fromkeys(["fastapi", "fastapi_offline", "uvicorn", "prometheus_client"], "serve"),
    **dict.fromkeys(["jwt", "pyrate_limiter"], "serve"),
}


def build_app(**commands: Callable[..., Any]) -> typer.Typer:
    """Return a Typer application that registers each of `commands` under its keyword.

    The name of an only command is not typed on the command line.
    """
    app = typer.Typer(
        add_completion=False,
        no_args_is_help=len(commands) > 1,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    for name, command in commands.items():
        app.command(name)(command)
    return app


def run_app(app: typer.Typer) -> None:
    """Run `app` with logging configured, and exit with the code of any error (see `fmn.errors`)."""
    configure_logging()
    try:
        app()
    except FmnError as error:
        _exit_with_error(error)
    except OSError as error:
        _exit_with_error(ResourceUnavailableError(error))
    except ModuleNotFoundError as error:
        if (extra := _EXTRA_OF_MODULE.get(error.name or "")) is None:
            raise
        recommendation = (
            f"It comes with fmn-suggest[{extra}]. The full pipeline needs fmn-suggest[all]."
        )
        _exit_with_error(UserError(f"{error.name} is missing. {recommendation}"))


def _exit_with_error(error: FmnError) -> NoReturn:
    logger.error("%s", error)
    sys.exit(error.exit_code)
