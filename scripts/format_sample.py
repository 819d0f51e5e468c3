"""Writes a tiny simulated sample of each stored format: python -m scripts.format_sample DIR

The tables record their log's path, so choose a DIR that reveals nothing about your machine.
"""

import json
import shutil
import sys
from contextlib import closing
from datetime import date
from pathlib import Path
from tempfile import TemporaryDirectory

from fmn import Site
from fmn.api.directory_settings import use_directory_settings
from fmn.api.pipeline import run_pipeline
from fmn.events.event import Event
from fmn.history import open_histories
from fmn.serve.event_ingestion import EventIngestor
from fmn.settings import load_settings
from fmn.simulate import write_log
from fmn.storage.output_layout import OutputLayout
from tests.support.redis_server import RedisServer

SETTINGS = ["model.dimension=4", "model.ngram_buckets=16", "train.min_steps=25"]
SETTINGS += ["triples.memory_slots=4", "memory.load_log=false", "memory.days=36500"]
SETTINGS += ["memory.url="]  # FMN_MEMORY_URL may name a production Redis
EVENT = Event.model_validate(
    {
        **{"user": "u1", "time": "2026-03-29T09:30:00Z", "query": "苹果 pie", "request_id": "r1"},
        "results": [{"id": "1", "title": "Apple pie", "clicked": True, "dwell_s": 40}],
        **{"result_count": 120, "converted": True, "profile": {"region": "north"}},
        "suggestions": [{"text": "apple iphone", "clicked": False}],
    }
)
SCOPED_EVENTS = [
    Event.model_validate(
        {"user": f"camper{index}", "time": "2026-03-20T12:00:00Z", "query": "tent", "scope": "ie"}
        | {"results": [{"id": "t1", "clicked": True, "category": "Camping"}]}
    )
    for index in range(3)
]
CATALOGUE = "id,title,category\np1,Trailco Dome Tent,Tents\np2,Trailco Tarp,Tarps\n"


def write_sample(root: Path) -> None:
    """Write an output directory to `root`, with a dump of its Redis keys.

    Another in `root/shop` has a catalogue and no log.
    """
    output_directory = OutputLayout(root)
    write_log(log := root / "simulated.jsonl", 900)
    with log.open("a", encoding="utf-8") as file:
        file.writelines(f"{event.model_dump_json()}\n" for event in SCOPED_EVENTS)
    with use_directory_settings(output_directory, None, SETTINGS) as run_settings:
        run_pipeline([str(log)], output_directory, run_settings, date(2026, 3, 29))
    with TemporaryDirectory() as scratch_directory, RedisServer(scratch_directory) as server:
        for url in ("", server.url):
            settings = load_settings(None, [*SETTINGS, f"memory.url={url}"]).memory
            with closing(open_histories(output_directory, settings)) as histories:
                ingestor = EventIngestor(output_directory, histories, load_settings(None, SETTINGS))
                ingestor.ingest_events([EVENT])
                ingestor.vote_recorder.flush_votes()
                ingestor.erase_user("gone")
        (root / "redis.json").write_text(json.dumps(_dump_commands(server), indent=1))
    (catalogue := root / "products.csv").write_text(CATALOGUE, encoding="utf-8")
    Site.build(out=root / "shop", catalogue=catalogue, settings=SETTINGS).update_stock({"p2": 0})
    for directory in list(root.rglob("stamps")):
        shutil.rmtree(directory)
    for pattern in ("simulated.jsonl", "products.csv", "report.html", "*.crc", "*.lock"):
        for file in list(root.rglob(pattern)):
            file.unlink()


def _dump_commands(server: RedisServer) -> list[list[str]]:
    """Return the commands that recreate the keys, as Latin-1. An RDB file is less portable."""
    client, commands = server.client, []
    for key in sorted(client.keys()):
        match client.type(key):
            case b"zset":
                pairs = client.zrange(key, 0, -1, withscores=True)
                commands += [[b"ZADD", key, b"%r" % score, member] for member, score in pairs]
            case b"hash":
                commands += [[b"HSET", key, *field] for field in client.hgetall(key).items()]
            case b"set":
                commands.append([b"SADD", key, *sorted(client.smembers(key))])
            case _:
                commands.append([b"SET", key, client.get(key)])
    return [[part.decode("latin-1") for part in command] for command in commands]


if __name__ == "__main__":
    write_sample(Path(sys.argv[1]))
