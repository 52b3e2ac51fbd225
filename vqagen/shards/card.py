"""The dataset card, which is also what tells `datasets` the files of each split."""

from jinja2 import Environment, StrictUndefined
from rich.filesize import decimal

from vqagen.hashing import digest
from vqagen.paths import shipped
from vqagen.shards.dataset import Manifest, shard_file, split_of


def render_card(manifest: Manifest) -> str:
    # Files are listed by name, so `datasets` fails on an unfinished set instead of opening part of it.
    files: dict[str, list[str]] = {}
    for shard in manifest["planned_shards"]:
        if not manifest["complete"] or manifest["shards"][shard]["rows"]:
            files.setdefault(split_of(shard), []).append(shard_file(shard))
    environment = Environment(trim_blocks=True, lstrip_blocks=True, undefined=StrictUndefined)
    environment.filters.update(size=decimal, number="{:,}".format)
    template = environment.from_string(shipped("shards", "card.md.jinja").read_text(encoding="utf-8"))
    return template.render(manifest, files=files, contents=digest(manifest.get("shards"))[:16]) + "\n"
