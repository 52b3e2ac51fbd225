"""The report in headless Chromium, as a reader uses it."""

import io
import re
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from selenium.webdriver import ActionChains, Keys
from selenium.webdriver.common.by import By
from selenium.webdriver.support.select import Select

from tests.llm_server import completion, question_in
from tests.planted import WEAK, WRONG, predict
from tests.processes import wait_for
from tests.sources import lines_of, rows_of
from vqagen.checks.guard_models import REASONS
from vqagen.cli import app
from vqagen.pages import glossary
from vqagen.pages.gallery import Gallery


@pytest.fixture(scope="module")
def page(planted, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    models = [f"--predictions={file}" for file in (planted.strong, planted.weak)]
    app(["report", str(planted.dataset), f"--out={path}", "--no-analysis", *models], standalone_mode=False)
    return path.as_uri()


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def of_visible(browser, selector, expression):
    script = (
        f"return [...document.querySelectorAll(arguments[0])].filter(e => e.checkVisibility()).map(e => {expression})"
    )
    return browser.execute_script(script, selector)


def test_the_planted_shifts_lead_and_their_failures_are_shown(page, planted, screen):
    screen.get(page)
    assert of_visible(screen, "#worst b", "e.textContent")[:2] == list(WEAK)
    assert of_visible(screen, "#failures details[open]", "e.dataset.shift") == list(WEAK)
    assert of_visible(screen, "#failed-1 article", "e.dataset.image_shift") == ["pixelate"] * 4
    assert of_visible(screen, "#failed-2 article", "e.dataset.question_shift") == ["british_critic"] * 4
    assert all(f"{WRONG} here, which fails" in text for text in of_visible(screen, "#failures article", "e.innerText"))

    said = {(line["view"], line["id"]): line["answer"] for line in lines_of(planted.weak)}
    rows = [row for row in rows_of(planted.dataset) if row["image_shift"] == "pixelate"]
    fails = sum(said["image", row["id"]] == WRONG != said["clean", row["question_id"]] for row in rows)
    assert re.search(rf"of 160 rows, strong fails \d+, weak fails {fails}\. ", find(screen, "#failed-1 summary").text)

    Select(screen.find_element(By.NAME, "failed_shift")).select_by_value("fog")
    Select(screen.find_element(By.NAME, "model")).select_by_value("weak")
    shown = of_visible(screen, "#failures article", "[e.dataset.image_shift, JSON.parse(e.dataset.failed)]")
    assert shown and all(shift == "fog" and "weak" in failed for shift, failed in shown)


def test_tables_are_whole_or_keep_their_row_names_in_sight(page, screen):
    screen.get(page)
    assert of_visible(screen, ".plot img", "e.naturalWidth > 0") == [True] * 5
    hidden = of_visible(screen, ".scroll", "(e.scrollLeft = 1000, e.scrollLeft)")
    assert any(hidden) == (screen.execute_script("return innerWidth") == 390)
    assert min(of_visible(screen, ".scroll tr > :first-child", "e.getBoundingClientRect().left")) >= 0


def test_a_photo_is_enlarged_by_mouse_or_keyboard(page, screen):
    screen.get(page)
    viewer, photo = find(screen, "#viewer"), find(screen, "#failed-1 .photo")
    photo.click()
    large = viewer.find_element(By.TAG_NAME, "img")
    assert large.size["width"] >= max(640, 1.5 * photo.size["width"])
    assert large.get_attribute("src") == photo.get_attribute("src")
    ActionChains(screen).send_keys(Keys.ARROW_RIGHT).perform()
    assert "The photo under pixelate" in viewer.text and large.get_attribute("src") != photo.get_attribute("src")
    ActionChains(screen).send_keys(Keys.ESCAPE).perform()
    assert not viewer.is_displayed()
    ActionChains(screen).send_keys(Keys.TAB, Keys.ENTER).perform()
    assert "The photo under pixelate" in viewer.text
    find(screen, "#viewer [value=Close]").click()
    assert not viewer.is_displayed()


def test_filters_give_true_counts_and_agree_with_the_page_after_back(page, planted, screen):
    screen.get(page)
    rows = rows_of(planted.dataset)
    assert find(screen, "#count").text.endswith(f"of the dataset's {len(rows)} rows.")
    shown = of_visible(screen, "#shown article", "e.dataset.answer_risk")
    assert set(shown) == {row["answer_risk"] or "none" for row in rows}

    Select(screen.find_element(By.NAME, "image_shift")).select_by_value("fog")
    Select(screen.find_element(By.NAME, "question_shift")).select_by_value("indian_critic")
    total = Counter((row["image_shift"], row["question_shift"]) for row in rows)["fog", "indian_critic"]
    shown = of_visible(screen, "#shown article", "e.dataset.image_shift + e.dataset.question_shift")
    assert set(shown) == {"fogindian_critic"}
    assert find(screen, "#count").text == f"This page shows {len(shown)} of the dataset's {total} rows of this kind."

    # A page with an unload handler is loaded anew on Back, as a large one is, and its form is then filled in again.
    screen.execute_script("addEventListener('unload', () => {})")
    screen.get("about:blank")
    screen.back()
    wait_for(lambda: screen.find_element(By.NAME, "image_shift").get_attribute("value") == "fog")
    wait_for(lambda: len(of_visible(screen, "#shown article", "1")) == len(shown))

    screen.find_element(By.NAME, "text").send_keys("exclude")
    assert not of_visible(screen, "#shown article", "1")


def test_thin_and_empty_cells_are_marked(build, out, llm, cli, browser, tmp_path):
    build(llm_url=llm.url, question_shifts="persona", split="val", settings={"guard.enabled": False})
    cli(
        "report",
        out,
        f"--out={tmp_path}/r.html",
        "--no-analysis",
        f"--predictions={predict(out, tmp_path / 'm.jsonl', 1)}",
    )
    browser.get((tmp_path / "r.html").as_uri())
    counts = Counter((row["image_shift"], row["question_shift"]) for row in rows_of(out))
    assert sorted(map(int, of_visible(browser, "td.thin small", "e.textContent"))) == sorted(counts.values())
    assert len(of_visible(browser, "td.empty", "1")) == 2 * 15 - len(counts) > 0
    assert not of_visible(browser, "td.shaded", "1")


def test_rejects_have_true_counts_and_reasons_in_words(build, data, out, llm, cli, browser, tmp_path):
    llm.respond = lambda body: completion(question_in(body))
    manifest = build(llm_url=llm.url, question_shifts="indian_critic", settings={"guard.enabled": False})
    cli("report", out, f"--out={tmp_path}/r.html", "--no-analysis")
    browser.get((tmp_path / "r.html").as_uri())
    find(browser, "#rejects summary").click()
    total, text = manifest["acceptance"]["indian_critic"]["rejections"]["copy"], find(browser, "#rejects").text
    assert total == len(lines_of(out / "rejected.jsonl")) > 3
    assert f"indian_critic: {total} rejected" in text and f"{glossary.REASONS['copy']} Showing 3 of {total}." in text


def test_the_guards_reasons_have_words():
    assert set(REASONS) <= set(glossary.REASONS)


@pytest.mark.parametrize("room", [150_000, 900_000])
def test_noisy_photos_fit_the_room_and_are_stored_once(room):
    gallery, numbers = Gallery(), []
    for seed in [0, 1, 2, 0]:
        noise = np.random.default_rng(seed).integers(256, size=(480, 640, 3), dtype=np.uint8)
        Image.fromarray(noise).save(file := io.BytesIO(), "PNG")
        numbers.append(gallery.add(file.getvalue()))
    gallery.compress(room)
    *urls, again = map(gallery.take, numbers)
    assert again is None and room / 4 < sum(map(len, urls)) <= room
