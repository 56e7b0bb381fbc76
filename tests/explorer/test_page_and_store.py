"""The page shows what is stored, and saves only what was meant. In headless Chromium."""

import re
import shlex
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from sensebase.output.figures import PALETTE
from tests import stores
from tests.analysis.induction.planted import planted, store_uses
from tests.analysis.lexicography.graft import SIZES, give, labels_of, store_graft
from tests.explorer.serving import serving
from tests.explorer.test_page import button

WORD = "word?lemma=graft&method=pca"


@pytest.fixture
def ids(db):
    return store_graft(db)


@pytest.fixture
def writer(db, ids):
    with serving(db, label_set="mine") as client:
        yield client


def exported(page, name):
    with page.expect_download() as download:
        button(page, name).click()
    return download.value.path().read_text("utf-8")


def sense(page, name):
    return page.locator("#senses li").filter(
        has=page.get_by_text(name, exact=True).and_(page.locator(".key"))
    )


def names_of(db, ids):
    labels = labels_of(db)
    return {labels[id_][0] for id_ in ids}


def test_the_page_needs_the_token_once_and_takes_it_out_of_the_address(page, writer):
    page.goto(f"{writer.base_url}{WORD}")
    expect(page.get_by_role("alert")).to_contain_text("Open the address that the explorer printed")
    other = page.context.new_page()
    other.goto(writer.address("sql"))
    expect(other).to_have_url(f"{writer.base_url}sql")
    expect(page.locator(".point")).to_have_count(56)
    assert page.context.cookies() == []


def test_clusters_show_cited_sentences_and_the_entry_follows_their_number(page, db, writer):
    page.goto(writer.address(WORD))
    first = page.locator("#clusters li").first
    typical = db.induce("graft")[0]["text"]
    expect(first.locator(".sentence")).to_have_text(re.compile(rf"{typical} — hits, 1\d\d\d"))
    first.get_by_role("button").click()
    expect(first.locator(".sentence")).to_have_count(4)
    expect(page.locator("#tab cite").first).to_have_text(re.compile(r"hits1\d\d\d"))
    page.get_by_label("Clusters").select_option("2")
    button(page, "Entry").click()
    expect(page.locator(".entry h3")).to_have_count(2)
    assert exported(page, "Markdown") == db.profile("graft", k=2).render(".md")


def test_a_sense_whose_labels_are_all_changed_goes_with_the_next_spread(page, db, ids, writer):
    give(db, ids | {"transplant": ids["surgery"]}, ["plant", "bribery", "transplant"], 2)
    db.spread("graft", labels="mine", save="mine")
    give(db, ids, ["surgery"], 2)
    page.goto(writer.address(WORD))
    button(page, "Spread").click()
    expect(page.locator("#senses .key")).to_have_text(list(SIZES))
    assert names_of(db, ids["surgery"]) == {"surgery"}


def test_to_check_tells_saved_from_fresh_and_a_doubt_can_be_answered(page, db, ids, writer):
    give(db, ids, SIZES)
    db.label([{"token_id": ids["surgery"][-1], "label": "plant"}], save="mine")
    page.goto(writer.address(f"{WORD}&tab=check"))
    hints = page.locator(".to-check li:not(.doubted) .hint")
    expect(hints.first).to_contain_text("No label is saved. Spread would guess")
    button(page.locator(".doubted"), "Keep plant").click()
    expect(page.locator("#saved")).to_have_text("Saved: confirmed 1 use as plant.")
    page.reload()
    expect(hints.first).to_be_visible()
    expect(page.locator(".doubted")).to_have_count(0)
    button(page, "Undo").click()
    expect(page.locator(".doubted")).to_have_count(1)
    button(page, "Spread").click()
    expect(hints.first).to_have_text(re.compile(r"^Saved guess: \w+ \(score \d\.\d\d\)\.$"))


def test_numbers_and_colours_are_the_same_after_a_reload_and_in_exports(page, db, ids, writer):
    # 9 of 40 is 22.5%. The sense that was named first is the rarest, and is then renamed.
    give(db, ids, ["surgery"], 9)
    give(db, ids, ["bribery"], 11)
    give(db, ids, ["plant"], 20)
    writer.write("rename", lemma="graft", sense="surgery", name="skin")
    page.goto(writer.address(f"{WORD}&tab=entry"))
    expect(page.locator(".entry .share").last).to_have_text("Uses: 9 of 40 (23%, 12–38%)")
    assert "Uses: 9 of 40 (23%, 12–38%)" in exported(page, "Markdown")
    expect(page.locator(".timeline").first.locator(".axis")).to_have_text(["0", "50%", "100%"])
    assert [s.colour for s in db.profile("graft", labels="mine").senses] == [2, 1, 0]
    colours = ["rgb({}, {}, {})".format(*bytes.fromhex(PALETTE[n][1:])) for n in (2, 1, 0)]
    fills = "marks => marks.map((mark) => getComputedStyle(mark).fill)"
    for marks in ("#senses .swatch path", ".entry h3 path"):
        assert page.locator(marks).evaluate_all(fills) == colours
    page.goto(writer.address("map?lemma=graft&method=pca"))
    expect(page.locator(".legend .key")).to_have_count(4)
    assert page.locator(".legend .swatch path").evaluate_all(fills)[:3] == colours


def test_a_refused_timeline_can_be_taken_back(page, writer):
    page.goto(writer.address(f"{WORD}&tab=entry&bin=50"))
    page.get_by_label("Timeline by").select_option("corpus")
    expect(page.locator(".period")).to_have_text(["hits"] * 3)
    page.get_by_label("Bin").select_option("50")
    expect(page.get_by_role("alert")).to_contain_text("Give another “Timeline by”.")
    page.get_by_label("Bin").select_option("")
    expect(page.locator(".period")).to_have_count(3)


def test_with_a_corpus_chosen_a_rename_is_of_the_whole_sense(page, db, ids, writer):
    records = [{"text": f"A [graft] {n}.", "lemma": "graft"} for n in range(3)]
    more = store_uses(db, records, planted([3])[0], corpus="more")
    give(db, {"plant": [*more, *ids["plant"]]}, ["plant"])
    page.goto(writer.address(f"{WORD}&corpus=hits"))
    button(page, "Rename").click()
    page.get_by_label("New name of plant").fill("shoot")
    page.keyboard.press("Enter")
    expect(page.locator("#saved")).to_have_text("Saved: renamed plant to shoot, in all 5 uses.")
    assert names_of(db, labels_of(db)) == {"shoot"}


def test_a_slip_of_the_hand_saves_nothing_more(page, db, ids, writer):
    give(db, ids | {"both": ids["plant"] + ids["bribery"]}, ["both", "surgery"], 44)
    writes = []
    page.on("request", lambda asked: "/write/" in asked.url and writes.append(asked.url))
    page.goto(writer.address(WORD))
    button(sense(page, "both"), "Split").dblclick()
    expect(page.locator("#senses .key")).to_have_text(["both", "both 2", "surgery"])
    button(sense(page, "surgery"), "Merge into…").click()
    page.keyboard.press("ArrowDown")
    page.locator("[data-token]").first.check()
    page.get_by_label("Name of the sense").fill("one")
    button(page, "Label").dblclick()
    expect(page.locator("#senses .key")).to_have_text(["both", "both 2", "surgery", "one"])
    expect(page.locator("#saved")).to_have_text("Saved: labelled 1 use as one.")
    assert [url.rpartition("/")[2] for url in writes] == ["split", "label"]


def test_a_half_typed_name_and_the_ticks_stay(page, db, ids, writer):
    give(db, ids, ["plant"])
    page.goto(writer.address(WORD))
    button(page, "Rename").click()
    page.keyboard.type("sho")
    give(db, ids, ["bribery"])
    expect(page.locator("#senses li")).to_have_count(2)
    page.keyboard.type("ot")
    expect(page.get_by_label("New name of plant")).to_have_value("shoot")
    page.locator(f"[data-token='{ids['plant'][7]}']").check()
    page.locator("#tab .word").first.click()
    expect(page.locator("#neighbors .word").first).to_be_visible()
    page.go_back()
    expect(page.locator(f"[data-token='{ids['plant'][7]}']")).to_be_checked()
    expect(page.locator("#selected")).to_have_text("1 use selected")


def test_a_stored_use_is_looked_up_as_the_word_that_it_is_stored_as(page, db, tiny_model):
    words = {"leave out": "omit", "leave": "depart"}
    records = [{"text": f"She [left] {s}.", "lemma": w, "sense": s} for w, s in words.items()]
    db.ingest(records, corpus="c", model=tiny_model, progress=False)
    with serving(db) as client:
        page.goto(client.address("map?lemma=leave+out&method=pca"))
        page.locator("#uses .word").click()
        expect(page.locator(".senses .key")).to_have_text(["omit"])


def test_an_open_map_and_lookup_follow_a_commands_labels(page, db, ids, writer):
    give(db, ids, ["plant"])
    page.goto(writer.address("map?lemma=graft&method=pca"))
    expect(page.locator(".legend .amount")).to_have_text(["5", "51"])
    db.spread("graft", labels="mine", save="mine")
    expect(page.locator(".legend .amount")).to_have_text(["56, 51 guessed"])
    expect(page.locator(".point.guess")).to_have_count(51)
    page.goto(writer.address(f"lookup?token={ids['surgery'][0]}"))
    expect(page.locator("#neighbors bdi.key.guess").first).to_have_text("plant")
    give(db, ids, ["surgery"], 12)
    expect(page.locator("#neighbors .key").first).to_have_text("surgery")


def test_a_maps_bookmark_has_its_selection(page):
    page.goto("/map?lemma=bank&method=pca")
    page.locator(".legend button", has_text="land beside water").click()
    page.get_by_role("application").press("ArrowRight")
    page.keyboard.press("Enter")
    picked, other = page.locator("#picked .sentence").text_content(), page.context.new_page()
    other.goto(page.url)
    expect(other.locator("#uses .word")).to_have_text(["bank", "banks"])
    expect(other.locator("#picked .sentence")).to_have_text(picked)


def test_sql_leaves_a_stopped_query_keeps_drafts_and_names_the_analyses(page):
    runs = []
    page.on("request", lambda asked: asked.url.endswith("/api/sql") and runs.append(asked))
    page.goto("/sql?" + urlencode({"query": "SELECT sleep_ms(3600000)"}))
    button(page, "Stop").click()
    page.get_by_role("link", name="Map").click()
    page.get_by_role("link", name="SQL").click()
    expect(page.locator("#result")).to_contain_text("was stopped")
    assert len(runs) == 1
    expect(page.locator("#analyses button")).to_contain_text(["induce(", "lookup(", "change("])
    editor = page.get_by_label("SQL query")
    editor.fill("SELECT 'half a thought")
    button(page, "Size of each corpus").click()
    editor.press_sequentially(" -- more")
    page.get_by_role("button", name="half a thought").click()
    expect(editor).to_have_value("SELECT 'half a thought")
    expect(page.locator("#drafts button")).to_have_attribute("title", re.compile("-- more"))


def test_advice_names_this_explorer_and_only_controls_that_are_there(page, db):
    stores.fill(db)
    with serving(db, label_set="mine") as client:
        page.goto(client.address("word?lemma=nothing"))
        expect(page.get_by_role("alert")).to_contain_text("No selected token")
        page.goto(client.address("map?lemma=bank&method=pca&colour=cluster&limit=3"))
        expect(page.locator(".notes")).to_contain_text("“Limit” sets that")
        named = re.findall("“([^”:]+)", page.locator("main").inner_text())
        assert all(page.get_by_label(name, exact=True).count() for name in named)
        notes = client.ask("map", lemma="bank", method="pca", limit=3)["notes"]
        assert notes[0] == "A random 3 of 5 uses are drawn."
    page.get_by_role("link", name="SQL").click()
    restart = shlex.split(page.locator("[role=alert] code").text_content())
    port = str(client.base_url.port)
    assert restart[1:] == ["explore", "--label", "mine", "--port", port, "--store", str(db.path)]
