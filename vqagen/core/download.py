"""Downloading a large file, so that a break costs only what had not yet arrived."""

from http import HTTPStatus
from pathlib import Path

import requests
from filelock import FileLock
from tqdm import tqdm

_TRIES, _TIMEOUT_SECONDS, _CHUNK_BYTES = 3, 60, 1 << 16


def download(url: str, target: Path) -> None:
    """`target` appears once it is whole. Raises OSError, and the next call goes on from there."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial, version = (target.with_name(f"{target.name}.{suffix}") for suffix in ("partial", "version"))
    with FileLock(f"{target}.lock"):
        if target.exists():
            return
        for tries_left in reversed(range(_TRIES)):
            try:
                _fetch_rest(url, partial, version)
                break
            except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                if not tries_left:
                    raise
        partial.replace(target)
        version.unlink(missing_ok=True)


def _fetch_rest(url: str, partial: Path, version: Path) -> None:
    headers = {"Accept-Encoding": "identity"}
    if partial.exists():
        headers["Range"] = f"bytes={partial.stat().st_size}-"
        if version.exists() and (earlier := version.read_text()):
            # A server whose file has changed since then sends all of the new one.
            headers["If-Range"] = earlier
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        if response.status_code == HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE and partial.exists():
            if response.headers.get("Content-Range") != f"bytes */{partial.stat().st_size}":
                partial.unlink()
                _fetch_rest(url, partial, version)
            return
        response.raise_for_status()
        with partial.open("ab" if response.status_code == HTTPStatus.PARTIAL_CONTENT else "wb") as file:
            version.write_text(response.headers.get("ETag") or response.headers.get("Last-Modified") or "")
            total = file.tell() + int(response.headers.get("Content-Length", 0))
            name = url.rpartition("/")[2]
            with tqdm(desc=name, initial=file.tell(), total=total, unit="B", unit_scale=True, disable=None) as bar:
                for chunk in response.iter_content(_CHUNK_BYTES):
                    bar.update(file.write(chunk))
