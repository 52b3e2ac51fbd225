"""The survey in headless Chromium, as raters use it, and its irrelevant questions."""

import json
import random

import pytest
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By

from tests.processes import wait_for
from vqagen import InputError
from vqagen.pages.controls import Controls


@pytest.fixture
def survey(built, cli, tmp_path):
    cli("review", built, f"--out={tmp_path}/survey.html", "--sets=2")
    return (tmp_path / "survey.html").as_uri()


def name(browser, rater):
    field = browser.find_element(By.NAME, "rater")
    field.send_keys(Keys.CONTROL, "a")
    field.send_keys(rater)


def reply(browser, question, is_yes):
    dialog = browser.switch_to.alert
    assert question in dialog.text
    dialog.accept() if is_yes else dialog.dismiss()


def rate(browser, relevance, items=slice(None)):
    for item in browser.find_elements(By.CLASS_NAME, "item")[items]:
        for value in (relevance, "yes"):
            choice = item.find_element(By.CSS_SELECTOR, f"[value='{value}']")
            browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", choice)
            choice.click()


def checked(browser):
    return browser.execute_script("return [...document.querySelectorAll(':checked')].map(choice => choice.value)")


def relevances(path):
    wait_for(lambda: path.exists() and path.stat().st_size)
    return [rating["relevance"] for rating in json.loads(path.read_text())["ratings"].values()]


def test_ratings_outlive_a_reload_and_a_failed_download(survey, screen, tmp_path):
    screen.get(survey)
    rate(screen, 2, slice(2))
    name(screen, "प्रिया")
    rate(screen, 4, slice(2, 4))
    screen.refresh()
    assert screen.find_element(By.ID, "left").text == "4 of 6 questions rated"
    rate(screen, 5, slice(4, None))
    screen.execute_script("HTMLAnchorElement.prototype.click = () => {}")
    screen.find_element(By.TAG_NAME, "button").click()
    screen.refresh()
    assert not checked(screen) and not list(tmp_path.glob("ratings-*"))
    screen.execute_script("scrollTo(0, 0)")
    screen.find_element(By.TAG_NAME, "summary").click()
    screen.find_element(By.CSS_SELECTOR, "[value='Save again']").click()
    assert relevances(tmp_path / "ratings-प्रिया.json") == [2, 2, 4, 4, 5, 5]


def test_a_second_rater_starts_empty_and_the_first_loses_nothing(survey, screen, tmp_path):
    screen.get(survey)
    name(screen, "first")
    rate(screen, 1, slice(3))
    name(screen, "second" + Keys.TAB)
    reply(screen, "Are the choices on this page yours?", False)
    assert not checked(screen)
    rate(screen, 5)
    screen.find_element(By.TAG_NAME, "button").click()
    assert relevances(tmp_path / "ratings-second.json") == [5] * 6
    assert not checked(screen) and not screen.find_element(By.NAME, "rater").get_attribute("value")
    name(screen, "First" + Keys.TAB)
    reply(screen, "already has ratings by first", False)
    assert not checked(screen) and not screen.find_element(By.NAME, "rater").get_attribute("value")
    name(screen, "first" + Keys.TAB)
    reply(screen, "already has ratings by first", True)
    assert checked(screen) == ["1", "yes"] * 3


def test_a_corrected_name_keeps_its_choices(survey, browser, tmp_path):
    browser.get(survey)
    name(browser, "rater")
    rate(browser, 4)
    name(browser, "rater 1" + Keys.TAB)
    reply(browser, "Are the choices on this page yours?", True)
    browser.find_element(By.TAG_NAME, "button").click()
    assert relevances(tmp_path / "ratings-rater-1.json") == [4] * 6


def test_two_tabs_add_to_one_draft(survey, browser, tmp_path):
    browser.get(survey)
    first = browser.current_window_handle
    name(browser, "one")
    rate(browser, 1, slice(2))
    browser.switch_to.new_window("tab")
    browser.get(survey)
    assert not checked(browser)
    name(browser, "one" + Keys.TAB)
    reply(browser, "already has ratings by one", True)
    rate(browser, 2, slice(2, 4))
    browser.switch_to.window(first)
    wait_for(lambda: len(checked(browser)) == 8)
    rate(browser, 3, slice(4, None))
    browser.find_element(By.TAG_NAME, "button").click()
    assert relevances(tmp_path / "ratings-one.json") == [1, 1, 2, 2, 3, 3]


def test_a_browser_without_storage_warns_and_still_saves(survey, browser, tmp_path):
    blocked = "for (const name of ['getItem', 'setItem']) Storage.prototype[name] = () => { throw new Error() }"
    browser.execute_cdp_cmd("Page.addScriptToEvaluateOnNewDocument", {"source": blocked})
    browser.get(survey)
    assert browser.find_element(By.ID, "no-storage").is_displayed()
    name(browser, "one")
    rate(browser, 3)
    browser.find_element(By.TAG_NAME, "button").click()
    assert relevances(tmp_path / "ratings-one.json") == [3] * 6


def test_the_keyboard_alone_is_enough_and_its_focus_stays_in_sight(survey, screen, tmp_path):
    screen.get(survey)
    ActionChains(screen).send_keys(Keys.TAB, Keys.TAB, "keys").perform()
    on_top = """const box = document.activeElement.getBoundingClientRect();
        return document.elementFromPoint(box.left + box.width / 2, box.bottom - 2) === document.activeElement"""
    for key in [Keys.ARROW_RIGHT, Keys.SPACE] * 6:
        ActionChains(screen).send_keys(Keys.TAB, key).perform()
        assert screen.execute_script(on_top)
    ActionChains(screen).send_keys(Keys.TAB, Keys.ENTER).perform()
    assert relevances(tmp_path / "ratings-keys.json") == [2] * 6


def test_a_survey_page_is_not_overwritten(survey, built, cli, tmp_path):
    page = tmp_path / "survey.html"
    before = page.read_bytes()
    with pytest.raises(InputError, match="a survey or audit page"):
        cli("report", built, f"--out={page}", "--no-analysis")
    (tmp_path / "survey.key.json").rename(tmp_path / "kept.json")
    with pytest.raises(InputError, match="is another survey"):
        cli("review", built, f"--out={page}", "--seed=1")
    assert page.read_bytes() == before


def photo_with(question, answer):
    return [{"question": question, "context": None, "answer": answer, "answers": [answer]}]


def test_a_control_takes_for_granted_something_that_the_photo_gives_no_hint_of():
    pool = ["What color is the wall?", "Is there a giraffe?", "Is the zebra tame?", "Is the pizza hot?"]
    controls = Controls(pool, random.Random(0))
    assert controls.for_photo(photo_with("What animal is this?", "horse")) == ("Is the pizza hot?", False)
    assert controls.for_photo(photo_with("What is he doing?", "skiing")) == ("Is the zebra tame?", False)
    later = [controls.for_photo(photo_with("What is on the plate?", "rice")) for _ in range(20)]
    assert len(set(later)) == 20 and all(control.is_built_in for control in later)
    assert not any(word in control.question for control in later for word in ("pizza", "donut", "sandwich"))
