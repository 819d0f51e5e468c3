"""The `fmn simulate` command."""

import logging
from pathlib import Path
from typing import Annotated, Literal

import typer

from fmn.errors import UserError
from fmn.logging import log_stage

logger = logging.getLogger(__name__)


def simulate_log(
    log_path: Annotated[
        Path, typer.Argument(metavar="LOG", help="A new .jsonl or .jsonl.gz file.")
    ],
    searches: Annotated[int, typer.Option(min=1, help="Number of searches to write.")] = 20_000,
    seed: Annotated[int, typer.Option(help="The same seed gives the same log.")] = 0,
    language: Annotated[
        Literal["both", "en", "zh"], typer.Option(help="The language of the queries.")
    ] = "both",
    scopes: Annotated[int, typer.Option(min=0, help="Number of storefronts, each a scope.")] = 0,
    campaign: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="A new directory for sample rules and a surge to post."),
    ] = None,
    catalogue: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new .csv file of products. LOG is then that shop's."),
    ] = None,
    products: Annotated[int, typer.Option(min=1, help="Number of products to write.")] = 2000,
) -> None:
    """Write a synthetic search log for testing."""
    from fmn.simulate import write_log
    from fmn.simulate.campaign import write_campaign
    from fmn.simulate.shop import write_shop

    if not log_path.name.endswith((".jsonl", ".jsonl.gz")):
        raise UserError(f"The log's name must end in .jsonl or .jsonl.gz, and {log_path} does not.")
    for path in filter(None, (log_path, campaign, catalogue)):
        if path.exists():
            raise UserError(f"{path} already exists. Remove it, or choose another name.")
    with log_stage("Simulating"):
        if catalogue:
            write_shop(log_path, searches, catalogue, products, seed, language, scopes)
            logger.info("%s synthetic products in %s", f"{products:,}", catalogue)
        else:
            write_log(log_path, searches, seed, language, scopes)
        if campaign:
            write_campaign(campaign, seed)
        logger.info("%s synthetic searches in %s", f"{searches:,}", log_path)
