"""The page, in headless Chromium."""

import re
import shlex
from urllib.parse import urlencode

from playwright.sync_api import expect

from tests import stores
from tests.explorer.serving import MARKUP, serving


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def scores(result):
    return [f"{row.get('confidence') or row['score']:.3f}" for row in result]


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
    page.goto("/lookup?among=tagged&exact=true")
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
        page.goto(client.address("lookup?text=bank&start=0&end=4"))
        expect(page.locator(".senses li")).to_have_count(2)
        expect(page.get_by_label("Labels").locator("option")).to_have_text(["mine"])
        page.get_by_title("Map this lemma").first.click()
        expect(button(page, "sense")).to_have_attribute("aria-pressed", "true")
        expect(page.locator(".legend .key")).to_have_text(["bank#1", "bank#2"])


def test_a_growing_store_and_a_server_that_has_gone(page, db, tiny_model):
    with serving(db) as client:
        page.goto(client.address())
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


def test_a_download_is_the_result_that_is_shown(page):
    page.goto("/sql?" + urlencode({"query": "SELECT uuid()::TEXT AS id FROM range(3000)"}))
    expect(page.locator("td")).to_have_count(50)
    with page.expect_download() as download:
        button(page, "CSV").click()
    _, *rows = download.value.path().read_text().split()
    assert (rows[:50], len(rows)) == (page.locator("td").all_text_contents(), 3000)


def test_a_plan_keeps_its_lines(page):
    page.goto("/sql?query=EXPLAIN+SELECT+1")
    assert page.locator(".plan").inner_text().count("\n") > 2


def test_brackets_around_a_clicked_word_are_its_mark(page, store):
    page.goto("/lookup")
    page.get_by_label("Sentence").fill("She sat on the [bank] twice.")
    button(page, "bank").click()
    expected = scores(store.lookup("She sat on the [bank] twice."))
    expect(page.locator(".senses .score")).to_have_text(expected)
    expect(page.get_by_label("Sentence")).to_have_value("She sat on the bank twice.")


def test_the_sum_of_layers_is_a_choice_to_come_back_to(page):
    page.goto("/lookup?text=The+bank&start=4&end=8&method=best")
    pressed = page.get_by_role("group", name="Layer").locator("[aria-pressed=true]")
    expect(pressed).to_have_text(["top layers summed"])
    button(page, "3").click()
    expect(page.locator("#senses .caption")).to_contain_text("layer 3.")
    button(page, "top layers summed").click()
    expect(page.locator("#senses .caption")).to_contain_text("layers 2-3.")


def test_back_and_reload_keep_the_maps_point_filter_and_scroll(page):
    page.set_viewport_size({"width": 1200, "height": 400})
    page.goto("/map?lemma=bank&method=pca")
    page.locator(".legend button", has_text="land beside water").click()
    page.get_by_role("application").press("ArrowRight")
    page.keyboard.press("Enter")
    picked = page.locator("#picked .sentence").text_content()
    page.locator("#uses .word").last.scroll_into_view_if_needed()
    scrolled = page.evaluate("scrollY")
    assert scrolled > 100
    page.locator("#uses .word").last.click()
    expect(page.locator(".senses")).to_be_visible()
    for come_back in (page.go_back, page.reload):
        come_back()
        expect(page.locator("#uses .word")).to_have_text(["bank", "banks"])
        expect(page.locator("#picked .sentence")).to_have_text(picked)
        assert page.evaluate("scrollY") == scrolled


def test_a_draft_outlasts_an_example_a_reload_and_another_view(page):
    page.goto("/sql")
    editor = page.get_by_label("SQL query")
    editor.fill("SELECT 'half a thought")
    button(page, "Size of each corpus").click()
    expect(page.locator("td").first).to_be_visible()
    page.get_by_role("button", name="Back to your draft").click()
    expect(editor).to_have_value("SELECT 'half a thought")
    page.reload()
    expect(editor).to_have_value("SELECT 'half a thought")
    page.get_by_role("link", name="Map").click()
    page.get_by_role("link", name="SQL").click()
    expect(editor).to_have_value("SELECT 'half a thought")


def test_a_new_label_set_and_a_corpus_named_all_in_the_menus(page, db):
    ids = stores.fill(db)
    db.ingest(stores.bank_records()[:1], corpus="all")
    with serving(db) as client:
        page.goto(client.address("map?lemma=bank&method=pca&limit=3"))
        expect(page.locator(".legend")).to_contain_text("the 3 uses drawn, a sample of 5")
        corpora = page.get_by_label("Corpus").locator("option")
        expect(corpora).to_have_text(["(all corpora)", "c", "all"])
        db.label([{"token_id": ids[0], "label": "x"}], save="new")
        expect(page.get_by_label("Labels")).to_contain_text("new")


def test_a_form_leads_to_its_lemma(page):
    page.goto("/map?lemma=banks&method=pca")
    page.locator("#meant button").click()
    expect(page.locator(".point")).to_have_count(6)


def test_the_first_click_after_typing_a_lemma_counts(page):
    page.goto("/lookup?text=The+bank+rose&start=4&end=8")
    for clicked in ("2", "rose"):
        page.get_by_label("Lemma").fill(f"bank{clicked}")
        button(page, clicked).click(delay=100)
        expect(button(page, clicked)).to_have_attribute("aria-pressed", "true")
