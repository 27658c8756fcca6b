"""The page for writing grammars, in Chromium, with a recording as its microphone."""

import os
import shutil

import numpy as np
import pytest
import soundfile
from conftest import KITCHEN, KITCHEN_TEXT, extra, need
from servers import serving

QUIET = "--disable-background-networking --disable-component-update --disable-sync --disable-quic"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    playwright = extra("playwright") and extra("playwright.sync_api")
    need(shutil.which("chromium") and shutil.which("dot"), "Chromium or Graphviz is not installed")
    samples, rate = soundfile.read(KITCHEN)
    microphone = tmp_path_factory.mktemp("page") / "microphone.wav"
    soundfile.write(microphone, np.pad(samples, (rate, 2 * rate)), rate)
    fakes = [
        "--use-fake-ui-for-media-stream",
        "--use-fake-device-for-media-stream",
        f"--use-file-for-fake-audio-capture={microphone}",
    ]
    with (
        serving("--grammar", "yesno", WFSTASR_TOKEN="sesame") as server,
        playwright.sync_playwright() as driver,
    ):
        browser = driver.chromium.launch(
            executable_path=shutil.which("chromium"), args=[*QUIET.split(), *fakes]
        )
        page = browser.new_page(viewport={"width": 1180, "height": 760})
        page.home = f"{server.url}/?token=sesame"
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.on("console", lambda message: message.type == "error" and errors.append(message.text))
        yield page
        browser.close()
    assert not errors
    assert all(url.startswith((server.url, "data:", "blob:")) for url in requests)


@pytest.fixture(autouse=True)
def opened(page):
    page.goto(page.home)
    page.evaluate("sessionStorage.clear()")
    page.reload()
    shown(page, "#verdict", "The grammar is fine")


def shown(page, selector, text):
    page.locator(selector, has_text=text).first.wait_for()


def test_the_microphone_gives_partial_words_and_then_the_intent(page):
    page.click("#microphone")
    shown(page, "#partial", "turn on")
    shown(page, "#results li", KITCHEN_TEXT)
    assert page.locator("#results li").first.inner_text().split()[7:9] == ["Intent", "switch"]
    shown(page, "#results tr", "roomkitchen")
    page.locator("#picture img").wait_for()
    if picture := os.environ.get("WFSTASR_PAGE_PICTURE"):
        page.screenshot(path=picture, full_page=True)
    page.click("#microphone")
    shown(page, "#microphone", "Listen")


def test_a_dropped_file_is_heard(page):
    drop = """bytes => {
        const dataTransfer = new DataTransfer();
        dataTransfer.items.add(new File([new Uint8Array(bytes)], "a.wav"));
        document.body.dispatchEvent(new DragEvent("drop", {dataTransfer, bubbles: true}));
    }"""
    page.evaluate(drop, list(KITCHEN.read_bytes()))
    shown(page, "#results li", KITCHEN_TEXT)
    page.set_input_files("#file", {"name": "notes.wav", "mimeType": "audio/wav", "buffer": b"no"})
    shown(page, "#results li", "notes.wav")


def test_a_sentence_is_tried_by_keyboard_alone(page):
    page.keyboard.press("Tab")
    page.keyboard.press("Tab")
    page.keyboard.type("Open the door\n")
    shown(page, "#results tr", "whatdoor")
    page.fill("#sentence", "open the <b>box</b>")
    page.keyboard.press("Enter")
    shown(page, "#results li", "After “open the” it expects: door, window")
    assert page.locator("#results b").count() == 0


def test_a_mistake_is_shown_in_its_place(page):
    page.fill("#grammar", "#JSGF V1.0;\ngrammar g;\npublic <a> = go <nowhere> now;")
    shown(page, "#verdict", "Line 3:the rule 'nowhere' is not defined")
    assert page.inner_text("#backdrop .wrong u") == "<nowhere>"
    page.click("#verdict button")
    assert page.evaluate("grammar.value.slice(grammar.selectionStart)") == "<nowhere> now;"


def test_it_fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.locator("#picture img").wait_for()
    assert page.evaluate("document.documentElement.scrollWidth") == 360
