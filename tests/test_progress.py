import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from PIL import Image
from rich.progress import Progress as Bars

import vqagen
from tests.llm_server import failure, good_reply, question_in
from tests.processes import wait_for
from tests.sources import write_vqa
from vqagen.core.progress import show_progress
from vqagen.dataset.inspection import status


def test_the_rate_counts_the_wait_before_a_burst(capsys, monkeypatch):
    clock, start = [0], Bars.__init__
    monkeypatch.setattr(Bars, "__init__", lambda *args, **options: start(*args, **options, get_time=lambda: clock[0]))
    with show_progress(visible=True) as progress:
        progress.expect("personas", 96, "questions")
        for clock[0] in (1190, 1200):
            progress.advance("personas", 24)
    assert "2.4/min 0:20:00" in capsys.readouterr().err


def test_status_counts_rewritten_questions_before_any_batch_is_done(scheduler, tmp_path, out, llm, cli):
    rows = [f"{number}.png,Is it number {number}?,yes" for number in range(14)]
    for number in range(14):
        Image.new("RGB", (8, 8)).save(tmp_path / f"{number}.png")
    (tmp_path / "rows.csv").write_text("\n".join(["image,question,answer", *rows]))
    release = threading.Event()

    def respond(body):
        if question_in(body) == "Is it number 9?":
            release.wait(120)
        return good_reply(body)

    llm.respond = respond
    options = {"image_shifts": "contrast", "question_shifts": "british_critic", "llm_url": llm.url, "progress": False}
    options |= {"settings": {"guard.enabled": False}, "scheduler": scheduler}
    with ThreadPoolExecutor() as pool:
        running = pool.submit(vqagen.build, "table", tmp_path / "rows.csv", out, **options)
        try:
            wait_for(lambda: (out / "manifest.json").exists() and personas_done(out) >= 6)
            assert re.search(
                r"running: 0 of 1 shards.*personas: (6|8|12) of 14 questions", cli("status", out).out, re.S
            )
        finally:
            release.set()
        running.result()
    assert status(out)["stages"] == {}


def personas_done(out):
    return status(out)["stages"].get("personas", {}).get("done", 0)


def test_photos_are_all_shifted_while_the_endpoint_keeps_every_shard_waiting(build, out, llm, tmp_path):
    release = threading.Event()
    llm.respond = lambda body: good_reply(body) if len(llm.requests) == 1 or release.wait(120) else None
    options = {
        "data": write_vqa(tmp_path / "many", {"train": 60}, size=(16, 16)),
        "shard_images": 1,
        "llm_url": llm.url,
    }
    with ThreadPoolExecutor() as pool:
        running = pool.submit(build, question_shifts="british_critic", settings={"guard.enabled": False}, **options)
        try:
            wait_for(lambda: len(list(out.glob(".work/*/images/*/*.zip"))) == 60)
        finally:
            release.set()
        assert running.result()["counts"]["photos"] == 60


def test_shifted_photos_outlive_a_new_plan(build, data, out, llm, tmp_path):
    def is_shifted():
        return len(list(out.glob(".work/*/images/*/*.zip"))) == 5

    def out_of_credit(body):
        if len(llm.requests) == 1:
            return good_reply(body)
        wait_for(is_shifted)
        return failure(429, code="insufficient_quota")

    options = {"question_shifts": "british_critic", "settings": {"guard.enabled": False}, "llm_url": llm.url}
    llm.respond = out_of_credit
    with pytest.raises(vqagen.BuildStopped):
        build(**options)
    made = {path: path.stat().st_mtime_ns for path in out.glob(".work/*/images/*/*.zip")}
    moved = data.rename(tmp_path / "moved")
    llm.respond = lambda body: failure(429, code="insufficient_quota")
    with pytest.raises(vqagen.BuildStopped):
        build(data=moved, **options)
    assert {path: path.stat().st_mtime_ns for path in made} == made
    llm.respond = good_reply
    assert build(data=moved, **options)["counts"]["photos"] == 5
