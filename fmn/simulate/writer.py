"""Writes the rows of simulated users and bots, some of them corrupt, to a log file."""

import gzip
from collections.abc import Iterator
from contextlib import ExitStack
from io import BufferedIOBase
from itertools import count, islice
from pathlib import Path
from random import Random
from typing import Literal

from pydantic_core import to_json

from fmn.simulate.noise import corrupt_row, generate_bot_rows
from fmn.simulate.patterns import generate_pattern_rows
from fmn.simulate.storefronts import sample_storefront
from fmn.simulate.topics import load_topics
from fmn.simulate.user_model import SimulatedUser
from fmn.storage.atomic_write import write_atomically

Language = Literal["both", "en", "zh"]

CORRUPT_ROW_FRACTION = 0.005
USERS_PER_BOT = 801
FIRST_BOT_INDEX = 100
USERS_PER_PATTERN = 9


def write_log(
    path: Path, searches: int, seed: int = 0, language: Language = "both", scope_count: int = 0
) -> None:
    """Write `searches` JSON lines in `language` to `path`, grouped by user.

    Users are spread over `scope_count` storefronts, if that is not 0.
    The same `seed` gives the same bytes. The file is gzipped if its suffix is `.gz`.
    """
    with write_atomically(path) as staging_path, ExitStack() as stack:
        file: BufferedIOBase = stack.enter_context(staging_path.open("wb"))
        if path.suffix == ".gz":
            file = stack.enter_context(gzip.GzipFile(path.name, "wb", 1, file, mtime=0))
        lines = _generate_lines(seed, language, scope_count)
        file.writelines(line + b"\n" for line in islice(lines, searches))


def _generate_lines(seed: int, language: Language, scope_count: int) -> Iterator[bytes]:
    # The seed is a string, because Random gives the integers 1 and -1 the same stream.
    rng = Random(str(seed))
    catalogues = [
        load_topics(code) for code in (["en", "zh"] if language == "both" else [language])
    ]
    for user_index in count():
        catalogue = catalogues[user_index % len(catalogues)]
        if user_index % USERS_PER_BOT == FIRST_BOT_INDEX:
            rows = generate_bot_rows(user_index, catalogue, rng)
        else:
            storefront = sample_storefront(scope_count, catalogue, rng) if scope_count else None
            rows = SimulatedUser(user_index, catalogue, rng, storefront).generate_rows()
        for row in rows:
            yield corrupt_row(row, rng) if rng.random() < CORRUPT_ROW_FRACTION else to_json(row)
        if user_index % USERS_PER_PATTERN == 0 and not scope_count:
            rows = generate_pattern_rows(str(user_index), catalogue, Random(f"{seed} {user_index}"))
            yield from map(to_json, rows)
