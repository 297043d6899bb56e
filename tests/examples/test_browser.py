import functools
import http.server
import json
import shutil
import threading
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.examples.callers import DAMAGE, KINDS, program
from tests.helpers import ODD_TEXTS, make_rows, train_tiny

pytestmark = pytest.mark.slow
expect.set_options(timeout=60_000)

PREDICT = """async (rows) => {
  const ort = await import("./node_modules/onnxruntime-web/dist/ort.wasm.min.mjs");
  const { load } = await import("./classifier.js");
  const bytes = await document.getElementById("model").files[0].arrayBuffer();
  return JSON.stringify(await (await load(ort, new Uint8Array(bytes))).predict(rows));
}"""


@pytest.fixture
def page(javascript):
    """The demo, which must raise nothing, and ask for nothing but its own files."""
    chromium = program("chromium", "chromium-browser")
    files = functools.partial(http.server.SimpleHTTPRequestHandler, directory=javascript)
    with (
        http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server,
        sync_playwright() as driver,
        driver.chromium.launch(executable_path=chromium) as browser,
    ):
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page, requests, errors = browser.new_page(), [], []
        page.on("request", lambda request: requests.append((request.method, request.url)))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(address := f"http://127.0.0.1:{server.server_port}/")
        yield page
        server.shutdown()
    assert not errors
    for method, url in requests:
        assert method == "GET" and (javascript / url.removeprefix(address)).exists(), url


def choose(page, path):
    """Waits until the model is loaded."""
    page.get_by_label("Model").set_input_files(path)
    expect(page.locator("#text")).to_be_enabled()


def shown(result):
    """The headline, and the rows of the table."""
    rows = [f"{name}{100 * own:.1f}%" for name, own in result.get("probabilities", {}).items()]
    if "labels" in result:
        return ", ".join(result["labels"]) or "No label", rows
    return result["label"] or "Not sure", rows


@pytest.mark.parametrize("kind", KINDS)
def test_the_page_gives_the_runs_answers(page, case, kind):
    path, rows, expected = case(kind)
    choose(page, path)
    case(kind).check(json.loads(page.evaluate(PREDICT, json.loads(json.dumps(rows)))))
    expect(page.locator("#text_pair")).to_be_visible(visible=kind == "pairs")
    for row, result in zip(rows[: len(ODD_TEXTS)], expected, strict=False):
        for box, text in zip(
            ("#text", "#text_pair"), row if kind == "pairs" else [row], strict=False
        ):
            page.fill(box, text)
        if not "".join(row).strip():
            expect(page.locator("#answer")).to_be_empty()
        elif kind == "number":
            near = (
                "(value) => Math.abs(document.getElementById('answer').textContent - value) < 0.1"
            )
            page.wait_for_function(near, arg=result["value"])
        else:
            headline, table = shown(result)
            expect(page.locator("#answer")).to_have_text(headline)
            expect(page.locator("tr").first).to_have_text(table[0])
        expect(page.locator("#truncated")).to_be_visible(visible=result["truncated"])


def test_texts_and_labels_stay_text(page):
    names = {"good": "<img src=x onerror=alert(1)>", "bad": "<b>糟</b> &amp;", "so-so": "__proto__"}
    run = train_tiny("run", [(text, names[label]) for text, label in make_rows()])
    choose(page, run.export("model.onnx", format="onnx"))
    page.locator("#text").press_sequentially(text := "</textarea><i>great")
    headline, table = shown(run.predict([text])[0])
    expect(page.locator("tr")).to_have_text(table)
    expect(page.locator("#answer")).to_have_text(headline)
    assert page.locator("img, b, i").count() == 0


def test_a_bad_file_gets_a_message_in_place_of_the_last_answer(page, case, damaged):
    for damage, message in DAMAGE.items():
        choose(page, case("label").path)
        page.fill("#text", "great")
        expect(page.locator("tr")).to_have_count(3)
        expect(page.get_by_role("alert")).to_be_empty()
        page.get_by_label("Model").set_input_files(damaged(damage))
        expect(page.get_by_role("alert")).to_contain_text(message)
        expect(page.locator("#text")).to_be_disabled()
        expect(page.locator("#answer")).to_be_empty()


def test_an_empty_box_has_no_answer(page, case):
    choose(page, case("label").path)
    for text, rows in (("", 0), ("great", 3), (" \n", 0)):
        page.fill("#text", text)
        expect(page.locator("tr")).to_have_count(rows)
    expect(page.locator("#answer")).to_be_empty()


def choose_as_the_dialog_does(page, path):
    """Playwright's own way always fires `change`, and gives a file that Back cannot restore."""
    browser = page.context.new_cdp_session(page)
    found = browser.send("Runtime.evaluate", {"expression": "document.getElementById('model')"})
    files = [str(Path(path).absolute())]
    browser.send("DOM.setFileInputFiles", {"objectId": found["result"]["objectId"], "files": files})


def test_a_file_chosen_again_under_the_same_name_is_read_again(page, case):
    for kind in ("label", "pairs"):
        choose_as_the_dialog_does(page, shutil.copy(case(kind).path, "model.onnx"))
        expect(page.locator("#text_pair")).to_be_visible(visible=kind == "pairs")
        expect(page.locator("#text")).to_be_enabled()


def test_the_page_works_after_back(page, case):
    choose_as_the_dialog_does(page, case("label").path)
    page.fill("#text", "great")
    page.goto(f"{page.url}package.json")
    page.go_back()
    page.fill("#text", "awful")
    expect(page.locator("tr")).to_have_count(3)


@pytest.mark.parametrize("part", ["*.wasm", "ort.wasm.min.mjs"])
def test_loading_is_shown_and_a_failed_runtime_is_not_blamed_on_the_model(page, case, part):
    progress = []

    def fail(route):
        progress.append(page.locator("#progress").inner_text())
        route.abort()

    page.route(f"**/{part}", fail)
    page.get_by_label("Model").set_input_files(path := case("label").path)
    expect(page.get_by_role("alert")).to_contain_text("onnxruntime failed")
    expect(page.locator("#progress")).to_be_empty()
    assert progress[0] == f"Loading {path.name}…"
