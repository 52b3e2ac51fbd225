"""Against a real S3 server: SeaweedFS's `weed`, if it is on the PATH."""

import json
import shutil
import subprocess

import fsspec
import psutil
import pytest

import vqagen
from tests.processes import finish, free_ports, is_listening, run_vqagen, start_vqagen, wait_for
from tests.sources import rows_of, write_vqa
from vqagen.dataset.folder import Dataset
from vqagen.dataset.inspection import status
from vqagen.dataset.lock import locked

pytestmark = pytest.mark.skipif(not shutil.which("weed"), reason="SeaweedFS is not installed")


@pytest.fixture
def s3(tmp_path, monkeypatch):
    names = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    identity = {"name": "test", "credentials": [{"accessKey": "test", "secretKey": "test"}], "actions": ["Admin"]}
    (tmp_path / "s3.json").write_text(json.dumps({"identities": [identity]}))
    (tmp_path / "store").mkdir()
    options = ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", f"-dir={tmp_path}/store", "-s3", f"-s3.config={tmp_path}/s3.json"]
    options += ["-master.volumeSizeLimitMB=64", "-volume.max=50", "-master.raftHashicorp", "-master.telemetry=false"]
    options += ["-s3.port.iceberg=0"]
    options += [f"-{name}={port}" for name, port in ports.items()]
    server = subprocess.Popen(["weed", "server", *options], cwd=tmp_path, stderr=subprocess.DEVNULL)
    for name, value in {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['s3.port']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }.items():
        monkeypatch.setenv(name, value)
    try:
        wait_for(lambda: is_listening(ports["s3.port"]))
        store = fsspec.filesystem("s3", use_listings_cache=False)
        store.mkdir("bucket")
        yield store
    finally:
        server.kill()
        server.wait()


def test_build_kill_resume_verify_and_repair_on_s3(s3, build, out, tmp_path):
    data = write_vqa(tmp_path / "local", {"val": 24})
    build(data=data, shard_images=1)
    shutil.make_archive(str(data / "val2014"), "zip", data, "val2014")
    for loose in sorted((data / "val2014").iterdir())[::2]:
        loose.unlink()
    s3.put(str(data), "bucket/vqa", recursive=True)
    command = ["build", "--source=vqa_v2", "--data=s3://bucket/vqa", "--out=s3://bucket/out", "--shard-images=1"]
    command += ["--image-shifts=fog,contrast", "--question-shifts=none", "--workers=1"]

    driver = start_vqagen(*command)
    wait_for(lambda: s3.glob("bucket/out/data/*") or driver.poll() is not None)
    # Seeing a lease renewed takes up to a second, in which a running worker might finish the build.
    [worker] = psutil.Process(driver.pid).children()
    worker.suspend()
    try:
        assert status("s3://bucket/out")["state"] == "running"
    finally:
        driver.kill()
        worker.kill()
    assert finish(driver).returncode == -9
    finished = {entry["name"]: entry["LastModified"] for entry in s3.ls("bucket/out/data", detail=True)}
    assert 0 < len(finished) < 24
    resumed = run_vqagen(*command)
    assert resumed.returncode == 0, resumed.stderr
    assert finished.items() <= {e["name"]: e["LastModified"] for e in s3.ls("bucket/out/data", detail=True)}.items()

    s3.pipe("bucket/out/data/val-00003.parquet", s3.cat("bucket/out/data/val-00003.parquet")[::-1])
    assert "val-00003.parquet: its checksum differs" in run_vqagen("verify", "s3://bucket/out").stdout
    assert run_vqagen(*command).returncode == run_vqagen("verify", "s3://bucket/out").returncode == 0
    s3.get("bucket/out/data", str(tmp_path / "copy/data"), recursive=True)
    assert rows_of(tmp_path / "copy") == rows_of(out)
    assert len(list(vqagen.load("s3://bucket/out", view="clean"))) == 48
    assert s3.find("bucket/out/.work/") in ([], ["bucket/out/.work"])

    with locked(Dataset("s3://bucket/out")):
        second = run_vqagen(*command, "--overwrite")
    assert second.returncode == 2 and "Another build" in second.stderr
