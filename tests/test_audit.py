"""Audits, of a dataset with planted faults: `blank` wipes out the photo, and `askew` swaps the labels."""

import base64
import io
import json
import re
import shutil

import pytest
from PIL import Image
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

import vqagen
from tests.colours import COLOURS, colour_of, write_table
from tests.llm_server import completion
from tests.processes import wait_for
from tests.sources import lines_of, rows_of
from vqagen import InputError
from vqagen.dataset.built import Built
from vqagen.dataset.exports.release import export_release

FAULTS = """
import numpy as np

def blank(pixels, severity, rng):
    return np.full_like(pixels, (255, 0, 255)) if severity == 5 else pixels

def askew(question, rng):
    return question.replace("Is it", "Is it anything but")
"""


@pytest.fixture(scope="module")
def planted(tmp_path_factory, scheduler):
    folder = tmp_path_factory.mktemp("audit")
    (folder / "faults.py").write_text(FAULTS)
    rows = []
    for number in range(24):
        colour = COLOURS[number % 4]
        Image.new("RGB", (40 + number, 40), colour).save(folder / f"{number}.png")
        rows.append({"answer": "yes", "image": f"{number}.png", "question": f"Is it {colour}?"})
    vqagen.build(
        "table",
        write_table(folder / "rows.csv", rows),
        folder / "out",
        image_shifts=f"{folder}/faults.py:blank,pixelate",
        question_shifts=f"{folder}/faults.py:askew,no_punctuation",
        settings={"guard.skip": "askew"},
        severity="1,5",
        shard_images=10,
        scheduler=scheduler,
        progress=False,
    )
    return folder / "out"


@pytest.fixture
def copy(planted, tmp_path):
    return shutil.copytree(planted, tmp_path / "copy")


def holds(image, question, answer):
    red, _, blue = image.convert("RGB").getpixel((20, 20))
    colour = None if min(red, blue) > 200 else colour_of(image)
    negated, asked = re.search(r"Is it (anything but )?(\w+)", question).groups()
    return ((colour == asked) != bool(negated)) == (answer == "yes")


def opened(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def judge(body):
    picture, text = body["messages"][0]["content"]
    pair = opened(picture["image_url"]["url"])
    right = pair.crop((pair.width // 2 + 8, 0, pair.width, pair.height))
    question, answer = (json.loads(re.search(rf"{name}: (.*)", text["text"])[1]) for name in ("Question", "answer"))
    return completion("Yes." if holds(right, question, answer) else "No.")


def below_control(audit):
    return {(each["shift"], each["severity"]) for each in audit["shifts"] if each["below_control"]}


def test_a_judge_finds_the_planted_faults_and_drops_no_row(copy, cli, llm, tmp_path):
    llm.respond, rows = judge, rows_of(copy)
    command = ["audit", copy, "--model=test-model", f"--llm-url={llm.url}", "--per-shift=10"]
    audit = json.loads(cli(*command, "--json").out)
    assert below_control(audit) == {("blank", 5), ("askew", None)}
    assert [each["valid"] for each in audit["shifts"] if not each["below_control"]] == [100] * 4
    assert audit["control"] == {"rows": 20, "valid": 100, "interval": [83.9, 100], "without_verdict": 0}
    assert audit["wrong_labels"]["valid"] == 0 and not audit["warnings"]
    assert rows_of(copy) == rows
    failed = [line for line in lines_of(copy / audit["verdicts"]) if line["shift"] == "blank" and not line["valid"]]
    assert len({line["id"].partition("-")[0] for line in failed}) == 10

    assert "below the control" in cli(*command).out and Built(copy).manifest["audits"] == [audit]
    export_release(str(copy), tmp_path / "release")
    for folder in (copy, tmp_path / "release"):
        card = (folder / "README.md").read_text()
        assert "## Audit by the model test-model" in card and "| `blank` 5 | 10 | 0% (0 to 28) | **below" in card
    other = json.loads(cli(*command, "--seed=1", "--image-shifts=pixelate", "--json").out)
    assert len(Built(copy).manifest["audits"]) == 2 and below_control(other) == {("askew", None)}


def agreeable(images, questions):
    return ["yes"] * len(images)


def vague(images, questions):
    return ["It depends."] * len(images)


def test_a_judge_that_cannot_judge_is_shown_up(copy, cli):
    with pytest.raises(InputError, match="gives no yes or no"):
        cli("audit", copy, "--model=tests.test_audit:vague")
    assert "audits" not in Built(copy).manifest
    assert "100% of wrong ones" in cli("audit", copy, "--model=tests.test_audit:agreeable", "--per-shift=2").err
    assert "say little about the rows.**" in (copy / "README.md").read_text()


def test_people_judge_through_the_page(copy, built, cli, browser, tmp_path):
    page, key = tmp_path / "audit.html", tmp_path / "audit.key.json"
    cli("audit", copy, f"--page={page}", "--per-shift=6")
    assert not re.search(r"blank\b|askew|pixelate|control", re.sub(r"base64,[^\"]*", "", page.read_text()))
    for rater in ("a", "b"):
        browser.get(page.as_uri())
        browser.find_element(By.NAME, "rater").send_keys(rater)
        shown = browser.execute_script(
            "return [...document.querySelectorAll('section')].map(s => ['img', 'h3', 'b'].map(tag => "
            "s.querySelector(tag).src ?? s.querySelector(tag).textContent))"
        )
        verdicts = ["yes" if holds(opened(url), *texts) else "unsure" for url, *texts in shown]
        click = (
            "arguments[0].forEach((v, at) => document.querySelector(`[name='${at + 1}-right'][value=${v}]`).click())"
        )
        browser.execute_script(click, verdicts)
        browser.find_element(By.TAG_NAME, "button").click()
        saved = tmp_path / f"ratings-{rater}.json"
        wait_for(lambda saved=saved: saved.exists() and saved.stat().st_size)
    assert not browser.get_log("browser")
    files = sorted(tmp_path.glob("ratings-*.json"))
    audit = json.loads(cli("audit", copy, f"--key={key}", *files, "--json").out)
    assert below_control(audit) == {("blank", 5), ("askew", None)}
    assert (audit["judge"], audit["agreement"]) == ("2 raters", 1)
    with pytest.raises(InputError, match="audit of another build"):
        cli("audit", built, f"--key={key}", *files)
    with pytest.raises(InputError, match="Use: vqagen audit"):
        cli("ratings", key, *files)


def test_the_report_saves_marked_rows_for_exclude(copy, cli, browser, tmp_path):
    cli("audit", copy, "--model=tests.test_audit:agreeable", "--per-shift=2")
    cli("report", copy, f"--out={tmp_path}/report.html", "--no-analysis")
    browser.get((tmp_path / "report.html").as_uri())
    assert "Labels that hold" in browser.find_element(By.TAG_NAME, "body").text
    mark = browser.find_element(By.CLASS_NAME, "mark")
    row_id = mark.get_attribute("data-row")
    Select(mark.find_element(By.TAG_NAME, "select")).select_by_value("question")
    browser.find_element(By.CSS_SELECTOR, "#marks button").click()
    assert f"Say why {row_id}" in browser.find_element(By.ID, "marks").text
    browser.switch_to.active_element.send_keys("too dark")
    browser.refresh()
    browser.find_element(By.CSS_SELECTOR, "#marks button").click()
    saved = tmp_path / "marked.jsonl"
    wait_for(lambda: saved.exists() and saved.stat().st_size)
    assert not browser.get_log("browser")
    cli("exclude", copy, saved)
    assert Built(copy).manifest["excluded"] == {"rows": 4, "reasons": {"too dark": 4}}
    assert row_id.partition("-")[0] not in {row["question_id"] for row in rows_of(copy)}


@pytest.mark.parametrize("flags", [[], ["--model=a", "--page=a.html"], ["--key=a.key.json"]])
def test_one_kind_of_judge_is_needed(copy, cli, flags):
    with pytest.raises(InputError, match="Give one of --model"):
        cli("audit", copy, *flags)
