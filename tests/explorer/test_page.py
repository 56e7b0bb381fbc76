"""The page, in headless Chromium."""

import re
import shlex
import shutil
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect, sync_playwright

from tests import stores
from tests.explorer.serving import MARKUP, PATIENCE, serving

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")

pytestmark = pytest.mark.skipif(CHROMIUM is None, reason="the page's tests need chromium on PATH")


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * PATIENCE)
    with sync_playwright() as playwright:
        # Playwright itself turns off the browser's background requests.
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])
        yield browser
        browser.close()


@pytest.fixture
def page(browser, client):
    """It must raise no error, break no content policy, and ask only this machine."""
    page, faults = browser.new_page(base_url=str(client.base_url)), []
    page.set_default_timeout(1000 * PATIENCE)
    page.on("pageerror", faults.append)
    page.on("console", lambda line: "Policy" in line.text and faults.append(line.text))
    page.on("request", lambda asked: "//127.0.0.1:" in asked.url or faults.append(asked.url))
    yield page
    page.close()
    assert faults == []


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def scores(result):
    return [f"{score:.3f}" for score in result["score"]]


def test_clicking_a_word_shows_its_senses_and_neighbors(page, store):
    page.goto("/")
    page.get_by_label("Sentence").fill("😀 𝒜 sat on the bank [sic]")
    button(page, "bank").click()
    marked = r"😀 𝒜 sat on the [bank] \[sic\]"
    expect(page.locator(".senses .score")).to_have_text(scores(store.lookup(marked)))
    expect(page.locator(".gloss")).to_have_text("land beside water")
    nearest = store.neighbors(marked, k=20)
    expect(page.locator("#neighbors .word")).to_have_text(nearest["form"])

    button(page, "2").click()
    expect(page.locator(".senses .score")).to_have_text(scores(store.lookup(marked, layer=2)))
    page.go_back()
    expect(page.locator(".senses .score")).to_have_text(scores(store.lookup(marked)))
    page.reload()
    expect(button(page, "bank")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#neighbors .lead")).to_have_text(scores(nearest))


def test_the_command_that_is_shown_gives_the_same_rows(page, cli):
    page.goto("/lookup?among=others&exact=true")
    page.get_by_label("Sentence").fill("-It's a [bank] $HOME")
    page.keyboard.press("Enter")
    _, *arguments = shlex.split(page.locator("#neighbors pre").text_content())
    shown = page.locator("#neighbors .lead").all_text_contents()
    assert re.findall(r"\b\d\.\d{3}\b", cli(*arguments).out) == shown


def test_a_phrase_and_a_given_lemma(page):
    page.goto("/lookup?text=The+river+side")
    button(page, "river").click()
    button(page, "side").click(modifiers=["Shift"])
    expect(page.locator("#senses")).to_contain_text("'river side' has no stored sense")
    page.get_by_label("Lemma").fill("bank")
    page.keyboard.press("Enter")
    expect(page.locator(".senses li")).to_have_count(3)


def test_stored_text_is_text_and_runs_in_its_own_direction(page):
    page.goto("/lookup?text=bank&start=0&end=4&among=tagged")
    expect(page.locator("#neighbors")).to_contain_text(f"𝒜 😀 {MARKUP} the")
    expect(page.locator("#senses")).to_contain_text(f"money{MARKUP}")
    expect(page.locator("main img, main b")).to_have_count(0)
    hebrew = page.locator("#neighbors li", has_text="גדת")
    expect(hebrew.locator(".right span")).to_have_text("ישבה על")
    hebrew.get_by_role("link").click()
    expect(page.locator("#words")).to_have_attribute("dir", "rtl")
    expect(button(page, "גדת")).to_have_attribute("aria-pressed", "true")


def test_a_late_answer_never_replaces_a_newer_one(page):
    held = []
    page.route("**/api/senses", lambda route: held.append(route), times=1)
    with page.expect_request("**/api/senses"):
        page.goto("/lookup?text=The+bank+rose&start=4&end=8")
    expect(page.locator("#senses")).to_contain_text("Ranking senses")
    with page.expect_event("requestfailed", lambda request: request.url.endswith("/senses")):
        button(page, "rose").click()
    expect(page.locator("#senses")).to_contain_text("'rose' has no stored sense")


def test_the_map_by_pointer_and_by_keyboard(page):
    page.goto("/map?method=pca")
    page.get_by_label("Lemma", exact=True).fill("ba")
    expect(page.locator("#suggestions bdi")).to_have_text(["bank"])
    page.locator("#suggestions button").click()
    expect(page.locator(".point")).to_have_count(6)
    expect(page.locator(".legend .key")).to_have_text(["money", "river", f"money{MARKUP}"])
    page.locator(".point").last.hover(force=True)
    expect(page.locator(".tooltip")).to_contain_text(f"{MARKUP} the bank rose.")

    page.locator(".legend button", has_text="land beside water").click()
    expect(page.locator("#uses .word")).to_have_text(["bank", "banks"])
    page.get_by_role("application").press("ArrowRight")
    page.keyboard.press("Enter")
    expect(page.locator("#picked .key")).to_have_text("river")

    button(page, "cluster").click()
    page.get_by_label("Clusters").select_option("2")
    expect(page.locator(".legend .key")).to_have_text(["bank#1", "bank#2"])
    page.get_by_label("Lemma", exact=True).fill("nothing")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("No selected token has the lemma 'nothing'")


def test_the_heat_map_with_its_tree_baseline_and_warning(page, store):
    page.goto("/languages?layer=1")
    expect(page.locator(".cell")).to_have_count(36)
    expect(page.locator(".tree")).to_be_visible()
    expect(page.get_by_role("note")).to_contain_text("60 rows are few")
    button(page, "Danish").click()
    button(page, "French").click()
    button(page, "2").click()
    expect(page.locator(".caption")).to_contain_text("m, layer 2")
    expect(page.locator(".cell")).to_have_count(4)
    page.locator(".cell").nth(1).hover()
    pair = store.similarity(model="m", layer=2, pairs="da-fr", progress=False)[0]
    expect(page.locator("#readout")).to_have_text(
        f"Danish → French: {pair['score']:.3f}, against {pair['baseline']:.3f} when shuffled"
    )


def test_sql_is_run_stopped_and_downloaded(page):
    page.goto("/sql?" + urlencode({"query": "SELECT sleep_ms(3600000)"}))
    button(page, "Stop").click()
    expect(page.locator("#result")).to_contain_text("was stopped")
    button(page, "Words with most senses").click()
    expect(page.locator("tbody tr").first.locator("td")).to_have_text(["bank", "NOUN", "2", "5"])
    page.get_by_label("SQL query").fill("SELECT '<b>' AS \"<b>\" FROM range(60)")
    page.keyboard.press("Control+Enter")
    expect(page.locator("#amount")).to_have_text("The first 50 rows")
    expect(page.locator("main b")).to_have_count(0)
    with page.expect_download() as download:
        button(page, "CSV").click()
    assert download.value.path().read_text() == "<b>\n" * 61


def test_no_view_is_wider_than_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    for address, shown in {
        "/lookup?text=bank&start=0&end=4": ".word",
        "/map?lemma=bank&method=pca": ".point",
        "/languages": ".cell",
        "/sql?query=FROM+tokens": "td",
    }.items():
        page.goto(address)
        expect(page.locator(shown).first).to_be_attached()
        assert page.evaluate("document.documentElement.scrollWidth") <= 360, address
    page.goto("/languages")
    corner = page.locator(".cell").last.bounding_box()
    assert corner["x"] + corner["width"] <= 360


def test_ones_own_labels_are_shown_where_there_are_no_other_senses(page, db, tiny_model):
    records = [{"text": record["text"], "lemma": "bank"} for record in stores.bank_records()]
    db.ingest(records, corpus="hits", model=tiny_model, progress=False)
    db.induce("bank", k=2, save="mine")
    with serving(db) as client:
        page.goto(f"{client.base_url}lookup?text=bank&start=0&end=4")
        expect(page.locator(".senses li")).to_have_count(2)
        expect(page.get_by_label("Labels").locator("option")).to_have_text(["mine"])
        page.get_by_title("Map this lemma").first.click()
        expect(button(page, "sense")).to_have_attribute("aria-pressed", "true")
        expect(page.locator(".legend .key")).to_have_text(["bank#1", "bank#2"])


def test_a_growing_store_and_a_server_that_has_gone(page, db, tiny_model):
    with serving(db) as client:
        page.goto(str(client.base_url))
        expect(page.locator("main")).to_contain_text("This store is empty")
        remedy = shlex.split(page.locator("code.command").text_content())
        assert remedy[:2] + remedy[-2:] == ["sensebase", "ingest", "--store", str(db.path)]
        page.get_by_role("link", name="Languages").click()
        expect(page.locator("main")).to_contain_text("no parallel text")

        db.ingest(stores.bank_records(), corpus="train", model=tiny_model, progress=False)
        db.ingest(stores.bank_records()[:1], corpus="test", progress=False)
        page.get_by_role("link", name="Lookup").click()
        page.get_by_role("button", name="She sat").click()
        expect(page.locator("#senses")).to_contain_text("Learn senses from which corpus?")
        page.get_by_role("button", name="train").click()
        expect(page.locator(".senses li")).to_have_count(2)
    page.get_by_role("link", name="SQL").click()
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
