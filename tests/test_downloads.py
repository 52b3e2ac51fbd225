"""What is fetched, from stand-ins on loopback for a file server and the Hugging Face Hub."""

import io
import json
import os
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

import datasets
import pytest

from tests.sources import photo
from vqagen.core.download import download


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        content = self.server.find(unquote(urlsplit(self.path).path))
        status, headers = (404, {"X-Error-Code": "EntryNotFound"}) if content is None else (200, {})
        content = content or b""
        headers |= {"ETag": f'"{sha256(content).hexdigest()}"', "X-Repo-Commit": "a" * 40}
        wanted = re.fullmatch(r"bytes=(\d+)-(\d*)", self.headers.get("Range", ""))
        if wanted and self.headers.get("If-Range", headers["ETag"]) == headers["ETag"]:
            start, end = int(wanted[1]), min(int(wanted[2] or len(content)), len(content) - 1)
            span = f"{start}-{end}" if start < len(content) else "*"
            status, headers["Content-Range"] = 206 if start < len(content) else 416, f"bytes {span}/{len(content)}"
            content = content[start : end + 1]
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.server.sent += self.wfile.write(content[: self.server.breaks_after])

    do_HEAD = do_POST = do_GET

    def log_message(self, *_):
        pass


@contextmanager
def serving(find):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.find, server.sent, server.breaks_after = find, 0, None
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


@pytest.mark.parametrize("changes", [False, True])
def test_a_broken_download_goes_on_unless_the_file_has_changed(tmp_path, changes):
    files, target = {"/a.zip": bytes(range(256)) * 4096}, tmp_path / "a.zip"
    with serving(files.get) as server:
        server.breaks_after = 2**17
        with pytest.raises(OSError, match="IncompleteRead"):
            download(f"{server.url}/a.zip", target)
        assert not target.exists()
        files["/a.zip"] = files["/a.zip"][:: -1 if changes else 1]
        server.breaks_after, server.sent = None, 0
        download(f"{server.url}/a.zip", target)
    assert target.read_bytes() == files["/a.zip"]
    assert server.sent == (2**20 if changes else 2**20 - 3 * 2**17)


def test_a_download_that_was_stopped_at_its_very_end(tmp_path):
    (tmp_path / "a.zip.partial").write_bytes(b"whole")
    with serving({"/a.zip": b"whole"}.get) as server:
        download(f"{server.url}/a.zip", tmp_path / "a.zip")
    assert ((tmp_path / "a.zip").read_bytes(), server.sent) == (b"whole", 0)


def hub(declares_sizes):
    """The dataset lab/vqa, whose test split has no answers."""
    files = {}
    features = datasets.Features(
        image=datasets.Image(), question=datasets.Value("string"), answer=datasets.Value("string")
    )
    for split, answer in (("train", "red"), ("test", None)):
        rows, file = {"image": [photo()], "question": ["What?"], "answer": [answer]}, io.BytesIO()
        datasets.Dataset.from_dict(rows, features).to_parquet(file)
        files[f"{split}.parquet"] = file.getvalue()
    places = [{"split": split, "path": f"{split}.parquet"} for split in ("train", "test")]
    card = {"configs": [{"config_name": "default", "data_files": places}]}
    if declares_sizes:
        sizes = (("train", 20 * 10**9, 1000), ("test", 13 * 10**9, 500))
        card["dataset_info"] = {"splits": [{"name": n, "num_bytes": b, "num_examples": e} for n, b, e in sizes]}
    files["README.md"] = f"---\n{json.dumps(card)}\n---\n".encode()

    def find(path):
        if "/resolve/" in path:
            return files.get(path.rpartition("/")[2])
        listing = [{"type": "file", "path": name, "size": len(each), "oid": "b" * 40} for name, each in files.items()]
        about = {
            "id": "lab/vqa",
            "sha": "a" * 40,
            "cardData": card,
            "siblings": [{"rfilename": each} for each in files],
        }
        if "/tree/" in path:
            return json.dumps(listing).encode() if re.search(r"/tree/\w+/?$", path) else None
        return json.dumps(listing if "/paths-info/" in path else about).encode()

    return find, files


def build_from(server, tmp_path, *flags):
    """The viewer's service and the counter of downloads are on other hosts, so they are switched off."""
    program = "import datasets, vqagen.cli; datasets.config.USE_PARQUET_EXPORT = False; vqagen.cli.main()"
    environment = {name: value for name, value in os.environ.items() if not name.startswith("HF_")}
    environment |= {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "hf"), "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
    flags = ["--source=hf", "--data=lab/vqa", "--image-shifts=fog", "--question-shifts=none", "--json", *flags]
    command = [sys.executable, "-c", program, "build", f"--out={tmp_path}/out", *flags]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout), result.stderr


def test_a_hub_dataset_is_estimated_from_its_card_and_only_labelled_splits_are_fetched(tmp_path, scheduler):
    with serving(hub(declares_sizes=True)[0]) as server:
        estimate, said = build_from(server, tmp_path, "--dry-run")
        assert (estimate["photos"], estimate["download_bytes"]) == (1000, 20 * 10**9) and "Leaving out test" in said
        estimate, _ = build_from(server, tmp_path, "--dry-run", "--split=train,test")
        assert (estimate["photos"], estimate["download_bytes"]) == (1500, 33 * 10**9)
        manifest, _ = build_from(server, tmp_path, "--yes", f"--scheduler={scheduler}")
    assert manifest["counts"]["splits"] == {"train": 1}
    assert {path.name for path in tmp_path.glob("hf/hub/*/snapshots/*/*.parquet")} == {"train.parquet"}


def test_a_card_without_sizes_is_not_taken_for_an_empty_dataset(tmp_path):
    find, files = hub(declares_sizes=False)
    with serving(find) as server:
        estimate, said = build_from(server, tmp_path, "--dry-run")
    assert estimate["download_bytes"] == len(files["train.parquet"]) and "does not count the rows of train" in said
