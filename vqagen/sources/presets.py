"""The columns and metrics of well-known benchmarks, from `presets.toml`."""

import logging
import re
from functools import cache
from pathlib import PurePosixPath

from pydantic import Field

from vqagen.core.errors import unknown
from vqagen.core.metrics.accuracy import Mode
from vqagen.core.metrics.keys import Metric
from vqagen.core.paths import shipped
from vqagen.core.settings import Settings
from vqagen.core.toml_files import read_toml

# As in MMBench_DEV_EN_V11.tsv.
_SPLIT_ENDING = r"(?:(?:dev|val|validation|test|train)(?:en|cn|v11|dev|balanced|val|nomask)*)?(?:circular)?"
log = logging.getLogger("vqagen")


class Preset(Settings):
    named: str = ""
    metric: Metric | None = None
    mode: Mode = "official"
    circular: bool = False
    config: str | None = None
    columns: dict[str, list[str]] = Field(default_factory=dict)
    answer_as: str | None = None
    answer_lists: bool = False
    small_text: bool | list[str] = False


@cache
def presets() -> dict[str, Preset]:
    tables = read_toml(shipped("sources", "presets.toml"), "presets")
    return {name: Preset.model_validate(table) for name, table in tables.items()}


def choose_preset(setting: str | None, data: str | None) -> Preset:
    """`data` is the dataset's name or path, if that may choose one."""
    if setting == "none" or (setting is None and data is None):
        return Preset()
    if setting is not None:
        if setting not in presets():
            raise unknown("source.preset", setting, [*presets(), "none"])
        return presets()[setting]
    for name, preset in presets().items():
        if re.fullmatch(f"(?:{preset.named}){_SPLIT_ENDING}", _dataset_name(str(data))):
            log.info("Reading %s as %s, by its name. To read it plainly, add --set source.preset=none.", data, name)
            return preset
    return Preset()


def _dataset_name(data: str) -> str:
    in_hub_cache = re.search(r"datasets--[^/]+?--([^/]+)/snapshots/[^/]+/?$", data)
    name = in_hub_cache[1] if in_hub_cache else re.sub(r"\.(?:tsv|parquet)$", "", PurePosixPath(data).name, flags=re.I)
    return re.sub(r"[\W_]+", "", name.lower())
