"""The report and the survey from end to end, with questions and answers that are markup."""

import json

import pytest
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

import vqagen
from tests.llm_server import OPENERS
from tests.processes import wait_for
from tests.sources import edit_records, questions_path
from vqagen import InputError

HOSTILE = "Is </script><script>document.title='run'</script> <b>bold</b>?"


@pytest.fixture
def hostile(build, data, out, llm):
    edit_records(
        questions_path(data, "val"), lambda records: [record.update(question=HOSTILE) for record in records[:2]]
    )
    build(llm_url=llm.url, question_shifts="indian_critic,british_critic", settings={"guard.enabled": False})
    return out


def assert_sound(browser):
    assert browser.title != "run" and not browser.get_log("browser")
    assert HOSTILE in browser.find_element(By.TAG_NAME, "body").text
    assert browser.execute_script("return [...document.images].every(i => i.naturalWidth && i.src.startsWith('data:'))")
    phone = {"width": 360, "height": 700, "deviceScaleFactor": 1, "mobile": False}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", phone)
    assert browser.execute_script("return document.documentElement.scrollWidth") <= 360


def test_report(hostile, cli, browser, tmp_path, feature_models):
    lines = [
        {"id": row["id"], "view": view, "answer": "<i>mist</i>" if row["image_shift"] == "fog" else row["answer"]}
        for view in ("clean", "image", "joint")
        for row in vqagen.load(hostile, view=view)
    ]
    (tmp_path / "model.json").write_text(json.dumps(lines))
    page = tmp_path / "report.html"
    cli("report", hostile, f"--out={page}", f"--predictions={tmp_path}/model.json", *feature_models)
    browser.get(page.as_uri())
    assert_sound(browser)
    assert browser.find_element(By.ID, "count").text == "This page shows 20 of the dataset's 20 rows."
    Select(browser.find_element(By.NAME, "image_shift")).select_by_visible_text("fog")
    browser.find_element(By.NAME, "text").send_keys("raining")
    shown = [card.text for card in browser.find_elements(By.CSS_SELECTOR, "#shown article") if card.is_displayed()]
    assert len(shown) == 2 and all("at risk: weather" in text for text in shown)
    new_words = {mark.text for mark in browser.find_elements(By.CSS_SELECTOR, "#shown mark") if mark.is_displayed()}
    assert new_words and new_words <= set(f"{OPENERS['indian_critic']} {OPENERS['british_critic']}".split())
    assert "<i>mist</i>" in browser.find_element(By.ID, "failures").text
    assert "Not computed: FID" in browser.find_element(By.TAG_NAME, "body").text


def test_survey_is_blind_and_its_saved_file_is_read(hostile, cli, browser, tmp_path):
    page, key_file = tmp_path / "survey.html", tmp_path / "survey.key.json"
    cli("review", hostile, f"--out={page}")
    items = json.loads(key_file.read_text())["items"]
    assert not any(word in page.read_text() for word in ("irrelevant", "generated", "original", "_critic"))
    assert len(items) == 15 and len({item["condition"] for name, item in items.items() if name.endswith("a")}) > 1
    browser.get(page.as_uri())
    assert_sound(browser)
    browser.find_element(By.NAME, "rater").send_keys("r 1")
    for number, (name, item) in enumerate(items.items()):
        if number == 7:
            browser.find_element(By.TAG_NAME, "button").click()
            browser.refresh()
            assert browser.find_element(By.ID, "left").text == "7 of 15 questions rated"
        assert browser.find_element(By.CSS_SELECTOR, f"[data-item='{name}'] h3").text == item["question"]
        relevance, right = {"original": (5, "yes"), "generated": (4, "unsure"), "irrelevant": (1, "no")}[
            item["condition"]
        ]
        for field, value in (("relevance", relevance), ("right", right)):
            browser.execute_script(f"document.querySelector(\"[name='{name}-{field}'][value='{value}']\").click()")
    browser.find_element(By.TAG_NAME, "button").click()
    saved = tmp_path / "ratings-r-1.json"
    wait_for(lambda: saved.exists() and saved.stat().st_size)
    conditions = json.loads(cli("ratings", key_file, saved, "--json").out)["conditions"].values()
    assert [(each["mean"], each["answer_right"]) for each in conditions] == [(5, 100), (4, None), (1, 0)]
    assert "1 raters, 5 sets" in cli("ratings", key_file, saved).out
    with pytest.raises(InputError, match="another survey's key"):
        cli("review", hostile, f"--out={page}", "--seed=1")


def test_another_file_is_not_overwritten(built, cli, tmp_path):
    (tmp_path / "index.html").write_text("mine")
    with pytest.raises(InputError, match="not a page that vqagen wrote"):
        cli("report", built, f"--out={tmp_path}/index.html")
