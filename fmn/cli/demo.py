"""The `fmn demo` command."""

import logging
import shlex
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from fmn.errors import UserError
from fmn.logging import log_stage

if TYPE_CHECKING:
    from fmn.storage.output_layout import OutputLayout

logger = logging.getLogger(__name__)

SEARCH_COUNT = 24_000
SUGGESTION_COUNT = 5


def run_demo(
    out: Annotated[Path, typer.Option(help="The output directory.")] = Path("demo"),
) -> None:
    """Train on a synthetic log, and show how history changes the suggestions."""
    from fmn.api.pipeline import run_pipeline
    from fmn.settings import load_settings
    from fmn.simulate import write_log
    from fmn.storage.output_layout import OutputLayout

    log_path = out / "synthetic.jsonl"
    if out.exists() and any(out.iterdir()) and not log_path.exists():
        raise UserError(f"{out} contains something other than a demo. Choose another with --out.")
    with log_stage("Simulating a search log"):
        write_log(log_path, SEARCH_COUNT)
        logger.info("%s synthetic searches in %s", f"{SEARCH_COUNT:,}", log_path)
        logger.info("quality measured on synthetic data says nothing about a real log")
    settings = load_settings(None, ["memory.url="])  # FMN_MEMORY_URL may name a production Redis
    run_pipeline([str(log_path)], OutputLayout(out), settings)
    _print_persona_suggestions(OutputLayout(out))


def _print_persona_suggestions(output_directory: OutputLayout) -> None:
    from rich.console import Console
    from rich.table import Table

    from fmn.simulate.personas import AMBIGUOUS_QUERIES, create_follow_up_personas, create_personas
    from fmn.simulate.topics import load_topics
    from fmn.suggest.suggester import Suggester

    suggester = Suggester.open(output_directory)
    stdout = Console(markup=False, highlight=False, emoji=False)
    log_end, examples = suggester.request_builder.log_end, {}
    for language, query in AMBIGUOUS_QUERIES.items():
        examples[query] = create_personas(language, log_end)
        question = load_topics(language).follow_up.question
        examples[question] = create_follow_up_personas(language, log_end)
    for query, personas in examples.items():
        suggestion_lists = [
            suggester.suggest(query, persona.history, k=SUGGESTION_COUNT, novel=True)
            for persona in personas
        ]
        table = Table(
            "", *(f"Interest: {persona.interest}" for persona in personas), show_lines=True
        )
        table.add_row(
            "History",
            *("\n".join(event.query for event in persona.history) for persona in personas),
        )
        table.add_row(
            "Suggestions",
            *(
                "\n".join(suggestion.text for suggestion in suggestions)
                for suggestions in suggestion_lists
            ),
        )
        stdout.print(f'\nThree users search for "{query}" (synthetic data)', style="bold")
        stdout.print(table)
    command = shlex.join([_get_executable(), "serve", str(output_directory.root)])
    print(f"\nRead the report:  {output_directory.report}\nServe it:         {command}")


def _get_executable() -> str:
    """Return how to call `fmn`, which `make demo` installs in .venv and perhaps not on PATH."""
    return sys.argv[0] if Path(sys.argv[0]).name == "fmn" else "fmn"
