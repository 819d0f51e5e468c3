"""The `fmn stock` command."""

import logging
from typing import Annotated

import typer

from fmn.cli.options import Assignments, Config, OutputDirectoryArgument

logger = logging.getLogger(__name__)


def apply_stock_file(
    output_directory: OutputDirectoryArgument,
    file: Annotated[
        str, typer.Argument(metavar="FILE", help="Ids with their stock, or a whole catalogue.")
    ],
    config: Config = None,
    assignments: Assignments = None,
) -> None:
    """Update which products are in stock. A running service applies it at its next request."""
    from fmn.api.directory_settings import read_choices
    from fmn.release.stock import update_stock
    from fmn.storage.output_layout import OutputLayout
    from fmn_pipelines.readers.catalogue import CatalogueReader
    from fmn_pipelines.readers.files import find_files

    layout = OutputLayout.from_location(output_directory)
    settings = read_choices(layout).apply_options(config, assignments or ()).build_settings()
    reader = CatalogueReader(find_files([file]), settings.catalogue, ["id", "stock"])
    changes = ((product.id, product.scope, product.in_stock) for product in reader.iter_products())
    update = update_stock(layout, changes)
    reader.log_rejections()
    if unknown_ids := update.unknown_ids:
        logger.warning(
            f"{len(unknown_ids):,} ids, such as {unknown_ids[0]!r}, are not in the catalogue. "
            "`fmn run --catalogue` adds new products."
        )
    print(
        f"{update.changed_count:,} changed. "
        f"{update.in_stock_count:,} of {update.product_count:,} products are in stock."
    )
