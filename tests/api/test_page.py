"""The web page, in headless Chromium."""

import io

import polars as pl
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from tests.harness import Server, eventually, ok
from tests.samples import csv, customers
from tests.services import program

QUIET = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=30_000)


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program("chromium", "Chromium"), args=QUIET)
        page, faults = browser.new_page(), []
        page.on("pageerror", faults.append)
        page.on("request", lambda request: "//127.0.0.1:" in request.url or faults.append(request.url))
        yield page
        browser.close()
        assert faults == []


def choose(page, name, content):
    page.locator("input[type=file]").set_input_files(
        {"name": name, "mimeType": "application/octet-stream", "buffer": content}
    )


def downloaded(page, label):
    with page.expect_download() as download:
        page.get_by_role("button", name=label).click()
    return pl.read_csv(download.value.path())


def test_two_clicks_give_named_segments_which_can_then_be_changed(server, page):
    page.goto(server.url)
    page.get_by_role("button", name="Shop customers").press("Enter")
    rows = downloaded(page, "Download CSV")
    assert (rows.height, rows["cluster"].n_unique(), rows["name"].drop_nulls().n_unique()) == (900, 4, 4)

    page.get_by_label("Name of segment 0").fill("Regulars")
    page.keyboard.press("Enter")
    model = ok(server.get("/models?limit=1"))["items"][0]
    eventually(lambda: ok(server.get(f"/models/{model['id']}"))["clusters"][0]["name"] == "Regulars")
    page.get_by_role("button", name="Replay the search").click()
    expect(page.get_by_text("the spread within segments is")).to_be_visible()

    page.get_by_text("Columns: 4 of 5 used").click()
    page.get_by_label("Role of age").select_option("ignored")
    page.get_by_role("button", name="Apply these roles").click()
    expect(page.get_by_text("Columns: 3 of 5 used")).to_be_visible()
    page.locator("input[name=k]").fill("6")
    page.keyboard.press("Enter")
    expect(page.locator(".card")).to_have_count(6)
    expect(page.locator("pre")).to_contain_text("'k=6'")


def test_names_stay_text_errors_are_plain_and_a_phone_needs_no_sideways_scrolling(server, page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(server.url)
    choose(page, "broken.csv", b"a,b\n1,2\n3,4,5\n")
    expect(page.get_by_role("alert")).to_contain_text("line 3 has 3 fields")
    rows = csv(customers()[0].rename({"age": MARKUP}))
    choose(page, f"{MARKUP}.csv", rows)
    expect(page.locator(".facts").first).to_be_visible()
    assert (page.locator("main img").count(), page.evaluate("document.documentElement.scrollWidth")) == (0, 360)

    page.get_by_role("link", name="Models").click()
    page.get_by_role("link", name=MARKUP).first.click()
    expect(page.locator(".card")).to_have_count(3)
    choose(page, "new.csv", rows)
    assert downloaded(page, "Download scored rows").height == 300


def test_it_asks_for_a_key_and_shows_an_images_colours(tmp_path, page):
    Image.linear_gradient("L").save(image := io.BytesIO(), "PNG")
    with Server(tmp_path, api_keys="open-sesame") as server:
        page.goto(f"{server.url}/#colours")
        choose(page, "grey.png", image.getvalue())
        page.get_by_label("API key").fill("open-sesame")
        page.keyboard.press("Enter")
        expect(page.locator(".swatches li")).to_have_count(8)
        page.goto(f"{server.url}/docs")
        expect(page.get_by_text("POST /predict").first).to_be_visible()
