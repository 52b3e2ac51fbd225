"""Where the AdaIN weights come from: the package, the published release, or a folder."""

from pathlib import Path
from typing import NamedTuple

from vqagen.core.errors import InputError, first_line
from vqagen.core.paths import cache_folder, shipped

PUBLISHED_URL = "https://github.com/naoto0804/pytorch-AdaIN/releases/download/v0.0.0/"
PUBLISHED_DIGESTS = {
    "vgg_normalised.pth": "804ca2835ecf7539f0cd2a7ac3c18ce81e6f8468969ae7117ac0c148d286bb4a",
    "decoder.pth": "379ca41d59f3a37eed3599bbbc2560c19da5c458870a5ffd3a9dd41aa88f9472",
}


class WeightFiles(NamedTuple):
    """One safetensors file for the compact network, or the published encoder and decoder."""

    is_compact: bool
    paths: list[Path]


def find_weights(setting: str) -> WeightFiles:
    if setting == "compact":
        return WeightFiles(True, [shipped("styles", "compact_adain.safetensors")])
    if setting == "published":
        return WeightFiles(False, [_download(name) for name in PUBLISHED_DIGESTS])
    paths = [Path(setting) / name for name in PUBLISHED_DIGESTS]
    if missing := [path.name for path in paths if not path.is_file()]:
        raise InputError(f"The AdaIN folder {setting} lacks {' and '.join(missing)}.")
    return WeightFiles(False, paths)


def _download(name: str) -> Path:
    import pooch

    try:
        return Path(pooch.retrieve(PUBLISHED_URL + name, PUBLISHED_DIGESTS[name], name, cache_folder() / "adain"))
    except (OSError, ValueError) as error:
        raise InputError(f"Could not download {PUBLISHED_URL}{name} ({first_line(error)}).") from error
