"""Whatever happens to its processes, a build ends with the rows of an unbroken one, and redoes no finished shard."""

import asyncio
import json
import os
import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

import vqagen
from tests.processes import DaskCluster, finish, run_vqagen, start_vqagen, wait_for
from tests.sources import lines_of, photo_path, rows_of, shard_times, write_vqa
from vqagen.stages.connection import ClusterRequest, open_cluster

SHIFTS = {"image_shifts": "corruption", "question_shifts": "none", "shard_images": 2}


@pytest.fixture(scope="module")
def source(tmp_path_factory, scheduler):
    folder = tmp_path_factory.mktemp("unbroken")
    data = write_vqa(folder / "vqa", {"train": 60}, size=(256, 192))
    vqagen.build("vqa_v2", data, folder / "out", scheduler=scheduler, progress=False, **SHIFTS)
    return data, rows_of(folder / "out")


@pytest.fixture
def command(source, out):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SHIFTS.items()]
    return ["build", "--source=vqa_v2", f"--data={source[0]}", f"--out={out}", *flags]


def under_way(out, *command):
    process = start_vqagen(*command)
    wait_for(lambda: len(shard_times(out)) >= 2 or process.poll() is not None)
    assert process.poll() is None, process.communicate()
    return process


def assert_resumes(command, out, source, scheduler):
    finished = shard_times(out)
    assert len(finished) < 30 and not json.loads((out / "manifest.json").read_text())["complete"]
    result = run_vqagen(*command, f"--scheduler={scheduler}")
    assert result.returncode == 0, result.stderr
    assert rows_of(out) == source[1]
    assert finished.items() <= shard_times(out).items()


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(("number", "status"), [(signal.SIGKILL, -9), (signal.SIGTERM, 130), (signal.SIGINT, 130)])
def test_driver_is_signalled(command, out, source, scheduler, number, status):
    driver = under_way(out, *command, "--workers=2")
    family = [psutil.Process(driver.pid), *psutil.Process(driver.pid).children()]
    listening = {c.laddr.ip for process in family for c in process.net_connections() if c.status == psutil.CONN_LISTEN}
    assert listening == {"127.0.0.1"}
    driver.send_signal(number)
    assert finish(driver).returncode == status
    wait_for(lambda: all(map(is_gone, family)))
    assert_resumes(command, out, source, scheduler)


def test_a_stop_that_comes_with_the_schedulers_reply_is_not_lost(scheduler):
    async def is_stopped():
        async with open_cluster(ClusterRequest(scheduler, 0, []), patience=30) as cluster:
            connection, until = cluster._client.scheduler, asyncio.Event()
            ask = connection.identity

            async def ask_then_stop(**options):
                reply = await ask(**options)
                asyncio.get_running_loop().call_soon(watching.cancel)
                # So that a watch which misses the stop fails this test, and does not hang it.
                asyncio.get_running_loop().call_later(0.5, until.set)
                return reply

            connection.identity = ask_then_stop
            watching = asyncio.create_task(cluster.roster.watch(until, lock_is_held=lambda: True))
            await asyncio.wait([watching])
            return watching.cancelled()

    assert asyncio.run(is_stopped())


def test_status_and_a_second_build_while_one_runs(command, out):
    driver = under_way(out, *command, "--workers=1")
    driver.send_signal(signal.SIGSTOP)
    try:
        assert json.loads(run_vqagen("status", out, "--json").stdout)["state"] == "running"
        second = run_vqagen(*command)
        assert second.returncode == 2 and "Another build" in second.stderr
    finally:
        driver.kill()
    finish(driver)
    assert run_vqagen("status", out).stdout.startswith("stopped")


def test_a_killed_local_worker_is_replaced(command, out, source):
    driver = under_way(out, *command, "--workers=1")
    psutil.Process(driver.pid).children()[0].kill()
    assert finish(driver).returncode == 0
    assert rows_of(out) == source[1]


def test_scheduler_is_killed(command, out, source, scheduler, tmp_path):
    with DaskCluster(tmp_path) as cluster:
        cluster.add_workers(1)
        driver = under_way(out, *command, f"--scheduler={cluster.address}")
        cluster.client.close()
        cluster.scheduler.kill()
        result = finish(driver)
    assert result.returncode == 1 and "scheduler was lost" in result.stderr
    assert_resumes(command, out, source, scheduler)


def test_workers_leave_and_join_late(command, out, source, tmp_path):
    with DaskCluster(tmp_path) as cluster:
        nobody = run_vqagen(*command, f"--scheduler={cluster.address}", "--set=cluster.worker_wait_seconds=1")
        assert nobody.returncode == 1 and "No worker joined" in nobody.stderr
        cluster.add_workers(1)
        driver = under_way(out, *command, f"--scheduler={cluster.address}", "--set=cluster.worker_wait_seconds=1")
        cluster.workers[0].kill()
        deserted = finish(driver)
        assert deserted.returncode == 1 and "has had no worker" in deserted.stderr

        driver, done = start_vqagen(*command, f"--scheduler={cluster.address}"), len(shard_times(out))
        cluster.add_workers(1)
        wait_for(lambda: len(shard_times(out)) > done)
        cluster.workers[1].kill()
        [late] = cluster.add_workers(1)
        assert finish(driver).returncode == 0
        assert "corruption" in cluster.tasks_run_by(late)
    assert rows_of(out) == source[1]


def sabotaged(folder, code):
    """An environment in which each Python process runs `code` as it starts."""
    folder.mkdir()
    (folder / "sitecustomize.py").write_text(code)
    return os.environ | {"PYTHONPATH": str(folder)}


def test_disk_fills_up(command, out, source, scheduler):
    out.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=12m", "tmpfs", out], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        foreseen = run_vqagen(*command)
        assert foreseen.returncode == 1 and "The build needs about" in foreseen.stderr
        result = run_vqagen(*command, "--workers=1", "--set=cluster.check_free_disk=false")
        assert result.returncode == 1 and "The disk is full" in result.stderr
        assert shard_times(out)
        subprocess.run(["mount", "-o", "remount,size=200m", out], check=True)
        assert_resumes(command, out, source, scheduler)
    finally:
        subprocess.run(["umount", "--lazy", out], check=True)


def test_a_photo_that_kills_its_worker_is_isolated(command, out, source, tmp_path):
    code = "import os, sys\nsys.addaudithook(lambda event, args: event == 'open' and '0003.jpg' in str(args[0]) "
    code += "and 'dask_worker' in sys.argv[0] and os.kill(os.getpid(), 9))"
    result = run_vqagen(*command, "--workers=2", "--limit=8", env=sabotaged(tmp_path / "site", code))
    assert result.returncode == 0, result.stderr
    [skipped] = lines_of(out / "skipped.jsonl")
    assert skipped["image_id"] == "3" and "killed" in skipped["reason"]
    assert rows_of(out) == [row for row in source[1] if row["image_id"] in set("1245678")]


def test_a_failed_build_keeps_its_lock_until_its_shards_are_written(build, data, out, tmp_path):
    broken, writing = photo_path(data, "train", 2), tmp_path / "writing"
    broken.write_text("oops")
    # One thread finds the broken photo while the other is about to publish a shard, and is slow to.
    code = f"""import os, sys, time
def delay(event, args):
    if event == "os.rename" and str(args[1]).endswith("train-00000.parquet"):
        open({str(writing)!r}, "w").close()
        time.sleep(2)
    while event == "open" and str(args[0]) == {str(broken)!r} and not os.path.exists({str(writing)!r}):
        time.sleep(0.02)
sys.addaudithook(delay)
"""
    with DaskCluster(tmp_path) as cluster:
        cluster.add_workers(1, "--nthreads=2", environment=sabotaged(tmp_path / "site", code))
        with pytest.raises(vqagen.InputError, match=broken.name):
            build(scheduler=cluster.address, strict=True, split="train", limit=2, shard_images=1)
        assert list(shard_times(out)) == ["train-00000.parquet"]


def test_models_go_to_gpu_workers_and_the_rest_to_the_others(build, out, tmp_path):
    with DaskCluster(tmp_path) as cluster:
        [gpu], [cpu] = cluster.add_workers(1, "--resources=GPU=1"), cluster.add_workers(1)
        build(scheduler=cluster.address, recipe="small", image_shifts="fog,art")
        assert cluster.tasks_run_by(gpu) == {"try_models", "style_run"}
        assert cluster.tasks_run_by(cpu) == {"corruption", "style_prepare", "style_finish", "mix_shard"}
        loaded = cluster.client.run(lambda: sorted({"torch", "numba"} & set(__import__("sys").modules)))
        assert loaded == {gpu: ["torch"], cpu: ["numba"]}
    assert len(rows_of(out)) == 20


def test_the_guard_goes_to_gpu_workers(build, llm, tmp_path):
    with DaskCluster(tmp_path) as cluster:
        [gpu], [cpu] = cluster.add_workers(1, "--resources=GPU=1"), cluster.add_workers(1)
        build(scheduler=cluster.address, question_shifts="british_critic", llm_url=llm.url)
        assert cluster.tasks_run_by(gpu) == {"try_models", "guard_run"}
        assert cluster.tasks_run_by(cpu) == {"corruption", "guard_prepare", "guard_finish", "mix_shard"}


def test_each_local_gpu_gets_one_worker(build, monkeypatch):
    seen = []

    async def look(run, cluster):
        seen.extend(child.environ().get("CUDA_VISIBLE_DEVICES") for child in psutil.Process().children())
        assert cluster.roster.has_gpus

    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "94,96")
    monkeypatch.setattr("torch.cuda.device_count", lambda: 2)
    monkeypatch.setattr("vqagen.models.devices._problem_of", lambda gpu: None)
    monkeypatch.setattr("vqagen.stages.run._try_models", look)
    assert build(scheduler=None, workers=1, recipe="small", image_shifts="art", limit=1)["complete"]
    assert sorted(device for device in seen if device is not None) == ["", "94", "96"]


def test_workers_are_checked_before_any_work(build, data, out, tmp_path):
    other = shutil.copytree(Path(vqagen.__file__).parent, tmp_path / "other/vqagen", ignore=lambda *_: ["__pycache__"])
    (other / "newer.py").write_text("")
    with DaskCluster(tmp_path) as cluster:
        cluster.add_workers(1)
        # /proc/self/cwd is another folder in each process, like a disk that is not shared.
        (tmp_path / "driver").mkdir()
        shutil.copytree(data, tmp_path / "driver/private")
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path / "driver")
            with pytest.raises(vqagen.InputError, match="A worker cannot see"):
                build(scheduler=cluster.address, data="/proc/self/cwd/private")
            with pytest.raises(vqagen.BuildStopped, match="A worker cannot write"):
                build(scheduler=cluster.address, out="/proc/self/cwd/private_out")
        cluster.add_workers(1, environment={"PYTHONPATH": str(other.parent)})
        with pytest.raises(vqagen.InputError, match="A worker has vqagen"):
            build(scheduler=cluster.address)
    assert not out.exists()
