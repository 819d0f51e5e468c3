"""Terminal output. Progress bars go to stderr, and results go to stdout."""

from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table

console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)


def print_table(title: str, columns: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print `rows` to stdout under `title` and `columns`. Cells are never parsed as markup."""
    table = Table(*columns, title=title, title_justify="left", box=box.SIMPLE_HEAD)
    for row in rows:
        table.add_row(*row)
    width = None if Console().is_terminal else 160
    Console(markup=False, highlight=False, emoji=False, width=width).print(table)


def create_progress_bar() -> Progress:
    """Return a progress bar that is erased when it ends, and is disabled outside a terminal."""
    return Progress(console=console, transient=True, disable=not console.is_terminal)
